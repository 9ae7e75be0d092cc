//! The account of every queue: what has entered, what has left, and what has become of the rest.
//!
//! Findings, journeys and the views of queues and of lost messages all read it.

mod commands;
mod cuts;
mod entry;
mod fate;
mod growth;
mod judging;
pub(super) mod losses;
mod messages;
mod queue;
mod tally;

use std::net::SocketAddr;
use std::sync::Arc;

use self::cuts::Cuts;
use self::entry::Entry;
pub(crate) use self::fate::{Cause, Fate, Loss, Lost};
pub(super) use self::growth::Rise;
use self::losses::Losses;
pub(super) use self::queue::Queue;
pub(super) use self::tally::Tally;
use super::listing::Listing;
use super::outages::Outages;
use super::rows::Rows;
use super::views::consumers::Consumers;
use super::views::federation::Audit;
use crate::model::{Event, HashSet, Id, Kind, Limits, Message, Name, Newest, Recent, Record, Stamp};
use crate::outcome::Observer;
use crate::topology::Periods;

/// What a view needs beyond the counts.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Detail {
    #[default]
    None,
    /// Each queue also counts what passes the filters.
    Shown,
    /// Each publish is kept whole until it has been delivered.
    Copies,
    All,
}

impl Detail {
    fn counts_shown(self) -> bool {
        matches!(self, Detail::Shown | Detail::All)
    }

    pub(super) fn keeps_copies(self) -> bool {
        matches!(self, Detail::Copies | Detail::All)
    }
}

pub(crate) struct Queues {
    pub(super) rows: Rows<Queue>,
    pub(super) consumers: Consumers,
    pub(super) outages: Outages,
    pub(super) listing: Arc<Listing>,
    /// The first record and the latest have these stamps.
    pub(super) began: Option<Stamp>,
    pub(super) now: Stamp,
    cuts: Cuts,
    /// This begins with the first federation link, and has the publishes from then on.
    federation: Option<Box<(Audit, Newest<Entry>)>>,
    /// For a body and perhaps a queue, this is the latest delivery that may have been of any such publish.
    undecided: Recent<u64, Id>,
    /// It has had so many entries. It may have forgotten those up to the first id, and will forget up to the second.
    undecided_count: u64,
    forgotten_until: Id,
    forgotten_next: Id,
    /// A delivery came by each of these routes that no known binding explains.
    unexplained_routes: Recent<u64, ()>,
    /// Deliveries may be missing from the capture in these periods.
    blind: Periods,
    /// Each vhost has been reached at these servers.
    servers: HashSet<(u32, SocketAddr)>,
    pub(super) has_deliveries: bool,
    has_gets: bool,
    pub(super) has_unread_clients: bool,
    /// So many deliveries came from an unknown queue, and so many publishes went to unknown ones.
    pub(super) unnamed_deliveries: u64,
    pub(crate) unrouted_publishes: u64,
    /// These messages were lost and have had to make room. They wait here only for a view that takes them.
    pub(crate) evicted: Vec<Lost>,
    evicted_losses: Rows<Losses>,
    /// So many messages were no longer followed when their queue was cleared or restarted.
    missed: u64,
    weight: usize,
    detail: Detail,
    limits: Limits,
}

impl Queues {
    pub(crate) fn new(limits: Limits, detail: Detail, listing: Arc<Listing>) -> Queues {
        Queues {
            rows: Rows::new(limits.report_rows()),
            consumers: Consumers::new(limits, true, listing.clone()),
            outages: Outages::default(),
            listing,
            began: None,
            now: Stamp::default(),
            cuts: Cuts::new(limits.connections()),
            federation: None,
            undecided: Recent::new(limits.unsettled_messages() / 2),
            undecided_count: 0,
            forgotten_until: 0,
            forgotten_next: 0,
            unexplained_routes: Recent::new(limits.report_rows()),
            blind: Periods::default(),
            servers: HashSet::default(),
            has_deliveries: false,
            has_gets: false,
            has_unread_clients: false,
            unnamed_deliveries: 0,
            unrouted_publishes: 0,
            evicted: Vec::new(),
            evicted_losses: Rows::new(limits.report_rows()),
            missed: 0,
            weight: 0,
            detail,
            limits,
        }
    }

    fn budget(&self) -> usize {
        if self.detail.keeps_copies() { self.limits.pending_bytes() } else { self.limits.journey_bytes() / 2 }
    }

    /// Changes a queue, which is made if it is new. Every change of entries goes through here to be weighed.
    #[inline]
    fn update<T>(&mut self, record: &Record, name: Option<&Name>, change: impl FnOnce(&mut Queue) -> T) -> T {
        let key = (record.vhost_id, name);
        if self.rows.is_full() && self.rows.read(key).is_none() {
            for mut queue in self.rows.make_room() {
                self.weight -= queue.weight;
                self.let_go(&mut queue, usize::MAX);
            }
        }
        let new = || Queue {
            vhost: record.client.vhost.clone(),
            vhost_id: record.vhost_id,
            name: name.cloned(),
            ..Queue::default()
        };
        let (_, queue) = self.rows.entry(key, new);
        let before = queue.weight;
        let result = change(queue);
        self.weight = self.weight + queue.weight - before;
        result
    }

    /// Drops the oldest entries of a queue, and keeps the account of those that are lost.
    fn let_go(&mut self, queue: &mut Queue, count: usize) {
        for _ in 0..count {
            let Some((id, _)) = queue.entries.first() else { break };
            let Some(entry) = queue.take(id) else { break };
            match self.judge(queue, id, &entry) {
                Fate::Lost(loss) => self.retire(Lost { id, entry, queue: queue.name.clone(), loss }),
                Fate::Waiting => queue.unfollowed += 1,
                Fate::DeadLettered(_) | Fate::Unknown => {}
            }
        }
    }

