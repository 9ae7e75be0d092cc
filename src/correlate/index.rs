//! The recent publishes, by fingerprint and by body. The oldest are forgotten when it is full.

use super::basis::Basis;
use super::keys::Keys;
use super::publish::{Publish, Publishes, Serial};
use super::routings::Routings;
use super::shelf::Shelf;
use super::twins::{PUBLISH_BYTES, Twins};
use crate::model::{Moment, PREFETCH_DISTANCE, prefetch};

pub(super) struct Index {
    pub(super) publishes: Publishes,
    /// These are indexed by [`Basis`].
    pub(super) shelves: [Shelf; 2],
    /// The shelf of bodies is filled only once a delivery needs it.
    has_bodies: bool,
    /// What all twins cost beyond their publishes, counted in publishes.
    pub(super) weight_of_twins: usize,
    routings: Routings,
    pub(super) keys: Keys,
    capacity: usize,
    /// All forgotten publishes had been sent by then.
    pub(super) forgotten_until: Option<Moment>,
}

impl Index {
    pub(super) fn new(capacity: usize) -> Index {
        Index {
            publishes: Publishes::new(capacity),
            shelves: [Basis::Fingerprint, Basis::Body].map(Shelf::new),
            has_bodies: false,
            weight_of_twins: 0,
            routings: Routings::default(),
            keys: Keys::new(),
            capacity: capacity.min(1 << 31),
            forgotten_until: None,
        }
    }

    /// Makes sure that publishes can be found on this basis.
    #[inline]
    pub(super) fn prepare(&mut self, basis: Basis) {
        if basis == Basis::Body && !self.has_bodies {
            self.shelve_bodies();
        }
    }

    #[cold]
    fn shelve_bodies(&mut self) {
        self.has_bodies = true;
        for serial in self.publishes.first()..self.publishes.next_serial() {
            let Some(key) = self.publishes.get(serial).map(|publish| publish.key(Basis::Body)) else { continue };
            self.shelves[Basis::Body as usize].insert(key, serial, &self.publishes, &mut self.weight_of_twins);
        }
    }

    /// Gives the publish with this key, if it has no twin.
    #[inline]
    pub(super) fn single(&self, basis: Basis, key: u64) -> Option<Serial> {
        self.shelves[basis as usize].single(key, &self.publishes)
    }

    #[inline]
    pub(super) fn twins(&mut self, basis: Basis, key: u64) -> Option<&mut Twins> {
        self.shelves[basis as usize].twins.get_mut(&key).map(|twins| &mut **twins)
    }

    pub(super) fn has_twins(&self) -> bool {
        self.shelves.iter().any(|shelf| !shelf.twins.is_empty())
    }

    pub(super) fn knows(&self, basis: Basis, key: u64) -> bool {
        self.shelves[basis as usize].twins.contains_key(&key) || self.single(basis, key).is_some()
    }

    pub(super) fn prefetch_entry(&self, basis: Basis, key: u64) {
        self.shelves[basis as usize].singles.prefetch(key);
    }

    /// This helps most some time after [`Index::prefetch_entry`].
    pub(super) fn prefetch_publish(&self, basis: Basis, key: u64) {
        let likely = self.shelves[basis as usize].singles.get(key, |_| true).map(|serial| self.publishes.widen(serial));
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
        let [fingerprint, body] = [Basis::Fingerprint, Basis::Body].map(|basis| publish.key(basis));
        let serial = self.publishes.next_serial();
        self.publishes.push(publish);
        let [by_fingerprint, by_body] = &mut self.shelves;
        by_fingerprint.insert(fingerprint, serial, &self.publishes, &mut self.weight_of_twins);
        if self.has_bodies {
            by_body.insert(body, serial, &self.publishes, &mut self.weight_of_twins);
        }
    }

    /// Starts to follow a single publish as closely as twins are, since it may get one.
    pub(super) fn follow(&mut self, basis: Basis, key: u64, serial: Serial) {
        let shelf = &mut self.shelves[basis as usize];
        if shelf.singles.remove(key, serial as u32) {
            shelf.add_twin(key, serial, &self.publishes, &mut self.weight_of_twins);
        }
    }

    fn forget_oldest(&mut self) {
        let serial = self.publishes.first();
        let Some(oldest) = self.publishes.pop_oldest() else { return };
        self.routings.remove(&oldest);
        self.forgotten_until = self.forgotten_until.max(Some(oldest.earliest));
        if let Some(later) = self.publishes.get(serial + 2 * PREFETCH_DISTANCE as u64) {
            prefetch(later);
        }
        if let Some(soon) = self.publishes.get(serial + PREFETCH_DISTANCE as u64) {
            self.prefetch_entry(Basis::Fingerprint, soon.key(Basis::Fingerprint));
        }
        let [by_fingerprint, by_body] = &mut self.shelves;
        by_fingerprint.forget(serial, &oldest, &mut self.weight_of_twins);
        if self.has_bodies {
            by_body.forget(serial, &oldest, &mut self.weight_of_twins);
        }
    }
}
