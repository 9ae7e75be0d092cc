//! The recent publishes, by fingerprint. The oldest are forgotten when it is full.

use super::publish::{Publish, Publishes, Serial};
use super::routings::Routings;
use super::singles::Singles;
use super::twins::{PUBLISH_BYTES, Twins};
use crate::model::{HashMap, Moment, PREFETCH_DISTANCE, prefetch};

/// A fingerprint is found by its first half, and is among the twins or among the singles, never both.
pub(super) struct Index {
    pub(super) publishes: Publishes,
    pub(super) twins: HashMap<u64, Box<Twins>>,
    /// This gives the lower half of each serial.
    singles: Singles,
    /// What all twins cost beyond their publishes, counted in publishes.
    pub(super) weight_of_twins: usize,
    routings: Routings,
    capacity: usize,
    /// All forgotten publishes had been sent by then.
    pub(super) forgotten_until: Option<Moment>,
}

impl Index {
    pub(super) fn new(capacity: usize) -> Index {
        Index {
            publishes: Publishes::new(capacity),
            twins: HashMap::default(),
            singles: Singles::new(),
            weight_of_twins: 0,
            routings: Routings::default(),
            capacity: capacity.min(1 << 31),
            forgotten_until: None,
        }
    }

    /// Gives the publish with this fingerprint, if it has no twin.
    pub(super) fn single(&self, key: u64) -> Option<Serial> {
        let serial = self.singles.get(key, |serial| has_key(&self.publishes, serial, key))?;
        Some(self.publishes.widen(serial))
    }

    pub(super) fn knows(&self, key: u64) -> bool {
        self.twins.contains_key(&key) || self.single(key).is_some()
    }

    pub(super) fn prefetch_entry(&self, key: u64) {
        self.singles.prefetch(key);
    }

    /// This helps most some time after [`Index::prefetch_entry`].
    pub(super) fn prefetch_publish(&self, key: u64) {
        let likely = self.singles.get(key, |_| true).map(|serial| self.publishes.widen(serial));
        if let Some(publish) = likely.and_then(|serial| self.publishes.get(serial)) {
            prefetch(publish);
        }
    }

    pub(super) fn insert(&mut self, publish: Publish) {
        self.routings.add(&publish);
        while self.publishes.len() + self.weight_of_twins + self.routings.bytes / PUBLISH_BYTES >= self.capacity
            && self.publishes.len() > 0
        {
            self.forget_oldest();
        }
        let key = publish.fingerprint.key();
        let serial = self.publishes.next_serial();
        self.publishes.push(publish);
        if !self.twins.contains_key(&key) {
            let is_twin = |other| has_key(&self.publishes, other, key);
            let Some(first) = self.singles.insert_or_take_twin(key, serial as u32, is_twin) else { return };
            self.add_twin(key, self.publishes.widen(first));
        }
        self.add_twin(key, serial);
    }

    /// Starts to follow a single publish as closely as twins are, since it may get one.
    pub(super) fn follow(&mut self, key: u64, serial: Serial) {
        if self.singles.remove(key, serial as u32) {
            self.add_twin(key, serial);
        }
    }

    fn add_twin(&mut self, key: u64, serial: Serial) {
        let Some(publish) = self.publishes.get(serial) else { return };
        let twins = self.twins.entry(key).or_default();
        twins.add(serial, publish);
        twins.charge(&mut self.weight_of_twins);
    }

    fn forget_oldest(&mut self) {
        let serial = self.publishes.first();
        let Some(oldest) = self.publishes.pop_oldest() else { return };
        self.routings.remove(&oldest);
        let key = oldest.fingerprint.key();
        self.forgotten_until = self.forgotten_until.max(Some(oldest.earliest));
        if let Some(later) = self.publishes.get(serial + 2 * PREFETCH_DISTANCE as u64) {
            prefetch(later);
        }
        if let Some(soon) = self.publishes.get(serial + PREFETCH_DISTANCE as u64) {
            self.prefetch_entry(soon.fingerprint.key());
        }
        if self.singles.remove(key, serial as u32) {
            return;
        }
        let Some(twins) = self.twins.get_mut(&key) else { return };
        twins.forget(&oldest);
        twins.charge(&mut self.weight_of_twins);
        if twins.classes.is_empty() {
            self.twins.remove(&key);
            // Every message is looked for here, which is quickest in a small table.
            if self.twins.len() < self.twins.capacity() / 8 {
                self.twins.shrink_to_fit();
            }
        }
    }
}

fn has_key(publishes: &Publishes, serial: u32, key: u64) -> bool {
    publishes.get(publishes.widen(serial)).is_some_and(|publish| publish.fingerprint.key() == key)
}
