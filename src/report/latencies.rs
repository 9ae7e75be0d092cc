//! Percentiles of durations, in bounded memory.

use smallvec::SmallVec;

use crate::export::words::duration;
use crate::model::Nanos;

/// Each doubling of the duration has this many classes, which makes a class at most 1.6% wide.
const CLASSES: usize = 64;
/// So many durations are gathered before they are sorted in, so that the cache misses overlap. Most rows never get that
/// many.
const GATHERED: usize = 256;

/// A class of the histogram. It is known by its longest duration, so that a percentile is a real one.
#[derive(Clone, Copy, Debug, Default)]
struct Class {
    longest: Nanos,
    count: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Latencies {
    gathered: SmallVec<[Nanos; 2]>,
    by_doubling: Vec<Option<Box<[Class; CLASSES]>>>,
    pub(super) len: u64,
}

impl Latencies {
    pub(super) fn add(&mut self, nanos: Nanos) {
        self.len += 1;
        self.gathered.push(nanos.max(0));
        if self.gathered.len() == GATHERED {
            for place in 0..GATHERED {
                self.add_class(Class { longest: self.gathered[place], count: 1 });
            }
            self.gathered.clear();
        }
    }

    pub(super) fn absorb(&mut self, other: &Latencies) {
        self.len += other.len;
        for class in other.classes() {
            self.add_class(class);
        }
    }

    fn add_class(&mut self, Class { longest, count }: Class) {
        let doubling = (Nanos::BITS - longest.leading_zeros()).saturating_sub(CLASSES.ilog2()) as usize;
        if doubling >= self.by_doubling.len() {
            self.by_doubling.resize(doubling + 1, None);
        }
        let classes = self.by_doubling[doubling].get_or_insert_with(|| Box::new([Class::default(); CLASSES]));
        let class = &mut classes[(longest >> doubling.saturating_sub(1)) as usize % CLASSES];
        *class = Class { longest: class.longest.max(longest), count: class.count + count };
    }

    fn classes(&self) -> impl Iterator<Item = Class> {
        let many = self.by_doubling.iter().flatten().flat_map(|classes| **classes).filter(|class| class.count > 0);
        self.gathered.iter().map(|&longest| Class { longest, count: 1 }).chain(many)
    }

    pub(super) fn percentile(&self, percent: u64) -> Option<Nanos> {
        let mut classes: Vec<Class> = self.classes().collect();
        classes.sort_unstable_by_key(|class| class.longest);
        debug_assert_eq!(classes.iter().map(|class| class.count).sum::<u64>(), self.len, "each duration is in a class");
        let rank = (self.len * percent).div_ceil(100);
        let mut seen = 0;
        for class in classes {
            seen += class.count;
            if seen >= rank {
                return Some(class.longest);
            }
        }
        None
    }

    pub(super) fn micros(&self, percent: u64) -> Option<i64> {
        self.percentile(percent).map(|nanos| nanos / 1000)
    }

    pub(super) fn shown(&self, percent: u64) -> String {
        self.percentile(percent).map_or("-".into(), duration)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::model::seeded(64))]

        #[test]
        fn a_percentile_is_a_real_duration_just_above_the_true_one(
            mut all in prop::collection::vec(0..100_000i64, 1..3000),
            percent in 1..=100u64,
        ) {
            let mut latencies = Latencies::default();
            for &nanos in &all {
                latencies.add(nanos);
            }
            all.sort_unstable();
            let found = latencies.percentile(percent).unwrap();
            let exact = all[(all.len() * percent as usize).div_ceil(100) - 1];
            prop_assert!(all.contains(&found) && (exact..=exact + exact / 64).contains(&found), "{found} for {exact}");
        }
    }
}
