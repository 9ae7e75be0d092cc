//! What the wire has shown about the messages in one queue, whatever their fingerprints.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::bounds::{Doubt, Gone};
use super::past::Past;
use super::publish::{Serial, Stop};
use super::runs::Runs;
use super::timing::{RACE, SETTLING};
use crate::model::{HashMap, Moment};
use crate::topology::{Periods, Queue};

/// The contents of each queue, by its home stop. A consumer whose queue is unknown has contents of its own.
pub(super) type AllContents = HashMap<Stop, Box<Contents>>;

/// This many of the latest arrivals are kept to make sense of a count.
const KEPT_ARRIVALS: usize = 32;
const MOST_PRIORITIES: usize = 32;
const MOST_READERS: usize = 64;
const ARRIVAL_BYTES: usize = 2 * size_of::<Moment>();
/// This is what it costs to keep the link of a stream's message for those who read it again.
pub(super) const STREAM_LINK_BYTES: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Contents {
    /// This holds for messages of every priority.
    gone: Gone,
    /// These hold for messages with no priority, and for those of each priority.
    gone_without_priority: Gone,
    gone_by_priority: Vec<(u16, Gone)>,
    pub(super) doubt: Doubt,
    /// A consumer ended while it may have been handed a message that entered in one of these periods. That message
    /// is lost, or comes back flagged as redelivered.
    pub(super) handovers: Periods,
    /// So many messages were waiting at that moment, when the broker counted them. All later ones are behind them.
    pub(super) backlog: Option<(u64, Moment)>,
    /// It was first seen then, with no message and no consumer.
    pub(super) began_empty: Option<Moment>,
    /// It has delivered a message whose publish is not captured, and had not been seen empty.
    pub(super) has_shown_backlog: bool,
    is_seen: bool,
    /// It gets messages whose publishes are not captured.
    pub(super) is_fed_unseen: bool,
    /// It has lost messages in a way that is not known, and has not been seen empty since.
    pub(super) is_leaking: bool,
    /// A delivery contradicted its lines then, so they are not trusted until all that is older has left.
    pub(super) refuted_at: Option<Moment>,
    /// These are the channels that take from it, with the time at which each last got or settled a message.
    pub(super) readers: SmallVec<[(u64, Moment); 1]>,
    /// The first of all its readers came then.
    pub(super) read_since: Option<Moment>,
    /// This is the last publish without a twin that it delivered.
    pub(super) last_single: Option<Serial>,
    /// It has delivered this many such publishes in a row, each as soon as it was sent.
    pub(super) prompt_singles: u32,
    /// It holds at least this many messages, unless it loses them in a way that is not known.
    expected: u64,
    /// These are the spans of the latest publishes that it has confirmed.
    confirmed: VecDeque<(Moment, Moment)>,
    /// For a queue with a length limit, these are the ends of the latest spans of all that may have entered, sorted.
    possible: VecDeque<Moment>,
    /// It last gave a delivery on each [`Basis`](super::basis::Basis) then.
    pub(super) read_by: [Option<Moment>; 2],
    pub(super) runs: Runs,
    /// Each has the key of its message's body.
    pub(super) links_by_offset: HashMap<i64, (u64, Past)>,
}

/// How sure it is that a publish has entered a queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arrival {
    Confirmed,
    Possible,
}

/// Takes bytes from the room that all queues share, and says whether there were that many.
pub(super) fn take_room(room: &mut usize, bytes: usize) -> bool {
    let has_room = *room >= bytes;
    if has_room {
        *room -= bytes;
    }
    has_room
}

impl Contents {
    /// Gives what it holds of the room that all queues share.
    pub(super) fn room_taken(&self) -> usize {
        self.possible.len().saturating_sub(KEPT_ARRIVALS) * ARRIVAL_BYTES
            + self.links_by_offset.len() * STREAM_LINK_BYTES
    }

