//! Writes pcapng: packets of any link type with their comments, key logs, and snapshots of the broker.
//!
//! Key logs and snapshots are blocks of decryption secrets. Wireshark's tools do not number those as packets, keep
//! them when they cut or merge files, and remove them with `editcap --discard-all-secrets`.

use std::io::{self, Write};

use super::batch::{Batch, Packet};
use super::entry::LARGEST_RECORD;
use super::pcapng::{SECTION_MAGIC, SNAPSHOT_SECRETS};

const BYTE_ORDER_MARK: u32 = 0x1a2b_3c4d;
const INTERFACE_BLOCK: u32 = 1;
const PACKET_BLOCK: u32 = 6;
const SECRETS_BLOCK: u32 = 10;
const KEY_LOG_SECRETS: u32 = 0x544c_534b;
const COMMENT_OPTION: u16 = 1;
const APPLICATION_OPTION: u16 = 4;
const RESOLUTION_OPTION: u16 = 9;
/// Times count 10^-9 seconds.
const RESOLUTION: u8 = 9;
/// A block has its type and its length before its body, and its length again after it.
const FRAME_LEN: usize = 12;

pub(crate) struct PcapngWriter<W> {
    out: W,
    /// Each link type has one interface, whose number is its place here.
    links: Vec<u16>,
}

fn padding(len: usize) -> &'static [u8] {
    &[0; 3][..len.next_multiple_of(4) - len]
}

/// Encodes an option. The value must be shorter than 64 KiB.
fn option(code: u16, value: &[u8]) -> Vec<u8> {
    [&code.to_le_bytes()[..], &(value.len() as u16).to_le_bytes(), value, padding(value.len())].concat()
}

/// Encodes an option, and the end of their list.
fn last_option(code: u16, value: &[u8]) -> Vec<u8> {
    [option(code, value), option(0, &[])].concat()
}

impl<W: Write> PcapngWriter<W> {
    /// Writes the file's header, which can hold a short comment. `out` gets many small writes, so it should be buffered.
    pub(crate) fn new(out: W, comment: Option<&str>) -> io::Result<PcapngWriter<W>> {
        let mut writer = PcapngWriter { out, links: Vec::new() };
        // The version is 1.0, and the section's length is not given.
        let head = [BYTE_ORDER_MARK, 1, u32::MAX, u32::MAX];
        let application = last_option(APPLICATION_OPTION, concat!("amqp-pcap ", env!("CARGO_PKG_VERSION")).as_bytes());
        let comment = comment.map(|comment| option(COMMENT_OPTION, comment.as_bytes())).unwrap_or_default();
        writer.block(u32::from_le_bytes(SECTION_MAGIC), &head, &[], &[comment, application].concat())?;
        Ok(writer)
    }

    #[cfg(feature = "live")]
    pub(crate) fn into_inner(self) -> W {
        self.out
    }

    pub(crate) fn get_mut(&mut self) -> &mut W {
        &mut self.out
    }

    /// Gives the number of a link type's interface, and describes it first if it is new. libpcap refuses a file that
    /// has no interface, so one that may get no packet should call this.
    pub(crate) fn interface(&mut self, link: u16) -> io::Result<u32> {
        if let Some(place) = self.links.iter().position(|&known| known == link) {
            return Ok(place as u32);
        }
        // A snap length of 0 sets no limit.
        self.block(INTERFACE_BLOCK, &[link.into(), 0], &[], &last_option(RESOLUTION_OPTION, &[RESOLUTION]))?;
        self.links.push(link);
        Ok(self.links.len() as u32 - 1)
    }

    /// Writes a packet. One without a time gets the start of 1970, and a comment is cut to the 64 KiB that fit.
    pub(crate) fn packet(&mut self, packet: &Packet, data: &[u8], comment: Option<&str>) -> io::Result<()> {
        let interface = self.interface(packet.link)?;
        let time = packet.time.0.max(0) as u64;
        let head = [interface, (time >> 32) as u32, time as u32, data.len() as u32, packet.wire_len];
        let mut options = Vec::new();
        if let Some(comment) = comment {
            let end = (0..=comment.len().min(u16::MAX.into())).rfind(|&end| comment.is_char_boundary(end));
            options = last_option(COMMENT_OPTION, &comment.as_bytes()[..end.unwrap_or(0)]);
        }
        self.block(PACKET_BLOCK, &head, data, &options)
    }

