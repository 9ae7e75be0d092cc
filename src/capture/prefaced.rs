//! Puts snapshots before the first packet of a source, as if its file held them.

use std::sync::Arc;

use super::batch::{Batch, Source};
use crate::model::Health;

struct Prefaced {
    source: Box<dyn Source>,
    preface: Batch,
}

pub(crate) fn prefaced(source: Box<dyn Source>, snapshots: &[Arc<[u8]>]) -> Box<dyn Source> {
    if snapshots.is_empty() {
        return source;
    }
    Box::new(Prefaced { source, preface: Batch { snapshots: snapshots.into(), ..Batch::default() } })
}

impl Prefaced {
    fn pass(&mut self, mut batch: Batch) -> Batch {
        // The reader relates a snapshot to the first packet.
        if !batch.packets.is_empty() {
            batch.take_preface(&mut self.preface);
        }
        batch
    }
}

impl Source for Prefaced {
    fn next_batch(&mut self) -> Option<Batch> {
        self.source.next_batch().map(|batch| self.pass(batch))
    }

    fn backlog(&mut self) -> Option<Batch> {
        self.source.backlog().map(|batch| self.pass(batch))
    }

    fn recycle(&mut self, bytes: Vec<u8>) {
        self.source.recycle(bytes);
    }

    fn finish(self: Box<Self>) -> Health {
        self.source.finish()
    }
}
