//! Unsettled messages by their rising tags. A tag is found by its offset, and a range is a prefix.

use std::collections::VecDeque;

pub(crate) struct Ledger<T> {
    /// Settled entries stay as holes until they reach the front, or outnumber the rest.
    entries: VecDeque<(u64, Option<T>)>,
    len: usize,
}

impl<T> Default for Ledger<T> {
    fn default() -> Ledger<T> {
        Ledger { entries: VecDeque::new(), len: 0 }
    }
}

impl<T> Ledger<T> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Adds an entry, and gives back the one that had its tag before.
    pub(crate) fn insert(&mut self, tag: u64, entry: T) -> Option<T> {
        self.len += 1;
        if self.entries.back().is_none_or(|&(last, _)| last < tag) {
            self.entries.push_back((tag, Some(entry)));
            return None;
        }
        let place = self.place(tag);
        if self.entries[place].0 != tag {
            self.entries.insert(place, (tag, None));
        }
        let replaced = self.entries[place].1.replace(entry);
        if replaced.is_some() {
            self.len -= 1;
        }
        replaced
    }

    /// Gives the index of the first entry with this tag or a higher one.
    #[inline]
    fn place(&self, tag: u64) -> usize {
        let offset = self.entries.front().map_or(0, |&(first, _)| tag.saturating_sub(first)) as usize;
        match self.entries.get(offset) {
            Some(&(found, _)) if found == tag || offset == 0 => offset,
            // Where tags have gaps, the one that is sought is mostly among the oldest.
            _ => (self.entries.iter().take(4).position(|&(other, _)| other >= tag))
                .unwrap_or_else(|| self.entries.partition_point(|&(other, _)| other < tag)),
        }
    }

    pub(crate) fn contains(&self, tag: u64) -> bool {
        self.entries.get(self.place(tag)).is_some_and(|(found, entry)| *found == tag && entry.is_some())
    }

    pub(crate) fn take(&mut self, tag: u64) -> Option<T> {
        let place = self.place(tag);
        let entry = self.entries.get_mut(place).filter(|(found, _)| *found == tag)?.1.take()?;
        self.len -= 1;
        while self.entries.front().is_some_and(|(_, entry)| entry.is_none()) {
            self.entries.pop_front();
        }
        if self.entries.len() > 2 * self.len + 32 {
            self.entries.retain(|(_, entry)| entry.is_some());
        }
        Some(entry)
    }

    pub(crate) fn first(&self) -> Option<(u64, &T)> {
        self.onward(0).next()
    }

    /// Takes the oldest entry, if its tag is at most `limit`.
    pub(crate) fn take_first(&mut self, limit: u64) -> Option<(u64, T)> {
        debug_assert!(self.entries.front().is_none_or(|(_, entry)| entry.is_some()), "no hole stays at the front");
        let tag = self.entries.front().map(|&(tag, _)| tag).filter(|&tag| tag <= limit)?;
        Some((tag, self.take(tag)?))
    }

    /// Takes the oldest entry whose tag is from `first` to `last`.
    pub(crate) fn take_within(&mut self, first: u64, last: u64) -> Option<(u64, T)> {
        let (tag, _) = self.onward(first).next().filter(|&(tag, _)| tag <= last)?;
        Some((tag, self.take(tag)?))
    }

    pub(crate) fn onward(&self, tag: u64) -> impl Iterator<Item = (u64, &T)> {
        self.entries.range(self.place(tag)..).filter_map(|(tag, entry)| Some((*tag, entry.as_ref()?)))
    }

    pub(crate) fn onward_mut(&mut self, tag: u64) -> impl Iterator<Item = (u64, &mut T)> {
        let place = self.place(tag);
        self.entries.range_mut(place..).filter_map(|(tag, entry)| Some((*tag, entry.as_mut()?)))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::model::seeded(64))]
        #[test]
        fn behaves_like_a_sorted_map(steps in prop::collection::vec((0..4u8, 0..120u64), 0..400)) {
            let (mut ledger, mut map) = (Ledger::default(), BTreeMap::new());
            for (value, (step, tag)) in steps.into_iter().enumerate() {
                match step {
                    0 | 1 => prop_assert_eq!(ledger.insert(tag, value), map.insert(tag, value)),
                    2 => prop_assert_eq!(ledger.take(tag), map.remove(&tag)),
                    _ => {
                        let first = map.first_entry().filter(|first| *first.key() <= tag);
                        prop_assert_eq!(ledger.take_first(tag), first.map(|first| first.remove_entry()));
                    }
                }
                prop_assert_eq!((ledger.len(), ledger.contains(tag)), (map.len(), map.contains_key(&tag)));
                prop_assert!(ledger.onward(tag).eq(map.range(tag..).map(|(tag, value)| (*tag, value))));
            }
        }
    }
}
