//! What a view writes.

use serde_json::Value;

use crate::model::Client;

/// Rows of a view, for people and for programs.
#[derive(Default)]
pub(crate) struct Sheet {
    pub(crate) text: String,
    pub(crate) rows: Vec<Value>,
    /// The view had no room for so many records.
    pub(super) left_out: u64,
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
pub(super) fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    if table.is_empty() { String::new() } else { table.trim_fmt() + "\n" }
}
