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

/// Each as it was written, and whether it has fitted a name.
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

    fn fit(&self, name: &[u8]) -> bool {
        let name = String::from_utf8_lossy(name).to_lowercase();
        let fitting = self.0.iter().filter(|(_, globs, _)| globs.admits(Some(name.as_bytes())));
        fitting.inspect(|(.., has_fitted)| has_fitted.store(true, Ordering::Relaxed)).count() > 0
    }
}

impl Redaction {
    pub(super) fn new(headers: &[String], fields: &[String]) -> Result<Redaction, String> {
        Ok(Redaction { headers: Patterns::new(headers)?, fields: Patterns::new(fields)? })
    }

    pub(super) fn unused(&self) -> impl Iterator<Item = &str> {
        let all = self.headers.0.iter().chain(&self.fields.0);
        all.filter(|(.., has_fitted)| !has_fitted.load(Ordering::Relaxed)).map(|(text, ..)| &**text)
    }

    /// What cannot be read is left out, as it cannot be looked through.
    fn table(&self, table: Table<'_>, depth: usize) -> Vec<u8> {
        let mut entries = Vec::new();
        for (name, value) in table {
            let value = if self.headers.fit(name) { Value::Text(REDACTED.as_bytes()) } else { value };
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
                items.for_each(|item| self.value(item, depth + 1, &mut |value| value.encode(&mut array)));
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

    /// Says whether it has changed anything.
    fn json(&self, value: &mut Json) -> bool {
        let mut is_changed = false;
        match value {
            Json::Array(items) => items.iter_mut().for_each(|item| is_changed |= self.json(item)),
            Json::Object(entries) => {
                for (name, value) in entries {
                    let is_secret = self.fields.fit(name.as_bytes());
                    if is_secret {
                        *value = REDACTED.into();
                    }
                    is_changed |= is_secret || self.json(value);
                }
            }
            _ => {}
        }
        is_changed
    }

    /// A body that is not whole JSON could hold the fields anywhere, so none of it is shown.
    pub(crate) fn body(&self, message: &mut Message) {
        if !self.fields.is_set() || message.kept_body().is_empty() {
            return;
        }
        let Some(mut json) = message.json_body() else { return message.withhold(Withholding::NotJson) };
        let has_fields = self.json(&mut json);
        let (rewritten, quotes) = (json.to_string().into_bytes(), |text| memchr::memchr_iter(b'"', text).count());
        // Of two fields with one name, only the last has been looked through.
        if has_fields || quotes(&rewritten) != quotes(message.kept_body()) {
            message.rewrite_body(Form::Redacted, &rewritten);
        }
    }
}
