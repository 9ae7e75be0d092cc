//! The frames that carry no messages.

use nom::Parser;
use nom::bytes::complete::take;
use nom::combinator::{all_consuming, cond, opt, rest, verify};
use nom::multi::length_count;
use nom::number::complete::{be_i16, be_i32, be_u8, be_u16, be_u32, be_u64};

use super::frame::{self, HEADER_LEN, Header, RESPONSE};
use crate::model::strings::Parsed;

pub(crate) const OK: u16 = 0x01;
pub(crate) const NO_STREAM: u16 = 0x02;
pub(crate) const STREAM_EXISTS: u16 = 0x05;
pub(crate) const SASL_CHALLENGE: u16 = 0x0a;
pub(crate) const VHOST_REFUSED: u16 = 0x0c;
pub(crate) const ACCESS_REFUSED: u16 = 0x10;

pub(crate) type Pairs<'a> = Vec<(&'a [u8], &'a [u8])>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Start {
    First,
    Last,
    Next,
    Offset(u64),
    Time(u64),
}

/// A frame that the broker answers under the same correlation id.
#[derive(Debug)]
pub(crate) enum Request<'a> {
    PeerProperties(Pairs<'a>),
    Authenticate { mechanism: &'a [u8], response: &'a [u8] },
    Open { vhost: &'a [u8] },
    DeclarePublisher { publisher: u8, reference: &'a [u8], stream: &'a [u8] },
    QuerySequence { reference: &'a [u8], stream: &'a [u8] },
    DeletePublisher { publisher: u8 },
    Subscribe { subscription: u8, stream: &'a [u8], start: Start, properties: Pairs<'a> },
    Unsubscribe { subscription: u8 },
    Create { stream: &'a [u8] },
    Delete { stream: &'a [u8] },
    CreateSuperStream { name: &'a [u8], partitions: Vec<&'a [u8]>, keys: Vec<&'a [u8]> },
    DeleteSuperStream { name: &'a [u8] },
}

#[derive(Debug)]
pub(crate) enum Command<'a> {
    Request(u32, Request<'a>),
    /// `rest` is what the response has beyond its code.
    Response {
        correlation: u32,
        code: u16,
        rest: &'a [u8],
    },
    /// PublishConfirm or PublishError, with a code for each publishing id.
    Answers {
        publisher: u8,
        answers: Vec<(u64, u16)>,
    },
    StoreOffset {
        reference: &'a [u8],
        stream: &'a [u8],
        offset: u64,
    },
    Unavailable {
        code: u16,
        stream: &'a [u8],
    },
    Tune {
        frame_max: u32,
        heartbeat: u32,
    },
    Close {
        code: u16,
        reason: &'a [u8],
    },
    Heartbeat,
    Other,
}

/// Reads a string. One that is null reads as empty.
fn string(input: &[u8]) -> Parsed<'_, &[u8]> {
    let (input, len) = verify(be_i16, |&len| len >= -1).parse(input)?;
    take(len.max(0).unsigned_abs()).parse(input)
}

fn bytes(input: &[u8]) -> Parsed<'_, &[u8]> {
    let (input, len) = be_i32(input)?;
    take(len.max(0).unsigned_abs()).parse(input)
}

pub(crate) fn pairs(input: &[u8]) -> Parsed<'_, Pairs<'_>> {
    length_count(be_u32, (string, string)).parse(input)
}

fn start(input: &[u8]) -> Parsed<'_, Start> {
    let (input, kind) = be_u16(input)?;
    match kind {
        1 => Ok((input, Start::First)),
        2 => Ok((input, Start::Last)),
        3 => Ok((input, Start::Next)),
        4 => be_u64.map(Start::Offset).parse(input),
        5 => be_u64.map(Start::Time).parse(input),
        _ => Err(nom::Err::Error(())),
    }
}

fn request(key: u16, input: &[u8]) -> Option<Parsed<'_, Request<'_>>> {
    let strings = || length_count(be_u32, string);
    Some(match key {
        frame::PEER_PROPERTIES => pairs.map(Request::PeerProperties).parse(input),
        frame::SASL_AUTHENTICATE => (string, opt(bytes))
            .map(|(mechanism, response)| Request::Authenticate { mechanism, response: response.unwrap_or_default() })
            .parse(input),
        frame::OPEN => string.map(|vhost| Request::Open { vhost }).parse(input),
        frame::DECLARE_PUBLISHER => (be_u8, string, string)
            .map(|(publisher, reference, stream)| Request::DeclarePublisher { publisher, reference, stream })
            .parse(input),
        frame::QUERY_SEQUENCE => {
            (string, string).map(|(reference, stream)| Request::QuerySequence { reference, stream }).parse(input)
        }
        frame::DELETE_PUBLISHER => be_u8.map(|publisher| Request::DeletePublisher { publisher }).parse(input),
        frame::SUBSCRIBE => (be_u8, string, start, be_u16, opt(pairs))
            .map(|(subscription, stream, start, _credit, properties)| Request::Subscribe {
                subscription,
                stream,
                start,
                properties: properties.unwrap_or_default(),
            })
            .parse(input),
        frame::UNSUBSCRIBE => be_u8.map(|subscription| Request::Unsubscribe { subscription }).parse(input),
        frame::CREATE => (string, pairs).map(|(stream, _)| Request::Create { stream }).parse(input),
        frame::DELETE => string.map(|stream| Request::Delete { stream }).parse(input),
        frame::CREATE_SUPER_STREAM => (string, strings(), strings(), pairs)
            .map(|(name, partitions, keys, _)| Request::CreateSuperStream { name, partitions, keys })
            .parse(input),
        frame::DELETE_SUPER_STREAM => string.map(|name| Request::DeleteSuperStream { name }).parse(input),
        _ => return None,
    })
}

fn fields(key: u16, input: &[u8]) -> Parsed<'_, Command<'_>> {
    match (key & !RESPONSE, key & RESPONSE != 0) {
        (frame::PUBLISH_CONFIRM | frame::PUBLISH_ERROR, false) => {
            let answer = (be_u64, cond(key == frame::PUBLISH_ERROR, be_u16).map(|code| code.unwrap_or(OK)));
            (be_u8, length_count(be_u32, answer))
                .map(|(publisher, answers)| Command::Answers { publisher, answers })
                .parse(input)
        }
        (frame::STORE_OFFSET, false) => (string, string, be_u64)
            .map(|(reference, stream, offset)| Command::StoreOffset { reference, stream, offset })
            .parse(input),
        (frame::METADATA_UPDATE, false) => {
            (be_u16, string).map(|(code, stream)| Command::Unavailable { code, stream }).parse(input)
        }
        (frame::TUNE, _) => {
            (be_u32, be_u32).map(|(frame_max, heartbeat)| Command::Tune { frame_max, heartbeat }).parse(input)
        }
        (frame::CLOSE, false) => {
            (be_u32, be_u16, string).map(|(_, code, reason)| Command::Close { code, reason }).parse(input)
        }
        (frame::HEARTBEAT, _) => Ok((input, Command::Heartbeat)),
        (frame::CREDIT, _) => take(3usize).map(|_| Command::Other).parse(input),
        // This response has no code.
        (frame::METADATA, true) => (be_u32, rest).map(|_| Command::Other).parse(input),
        (_, true) => (be_u32, be_u16, rest)
            .map(|(correlation, code, rest)| Command::Response { correlation, code, rest })
            .parse(input),
        (_, false) => {
            let (input, correlation) = be_u32(input)?;
            let Some(parsed) = request(key, input) else { return Ok((&[], Command::Other)) };
            parsed.map(|(input, request)| (input, Command::Request(correlation, request)))
        }
    }
}

impl<'a> Command<'a> {
    /// Reads a whole frame. With `is_strict`, it must end with the last field that is known.
    pub(crate) fn parse(header: Header, frame: &'a [u8], is_strict: bool) -> Option<Command<'a>> {
        let input = frame.get(HEADER_LEN..header.len)?;
        let mut fields = |input| fields(header.key, input);
        let parsed = if is_strict { all_consuming(fields).parse(input) } else { fields.parse(input) };
        parsed.ok().map(|(_, command)| command)
    }
}

pub(crate) fn words(code: u16) -> &'static str {
    match code {
        OK => "OK",
        NO_STREAM => "stream does not exist",
        0x03 => "subscription id already exists",
        0x04 => "subscription id does not exist",
        STREAM_EXISTS => "stream already exists",
        0x06 => "stream not available",
        0x07 => "SASL mechanism not supported",
        0x08 => "authentication failure",
        0x09 => "SASL error",
        SASL_CHALLENGE => "SASL challenge",
        0x0b => "the user may log in only from the broker's own host",
        VHOST_REFUSED => "virtual host access failure",
        0x0d => "unknown frame",
        0x0e => "frame too large",
        0x0f => "internal error",
        ACCESS_REFUSED => "access refused",
        0x11 => "precondition failed",
        0x12 => "publisher does not exist",
        0x13 => "no offset",
        _ => "unknown code",
    }
}
