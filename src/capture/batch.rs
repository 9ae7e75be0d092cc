//! Packets in batches, and what gives them.

use std::ops::Range;
use std::sync::Arc;

use crate::model::{Health, Nanos, Timestamp};

/// A batch is large enough that handing it over costs nothing, and small enough to stay in the cache.
pub(crate) const BATCH_BYTES: usize = 512 << 10;

/// A live source gathers a batch for this long, unless it fills up sooner.
pub(super) const LIVE_INTERVAL: std::time::Duration = std::time::Duration::from_millis(50);

#[derive(Clone, Debug)]
pub(crate) struct Packet {
    pub(crate) time: Timestamp,
    /// The clock of the packet's file is this far ahead of the run's.
    pub(crate) skew: Nanos,
    pub(crate) number: u64,
    pub(crate) file: u32,
    /// The link type is one of tcpdump.org's `LINKTYPE_` values.
    pub(crate) link: u16,
    pub(crate) wire_len: u32,
    /// The packet's data lies here in the batch's bytes.
    pub(crate) range: Range<usize>,
}

impl Packet {
    pub(crate) fn corrected_time(&self) -> Timestamp {
        Timestamp(self.time.0.saturating_sub(self.skew))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Batch {
    pub(crate) bytes: Vec<u8>,
    pub(crate) packets: Vec<Packet>,
    /// A live source has lost this much since it began. See the counts of the same names in [`Health`].
    pub(crate) dropped_packets: u64,
    pub(crate) untraced_reads: u64,
    /// These key log lines came before the first packet.
    pub(crate) secrets: Vec<u8>,
    /// These snapshots of the broker came before the first packet. Each is JSON, which may be packed with gzip.
    pub(crate) snapshots: Vec<Arc<[u8]>>,
    /// A live source saw nothing more until this time.
    pub(crate) idle_until: Option<Timestamp>,
}

impl Batch {
    /// Says whether key log lines or snapshots come before the first packet.
    pub(crate) fn has_preface(&self) -> bool {
        !self.secrets.is_empty() || !self.snapshots.is_empty()
    }

    /// Moves the key log lines and snapshots of an earlier batch before those of this one.
    pub(super) fn take_preface(&mut self, earlier: &mut Batch) {
        earlier.secrets.append(&mut self.secrets);
        earlier.snapshots.append(&mut self.snapshots);
        self.secrets = std::mem::take(&mut earlier.secrets);
        self.snapshots = std::mem::take(&mut earlier.snapshots);
    }

    /// Appends a copy of `data`, to which the packet's range is set.
    pub(crate) fn push(&mut self, packet: Packet, data: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(data);
        self.packets.push(Packet { range: start..self.bytes.len(), ..packet });
    }
}

pub(crate) trait Source: Send {
    /// Gives the next batch, or `None` at the end.
    fn next_batch(&mut self) -> Option<Batch>;

    /// Replaces `next_batch` once the run is to stop, and gives what a live source had captured by then.
    fn backlog(&mut self) -> Option<Batch> {
        None
    }

    /// Takes back the bytes of a batch, which saves clearing a new buffer.
    fn recycle(&mut self, _bytes: Vec<u8>) {}

    fn finish(self: Box<Self>) -> Health;
}
