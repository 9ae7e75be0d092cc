//! Writes packets to a pcap or pcapng file. libpcap's own writer does not report a failed write.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use super::batch::{BATCH_BYTES, Batch};
use super::pcapng_writer::PcapngWriter;
use crate::model::SECOND;

const MICROSECOND_MAGIC: u32 = 0xa1b2_c3d4;
/// Version 2.4, as two little-endian numbers of 16 bits.
const VERSION: u32 = 0x0004_0002;

pub(super) enum Savefile {
    Pcap(BufWriter<File>),
    Pcapng(PcapngWriter<BufWriter<File>>),
}

impl Savefile {
    /// The name chooses the format. Only the owner may read the file, as packets hold passwords.
    pub(super) fn create(path: &Path, link: u16, snap_length: u32) -> io::Result<Savefile> {
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
        if file.metadata()?.is_file() {
            file.set_permissions(Permissions::from_mode(0o600))?;
        }

        let mut out = BufWriter::with_capacity(BATCH_BYTES, file);
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("pcapng")) {
            let mut writer = PcapngWriter::new(out)?;
            writer.interface(link)?;
            writer.get_mut().flush()?;
            return Ok(Savefile::Pcapng(writer));
        }
        out.write_all(
            [MICROSECOND_MAGIC, VERSION, 0, 0, snap_length, link.into()].map(u32::to_le_bytes).as_flattened(),
        )?;
        out.flush()?;
        Ok(Savefile::Pcap(out))
    }

    pub(super) fn append(&mut self, batch: &Batch) -> io::Result<()> {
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
