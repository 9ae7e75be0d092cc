//! Finds the periods in which a queue took more than it delivered.

use crate::model::{Nanos, SECOND, Stamp};

/// A rise ends when the backlog has had no new peak for this long.
const PAUSE: Nanos = 60 * SECOND;
/// A rise is made of steps of this length, so that one burst is not taken for a trend.
const STEP: Nanos = 10 * SECOND;
const LEAST_STEPS: u64 = 6;
const LEAST_GAIN: u64 = 100;

#[derive(Clone, Copy, Default)]
pub(crate) struct Rise {
    pub(crate) began: Stamp,
    pub(crate) peak: Stamp,
    /// So many messages entered from the beginning to the peak, and so many left.
    pub(crate) entered: u64,
    pub(crate) left: u64,
    /// The latest delivery before the peak had waited this long, if its publish was captured.
    pub(crate) wait: Option<Nanos>,
    pub(crate) longest_wait: Option<Nanos>,
    /// The queue last delivered with this packet, before the peak.
    pub(crate) delivered: Option<Stamp>,
    steps: u64,
}

impl Rise {
    pub(crate) fn gain(&self) -> u64 {
        self.entered - self.left
    }

    pub(crate) fn span(&self) -> Nanos {
        self.peak.moment - self.began.moment
    }

    fn is_trend(&self) -> bool {
        self.steps >= LEAST_STEPS && self.gain() >= LEAST_GAIN
    }
}

#[derive(Default)]
pub(super) struct Growth {
    current: Rise,
    /// These count from the beginning of the current rise.
    entered: u64,
    left: u64,
    step_began: Stamp,
    wait: Option<Nanos>,
    delivered: Option<Stamp>,
    /// This is the latest trend that has ended.
    past: Option<Rise>,
}

impl Growth {
    pub(super) fn enter(&mut self, at: Stamp) {
        if self.left >= self.entered || at.moment - self.current.peak.moment > PAUSE {
            if self.current.is_trend() {
                self.past = Some(self.current);
            }
            self.current = Rise { began: at, ..Rise::default() };
            self.step_began = at;
            self.entered = 0;
            self.left = 0;
        }
        self.entered += 1;
        if self.entered - self.left <= self.current.gain() {
            return;
        }
        if at.moment - self.step_began.moment >= STEP {
            self.step_began = at;
            self.current.steps += 1;
        }
        let Growth { entered, left, wait, delivered, .. } = *self;
        self.current = Rise { peak: at, entered, left, wait, delivered, ..self.current };
    }

    pub(super) fn leave(&mut self, count: u64) {
        self.left += count;
    }

    pub(super) fn deliver(&mut self, at: Stamp, wait: Option<Nanos>) {
        self.left += 1;
        self.wait = wait;
        self.current.longest_wait = self.current.longest_wait.max(wait);
        self.delivered = Some(at);
    }

    /// Gives the latest trend, and whether it has ended.
    pub(super) fn trend(&self, now: Stamp) -> Option<(Rise, bool)> {
        if self.current.is_trend() {
            Some((self.current, self.left >= self.entered || now.moment - self.current.peak.moment > PAUSE))
        } else {
            self.past.map(|rise| (rise, true))
        }
    }
}
