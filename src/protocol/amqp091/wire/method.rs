//! Method frames. The few methods that come with every message have parsers of their own; the rest
//! are read by the table in [`super::spec`].

use nom::Parser;
use nom::number::complete::{be_u8, be_u16, be_u32, be_u64};

use super::spec::{Domain, Method};
use crate::model::strings::{Parsed, long_string, short_string};
use crate::model::{Protocol, Table};

/// Returns the method that a frame's payload holds, and its encoded arguments.
#[inline(always)]
pub(crate) fn identify(payload: &[u8], protocol: Protocol) -> Option<(Method, &[u8])> {
    let (class, id, arguments) = ids(payload)?;
    let method = match (protocol, class, id) {
        (Protocol::V08, 10, 60) => Method::ConnectionClose,
        (Protocol::V08, 10, 61) => Method::ConnectionCloseOk,
        _ => Method::from_ids(class, id)?,
    };
    Some((method, arguments))
}

/// Returns the class id, the method id and what follows them.
pub(crate) fn ids(payload: &[u8]) -> Option<(u16, u16, &[u8])> {
    let parsed: Parsed<'_, _> = (be_u16, be_u16).parse_complete(payload);
    parsed.ok().map(|(arguments, (class, id))| (class, id, arguments))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Argument<'a> {
    Flag(bool),
    Number(u64),
    Text(&'a [u8]),
    Table(Table<'a>),
    Secret(&'a [u8]),
}

/// A method's arguments by name. Iteration stops where the bytes do, because 0-8 lacks some last ones.
pub(crate) struct Arguments<'a> {
    layout: &'static [(&'static str, Domain)],
    input: &'a [u8],
    /// Consecutive flags share an octet. Its unread bits are kept here, under a marker bit.
    bits: u16,
}

impl<'a> Arguments<'a> {
    pub(crate) fn new(method: Method, input: &'a [u8]) -> Arguments<'a> {
        Arguments { layout: method.arguments(), input, bits: 1 }
    }

    /// Says, after iteration, whether every byte belonged to an argument.
    pub(crate) fn is_exhausted(&self) -> bool {
        self.input.is_empty()
    }

    /// Says, after iteration, whether every argument was there.
    pub(crate) fn is_complete(&self) -> bool {
        self.layout.is_empty()
    }

    pub(crate) fn unread(&self) -> usize {
        self.input.len()
    }

    /// Gives what follows the last argument, if all are there.
    pub(crate) fn rest(mut self) -> Option<&'a [u8]> {
        self.by_ref().for_each(drop);
        self.is_complete().then_some(self.input)
    }

    fn flag(&mut self) -> Parsed<'a, Argument<'a>> {
        let mut input = self.input;
        if self.bits == 1 {
            let (rest, octet) = be_u8(input)?;
            input = rest;
            self.bits = 0x100 | u16::from(octet);
        }
        let flag = self.bits & 1 == 1;
        self.bits >>= 1;
        Ok((input, Argument::Flag(flag)))
    }
}

impl<'a> Iterator for Arguments<'a> {
    type Item = (&'static str, Argument<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let (&(name, domain), layout) = self.layout.split_first()?;
        let input = self.input;
        if domain != Domain::Bit {
            self.bits = 1;
        }
        let parsed = match domain {
            Domain::Bit => self.flag(),
            Domain::Octet => be_u8.map(u64::from).map(Argument::Number).parse_complete(input),
            Domain::Short => be_u16.map(u64::from).map(Argument::Number).parse_complete(input),
            Domain::Long => be_u32.map(u64::from).map(Argument::Number).parse_complete(input),
            Domain::LongLong => be_u64.map(Argument::Number).parse_complete(input),
            Domain::ShortString => short_string.map(Argument::Text).parse_complete(input),
            Domain::LongString => long_string.map(Argument::Text).parse_complete(input),
            Domain::Table => long_string.map(Table).map(Argument::Table).parse_complete(input),
            Domain::Secret => long_string.map(Argument::Secret).parse_complete(input),
        };
        let (rest, argument) = parsed.ok()?;
        self.layout = layout;
        self.input = rest;
        Some((name, argument))
    }
}

/// The arguments of basic.publish, deliver, get-ok or return.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Envelope<'a> {
    pub(crate) exchange: &'a [u8],
    pub(crate) routing_key: &'a [u8],
    pub(crate) consumer_tag: Option<&'a [u8]>,
    pub(crate) delivery_tag: Option<u64>,
    pub(crate) redelivered: Option<bool>,
    pub(crate) mandatory: Option<bool>,
    pub(crate) message_count: Option<u32>,
    pub(crate) reply: Option<(u16, &'a [u8])>,
}

pub(crate) fn envelope(method: Method, arguments: &[u8]) -> Option<Envelope<'_>> {
    let parsed = match method {
        Method::BasicPublish => (be_u16, route, first_flag)
            .map(|(_ticket, route, mandatory)| Envelope { mandatory, ..route })
            .parse_complete(arguments),
        Method::BasicDeliver => (short_string.map(Some), be_u64.map(Some), first_flag, route)
            .map(|(consumer_tag, delivery_tag, redelivered, route)| Envelope {
                consumer_tag,
                delivery_tag,
                redelivered,
                ..route
            })
            .parse_complete(arguments),
        Method::BasicGetOk => (be_u64.map(Some), first_flag, route, be_u32.map(Some))
            .map(|(delivery_tag, redelivered, route, message_count)| Envelope {
                delivery_tag,
                redelivered,
                message_count,
                ..route
            })
            .parse_complete(arguments),
        Method::BasicReturn => ((be_u16, short_string).map(Some), route)
            .map(|(reply, route)| Envelope { reply, ..route })
            .parse_complete(arguments),
        _ => return None,
    };
    parsed.ok().map(|(_, envelope)| envelope)
}

fn route(input: &[u8]) -> Parsed<'_, Envelope<'_>> {
    (short_string, short_string)
        .map(|(exchange, routing_key)| Envelope { exchange, routing_key, ..Envelope::default() })
        .parse_complete(input)
}

fn first_flag(input: &[u8]) -> Parsed<'_, Option<bool>> {
    be_u8.map(|flags| Some(flags & 1 == 1)).parse_complete(input)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    Ack,
    Requeue,
    Discard,
}

/// The arguments of basic.ack, nack or reject.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Settlement {
    pub(crate) tag: u64,
    pub(crate) multiple: bool,
    pub(crate) decision: Decision,
}

pub(crate) fn settlement(method: Method, arguments: &[u8]) -> Option<Settlement> {
    let parsed: Parsed<'_, _> = (be_u64, be_u8).parse_complete(arguments);
    let (_, (tag, flags)) = parsed.ok()?;
    let refusal = |requeue: u8| if flags & requeue == 0 { Decision::Discard } else { Decision::Requeue };
    let (multiple, decision) = match method {
        Method::BasicAck => (flags & 1 == 1, Decision::Ack),
        Method::BasicNack => (flags & 1 == 1, refusal(2)),
        Method::BasicReject => (false, refusal(1)),
        _ => return None,
    };
    Some(Settlement { tag, multiple, decision })
}
