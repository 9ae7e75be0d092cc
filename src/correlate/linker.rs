//! Lets each record wait a little, so that a delivery is linked with its rivals and any late news in view.
//!
//! A record is handled twice. When it enters, a publish is routed and indexed, and a command's doubts are noted.
//! When it leaves, a delivery is linked, and a command's facts are noted.

use std::collections::VecDeque;
use std::sync::Arc;

use super::basis::Basis;
use super::broker::Broker;
use super::consumed::Consumed;
use super::crossings::Crossings;
use super::deliveries::Handover;
use super::facts;
use super::index::Index;
use super::snapshots::Snapshots;
use super::timing::{NOTICING, RACE, STRAGGLING};
use super::unseen::Unseen;
use crate::model::{
    Action, Event, HashMap, Health, Kind, Limit, Limits, Message, Moment, Nanos, PREFETCH_DISTANCE, Record,
};
use crate::topology::{Definitions, Snapshot, VhostId, Vhosts};

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) limits: Limits,
    pub(crate) definitions: Arc<[Definitions]>,
    /// The files' clocks may be this far apart after correction. It is 0 for one clock.
    pub(crate) clock_error: Nanos,
    /// Deliveries do not wait for stragglers.
    pub(crate) is_live: bool,
}

struct Waiting {
    record: Record,
    vhost: VhostId,
    weight: usize,
    /// It is a delivery that has twins, and they have been told of it.
    is_announced: bool,
    /// A whole delivery is looked for in the index by this key.
    sought: Option<u64>,
    basis: Basis,
}

pub(crate) struct Linker {
    options: Options,
    waiting: VecDeque<Waiting>,
    waiting_bytes: usize,
    broker: Broker,
    snapshots: Snapshots,
    health: Health,
}

fn key(message: &Message, basis: Basis) -> Option<u64> {
    message.identity.as_ref().map(|identity| basis.key(identity))
}

impl Linker {
    pub(crate) fn new(options: Options) -> Linker {
        let publishes = options.limits.indexed_publishes();
        let broker = Broker {
            index: Index::new(publishes),
            vhosts: Vhosts::new(options.definitions.clone(), options.limits),
            contents: HashMap::default(),
            room: options.limits.queue_history_bytes(),
            unseen: Unseen::new(),
            crossings: Crossings::new(publishes / 4),
            undecided: HashMap::default(),
            most_undecided: publishes / 4,
            consumed: Consumed::default(),
            is_mixed: false,
            has_mqtt_correlation: false,
            blur: options.clock_error,
        };
        Linker {
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            broker,
            snapshots: Snapshots::default(),
            health: Health::default(),
            options,
        }
    }

    pub(crate) fn add_snapshot(&mut self, snapshot: Arc<Snapshot>) {
        self.snapshots.add(snapshot);
    }

    /// Takes all of `records`.
    pub(crate) fn extend(&mut self, records: &mut Vec<Record>, out: &mut Vec<Record>) {
        out.reserve(records.len());
        let mut records = records.drain(..);
        while let Some(record) = records.next() {
            let coming = records.as_slice();
            if let Some(later) = coming.get(2 * PREFETCH_DISTANCE) {
                later.claim();
            }
            if let Some(key) = coming.get(PREFETCH_DISTANCE).and_then(|soon| key(soon.message()?, Basis::Fingerprint)) {
                self.broker.index.prefetch_entry(Basis::Fingerprint, key);
            }
            self.push(record, out);
        }
    }

    fn push(&mut self, mut record: Record, out: &mut Vec<Record>) {
        self.release(record.stamp.moment, out);
        self.broker.is_mixed |= record.client.protocol.drops_properties();
        let delivery = record.message().filter(|message| message.kind.is_delivery());
        let basis = delivery.map_or(Basis::Fingerprint, |message| self.broker.basis(message, &record.client));
        let sought = delivery.and_then(|message| key(message, basis));
        let (vhost, is_announced) = self.enter(&mut record, basis);
        facts::add(&mut record, self.broker.vhosts.get(vhost));
        if record.command().is_some_and(|command| matches!(command.action, Action::Hint(_))) {
            return;
        }
        let routing = record.message().and_then(|message| message.routing.as_ref());
        let weight = record.weight() + routing.map_or(0, |routing| size_of_val(&routing.queues[..]));
        self.waiting_bytes += weight;
        self.waiting.push_back(Waiting { record, vhost, weight, is_announced, sought, basis });
    }

