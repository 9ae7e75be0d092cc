//! Bounded containers for reports.

use std::hash::{BuildHasher, Hash};

use crate::model::HashMap;

pub(super) fn hash(key: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(key)
}

/// Rows in order of first appearance, found by a hash of their key so that a lookup copies nothing.
pub(super) struct Rows<T> {
    places: HashMap<u64, usize>,
    pub(super) all: Vec<T>,
    capacity: usize,
    /// So many records found no room.
    pub(super) left_out: u64,
}

impl<T> Rows<T> {
    pub(super) fn new(capacity: usize) -> Rows<T> {
        Rows { places: HashMap::default(), all: Vec::new(), capacity, left_out: 0 }
    }

    pub(super) fn find(&mut self, key: impl Hash) -> Option<&mut T> {
        self.all.get_mut(*self.places.get(&hash(key))?)
    }

    pub(super) fn entry(&mut self, key: impl Hash, new: impl FnOnce() -> T) -> Option<(usize, &mut T)> {
        let hash = hash(key);
        let place = match self.places.get(&hash) {
            Some(&place) => place,
            None if self.all.len() == self.capacity => {
                self.left_out += 1;
                return None;
            }
            None => {
                let place = self.all.len();
                self.all.push(new());
                self.places.insert(hash, place);
                debug_assert_eq!(self.places.len(), self.all.len(), "each row has one key");
                place
            }
        };
        Some((place, &mut self.all[place]))
    }
}
