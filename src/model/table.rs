//! Field tables. They stay bytes and are read one level at a time, so no depth of nesting recurses here.

use nom::Parser;
use nom::number::complete::{be_f32, be_f64, be_i8, be_i16, be_i32, be_i64, be_u8, be_u16, be_u32, be_u64};

use super::strings::{Parsed, long_string, short_string};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Value<'a> {
    Bool(bool),
    /// `tag` is the type letter.
    Integer {
        value: i64,
        tag: u8,
    },
    Float(f32),
    Double(f64),
    Decimal {
        scale: u8,
        digits: i32,
    },
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    /// The unit should be seconds, but clients also send milliseconds and negative numbers.
    Timestamp(u64),
    Array(Array<'a>),
    Table(Table<'a>),
    Void,
}

impl<'a> Value<'a> {
    pub(crate) fn text(self) -> Option<&'a [u8]> {
        match self {
            Value::Text(bytes) | Value::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    pub(crate) fn integer(self) -> Option<i64> {
        match self {
            Value::Integer { value, .. } => Some(value),
            _ => None,
        }
    }

    pub(crate) fn table(self) -> Option<Table<'a>> {
        match self {
            Value::Table(table) => Some(table),
            _ => None,
        }
    }

    /// Gives the items of an array, and no items for any other value.
    pub(crate) fn items(self) -> Array<'a> {
        match self {
            Value::Array(array) => array,
            _ => Array(&[]),
        }
    }
}

/// An iterator over the entries not yet read. It stops at one that cannot be read, and leaves that in its bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Table<'a>(pub(crate) &'a [u8]);

/// An iterator over the items not yet read. It stops as [`Table`] does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Array<'a>(pub(crate) &'a [u8]);

impl<'a> Table<'a> {
    pub(crate) fn get(mut self, name: &[u8]) -> Option<Value<'a>> {
        self.find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    pub(crate) fn text(self, name: &[u8]) -> Option<&'a [u8]> {
        self.get(name)?.text()
    }

    pub(crate) fn integer(self, name: &[u8]) -> Option<i64> {
        self.get(name)?.integer()
    }

    pub(crate) fn items(self, name: &[u8]) -> Array<'a> {
        self.get(name).unwrap_or(Value::Void).items()
    }
}

impl<'a> Iterator for Table<'a> {
    type Item = (&'a [u8], Value<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let (rest, entry) = (short_string, value).parse_complete(self.0).ok()?;
        self.0 = rest;
        Some(entry)
    }
}

impl<'a> Iterator for Array<'a> {
    type Item = Value<'a>;

    fn next(&mut self) -> Option<Value<'a>> {
        let (rest, item) = value(self.0).ok()?;
        self.0 = rest;
        Some(item)
    }
}

// The letters are those of RabbitMQ's errata, which every client follows: `s` is a 16-bit integer,
// not a short string, and `l` is signed.
fn value(input: &[u8]) -> Parsed<'_, Value<'_>> {
    let (input, tag) = be_u8(input)?;
    let integer = |value: i64| Value::Integer { value, tag };
    match tag {
        b't' => be_u8.map(|byte| Value::Bool(byte != 0)).parse_complete(input),
        b'b' => be_i8.map(i64::from).map(integer).parse_complete(input),
        b'B' => be_u8.map(i64::from).map(integer).parse_complete(input),
        b's' | b'U' => be_i16.map(i64::from).map(integer).parse_complete(input),
        b'u' => be_u16.map(i64::from).map(integer).parse_complete(input),
        b'I' => be_i32.map(i64::from).map(integer).parse_complete(input),
        b'i' => be_u32.map(i64::from).map(integer).parse_complete(input),
        b'l' | b'L' => be_i64.map(integer).parse_complete(input),
        b'f' => be_f32.map(Value::Float).parse_complete(input),
        b'd' => be_f64.map(Value::Double).parse_complete(input),
        b'D' => (be_u8, be_i32).map(|(scale, digits)| Value::Decimal { scale, digits }).parse_complete(input),
        b'S' => long_string.map(Value::Text).parse_complete(input),
        b'x' => long_string.map(Value::Bytes).parse_complete(input),
        b'T' => be_u64.map(Value::Timestamp).parse_complete(input),
        b'A' => long_string.map(|items| Value::Array(Array(items))).parse_complete(input),
        b'F' => long_string.map(|entries| Value::Table(Table(entries))).parse_complete(input),
        b'V' => Ok((input, Value::Void)),
        _ => Err(nom::Err::Error(())),
    }
}

impl Value<'_> {
    /// Appends a table entry. A name is cut to the 255 bytes that it may have.
    pub(crate) fn write_entry(&self, name: &[u8], out: &mut Vec<u8>) {
        let name = &name[..name.len().min(255)];
        out.push(name.len() as u8);
        out.extend_from_slice(name);
        self.encode(out);
    }

    /// Appends an array item. Every integer is written with 64 bits.
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let mut put = |tag: u8, head: &[u8], tail: &[u8]| {
            out.push(tag);
            out.extend_from_slice(head);
            out.extend_from_slice(tail);
        };
        let length = |bytes: &[u8]| (bytes.len() as u32).to_be_bytes();
        match *self {
            Value::Bool(value) => put(b't', &[value.into()], &[]),
            Value::Integer { value, .. } => put(b'l', &value.to_be_bytes(), &[]),
            Value::Float(value) => put(b'f', &value.to_be_bytes(), &[]),
            Value::Double(value) => put(b'd', &value.to_be_bytes(), &[]),
            Value::Decimal { scale, digits } => put(b'D', &[scale], &digits.to_be_bytes()),
            Value::Text(bytes) => put(b'S', &length(bytes), bytes),
            Value::Bytes(bytes) => put(b'x', &length(bytes), bytes),
            Value::Timestamp(value) => put(b'T', &value.to_be_bytes(), &[]),
            Value::Array(Array(bytes)) => put(b'A', &length(bytes), bytes),
            Value::Table(Table(bytes)) => put(b'F', &length(bytes), bytes),
            Value::Void => put(b'V', &[], &[]),
        }
    }
}

impl From<i64> for Value<'_> {
    fn from(value: i64) -> Self {
        Value::Integer { value, tag: b'l' }
    }
}
