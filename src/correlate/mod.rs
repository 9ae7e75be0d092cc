//! Ties each delivery to its publish. `docs/linking.md` explains the method.
//!
//! A record is handled twice. When it enters, a publish is routed and indexed and a declaration applied.
//! A little later it leaves, and a delivery is linked: by then its rivals and any late publish are in view.

mod choice;
mod comebacks;
mod crossings;
mod deliveries;
pub(crate) mod fingerprint;
mod index;
mod line;
mod order;
mod publishes;
mod queue;
mod queues;
mod singles;
mod suspects;
mod twins;
mod vhost;
mod vhosts;
mod wanted;

use std::collections::VecDeque;
use std::sync::Arc;

use self::comebacks::Comebacks;
use self::crossings::Crossings;
use self::deliveries::Handover;
use self::index::{Index, channel_key};
use self::publishes::fate;
use self::vhosts::{VhostId, Vhosts};
use crate::model::{
    Action, Command, Event, Health, Kind, Limit, Limits, MILLISECOND, Message, Moment, Nanos, PREFETCH_DISTANCE, Peer,
    Record, SECOND,
};
use crate::topology::Definitions;

/// Things on different connections that are closer than this may have happened in either order.
const RACE: Nanos = 50 * MILLISECOND;
/// How long a publish that nothing answers may take to reach its queues.
const PLACING: Nanos = SECOND;
/// How long a delivery waits for a publish that was held up behind a hole or is in another file.
const STRAGGLING: Nanos = SECOND;

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) limits: Limits,
    pub(crate) definitions: Arc<[Definitions]>,
    /// How far apart the files' clocks may be after correction; 0 for one clock.
    pub(crate) clock_error: Nanos,
    /// Deliveries do not wait for stragglers.
    pub(crate) is_live: bool,
}

/// Until when the capture may have missed messages.
struct Blindness {
    publishes_until: Option<Moment>,
    deliveries_until: Moment,
}

impl Blindness {
    fn miss_publishes(&mut self, now: Moment) {
        self.publishes_until = self.publishes_until.max(Some(now + PLACING));
    }

    fn miss_deliveries(&mut self, now: Moment) {
        self.deliveries_until = self.deliveries_until.max(now);
    }
}

struct Waiting {
    record: Record,
    realm: VhostId,
    weight: usize,
    /// It is a delivery of twins, counted among its queue's traffic.
    announced: bool,
    /// For a whole delivery, its key in the index.
    sought: Option<u64>,
}

pub(crate) struct Linker {
    options: Options,
    waiting: VecDeque<Waiting>,
    waiting_bytes: usize,
    index: Index,
    realms: Vhosts,
    comebacks: Comebacks,
    crossings: Crossings,
    blindness: Blindness,
    health: Health,
}

fn key(message: &Message) -> Option<u64> {
    message.identity.map(|identity| identity.fingerprint.key())
}

impl Linker {
    pub(crate) fn new(options: Options) -> Linker {
        let publishes = options.limits.indexed_publishes();
        Linker {
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            index: Index::new(publishes),
            realms: Vhosts::new(options.definitions.clone()),
            comebacks: Comebacks::new(publishes / 4),
            crossings: Crossings::new(publishes / 4),
            blindness: Blindness { publishes_until: None, deliveries_until: Moment::EARLIEST },
            health: Health::default(),
            options,
        }
    }

    /// Takes all of `records`.
    pub(crate) fn extend(&mut self, records: &mut Vec<Record>, out: &mut Vec<Record>) {
        out.reserve(records.len());
        let mut records = records.drain(..);
        while let Some(record) = records.next() {
            let coming = records.as_slice();
            coming.get(2 * PREFETCH_DISTANCE).into_iter().for_each(Record::claim);
            coming
                .get(PREFETCH_DISTANCE)
                .and_then(Record::message)
                .and_then(key)
                .into_iter()
                .for_each(|key| self.index.prefetch_entry(key));
            self.push(record, out);
        }
    }

    fn push(&mut self, mut record: Record, out: &mut Vec<Record>) {
        self.release(record.stamp.moment, out);
        let (realm, announced) = self.enter(&mut record);
        let weight = record.weight();
        self.waiting_bytes += weight;
        let sought = record.message().filter(|message| message.kind.is_delivery()).and_then(key);
        self.waiting.push_back(Waiting { record, realm, weight, announced, sought });
    }

