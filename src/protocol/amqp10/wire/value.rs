//! The type system (part 1 of the standard). Lists, maps and arrays stay bytes and are read one level at a
//! time, so no depth of nesting recurses here.

use nom::Parser;
use nom::bytes::streaming::take;
use nom::number::streaming::{be_u8, be_u32};

use super::spec::{Composite, Descriptor};
use crate::model::strings::Parsed;

const DESCRIBED: u8 = 0x00;
/// One value may have this many descriptors. A section that holds a described value has two.
const MOST_DESCRIPTORS: usize = 8;
/// An array may stand for this many times its own size. Its elements share a constructor, and may take no bytes.
const MOST_EXPANSION: u64 = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Value<'a> {
    #[default]
    Null,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f32),
    Double(f64),
    /// The bytes are an IEEE 754 decimal of any width.
    Decimal(&'a [u8]),
    Char(char),
    /// The number counts milliseconds since 1970.
    Timestamp(i64),
    Uuid(uuid::Uuid),
    Binary(&'a [u8]),
    String(&'a [u8]),
    Symbol(&'a [u8]),
    List(Items<'a>),
    /// Keys and values come by turns.
    Map(Items<'a>),
    Array(Items<'a>),
}

/// A value, and its outermost descriptor.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Item<'a> {
    pub(crate) descriptor: Option<Descriptor<'a>>,
    pub(crate) value: Value<'a>,
}

/// The items not yet read. Iteration stops at one that cannot be read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Items<'a> {
    left: u32,
    /// The elements of an array share this constructor. It is empty where each item has its own.
    constructor: &'a [u8],
    bytes: &'a [u8],
}

/// All of a value that comes before its data.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Head {
    pub(crate) composite: Option<Composite>,
    pub(crate) format: u8,
    pub(crate) len: usize,
    pub(crate) data_len: usize,
}

/// Reads the length of a value's data. The upper half of a format code gives the width, even of an unknown type.
#[inline(always)]
fn data_len(format: u8, input: &[u8]) -> Parsed<'_, usize> {
    match format >> 4 {
        0x4 => Ok((input, 0)),
        fixed @ 0x5..=0x9 => Ok((input, 1 << (fixed - 0x5))),
        0xa | 0xc | 0xe => be_u8.map(usize::from).parse(input),
        0xb | 0xd | 0xf => be_u32.map(|len| len as usize).parse(input),
        _ => Err(nom::Err::Error(())),
    }
}

#[inline(always)]
fn data(format: u8, input: &[u8]) -> Parsed<'_, &[u8]> {
    let (input, len) = data_len(format, input)?;
    take(len).parse(input)
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

#[inline]
fn descriptor(input: &[u8]) -> Parsed<'_, Descriptor<'_>> {
    // Nearly every descriptor is a small number, and this saves 2% of a run.
    match input {
        [0x53, code, rest @ ..] => Ok((rest, Descriptor::Code((*code).into()))),
        _ => any_descriptor(input),
    }
}

fn any_descriptor(input: &[u8]) -> Parsed<'_, Descriptor<'_>> {
    let (input, format) = be_u8(input)?;
    let (rest, bytes) = data(format, input)?;
    let is_number = matches!(format, 0x44 | 0x53 | 0x80);
    let descriptor = if is_number { Descriptor::Code(number(bytes)) } else { Descriptor::Name(bytes) };
    Ok((rest, descriptor))
}

#[inline(always)]
fn constructor(mut input: &[u8]) -> Parsed<'_, (Option<Descriptor<'_>>, u8)> {
    let mut outermost = None;
    for _ in 0..=MOST_DESCRIPTORS {
        let (rest, format) = be_u8(input)?;
        if format != DESCRIBED {
            return Ok((rest, (outermost, format)));
        }
        let (rest, own) = descriptor(rest)?;
        input = rest;
        outermost = outermost.or(Some(own));
    }
    Err(nom::Err::Error(()))
}

fn items(format: u8, data: &[u8]) -> Option<Items<'_>> {
    let (count, bytes) = data.split_at_checked(if format & 0x10 == 0 { 1 } else { 4 })?;
    let left = number(count) as u32;
    if format < 0xe0 || left == 0 {
        return Some(Items { left, constructor: &[], bytes });
    }
    let (elements, _) = constructor(bytes).ok()?;
    let constructor = &bytes[..bytes.len() - elements.len()];
    let is_modest = u64::from(left) * constructor.len() as u64 <= MOST_EXPANSION * data.len() as u64;
    is_modest.then_some(Items { left, constructor, bytes: elements })
}

