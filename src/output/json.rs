//! Writes JSON straight into a buffer. Rendering is most of a run's work, and this is a third faster than serde.

use std::io::Write;

use wide::u8x16;

use crate::amqp::v091::{Properties, Value};
use crate::base::{Limits, text};
use crate::record::Field;

pub(super) trait ToJson {
    fn write(&self, out: &mut Vec<u8>);
}

/// An open object. Every entry is followed by a comma, and [`Object::end`] takes the last one back.
pub(super) struct Object<'a>(pub(super) &'a mut Vec<u8>);

impl<'a> Object<'a> {
    pub(super) fn begin(out: &'a mut Vec<u8>) -> Object<'a> {
        out.push(b'{');
        Object(out)
    }

    /// `key` is one of the program's own, and must need no escaping.
    #[inline(always)]
    pub(super) fn put(&mut self, key: &str, value: impl ToJson) -> &mut Self {
        // With a constant key, this is one check of the capacity and a store or two.
        let mut quoted = [b'"'; LONGEST_KEY + 3];
        quoted[1..=key.len()].copy_from_slice(key.as_bytes());
        quoted[key.len() + 2] = b':';
        self.0.extend_from_slice(&quoted[..key.len() + 3]);
        value.write(self.0);
        self.0.push(b',');
        self
    }

    #[inline(always)]
    pub(super) fn put_some(&mut self, key: &str, value: Option<impl ToJson>) -> &mut Self {
        if let Some(value) = value {
            self.put(key, value);
        }
        self
    }

    #[inline(always)]
    pub(super) fn put_if(&mut self, key: &str, flag: bool) -> &mut Self {
        self.put_some(key, flag.then_some(true))
    }

    pub(super) fn put_named(&mut self, key: &[u8], value: impl ToJson) {
        key.write(self.0);
        self.0.push(b':');
        value.write(self.0);
        self.0.push(b',');
    }

    pub(super) fn end(&mut self) {
        self.0.pop_if(|last| *last == b',');
        self.0.push(b'}');
    }
}

/// An object whose entries a function writes.
pub(super) struct Entries<F: Fn(&mut Object<'_>)>(pub(super) F);
pub(super) struct List<I>(pub(super) I);
/// What is JSON already.
pub(super) struct Verbatim<'a>(pub(super) &'a [u8]);

impl ToJson for Verbatim<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.0);
    }
}

/// Text that needs no escaping.
pub(super) struct Plain<'a>(pub(super) &'a [u8]);
/// Its `Display` form, which must need no escaping.
pub(super) struct Shown<T>(pub(super) T);
pub(super) struct Hex<'a>(pub(super) &'a [u8]);

impl<F: Fn(&mut Object<'_>)> ToJson for Entries<F> {
    fn write(&self, out: &mut Vec<u8>) {
        let mut object = Object::begin(out);
        self.0(&mut object);
        object.end();
    }
}

impl<I: Iterator<Item: ToJson> + Clone> ToJson for List<I> {
    fn write(&self, out: &mut Vec<u8>) {
        out.push(b'[');
        for item in self.0.clone() {
            item.write(out);
            out.push(b',');
        }
        out.pop_if(|last| *last == b',');
        out.push(b']');
    }
}

impl ToJson for Plain<'_> {
    #[inline(always)]
    fn write(&self, out: &mut Vec<u8>) {
        out.push(b'"');
        out.extend_from_slice(self.0);
        out.push(b'"');
    }
}

impl<T: std::fmt::Display> ToJson for Shown<T> {
    fn write(&self, out: &mut Vec<u8>) {
        let _ = write!(out, "\"{}\"", self.0);
    }
}

impl ToJson for Hex<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        let start = out.len() + 1;
        out.resize(start + 2 * self.0.len() + 1, b'"');
        let _ = const_hex::encode_to_slice(self.0, &mut out[start..start + 2 * self.0.len()]);
    }
}

const LONGEST_KEY: usize = 61;
const BLOCK: usize = 16;

/// A bit for each byte that JSON has to escape.
#[inline(always)]
fn escapes(block: [u8; BLOCK]) -> u32 {
    let (bytes, all) = (u8x16::from_array(block), u8x16::splat);
    (bytes.simd_eq(all(b'"')) | bytes.simd_eq(all(b'\\')) | bytes.min(all(0x1f)).simd_eq(bytes)).to_bitmask()
}

#[inline(always)]
fn write_byte(byte: u8, out: &mut Vec<u8>) {
    match byte {
        b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
        b'\n' => out.extend_from_slice(b"\\n"),
        ..b' ' => _ = write!(out, "\\u{byte:04x}"),
        _ => out.push(byte),
    }
}

/// Whole blocks are copied and then cut back, as a copy of fixed size is one instruction.
fn write_string(mut utf8: &[u8], out: &mut Vec<u8>) {
    out.reserve(utf8.len() + 2 * BLOCK);
    out.push(b'"');
    while let Some(&block) = utf8.first_chunk::<BLOCK>() {
        let (start, escapes) = (out.len(), escapes(block));
        out.extend_from_slice(&block);
        if escapes == 0 {
            utf8 = &utf8[BLOCK..];
            continue;
        }
        let clean = escapes.trailing_zeros() as usize;
        out.truncate(start + clean);
        write_byte(utf8[clean], out);
        utf8 = &utf8[clean + 1..];
    }
    if utf8.iter().fold(false, |found, &byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\')) {
        utf8.iter().for_each(|&byte| write_byte(byte, out));
    } else {
        out.extend_from_slice(utf8);
    }
    out.push(b'"');
}

