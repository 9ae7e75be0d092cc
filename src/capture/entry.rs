//! What the readers of the two file formats have in common.

use std::ops::Range;

use crate::model::Timestamp;

/// What a file format found at the start of the unread bytes.
pub(super) enum FileEntry {
    /// The range is relative to those bytes.
    Packet {
        time: Timestamp,
        link: u16,
        wire_len: u32,
        range: Range<usize>,
    },
    Secrets(Range<usize>),
    Snapshot(Range<usize>),
    Nothing,
}

/// Why the unread bytes do not begin with a whole entry.
pub(super) enum EntryError {
    NeedMore,
    Corrupt,
}

/// This size is far above the largest packet that offloading makes, so a greater length means corruption.
pub(super) const LARGEST_RECORD: usize = 16 << 20;