    /// Writes the lines of an NSS key log, which serve the packets after them.
    pub(crate) fn key_log(&mut self, lines: &[u8]) -> io::Result<()> {
        self.block(SECRETS_BLOCK, &[KEY_LOG_SECRETS, lines.len() as u32], lines, &[])
    }

    /// Writes a snapshot as [`Batch::snapshots`] has it, which serves the packets after it.
    pub(crate) fn snapshot(&mut self, packed: &[u8]) -> io::Result<()> {
        self.block(SECRETS_BLOCK, &[SNAPSHOT_SECRETS, packed.len() as u32], packed, &[])
    }

    /// Writes all that a batch holds.
    #[cfg_attr(not(feature = "live"), expect(dead_code, reason = "only `live` saves whole batches"))]
    pub(crate) fn batch(&mut self, batch: &Batch) -> io::Result<()> {
        if !batch.secrets.is_empty() {
            self.key_log(&batch.secrets)?;
        }
        for snapshot in &batch.snapshots {
            self.snapshot(snapshot)?;
        }
        for packet in &batch.packets {
            self.packet(packet, &batch.bytes[packet.range.clone()], None)?;
        }
        Ok(())
    }

    fn block(&mut self, kind: u32, head: &[u32], data: &[u8], options: &[u8]) -> io::Result<()> {
        let len = FRAME_LEN + size_of_val(head) + data.len().next_multiple_of(4) + options.len();
        if len > LARGEST_RECORD {
            return Err(io::Error::other("a block would be larger than the 16 MiB that readers take"));
        }
        for word in [kind, len as u32].iter().chain(head) {
            self.out.write_all(&word.to_le_bytes())?;
        }
        for part in [data, padding(data.len()), options, &(len as u32).to_le_bytes()] {
            self.out.write_all(part)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use pcap_parser::{Block, OptionCode, parse_block_le};

    use super::*;
    use crate::capture::{BATCH_BYTES, Files, Input, Source};
    use crate::model::Timestamp;

    fn packet(link: u16, time: i64) -> Packet {
        Packet { time: Timestamp(time), skew: 0, number: 0, file: 0, link, wire_len: 90, range: 0..0 }
    }

    #[test]
    fn packets_of_two_links_and_a_snapshot_are_read_back_in_order() {
        let mut writer = PcapngWriter::new(Vec::new(), None).unwrap();
        writer.packet(&packet(1, 1_700_000_000_123_456_789), b"first", Some("why")).unwrap();
        writer.snapshot(b"state").unwrap();
        writer.key_log(b"keys").unwrap();
        writer.packet(&packet(101, 1_700_000_001_000_000_001), b"second!!", None).unwrap();
        let input = Input::Stream { name: String::new(), reader: Box::new(io::Cursor::new(writer.out)) };
        let mut files = Files::open(vec![(input, 0)], BATCH_BYTES).unwrap();
        let [first, second] = [(); 2].map(|()| files.next_batch().unwrap());

        let only = |batch: &Batch| {
            let [packet] = &batch.packets[..] else { panic!("{batch:?}") };
            (packet.link, packet.time.0, packet.wire_len, batch.bytes[packet.range.clone()].to_vec())
        };
        assert_eq!(only(&first), (1, 1_700_000_000_123_456_789, 90, b"first".to_vec()));
        assert_eq!(only(&second), (101, 1_700_000_001_000_000_001, 90, b"second!!".to_vec()));
        assert!(first.snapshots.is_empty());
        assert_eq!((&*second.snapshots[0], &*second.secrets), (&b"state"[..], &b"keys\n"[..]));
    }

    #[test]
    fn a_long_comment_is_cut_between_characters() {
        let mut writer = PcapngWriter { out: Vec::new(), links: vec![1] };
        writer.packet(&packet(1, 0), b"odd", Some(&"é".repeat(40_000))).unwrap();
        let Ok((b"", Block::EnhancedPacket(read))) = parse_block_le(&writer.out) else { panic!("no packet") };
        assert_eq!(read.options[0].code, OptionCode::Comment);
        assert_eq!(read.options[0].as_bytes().unwrap(), "é".repeat(32_767).as_bytes());
    }
}