impl ToJson for str {
    fn write(&self, out: &mut Vec<u8>) {
        write_string(self.as_bytes(), out);
    }
}

/// A name: always a string.
impl ToJson for [u8] {
    fn write(&self, out: &mut Vec<u8>) {
        // Most names are short and plain. No early exit, so that the compiler checks many bytes at once.
        if self
            .iter()
            .fold(true, |is_plain, &byte| is_plain & matches!(byte, b' '..=b'~') & (byte != b'"') & (byte != b'\\'))
        {
            Plain(self).write(out)
        } else {
            text(self).write(out)
        }
    }
}

impl ToJson for crate::base::Name {
    fn write(&self, out: &mut Vec<u8>) {
        (**self).write(out);
    }
}

impl ToJson for String {
    fn write(&self, out: &mut Vec<u8>) {
        self.as_str().write(out);
    }
}

impl<T: ToJson + ?Sized> ToJson for &T {
    #[inline(always)]
    fn write(&self, out: &mut Vec<u8>) {
        (**self).write(out);
    }
}

impl<T: ToJson> ToJson for Option<T> {
    #[inline(always)]
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Some(value) => value.write(out),
            None => out.extend_from_slice(b"null"),
        }
    }
}

impl ToJson for bool {
    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(if *self { b"true" } else { b"false" });
    }
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl ToJson for $integer {
            #[inline]
            fn write(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(itoa::Buffer::new().format(*self).as_bytes());
            }
        }
    )*};
}
integers!(u8 u16 u32 u64 i64);

/// JSON has no numbers for infinity and NaN, and `null` would say "unknown".
fn write_float(value: impl serde::Serialize + std::fmt::Display, is_finite: bool, out: &mut Vec<u8>) {
    if is_finite { _ = serde_json::to_writer(out, &value) } else { Shown(value).write(out) }
}

struct Nested<'a>(Value<'a>, usize);

impl ToJson for Nested<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        let Nested(value, depth) = *self;
        match value {
            Value::Bool(flag) => flag.write(out),
            Value::Integer { value, .. } => value.write(out),
            Value::Timestamp(seconds) => seconds.write(out),
            Value::Float(value) => write_float(value, value.is_finite(), out),
            Value::Double(value) => write_float(value, value.is_finite(), out),
            Value::Decimal { scale: 0, digits } => i64::from(digits).write(out),
            Value::Decimal { scale, digits } => {
                write_float(format!("{digits}e-{scale}").parse().unwrap_or(0.0f64), true, out)
            }
            Value::Text(bytes) | Value::Bytes(bytes) => match simdutf8::basic::from_utf8(bytes) {
                Ok(text) => text.write(out),
                Err(_) => Entries(|object| _ = object.put("hex", Hex(bytes))).write(out),
            },
            Value::Array(_) | Value::Table(_) if depth >= Limits::NESTING => {
                out.extend_from_slice(b"{\"too_deep\":true}")
            }
            Value::Array(items) => List(items.map(|item| Nested(item, depth + 1))).write(out),
            Value::Table(mut entries) => {
                let object = &mut Object::begin(out);
                entries.by_ref().for_each(|(name, value)| object.put_named(name, Nested(value, depth + 1)));
                // After an unknown type letter, nothing tells where the next entry begins.
                let rest = Some(entries.0).filter(|rest| !rest.is_empty());
                object
                    .put_some("(unreadable)", rest.map(|rest| Entries(move |object| _ = object.put("hex", Hex(rest)))))
                    .end();
            }
            Value::Void => out.extend_from_slice(b"null"),
        }
    }
}

impl ToJson for Value<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        Nested(*self, 0).write(out);
    }
}

impl ToJson for Properties<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        Entries(|object| self.for_each(|(property, value)| _ = object.put(property.name(), value))).write(out);
    }
}

impl ToJson for Field {
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Field::Unknown => Value::Void.write(out),
            Field::Flag(flag) => flag.write(out),
            Field::Number(number) => number.write(out),
            Field::Text(text) => text.write(out),
            Field::Word(word) => word.write(out),
            Field::Table(entries) => Value::Table(crate::amqp::v091::Table(entries)).write(out),
        }
    }
}

/// Escapes what JSON allows as it is but a terminal would obey.
pub(crate) fn disarm(json: Vec<u8>) -> Vec<u8> {
    let mut out = Vec::with_capacity(json.len());
    for character in String::from_utf8_lossy(&json).chars() {
        let _ = match character != '\n' && crate::base::steers_terminals(character) {
            true => write!(out, "\\u{:04x}", u32::from(character)),
            false => write!(out, "{character}"),
        };
    }
    out
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::base::seeded(256))]
        #[test]
        fn any_string_reads_back(text in "[\\x00-\\x7f\\u{80}-\\u{9f}é\\u{202e}😀]{0,80}") {
            let mut out = Vec::new();
            text.write(&mut out);
            prop_assert_eq!(&serde_json::from_slice::<String>(&out).unwrap(), &text);
            prop_assert_eq!(&serde_json::from_slice::<String>(&disarm(out)).unwrap(), &text);
        }
    }
}
