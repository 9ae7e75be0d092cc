//! Queue order among identical messages.
//!
//! The n-th of them to leave a queue is the n-th that entered it. The wire shows only a span of time in
//! which each entered, so a line keeps those that may still be there, and bounds on how many of them
//! deliveries have taken without it being known which.

use std::collections::VecDeque;

use smallvec::SmallVec;

use crate::model::{Link, Moment};

/// How many rivals are weighed one by one. Beyond that the answer is "many", in constant time.
const SCAN: usize = 24;
/// How many slots past those already taken are kept in view.
const LOOKAHEAD: usize = 4096;

#[derive(Clone, Debug)]
pub(super) struct Slot<T> {
    pub(super) item: T,
    /// It entered the queue between these two.
    pub(super) sent: Moment,
    pub(super) placed: Moment,
    /// Messages of one channel keep their order.
    pub(super) channel: u64,
    /// Until when it is surely in the queue, unless a delivery took it.
    pub(super) sure_until: Moment,
}

/// What is known of the queue as a delivery leaves it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Turn {
    pub(super) now: Moment,
    /// What was placed before this has left.
    pub(super) gone_before: Moment,
    /// What was sent before this may have left unseen.
    pub(super) doubt_before: Moment,
    /// Deliveries to other consumers, so close that the wire may show them in another order.
    pub(super) rivals_before: usize,
    pub(super) rivals_after: usize,
    /// The queue may hold an identical message that was not captured.
    pub(super) has_strangers: bool,
}

/// All identical messages in order of sending, whichever queues they reach.
#[derive(Debug)]
pub(super) struct Feed<T> {
    slots: VecDeque<Slot<T>>,
    dropped: u64,
    has_several_channels: bool,
}

#[derive(Debug)]
pub(super) struct Line<T> {
    /// With the number of their run: neighbours from one channel.
    slots: VecDeque<(Slot<T>, u64)>,
    cursor: u64,
    least_taken: usize,
    most_taken: usize,
    last_turn: Moment,
}

#[derive(Debug, PartialEq)]
pub(super) struct Pick<T> {
    pub(super) items: SmallVec<[T; 16]>,
    /// Others are possible too.
    pub(super) more: bool,
}

impl<T> Default for Feed<T> {
    fn default() -> Feed<T> {
        Feed { slots: VecDeque::new(), dropped: 0, has_several_channels: false }
    }
}

impl<T> Feed<T> {
    pub(super) fn push(&mut self, slot: Slot<T>) {
        self.has_several_channels |= self.slots.back().is_some_and(|last| last.channel != slot.channel);
        match self.slots.back() {
            Some(last) if last.sent > slot.sent => {
                self.slots.insert(self.slots.partition_point(|other| other.sent <= slot.sent), slot);
            }
            _ => self.slots.push_back(slot),
        }
    }

    pub(super) fn drop_oldest(&mut self) {
        self.dropped += u64::from(self.slots.pop_front().is_some());
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    /// As `sent_by(moment).nth(place)`, with no search.
    pub(super) fn nth_sent_by(&self, place: usize, moment: Moment) -> Option<&T> {
        self.slots.get(place).filter(|slot| slot.sent <= moment).map(|slot| &slot.item)
    }

    pub(super) fn sent_by(&self, moment: Moment) -> impl DoubleEndedIterator<Item = &T> + ExactSizeIterator {
        self.slots.range(..self.slots.partition_point(|slot| slot.sent <= moment)).map(|slot| &slot.item)
    }
}

impl<T> Slot<T> {
    fn is_sure(&self, turn: &Turn) -> bool {
        self.sure_until > turn.now && self.sent >= turn.doubt_before
    }

    /// Given that `later` is further back in the line.
    fn precedes(&self, later: &Slot<T>) -> bool {
        self.placed < later.sent || self.channel == later.channel
    }
}

impl<T: Clone> Line<T> {
    /// Leaves out what was sent before `since`.
    pub(super) fn new(feed: &Feed<T>, since: Moment) -> Line<T> {
        let cursor = feed.dropped + feed.slots.partition_point(|slot| slot.sent < since) as u64;
        Line { slots: VecDeque::new(), cursor, least_taken: 0, most_taken: 0, last_turn: Moment::EARLIEST }
    }

    /// Lets go of what was sent by then. Says whether any of it may still have been in the queue.
    pub(super) fn forget(&mut self, feed: &Feed<T>, until: Moment) -> bool {
        let mut missed = self.cursor < feed.dropped;
        while self.slots.front().is_some_and(|(slot, _)| slot.sent <= until) {
            self.slots.pop_front();
            self.least_taken = self.least_taken.saturating_sub(1);
            missed = true;
        }
        missed
    }

