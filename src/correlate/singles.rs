//! A hash table for the publishes that have no twin. It is larger than the processor's cache, and unlike the
//! usual ones can fetch an entry ahead of its use. With hashbrown, a large capture takes 2 to 6% longer.

use std::hash::BuildHasher;

use crate::model::prefetch;

/// A short hash of a fingerprint. Several may share one, so the caller checks what it finds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Tag(u32);

const VACANT: Tag = Tag(0);
const FIRST_SLOTS: usize = 1 << 10;

/// Open addressing: an entry is in its home slot or in a later one, with no vacancy between the two.
pub(super) struct Singles {
    /// A power of two of them.
    slots: Vec<(Tag, u32)>,
    len: usize,
    /// Seeded, since anyone who publishes can choose fingerprints.
    hasher: foldhash::quality::RandomState,
}

impl Singles {
    pub(super) fn new() -> Singles {
        Singles { slots: vec![(VACANT, 0); FIRST_SLOTS], len: 0, hasher: Default::default() }
    }

    fn tag(&self, key: u64) -> Tag {
        Tag((self.hasher.hash_one(key) as u32).max(1))
    }

    fn wrap(&self, place: usize) -> usize {
        place & (self.slots.len() - 1)
    }

    /// The slot of the entry that `is_wanted` accepts, or else the first vacant one.
    #[inline(always)]
    fn search(&self, tag: Tag, is_wanted: impl Fn(u32) -> bool) -> Result<usize, usize> {
        let mut place = self.wrap(tag.0 as usize);
        loop {
            match self.slots[place] {
                (VACANT, _) => return Err(place),
                (own, value) if own == tag && is_wanted(value) => return Ok(place),
                _ => place = self.wrap(place + 1),
            }
        }
    }

    pub(super) fn prefetch(&self, key: u64) {
        prefetch(&self.slots[self.wrap(self.tag(key).0 as usize)]);
    }

    pub(super) fn get(&self, key: u64, is_wanted: impl Fn(u32) -> bool) -> Option<u32> {
        self.search(self.tag(key), is_wanted).ok().map(|place| self.slots[place].1)
    }

    /// If the key has an entry already, neither is single any more: that one is taken out and given back.
    pub(super) fn insert_or_take_twin(&mut self, key: u64, value: u32, is_wanted: impl Fn(u32) -> bool) -> Option<u32> {
        let tag = self.tag(key);
        match self.search(tag, is_wanted) {
            Ok(place) => return Some(self.vacate(place)),
            Err(vacant) => self.slots[vacant] = (tag, value),
        }
        self.len += 1;
        if self.len > self.slots.len() / 4 * 3 {
            self.grow();
        }
        None
    }

    pub(super) fn remove(&mut self, key: u64, value: u32) -> bool {
        self.search(self.tag(key), |own| own == value).map(|place| self.vacate(place)).is_ok()
    }

    /// Later entries move up into the hole, unless that would take them before their home.
    fn vacate(&mut self, mut hole: usize) -> u32 {
        let (value, mut place) = (self.slots[hole].1, self.wrap(hole + 1));
        while self.slots[place].0 != VACANT {
            let distance_from = |earlier: usize| self.wrap(place.wrapping_sub(earlier));
            if distance_from(self.slots[place].0.0 as usize) >= distance_from(hole) {
                self.slots[hole] = self.slots[place];
                hole = place;
            }
            place = self.wrap(place + 1);
        }
        self.slots[hole].0 = VACANT;
        self.len -= 1;
        value
    }

    fn grow(&mut self) {
        let wider = vec![(VACANT, 0); 2 * self.slots.len()];
        for entry in std::mem::replace(&mut self.slots, wider).into_iter().filter(|&(tag, _)| tag != VACANT) {
            let (Ok(place) | Err(place)) = self.search(entry.0, |_| false);
            self.slots[place] = entry;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::model::seeded(16))]
        /// Three values share each key, as fingerprints may share a tag.
        #[test]
        fn behaves_like_a_set(steps in prop::collection::vec((0..4u8, 0..3000u32), 0..6000)) {
            let (mut singles, mut set) = (Singles::new(), BTreeSet::new());
            let key = |value: u32| u64::from(value / 3);
            for (step, value) in steps {
                if step == 0 {
                    prop_assert_eq!(singles.remove(key(value), value), set.remove(&value));
                } else {
                    let taken = set.take(&value);
                    set.extend(taken.is_none().then_some(value));
                    prop_assert_eq!(singles.insert_or_take_twin(key(value), value, |own| own == value), taken);
                }
            }
            let found = (0..3000).filter_map(|value| singles.get(key(value), |own| own == value));
            prop_assert!(found.eq(set));
        }
    }
}
