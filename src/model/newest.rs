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

    /// When it is full, the entry with the lowest key makes room and is given back.
    pub(crate) fn insert(&mut self, key: u64, value: V) -> Option<(u64, V)> {
        self.entries.insert(key, value);
        (self.entries.len() > self.capacity).then(|| self.entries.pop_first())?
    }

    pub(crate) fn remove(&mut self, key: u64) -> Option<V> {
        self.entries.remove(&key)
    }

    pub(crate) fn take_all(&mut self) -> impl Iterator<Item = V> + use<V> {
        std::mem::take(&mut self.entries).into_values()
    }
}

impl<V> Deref for Newest<V> {
    type Target = BTreeMap<u64, V>;

    fn deref(&self) -> &BTreeMap<u64, V> {
        &self.entries
    }
}
