//! Packets in batches, and what gives them.

use std::ops::Range;

use crate::model::{Health, Nanos, Timestamp};

/// Large enough that handing a batch over costs nothing, small enough to stay in the cache.
pub(crate) const BATCH_BYTES: usize = 512 << 10;

/// How long a live source gathers a batch that is not full.
pub(super) const LIVE_INTERVAL: std::time::Duration = std::time::Duration::from_millis(50);

#[derive(Clone, Debug)]
pub(crate) struct Packet {
    pub(crate) time: Timestamp,
    /// How far this file's clock is ahead of the run's.
    pub(crate) skew: Nanos,
    pub(crate) number: u64,
    pub(crate) file: u32,
    /// A `LINKTYPE_` value.
    pub(crate) link: u16,
    pub(crate) wire_len: u32,
    /// Within the batch's bytes.
    pub(crate) range: Range<usize>,
}

impl Packet {
    pub(crate) fn corrected_time(&self) -> Timestamp {
        Timestamp(self.time.0.saturating_sub(self.skew))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Batch {
    pub(crate) bytes: Vec<u8>,
    pub(crate) packets: Vec<Packet>,
    /// Key log lines that came before the first packet.
    pub(crate) secrets: Vec<u8>,
    /// A live source saw nothing more until this time.
    pub(crate) idle_until: Option<Timestamp>,
}

impl Batch {
    /// Appends a copy of `data`, to which the packet's range is set.
    pub(crate) fn push(&mut self, packet: Packet, data: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(data);
        self.packets.push(Packet { range: start..self.bytes.len(), ..packet });
    }
}

pub(crate) trait Source: Send {
    /// `None` at the end.
    fn next_batch(&mut self) -> Option<Batch>;

    /// Once the run is to stop: what a live source had captured by then.
    fn backlog(&mut self) -> Option<Batch> {
        None
    }

    /// Takes back the bytes of a batch, which saves clearing a new buffer.
    fn recycle(&mut self, _bytes: Vec<u8>) {}

    fn finish(self: Box<Self>) -> Health;
}
