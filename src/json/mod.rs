//! Writes JSON straight into a buffer. Keys need no escaping, and text that repeats can be rendered once.

mod strings;

use std::io::Write;
use std::net::IpAddr;

pub(crate) use self::strings::write_short_ascii;
use self::strings::write_string;
use crate::model::{Field, Limits, Properties, Table, Value, text};

pub(crate) trait ToJson {
    fn write(&self, out: &mut Vec<u8>);

    /// Gives the value if it is a string, to spare a reader from escaping it and reading it back.
    fn as_text(&self) -> Option<&str> {
        None
    }
}

/// An object that can hand its entries to any [`Put`].
pub(crate) trait Members {
    fn put_members(&self, object: &mut impl Put);
}

/// Writes members as one object.
pub(crate) struct Whole<'a, M>(pub(crate) &'a M);

impl<M: Members> ToJson for Whole<'_, M> {
    fn write(&self, out: &mut Vec<u8>) {
        let mut object = Object::begin(out);
        self.0.put_members(&mut object);
        object.end();
    }
}

/// Takes the entries of an object. A key is one of the program's own, and must need no escaping.
pub(crate) trait Put: Sized {
    fn put(&mut self, key: &str, value: impl ToJson) -> &mut Self;

    fn put_object(&mut self, key: &str, members: &impl Members) -> &mut Self {
        self.put(key, Whole(members))
    }

    /// Takes the entries that `put` gives. They are also at hand `rendered`, in an object that was never ended.
    fn put_rendered(&mut self, _rendered: &[u8], put: impl FnOnce(&mut Self)) -> &mut Self {
        put(self);
        self
    }

    /// Writes the entry only if there is a value.
    #[inline(always)]
    fn put_some(&mut self, key: &str, value: Option<impl ToJson>) -> &mut Self {
        if let Some(value) = value {
            self.put(key, value);
        }
        self
    }

    /// Writes the entry only if the flag is true.
    #[inline(always)]
    fn put_if(&mut self, key: &str, flag: bool) -> &mut Self {
        self.put_some(key, flag.then_some(true))
    }
}

/// An open object. Every entry begins with a comma, and [`Object::end`] turns the first into the opening brace.
pub(crate) struct Object<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
}

impl Put for Object<'_> {
    #[inline(always)]
    fn put(&mut self, key: &str, value: impl ToJson) -> &mut Self {
        // With a constant key, this is one check of the capacity and a store or two.
        let mut quoted = [b'"'; LONGEST_KEY + 4];
        quoted[2..key.len() + 2].copy_from_slice(key.as_bytes());
        quoted[0] = b',';
        quoted[key.len() + 3] = b':';
        self.out.extend_from_slice(&quoted[..key.len() + 4]);
        value.write(self.out);
        self
    }

    fn put_rendered(&mut self, rendered: &[u8], _: impl FnOnce(&mut Self)) -> &mut Self {
        self.out.extend_from_slice(rendered);
        self
    }
}

impl<'a> Object<'a> {
    pub(crate) fn begin(out: &'a mut Vec<u8>) -> Object<'a> {
        Object { start: out.len(), out }
    }

    /// Writes an entry whose key comes from the wire, and so may need escaping.
    pub(crate) fn put_named(&mut self, key: &[u8], value: impl ToJson) {
        self.out.push(b',');
        key.write(self.out);
        self.out.push(b':');
        value.write(self.out);
    }

    #[inline]
    pub(crate) fn end(&mut self) {
        match self.out.get_mut(self.start) {
            Some(comma) => *comma = b'{',
            None => self.out.push(b'{'),
        }
        self.out.push(b'}');
    }
}

/// An object whose entries a function writes.
pub(crate) struct Entries<F: Fn(&mut Object<'_>)>(pub(crate) F);
/// An array of an iterator's items.
pub(crate) struct List<I>(pub(crate) I);
/// Bytes that are JSON already.
pub(crate) struct Verbatim<'a>(pub(crate) &'a [u8]);

impl ToJson for Verbatim<'_> {
    #[inline(always)]
    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.0);
    }
}

/// A value that is written as a string in its `Display` form, which must need no escaping.
pub(crate) struct Shown<T>(pub(crate) T);
/// A whole number that is written as a string.
pub(crate) struct Digits(pub(crate) u64);
/// Bytes that are written as a string of hex digits.
pub(crate) struct Hex<'a>(pub(crate) &'a [u8]);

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

impl<T: std::fmt::Display> ToJson for Shown<T> {
    fn write(&self, out: &mut Vec<u8>) {
        let _ = write!(out, "\"{}\"", self.0);
    }
}

impl ToJson for Digits {
    fn write(&self, out: &mut Vec<u8>) {
        out.push(b'"');
        self.0.write(out);
        out.push(b'"');
    }
}

impl ToJson for Hex<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        let start = out.len() + 1;
        out.resize(start + 2 * self.0.len() + 1, b'"');
        let _ = const_hex::encode_to_slice(self.0, &mut out[start..start + 2 * self.0.len()]);
    }
}

const LONGEST_KEY: usize = 60;

impl ToJson for str {
    #[inline(always)]
    fn write(&self, out: &mut Vec<u8>) {
        if !write_short_ascii(self.as_bytes(), out) {
            write_string(self, out);
        }
    }

