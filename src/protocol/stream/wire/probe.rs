//! Says whether a frame can begin at some bytes.

use super::command::Command;
use super::entry::EntryHead;
use super::frame::{BatchHead, HEADER_LEN, Header};
use crate::protocol::probe::Probe;

/// A longer frame without messages is not believed in a search.
const LONGEST_COMMAND: usize = 128 << 10;

#[inline]
pub(crate) fn probe(bytes: &[u8]) -> Probe {
    match Header::parse(bytes) {
        Ok(Some(header)) if header.has_entries() => batch(header, bytes),
        Ok(Some(header)) => command(header, bytes),
        Ok(None) if bytes.first().is_none_or(|&byte| byte == 0) => Probe::Partial { distinctive: false },
        _ => Probe::No,
    }
}

fn command(header: Header, bytes: &[u8]) -> Probe {
    if header.len > LONGEST_COMMAND {
        return Probe::No;
    }
    if bytes.len() < header.len {
        return Probe::Partial { distinctive: false };
    }
    let Some(command) = Command::parse(header, bytes, true) else { return Probe::No };
    let distinctive = matches!(command, Command::Answers { answers, .. } if !answers.is_empty());
    Probe::Frame { len: header.len, distinctive, sender: header.sender() }
}

fn batch(header: Header, bytes: &[u8]) -> Probe {
    if Some(bytes.len()) < header.batch_head_len() {
        return Probe::Partial { distinctive: false };
    }
    let is_whole = bytes.len() >= header.len;
    let frame = &bytes[..bytes.len().min(header.len)];
    let Ok((data, head)) = BatchHead::parse(header, &frame[HEADER_LEN..]) else { return Probe::No };
    let data_len = header.len - (frame.len() - data.len());
    let is_sound = match head.chunk {
        Some(chunk) => chunk.data_len == data_len && (!is_whole || checksum(data) == chunk.checksum),
        None if is_whole => head.entries > 0 && are_entries(header, head.entries, data),
        None => match EntryHead::parse(header, data) {
            Ok((_, first)) => head.entries > 0 && first.data_len < data_len && head.entries as usize <= data_len / 12,
            Err(_) => return Probe::Partial { distinctive: false },
        },
    };
    match (is_sound, is_whole) {
        (true, true) => Probe::Frame { len: header.len, distinctive: true, sender: header.sender() },
        (true, false) => Probe::Partial { distinctive: true },
        (false, _) => Probe::No,
    }
}

fn checksum(data: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(data);
    crc.sum()
}

fn are_entries(header: Header, count: u32, data: &[u8]) -> bool {
    let rest = (0..count).try_fold(data, |input, _| {
        let (rest, head) = EntryHead::parse(header, input).ok()?;
        rest.get(head.data_len..)
    });
    rest.is_some_and(<[u8]>::is_empty)
}
