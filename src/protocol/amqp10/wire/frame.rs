//! A frame: an 8-byte header, perhaps more that nobody reads, a performative, and for a transfer some of a message.

use nom::Parser;
use nom::number::streaming::{be_u8, be_u16, be_u32};

use super::spec::Composite;
use super::value::{Head, Item, Value};
use crate::model::strings::Parsed;
use crate::model::{Limits, Name, Protocol};
use crate::protocol::probe::{Greeting, Probe};

pub(crate) const HEADER_LEN: usize = 8;
pub(crate) const SASL: u8 = 1;
/// A constructor and a size take at most this many bytes, which is enough for a symbolic descriptor or two.
pub(crate) const LONGEST_HEAD: usize = 600;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    /// The frame's length includes the header.
    pub(crate) len: usize,
    /// The performative begins at this offset.
    pub(crate) offset: usize,
    pub(crate) kind: u8,
    pub(crate) channel: u16,
}

/// What the start of a frame shows.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Start {
    /// It takes at least this many bytes to tell.
    Short(usize),
    Greeting,
    Heartbeat(Header),
    /// The performative ends at `end`.
    Frame {
        header: Header,
        performative: Composite,
        end: usize,
    },
}

impl Header {
    pub(crate) fn parse(input: &[u8]) -> Option<Header> {
        let parsed: Parsed<'_, _> = (be_u32, be_u8, be_u8, be_u16).parse(input);
        let (_, (len, words, kind, channel)) = parsed.ok()?;
        Some(Header { len: len as usize, offset: 4 * usize::from(words), kind, channel })
    }
}

/// Reads the eight bytes that open a connection. They come again after SASL, so the framer is given them all.
pub(crate) fn greeting(start: &[u8]) -> Option<Greeting> {
    match start {
        [b'A', b'M', b'Q', b'P', 0 | 3, 1, 0, 0, ..] => Some(Greeting::Speaks { protocol: Protocol::V10, skip: 0 }),
        [b'A', b'M', b'Q', b'P', 2, 1, 0, 0, ..] => Some(Greeting::Unsupported("AMQP 1.0 that negotiates its own TLS")),
        _ => None,
    }
}

/// Reads the start of a frame. An error says why the bytes are no frame.
#[inline]
pub(crate) fn start(input: &[u8]) -> Result<Start, &'static str> {
    let Some(header) = Header::parse(input) else { return Ok(Start::Short(HEADER_LEN)) };
    if header.len > Limits::BODY_FRAME + Limits::BUFFERED_FRAME {
        let is_greeting = matches!(greeting(input), Some(Greeting::Speaks { .. }));
        return if is_greeting { Ok(Start::Greeting) } else { Err("its size is over the limit") };
    }
    if header.kind > SASL || !(HEADER_LEN..=header.len).contains(&header.offset) {
        return Err("its type or its data offset is impossible");
    }
    if header.offset == header.len {
        return Ok(Start::Heartbeat(header));
    }
    let room = header.len.min(header.offset + LONGEST_HEAD);
    let head = match Head::parse(input.get(header.offset..input.len().min(room)).unwrap_or_default()) {
        Ok(None) if input.len() < room => return Ok(Start::Short(input.len().max(header.offset) + 1)),
        head => head.ok().flatten().filter(|head| matches!(head.format, 0x45 | 0xc0 | 0xd0)),
    };
    let fits = |own: &Composite| if header.kind == SASL { own.is_sasl() } else { own.is_performative() };
    let (head, performative) =
        head.and_then(|head| Some((head, head.composite.filter(fits)?))).ok_or("its performative is unknown")?;
    let end = header.offset + head.len + head.data_len;
    if end > header.len.min(Limits::BUFFERED_FRAME) || (end < header.len && performative != Composite::Transfer) {
        return Err("it does not end where its size says");
    }
    Ok(Start::Frame { header, performative, end })
}

/// Says whether a frame begins here. Any doubt says no, which is stricter than reading a stream that is in step.
pub(crate) fn probe(input: &[u8]) -> Probe {
    // Nobody extends the header, and few frames are over 16 MiB.
    if !matches!(input, [] | [0] | [0, _] | [0, _, _] | [0, _, _, _] | [0, _, _, _, 2, ..] | [b'A', b'M', ..]) {
        return Probe::No;
    }
    match start(input) {
        Ok(Start::Short(_)) => Probe::Partial { distinctive: false },
        Ok(Start::Greeting) => Probe::Frame { len: HEADER_LEN, distinctive: true, sender: None },
        Ok(Start::Heartbeat(Header { kind: 0, .. })) => {
            Probe::Frame { len: HEADER_LEN, distinctive: false, sender: None }
        }
        Ok(Start::Frame { header, .. }) if header.len > input.len() => Probe::Partial { distinctive: true },
        Ok(Start::Frame { header, performative, end }) if self::performative(&input[header.offset..end]).is_some() => {
            Probe::Frame { len: header.len, distinctive: true, sender: performative.sender() }
        }
        _ => Probe::No,
    }
}

/// Parses a performative. Returns `None` unless all of its fields can be read.
pub(crate) fn performative(bytes: &[u8]) -> Option<Item<'_>> {
    let (item, _) = Item::parse(bytes)?;
    matches!(item.value, Value::List(fields) if fields.are_readable()).then_some(item)
}

/// What the transfer frames of one message say.
#[derive(Clone, Debug, Default)]
pub(crate) struct Transfer {
    pub(crate) handle: u32,
    /// Frames after the first may leave the id out.
    pub(crate) delivery_id: Option<u32>,
    /// With a format other than 0, the sections may mean something else.
    pub(crate) message_format: u32,
    pub(crate) settled: bool,
    pub(crate) more: bool,
    pub(crate) aborted: bool,
    pub(crate) transaction: Option<Name>,
}

impl Transfer {
    #[inline]
    pub(crate) fn parse(performative: &[u8]) -> Option<Transfer> {
        let mut fields = Item::parse(performative)?.0.items();
        let handle = fields.next()?.number()? as u32;
        let mut transfer = Transfer { handle, ..Transfer::default() };
        for (place, field) in (1..).zip(fields) {
            match place {
                1 => transfer.delivery_id = field.number().map(|id| id as u32),
                3 => transfer.message_format = field.number().unwrap_or(0) as u32,
                4 => transfer.settled = field.is_true(),
                5 => transfer.more = field.is_true(),
                7 if field.composite() == Some(Composite::TransactionalState) => {
                    transfer.transaction = field.items().next()?.text().map(Name::from);
                }
                9 => transfer.aborted = field.is_true(),
                _ => {}
            }
        }
        Some(transfer)
    }
}
