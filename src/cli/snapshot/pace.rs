//! How often the broker is asked.

use std::time::{Duration, Instant};

/// On average, this long passes from the start of one snapshot to that of the next, or so many times as long as the
/// last one took.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(5);
const SLOWNESS: u32 = 5;
/// After a quiet time, this many more may follow at once.
const BURST: u32 = 2;
/// One is taken at least this often, which is within the reach of the one before.
const LONGEST_INTERVAL: Duration = Duration::from_secs(10 * 60);
const FIRST_PATIENCE: Duration = Duration::from_secs(10);

/// Why a snapshot would be of use.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    None,
    /// The trace has met something that the last one did not name.
    Unknown,
    /// A new connection is waiting for one.
    Newcomer,
}

pub(super) struct Pace {
    last_began: Instant,
    interval: Duration,
    /// At an even rate, the next one would begin this long after the last one.
    debt: Duration,
    /// Something unknown has to wait this long. That doubles while it goes on, as no snapshot may ever name it.
    patience: Duration,
}

impl Pace {
    pub(super) fn new(now: Instant) -> Pace {
        Pace { last_began: now, interval: SHORTEST_INTERVAL, debt: Duration::ZERO, patience: FIRST_PATIENCE }
    }

    pub(super) fn is_due(&self, need: Need, now: Instant) -> bool {
        let wait = match need {
            Need::None => LONGEST_INTERVAL,
            Need::Unknown => self.patience.max(self.debt),
            Need::Newcomer => self.debt.saturating_sub(BURST * self.interval),
        };
        now - self.last_began >= wait
    }

    pub(super) fn note(&mut self, need: Need, began: Instant, ended: Instant) {
        self.interval = SHORTEST_INTERVAL.max(SLOWNESS * (ended - began));
        self.debt = self.debt.saturating_sub(began - self.last_began) + self.interval;
        self.last_began = began;
        match need {
            Need::None => self.patience = FIRST_PATIENCE,
            Need::Unknown => self.patience = LONGEST_INTERVAL.min(2 * self.patience),
            Need::Newcomer => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Counts the snapshots of one hour, if each takes so many seconds and the need never ends.
    fn in_an_hour(need: Need, seconds: u64) -> usize {
        let start = Instant::now();
        let mut pace = Pace::new(start);
        let (mut now, mut count) = (start, 0);
        while now - start < Duration::from_secs(3600) {
            if pace.is_due(need, now) {
                pace.note(need, now, now + Duration::from_secs(seconds));
                now += Duration::from_secs(seconds);
                count += 1;
            }
            now += Duration::from_millis(100);
        }
        count
    }

    #[test]
    fn the_rate_is_bounded_whatever_the_need() {
        assert_eq!(in_an_hour(Need::Newcomer, 1), 722);
        assert_eq!(in_an_hour(Need::Newcomer, 4), 182);
        assert_eq!(in_an_hour(Need::Unknown, 1), 10);
        assert_eq!(in_an_hour(Need::None, 1), 5);
    }
}
