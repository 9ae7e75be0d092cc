//! Compares the arguments of bindings with headers, and with each other.

use crate::model::{Table, Value};

pub(super) fn headers_match(wanted: Table<'_>, headers: Table<'_>) -> bool {
    let mode = wanted.text(b"x-match").unwrap_or(b"all");
    let counts = |name: &[u8]| name != b"x-match" && (mode.ends_with(b"-with-x") || !name.starts_with(b"x-"));
    let mut results = wanted
        .filter(|(name, _)| counts(name))
        .map(|(name, value)| headers.get(name).is_some_and(|own| value == Value::Void || same_value(own, value)));
    if mode.starts_with(b"any") { results.any(|holds| holds) } else { results.all(|holds| holds) }
}

/// The broker compares values and ignores their wire types.
fn same_value<'a>(first: Value<'a>, second: Value<'a>) -> bool {
    let plain = |value| match value {
        Value::Integer { value, .. } => Value::from(value),
        Value::Timestamp(seconds) => Value::from(seconds as i64),
        Value::Float(number) => Value::Double(number.into()),
        Value::Bytes(bytes) => Value::Text(bytes),
        other => other,
    };
    plain(first) == plain(second)
}

pub(super) fn same_entries(mut first: Table<'_>, second: Table<'_>) -> bool {
    first.count() == second.count()
        && first.all(|(name, value)| second.get(name).is_some_and(|own| same_value(own, value)))
}