    /// The queue has been deleted. One of the same name will be another.
    pub(super) fn delete(&mut self) {
        self.is_fed_unseen = false;
        self.runs.clear();
        self.links_by_offset.clear();
    }

    /// Gives the moment before which all messages of this priority have left. Without one there may be a backlog.
    pub(super) fn gone_before(&self, priority: u16, moment: Moment, consumer: Option<u64>) -> Option<Moment> {
        let own = match priority {
            0 => Some(&self.gone_without_priority),
            _ => self.gone_by_priority.iter().find(|(own, _)| *own == priority).map(|(_, gone)| gone),
        };
        self.gone.at(moment, consumer).max(own.and_then(|own| own.at(moment, consumer)))
    }

    /// Says quickly, for the usual queue, that no backlog of this priority is left.
    #[inline]
    pub(super) fn has_long_been_seen_empty(&self, priority: u16, moment: Moment) -> bool {
        self.gone.has_begun(moment) || (priority == 0 && self.gone_without_priority.has_begun(moment))
    }

    /// A first delivery shows that all of its priority that entered before it has left.
    #[inline]
    pub(super) fn overtake(&mut self, priority: u16, earliest: Moment, now: Moment, consumer: u64) {
        let gone = if priority == 0 {
            &mut self.gone_without_priority
        } else {
            let place = self.gone_by_priority.iter().position(|(own, _)| *own == priority);
            if place.is_none() && self.gone_by_priority.len() < MOST_PRIORITIES {
                self.gone_by_priority.push((priority, Gone::default()));
            }
            let Some((_, gone)) = self.gone_by_priority.iter_mut().find(|(own, _)| *own == priority) else { return };
            gone
        };
        gone.add(earliest, now, Some(consumer));
        self.backlog.take_if(|(_, counted_at)| priority == 0 && *counted_at < earliest);
    }

    /// The queue was empty at some time from `asked` to `answered`.
    pub(super) fn empty(&mut self, asked: Moment, answered: Moment, consumer: Option<u64>) {
        self.gone.add(asked, answered, consumer);
        self.backlog = None;
        self.is_leaking = false;
        self.expected = 0;
    }

    /// A publish may have entered between `earliest` and `latest`.
    #[inline]
    pub(super) fn arrive(
        &mut self,
        arrival: Arrival,
        earliest: Moment,
        latest: Moment,
        queue: &Queue,
        has_priorities: bool,
        room: &mut usize,
    ) {
        if arrival == Arrival::Confirmed {
            if self.confirmed.len() >= KEPT_ARRIVALS {
                self.confirmed.pop_front();
            }
            self.confirmed.push_back((earliest, latest));
            self.expected += 1;
        }
        if let Some(limit) = queue.head_limit {
            self.overflow(limit, earliest, latest, has_priorities, room);
        }
    }

    /// A queue that is full drops its oldest message, which has as many behind it as the limit allows.
    fn overflow(&mut self, limit: usize, earliest: Moment, latest: Moment, has_priorities: bool, room: &mut usize) {
        if self.possible.back().is_none_or(|&last| last <= latest) {
            self.possible.push_back(latest);
        } else {
            self.possible.insert(self.possible.partition_point(|&other| other <= latest), latest);
        }
        // Without room to count up to the limit, the doubt begins sooner.
        let can_grow =
            self.possible.len() <= limit && (self.possible.len() <= KEPT_ARRIVALS || take_room(room, ARRIVAL_BYTES));
        if !can_grow && let Some(pushed_out) = self.possible.pop_front() {
            // With priorities the head can be the newest message.
            self.doubt.add(if has_priorities { latest } else { pushed_out }, earliest);
        }
        if !has_priorities
            && limit <= KEPT_ARRIVALS
            && let Some((first, last)) = self.latest_confirmed(limit, Moment::NEVER)
        {
            self.gone_without_priority.add(first, last, None);
        }
    }

