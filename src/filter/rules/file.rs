//! Reads a rules file. A key that is unknown is an error, as a misspelt one could leave a secret in view.

use std::path::Path;

use serde::Deserialize;

use super::{Redaction, Rule, Rules};
use crate::model::{Globs, payload_size, printable, text_file};

const LARGEST_FILE: u64 = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RulesFile {
    trace: Option<bool>,
    payload_bytes: Option<Size>,
    #[serde(default)]
    rule: Vec<Entry>,
    #[serde(default)]
    redact: Redact,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    user: Option<OneOrMany>,
    queue: Option<OneOrMany>,
    exchange: Option<OneOrMany>,
    vhost: Option<OneOrMany>,
    trace: Option<bool>,
    payload_bytes: Option<Size>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Redact {
    headers: Option<OneOrMany>,
    fields: Option<OneOrMany>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a name in quotes, or a list of them")]
enum OneOrMany {
    One(String),
    Several(Vec<String>),
}

#[derive(Deserialize)]
#[serde(try_from = "toml::Value")]
struct Size(usize);

impl TryFrom<toml::Value> for Size {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Size, &'static str> {
        let size = match value {
            toml::Value::Integer(bytes) => bytes.try_into().ok(),
            toml::Value::String(text) => payload_size(&text),
            _ => None,
        };
        size.map(Size).ok_or("expected a whole number of bytes, a size such as \"4K\", or \"all\"")
    }
}

fn list(names: Option<OneOrMany>) -> Vec<String> {
    match names {
        None => Vec::new(),
        Some(OneOrMany::One(name)) => vec![name],
        Some(OneOrMany::Several(names)) => names,
    }
}

fn globs(names: Option<OneOrMany>) -> Result<Globs, String> {
    if matches!(&names, Some(OneOrMany::Several(names)) if names.is_empty()) {
        return Err("has an empty list of names".into());
    }
    Globs::new(&list(names))
}

impl Entry {
    fn rule(self, number: usize) -> Result<Rule, String> {
        let Entry { user, queue, exchange, vhost, trace, payload_bytes } = self;
        if trace.is_none() && payload_bytes.is_none() {
            return Err("sets neither trace nor payload_bytes".into());
        }
        Ok(Rule {
            number,
            has_matched: false.into(),
            user: globs(user)?,
            queue: globs(queue)?,
            exchange: globs(exchange)?,
            vhost: globs(vhost)?,
            trace,
            payload_bytes: payload_bytes.map(|size| size.0),
        })
    }
}

pub(super) fn read(path: &Path) -> Result<Vec<u8>, String> {
    text_file::read(std::fs::File::open(path).map_err(|error| error.to_string())?, LARGEST_FILE)
}

/// Parses a rules file. `payload_bytes` applies where the file sets none.
pub(crate) fn parse(bytes: &[u8], payload_bytes: usize) -> Result<Rules, String> {
    let text = text_file::decode(bytes)?;
    // An editor empties the file before it writes, and that must not switch redaction off.
    if text.trim().is_empty() {
        return Err("it is empty; `trace = true` is a file without rules".into());
    }
    let file: RulesFile = toml::from_str(&text).map_err(|error| {
        let line = error.span().map_or(0, |span| text.bytes().take(span.start).filter(|&byte| byte == b'\n').count());
        format!("line {}: {}", line + 1, printable(error.message().trim().as_bytes()))
    })?;
    let payload_bytes = Some(file.payload_bytes.map_or(payload_bytes, |size| size.0));
    let mut rules = vec![Rule { trace: file.trace, payload_bytes, ..Rule::default() }];
    for (number, entry) in (1..).zip(file.rule) {
        rules.push(entry.rule(number).map_err(|cause| format!("rule {number} {cause}"))?);
    }
    rules.sort_by_key(Rule::rank);
    Ok(Rules { rules, redaction: Redaction::new(&list(file.redact.headers), &list(file.redact.fields))? })
}
