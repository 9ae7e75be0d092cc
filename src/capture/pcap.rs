//! Classic pcap: either byte order, microseconds or nanoseconds, and the "modified" form of old Linux patches.

use super::entry::{EntryError, FileEntry, LARGEST_RECORD};
use crate::model::{Nanos, SECOND, Timestamp};

pub(super) const HEADER_LEN: usize = 24;

pub(super) struct Header {
    big_endian: bool,
    tick: Nanos,
    /// Each packet has this many bytes before it.
    record_len: usize,
    link: u16,
}

impl Header {
    pub(super) fn parse(input: &[u8]) -> Option<Header> {
        let bytes: &[u8; HEADER_LEN] = input.first_chunk()?;
        let big_endian = bytes[0] == 0xa1;
        let (tick, record_len) = match word(bytes, 0, big_endian) {
            0xa1b2_c3d4 => (1000, 16),
            0xa1b2_3c4d => (1, 16),
            0xa1b2_cd34 => (1000, 24),
            _ => return None,
        };
        // The upper half of the field holds flags about the frame check sequence.
        Some(Header { big_endian, tick, record_len, link: word(bytes, 5, big_endian) as u16 })
    }

    pub(super) fn next(&self, input: &[u8]) -> Result<(usize, FileEntry), EntryError> {
        let head: &[u8; 16] = input.first_chunk().ok_or(EntryError::NeedMore)?;
        let field = |place| word(head, place, self.big_endian);
        let captured = field(2) as usize;
        if captured > LARGEST_RECORD {
            return Err(EntryError::Corrupt);
        }
        let used = self.record_len + captured;
        if input.len() < used {
            return Err(EntryError::NeedMore);
        }
        let time = Timestamp(i64::from(field(0)) * SECOND + i64::from(field(1)) * self.tick);
        Ok((used, FileEntry::Packet { time, link: self.link, wire_len: field(3), range: self.record_len..used }))
    }
}

#[inline(always)]
fn word(bytes: &[u8], place: usize, big_endian: bool) -> u32 {
    let word = bytes.as_chunks().0[place];
    if big_endian { u32::from_be_bytes(word) } else { u32::from_le_bytes(word) }
}
