//! Holds a connection back while one side is searched for its next frame.

use std::ops::ControlFlow;

use super::chains::{Chain, ChainFinder};
use crate::model::{Limits, Moment, Nanos, SECOND};
use crate::transport::stored::StoredChunk;
use crate::transport::tcp::{Arrival, Chunk, Side};

const SEARCH_PATIENCE: Nanos = SECOND;

const HELD_CHUNK_OVERHEAD: usize = 96;

/// While one side is searched, the other waits, so that both keep their order.
pub(super) struct Search {
    pub(super) side: Side,
    pub(super) finder: ChainFinder,
    since: Moment,
    pub(super) held: Vec<StoredChunk>,
    held_bytes: usize,
}

impl Search {
    pub(super) fn new(side: Side, finder: ChainFinder, since: Moment) -> Search {
        Search { side, finder, since, held: Vec::new(), held_bytes: 0 }
    }

    /// Holds the next bytes. Returns `Break` when the search is over, with the chain to go on from if it has found one.
    pub(super) fn add(
        &mut self,
        side: Side,
        data: &[u8],
        pushed: bool,
        arrival: &Arrival,
    ) -> ControlFlow<Option<Chain>> {
        self.held.push(StoredChunk::new(side, Chunk::Bytes { data, pushed }, arrival));
        self.held_bytes += data.len() + HELD_CHUNK_OVERHEAD;
        if side == self.side
            && let Some(proven) = self.finder.add(data, pushed)
        {
            return ControlFlow::Break(Some(proven));
        }
        let is_overdue =
            arrival.stamp.moment - self.since > SEARCH_PATIENCE || self.held_bytes > Limits::BUFFERED_FRAME;
        if is_overdue || !self.finder.has_hope() {
            ControlFlow::Break(self.finder.best())
        } else {
            ControlFlow::Continue(())
        }
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        self.held_bytes + self.finder.bytes.len()
    }
}
