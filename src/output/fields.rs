//! Chosen keys of each record, as CSV or as smaller JSON lines.

use serde_json::Value;

use crate::base::printable;

pub(crate) const DEFAULT_COLUMNS: &str = "id,event,time,packet,client_ip,client_port,user,vhost,exchange,routing_key,queue,\
    body_size,outcome,outcome_us,of,publish.id,publish.match,publish.client_ip,publish.user,body";

/// Follows a dotted path. Header names may hold dots themselves.
pub(crate) fn pick<'a>(record: &'a Value, path: &str) -> &'a Value {
    let deeper =
        || path.match_indices('.').find_map(|(dot, _)| Some(pick(record.get(&path[..dot])?, &path[dot + 1..])));
    record.get(path).or_else(deeper).unwrap_or(&Value::Null)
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

pub(super) fn write_csv(rows: impl Iterator<Item = Value>, fields: &[String], out: &mut Vec<u8>) {
    // All text is quoted, for spreadsheets that also split at semicolons.
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).buffer_capacity(1 << 16).from_writer(out);
    for row in rows {
        let _ = writer.write_record(fields.iter().map(|field| cell(pick(&row, field))));
    }
}

pub(super) fn write_csv_header(fields: &[String], out: &mut Vec<u8>) {
    let _ = csv::Writer::from_writer(out).write_record(fields);
}

pub(super) fn write_json(record: &Value, fields: &[String], out: &mut Vec<u8>) {
    let picked: serde_json::Map<_, _> =
        fields.iter().map(|field| (field.clone(), pick(record, field).clone())).collect();
    let _ = serde_json::to_writer(&mut *out, &picked);
    out.push(b'\n');
}

pub(super) fn write_text(record: &Value, fields: &[String], out: &mut Vec<u8>) {
    let cells: Vec<String> = fields.iter().map(|field| plain(pick(record, field))).collect();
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
