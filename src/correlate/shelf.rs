//! The publishes of the index by one of their keys.

use super::basis::Basis;
use super::publish::{Publish, Publishes, Serial};
use super::singles::Singles;
use super::twins::Twins;
use crate::model::HashMap;

/// A key is among the twins or among the singles, never both.
pub(super) struct Shelf {
    basis: Basis,
    pub(super) twins: HashMap<u64, Box<Twins>>,
    /// This gives the lower half of each serial.
    pub(super) singles: Singles,
}

impl Shelf {
    pub(super) fn new(basis: Basis) -> Shelf {
        Shelf { basis, twins: HashMap::default(), singles: Singles::new() }
    }

    /// Gives the publish with this key, if it has no twin.
    #[inline]
    pub(super) fn single(&self, key: u64, publishes: &Publishes) -> Option<Serial> {
        Some(publishes.widen(self.singles.get(key, |serial| has_key(publishes, serial, self.basis, key))?))
    }

    /// `weight` is what all twins cost, here and in the other functions.
    #[inline(always)]
    pub(super) fn insert(&mut self, key: u64, serial: Serial, publishes: &Publishes, weight: &mut usize) {
        if !self.twins.contains_key(&key) {
            let is_twin = |other| has_key(publishes, other, self.basis, key);
            let Some(first) = self.singles.insert_or_take_twin(key, serial as u32, is_twin) else { return };
            self.add_twin(key, publishes.widen(first), publishes, weight);
        }
        self.add_twin(key, serial, publishes, weight);
    }

    pub(super) fn add_twin(&mut self, key: u64, serial: Serial, publishes: &Publishes, weight: &mut usize) {
        let Some(publish) = publishes.get(serial) else { return };
        let twins = self.twins.entry(key).or_insert_with(|| Box::new(Twins::new(self.basis)));
        twins.add(serial, publish);
        twins.charge(weight);
    }

    #[inline]
    pub(super) fn forget(&mut self, serial: Serial, oldest: &Publish, weight: &mut usize) {
        let key = oldest.key(self.basis);
        if self.singles.remove(key, serial as u32) {
            return;
        }
        let Some(twins) = self.twins.get_mut(&key) else { return };
        twins.forget(oldest);
        twins.charge(weight);
        if twins.classes.is_empty() {
            self.twins.remove(&key);
            // Every message is looked for here, which is quickest in a small table.
            if self.twins.len() < self.twins.capacity() / 8 {
                self.twins.shrink_to_fit();
            }
        }
    }
}

fn has_key(publishes: &Publishes, serial: u32, basis: Basis, key: u64) -> bool {
    publishes.get(publishes.widen(serial)).is_some_and(|publish| publish.key(basis) == key)
}
