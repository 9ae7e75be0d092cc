//! Chosen keys of each record, as CSV or as smaller JSON lines.

use std::fmt;

use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::Value;

use crate::base::printable;

pub(crate) const DEFAULT_COLUMNS: &str = "id,event,time,packet,client_ip,client_port,user,vhost,exchange,routing_key,queue,\
    body_size,outcome,outcome_us,of,publish.id,publish.match,publish.client_ip,publish.user,body";

/// Follows a dotted path. Header names may hold dots themselves.
fn descend<'a>(tree: &'a Value, path: &str) -> &'a Value {
    let deeper =
        || path.match_indices('.').find_map(|(dot, _)| Some(descend(tree.get(&path[..dot])?, &path[dot + 1..])));
    tree.get(path).or_else(deeper).unwrap_or(&Value::Null)
}

/// Reads a record, and makes a tree only of the entries that the paths begin with.
struct Picker<'a, P>(&'a [P]);

impl<'de, P: AsRef<str>> Visitor<'de> for Picker<'_, P> {
    type Value = Vec<Value>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a record")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Vec<Value>, A::Error> {
        let mut picked = vec![Value::Null; self.0.len()];
        while let Some(key) = entries.next_key::<&str>()? {
            let is_below =
                |path: &P| path.as_ref().strip_prefix(key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
            if !self.0.iter().any(is_below) {
                entries.next_value::<IgnoredAny>()?;
                continue;
            }
            let tree: Value = entries.next_value()?;
            for (path, value) in self.0.iter().zip(&mut picked).filter(|(path, _)| is_below(path)) {
                *value = path.as_ref().get(key.len() + 1..).map_or(&tree, |rest| descend(&tree, rest)).clone();
            }
        }
        Ok(picked)
    }
}

/// What a record's JSON has under each of these paths, or null.
pub(crate) fn pick(line: &str, paths: &[impl AsRef<str>]) -> Vec<Value> {
    let picked = serde_json::Deserializer::from_str(line).deserialize_map(Picker(paths));
    picked.unwrap_or_else(|_| vec![Value::Null; paths.len()])
}

/// A leading apostrophe keeps a spreadsheet from taking text for a formula.
fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => {
            let text = printable(text.as_bytes());
            let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
            if is_formula { format!("'{text}") } else { text.into() }
        }
        other => printable(other.to_string().as_bytes()).into(),
    }
}

pub(super) fn write_csv(rows: impl Iterator<Item = Vec<Value>>, out: &mut Vec<u8>) {
    // All text is quoted, for spreadsheets that also split at semicolons.
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).buffer_capacity(1 << 16).from_writer(out);
    for row in rows {
        let _ = writer.write_record(row.iter().map(cell));
    }
}

pub(super) fn write_csv_header(fields: &[String], out: &mut Vec<u8>) {
    let _ = csv::Writer::from_writer(out).write_record(fields);
}

pub(super) fn write_json(row: Vec<Value>, fields: &[String], out: &mut Vec<u8>) {
    let picked: serde_json::Map<_, _> = fields.iter().cloned().zip(row).collect();
    let _ = serde_json::to_writer(&mut *out, &picked);
    out.push(b'\n');
}

pub(super) fn write_text(row: &[Value], out: &mut Vec<u8>) {
    let cells: Vec<String> = row.iter().map(plain).collect();
    out.extend_from_slice(cells.join("\t").as_bytes());
    out.push(b'\n');
}

/// For a terminal.
pub(crate) fn plain(value: &Value) -> String {
    match value {
        Value::Null => "?".into(),
        Value::String(text) => printable(text.as_bytes()).into(),
        other => printable(other.to_string().as_bytes()).into(),
    }
}
