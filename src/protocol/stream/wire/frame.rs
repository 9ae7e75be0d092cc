//! The start of a frame, and the heads of the two kinds that carry messages.

use nom::Parser;
use nom::bytes::complete::take;
use nom::combinator::{cond, verify};
use nom::number::complete::{be_u8, be_u16, be_u32, be_u64};

use crate::model::strings::Parsed;
use crate::model::{Limits, Peer, Protocol};
use crate::protocol::probe::Greeting;

pub(crate) const HEADER_LEN: usize = 8;
pub(crate) const RESPONSE: u16 = 0x8000;

pub(crate) const DECLARE_PUBLISHER: u16 = 0x01;
pub(crate) const PUBLISH: u16 = 0x02;
pub(crate) const PUBLISH_CONFIRM: u16 = 0x03;
pub(crate) const PUBLISH_ERROR: u16 = 0x04;
pub(crate) const QUERY_SEQUENCE: u16 = 0x05;
pub(crate) const DELETE_PUBLISHER: u16 = 0x06;
pub(crate) const SUBSCRIBE: u16 = 0x07;
pub(crate) const DELIVER: u16 = 0x08;
pub(crate) const CREDIT: u16 = 0x09;
pub(crate) const STORE_OFFSET: u16 = 0x0a;
pub(crate) const UNSUBSCRIBE: u16 = 0x0c;
pub(crate) const CREATE: u16 = 0x0d;
pub(crate) const DELETE: u16 = 0x0e;
pub(crate) const METADATA: u16 = 0x0f;
pub(crate) const METADATA_UPDATE: u16 = 0x10;
pub(crate) const PEER_PROPERTIES: u16 = 0x11;
pub(crate) const SASL_AUTHENTICATE: u16 = 0x13;
pub(crate) const TUNE: u16 = 0x14;
pub(crate) const OPEN: u16 = 0x15;
pub(crate) const CLOSE: u16 = 0x16;
pub(crate) const HEARTBEAT: u16 = 0x17;
pub(crate) const CONSUMER_UPDATE: u16 = 0x1a;
pub(crate) const CREATE_SUPER_STREAM: u16 = 0x1d;
pub(crate) const DELETE_SUPER_STREAM: u16 = 0x1e;

/// Keys and versions up to these are taken for those of a later release.
const LAST_KEY: u16 = 0x3f;
const LAST_VERSION: u16 = 4;

/// The first byte of a chunk has the magic number 5 and the version 0.
const CHUNK_MARK: u8 = 0x50;
const CHUNK_HEAD_LEN: usize = 48;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    /// The length includes the header.
    pub(crate) len: usize,
    pub(crate) key: u16,
    pub(crate) version: u16,
}

/// What comes before the entries of a Publish or a Deliver.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BatchHead {
    /// This is the id of the publisher or the subscription.
    pub(crate) owner: u8,
    pub(crate) entries: u32,
    pub(crate) chunk: Option<Chunk>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Chunk {
    /// Other chunks hold the broker's own notes, such as stored offsets.
    pub(crate) has_messages: bool,
    pub(crate) first_offset: u64,
    pub(crate) checksum: u32,
    pub(crate) data_len: usize,
}

impl Header {
    /// Returns `Ok(None)` until the whole header is there.
    #[inline]
    pub(crate) fn parse(input: &[u8]) -> Result<Option<Header>, &'static str> {
        let parsed: Parsed<'_, _> = (be_u32, be_u16, be_u16).parse(input);
        let Ok((_, (size, key, version))) = parsed else { return Ok(None) };
        if !(1..=LAST_KEY).contains(&(key & !RESPONSE)) || !(1..=LAST_VERSION).contains(&version) {
            return Err("its key or its version is unknown");
        }
        let header = Header { len: (size as usize).saturating_add(4), key, version };
        if header.len > if header.has_entries() { Limits::BODY_FRAME } else { Limits::BUFFERED_FRAME } {
            return Err("its size is over the limit");
        }
        if header.has_entries() && version > 2 {
            return Err("its key or its version is unknown");
        }
        if header.len < header.batch_head_len().unwrap_or(HEADER_LEN) {
            return Err("it is too short for its key");
        }
        Ok(Some(header))
    }

    pub(crate) fn has_entries(self) -> bool {
        matches!(self.key, PUBLISH | DELIVER)
    }

    /// Gives the place of the first entry, in a frame that has entries.
    pub(crate) fn batch_head_len(self) -> Option<usize> {
        match (self.key, self.version) {
            (PUBLISH, _) => Some(HEADER_LEN + 5),
            (DELIVER, 1) => Some(HEADER_LEN + 1 + CHUNK_HEAD_LEN),
            (DELIVER, _) => Some(HEADER_LEN + 9 + CHUNK_HEAD_LEN),
            _ => None,
        }
    }

    pub(crate) fn sender(self) -> Option<Peer> {
        let asker = match self.key & !RESPONSE {
            TUNE | CLOSE | HEARTBEAT => return None,
            PUBLISH_CONFIRM | PUBLISH_ERROR | DELIVER | METADATA_UPDATE | CONSUMER_UPDATE => Peer::Broker,
            ..=DELETE_SUPER_STREAM => Peer::Client,
            _ => return None,
        };
        // Some clients answer ConsumerUpdate without the bit of a response.
        let is_sure = self.key != CONSUMER_UPDATE;
        is_sure.then_some(if self.key & RESPONSE == 0 { asker } else { asker.other() })
    }
}

impl BatchHead {
    /// Reads what follows the header.
    pub(crate) fn parse(header: Header, input: &[u8]) -> Parsed<'_, BatchHead> {
        let (input, owner) = be_u8(input)?;
        if header.key == PUBLISH {
            return be_u32.map(|entries| BatchHead { owner, entries, chunk: None }).parse(input);
        }
        let (input, _committed) = cond(header.version > 1, be_u64).parse(input)?;
        let mark = verify(be_u8, |&mark| mark == CHUNK_MARK);
        let (input, (_, kind, entries, _records, _time, _epoch)) =
            (mark, be_u8, be_u16, be_u32, be_u64, be_u64).parse(input)?;
        // The sizes of a trailer and of a filter follow, though neither is sent.
        let (input, (first_offset, checksum, data_len, _)) = (be_u64, be_u32, be_u32, take(8usize)).parse(input)?;
        let chunk = Chunk { has_messages: kind == 0, first_offset, checksum, data_len: data_len as usize };
        Ok((input, BatchHead { owner, entries: entries.into(), chunk: Some(chunk) }))
    }
}

/// A client begins with PeerProperties. Kafka has the same key for its SASL handshake, so the properties count too.
pub(crate) fn greeting(start: &[u8]) -> Option<Greeting> {
    const ANY: i16 = -1;
    let expected: [i16; 15] = [0, 0, ANY, ANY, 0, PEER_PROPERTIES as i16, 0, 1, ANY, ANY, ANY, ANY, 0, 0, 0];
    if !expected.iter().zip(start).all(|(&expected, &seen)| expected == ANY || expected == i16::from(seen)) {
        return None;
    }
    match start.get(expected.len()..) {
        Some([0, ..] | [_, 0, ..]) => Some(Greeting::Speaks { protocol: Protocol::Stream, skip: 0 }),
        None | Some([] | [_]) => Some(Greeting::Unfinished),
        Some(_) => None,
    }
}
