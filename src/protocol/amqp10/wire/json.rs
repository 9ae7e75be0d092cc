//! Values as JSON. What JSON has no type for becomes a string, or an object with one telling key.

use std::borrow::Cow;

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::spec::Descriptor;
use super::value::{Item, Value};
use crate::model::{Limits, text};

struct Nested<'a>(Item<'a>, usize);

fn tagged<S: Serializer>(out: S, key: &str, value: impl Serialize) -> Result<S::Ok, S::Error> {
    out.collect_map([(key, value)])
}

impl Serialize for Nested<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Nested(item, depth) = *self;
        let inner = |item| Nested(item, depth + 1);
        if let Some(descriptor) = item.descriptor {
            let mut map = out.serialize_map(None)?;
            match descriptor {
                Descriptor::Code(code) => map.serialize_entry("descriptor", &code)?,
                Descriptor::Name(name) => map.serialize_entry("descriptor", &text(name))?,
            }
            map.serialize_entry("value", &inner(Item { descriptor: None, ..item }))?;
            return map.end();
        }
        match item.value {
            Value::Null => out.serialize_none(),
            Value::Bool(flag) => flag.serialize(out),
            Value::Unsigned(number) => number.serialize(out),
            Value::Signed(number) | Value::Timestamp(number) => number.serialize(out),
            Value::Float(number) if number.is_finite() => number.serialize(out),
            Value::Double(number) if number.is_finite() => number.serialize(out),
            Value::Float(number) => out.collect_str(&number),
            Value::Double(number) => out.collect_str(&number),
            Value::Decimal(bytes) => tagged(out, "decimal_hex", const_hex::encode(bytes)),
            Value::Char(character) => character.serialize(out),
            Value::Uuid(uuid) => out.collect_str(&uuid),
            Value::Binary(bytes) | Value::String(bytes) | Value::Symbol(bytes) => match str::from_utf8(bytes) {
                Ok(text) => text.serialize(out),
                Err(_) => tagged(out, "hex", const_hex::encode(bytes)),
            },
            _ if depth >= Limits::NESTING => tagged(out, "too_deep", true),
            Value::List(items) | Value::Array(items) | Value::Map(items) if !items.are_readable() => {
                tagged(out, "unreadable", true)
            }
            Value::List(items) | Value::Array(items) => out.collect_seq(items.map(inner)),
            Value::Map(_) => out.collect_map(item.entries().map(|(key, item)| (key.as_key(), inner(item)))),
        }
    }
}

impl<'a> Item<'a> {
    /// Returns the item as a JSON key. A map's key can be any value; one that holds others is not spelt out, as its
    /// quoting would double at each level.
    pub(crate) fn as_key(&self) -> Cow<'a, str> {
        match (self.text(), self.value) {
            (Some(name), _) => text(name),
            (_, Value::List(_) | Value::Map(_) | Value::Array(_)) => "(compound)".into(),
            (_, value) => serde_json::to_string(&Item { descriptor: None, value }).unwrap_or_default().into(),
        }
    }
}

impl Serialize for Item<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        Nested(*self, 0).serialize(out)
    }
}
