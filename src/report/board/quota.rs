//! Limits the journeys that `top` begins on an interface. Keeping every one would take half as much CPU time again.

use crate::model::{HashMap, Message, Moment, Record, SECOND};
use crate::report::rows::hash;

pub(in crate::report) const JOURNEYS_A_SECOND: u32 = 100;
/// Beyond this many flows, a second ends early.
const MOST_FLOWS: usize = 10_000;

#[derive(Default)]
pub(super) struct Quota {
    since: Moment,
    counts: HashMap<u64, u32>,
}

impl Quota {
    /// Failures and what passes the filters are counted apart, so that a few of them are not crowded out.
    pub(super) fn admits(&mut self, record: &Record, message: &Message) -> bool {
        let queue = message.queue.as_ref().or_else(|| message.routing.as_ref()?.queues.first());
        let flow = (record.client.connection, message.exchange(), queue);
        self.count(hash((flow, record.selected, message.outcome.is_failure())), record.stamp.moment)
    }

    fn count(&mut self, flow: u64, now: Moment) -> bool {
        if now - self.since >= SECOND || self.counts.len() > MOST_FLOWS {
            self.since = now;
            self.counts.clear();
        }
        let count = self.counts.entry(flow).or_default();
        *count = count.saturating_add(1);
        *count <= JOURNEYS_A_SECOND
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_flow_has_its_own_quota_in_each_second() {
        let mut quota = Quota::default();
        let start = Moment::default();
        assert_eq!((0..500).filter(|_| quota.count(1, start)).count(), 100);
        assert!(quota.count(2, start));
        assert!(!quota.count(1, start + (SECOND - 1)));
        assert!(quota.count(1, start + SECOND));
    }
}
