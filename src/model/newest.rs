//! A bounded map for keys that rise, such as record ids.

use std::collections::BTreeMap;
use std::ops::Deref;

#[derive(Clone, Debug)]
pub(crate) struct Newest<V> {
    entries: BTreeMap<u64, V>,
    capacity: usize,
}

impl<V> Newest<V> {
    pub(crate) fn new(capacity: usize) -> Newest<V> {
        Newest { entries: BTreeMap::new(), capacity }
    }

    /// Adds an entry. If the map is full, the entry with the lowest key makes room and is returned.
    pub(crate) fn insert(&mut self, key: u64, value: V) -> Option<(u64, V)> {
        self.entries.insert(key, value);
        if self.entries.len() > self.capacity { self.entries.pop_first() } else { None }
    }

    pub(crate) fn get_mut(&mut self, key: u64) -> Option<&mut V> {
        self.entries.get_mut(&key)
    }

    pub(crate) fn remove(&mut self, key: u64) -> Option<V> {
        self.entries.remove(&key)
    }
}

impl<V> Deref for Newest<V> {
    type Target = BTreeMap<u64, V>;

    fn deref(&self) -> &BTreeMap<u64, V> {
        &self.entries
    }
}
