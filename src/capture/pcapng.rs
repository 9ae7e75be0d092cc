//! pcapng: sections of either byte order, whose interfaces differ in link type and time resolution.

use pcap_parser::{Block, InterfaceDescriptionBlock, OptionCode, SecretsType, parse_block_be, parse_block_le};

use super::entry::{EntryError, FileEntry, LARGEST_RECORD};
use crate::model::{SECOND, Timestamp};

pub(super) const SECTION_MAGIC: [u8; 4] = [0x0a, 0x0d, 0x0d, 0x0a];
const BIG_ENDIAN_MARK: [u8; 4] = [0x1a, 0x2b, 0x3c, 0x4d];
/// A block of decryption secrets of this type, which reads `AMQP`, holds a snapshot of the broker.
pub(super) const SNAPSHOT_SECRETS: u32 = 0x414d_5150;
/// The section of a scrubbed capture has this comment.
pub(crate) const SCRUBBED: &str = "Scrubbed by amqp-pcap: bodies, header values and passwords are stand-ins.";
const OBSOLETE_PACKET: u64 = 2;
const ISB_OSDROP: OptionCode = OptionCode(7);
const MOST_INTERFACES: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Section {
    big_endian: bool,
    interfaces: Vec<Interface>,
    earlier_drops: u64,
    pub(super) is_scrubbed: bool,
}

struct Interface {
    link: u16,
    ticks_per_second: u128,
    offset_seconds: i64,
    /// The interface and the operating system each keep a running total.
    drops: [u64; 2],
}

impl Section {
    pub(super) fn next(&mut self, input: &[u8]) -> Result<(usize, FileEntry), EntryError> {
        let head: &[u8; 12] = input.first_chunk().ok_or(EntryError::NeedMore)?;
        if head.starts_with(&SECTION_MAGIC) {
            self.big_endian = head.ends_with(&BIG_ENDIAN_MARK);
        }
        let length = self.number(&head[4..8]) as usize;
        if !(head.len()..=LARGEST_RECORD).contains(&length) {
            return Err(EntryError::Corrupt);
        }
        let bytes = input.get(..length).ok_or(EntryError::NeedMore)?;
        let parsed = if self.big_endian { parse_block_be(bytes) } else { parse_block_le(bytes) };
        let (_, block) = parsed.map_err(|_| EntryError::Corrupt)?;
        Ok((length, self.read(&block).ok_or(EntryError::Corrupt)?))
    }

    /// Counts the packets that the capturing program says it missed.
    pub(super) fn drops(&self) -> u64 {
        self.interfaces.iter().flat_map(|interface| interface.drops).fold(self.earlier_drops, u64::saturating_add)
    }

    fn read(&mut self, block: &Block<'_>) -> Option<FileEntry> {
        match block {
            Block::SectionHeader(header) => {
                self.is_scrubbed |= header.options.iter().any(|option| option.value.starts_with(SCRUBBED.as_bytes()));
                self.earlier_drops = self.drops();
                self.interfaces.clear();
            }
            Block::InterfaceDescription(_) if self.interfaces.len() == MOST_INTERFACES => return None,
            Block::InterfaceDescription(description) => self.interfaces.push(self.interface(description)?),
            Block::EnhancedPacket(packet) => {
                let ticks = u64::from(packet.ts_high) << 32 | u64::from(packet.ts_low);
                return self.packet(
                    packet.if_id as usize,
                    ticks,
                    packet.data.len().min(packet.caplen as usize),
                    packet.origlen,
                );
            }
            // Old writers' form of the same, with 16 bits for the interface.
            Block::Unknown(block) if self.number(&block.block_type.to_le_bytes()) == OBSOLETE_PACKET => {
                let (head, data) = block.data.split_at_checked(20)?;
                let [high, low, captured, wire_len] = [4, 8, 12, 16].map(|at| self.number(&head[at..at + 4]));
                let interface = self.number(&head[..2]) as usize;
                return self.packet(interface, high << 32 | low, data.len().min(captured as usize), wire_len as u32);
            }
            Block::SimplePacket(packet) => {
                let range = 12..12 + packet.data.len().min(packet.origlen as usize);
                let link = self.interfaces.first()?.link;
                return Some(FileEntry::Packet { time: Timestamp::UNKNOWN, link, wire_len: packet.origlen, range });
            }
            Block::DecryptionSecrets(secrets) => {
                let range = 16..16 + secrets.data.len().min(secrets.secrets_len as usize);
                match secrets.secrets_type {
                    SecretsType::TlsKeyLog => return Some(FileEntry::Secrets(range)),
                    SecretsType(SNAPSHOT_SECRETS) => return Some(FileEntry::Snapshot(range)),
                    _ => {}
                }
            }
            Block::InterfaceStatistics(statistics) => {
                let totals = [OptionCode::IsbIfDrop, ISB_OSDROP].map(|code| {
                    let option = statistics.options.iter().find(|option| option.code == code);
                    // A total of all ones stands for "unknown".
                    option.map(|option| self.number(&option.value)).filter(|&total| total != u64::MAX)
                });
                if let Some(interface) = self.interfaces.get_mut(statistics.if_id as usize) {
                    interface.drops = [0, 1].map(|place| totals[place].unwrap_or(interface.drops[place]));
                }
            }
            _ => {}
        }
        Some(FileEntry::Nothing)
    }

    fn packet(&self, interface: usize, ticks: u64, captured: usize, wire_len: u32) -> Option<FileEntry> {
        let interface = self.interfaces.get(interface)?;
        Some(FileEntry::Packet {
            time: interface.time(ticks),
            link: interface.link,
            wire_len,
            range: 28..28 + captured,
        })
    }

    // pcap-parser refuses power-of-two resolutions and reads the offset as little-endian always.
    fn interface(&self, description: &InterfaceDescriptionBlock<'_>) -> Option<Interface> {
        let exponent = u32::from(description.if_tsresol & 0x7f);
        let base: u128 = if description.if_tsresol & 0x80 == 0 { 10 } else { 2 };
        let offset = description.options.iter().find(|option| option.code == OptionCode::IfTsoffset);
        Some(Interface {
            link: description.linktype.0 as u16,
            ticks_per_second: base.checked_pow(exponent)?,
            offset_seconds: offset.map_or(0, |option| self.number(&option.value) as i64),
            drops: [0; 2],
        })
    }

    fn number(&self, bytes: &[u8]) -> u64 {
        let append = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
        if self.big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rev().fold(0, append) }
    }
}

impl Interface {
    fn time(&self, ticks: u64) -> Timestamp {
        let nanos = match self.ticks_per_second {
            1_000_000 => u128::from(ticks) * 1000,
            1_000_000_000 => u128::from(ticks),
            other => u128::from(ticks) * SECOND as u128 / other,
        };
        let nanos = i64::try_from(nanos).unwrap_or(i64::MAX);
        Timestamp(nanos.saturating_add(self.offset_seconds.saturating_mul(SECOND)))
    }
}