    /// Gives the span in which the latest `count` publishes entered, of those that were confirmed before `moment`.
    fn latest_confirmed(&self, count: usize, moment: Moment) -> Option<(Moment, Moment)> {
        let spans = self.confirmed.iter().rev().filter(|&&(_, latest)| latest < moment).take(count);
        let (mut found, mut first, mut last) = (0, Moment::NEVER, Moment::EARLIEST);
        for &(earliest, latest) in spans {
            found += 1;
            first = first.min(earliest);
            last = last.max(latest);
        }
        (found == count && count > 0).then_some((first, last))
    }

    /// Between `asked` and `answered` the broker counted this many messages that were ready.
    pub(super) fn count(&mut self, ready: u64, asked: Moment, answered: Moment, queue: &Queue, has_priorities: bool) {
        let in_flight = self.confirmed.iter().filter(|&&(_, latest)| latest >= asked).count() as u64;
        let is_quiet = self.readers.iter().all(|&(_, active)| active < asked - RACE) || self.readers.len() <= 1;
        if ready + in_flight < self.expected
            && is_quiet
            && !queue.drops_messages()
            && self.doubt.at(answered).is_none_or(|doubt| Some(doubt) < self.gone.at(answered, None))
        {
            self.is_leaking = true;
        }
        self.expected = self.expected.min(ready);
        if !has_priorities
            && let Some((first, _)) = self.latest_confirmed(ready.min(1 + KEPT_ARRIVALS as u64) as usize, asked)
        {
            // Anything older would have all of these behind it, and there would be more than were counted.
            self.gone_without_priority.add(first, answered, None);
        }
    }

    /// A declaration gives the number of messages that are ready, and of consumers.
    pub(super) fn declare(&mut self, ready: u64, has_consumers: bool, asked: Moment, answered: Moment) {
        if !std::mem::replace(&mut self.is_seen, true) {
            self.began_empty =
                (ready == 0 && !has_consumers && self.read_since.is_none_or(|since| since >= asked)).then_some(asked);
        }
        if ready == 0 {
            self.empty(asked, answered, None);
        } else if !has_consumers && self.gone_before(0, answered, None).is_none() {
            self.backlog = Some((ready, answered));
        }
    }

    /// A message has left. If it is part of a backlog that was counted, gives the moment of that count.
    #[inline]
    pub(super) fn deliver(&mut self, is_first: bool) -> Option<Moment> {
        self.expected = self.expected.saturating_sub(1);
        let (left, counted_at) = self.backlog.take()?;
        // A redelivery may or may not have been counted, so the count is of no more use.
        if is_first && left > 1 {
            self.backlog = Some((left - 1, counted_at));
        }
        is_first.then_some(counted_at)
    }

    /// The last message of a counted backlog has been linked. Noting this any sooner would rule that message out too.
    pub(super) fn end_backlog(&mut self, counted_at: Moment, now: Moment, consumer: u64) {
        self.gone_without_priority.add(counted_at - RACE, now, Some(consumer));
    }

    /// Notes that a channel takes from the queue, and is busy with that until `active`.
    #[inline]
    pub(super) fn note_reader(&mut self, channel: u64, now: Moment, active: Moment) {
        if let Some((_, last)) = self.readers.iter_mut().find(|(own, _)| *own == channel) {
            *last = active.max(*last);
            return;
        }
        self.read_since.get_or_insert(now);
        if self.readers.len() < MOST_READERS {
            self.readers.push((channel, active));
        }
    }

    /// A consumer of this channel has ended. Messages may have been on their way to it, and never reach the wire.
    pub(super) fn end_consumer(&mut self, channel: u64, at: Moment) {
        let was_idle = self.readers.iter().any(|&(own, active)| own == channel && active < at - SETTLING);
        // An idle consumer can only have been handed a message that came just then.
        let from = if was_idle { at - RACE } else { self.gone.at(at - SETTLING, None).unwrap_or(Moment::EARLIEST) };
        self.handovers.add(from, at + RACE);
        self.expected = 0;
    }
}
