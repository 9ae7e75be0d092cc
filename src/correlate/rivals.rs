//! Deliveries of identical messages that may have left their queue in another order than the wire shows.

use std::collections::VecDeque;

use super::timing::{RACE, STRAGGLING};
use crate::model::{Id, Moment, Nanos};

/// This many neighbours are compared one by one. All beyond them that are close enough count as rivals.
const MOST_COMPARED: usize = 32;

/// When a delivery left its queue, and to whom.
#[derive(Clone, Copy, Debug)]
pub(super) struct Leaving {
    pub(super) earliest: Moment,
    pub(super) seen: Moment,
    /// The deliveries of one consumer keep their order, and so do the gets of one channel.
    pub(super) consumer: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Rivals {
    pub(super) earlier: usize,
    pub(super) later: usize,
    /// Neither the delivery nor any that is still to be linked left before this.
    pub(super) horizon: Moment,
}

/// One queue's deliveries of one fingerprint: the latest that are linked, and those that wait for their turn.
#[derive(Default)]
pub(super) struct Traffic {
    /// Each has the id of its record, and the number of its run of deliveries to one consumer.
    deliveries: VecDeque<(Id, Leaving, u64)>,
    /// This many at the front have been linked.
    linked: usize,
}

impl Traffic {
    pub(super) fn is_idle(&self, now: Moment) -> bool {
        self.linked == self.deliveries.len()
            && self.deliveries.back().is_none_or(|(_, last, _)| last.seen < now - 4 * STRAGGLING)
    }

    /// Notes a delivery ahead of its turn.
    pub(super) fn announce(&mut self, id: Id, mut leaving: Leaving) {
        let mut run = 0;
        if let Some((_, last, last_run)) = self.deliveries.back() {
            leaving.seen = leaving.seen.max(last.seen);
            run = last_run + u64::from(last.consumer != leaving.consumer);
        }
        self.deliveries.push_back((id, leaving, run));
    }

    /// Gives the rivals of the delivery whose turn it is. Clocks may be `blur` apart.
    pub(super) fn rivals(&mut self, id: Id, own: Leaving, blur: Nanos) -> Rivals {
        while self.deliveries.get(self.linked).is_some_and(|&(other, ..)| other <= id) {
            self.linked += 1;
        }
        let reach = RACE + 2 * blur;
        while self.linked > 0 && self.deliveries[0].1.seen < own.seen - 2 * reach {
            self.deliveries.pop_front();
            self.linked -= 1;
        }
        let mut rivals = Rivals { earlier: 0, later: 0, horizon: own.earliest };
        let has_one_consumer = match (self.deliveries.front(), self.deliveries.back()) {
            (Some((_, first, first_run)), Some((.., last_run))) => {
                first_run == last_run && first.consumer == own.consumer
            }
            _ => true,
        };
        if has_one_consumer {
            return rivals;
        }

        let end = self.deliveries.partition_point(|(_, other, _)| other.seen <= own.seen + reach).max(self.linked);
        let compared = end.min(self.linked + MOST_COMPARED);
        for (_, other, _) in self.deliveries.range(self.linked..compared) {
            if other.consumer != own.consumer && other.earliest <= own.seen + blur {
                rivals.later += 1;
                rivals.horizon = rivals.horizon.min(other.earliest);
            }
        }
        if end > compared {
            rivals.later += end - compared;
            rivals.horizon = own.seen - reach;
        }

        let start =
            self.deliveries.partition_point(|(_, other, _)| other.seen + blur < rivals.horizon).min(self.linked);
        let compared = start.max(self.linked.saturating_sub(MOST_COMPARED));
        let is_rival = |&&(other_id, other, _): &&(Id, Leaving, u64)| {
            other_id != id && (rivals.later > 0 || other.consumer != own.consumer)
        };
        rivals.earlier = compared - start + self.deliveries.range(compared..self.linked).filter(is_rival).count();
        rivals
    }
}
