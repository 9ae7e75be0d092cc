//! A chunk that is kept for later.

use super::tcp::{Arrival, Chunk, Gap, Side};

pub(crate) struct StoredChunk {
    pub(crate) side: Side,
    pub(crate) arrival: Arrival,
    content: Content,
}

enum Content {
    Bytes { data: Box<[u8]>, pushed: bool },
    Gap(Gap),
}

impl StoredChunk {
    pub(crate) fn new(side: Side, chunk: Chunk<'_>, arrival: &Arrival) -> StoredChunk {
        let content = match chunk {
            Chunk::Bytes { data, pushed } => Content::Bytes { data: data.into(), pushed },
            Chunk::Gap(gap) => Content::Gap(gap),
        };
        StoredChunk { side, arrival: *arrival, content }
    }

    pub(crate) fn chunk(&self) -> Chunk<'_> {
        match &self.content {
            Content::Bytes { data, pushed } => Chunk::Bytes { data, pushed: *pushed },
            Content::Gap(gap) => Chunk::Gap(*gap),
        }
    }

    pub(crate) fn weight(&self) -> usize {
        match &self.content {
            Content::Bytes { data, .. } => size_of::<StoredChunk>() + data.len(),
            Content::Gap(_) => size_of::<StoredChunk>(),
        }
    }
}
