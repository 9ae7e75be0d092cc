//! The rules in force, which an edit of their file replaces.

use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use super::{Rules, file};
use crate::model::printable_path;

#[derive(Clone, Debug)]
pub(crate) struct RuleBook(Arc<Book>);

#[derive(Debug)]
struct Book {
    path: PathBuf,
    payload_bytes: usize,
    first_text: Vec<u8>,
    rules: RwLock<Arc<Rules>>,
}

fn name(path: &std::path::Path) -> String {
    format!("--rules {}", printable_path(path))
}

impl RuleBook {
    /// Reads a rules file. `payload_bytes` applies where the file sets none.
    pub(crate) fn open(path: PathBuf, payload_bytes: usize) -> Result<RuleBook, String> {
        let failure = |cause| format!("cannot use {}: {cause}", name(&path));
        let first_text = file::read(&path).map_err(failure)?;
        let rules = RwLock::new(Arc::new(file::parse(&first_text, payload_bytes).map_err(failure)?));
        Ok(RuleBook(Arc::new(Book { path, payload_bytes, first_text, rules })))
    }

    pub(crate) fn current(&self) -> Arc<Rules> {
        self.0.rules.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Reads the file again and again, and tells of each change once. It never returns.
    pub(crate) fn follow(&self, interval: Duration, tell: impl Fn(String)) {
        let Book { path, payload_bytes, first_text, rules } = &*self.0;
        let mut last = Ok(first_text.clone());
        loop {
            std::thread::sleep(interval);
            let text = file::read(path);
            if text == last {
                continue;
            }
            last = text.clone();
            tell(match text.and_then(|text| file::parse(&text, *payload_bytes)) {
                Ok(new) => {
                    *rules.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(new);
                    format!("{} has changed; the new rules are in force", name(path))
                }
                Err(cause) => format!("{} is broken, so the old rules stay in force: {cause}", name(path)),
            });
        }
    }
}
