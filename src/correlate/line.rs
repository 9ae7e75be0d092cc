//! The order among identical messages in one queue.
//!
//! They leave a queue in the order in which they entered it. But the wire shows only a span of time in which each
//! entered, and some may leave unseen. So a line holds every message that *may* still be there, and a message is
//! ruled out only because it is known to have left, or because one that is *surely* there is *surely* ahead of it.
//!
//! # Example
//!
//! Alice and Bob publish the same tick at once. When both are confirmed, Carol does too.
//!
//! ```text
//! A  |-----|          A and B overlap, so either may be first.
//! B    |-----|
//! C             |--|  Both are ahead of C.
//! ```
//!
//! 1. The first delivery is A or B. It cannot be C, as two messages that are surely there are ahead of it. Neither
//!    is removed, and the line notes that one of its messages has been taken.
//! 2. The second is A or B again: one of them has been taken, so the other is still ahead of C. Now two are taken.
//! 3. Only one message can be ahead of A, and two have been taken, so A has left. So has B, and the third is C.
//!
//! If A could have expired by then, it would not be surely there. The second delivery could then be C as well.

use std::collections::VecDeque;

use smallvec::SmallVec;

use crate::model::Moment;

/// This many messages are weighed one by one. Beyond that the answer is "and more", in constant time.
const MOST_WEIGHED: usize = 32;

/// A message that may have entered the queue.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    /// The owner of the line finds the message by this number.
    pub(super) item: u64,
    /// It took its place in the order between these two moments.
    pub(super) earliest: Moment,
    pub(super) latest: Moment,
    /// Messages that came by one channel keep the order of their ranks.
    pub(super) channel: Option<u64>,
    pub(super) rank: i64,
}

/// What is known of one message when a delivery leaves the queue.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Status {
    /// It has left, or has never entered.
    pub(super) is_gone: bool,
    /// It has entered, and can have left only by a delivery that this line has been told of.
    pub(super) is_sure: bool,
    /// That holds whatever has become of the next one in its line, so it can rule out those of other lines.
    pub(super) is_firm: bool,
    /// It looks like the delivery.
    pub(super) fits: bool,
}

/// A delivery, as far as the order goes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Turn {
    /// It had left the queue by then.
    pub(super) until: Moment,
    /// This many of the deliveries before it on the wire may have left after it, or after one of the later rivals.
    pub(super) earlier_rivals: usize,
    /// This many of the deliveries after it on the wire may have left before it.
    pub(super) later_rivals: usize,
    /// Messages of other classes fit it too.
    pub(super) has_other_lines: bool,
}

/// The messages that a delivery can be.
#[derive(Debug, Default)]
pub(super) struct Pick {
    /// Each has its place in the line.
    pub(super) candidates: SmallVec<[(usize, Entry); 4]>,
    /// These are surely in the queue, but for at most `passable` of them.
    pub(super) firm: SmallVec<[Entry; 2]>,
    pub(super) passable: usize,
    /// There may be others, which were too many to weigh.
    pub(super) has_more: bool,
    /// Some message was ruled out only because a sure one is ahead of it.
    pub(super) rests_on_sure: bool,
    /// A message that was taken for sure has left with no delivery, so something unknown takes messages away.
    pub(super) is_refuted: bool,
}

#[derive(Debug)]
pub(super) struct Line {
    /// These are sorted by `earliest`.
    entries: VecDeque<Entry>,
    /// Each entry is surely ahead of the next.
    is_chain: bool,
    /// Deliveries have taken at least and at most this many of the entries, without it being known which.
    least_taken: usize,
    most_taken: usize,
    /// The last of those deliveries had left by then, so it took none of the entries that came later.
    taken_until: Moment,
}

impl Entry {
    fn is_ahead_of(&self, other: &Entry) -> bool {
        self.latest < other.earliest
            || (self.channel.is_some() && self.channel == other.channel && self.rank < other.rank)
    }
}

impl Pick {
    /// Rules out the candidates that a message of another line of the same queue is surely ahead of.
    pub(super) fn stand_behind(&mut self, firm: &[Entry], passable: usize) -> bool {
        let is_behind = |entry: &Entry| firm.iter().filter(|other| other.is_ahead_of(entry)).count() > passable;
        let is_later = |entry: &Entry| firm.iter().filter(|other| other.latest < entry.earliest).count() > passable;
        self.has_more &= !self.candidates.last().is_some_and(|(_, last)| is_later(last));
        let before = self.candidates.len();
        self.candidates.retain(|(_, entry)| !is_behind(entry));
        self.candidates.len() < before
    }
}

