//! The keys of one direction, and its place in their sequence.
//!
//! A record opens only under its own number, which is counted and not sent. So after a gap, each number that
//! the missing bytes leave room for is tried, under this key and the next.

use super::cipher::Cipher;

/// A record has at least a header, a tag, and in TLS 1.3 the content's type.
const SHORTEST_RECORD: u64 = 22;
/// Trials may decrypt this much, and more for each byte that was captured, so that their cost stays linear.
const FIRST_CREDIT: usize = 4 << 20;
const CREDIT_PER_BYTE: usize = 64;
const COST_OF_SETUP: usize = 256;

pub(super) struct Keys {
    cipher: Box<Cipher>,
    /// During the handshake of TLS 1.3, this cipher waits for the traffic after it.
    upcoming: Option<Box<Cipher>>,
    sequence: u64,
    /// This many bytes were missed since the last record that was opened.
    missed_bytes: u64,
    credit: usize,
    pub(super) have_fitted: bool,
}

impl Keys {
    pub(super) fn new(cipher: Cipher, upcoming: Option<Cipher>) -> Keys {
        Keys {
            cipher: Box::new(cipher),
            upcoming: upcoming.map(Box::new),
            sequence: 0,
            missed_bytes: 0,
            credit: FIRST_CREDIT,
            have_fitted: false,
        }
    }

    pub(super) fn are_for_handshake(&self) -> bool {
        self.upcoming.is_some()
    }

    pub(super) fn advance(&mut self) {
        if let Some(next) = self.upcoming.take().or_else(|| self.cipher.updated().map(Box::new)) {
            self.cipher = next;
            self.sequence = 0;
        }
    }

    pub(super) fn miss(&mut self, bytes: u64) {
        self.missed_bytes = self.missed_bytes.saturating_add(bytes);
    }

    pub(super) fn earn(&mut self, captured_bytes: usize) {
        self.credit = self.credit.saturating_add(captured_bytes * CREDIT_PER_BYTE);
    }

    /// Opens the next record as [`Cipher::open`] does. After a gap it searches for the record's number.
    pub(super) fn open(&mut self, record: &[u8], scratch: &mut Vec<u8>) -> Option<(u8, usize)> {
        let opened = match self.missed_bytes {
            0 => self.cipher.open(self.sequence, record, scratch)?,
            _ => self.search(record, scratch)?,
        };
        self.sequence += 1;
        self.missed_bytes = 0;
        self.have_fitted = true;
        Some(opened)
    }

    fn search(&mut self, record: &[u8], scratch: &mut Vec<u8>) -> Option<(u8, usize)> {
        let cost = 2 * (record.len() + COST_OF_SETUP);
        self.credit = self.credit.checked_sub(8 * cost)?;
        let updated = self.cipher.updated();
        for missed in 0..=self.missed_bytes / SHORTEST_RECORD {
            self.credit = self.credit.checked_sub(cost)?;
            if let Some(opened) = self.cipher.open(self.sequence + missed, record, scratch) {
                self.sequence += missed;
                return Some(opened);
            }
            let next = self.upcoming.as_deref().or(updated.as_ref());
            if let Some(opened) = next.and_then(|next| next.open(missed, record, scratch)) {
                self.advance();
                self.sequence = missed;
                return Some(opened);
            }
        }
        None
    }
}
