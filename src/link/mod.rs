//! Ties each delivery to its publish. `docs/linking.md` explains the method.
//!
//! A record is handled twice. When it enters, a publish is routed and indexed and a declaration applied.
//! A little later it leaves, and a delivery is linked: by then its rivals and any late publish are in view.

mod choice;
mod comebacks;
mod crossings;
mod deaths;
mod index;
mod line;
mod queue;
mod realm;
mod routing;
mod singles;
mod suspects;
mod twins;

use std::collections::VecDeque;
use std::sync::Arc;

pub(crate) use deaths::deaths;

use self::choice::{Choice, Wanted};
use self::comebacks::{Comebacks, Departure, attempts};
use self::crossings::Crossings;
use self::index::{Fate, Index, Publish, Shape, channel_key};
use self::realm::{RealmId, Realms, UNKNOWN_REALM};
use self::suspects::{Past, Suspects};
use crate::amqp::v091::Property;
use crate::base::{Health, Limit, Limits, MILLISECOND, Moment, Nanos, Peer, Protocol, SECOND};
use crate::dumps::Definitions;
use crate::record::{
    Action, Client, Command, Crossing, Event, Hop, Identity, Kind, Link, Message, Outcome, PREFETCH_DISTANCE, Record,
    Role, Trait, Unlinked,
};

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

struct Waiting {
    record: Record,
    realm: RealmId,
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
    realms: Realms,
    comebacks: Comebacks,
    crossings: Crossings,
    blindness: Blindness,
    health: Health,
}

fn shape(message: &Message, identity: Identity, client: &Client, realm: RealmId) -> Shape {
    let is_v10 = client.protocol == Protocol::V10;
    Shape { realm, route: message.route, traits: identity.traits, is_v10, has_died: message.marks.dead_lettered }
}

fn key(message: &Message) -> Option<u64> {
    message.identity.map(|identity| identity.fingerprint.key())
}

fn fate(outcome: Outcome) -> Fate {
    match outcome {
        Outcome::Confirmed | Outcome::Committed | Outcome::Sent => Fate::Entered,
        Outcome::Returned | Outcome::RolledBack | Outcome::ChannelError => Fate::Refused,
        _ => Fate::Maybe,
    }
}

/// When a publish entered its queues, at the earliest and the latest.
fn placing(message: &Message, seen: Moment) -> (Moment, Moment) {
    let sent = message.committed_from.unwrap_or(seen);
    let answered = message.outcome_after.filter(|_| !message.outcome_inferred).map(|after| seen + after);
    let is_unbounded = message.routing.as_ref().is_some_and(|routing| routing.erratic)
        || (message.transactional && message.outcome != Outcome::Committed);
    (sent, if is_unbounded { Moment::NEVER } else { answered.unwrap_or(sent + PLACING) })
}

