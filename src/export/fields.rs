//! Chosen keys of each record, as CSV, as text or as smaller JSON lines.

use super::pick::{Picked, pick};
use crate::json::{Object, write_short_ascii};
use crate::model::printable_text;

pub(crate) const DEFAULT_COLUMNS: &str = "id,event,time,packet,client_ip,client_port,user,vhost,exchange,routing_key,\
    queue,body_size,outcome,outcome_us,of,publish.id,publish.match,publish.client_ip,publish.user,body";

/// Writes a row of CSV. All but numbers is quoted, for spreadsheets that also split at semicolons.
pub(super) fn write_csv(row: &[Picked<'_>], out: &mut Vec<u8>) {
    for (place, value) in row.iter().enumerate() {
        if place > 0 {
            out.push(b',');
        }
        match value {
            Picked::Json("null") => out.extend_from_slice(b"\"\""),
            Picked::Json(number) if number.starts_with(|first: char| first == '-' || first.is_ascii_digit()) => {
                out.extend_from_slice(number.as_bytes());
            }
            Picked::Json(json) if write_word(json.as_bytes(), out) => {}
            _ => write_csv_text(&printable_text(value.text().unwrap_or_default()), out),
        }
    }
    out.push(b'\n');
}

fn is_numeric(text: &[u8]) -> bool {
    // Ruling out words and addresses first saves 4% of a run.
    matches!(text.first(), Some(b'0'..=b'9' | b'.' | b'i' | b'I' | b'n' | b'N'))
        && text.iter().filter(|&&byte| byte == b'.').nth(1).is_none()
        && !csv_core::is_non_numeric(text)
}

/// Most strings are the same in CSV as in JSON, and this halves their cost. Says whether this one was written.
fn write_word(json: &[u8], out: &mut Vec<u8>) -> bool {
    let [b'"', text @ .., b'"'] = json else { return false };
    text.first().is_some_and(u8::is_ascii_alphanumeric) && !is_numeric(text) && write_short_ascii(text, out)
}

fn write_csv_text(text: &str, out: &mut Vec<u8>) {
    if is_numeric(text.as_bytes()) {
        return out.extend_from_slice(text.as_bytes());
    }
    out.push(b'"');
    // A leading apostrophe keeps a spreadsheet from taking text for a formula.
    if text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
        out.push(b'\'');
    }
    let start = out.len();
    out.resize(start + 2 * text.len(), 0);
    let (_, _, written) = csv_core::quote(text.as_bytes(), &mut out[start..], b'"', b'"', true);
    out.truncate(start + written);
    out.push(b'"');
}

pub(super) fn write_csv_header(fields: &[String], out: &mut Vec<u8>) {
    let _ = csv::Writer::from_writer(out).write_record(fields);
}

/// Writes a row as one JSON line. A key that is named twice is written once.
pub(super) fn write_json(row: &[Picked<'_>], fields: &[String], out: &mut Vec<u8>) {
    let mut object = Object::begin(out);
    for (place, field) in fields.iter().enumerate().filter(|&(place, field)| !fields[..place].contains(field)) {
        object.put_named(field.as_bytes(), row[place]);
    }
    object.end();
    out.push(b'\n');
}

pub(super) fn write_text(row: &[Picked<'_>], out: &mut Vec<u8>) {
    for (place, value) in row.iter().enumerate() {
        if place > 0 {
            out.push(b'\t');
        }
        out.extend_from_slice(value.plain().as_bytes());
    }
    out.push(b'\n');
}

/// Writes the rows of a view as CSV. A value that is a list or an object stays JSON.
pub(crate) fn csv_rows(rows: &[serde_json::Value], columns: &[String]) -> Vec<u8> {
    let mut out = Vec::new();
    for row in rows {
        write_csv(&pick(&row.to_string(), columns.iter().map(String::as_str)), &mut out);
    }
    out
}
