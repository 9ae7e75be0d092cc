//! Two moments that only move forward: before the one all has left a queue, and until the other anything may have.
//!
//! A delivery may have left its queue a little before the wire shows it, and the linker looks a little ahead. So each
//! step of a bound keeps the time from which it holds, until no delivery can be older.

use smallvec::SmallVec;

use super::timing::RACE;
use crate::model::Moment;

/// More steps than this are merged, to the safe side.
const MOST_STEPS: usize = 8;

#[derive(Clone, Copy, Debug)]
struct Step {
    from: Moment,
    bound: Moment,
    /// A delivery to this consumer has shown it, so for that consumer's next one it holds at once.
    consumer: Option<u64>,
}

/// What entered the queue before this bound has left it. The first step also shows that no older backlog is left.
#[derive(Debug, Default)]
pub(super) struct Gone {
    /// The first is the latest step that holds for all deliveries to come.
    steps: SmallVec<[Step; 2]>,
}

/// What entered the queue until this bound may have left it unseen.
#[derive(Debug, Default)]
pub(super) struct Doubt {
    settled: Option<Moment>,
    steps: SmallVec<[Step; 1]>,
}

impl Gone {
    /// From the moment `from` on, nothing is left that entered before `bound`.
    #[inline]
    pub(super) fn add(&mut self, bound: Moment, from: Moment, consumer: Option<u64>) {
        let step = Step { from, bound, consumer };
        match &mut self.steps[..] {
            [.., last] if last.bound >= bound && last.from <= from => return,
            [first, second, ..] if second.from < from - 2 * RACE => {
                *first =
                    Step { from: first.from.max(second.from), bound: first.bound.max(second.bound), consumer: None };
                self.steps.remove(1);
            }
            _ => {}
        }
        if self.steps.len() == MOST_STEPS {
            self.steps[MOST_STEPS - 1] = step;
        } else {
            self.steps.push(step);
        }
    }

    /// Says whether some bound has held since before `moment`.
    #[inline]
    pub(super) fn has_begun(&self, moment: Moment) -> bool {
        self.steps.first().is_some_and(|step| step.from <= moment)
    }

    /// Gives the bound for a delivery to this consumer that left no sooner than `moment`.
    pub(super) fn at(&self, moment: Moment, consumer: Option<u64>) -> Option<Moment> {
        let holds = |step: &&Step| step.from <= moment || (consumer.is_some() && step.consumer == consumer);
        self.steps.iter().filter(holds).map(|step| step.bound).max()
    }
}

impl Doubt {
    /// From the moment `from` on, anything that entered until `bound` may have left.
    pub(super) fn add(&mut self, bound: Moment, from: Moment) {
        if self.steps.len() == MOST_STEPS {
            let last = &mut self.steps[MOST_STEPS - 1];
            last.from = last.from.min(from);
            last.bound = last.bound.max(bound);
        } else if self.settled < Some(bound) {
            self.steps.push(Step { from, bound, consumer: None });
        }
    }

    /// Gives the bound for a delivery that had left by `moment`. No earlier moment may be asked for afterwards.
    pub(super) fn at(&mut self, moment: Moment) -> Option<Moment> {
        for step in self.steps.iter().filter(|step| step.from <= moment) {
            self.settled = self.settled.max(Some(step.bound));
        }
        self.steps.retain(|step| step.from > moment);
        self.settled
    }
}
