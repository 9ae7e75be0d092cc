//! Blacks out headers and the fields of JSON bodies, by name and whatever their case.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value as Json;

use crate::model::{Array, Form, Globs, Limits, Message, Property, Table, Value, Withholding};

pub(crate) const REDACTED: &str = "(redacted)";

#[derive(Debug, Default)]
pub(crate) struct Redaction {
    headers: Patterns,
    fields: Patterns,
}

/// Each pattern is kept as it was written, as a glob, and with whether it has matched a name.
#[derive(Debug, Default)]
struct Patterns(Vec<(String, Globs, AtomicBool)>);

impl Patterns {
    fn new(written: &[String]) -> Result<Patterns, String> {
        let pattern = |text: &String| Ok((text.clone(), Globs::new(&[text.to_lowercase()])?, false.into()));
        written.iter().map(pattern).collect::<Result<_, _>>().map(Patterns)
    }

    fn is_set(&self) -> bool {
        !self.0.is_empty()
    }

    fn matches(&self, name: &[u8]) -> bool {
        let name = String::from_utf8_lossy(name).to_lowercase();
        // Every pattern is tried, so that none that matches is reported as unused.
        let mut is_match = false;
        for (_, globs, has_matched) in &self.0 {
            if globs.admits(Some(name.as_bytes())) {
                has_matched.store(true, Ordering::Relaxed);
                is_match = true;
            }
        }
        is_match
    }
}

impl Redaction {
    pub(super) fn new(headers: &[String], fields: &[String]) -> Result<Redaction, String> {
        Ok(Redaction { headers: Patterns::new(headers)?, fields: Patterns::new(fields)? })
    }

    pub(super) fn unused(&self) -> impl Iterator<Item = &str> {
        let all = self.headers.0.iter().chain(&self.fields.0);
        all.filter(|(.., has_matched)| !has_matched.load(Ordering::Relaxed)).map(|(text, ..)| &**text)
    }

    /// Says whether any pattern, of a header or of a field, fits this name.
    pub(crate) fn names(&self, name: &[u8]) -> bool {
        self.headers.matches(name) | self.fields.matches(name)
    }

    /// Gives a redacted copy of a table. What cannot be read is left out, as it cannot be checked.
    fn table(&self, table: Table<'_>, depth: usize) -> Vec<u8> {
        let mut entries = Vec::new();
        for (name, value) in table {
            let value = if self.headers.matches(name) { Value::Text(REDACTED.as_bytes()) } else { value };
            self.value(value, depth + 1, &mut |value| value.write_entry(name, &mut entries));
        }
        entries
    }

    fn value(&self, value: Value<'_>, depth: usize, write: &mut dyn FnMut(Value<'_>)) {
        match value {
            Value::Table(_) | Value::Array(_) if depth > Limits::NESTING => write(Value::Text(REDACTED.as_bytes())),
            Value::Table(table) => write(Value::Table(Table(&self.table(table, depth)))),
            Value::Array(items) => {
                let mut array = Vec::new();
                for item in items {
                    self.value(item, depth + 1, &mut |value| value.encode(&mut array));
                }
                write(Value::Array(Array(&array)));
            }
            other => write(other),
        }
    }

    pub(super) fn headers(&self, message: &mut Message) {
        if !self.headers.is_set() {
            return;
        }
        if let Some(Value::Table(headers)) = message.properties().get(Property::Headers) {
            let redacted = self.table(headers, 0);
            message.replace_headers(&redacted);
        }
        let extras = self.table(message.extras(), 0);
        message.extras = message.store(&extras);
    }

    /// Redacts the fields of a JSON value, and says whether that changed anything.
    fn json(&self, value: &mut Json) -> bool {
        let mut is_changed = false;
        match value {
            Json::Array(items) => {
                for item in items {
                    is_changed |= self.json(item);
                }
            }
            Json::Object(entries) => {
                for (name, value) in entries {
                    if self.fields.matches(name.as_bytes()) {
                        *value = REDACTED.into();
                        is_changed = true;
                    } else {
                        is_changed |= self.json(value);
                    }
                }
            }
            _ => {}
        }
        is_changed
    }

    /// Redacts the body. One that is not whole JSON could hold the fields anywhere, so none of it is shown.
    pub(crate) fn body(&self, message: &mut Message) {
        if !self.fields.is_set() || message.kept_body().is_empty() {
            return;
        }
        let Some(mut json) = message.json_body() else {
            message.withhold(Withholding::NotJson);
            return;
        };
        let has_fields = self.json(&mut json);
        let rewritten = json.to_string().into_bytes();
        let quotes = |text| memchr::memchr_iter(b'"', text).count();
        // Of two fields with one name, only the last has been looked through.
        if has_fields || quotes(&rewritten) != quotes(message.kept_body()) {
            message.rewrite_body(Form::Redacted, &rewritten);
        }
    }
}
