//! The fixed header of a packet, and the types that all packets are made of.

use nom::Parser;
use nom::multi::length_data;
use nom::number::complete::be_u16;

use crate::model::strings::Parsed;
use crate::model::{Peer, Protocol};
use crate::protocol::probe::Greeting;

/// 3.1 and 3.1.1 have the same packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    V3,
    V5,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Connect,
    ConnAck,
    Publish,
    PubAck,
    PubRec,
    PubRel,
    PubComp,
    Subscribe,
    SubAck,
    Unsubscribe,
    UnsubAck,
    PingReq,
    PingResp,
    Disconnect,
    Auth,
}

impl Kind {
    pub(crate) fn sender(self) -> Option<Peer> {
        match self {
            Kind::Connect | Kind::Subscribe | Kind::Unsubscribe | Kind::PingReq => Some(Peer::Client),
            Kind::ConnAck | Kind::SubAck | Kind::UnsubAck | Kind::PingResp => Some(Peer::Broker),
            _ => None,
        }
    }

    /// Gives `None` for reserved types and flags. In 3.1, any packet that is sent again may have the DUP flag.
    fn of(first: u8) -> Option<Kind> {
        Some(match first {
            0x10 => Kind::Connect,
            0x20 => Kind::ConnAck,
            0x30..=0x35 | 0x38..=0x3d => Kind::Publish,
            0x40 => Kind::PubAck,
            0x50 => Kind::PubRec,
            0x62 | 0x6a => Kind::PubRel,
            0x70 => Kind::PubComp,
            0x82 | 0x8a => Kind::Subscribe,
            0x90 => Kind::SubAck,
            0xa2 | 0xaa => Kind::Unsubscribe,
            0xb0 => Kind::UnsubAck,
            0xc0 => Kind::PingReq,
            0xd0 => Kind::PingResp,
            0xe0 => Kind::Disconnect,
            0xf0 => Kind::Auth,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Fixed {
    pub(crate) kind: Kind,
    flags: u8,
    /// The rest of the packet lies from `start` to `end`.
    pub(crate) start: usize,
    pub(crate) end: usize,
}

impl Fixed {
    /// Returns `Ok(None)` until the whole header is there.
    #[inline]
    pub(crate) fn parse(input: &[u8]) -> Result<Option<Fixed>, &'static str> {
        let Some((&first, rest)) = input.split_first() else { return Ok(None) };
        let kind = Kind::of(first).ok_or("its type or its flags are reserved")?;
        match variable_integer(rest) {
            Ok((rest, remaining)) => {
                let start = input.len() - rest.len();
                Ok(Some(Fixed { kind, flags: first & 0x0f, start, end: start + remaining }))
            }
            Err(nom::Err::Incomplete(_)) => Ok(None),
            Err(_) => Err("its length takes more than four bytes"),
        }
    }

    pub(crate) fn qos(self) -> u8 {
        self.flags >> 1 & 3
    }

    pub(crate) fn is_duplicate(self) -> bool {
        self.flags & 8 != 0
    }

    pub(crate) fn is_retained(self) -> bool {
        self.flags & 1 != 0
    }
}

/// Reads seven bits a byte, the lowest first. This is the only streaming parser here.
#[inline]
pub(crate) fn variable_integer(mut input: &[u8]) -> Parsed<'_, usize> {
    let mut value = 0;
    for shift in [0, 7, 14, 21] {
        let (rest, byte) = nom::number::streaming::be_u8(input)?;
        value |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok((rest, value));
        }
        input = rest;
    }
    Err(nom::Err::Error(()))
}

/// Reads a string or binary data.
pub(crate) fn string(input: &[u8]) -> Parsed<'_, &[u8]> {
    length_data(be_u16).parse_complete(input)
}

pub(crate) fn greeting(start: &[u8]) -> Option<Greeting> {
    if start.first() != Some(&0x10) {
        return None;
    }
    let Some(fixed) = Fixed::parse(start).ok()? else { return Some(Greeting::Unfinished) };
    let seen = &start[fixed.start..];
    let name = [&b"\0\x04MQTT"[..], b"\0\x06MQIsdp"]
        .into_iter()
        .find(|name| name.iter().zip(seen).all(|(expected, seen)| expected == seen))?;
    // A bridge of Mosquitto sets the top bit of the level.
    Some(match seen.get(name.len()).map(|level| level & 0x7f) {
        None => Greeting::Unfinished,
        Some(3..=5) => Greeting::Speaks { protocol: Protocol::Mqtt, skip: 0 },
        Some(_) => Greeting::Unsupported("an unknown version of MQTT"),
    })
}
