//! One queue: its counts, its consumers, and the messages that have not been seen to leave it.

use std::sync::Arc;

use super::entry::{Clearing, Entry, Mark};
use super::growth::Growth;
use super::tally::Tally;
use crate::model::{HashMap, Id, Moment, Name, QueueFacts, Stamp};
use crate::outcome::Ledger;
use crate::report::latencies::Latencies;
use crate::report::rows::Row;

const MOST_LINES: usize = 1024;

#[derive(Default)]
pub(crate) struct Queue {
    pub(crate) vhost: Option<Name>,
    pub(crate) vhost_id: u32,
    /// Each vhost has one queue without a name, for the publishes that reach no known queue.
    pub(crate) name: Option<Name>,
    pub(crate) facts: QueueFacts,
    pub(crate) all: Tally,
    /// A view that shows queues counts here what passes the filters.
    pub(in crate::report) shown: Option<Box<(Tally, Latencies)>>,
    pub(super) growth: Growth,
    pub(super) entries: Ledger<Entry>,
    pub(super) weight: usize,
    pub(super) has_lifetimes: bool,
    /// So many entries had to make room while they were waiting.
    pub(super) unfollowed: u64,
    /// The entries up to this id have been pushed out or cleared, and so many of them are still kept.
    pub(super) marked_until: Id,
    pub(super) marked: usize,
    /// For each line, this is the latest message that has left before an earlier one, and its delivery.
    pub(super) overtakers: HashMap<(u64, u16, u16), (Id, Stamp)>,
    /// The broker found it empty at some time after this moment, and said so in this packet.
    pub(super) empty: Option<(Moment, Stamp)>,
    /// A transient message from before this moment has been delivered after a restart, so the queue lives elsewhere.
    pub(super) outlasted: Option<Moment>,
    pub(crate) sends_dead_letters: bool,
    /// A message has come that was dead-lettered before, as those do that are parked.
    pub(crate) gets_dead_letters: bool,
    pub(crate) is_deleted: bool,
    pub(crate) consumers: u64,
    /// The broker has counted this many consumers more than the capture shows. It is `None` without such a count.
    pub(crate) strangers: Option<u64>,
    /// The broker last said in this packet that so many messages were ready.
    pub(crate) depth: Option<(u64, Stamp)>,
    /// Since the first of these packets nobody has consumed, and so many messages have come until the second.
    pub(crate) unread: Option<([Stamp; 2], u64)>,
}

impl Row for Queue {
    fn records(&self) -> u64 {
        self.all.published + self.all.delivered
    }

    fn worth(&self) -> u64 {
        if self.is_deleted { self.entries.len() as u64 } else { self.records() + self.consumers }
    }
}

impl Queue {
    /// Counts the messages that have entered, less those that were delivered for the first time or `lost`.
    pub(crate) fn growth(&self, lost: u64) -> Option<i64> {
        let Tally { published, delivered, redelivered, .. } = self.all;
        // The ways of dead letters are not counted, and a stream keeps what it delivers.
        let has_other_ways = self.facts.is_stream || self.gets_dead_letters || self.facts.has_dead_letter_timer();
        let is_fed_unseen = published == 0 && delivered > 0;
        (self.name.is_some() && !has_other_ways && !is_fed_unseen)
            .then(|| published as i64 - (delivered - redelivered + lost) as i64)
    }

    /// Says whether any of its entries can be lost, restarts and TCP aside.
    pub(super) fn may_lose(&self) -> bool {
        self.name.is_none()
            || self.marked > 0
            || self.has_lifetimes
            || self.facts.time_to_live.is_some()
            || self.facts.drops_head
    }

    pub(super) fn add(&mut self, id: Id, entry: Entry) {
        let stamp = entry.stamp;
        self.weight += entry.weight();
        self.has_lifetimes |= entry.lifetime.is_some();
        self.entries.insert(id, entry);
        if self.facts.head_limit.is_some_and(|limit| self.entries.len() - self.marked > limit)
            && let Some((id, oldest)) = self.entries.onward_mut(self.marked_until + 1).next()
        {
            oldest.mark = Mark::PushedOut(stamp);
            self.marked_until = id;
            self.marked += 1;
            self.growth.leave(1);
        }
    }

