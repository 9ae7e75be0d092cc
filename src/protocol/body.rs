//! A body on its way past. All of it is hashed and only its start is kept, so a huge message costs no memory.

use twox_hash::XxHash3_128;

/// Up to this size, gathering a body and hashing it at once beats the streaming hasher's set-up.
const GATHERED: u64 = 32 << 10;

const UNKNOWN_SIZE: u64 = u64::MAX;

pub(super) struct Body {
    size: u64,
    pub(super) remaining: u64,
    /// So many more bytes may be kept.
    room: usize,
    digest: Digest,
}

enum Digest {
    Gathering(Vec<u8>),
    Streaming(Box<XxHash3_128>),
    Done(u128),
    /// Some bytes were not captured.
    Spoiled,
}

impl Body {
    pub(super) fn new(size: u64, keep: usize) -> Body {
        let digest = if size <= GATHERED { Digest::Gathering(Vec::new()) } else { Digest::Streaming(Box::default()) };
        Body { size, remaining: size, room: keep, digest }
    }

    /// The body goes on until [`Body::end_after`] is called.
    pub(super) fn of_unknown_size(keep: usize) -> Body {
        Body::new(UNKNOWN_SIZE, keep)
    }

    pub(super) fn end_after(&mut self, remaining: u64) {
        self.size = self.size - self.remaining + remaining;
        self.remaining = remaining;
    }

    pub(super) fn size(&self) -> Option<u64> {
        Some(self.size).filter(|&size| size != UNKNOWN_SIZE)
    }

    pub(super) fn room(&self) -> usize {
        self.room
    }

    /// Hashes the next bytes, and appends to `kept` what there is room for. They must not be more than what remains.
    pub(super) fn add(&mut self, data: &[u8], kept: &mut Vec<u8>) {
        debug_assert!(data.len() as u64 <= self.remaining, "the bytes lie within the body");
        let keep = data.len().min(self.room);
        kept.extend_from_slice(&data[..keep]);
        self.room -= keep;
        self.remaining -= data.len() as u64;
        match &mut self.digest {
            Digest::Gathering(_) if data.len() as u64 == self.size => self.digest = Digest::Done(hash(data)),
            Digest::Gathering(gathered) => {
                gathered.reserve_exact(self.size as usize - gathered.len());
                gathered.extend_from_slice(data);
            }
            Digest::Streaming(hasher) => hasher.write(data),
            Digest::Done(_) | Digest::Spoiled => {}
        }
    }

    /// Skips bytes that were not captured. Nothing after them is kept, as it would read as if it followed the start.
    pub(super) fn lose(&mut self, len: u64) {
        debug_assert!(len <= self.remaining, "the gap lies within the body");
        self.remaining -= len;
        self.room = 0;
        self.digest = Digest::Spoiled;
    }

    /// Returns the body's hash if every byte was seen.
    pub(super) fn hash(&self) -> Option<u128> {
        match &self.digest {
            _ if self.remaining > 0 => None,
            Digest::Gathering(gathered) => Some(hash(gathered)),
            Digest::Streaming(hasher) => Some(hasher.finish_128()),
            Digest::Done(hash) => Some(*hash),
            Digest::Spoiled => None,
        }
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        match &self.digest {
            Digest::Gathering(gathered) if !gathered.is_empty() => self.size as usize,
            _ => 0,
        }
    }
}

pub(super) fn hash(body: &[u8]) -> u128 {
    XxHash3_128::oneshot(body)
}
