//! Classic pcap: either byte order, microseconds or nanoseconds.

use pcap_parser::{PcapHeader, parse_pcap_frame, parse_pcap_frame_be, parse_pcap_frame_modified};

use super::entry::{EntryError, FileEntry, LARGEST_RECORD};
use crate::model::{SECOND, Timestamp};

pub(super) fn next(header: &PcapHeader, input: &[u8]) -> Result<(usize, FileEntry), EntryError> {
    let parsed = if header.is_modified_format() {
        parse_pcap_frame_modified(input)
    } else if header.is_bigendian() {
        parse_pcap_frame_be(input)
    } else {
        parse_pcap_frame(input)
    };
    let Ok((rest, record)) = parsed else {
        let read = if header.is_bigendian() { u32::from_be_bytes } else { u32::from_le_bytes };
        let length = input.get(8..).and_then(<[u8]>::first_chunk).map(|&bytes| read(bytes));
        let absurd = length.is_some_and(|length| length as usize > LARGEST_RECORD);
        return Err(if absurd { EntryError::Corrupt } else { EntryError::NeedMore });
    };
    let used = input.len() - rest.len();
    let tick = if header.is_nanosecond_precision() { 1 } else { 1000 };
    let packet = FileEntry::Packet {
        time: Timestamp(i64::from(record.ts_sec) * SECOND + i64::from(record.ts_usec) * tick),
        // The upper half of the field holds flags about the frame check sequence.
        link: header.network.0 as u16,
        wire_len: record.origlen,
        range: used - record.data.len()..used,
    };
    Ok((used, packet))
}