    pub(super) fn take(&mut self, id: Id) -> Option<Entry> {
        let entry = self.entries.take(id)?;
        self.weight -= entry.weight();
        if id <= self.marked_until {
            self.marked = self.marked.saturating_sub(1);
        }
        Some(entry)
    }

    /// Takes the entry of a message that has been delivered with this packet.
    pub(super) fn deliver(&mut self, id: Id, at: Stamp) -> Option<Entry> {
        let entry = self.take(id)?;
        if self.entries.first().is_some_and(|(first, _)| first < id) {
            if self.overtakers.len() == MOST_LINES {
                self.overtakers.clear();
            }
            let latest = self.overtakers.entry(entry.line()).or_insert((id, at));
            if latest.0 < id {
                *latest = (id, at);
            }
        }
        Some(entry)
    }

    /// Gives the packet which shows that an entry is no longer in the queue, if there is one.
    pub(super) fn gone_by(&self, id: Id, entry: &Entry) -> Option<Stamp> {
        if let Mark::Gone(at) = entry.mark {
            return Some(at);
        }
        let overtaken = self.overtakers.get(&entry.line()).filter(|(later, _)| id < *later).map(|(_, at)| *at);
        let emptied = self.empty.filter(|(asked, _)| entry.placed <= *asked).map(|(_, at)| at);
        overtaken.into_iter().chain(emptied).min_by_key(|at| at.moment).filter(|_| entry.placed != Moment::NEVER)
    }

    /// Marks what has gone so far, so that a restart or a purge is not blamed for it.
    pub(super) fn mark_gone(&mut self) {
        if self.overtakers.is_empty() && self.empty.is_none() {
            return;
        }
        let unmarked = self.entries.onward(self.marked_until + 1).filter(|(_, entry)| matches!(entry.mark, Mark::None));
        let gone: Vec<(Id, Stamp)> = unmarked.filter_map(|(id, entry)| Some((id, self.gone_by(id, entry)?))).collect();
        for (id, at) in gone {
            if let Some((_, entry)) = self.entries.onward_mut(id).next() {
                entry.mark = Mark::Gone(at);
            }
        }
    }

    /// Marks what a purge or a deletion has taken. `count` is the broker's word for how much that was.
    pub(super) fn clear(&mut self, clearing: Clearing, asked: Moment, channel: Option<(u64, u16)>, count: Option<u64>) {
        self.mark_gone();
        let clearing = Arc::new(clearing);
        let earlier =
            self.entries.onward_mut(self.marked_until + 1).take_while(|(_, entry)| entry.stamp.moment <= asked);
        let earlier: Vec<(Id, &mut Entry)> = earlier.collect();
        self.marked += earlier.len();
        self.marked_until = earlier.last().map_or(self.marked_until, |(id, _)| *id);
        let mut ready: Vec<&mut Entry> = earlier.into_iter().map(|(_, entry)| entry).collect();
        ready.retain(|entry| matches!(entry.mark, Mark::None) && entry.placed != Moment::NEVER);
        // If the broker counts fewer, the oldest have left in another way.
        let gone = count.map_or(0, |count| ready.len().saturating_sub(count as usize));
        self.growth.leave(ready.len() as u64);
        for (place, entry) in ready.into_iter().enumerate() {
            let is_before = entry.placed <= asked || channel == Some((entry.client.connection, entry.channel));
            let is_certain = count.is_some() && gone == 0 && is_before;
            entry.mark = if place < gone {
                Mark::Gone(clearing.stamp)
            } else {
                Mark::Cleared { clearing: clearing.clone(), is_certain }
            };
        }
        self.unread = None;
    }
}
