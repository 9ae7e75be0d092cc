//! The header of a WebSocket frame (RFC 6455, section 5.2), and how to find one after a gap.

use nom::Parser;
use nom::bytes::streaming::take;
use nom::combinator::{cond, verify};
use nom::number::streaming::{be_u8, be_u16, be_u64};

use crate::model::Peer;
use crate::model::strings::Parsed;

pub(super) const LONGEST_HEADER: usize = 14;

/// In a search, a header that claims more is not believed.
const LONGEST_FOUND: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// The frame begins a message of text or bytes.
    First,
    Continuation,
    Control,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub(super) kind: Kind,
    pub(super) is_last: bool,
    pub(super) is_compressed: bool,
    pub(super) mask: Option<[u8; 4]>,
    pub(super) payload_len: u64,
}

impl Header {
    /// This is a streaming parser. Only a client masks its frames.
    pub(super) fn parse(from: Peer, input: &[u8]) -> Parsed<'_, Header> {
        let (input, first) = be_u8(input)?;
        let (is_last, is_compressed) = (first & 0x80 != 0, first & 0x40 != 0);
        let kind = match first & 0x3f {
            1 | 2 => Kind::First,
            0 if !is_compressed => Kind::Continuation,
            8..=10 if is_last && !is_compressed => Kind::Control,
            _ => return Err(nom::Err::Error(())),
        };
        let is_masked = from == Peer::Client;
        let (input, second) = verify(be_u8, |second| (second & 0x80 != 0) == is_masked).parse(input)?;
        let (input, payload_len) = match second & 0x7f {
            126.. if kind == Kind::Control => return Err(nom::Err::Error(())),
            126 => be_u16.map(u64::from).parse(input)?,
            127 => verify(be_u64, |len| len >> 63 == 0).parse(input)?,
            len => (input, len.into()),
        };
        let (input, mask) = cond(is_masked, take(4usize)).parse(input)?;
        let mask = mask.and_then(|mask| mask.try_into().ok());
        Ok((input, Header { kind, is_last, is_compressed, mask, payload_len }))
    }
}

/// Says whether bytes begin with a message that is too long for them. Its header is long enough to be believed.
pub(super) fn begins_long_message(from: Peer, bytes: &[u8]) -> bool {
    Header::parse(from, bytes).is_ok_and(|(rest, header)| {
        header.kind == Kind::First && (rest.len().max(125) as u64 + 1..=LONGEST_FOUND).contains(&header.payload_len)
    })
}

/// Says whether bytes are whole frames, of which the first begins a message that is not empty.
pub(super) fn are_whole_messages(from: Peer, bytes: &[u8]) -> bool {
    Header::parse(from, bytes)
        .is_ok_and(|(_, first)| first.kind == Kind::First && first.is_last && first.payload_len > 0)
        && find_chain(from, bytes) == Some(0)
}

/// Finds the first place from which frames follow each other to the very end of the bytes.
pub(super) fn find_chain(from: Peer, bytes: &[u8]) -> Option<usize> {
    let mut reaches_end = vec![false; bytes.len()];
    let mut first = None;
    for start in (0..bytes.len()).rev() {
        let Ok((rest, header)) = Header::parse(from, &bytes[start..]) else { continue };
        let end = ((bytes.len() - rest.len()) as u64).saturating_add(header.payload_len);
        let is_last = end == bytes.len() as u64 && (header.is_last || start == 0);
        reaches_end[start] = is_last || usize::try_from(end).is_ok_and(|end| reaches_end.get(end) == Some(&true));
        // Two zeros are an empty continuation.
        if reaches_end[start] && (header.payload_len > 0 || header.kind == Kind::Control) {
            first = Some(start);
        }
    }
    first
}

/// Unmasks a part of a payload, and turns the mask on to where the next part begins.
pub(super) fn unmask(bytes: &mut [u8], mask: &mut [u8; 4]) {
    let (words, rest) = bytes.as_chunks_mut::<4>();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(*mask)).to_ne_bytes();
    }
    for (byte, key) in rest.iter_mut().zip(*mask) {
        *byte ^= key;
    }
    mask.rotate_left(rest.len());
}
