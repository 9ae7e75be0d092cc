//! When the next message of a replay is due.

use std::time::{Duration, Instant};

use crate::model::Moment;

/// A replay that has fallen further behind than this does not hurry to catch up.
const MOST_LAG: Duration = Duration::from_millis(100);
/// No run lasts this long, and any instant can have it added.
const LONGEST_PAUSE: Duration = Duration::from_secs(1 << 32);

pub(super) struct Pace {
    pub(super) rate: Option<f64>,
    pub(super) speed: Option<f64>,
    /// The latest message was due then, and was captured at this moment.
    pub(super) latest: Option<(Instant, Moment)>,
}

impl Pace {
    pub(super) fn due(&mut self, captured: Moment, now: Instant) -> Instant {
        let due = self.latest.map_or(now, |(before, earlier)| {
            let by_rate = self.rate.map_or(0.0, f64::recip);
            let by_speed = self.speed.map_or(0.0, |speed| (captured - earlier).max(0) as f64 / 1e9 / speed);
            let pause = Duration::try_from_secs_f64(by_rate.max(by_speed)).unwrap_or(LONGEST_PAUSE);
            let due = before + pause.min(LONGEST_PAUSE);
            if due + MOST_LAG < now { now } else { due }
        });
        self.latest = Some((due, self.latest.map_or(captured, |(_, earlier)| earlier.max(captured))));
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::SECOND;

    /// Each message has the second of its capture, and the millisecond at which the sender is ready for it.
    fn millis(rate: Option<f64>, speed: Option<f64>, messages: [(i64, u64); 4]) -> [u128; 4] {
        let start = Instant::now();
        let mut pace = Pace { rate, speed, latest: None };
        messages.map(|(second, ready)| {
            (pace.due(Moment(second * SECOND), start + Duration::from_millis(ready)) - start).as_millis()
        })
    }

    #[test]
    fn speed_divides_the_pauses_and_rate_caps_them() {
        let messages = [(10, 0), (12, 0), (12, 0), (16, 0)];
        assert_eq!(millis(None, Some(2.0), messages), [0, 1000, 1000, 3000]);
        assert_eq!(millis(Some(4.0), None, messages), [0, 250, 500, 750]);
        assert_eq!(millis(Some(4.0), Some(2.0), messages), [0, 1000, 1250, 3250]);
    }

    #[test]
    fn no_burst_follows_a_stall() {
        assert_eq!(millis(Some(4.0), None, [(0, 0), (0, 9000), (0, 9000), (0, 9000)]), [0, 9000, 9250, 9500]);
    }
}
