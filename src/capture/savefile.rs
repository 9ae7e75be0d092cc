//! Saves the packets of a source to a pcap or pcapng file. libpcap's own writer does not report a failed write.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::batch::{BATCH_BYTES, Batch, Source};
use super::pcapng_writer::PcapngWriter;
use super::private::private_file;
use crate::model::{Health, SECOND, Warn};

const MICROSECOND_MAGIC: u32 = 0xa1b2_c3d4;
/// Version 2.4, as two little-endian numbers of 16 bits.
const VERSION: u32 = 0x0004_0002;
pub(super) const SNAP_LENGTH: u32 = 262_144;

pub(crate) enum Savefile {
    Pcap(BufWriter<File>),
    Pcapng(PcapngWriter<BufWriter<File>>),
}

/// Says whether a file of this name is written as pcapng, which alone can hold snapshots.
pub(crate) fn is_pcapng(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("pcapng"))
}

impl Savefile {
    /// Only the owner may read the file, as packets hold passwords.
    pub(crate) fn create(path: &Path, link: u16) -> io::Result<Savefile> {
        let mut out = BufWriter::with_capacity(BATCH_BYTES, private_file(path)?);
        if is_pcapng(path) {
            let mut writer = PcapngWriter::new(out, None)?;
            writer.interface(link)?;
            writer.get_mut().flush()?;
            return Ok(Savefile::Pcapng(writer));
        }
        out.write_all(
            [MICROSECOND_MAGIC, VERSION, 0, 0, SNAP_LENGTH, link.into()].map(u32::to_le_bytes).as_flattened(),
        )?;
        out.flush()?;
        Ok(Savefile::Pcap(out))
    }

    pub(crate) fn append(&mut self, batch: &Batch) -> io::Result<()> {
        let out = match self {
            Savefile::Pcap(out) => out,
            Savefile::Pcapng(writer) => return writer.batch(batch).and_then(|()| writer.get_mut().flush()),
        };
        for packet in &batch.packets {
            let seconds = (packet.time.0 / SECOND) as u32;
            let microseconds = (packet.time.0 % SECOND / 1000) as u32;
            let header = [seconds, microseconds, packet.range.len() as u32, packet.wire_len];
            out.write_all(header.map(u32::to_le_bytes).as_flattened())?;
            out.write_all(&batch.bytes[packet.range.clone()])?;
        }
        out.flush()
    }
}

/// A source whose packets are saved as they pass. It goes on if the file fails.
pub(crate) struct Saving {
    source: Box<dyn Source>,
    file: Option<Savefile>,
    name: String,
    health: Health,
    warn: Warn,
}

impl Saving {
    pub(crate) fn new(source: Box<dyn Source>, file: Savefile, name: String, warn: Warn) -> Saving {
        Saving { source, file: Some(file), name, health: Health::default(), warn }
    }

    fn save(&mut self, batch: Batch) -> Batch {
        if let Some(Err(error)) = self.file.as_mut().map(|file| file.append(&batch)) {
            let sentence = format!("{} is incomplete: {error}.", self.name);
            (self.warn)(sentence.clone());
            self.health.damaged_files.push(sentence);
            self.health.failures += 1;
            self.file = None;
        }
        batch
    }
}

impl Source for Saving {
    fn next_batch(&mut self) -> Option<Batch> {
        self.source.next_batch().map(|batch| self.save(batch))
    }

    fn backlog(&mut self) -> Option<Batch> {
        self.source.backlog().map(|batch| self.save(batch))
    }

    fn finish(mut self: Box<Self>) -> Health {
        self.health.absorb(self.source.finish());
        self.health
    }
}
