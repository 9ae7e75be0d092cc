//! The frame envelope: a 7-byte header, the payload and an end marker.

use nom::Parser;
use nom::number::streaming::{be_u8, be_u16, be_u32};

use super::content::ContentHeader;
use super::method::{Arguments, identify};
use crate::model::strings::Parsed;
use crate::model::{Limits, Properties, Protocol};
use crate::protocol::probe::{Greeting, Probe};

pub(crate) const HEADER_LEN: usize = 7;
pub(crate) const END: u8 = 0xce;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Method = 1,
    Header = 2,
    Body = 3,
    Heartbeat = 8,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub(crate) kind: Kind,
    pub(crate) channel: u16,
    pub(crate) size: usize,
}

impl Header {
    /// Returns `Ok(None)` until all seven bytes are there. An error says why they are no frame header.
    ///
    /// `frame_max` is not enforced: methods and headers cannot be split, so they may exceed it.
    #[inline(always)]
    pub(crate) fn parse(input: &[u8]) -> Result<Option<Header>, &'static str> {
        let (kind, largest) = match input.first() {
            None => return Ok(None),
            Some(1) => (Kind::Method, Limits::BUFFERED_FRAME),
            Some(2) => (Kind::Header, Limits::BUFFERED_FRAME),
            Some(3) => (Kind::Body, Limits::BODY_FRAME),
            Some(8) => (Kind::Heartbeat, 0),
            Some(_) => return Err("its type is unknown"),
        };
        let parsed: Parsed<'_, _> = (be_u8, be_u16, be_u32).parse(input);
        match parsed {
            Ok((_, (_, _, size))) if size as usize > largest => Err("its size is over the limit"),
            Ok((_, (_, channel, size))) => Ok(Some(Header { kind, channel, size: size as usize })),
            Err(_) => Ok(None),
        }
    }

    pub(crate) fn encode(self) -> [u8; HEADER_LEN] {
        let mut bytes = [self.kind as u8; HEADER_LEN];
        bytes[1..3].copy_from_slice(&self.channel.to_be_bytes());
        bytes[3..].copy_from_slice(&(self.size as u32).to_be_bytes());
        bytes
    }

    /// Returns the frame's length with its header and its end marker.
    pub(crate) fn frame_len(self) -> usize {
        HEADER_LEN + self.size + 1
    }
}

/// Splits off a whole frame of this kind, and returns its channel, its payload and what follows it.
#[inline(always)]
pub(crate) fn split(kind: Kind, input: &[u8]) -> Option<(u16, &[u8], &[u8])> {
    let (&[own, high, low, ref size @ ..], rest) = input.split_first_chunk::<HEADER_LEN>()?;
    let size = u32::from_be_bytes(*size) as usize;
    if own != kind as u8 || size > Limits::BUFFERED_FRAME {
        return None;
    }
    let (payload, rest) = rest.split_at_checked(size)?;
    Some((u16::from_be_bytes([high, low]), payload, rest.strip_prefix(&[END])?))
}

/// Says whether a frame begins here. Any doubt says no, which is stricter than reading a stream that is in step.
pub(crate) fn probe(input: &[u8], protocol: Protocol) -> Probe {
    let header = match Header::parse(input) {
        Ok(Some(header)) if header.size <= Limits::BUFFERED_FRAME => header,
        Ok(None) => return Probe::Partial { distinctive: false },
        _ => return Probe::No,
    };
    let payload = &input[HEADER_LEN..input.len().min(HEADER_LEN + header.size)];
    let starts_well = match header.kind {
        Kind::Heartbeat => header.channel == 0,
        Kind::Body => header.channel != 0 && header.size > 0,
        Kind::Header => {
            header.channel != 0 && header.size >= 14 && payload.iter().zip([0, 60, 0, 0]).all(|(a, b)| *a == b)
        }
        Kind::Method if payload.len() < 4 => header.size >= 4,
        Kind::Method => identify(payload, protocol).is_some() && (payload[1] == 10) == (header.channel == 0),
    };
    let distinctive = header.kind != Kind::Body;
    match input.get(HEADER_LEN + header.size) {
        None if starts_well => Probe::Partial { distinctive: distinctive && payload.len() >= 4 },
        Some(&END) if starts_well && is_well_formed(header.kind, payload, protocol) => {
            let method = identify(payload, protocol).filter(|_| header.kind == Kind::Method);
            Probe::Frame {
                len: header.frame_len(),
                distinctive,
                sender: method.and_then(|(method, _)| method.sender()),
            }
        }
        _ => Probe::No,
    }
}

/// Refuses a large method or header frame, of which `start` has come, if an end marker follows its last field sooner
/// than its size says. A small one is not worth the look, as its true end shows the fault soon enough.
#[inline(always)]
pub(crate) fn check_size(header: Header, start: &[u8], protocol: Protocol) -> Result<(), &'static str> {
    const SMALL: usize = 1024;
    let is_wrong = header.size > SMALL && ends_early(header, start, protocol);
    if is_wrong { Err("it is larger than its fields") } else { Ok(()) }
}

fn ends_early(header: Header, start: &[u8], protocol: Protocol) -> bool {
    let payload = &start[HEADER_LEN..start.len().min(HEADER_LEN + header.size)];
    let rest = match header.kind {
        Kind::Method => identify(payload, protocol).and_then(|(method, input)| Arguments::new(method, input).rest()),
        Kind::Header => ContentHeader::parse(payload).and_then(|header| Properties::new(header.properties).rest()),
        Kind::Body | Kind::Heartbeat => None,
    };
    rest.is_some_and(|rest| rest.first() == Some(&END))
}

fn is_well_formed(kind: Kind, payload: &[u8], protocol: Protocol) -> bool {
    match kind {
        Kind::Method => identify(payload, protocol).is_some_and(|(method, arguments)| {
            let mut arguments = Arguments::new(method, arguments);
            arguments.by_ref().for_each(drop);
            arguments.is_exhausted() && (arguments.is_complete() || !method.has_content())
        }),
        Kind::Header => ContentHeader::parse(payload).is_some_and(|header| {
            let mut properties = Properties::new(header.properties);
            properties.by_ref().for_each(drop);
            properties.is_exhausted()
        }),
        Kind::Body | Kind::Heartbeat => true,
    }
}

/// Reads the eight bytes that open a connection. It also recognises the versions of AMQP that are not supported.
pub(crate) fn greeting(start: &[u8]) -> Option<Greeting> {
    const LEN: usize = 8;
    if !start.iter().zip(b"AMQP").all(|(seen, expected)| seen == expected) {
        return None;
    }
    let Some(version) = start.get(4..LEN) else { return Some(Greeting::Unfinished) };
    Some(match version {
        // RabbitMQ serves 0-9 as 0-9-1.
        [0, 0, 9, 1] | [1, 1, 0, 9] => Greeting::Speaks { protocol: Protocol::V091, skip: LEN },
        // The second form looks like 0-9-1, but old Qpid clients sent it for 0-8.
        [1, 1, 8, 0] | [1, 1, 9, 1] => Greeting::Speaks { protocol: Protocol::V08, skip: LEN },
        [0 | 2 | 3, 1, 0, 0] => return None,
        [1, 1, 0, 10] => Greeting::Unsupported("AMQP 0-10"),
        _ => Greeting::Unsupported("an unknown version of AMQP"),
    })
}
