//! Writes packets to a pcap file. libpcap's own writer does not report a failed write.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use super::batch::{BATCH_BYTES, Batch};
use crate::model::SECOND;

const MICROSECOND_MAGIC: u32 = 0xa1b2_c3d4;
/// Version 2.4, as two little-endian numbers of 16 bits.
const VERSION: u32 = 0x0004_0002;
/// An interface without a link layer has the first of these types, and its files have the second.
const DLT_RAW: u16 = 12;
const LINKTYPE_RAW: u16 = 101;

pub(super) struct Savefile(BufWriter<File>);

impl Savefile {
    /// Only the owner may read the file, as packets hold passwords.
    pub(super) fn create(path: &Path, link: u16, snap_length: u32) -> io::Result<Savefile> {
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
        if file.metadata()?.is_file() {
            file.set_permissions(Permissions::from_mode(0o600))?;
        }
        let link = if link == DLT_RAW { LINKTYPE_RAW } else { link };
        let mut out = BufWriter::with_capacity(BATCH_BYTES, file);
        out.write_all(
            [MICROSECOND_MAGIC, VERSION, 0, 0, snap_length, link.into()].map(u32::to_le_bytes).as_flattened(),
        )?;
        out.flush()?;
        Ok(Savefile(out))
    }

    pub(super) fn append(&mut self, batch: &Batch) -> io::Result<()> {
        for packet in &batch.packets {
            let seconds = (packet.time.0 / SECOND) as u32;
            let microseconds = (packet.time.0 % SECOND / 1000) as u32;
            let header = [seconds, microseconds, packet.range.len() as u32, packet.wire_len];
            self.0.write_all(header.map(u32::to_le_bytes).as_flattened())?;
            self.0.write_all(&batch.bytes[packet.range.clone()])?;
        }
        self.0.flush()
    }
}
