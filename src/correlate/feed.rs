//! Identical messages on their way into queues, and each queue's view of them.

use std::collections::VecDeque;

use super::line::{Entry, Line};
use crate::model::{Assumptions, HashMap, Moment};

/// Queues can come and go without end, so new ones may look back at only this many messages for each message that
/// the feed has got or given.
const MOST_LOOKS: u64 = 128;

/// Messages in the order in which the linker learned of them. Each has a number, which counts from 0.
#[derive(Debug)]
pub(super) struct Feed<T> {
    items: VecDeque<T>,
    /// This is the number of the oldest that is kept.
    first: u64,
    /// Those that were dropped for lack of room had been sent by then.
    dropped_until: Option<Moment>,
    /// Each is found by the stop that reads the feed.
    readers: HashMap<u32, Reader>,
    /// This counts the entries in all their lines.
    entries: usize,
    /// This counts the messages that new readers have had to look back at.
    looked_back: u64,
    reads: u64,
}

/// One stop's line of the messages of a feed.
#[derive(Debug)]
pub(super) struct Reader {
    pub(super) line: Line,
    /// This is the number of the next message to look at.
    next: u64,
    /// What the line holds rests on these assumptions, until all that entered by `assumed_until` has left.
    assumes: Assumptions,
    assumed_until: Moment,
    /// The line lacks messages that were sent by then, as there was no room for them.
    pub(super) incomplete_until: Option<Moment>,
}

impl<T> Default for Feed<T> {
    fn default() -> Feed<T> {
        Feed {
            items: VecDeque::new(),
            first: 0,
            dropped_until: None,
            readers: HashMap::default(),
            entries: 0,
            looked_back: 0,
            reads: 0,
        }
    }
}

impl<T> Feed<T> {
    pub(super) fn items(&self) -> &VecDeque<T> {
        &self.items
    }

    pub(super) fn get(&self, number: u64) -> Option<&T> {
        self.items.get(number.checked_sub(self.first)? as usize)
    }

    pub(super) fn get_mut(&mut self, number: u64) -> Option<&mut T> {
        self.items.get_mut(number.checked_sub(self.first)? as usize)
    }

    pub(super) fn push(&mut self, item: T) {
        self.items.push_back(item);
    }

    /// `sent` is when the oldest was sent, unless no queue can want it any more.
    pub(super) fn drop_oldest(&mut self, sent: Option<Moment>) {
        self.first += u64::from(self.items.pop_front().is_some());
        self.dropped_until = self.dropped_until.max(sent);
    }

    /// Gives its size in bytes, beside the items.
    pub(super) fn weight_of_lines(&self) -> usize {
        self.readers.len() * 4 * size_of::<Reader>() + self.entries * 2 * size_of::<Entry>()
    }

    /// Lets a stop take entries out of its line. Gives the bytes that this has saved.
    pub(super) fn shorten(&mut self, stop: u32, work: impl FnOnce(&mut Reader)) -> usize {
        let before = self.weight_of_lines();
        if let Some(reader) = self.readers.get_mut(&stop) {
            self.entries -= reader.line.len();
            work(reader);
            self.entries += reader.line.len();
        }
        before - self.weight_of_lines()
    }

    /// Lets a stop work on its line. A new reader starts after the messages that `is_past` accepts, which must be
    /// at the front.
    pub(super) fn read<R>(
        &mut self,
        stop: u32,
        now: Moment,
        is_past: impl Fn(&T) -> bool,
        work: impl FnOnce(&mut Reader, Items<'_, T>) -> R,
    ) -> R {
        self.reads += 1;
        let reader = self.readers.entry(stop).or_insert_with(|| {
            let mut past = self.items.partition_point(is_past) as u64;
            let len = self.items.len() as u64;
            let is_too_far = self.looked_back + len - past > MOST_LOOKS * (self.first + len + self.reads);
            if is_too_far {
                past = past.max(len.saturating_sub(MOST_LOOKS));
            }
            self.looked_back += len - past;
            Reader {
                line: Line::new(),
                next: if past > 0 { self.first + past } else { 0 },
                assumes: Assumptions::NONE,
                assumed_until: Moment::EARLIEST,
                incomplete_until: is_too_far.then_some(now),
            }
        });
        if reader.next < self.first {
            reader.next = self.first;
            reader.incomplete_until = reader.incomplete_until.max(self.dropped_until);
        }
        self.entries -= reader.line.len();
        let result = work(reader, Items { items: &self.items, first: self.first, dropped_until: self.dropped_until });
        self.entries += reader.line.len();
        result
    }
}

/// The messages of a feed, while one of its readers is at work.
pub(super) struct Items<'a, T> {
    items: &'a VecDeque<T>,
    first: u64,
    pub(super) dropped_until: Option<Moment>,
}

impl<'a, T> Items<'a, T> {
    pub(super) fn get(&self, number: u64) -> Option<&'a T> {
        self.items.get(number.checked_sub(self.first)? as usize)
    }
}

impl Reader {
    /// Gives the next message that the line has not been offered, with its number, if that `is_due`.
    pub(super) fn next<'a, T>(&mut self, items: &Items<'a, T>, is_due: impl Fn(&T) -> bool) -> Option<(u64, &'a T)> {
        let item = items.get(self.next).filter(|item| is_due(item))?;
        self.next += 1;
        Some((self.next - 1, item))
    }

    /// Notes that a message which had entered by `until` is left out only on these assumptions.
    pub(super) fn assume(&mut self, assumes: Assumptions, until: Moment) {
        if assumes != Assumptions::NONE {
            self.assumes |= assumes;
            self.assumed_until = self.assumed_until.max(until);
        }
    }

    /// Gives what the line assumes, now that all that entered before `gone_before` has left.
    pub(super) fn assumptions(&mut self, gone_before: Moment) -> Assumptions {
        if self.assumed_until < gone_before {
            self.assumes = Assumptions::NONE;
        }
        self.assumes
    }
}
