//! Names and tables, as the broker's lists write them in JSON.

use serde_json::Value as Json;

use crate::model::{Name, Value};

pub(super) fn name(value: &Json) -> Option<Name> {
    value.as_str().map(Name::from)
}

/// `None` where JSON does not tell the value: the broker writes void and bytes as text, and lists lose their types.
pub(super) fn scalar(value: &Json) -> Option<Value<'_>> {
    match value {
        Json::Bool(flag) => Some(Value::Bool(*flag)),
        Json::String(text) if text == "undefined" || text.starts_with("Not UTF-8") => None,
        Json::String(text) => Some(Value::Text(text.as_bytes())),
        Json::Number(number) => number.as_i64().map(Value::from).or(number.as_f64().map(Value::Double)),
        _ => None,
    }
}

/// What is no scalar becomes void, which in a binding matches any value.
pub(super) fn table(object: &Json) -> Name {
    let mut encoded = Vec::new();
    for (key, value) in object.as_object().into_iter().flatten() {
        scalar(value).unwrap_or(Value::Void).write_entry(key.as_bytes(), &mut encoded);
    }
    encoded[..].into()
}
