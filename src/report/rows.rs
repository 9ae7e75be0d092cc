//! Bounded containers for reports.

use std::cmp::Reverse;
use std::hash::{BuildHasher, Hash};

use crate::model::HashMap;

pub(super) fn hash(key: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(key)
}

pub(super) trait Row {
    /// Counts the records that a report would lack without this row.
    fn records(&self) -> u64;

    /// A full table keeps the rows that are worth most.
    fn worth(&self) -> u64 {
        self.records()
    }
}

/// Finds a row again, unless it has had to make room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct RowKey(u64);

/// Rows in order of first appearance, found by a hash of their key so that a lookup copies nothing.
///
/// A full table drops the half that is worth least. So a new row always gets in, and has time to prove its worth.
#[derive(Clone)]
pub(super) struct Rows<T> {
    places: HashMap<u64, usize>,
    pub(super) all: Vec<T>,
    capacity: usize,
    /// So many records were in rows that had to make room.
    pub(super) left_out: u64,
}

impl<T: Row> Rows<T> {
    pub(super) fn new(capacity: usize) -> Rows<T> {
        Rows { places: HashMap::default(), all: Vec::new(), capacity, left_out: 0 }
    }

    pub(super) fn find(&mut self, key: impl Hash) -> Option<&mut T> {
        self.get(RowKey(hash(key)))
    }

    pub(super) fn read(&self, key: impl Hash) -> Option<&T> {
        self.all.get(*self.places.get(&hash(key))?)
    }

    pub(super) fn get(&mut self, key: RowKey) -> Option<&mut T> {
        self.all.get_mut(*self.places.get(&key.0)?)
    }

    /// Gives the row's index in `all`, which holds until the table is next full.
    pub(super) fn place(&self, key: RowKey) -> Option<usize> {
        self.places.get(&key.0).copied()
    }

    pub(super) fn is_full(&self) -> bool {
        self.all.len() >= self.capacity
    }

    #[inline]
    pub(super) fn entry(&mut self, key: impl Hash, new: impl FnOnce() -> T) -> (RowKey, &mut T) {
        let hash = hash(key);
        let place = self.places.get(&hash).copied().unwrap_or_else(|| self.add(hash, new()));
        (RowKey(hash), &mut self.all[place])
    }

    #[cold]
    fn add(&mut self, hash: u64, row: T) -> usize {
        if self.is_full() {
            self.make_room();
        }
        self.places.insert(hash, self.all.len());
        self.all.push(row);
        debug_assert_eq!(self.places.len(), self.all.len(), "each row has one key");
        self.all.len() - 1
    }

    /// Drops half of the rows, and gives them. Among those of equal worth, the older go.
    pub(super) fn make_room(&mut self) -> Vec<T> {
        let mut ranked: Vec<usize> = (0..self.all.len()).collect();
        ranked.sort_by_cached_key(|&place| Reverse((self.all[place].worth(), place)));
        let mut goes = vec![true; ranked.len()];
        for &place in &ranked[..ranked.len() / 2] {
            goes[place] = false;
        }
        let dropped = self.remove(&goes);
        self.left_out += dropped.iter().map(Row::records).sum::<u64>();
        dropped
    }

    pub(super) fn take_if(&mut self, is_taken: impl Fn(&T) -> bool) -> Vec<T> {
        self.remove(&self.all.iter().map(is_taken).collect::<Vec<bool>>())
    }

    /// Takes out the rows at whose place `goes` is set.
    fn remove(&mut self, goes: &[bool]) -> Vec<T> {
        let mut removed = Vec::new();
        let mut new_places = Vec::with_capacity(goes.len());
        for (row, &goes) in std::mem::take(&mut self.all).into_iter().zip(goes) {
            new_places.push(self.all.len());
            if goes { removed.push(row) } else { self.all.push(row) }
        }
        self.places.retain(|_, place| !goes[std::mem::replace(place, new_places[*place])]);
        removed
    }
}

/// A thing with its count.
impl<T> Row for (T, u64) {
    fn records(&self) -> u64 {
        self.1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frequent_key_that_comes_late_outlasts_rare_ones_and_nothing_goes_uncounted() {
        let mut rows = Rows::<(u64, u64)>::new(16);
        for rare in 1..1000 {
            rows.entry(rare, || (rare, 0)).1.1 += 1;
            if rare > 500 {
                rows.entry(0_u64, || (0, 0)).1.1 += 1;
            }
        }
        assert_eq!(rows.read(0_u64), Some(&(0, 499)));
        assert!(rows.all.len() <= 16);
        assert_eq!(rows.all.iter().map(Row::records).sum::<u64>() + rows.left_out, 999 + 499);
    }
}
