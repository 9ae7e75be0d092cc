//! Chosen keys of each record, as CSV, as text or as smaller JSON lines.

use super::pick::{Picked, pick};
use crate::json::{Object, Verbatim};
use crate::model::printable_text;

pub(crate) const DEFAULT_COLUMNS: &str = "id,event,time,packet,client_ip,client_port,user,vhost,exchange,routing_key,\
    queue,body_size,outcome,outcome_us,of,publish.id,publish.match,publish.client_ip,publish.user,body";

pub(super) struct Csv<'a>(csv::Writer<&'a mut Vec<u8>>);

impl Csv<'_> {
    pub(super) fn new(out: &mut Vec<u8>) -> Csv<'_> {
        // All text is quoted, for spreadsheets that also split at semicolons.
        Csv(csv::WriterBuilder::new()
            .quote_style(csv::QuoteStyle::NonNumeric)
            .buffer_capacity(1 << 16)
            .from_writer(out))
    }

    pub(super) fn write(&mut self, row: &[Picked<'_>]) {
        for value in row {
            let cell = printable_text(value.text().unwrap_or_default());
            let is_formula =
                value.is_string() && cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
            // A leading apostrophe keeps a spreadsheet from taking text for a formula.
            let _ = if is_formula { self.0.write_field(format!("'{cell}")) } else { self.0.write_field(&*cell) };
        }
        let _ = self.0.write_record(None::<&[u8]>);
    }
}

pub(super) fn write_csv_header(fields: &[String], out: &mut Vec<u8>) {
    let _ = csv::Writer::from_writer(out).write_record(fields);
}

/// Writes a row as one JSON line. A key that is named twice is written once.
pub(super) fn write_json(row: &[Picked<'_>], fields: &[String], out: &mut Vec<u8>) {
    let mut object = Object::begin(out);
    for (place, field) in fields.iter().enumerate().filter(|&(place, field)| !fields[..place].contains(field)) {
        object.put_named(field.as_bytes(), Verbatim(row[place].0.as_bytes()));
    }
    object.end();
    out.push(b'\n');
}

pub(super) fn write_text(row: &[Picked<'_>], out: &mut Vec<u8>) {
    let cells: Vec<String> = row.iter().map(|value| value.plain()).collect();
    out.extend_from_slice(cells.join("\t").as_bytes());
    out.push(b'\n');
}

/// Writes the rows of a view as CSV. A value that is a list or an object stays JSON.
pub(crate) fn csv_rows(rows: &[serde_json::Value], columns: &[String]) -> Vec<u8> {
    let mut out = Vec::new();
    let mut csv = Csv::new(&mut out);
    for row in rows {
        csv.write(&pick(&row.to_string(), columns.iter().map(String::as_str)));
    }
    drop(csv);
    out
}
