//! Values in Erlang's syntax, as the tracing plugin's text has them.

use crate::model::{Limits, Value, printable};

/// Formats bytes as an Erlang binary: as text if they are printable, and else as numbers.
pub(super) fn binary(bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok("") => "<<>>".into(),
        Ok(text) if printable(bytes) == text => {
            let suffix = if text.is_ascii() { "" } else { "/utf8" };
            format!("<<\"{}\"{suffix}>>", text.replace('\\', "\\\\").replace('"', "\\\""))
        }
        _ => format!("<<{}>>", bytes.iter().map(u8::to_string).collect::<Vec<_>>().join(",")),
    }
}

/// Formats a field value as RabbitMQ holds it: `type,value`.
pub(super) fn term(value: Value<'_>, depth: usize) -> String {
    let list = |items: Vec<String>| format!("[{}]", items.join(","));
    match value {
        Value::Bool(flag) => format!("bool,{flag}"),
        Value::Integer { value, tag } => {
            let names = [
                (b'b', "byte"),
                (b'B', "unsignedbyte"),
                (b's', "short"),
                (b'u', "unsignedshort"),
                (b'I', "signedint"),
                (b'i', "unsignedint"),
            ];
            format!("{},{value}", names.iter().find(|(own, _)| *own == tag).map_or("long", |(_, name)| name))
        }
        Value::Float(value) => format!("float,{:?}", f64::from(value)),
        Value::Double(value) => format!("double,{value:?}"),
        Value::Decimal { scale, digits } => format!("decimal,{{{scale},{digits}}}"),
        Value::Text(bytes) => format!("longstr,{}", binary(bytes)),
        Value::Bytes(bytes) => format!("binary,{}", binary(bytes)),
        Value::Timestamp(seconds) => format!("timestamp,{seconds}"),
        Value::Array(_) | Value::Table(_) if depth >= Limits::NESTING => "table,[...]".into(),
        Value::Array(items) => {
            format!("array,{}", list(items.map(|item| format!("{{{}}}", term(item, depth + 1))).collect()))
        }
        Value::Table(entries) => {
            let mut entries: Vec<_> = entries.collect();
            if depth == 0 {
                entries.sort_by_key(|&(name, _)| name);
            }
            let entry = |(name, value)| format!("{{{},{}}}", binary(name), term(value, depth + 1));
            format!("table,{}", list(entries.into_iter().map(entry).collect()))
        }
        Value::Void => "void,undefined".into(),
    }
}