    /// All records up to `horizon` have been pushed.
    pub(crate) fn release(&mut self, horizon: Moment, out: &mut Vec<Record>) {
        while let Some(head) = self.waiting.front() {
            let age = horizon - head.record.stamp.moment;
            let must_wait = age <= RACE + 2 * self.options.clock_error || self.awaits_news(head, age);
            if must_wait && self.waiting_bytes <= self.options.limits.waiting_bytes() / 4 {
                break;
            }
            let Some(mut waiting) = self.waiting.pop_front() else { break };
            self.waiting_bytes -= waiting.weight;
            self.prefetch();
            self.leave(&mut waiting);
            if !waiting.record.command().is_some_and(|command| command.is_implied) {
                out.push(waiting.record);
            }
        }
    }

    /// A twin waits for news of a gap, and a delivery from a file for a publish that has not come.
    #[inline]
    fn awaits_news(&self, waiting: &Waiting, age: Nanos) -> bool {
        if self.options.is_live {
            return waiting.is_announced && age <= NOTICING;
        }
        age <= STRAGGLING
            && waiting.sought.is_some_and(|key| waiting.is_announced || !self.broker.index.knows(waiting.basis, key))
    }

    #[inline(always)]
    fn prefetch(&self) {
        if let Some(soon) = self.waiting.get(PREFETCH_DISTANCE) {
            soon.record.claim();
            if let Some(key) = soon.sought {
                self.broker.index.prefetch_entry(soon.basis, key);
            }
        }
        if let Some(&Waiting { sought: Some(key), basis, .. }) = self.waiting.get(PREFETCH_DISTANCE / 2) {
            self.broker.index.prefetch_publish(basis, key);
        }
    }

    pub(crate) fn finish(mut self, out: &mut Vec<Record>) -> Health {
        self.release(Moment::NEVER, out);
        self.health_so_far()
    }

    pub(crate) fn health_so_far(&self) -> Health {
        let mut health = self.health.clone();
        health.reached(Limit::LinkIndex, self.broker.index.publishes.first() + self.broker.crossings.forgotten);
        health.reached(Limit::Vhosts, self.broker.vhosts.left_out);
        health
    }

    fn enter(&mut self, record: &mut Record, basis: Basis) -> (VhostId, bool) {
        let (id, client, now) = (record.id, &record.client, record.stamp.moment);
        let broker = &mut self.broker;
        if broker.entries() > self.options.limits.topology_entries() {
            self.health.reached(broker.make_room(self.options.limits, now), 1);
        }
        self.snapshots.enter(record.stamp, broker);
        let vhost = broker.vhosts.of(client);
        broker.vhosts.recount(vhost);
        match &mut record.event {
            Event::Command(command) => broker.note_doubts(client, command, vhost, now),
            Event::Outcome(settled) => {
                broker.revise(settled, now);
                broker.decide(settled, now);
            }
            Event::Message(message) if message.kind == Kind::Publish => broker.publish(id, client, message, vhost, now),
            Event::Message(message) if message.kind.is_delivery() => {
                return (vhost, broker.announce(message, Handover { id, client, vhost, basis, now }));
            }
            _ => {}
        }
        (vhost, false)
    }

    fn leave(&mut self, waiting: &mut Waiting) {
        let Waiting { record, vhost, is_announced, basis, .. } = waiting;
        let (id, client, now) = (record.id, &record.client, record.stamp.moment);
        let broker = &mut self.broker;
        self.snapshots.leave(now, self.options.limits.topology_entries() / 8, broker);
        match &mut record.event {
            Event::Command(command) => broker.note_facts(client, command, *vhost, now),
            // Its delivery was still waiting here when it entered.
            Event::Outcome(settled) => broker.decide(settled, now),
            Event::Message(message) if message.kind == Kind::Publish => broker.arrive(id, client, message, *vhost, now),
            Event::Message(message) if message.kind.is_delivery() => {
                broker.link(message, Handover { id, client, vhost: *vhost, basis: *basis, now }, *is_announced);
                if let Some(message) = record.message()
                    && let Some(role) = record.client.role(message.queue.as_deref())
                {
                    broker.crossings.carry(record, message, role, *vhost);
                }
            }
            _ => {}
        }
    }
}