    /// The messages that this delivery can be. `admit` says whether and how one enters this queue.
    pub(super) fn take(
        &mut self,
        feed: &Feed<T>,
        turn: &Turn,
        admit: impl FnMut(&Slot<T>) -> Option<Slot<T>>,
    ) -> Pick<T> {
        let unseen_from = self.fill(feed, turn, admit);
        self.drop_departed(turn);
        let (places, more) = self.contenders(turn, unseen_from);
        let items = places.iter().map(|&place| self.slots[place].0.item.clone()).collect();
        match places[..] {
            [] => {}
            [place] if !more && !turn.has_strangers => self.remove(place, turn),
            _ => {
                self.most_taken += 1;
                self.least_taken += usize::from(!turn.has_strangers);
            }
        }
        self.last_turn = self.last_turn.max(turn.now);
        Pick { items, more }
    }

    /// Gives the time from which the feed may have rivals that are not in view.
    fn fill(
        &mut self,
        feed: &Feed<T>,
        turn: &Turn,
        mut admit: impl FnMut(&Slot<T>) -> Option<Slot<T>>,
    ) -> Option<Moment> {
        self.cursor = self.cursor.max(feed.dropped);
        while let Some(next) =
            feed.slots.get((self.cursor - feed.dropped) as usize).filter(|next| next.sent <= turn.now)
        {
            if self.slots.len() >= self.most_taken + LOOKAHEAD && self.slots[0].0.placed >= turn.gone_before {
                return (feed.has_several_channels || !self.slots[self.most_taken].0.is_sure(turn))
                    .then_some(next.sent);
            }
            self.cursor += 1;
            if let Some(slot) = admit(next).filter(|slot| slot.placed >= turn.gone_before) {
                let run = self.slots.back().map_or(0, |(last, run)| run + u64::from(last.channel != slot.channel));
                self.slots.push_back((slot, run));
            }
            self.drop_gone(turn);
        }
        None
    }

    fn drop_gone(&mut self, turn: &Turn) {
        while self.slots.front().is_some_and(|(slot, _)| slot.placed < turn.gone_before) {
            self.slots.pop_front();
            self.least_taken = self.least_taken.saturating_sub(1);
        }
    }

    fn pop_taken(&mut self, turn: &Turn) {
        if let Some((slot, _)) = self.slots.pop_front() {
            self.least_taken = self.least_taken.saturating_sub(1);
            self.most_taken = self.most_taken.saturating_sub(usize::from(slot.is_sure(turn)));
        }
    }

    fn end_of_run(&self, place: usize) -> usize {
        let run = self.slots[place].1;
        match self.slots.get(place + 1) {
            Some(&(_, next)) if next == run => self.slots.partition_point(|&(_, other)| other <= run),
            _ => place + 1,
        }
    }

    fn drop_departed(&mut self, turn: &Turn) {
        self.drop_gone(turn);
        if self.most_taken > 0 && self.slots.get(self.most_taken - 1).is_none_or(|(slot, _)| slot.sent > self.last_turn)
        {
            self.most_taken = self.slots.partition_point(|(slot, _)| slot.sent <= self.last_turn);
            self.least_taken = self.least_taken.min(self.most_taken);
        }
        // The first has been taken if fewer can have entered before it than have surely left.
        while let taken @ 1.. = self.least_taken.saturating_sub(turn.rivals_before) {
            let first_unrelated = self.slots.get(self.end_of_run(0) + taken - 1);
            if first_unrelated.is_some_and(|(other, _)| other.sent <= self.slots[0].0.placed) {
                break;
            }
            self.pop_taken(turn);
        }
    }

    fn contenders(&self, turn: &Turn, unseen_from: Option<Moment>) -> (SmallVec<[usize; SCAN]>, bool) {
        let most = self.most_taken + turn.rivals_after;
        if most >= SCAN && self.slots.len() > SCAN {
            return ((0..Link::LISTED_CANDIDATES).collect(), true);
        }
        let mut places = SmallVec::<[usize; SCAN]>::new();
        let mut sure = SmallVec::<[&Slot<T>; SCAN]>::new();
        let outruns = |sure: &[&Slot<T>], sent: Moment| sure.iter().filter(|other| other.placed < sent).count() > most;
        let (mut place, mut steps) = (0, 0);
        while let Some((slot, _)) = self.slots.get(place).filter(|(slot, _)| !outruns(&sure, slot.sent)) {
            steps += 1;
            if places.len() == SCAN || steps > 4 * SCAN {
                return (places, true);
            }
            if sure.iter().filter(|other| other.precedes(slot)).count() > most {
                place = self.end_of_run(place);
                continue;
            }
            places.push(place);
            sure.extend(slot.is_sure(turn).then_some(slot));
            place += 1;
        }
        let more = place >= self.slots.len() && unseen_from.is_some_and(|sent| !outruns(&sure, sent));
        let least = self.least_taken.saturating_sub(turn.rivals_before);
        // One that is left needs as many that can have entered before it as have left.
        places.retain(|place| {
            *place >= least || self.slots.get(least).is_some_and(|(other, _)| other.sent <= self.slots[*place].0.placed)
        });
        (places, more)
    }

    fn remove(&mut self, place: usize, turn: &Turn) {
        let Some((taken, _)) = self.slots.remove(place) else { return };
        for _ in 0..if turn.rivals_after == 0 { place } else { 0 } {
            if !self.slots[0].0.precedes(&taken) {
                break;
            }
            self.pop_taken(turn);
        }
    }
}