impl Linker {
    pub(crate) fn new(options: Options) -> Linker {
        let publishes = options.limits.indexed_publishes();
        Linker {
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            index: Index::new(publishes),
            realms: Realms::new(options.definitions.clone()),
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
            coming.get(2 * PREFETCH_DISTANCE).into_iter().for_each(Record::prefetch);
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

    fn prefetch(&self) {
        if let Some(soon) = self.waiting.get(PREFETCH_DISTANCE) {
            soon.record.prefetch();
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

    fn enter(&mut self, record: &mut Record) -> (RealmId, bool) {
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

    fn index(&mut self, id: u64, client: &Arc<Client>, message: &mut Message, realm_id: RealmId, seen: Moment) {
        let realm = self.realms.get(realm_id);
        if realm_id != UNKNOWN_REALM && !message.discarded {
            message.routing = realm.router.route(message);
        }
        // One queue may refuse what another takes.
        let has_one_queue =
            message.routing.as_ref().is_some_and(|routing| routing.complete && routing.queues.len() == 1);
        let is_refused = message.discarded || (message.outcome == Outcome::Nacked && has_one_queue);
        let fate = if is_refused { Fate::Refused } else { fate(message.outcome) };
        let Some(identity) = message.identity.filter(|_| fate != Fate::Refused) else { return };
        let property = |tell: Trait, property| {
            (identity.traits.0[tell as usize] != 0).then(|| message.properties().get(property))?
        };
        realm.has_priorities |=
            property(Trait::Priority, Property::Priority).is_some_and(|value| value.integer() != Some(0));
        let lifetime = property(Trait::Expiration, Property::Expiration)
            .and_then(|value| str::from_utf8(value.text()?).ok()?.parse().ok());
        let (sent, placed) = placing(message, seen);
        self.index.insert(Publish {
            id,
            client: client.clone(),
            fingerprint: identity.fingerprint,
            seen,
            sent,
            placed,
            expires: lifetime.map_or(Moment::NEVER, |millis: i64| sent + millis.saturating_mul(MILLISECOND)),
            shape: shape(message, identity, client, realm_id),
            channel: message.channel,
            fate,
            has_bcc: message.marks.has_bcc,
            may_come_back: false,
            routing: message.routing.clone(),
            takers: Default::default(),
        });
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
                self.link(record.id, client, message, (*realm, *announced), now);
                if let Some(message) = record.message()
                    && let Some(role) = record.client.role(message.queue.as_deref())
                {
                    self.crossings.carry(record, message, role, *realm);
                }
            }
            _ => {}
        }
    }

    fn observe(&mut self, command: &Command, realm: RealmId, now: Moment) {
        let Blindness { publishes_until, deliveries_until } = &mut self.blindness;
        match command.action {
            Action::Gap | Action::Malformed if command.fields.is("cause", "ended") => {}
            Action::Gap | Action::Malformed if command.fields.is("from", Peer::Client.name()) => {
                *publishes_until = (*publishes_until).max(Some(now + PLACING));
            }
            Action::Gap | Action::Malformed => *deliveries_until = (*deliveries_until).max(now),
            Action::Encrypted => (*publishes_until, *deliveries_until) = (Some(Moment::NEVER), Moment::NEVER),
            _ => self.realms.get(realm).observe(command, now),
        }
    }

    fn arrive(&mut self, id: u64, client: &Client, message: &mut Message, realm: RealmId, now: Moment) {
        let Some(identity) = message.identity else {
            return self.blindness.publishes_until = self.blindness.publishes_until.max(Some(now + PLACING));
        };
        // A shovel that publishes over the wire.
        if client.role(None).is_some() {
            message.crossing = self
                .crossings
                .find(identity.fingerprint, now, |_| true)
                .inspect(|crossing| self.crossings.republish(id, crossing.clone(), now));
        }
        let realm = self.realms.get(realm);
        if realm.has_bounded_queues && fate(message.outcome) == Fate::Entered {
            let (sent, placed) = placing(message, now);
            for name in message.routing.iter().flat_map(|routing| &routing.queues) {
                realm
                    .queues
                    .get_mut(name)
                    .filter(|queue| queue.is_bounded())
                    .into_iter()
                    .for_each(|queue| queue.arrive(sent, placed));
            }
        }
    }

    fn link(
        &mut self,
        id: u64,
        client: &Client,
        message: &mut Message,
        (realm_id, announced): (RealmId, bool),
        now: Moment,
    ) {
        let (Some(identity), name) = (message.identity, message.queue.as_ref()) else {
            message.link = Link::Missing(Unlinked::Incomplete);
            return self.blindness.deliveries_until = self.blindness.deliveries_until.max(now);
        };
        let (fingerprint, channel) = (identity.fingerprint, channel_key(client, message.channel));
        let realm = self.realms.get(realm_id);
        let queue_id = name.map(|name| realm.queue(name).begin_delivery(message, channel, now));
        let twins = self.index.twins.get_mut(&fingerprint.key());
        let has_twins = twins.is_some();
        let rivals = twins.zip(queue_id).filter(|_| announced).map_or((0, 0), |(twins, queue)| twins.rivals(queue));
        let role = if message.marks.federated {
            Some(Role::Federation)
        } else {
            message.marks.shovelled.then_some(Role::Shovel)
        };
        let wanted = Wanted {
            message,
            fingerprint,
            shape: shape(message, identity, client, realm_id),
            now,
            until: now + self.options.clock_error,
            has_crossed: false,
            first_route: deaths::first_death(message).and_then(|death| death.route()),
            rivals,
        };
        let (comebacks, blindness, blur) = (&mut self.comebacks, &self.blindness, self.options.clock_error);
        let mut choice = Choice { wanted, realm, comebacks, blindness, blur, is_accounted: false };
        let is_carrier = client.role(message.queue.as_deref()).is_some();
        let carried =
            self.crossings.find(identity.fingerprint, now, |from| role.is_some() || !is_carrier || from != realm_id);
        let (mut link, mut serial) = choice.make(&mut self.index);
        let mut crossing = link.publisher().and_then(|publisher| self.crossings.republished(publisher.id, now));
        if crossing.is_none() && (role.is_some() || matches!(link, Link::Missing(_))) {
            if let (None, Some(role)) = (&carried, role) {
                choice.wanted.has_crossed = true;
                let hops = vec![Hop { role, carrier: None, record: None, queue: None }];
                crossing = Some(Arc::new(Crossing { origin: choice.make(&mut self.index).0, hops }));
            }
            crossing = carried.or(crossing);
            if let Some(crossing) = &crossing {
                (link, serial) = (crossing.origin.clone(), None);
            }
        } else if crossing.is_none()
            && let Some(other) = self.crossings.find(identity.fingerprint, now, |from| {
                from != realm_id && from != UNKNOWN_REALM && realm_id != UNKNOWN_REALM
            })
        {
            // A shovel may leave no mark, so this can be either.
            let mut suspects = Suspects::new(now);
            [link, other.origin.clone()].into_iter().for_each(|link| suspects.add_past(&Past { link, at: now }));
            (link, serial) = (suspects.verdict(Link::Unique), None);
        }
        choice.note_offset(&link, serial, &mut self.index.publishes);
        if let Link::Missing(reason) = &mut link {
            *reason =
                if self.index.forgotten_until.is_some() { Unlinked::MaybeForgotten } else { Unlinked::NotCaptured };
        }
        (message.link, message.crossing) = (link, crossing);
        let (Some(name), Some(queue_id)) = (name, queue_id) else {
            if has_twins {
                self.blindness.deliveries_until = self.blindness.deliveries_until.max(now);
            }
            return;
        };
        self.realms.get(realm_id).queue(name).end_delivery(message, now);
        let place = (fingerprint.key(), queue_id);
        let is_unique = matches!(message.link, Link::Unique(_));
        if is_unique && message.redelivered == Some(true) {
            self.comebacks.take_requeued(place, attempts(message), now, now + self.options.clock_error);
        }
        match message.outcome {
            Outcome::Acked | Outcome::AutoAcked => {}
            Outcome::Pending | Outcome::Unknown if is_unique || !has_twins => {
                serial
                    .and_then(|serial| self.index.publishes.get_mut(serial))
                    .into_iter()
                    .for_each(|publish| publish.may_come_back = true);
            }
            outcome => {
                let rejection = deaths(message).find(|death| death.is_rejection() && *death.queue() == **name);
                let (past, rejections) =
                    (Past { link: message.link.clone(), at: now }, rejection.map_or(0, |death| death.count()));
                self.comebacks.depart(
                    Departure { id, place, past, channel, rejections, attempts: attempts(message).unwrap_or(0) },
                    outcome,
                    message.settled_at.unwrap_or(now),
                );
            }
        }
    }
}
