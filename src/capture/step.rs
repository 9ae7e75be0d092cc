//! What the readers of the two file formats have in common.

use std::ops::Range;

use crate::model::Timestamp;

/// What a file format found at the start of the unread bytes.
pub(super) enum Step {
    /// The range is relative to those bytes.
    Packet {
        time: Timestamp,
        link: u16,
        wire_len: u32,
        range: Range<usize>,
    },
    Secrets(Range<usize>),
    Nothing,
}

pub(super) enum Stop {
    NeedMore,
    Corrupt,
}

/// Far above the largest packet that offloading makes, so a greater length means corruption.
pub(super) const LARGEST_RECORD: usize = 16 << 20;