impl Line {
    pub(super) fn new() -> Line {
        Line { entries: VecDeque::new(), is_chain: true, least_taken: 0, most_taken: 0, taken_until: Moment::EARLIEST }
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn add(&mut self, entry: Entry) {
        match self.entries.back() {
            Some(last) if last.earliest > entry.earliest => {
                let place = self.entries.partition_point(|other| other.earliest <= entry.earliest);
                self.entries.insert(place, entry);
                self.is_chain = false;
            }
            last => {
                self.is_chain =
                    last.is_none_or(|last| (self.is_chain || self.entries.len() == 1) && last.is_ahead_of(&entry));
                self.entries.push_back(entry);
            }
        }
    }

    /// Finds the messages that a delivery can be, and lets go of those that have left.
    pub(super) fn pick(&mut self, turn: &Turn, mut status: impl FnMut(&Entry) -> Status) -> Pick {
        let mut pick = Pick::default();
        let mut sure = SmallVec::<[Entry; 4]>::new();
        let mut place = 0;
        while let Some(&entry) = self.entries.get(place).filter(|entry| entry.earliest <= turn.until) {
            // This many of the sure messages ahead of a candidate may have been taken already.
            let passable = self.most_taken + turn.later_rivals;
            let ahead_of_all = if self.is_chain {
                sure.len()
            } else {
                sure.iter().filter(|other| other.latest < entry.earliest).count()
            };
            if ahead_of_all > passable {
                pick.rests_on_sure = true;
                break;
            }
            if place == MOST_WEIGHED {
                pick.has_more = true;
                break;
            }
            let Status { is_gone, is_sure, is_firm, fits } = status(&entry);
            if is_gone || self.has_left(place, turn) {
                pick.is_refuted |= is_sure && self.most_taken == 0;
                self.remove_departed(place, is_sure);
                continue;
            }
            if fits && sure.iter().filter(|other| other.is_ahead_of(&entry)).count() > passable {
                pick.rests_on_sure = true;
            } else if fits {
                pick.candidates.push((place, entry));
            }
            if fits && is_sure {
                sure.push(entry);
            }
            if is_firm && turn.has_other_lines {
                pick.firm.push(entry);
            }
            place += 1;
        }
        pick.passable = self.most_taken + turn.later_rivals;
        if self.entries.len() < self.entries.capacity() / 4 {
            self.entries.shrink_to(2 * self.entries.len());
        }
        pick
    }

    /// Says whether more have been taken than can have been ahead of this entry. Then it, or one behind it, was taken.
    fn has_left(&self, place: usize, turn: &Turn) -> bool {
        let entry = &self.entries[place];
        if self.least_taken == 0 || entry.earliest > self.taken_until {
            return false;
        }
        let takeable = self.takeable();
        let ahead = if self.is_chain {
            place
        } else if takeable <= 2 * MOST_WEIGHED {
            self.entries.range(..takeable).filter(|other| !entry.is_ahead_of(other)).count() - 1
        } else {
            self.entries.partition_point(|other| other.earliest <= entry.latest.min(self.taken_until)) - 1
        };
        self.least_taken >= takeable || ahead < self.least_taken.saturating_sub(turn.earlier_rivals)
    }

    /// Counts the entries that earlier deliveries can have taken.
    fn takeable(&self) -> usize {
        self.entries.partition_point(|entry| entry.earliest <= self.taken_until)
    }

    /// Removes an entry that has left. If it was sure, it is one of those that were taken; else it may be.
    fn remove_departed(&mut self, place: usize, was_sure: bool) {
        if self.entries.remove(place).is_some_and(|entry| entry.earliest <= self.taken_until) {
            self.least_taken = self.least_taken.saturating_sub(1);
            self.most_taken = self.most_taken.saturating_sub(usize::from(was_sure));
            self.bound_taken();
        }
    }

    fn bound_taken(&mut self) {
        if self.most_taken > 0
            && self.entries.get(self.most_taken - 1).is_none_or(|entry| entry.earliest > self.taken_until)
        {
            self.most_taken = self.takeable();
        }
        self.least_taken = self.least_taken.min(self.most_taken);
    }

    /// The delivery is the message at this place, which the latest pick has given.
    pub(super) fn take(&mut self, place: usize) {
        self.entries.remove(place);
        self.bound_taken();
    }

    /// The delivery is one of several. Unless it `is_from_here`, it may also be a message that the line lacks.
    pub(super) fn take_any(&mut self, turn: &Turn, is_from_here: bool) {
        self.taken_until = self.taken_until.max(turn.until);
        self.most_taken += 1;
        self.least_taken += usize::from(is_from_here);
        self.bound_taken();
    }
}
