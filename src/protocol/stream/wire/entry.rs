//! An entry holds one message. A sub-entry holds many, which may be compressed together.

use std::io::Read;

use nom::Parser;
use nom::bytes::streaming::take;
use nom::combinator::{cond, peek};
use nom::number::streaming::{be_i16, be_u8, be_u16, be_u32, be_u64};

use super::frame::{Header, PUBLISH};
use crate::model::strings::Parsed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Packing {
    Plain,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct SubEntry {
    pub(crate) packing: Packing,
    pub(crate) count: u16,
    pub(crate) unpacked_len: usize,
}

/// All of an entry that comes before its data.
#[derive(Clone, Copy, Debug)]
pub(crate) struct EntryHead<'a> {
    pub(crate) publishing_id: Option<u64>,
    pub(crate) filter_value: Option<&'a [u8]>,
    pub(crate) sub_entry: Option<SubEntry>,
    pub(crate) data_len: usize,
}

fn filter_value(input: &[u8]) -> Parsed<'_, Option<&[u8]>> {
    let (input, len) = be_i16(input)?;
    cond(len >= 0, take(len.unsigned_abs())).parse(input)
}

impl<'a> EntryHead<'a> {
    /// This is a streaming parser.
    #[inline]
    pub(crate) fn parse(header: Header, input: &'a [u8]) -> Parsed<'a, EntryHead<'a>> {
        let is_publish = header.key == PUBLISH;
        let (input, publishing_id) = cond(is_publish, be_u64).parse(input)?;
        let (input, filter_value) = cond(is_publish && header.version > 1, filter_value).parse(input)?;
        let (input, first) = peek(be_u8).parse(input)?;
        let sub_entry = (be_u8, be_u16, be_u32).map(|(kind, count, unpacked_len)| {
            let known = [Packing::Plain, Packing::Gzip, Packing::Snappy, Packing::Lz4, Packing::Zstd];
            let packing = known.get(usize::from(kind >> 4 & 7)).copied().unwrap_or(Packing::Unknown);
            SubEntry { packing, count, unpacked_len: unpacked_len as usize }
        });
        let (input, (sub_entry, data_len)) = (cond(first >= 0x80, sub_entry), be_u32).parse(input)?;
        Ok((
            input,
            EntryHead { publishing_id, filter_value: filter_value.flatten(), sub_entry, data_len: data_len as usize },
        ))
    }
}

impl Packing {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Packing::Plain => "plain",
            Packing::Gzip => "gzip",
            Packing::Snappy => "snappy",
            Packing::Lz4 => "lz4",
            Packing::Zstd => "zstd",
            Packing::Unknown => "unknown",
        }
    }

    /// Unpacks at most `limit` bytes. Clients use the framed formats of Snappy and LZ4.
    pub(crate) fn unpack(self, packed: &[u8], limit: usize) -> Option<Vec<u8>> {
        let reader: Box<dyn Read> = match self {
            Packing::Plain => Box::new(packed),
            Packing::Gzip => Box::new(flate2::read::MultiGzDecoder::new(packed)),
            Packing::Snappy => Box::new(snap::read::FrameDecoder::new(packed)),
            Packing::Lz4 => Box::new(lz4_flex::frame::FrameDecoder::new(packed)),
            Packing::Zstd => Box::new(zstd::Decoder::with_buffer(packed).ok()?),
            Packing::Unknown => return None,
        };
        let mut unpacked = Vec::new();
        reader.take(limit as u64).read_to_end(&mut unpacked).ok()?;
        Some(unpacked)
    }
}
