//! Limits what compressed traffic may unpack to, as a few packets could stand for millions of messages.

/// Each byte on the wire pays for one frame, or for this many unpacked bytes.
const BYTES_FOR_A_BYTE: usize = 512;
const FIRST_CREDIT: i64 = 4 << 10;
const MOST_CREDIT: i64 = 128 << 10;

/// One connection's account.
pub(super) struct Allowance {
    credit: i64,
}

impl Default for Allowance {
    fn default() -> Allowance {
        Allowance { credit: FIRST_CREDIT }
    }
}

impl Allowance {
    pub(super) fn earn(&mut self, wire_bytes: usize) {
        self.credit = MOST_CREDIT.min(self.credit + wire_bytes as i64);
    }

    pub(super) fn covers(&self, frames: usize, bytes: usize) -> bool {
        self.credit >= (frames + bytes / BYTES_FOR_A_BYTE) as i64
    }

    pub(super) fn spend(&mut self, frames: usize, bytes: usize) {
        self.credit -= (frames + bytes / BYTES_FOR_A_BYTE) as i64;
    }
}