    fn as_text(&self) -> Option<&str> {
        Some(self)
    }
}

/// The bytes of a name are always written as a string, even if they are not UTF-8.
impl ToJson for [u8] {
    #[inline(always)]
    fn write(&self, out: &mut Vec<u8>) {
        if !write_short_ascii(self, out) {
            write_string(&text(self), out);
        }
    }
}

impl ToJson for crate::model::Name {
    #[inline(always)]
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

    fn as_text(&self) -> Option<&str> {
        (**self).as_text()
    }
}

/// `Display` would take a tenth of the time of a CSV row for each address.
impl ToJson for IpAddr {
    fn write(&self, out: &mut Vec<u8>) {
        let IpAddr::V4(address) = self else { return Shown(self).write(out) };
        for (before, octet) in b"\"...".iter().zip(address.octets()) {
            out.push(*before);
            octet.write(out);
        }
        out.push(b'"');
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
    #[inline(always)]
    fn write(&self, out: &mut Vec<u8>) {
        if *self { out.extend_from_slice(b"true") } else { out.extend_from_slice(b"false") }
    }
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl ToJson for $integer {
            #[inline(always)]
            fn write(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(itoa::Buffer::new().format(*self).as_bytes());
            }
        }
    )*};
}
integers!(u8 u16 u32 u64 i64);

/// JSON has no numbers for infinity and NaN, and `null` would say "unknown".
fn write_float(value: impl serde::Serialize + std::fmt::Display, is_finite: bool, out: &mut Vec<u8>) {
    if is_finite {
        let _ = serde_json::to_writer(out, &value);
    } else {
        Shown(value).write(out);
    }
}

#[inline(always)]
fn write_text_or_hex(bytes: &[u8], out: &mut Vec<u8>) {
    if !write_short_ascii(bytes, out) {
        match simdutf8::basic::from_utf8(bytes) {
            Ok(text) => write_string(text, out),
            Err(_) => HexObject(bytes).write(out),
        }
    }
}

/// Bytes that cannot be shown as text, which are written as `{"hex":"..."}`.
struct HexObject<'a>(&'a [u8]);

impl ToJson for HexObject<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        Object::begin(out).put("hex", Hex(self.0)).end();
    }
}

/// A value, and how many tables and arrays lie around it.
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
            Value::Text(bytes) | Value::Bytes(bytes) => write_text_or_hex(bytes, out),
            Value::Array(_) | Value::Table(_) if depth >= Limits::NESTING => {
                out.extend_from_slice(b"{\"too_deep\":true}")
            }
            Value::Array(items) => List(items.map(|item| Nested(item, depth + 1))).write(out),
            Value::Table(mut entries) => {
                let object = &mut Object::begin(out);
                for (name, value) in entries.by_ref() {
                    object.put_named(name, Nested(value, depth + 1));
                }
                // After an unknown type letter, nothing tells where the next entry begins.
                if !entries.0.is_empty() {
                    object.put("(unreadable)", HexObject(entries.0));
                }
                object.end();
            }
            Value::Void => out.extend_from_slice(b"null"),
        }
    }
}

impl ToJson for Value<'_> {
    #[inline(always)]
    fn write(&self, out: &mut Vec<u8>) {
        match *self {
            Value::Text(bytes) => write_text_or_hex(bytes, out),
            value => Nested(value, 0).write(out),
        }
    }
}

impl ToJson for Properties<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        let mut object = Object::begin(out);
        for (property, value) in *self {
            object.put_named(property.name().as_bytes(), value);
        }
        object.end();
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
            Field::Table(entries) => Value::Table(Table(entries)).write(out),
        }
    }
}

/// Escapes what JSON allows as it is but a terminal would obey.
pub(crate) fn disarm(json: Vec<u8>) -> Vec<u8> {
    // No early exit, so that the compiler checks many bytes at once.
    if json.iter().fold(true, |is_plain, byte| is_plain & matches!(byte, b'\n' | b' '..=b'~')) {
        return json;
    }
    let mut out = Vec::with_capacity(json.len());
    for character in String::from_utf8_lossy(&json).chars() {
        if character != '\n' && crate::model::steers_terminals(character) {
            let _ = write!(out, "\\u{:04x}", u32::from(character));
        } else {
            let _ = write!(out, "{character}");
        }
    }
    out
}

/// These bytes are written as tshark does: `7b:22`.
pub(crate) struct Octets<'a>(pub(crate) &'a [u8]);

impl ToJson for Octets<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        let digits = const_hex::encode(self.0);
        out.push(b'"');
        for pair in digits.as_bytes().chunks(2) {
            out.extend_from_slice(&[pair[0], pair[1], b':']);
        }
        out.pop_if(|last| *last == b':');
        out.push(b'"');
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::model::seeded(256))]
        #[test]
        fn any_string_reads_back(text in "[\\x00-\\x7f\\u{80}-\\u{9f}é\\u{202e}😀]{0,200}") {
            let mut out = Vec::new();
            text.write(&mut out);
            prop_assert_eq!(&serde_json::from_slice::<String>(&out).unwrap(), &text);
            prop_assert_eq!(&serde_json::from_slice::<String>(&disarm(out)).unwrap(), &text);
        }
    }
}