#[inline(always)]
fn value(format: u8, data: &[u8]) -> Option<Value<'_>> {
    Some(match format {
        0x40 => Value::Null,
        0x41 | 0x42 => Value::Bool(format == 0x41),
        0x56 => Value::Bool(data != [0]),
        0x43 | 0x44 | 0x50 | 0x52 | 0x53 | 0x60 | 0x70 | 0x80 => Value::Unsigned(number(data)),
        0x51 | 0x54 | 0x55 | 0x61 | 0x71 | 0x81 => {
            let unused_bits = 64 - 8 * data.len();
            Value::Signed((number(data) << unused_bits) as i64 >> unused_bits)
        }
        0x72 => Value::Float(f32::from_bits(number(data) as u32)),
        0x82 => Value::Double(f64::from_bits(number(data))),
        0x74 | 0x84 | 0x94 => Value::Decimal(data),
        0x73 => char::from_u32(number(data) as u32).map_or(Value::Binary(data), Value::Char),
        0x83 => Value::Timestamp(number(data) as i64),
        0x98 => Value::Uuid(uuid::Uuid::from_slice(data).ok()?),
        0xa1 | 0xb1 => Value::String(data),
        0xa3 | 0xb3 => Value::Symbol(data),
        0x45 => Value::List(Items::default()),
        0xc0 | 0xd0 => Value::List(items(format, data)?),
        0xc1 | 0xd1 => Value::Map(items(format, data)?),
        0xe0 | 0xf0 => Value::Array(items(format, data)?),
        _ => Value::Binary(data),
    })
}

impl Head {
    /// Returns `Ok(None)` until the whole head is there.
    #[inline]
    pub(crate) fn parse(input: &[u8]) -> Result<Option<Head>, ()> {
        let parsed = constructor(input).and_then(|(rest, (descriptor, format))| {
            let (rest, data_len) = data_len(format, rest)?;
            Ok(Head { composite: descriptor.and_then(Composite::of), format, len: input.len() - rest.len(), data_len })
        });
        parsed.map(Some).or_else(|error| if error.is_incomplete() { Ok(None) } else { Err(()) })
    }
}

impl<'a> Item<'a> {
    /// Parses one item, and also returns what follows it.
    #[inline]
    pub(crate) fn parse(input: &'a [u8]) -> Option<(Item<'a>, &'a [u8])> {
        let (input, (descriptor, format)) = constructor(input).ok()?;
        let (rest, data) = data(format, input).ok()?;
        Some((Item { descriptor, value: value(format, data)? }, rest))
    }

    /// Parses what a section holds, with its own descriptor if it has one.
    pub(crate) fn parse_content(section: &'a [u8]) -> Option<(Item<'a>, &'a [u8])> {
        Item::parse(descriptor(section.strip_prefix(&[DESCRIBED])?).ok()?.0)
    }

    pub(crate) fn composite(&self) -> Option<Composite> {
        Composite::of(self.descriptor?)
    }

    /// Returns the first fields of a list. Those that were left off its end are null.
    #[inline]
    pub(crate) fn fields<const COUNT: usize>(&self) -> [Item<'a>; COUNT] {
        let mut fields = [Item::default(); COUNT];
        let mut items = self.items();
        for field in &mut fields {
            let Some(item) = items.next() else { break };
            *field = item;
        }
        fields
    }

    /// Returns the items of a list or an array. Any other value has none.
    pub(crate) fn items(&self) -> Items<'a> {
        match self.value {
            Value::List(items) | Value::Array(items) => items,
            _ => Items::default(),
        }
    }

    /// Returns the entries of a map. Any other value has none.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (Item<'a>, Item<'a>)> + Clone + use<'a> {
        let mut items = if let Value::Map(items) = self.value { items } else { Items::default() };
        std::iter::from_fn(move || items.next().zip(items.next()))
    }

    /// Returns a map's value for this key, or null if there is none.
    pub(crate) fn get(&self, name: &[u8]) -> Item<'a> {
        self.entries().find(|(key, _)| key.text() == Some(name)).map(|(_, item)| item).unwrap_or_default()
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub(crate) fn is_true(&self) -> bool {
        matches!(self.value, Value::Bool(true))
    }

    pub(crate) fn number(&self) -> Option<u64> {
        if let Value::Unsigned(number) = self.value { Some(number) } else { None }
    }

    pub(crate) fn text(&self) -> Option<&'a [u8]> {
        match self.value {
            Value::Binary(bytes) | Value::String(bytes) | Value::Symbol(bytes) => Some(bytes),
            _ => None,
        }
    }
}

impl Items<'_> {
    /// Says whether all items can be read, one level deep.
    pub(crate) fn are_readable(mut self) -> bool {
        self.by_ref().for_each(drop);
        self.left == 0
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Item<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Item<'a>> {
        let left = self.left.checked_sub(1)?;
        let is_shared = !self.constructor.is_empty();
        let (after, (descriptor, format)) = constructor(if is_shared { self.constructor } else { self.bytes }).ok()?;
        let (rest, data) = data(format, if is_shared { self.bytes } else { after }).ok()?;
        let item = Item { descriptor, value: value(format, data)? };
        self.left = left;
        self.bytes = rest;
        Some(item)
    }
}
