//! What a view writes.

use comfy_table::{ColumnConstraint, ContentArrangement};
use serde_json::Value;

use crate::model::Client;

const GAP: u16 = 2;
/// A column that is no wider than this holds counts or times, and is never broken.
const UNBROKEN: u16 = 12;
const UNBROKEN_ADDRESS: u16 = 32;

/// Rows of a view, for people and for programs.
#[derive(Default)]
pub(crate) struct Sheet {
    pub(crate) text: String,
    pub(crate) rows: Vec<Value>,
    /// The view had no room for so many records.
    pub(super) left_out: u64,
    /// These sentences go to standard error.
    pub(super) notes: Vec<String>,
}

impl Sheet {
    pub(crate) fn of(text: String, rows: Vec<Value>) -> Sheet {
        Sheet { text, rows, ..Sheet::default() }
    }
}

/// Makes a JSON row about one connection: who it is, then the entries of `rest`.
pub(super) fn identity(event: &str, client: &Client, rest: Value) -> Value {
    let mut row = serde_json::json!({
        "event": event,
        "connection": client.connection,
        "client_ip": client.address.ip(),
        "client_port": client.address.port(),
        "user": client.user,
        "vhost": client.vhost,
        "connection_name": client.name,
    });
    if let Value::Object(entries) = rest {
        for (key, value) in entries {
            row[key] = value;
        }
    }
    row
}

/// Formats rows as left-aligned columns without borders. The result is empty if there are no rows.
///
/// To fit a `width`, the long cells go on in further lines, so that one long name leaves the other rows alone.
pub(super) fn table(width: Option<usize>, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header).add_rows(rows);
    if let Some(width) = width {
        table
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_width(u16::try_from(width + GAP as usize).unwrap_or(u16::MAX));
    }
    let widths = table.column_max_content_widths();
    for ((column, widest), title) in table.column_iter_mut().zip(widths).zip(header) {
        column.set_padding((0, GAP));
        let is_address = matches!(*title, "CLIENT" | "SERVER" | "FED BY") && widest <= UNBROKEN_ADDRESS;
        if widest <= UNBROKEN || is_address {
            column.set_constraint(ColumnConstraint::ContentWidth);
        }
    }
    if table.is_empty() { String::new() } else { table.trim_fmt() + "\n" }
}

/// Draws counts as a line of bars. Nothing is blank, and the least count above that is still seen.
pub(super) fn sparkline(counts: &[u64]) -> String {
    // A full block would touch the line above.
    const BARS: [char; 8] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇'];
    let most = counts.iter().copied().max().unwrap_or(0).max(1);
    counts.iter().map(|count| BARS[(count * 7).div_ceil(most) as usize]).collect()
}
