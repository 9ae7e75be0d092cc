//! 1.0 values as the field-table values of 0-9-1, in which records keep them.

use crate::model;
use crate::model::{Array, Limits, Name, Table};
use crate::protocol::amqp10::wire::value::{Item, Value};

/// Appends an entry to a table, unless the item is null.
pub(super) fn put_some(table: &mut Vec<u8>, name: &[u8], item: Item<'_>) {
    if !item.is_null() {
        put(table, name, item);
    }
}

pub(super) fn put(table: &mut Vec<u8>, name: &[u8], item: Item<'_>) {
    convert(item, 0, &mut |value| value.write_entry(name, table));
}

/// Returns the entries of a map, encoded as a table.
pub(super) fn entries(map: Item<'_>) -> Vec<u8> {
    entries_at(map, 0)
}

fn entries_at(map: Item<'_>, depth: usize) -> Vec<u8> {
    let mut table = Vec::new();
    for (key, item) in map.entries() {
        convert(item, depth + 1, &mut |value| value.write_entry(key.as_key().as_bytes(), &mut table));
    }
    table
}

fn convert(item: Item<'_>, depth: usize, write: &mut dyn FnMut(model::Value<'_>)) {
    let mut text = |text: String| write(model::Value::Text(text.as_bytes()));
    match item.value {
        Value::Char(character) => text(character.into()),
        Value::Uuid(uuid) => text(uuid.to_string()),
        Value::Unsigned(number) if number > i64::MAX as u64 => text(number.to_string()),
        Value::Null => write(model::Value::Void),
        Value::Bool(flag) => write(model::Value::Bool(flag)),
        Value::Unsigned(number) => write((number as i64).into()),
        Value::Signed(number) => write(number.into()),
        Value::Float(number) => write(model::Value::Float(number)),
        Value::Double(number) => write(model::Value::Double(number)),
        Value::Timestamp(millis @ 0..) => write(model::Value::Timestamp(millis as u64 / 1000)),
        Value::Timestamp(millis) => write((millis / 1000).into()),
        Value::String(bytes) | Value::Symbol(bytes) => write(model::Value::Text(bytes)),
        Value::Binary(bytes) | Value::Decimal(bytes) => write(model::Value::Bytes(bytes)),
        // The cut lies deeper than the printers go, so they mark it themselves.
        _ if depth > Limits::NESTING => write(model::Value::Void),
        Value::Map(_) => write(model::Value::Table(Table(&entries_at(item, depth)))),
        Value::List(items) | Value::Array(items) => {
            let mut array = Vec::new();
            for item in items {
                convert(item, depth + 1, &mut |value| value.encode(&mut array));
            }
            write(model::Value::Array(Array(&array)));
        }
    }
}

pub(super) fn name(item: Item<'_>) -> Option<Name> {
    item.text().map(Name::from)
}