    /// All records up to `horizon` have been pushed.
    pub(crate) fn release(&mut self, horizon: Moment, out: &mut Vec<Record>) {
        while let Some(head) = self.waiting.front() {
            let age = horizon - head.record.stamp.moment;
            let must_wait =
                age <= RACE + self.options.clock_error || (age <= STRAGGLING && self.needs_stragglers(head));
            if must_wait && self.waiting_bytes <= self.options.limits.waiting_bytes() / 4 {
                break;
            }
            let Some(mut waiting) = self.waiting.pop_front() else { break };
            self.waiting_bytes -= waiting.weight;
            self.prefetch();
            self.leave(&mut waiting);
            out.push(waiting.record);
        }
    }

    #[inline(always)]
    fn prefetch(&self) {
        if let Some(soon) = self.waiting.get(PREFETCH_DISTANCE) {
            soon.record.claim();
            soon.sought.into_iter().for_each(|key| self.index.prefetch_entry(key));
        }
        let sooner = self.waiting.get(PREFETCH_DISTANCE / 2);
        sooner.and_then(|waiting| waiting.sought).into_iter().for_each(|key| self.index.prefetch_publish(key));
    }

    pub(crate) fn finish(mut self, out: &mut Vec<Record>) -> Health {
        self.release(Moment::NEVER, out);
        self.health.reached(Limit::LinkIndex, self.index.publishes.forgotten() + self.crossings.forgotten);
        self.health
    }

    fn needs_stragglers(&self, Waiting { record, realm, announced, sought, .. }: &Waiting) -> bool {
        let Some(key) = sought.filter(|_| !self.options.is_live) else { return false };
        let queue = || self.realms.find_queue(*realm, record.message()?.queue.as_ref()?);
        (*announced && queue().is_some_and(|queue| queue.awaits_burst())) || !self.index.knows(key)
    }

    fn enter(&mut self, record: &mut Record) -> (VhostId, bool) {
        let (client, now) = (&record.client, record.stamp.moment);
        if self.realms.entries > self.options.limits.topology_entries() {
            self.realms.clear();
            self.health.reached(Limit::Topology, 1);
        }
        let realm = self.realms.of(client);
        match &mut record.event {
            Event::Command(command) => self.realms.declare(client, command, now),
            Event::Outcome(settled) => {
                if let Some(publish) = self.index.publishes.by_id(settled.of) {
                    publish.fate = fate(settled.outcome);
                }
            }
            Event::Message(message) if message.kind == Kind::Publish => {
                self.index(record.id, client, message, realm, now)
            }
            Event::Message(message) if message.kind.is_delivery() && message.redelivered != Some(true) => {
                if let (Some(key), Some(name)) = (key(message), &message.queue)
                    && let Some(twins) = self.index.twins.get_mut(&key)
                {
                    twins.announce(self.realms.get(realm).queue(name).id, channel_key(client, message.channel), now);
                    return (realm, true);
                }
            }
            _ => {}
        }
        (realm, false)
    }

    fn leave(&mut self, waiting: &mut Waiting) {
        let Waiting { record, realm, announced, .. } = waiting;
        let (client, now) = (&record.client, record.stamp.moment);
        match &mut record.event {
            Event::Command(command) => self.observe(command, *realm, now),
            Event::Outcome(settled) => self.comebacks.decide(settled.of, settled.outcome, now),
            Event::Message(message) if message.kind == Kind::Publish => {
                self.arrive(record.id, client, message, *realm, now)
            }
            Event::Message(message) if message.kind.is_delivery() => {
                self.link(message, Handover { id: record.id, client, realm: *realm, announced: *announced, now });
                if let Some(message) = record.message()
                    && let Some(role) = record.client.role(message.queue.as_deref())
                {
                    self.crossings.carry(record, message, role, *realm);
                }
            }
            _ => {}
        }
    }

    fn observe(&mut self, command: &Command, realm: VhostId, now: Moment) {
        match command.action {
            Action::Gap { is_at_end: true, .. } => {}
            Action::Gap { from: Peer::Client, .. } | Action::Malformed { from: Peer::Client } => {
                self.blindness.miss_publishes(now)
            }
            Action::Gap { .. } | Action::Malformed { .. } => self.blindness.miss_deliveries(now),
            Action::Encrypted { .. } => {
                self.blindness = Blindness { publishes_until: Some(Moment::NEVER), deliveries_until: Moment::NEVER }
            }
            _ => self.realms.get(realm).observe(command, now),
        }
    }
}
