//! The keys of one direction, and its place in their sequence.
//!
//! A record opens only under its own number, which is counted and not sent. So after a gap it is worked out, or
//! each number that the missing bytes leave room for is tried, under this key and the next ones.

use super::cipher::{COST_OF_SETUP, Cipher};

/// A record has at least a header, a tag, and in TLS 1.3 the content's type.
pub(super) const SHORTEST_RECORD: u64 = 22;
/// Trials may decrypt this much, and more for each byte that was captured, so that their cost stays linear.
const FIRST_CREDIT: usize = 4 << 20;
const CREDIT_PER_BYTE: usize = 64;
/// Where nothing shows how often the keys were updated, this many sets of keys are tried, the known one included.
pub(super) const GENERATIONS: usize = 4;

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

    /// Makes the keys for a stream whose next record has this number.
    pub(super) fn at(cipher: Cipher, sequence: u64) -> Keys {
        Keys { sequence, ..Keys::new(cipher, None) }
    }

    pub(super) fn version(&self) -> &'static str {
        self.cipher.version()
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
        self.sequence = self.sequence.wrapping_add(1);
        self.missed_bytes = 0;
        self.have_fitted = true;
        Some(opened)
    }

    fn work_out(&mut self, record: &[u8], scratch: &mut Vec<u8>) -> Option<(u8, usize)> {
        let mut number_of = |cipher: &Cipher| cipher.number_of(record, 0..0, &mut 0, scratch);
        let (updates, sequence) = match number_of(&self.cipher) {
            Some(sequence) => (0, sequence),
            None => {
                let upcoming = self.upcoming.as_deref();
                let later = std::iter::successors(upcoming.unwrap_or(&self.cipher).updated(), Cipher::updated);
                let of_upcoming = upcoming.map(&mut number_of);
                let numbers = of_upcoming.into_iter().chain(later.map(|cipher| number_of(&cipher)));
                (1..GENERATIONS).zip(numbers).find_map(|(updates, number)| Some((updates, number?)))?
            }
        };
        for _ in 0..updates {
            self.advance();
        }
        self.sequence = sequence;
        self.cipher.open(sequence, record, scratch)
    }

    fn search(&mut self, record: &[u8], scratch: &mut Vec<u8>) -> Option<(u8, usize)> {
        let cost = 2 * (record.len() + COST_OF_SETUP);
        self.credit = self.credit.checked_sub(8 * cost)?;
        if self.cipher.tells_numbers() {
            return self.work_out(record, scratch);
        }
        let updated = self.cipher.updated();
        for missed in 0..=self.missed_bytes / SHORTEST_RECORD {
            self.credit = self.credit.checked_sub(cost)?;
            if let Some(opened) = self.cipher.open(self.sequence.wrapping_add(missed), record, scratch) {
                self.sequence = self.sequence.wrapping_add(missed);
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
