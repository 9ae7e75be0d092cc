//! A map that forgets what is old.

use std::hash::Hash;

use super::HashMap;

/// A map in two generations, of which the older is dropped whole. So it always has the latest `capacity / 2` entries.
#[derive(Clone, Debug)]
pub(crate) struct Recent<K, V> {
    generations: [HashMap<K, V>; 2],
    capacity: usize,
}

impl<K: Hash + Eq, V> Recent<K, V> {
    pub(crate) fn new(capacity: usize) -> Recent<K, V> {
        Recent { generations: Default::default(), capacity }
    }

    pub(crate) fn insert(&mut self, key: K, value: V) {
        if self.generations[0].len() >= self.capacity / 2 {
            self.generations.swap(0, 1);
            self.generations[0].clear();
        }
        self.generations[0].insert(key, value);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.generations.iter().all(HashMap::is_empty)
    }

    pub(crate) fn remove(&mut self, key: &K) {
        for generation in &mut self.generations {
            generation.remove(key);
        }
    }

    pub(crate) fn take(&mut self, key: &K) -> Option<V> {
        let [newer, older] = self.generations.each_mut().map(|generation| generation.remove(key));
        newer.or(older)
    }

    /// Works as [`Recent::get`], and makes the entry one of the latest again.
    pub(crate) fn renew(&mut self, key: &K) -> Option<&V> {
        if let Some((key, value)) = self.generations[1].remove_entry(key)
            && !self.generations[0].contains_key(&key)
        {
            self.insert(key, value);
        }
        self.generations[0].get(key)
    }

    /// Gives the entries in no order. A key that was inserted again may come twice.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.generations.iter().flatten()
    }

    pub(crate) fn get(&self, key: &K) -> Option<&V> {
        self.generations.iter().find_map(|generation| generation.get(key))
    }
}