    fn retire(&mut self, lost: Lost) {
        losses::add(&mut self.evicted_losses, &lost);
        if self.detail.keeps_copies() {
            self.evicted.push(lost);
        }
    }

    /// Frees a quarter of each queue that holds more than the mean.
    #[cold]
    fn make_room(&mut self) {
        let mean = self.weight / self.rows.all.iter().filter(|queue| queue.weight > 0).count().max(1);
        for place in 0..self.rows.all.len() {
            if self.rows.all[place].weight >= mean {
                let mut queue = std::mem::take(&mut self.rows.all[place]);
                let before = queue.weight;
                let count = queue.entries.len().div_ceil(4);
                self.let_go(&mut queue, count);
                self.weight -= before - queue.weight;
                self.rows.all[place] = queue;
            }
        }
    }

    /// Says what has become of a publish in a queue that has not been seen to deliver it.
    pub(crate) fn fate(&self, vhost_id: u32, queue: Option<&Name>, id: Id) -> Option<Fate> {
        let queue = self.rows.read((vhost_id, queue))?;
        let (_, entry) = queue.entries.onward(id).next().filter(|(found, _)| *found == id)?;
        Some(self.judge(queue, id, entry))
    }

    /// Gives the fate of each message of a queue that is still followed.
    pub(super) fn fates<'a>(&'a self, queue: &'a Queue) -> impl Iterator<Item = (Id, &'a Entry, Fate)> {
        queue.entries.onward(0).map(move |(id, entry)| (id, entry, self.judge(queue, id, entry)))
    }

    /// Gives the lost messages, but for those that were evicted.
    pub(crate) fn lost(&self) -> impl Iterator<Item = Lost> {
        let in_failovers = self.lost_in_failovers();
        let crossed: HashSet<(Id, Option<Name>)> =
            in_failovers.iter().map(|lost| (lost.id, lost.queue.clone())).collect();
        let may_all_lose = !self.outages.all.is_empty() || !self.cuts.is_empty();
        let in_queues =
            self.rows.all.iter().filter(move |queue| may_all_lose || queue.may_lose()).flat_map(move |queue| {
                self.fates(queue).filter_map(|(id, entry, fate)| match fate {
                    Fate::Lost(loss) => Some(Lost { id, entry: entry.clone(), queue: queue.name.clone(), loss }),
                    _ => None,
                })
            });
        let on_the_way =
            self.cuts.auto_acked.iter().take_while(|_| !self.cuts.is_empty()).filter_map(|own| self.cuts.delivery(own));
        let is_new = move |lost: &Lost| crossed.is_empty() || !crossed.contains(&(lost.id, lost.queue.clone()));
        in_queues.chain(on_the_way).filter(is_new).chain(in_failovers)
    }

    fn lost_in_failovers(&self) -> Vec<Lost> {
        let Some((audit, entries)) = self.federation.as_deref() else { return Vec::new() };
        let lost = |(queue, id, overtaker): (&Name, Id, Stamp)| {
            let evidence = "a later publish arrived downstream, and it never did";
            let loss = Loss::new(Cause::Failover, false, overtaker, evidence);
            Some(Lost { id, entry: entries.get(&id)?.clone(), queue: Some(queue.clone()), loss })
        };
        audit.lost().filter_map(lost).collect()
    }

    /// Adds up all lost messages, the evicted ones too.
    pub(super) fn losses(&self) -> Rows<Losses> {
        let mut table = self.evicted_losses.clone();
        for lost in self.lost() {
            losses::add(&mut table, &lost);
        }
        table
    }

    /// Counts the consumers of a queue, unless neither the wire nor the broker shows any number.
    pub(super) fn consumer_count(&self, queue: &Queue) -> Option<u64> {
        let counted = queue.strangers.map(|strangers| strangers + queue.consumers);
        let listed = || self.listing.consumer_count(queue.vhost.as_ref(), queue.name.as_ref()?);
        counted.or_else(listed).or(Some(queue.consumers).filter(|&count| count > 0))
    }

    pub(super) fn trend(&self, queue: &Queue) -> Option<(Rise, bool)> {
        queue.growth.trend(self.now)
    }

    /// Counts the messages that a limit has kept from being judged.
    pub(crate) fn left_out(&self) -> u64 {
        self.missed + self.evicted_losses.left_out
    }
}

impl Observer for Queues {
    fn observe(&mut self, record: &Record) {
        self.began.get_or_insert(record.stamp);
        self.now = record.stamp;
        self.consumers.observe(record);
        match &record.event {
            Event::Message(message) if message.kind == Kind::Publish => self.publish(record, message),
            Event::Message(message) if message.kind.is_delivery() => self.deliver(record, message),
            Event::Command(command) => self.command(record, command),
            _ => {}
        }
        self.count_consumers(record);
        if let Some(message) = record.message().filter(|_| self.detail.counts_shown() && record.selected) {
            self.show(record, message);
        }
        if let Some((audit, _)) = self.federation.as_deref_mut() {
            audit.observe(record);
        }
        if self.weight > self.budget() {
            self.make_room();
        }
    }

    fn conclude(&mut self, record: &Record, message: &Message) {
        self.consumers.conclude(record, message);
        self.count_consumers(record);
        if message.left_early {
            self.revise(record, message);
        }
        if self.detail.counts_shown() && record.selected && record.selection_awaits_outcome {
            self.show(record, message);
        }
        if let Some((audit, _)) = self.federation.as_deref_mut() {
            audit.conclude(record, message);
        }
    }
}
