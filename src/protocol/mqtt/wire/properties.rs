//! The properties of MQTT 5 (section 2.2.2). They stay bytes, and are read one by one.

use nom::Parser;
use nom::bytes::complete::take;
use nom::number::complete::{be_u8, be_u16, be_u32};

use super::fixed::{string, variable_integer};
use crate::model::strings::Parsed;

pub(crate) const PAYLOAD_FORMAT: u8 = 0x01;
pub(crate) const MESSAGE_EXPIRY: u8 = 0x02;
pub(crate) const CONTENT_TYPE: u8 = 0x03;
pub(crate) const RESPONSE_TOPIC: u8 = 0x08;
pub(crate) const CORRELATION_DATA: u8 = 0x09;
pub(crate) const SUBSCRIPTION_ID: u8 = 0x0b;
pub(crate) const SESSION_EXPIRY: u8 = 0x11;
pub(crate) const ASSIGNED_CLIENT_ID: u8 = 0x12;
pub(crate) const SERVER_KEEP_ALIVE: u8 = 0x13;
pub(crate) const WILL_DELAY: u8 = 0x18;
pub(crate) const REASON_STRING: u8 = 0x1f;
pub(crate) const TOPIC_ALIAS: u8 = 0x23;
pub(crate) const MAXIMUM_QOS: u8 = 0x24;
pub(crate) const USER_PROPERTY: u8 = 0x26;
pub(crate) const SHARED_SUBSCRIPTIONS: u8 = 0x2a;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Value<'a> {
    Number(u32),
    Bytes(&'a [u8]),
    Pair(&'a [u8], &'a [u8]),
}

/// An iterator over the properties not yet read.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Properties<'a>(&'a [u8]);

fn property(input: &[u8]) -> Parsed<'_, (u8, Value<'_>)> {
    let (input, id) = be_u8(input)?;
    let (rest, value) = match id {
        0x01 | 0x17 | 0x19 | 0x24 | 0x25 | 0x28..=0x2a => be_u8.map(|byte| Value::Number(byte.into())).parse(input),
        0x13 | 0x21..=0x23 => be_u16.map(|number| Value::Number(number.into())).parse(input),
        0x02 | 0x11 | 0x18 | 0x27 => be_u32.map(Value::Number).parse(input),
        0x0b => variable_integer.map(|number| Value::Number(number as u32)).parse(input),
        0x03 | 0x08 | 0x09 | 0x12 | 0x15 | 0x16 | 0x1a | 0x1c | 0x1f => string.map(Value::Bytes).parse(input),
        0x26 => (string, string).map(|(name, value)| Value::Pair(name, value)).parse(input),
        _ => Err(nom::Err::Error(())),
    }?;
    Ok((rest, (id, value)))
}

impl<'a> Properties<'a> {
    /// Reads the length and the properties, all of which must be well formed.
    pub(crate) fn parse(input: &'a [u8]) -> Parsed<'a, Properties<'a>> {
        let (input, len) = variable_integer(input)?;
        let (rest, bytes) = take(len).parse(input)?;
        let mut unread = Properties(bytes);
        unread.by_ref().for_each(drop);
        if unread.is_empty() { Ok((rest, Properties(bytes))) } else { Err(nom::Err::Error(())) }
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// Says whether a PUBLISH may have all of these.
    pub(crate) fn suit_publish(mut self) -> bool {
        self.all(|(id, value)| match id {
            PAYLOAD_FORMAT => matches!(value, Value::Number(0 | 1)),
            SUBSCRIPTION_ID | TOPIC_ALIAS => value != Value::Number(0),
            _ => matches!(id, MESSAGE_EXPIRY | CONTENT_TYPE | RESPONSE_TOPIC | CORRELATION_DATA | USER_PROPERTY),
        })
    }

    pub(crate) fn number(mut self, wanted: u8) -> Option<u32> {
        self.find_map(|(id, value)| match value {
            Value::Number(number) if id == wanted => Some(number),
            _ => None,
        })
    }

    pub(crate) fn bytes(mut self, wanted: u8) -> Option<&'a [u8]> {
        self.find_map(|(id, value)| match value {
            Value::Bytes(bytes) if id == wanted => Some(bytes),
            _ => None,
        })
    }
}

impl<'a> Iterator for Properties<'a> {
    type Item = (u8, Value<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let (rest, item) = property(self.0).ok()?;
        self.0 = rest;
        Some(item)
    }
}
