//! A message's properties. Records of every protocol keep them as RabbitMQ does: as the basic properties of 0-9-1.

use nom::Parser;
use nom::number::complete::{be_u8, be_u64};

use super::strings::{long_string, short_string};
use super::{Table, Value};

/// A basic property. The variants are in the order of their flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Property {
    ContentType,
    ContentEncoding,
    Headers,
    DeliveryMode,
    Priority,
    CorrelationId,
    ReplyTo,
    Expiration,
    MessageId,
    Timestamp,
    Type,
    UserId,
    AppId,
    ClusterId,
}

const ALL: [(Property, &str); 14] = [
    (Property::ContentType, "content_type"),
    (Property::ContentEncoding, "content_encoding"),
    (Property::Headers, "headers"),
    (Property::DeliveryMode, "delivery_mode"),
    (Property::Priority, "priority"),
    (Property::CorrelationId, "correlation_id"),
    (Property::ReplyTo, "reply_to"),
    (Property::Expiration, "expiration"),
    (Property::MessageId, "message_id"),
    (Property::Timestamp, "timestamp"),
    (Property::Type, "type"),
    (Property::UserId, "user_id"),
    (Property::AppId, "app_id"),
    (Property::ClusterId, "cluster_id"),
];
const PROPERTY_FLAGS: u16 = 0xfffc;

impl Property {
    pub(crate) fn name(self) -> &'static str {
        debug_assert_eq!(ALL[self as usize].0, self, "the table is in the order of the variants");
        ALL[self as usize].1
    }

    pub(crate) fn flag(self) -> u16 {
        0x8000 >> self as u16
    }
}

/// An iterator over the properties not yet read. It stops at one that cannot be read.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Properties<'a> {
    flags: u16,
    values: &'a [u8],
}

impl<'a> Properties<'a> {
    /// Reads the flags and values of a content header.
    pub(crate) fn new(encoded: &'a [u8]) -> Properties<'a> {
        let Some((&flags, mut values)) = encoded.split_first_chunk() else { return Properties::default() };
        // The lowest bit announces another word of flags, none of which the basic class defines.
        let mut word = flags;
        while word[1] & 1 == 1
            && let Some((&next, rest)) = values.split_first_chunk()
        {
            word = next;
            values = rest;
        }
        Properties { flags: u16::from_be_bytes(flags) & PROPERTY_FLAGS, values }
    }

    pub(crate) fn get(mut self, wanted: Property) -> Option<Value<'a>> {
        if self.flags & wanted.flag() == 0 {
            return None;
        }
        self.find(|(property, _)| *property == wanted).map(|(_, value)| value)
    }

    pub(crate) fn text(self, wanted: Property) -> Option<&'a [u8]> {
        self.get(wanted)?.text()
    }

    /// Gives the headers, or an empty table if there are none.
    pub(crate) fn headers(self) -> Table<'a> {
        self.get(Property::Headers).and_then(Value::table).unwrap_or_default()
    }

    pub(crate) fn unread(&self) -> usize {
        self.values.len()
    }

    /// Gives the property that is to be read next.
    pub(crate) fn upcoming(&self) -> Option<Property> {
        ALL.get(self.flags.leading_zeros() as usize).map(|&(property, _)| property)
    }

    /// Gives what follows the last property, if all are there.
    pub(crate) fn rest(mut self) -> Option<&'a [u8]> {
        self.by_ref().for_each(drop);
        (self.flags == 0).then_some(self.values)
    }

    /// Says, after iteration, whether every flagged property was there and nothing else.
    pub(crate) fn is_exhausted(&self) -> bool {
        self.flags == 0 && self.values.is_empty()
    }
}

impl<'a> Iterator for Properties<'a> {
    type Item = (Property, Value<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let property = self.upcoming()?;
        let input = self.values;
        let parsed = match property {
            Property::Headers => long_string.map(|entries| Value::Table(Table(entries))).parse_complete(input),
            Property::DeliveryMode | Property::Priority => {
                be_u8.map(|octet| Value::Integer { value: octet.into(), tag: b'B' }).parse_complete(input)
            }
            Property::Timestamp => be_u64.map(Value::Timestamp).parse_complete(input),
            _ => short_string.map(Value::Text).parse_complete(input),
        };
        let (rest, value) = parsed.ok()?;
        self.flags &= !property.flag();
        self.values = rest;
        Some((property, value))
    }
}
