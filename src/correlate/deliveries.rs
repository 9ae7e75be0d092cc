//! What a delivery changes: it gets its link, leaves its queue, and may come back.

use twox_hash::XxHash3_64;

use super::basis::Basis;
use super::broker::Broker;
use super::carried::Carried;
use super::choice::{Choice, Chosen, Origin};
use super::contents::{AllContents, Contents};
use super::history::{History, home};
use super::passage::Passage;
use super::publish::{Shape, Stop, channel_key};
use super::rivals::Leaving;
use super::runs::{Reading, Run, offset};
use super::timing::RACE;
use super::undecided::Undecided;
use super::unseen::Unseen;
use super::verdict::{Verdict, judge};
use super::wanted::Wanted;
use crate::model::rabbitmq::DIRECT_REPLY_TO;
use crate::model::{Client, Id, Kind, Link, Message, Moment, Outcome, Outlet, Protocol, Unlinked, first_death};
use crate::topology::{UNKNOWN_VHOST, VhostId};

/// The circumstances of a delivery.
#[derive(Clone, Copy)]
pub(super) struct Handover<'a> {
    pub(super) id: Id,
    pub(super) client: &'a Client,
    pub(super) vhost: VhostId,
    pub(super) basis: Basis,
    pub(super) now: Moment,
}

fn find_run(wanted: &Wanted<'_>, origin: &Origin, contents: &mut AllContents) -> Option<Run> {
    let Wanted { message, basis, until, now, .. } = *wanted;
    let reading = Reading {
        basis,
        offset: offset(message, wanted.shape.protocol)?,
        empty_offsets: message.marks.empty_offsets,
        consumer: origin.leaving.consumer,
        since: if message.marks.starts_at_end { message.asked + (until - now) } else { until },
    };
    contents.entry(origin.home).or_default().runs.find(&reading, origin.home)
}

impl Broker {
    #[inline]
    fn origin(&mut self, message: &Message, Handover { id, client, vhost, now, .. }: Handover<'_>) -> Origin {
        let name = message.queue.as_ref();
        let channel = channel_key(client, message.channel);
        let reader = message.consumer_tag().or(name.map(|name| &**name));
        let outlet = message.marks.outlet;
        let consumer = match reader {
            Some(reader) => XxHash3_64::oneshot(reader) ^ channel,
            // A subscription of a stream is a channel. For MQTT, RabbitMQ has a queue for each QoS.
            None if outlet != Outlet::Queue || client.protocol == Protocol::Stream => {
                let is_once = outlet == Outlet::Subscription && message.routing_key().is_none();
                let has_qos = !is_once && message.delivery_tag.is_some();
                XxHash3_64::oneshot_with_seed(channel, &[outlet as u8, has_qos.into()])
            }
            // A delivery of which neither is known stands alone.
            None => id,
        };
        let queue = name.filter(|_| vhost != UNKNOWN_VHOST).and_then(|name| {
            let vhost = self.vhosts.get(vhost);
            let queue = vhost.queue(name);
            queue.note_use(now);
            let (id, is_declared) = (queue.id, queue.is_declared());
            // The sharding plugin gives all of its queues the name of their exchange.
            let may_be_shard = !is_declared && message.exchange() == Some(name) && !vhost.router.follows_keys(name);
            (!may_be_shard).then_some(id)
        });
        let is_timed_get = message.kind == Kind::Get && message.asked != Moment::EARLIEST;
        let earliest = if is_timed_get { message.asked } else { message.asked.max(now - RACE) };
        // Direct reply-to has one name for many queues.
        let is_many = name.is_some_and(|name| **name == *DIRECT_REPLY_TO);
        Origin {
            home: queue.map_or((consumer >> 32 ^ consumer) as Stop, |queue| home(vhost, queue)),
            queue,
            may_be_any_queue: queue.is_none() && !matches!(outlet, Outlet::OwnQueue | Outlet::Retained),
            is_plain: !message.marks.from_stream && !is_many && matches!(outlet, Outlet::Queue | Outlet::OwnQueue),
            leaving: Leaving { earliest: earliest - self.blur, seen: now, consumer },
        }
    }

    /// RabbitMQ makes binary data of MQTT's correlation id wherever it encodes a message for AMQP 1.0, and that changes
    /// the fingerprint.
    #[inline]
    pub(super) fn basis(&self, message: &Message, client: &Client) -> Basis {
        let has_binary_id = || {
            message.extras().get(b"correlation_id").is_some()
                || (client.protocol.is_amqp091() && message.properties().headers().get(b"x-correlation-id").is_some())
        };
        let is_by_body =
            self.is_mixed && (client.protocol.drops_properties() || (self.has_mqtt_correlation && has_binary_id()));
        if is_by_body { Basis::Body } else { Basis::Fingerprint }
    }

    /// Notes that a delivery has left its queue, for the lines of the other basis.
    #[inline]
    fn note_basis(
        unseen: &mut Unseen,
        contents: &mut Contents,
        origin: &Origin,
        message: &Message,
        basis: Basis,
        until: Moment,
    ) {
        let basis = basis as usize;
        contents.read_by[basis] = contents.read_by[basis].max(Some(until));
        if origin.may_be_any_queue && message.marks.outlet == Outlet::Queue && !message.marks.from_stream {
            unseen.read_anywhere[basis] = unseen.read_anywhere[basis].max(Some(until));
        }
    }

    /// Tells a delivery's twins of it, ahead of its turn. Says whether it has any.
    #[inline]
    pub(super) fn announce(&mut self, message: &Message, handover: Handover<'_>) -> bool {
        let basis = handover.basis;
        let Some(key) = message.identity.as_ref().map(|identity| basis.key(identity)) else {
            self.miss_delivery(message, handover);
            return false;
        };
        self.index.prepare(basis);
        if self.is_mixed && message.marks.outlet == Outlet::Queue && self.index.has_twins() {
            let origin = self.origin(message, handover);
            let contents = self.contents.entry(origin.home).or_default();
            Broker::note_basis(&mut self.unseen, contents, &origin, message, basis, handover.now + self.blur);
        }
        if self.index.twins(basis, key).is_none() {
            return false;
        }
        let origin = self.origin(message, handover);
        let Some(twins) = self.index.twins(basis, key) else { return false };
        if origin.may_be_any_queue && !message.marks.from_stream {
            twins.doubted_until = twins.doubted_until.max(Some(handover.now + self.blur));
        }
        if !message.marks.from_stream {
            twins.announce(origin.home, handover.id, origin.leaving);
        }
        true
    }

    /// A delivery is not whole, so it may be any message of its queue.
    fn miss_delivery(&mut self, message: &Message, handover: Handover<'_>) {
        let origin = self.origin(message, handover);
        let is_final = matches!(message.outcome, Outcome::Acked | Outcome::AutoAcked);
        match origin.queue {
            Some(_) if is_final => self
                .contents
                .entry(origin.home)
                .or_default()
                .doubt
                .add(handover.now + self.blur, origin.leaving.earliest),
            _ => self.unseen.miss_deliveries(handover.now + self.blur),
        }
    }

    #[inline]
    pub(super) fn link(&mut self, message: &mut Message, handover: Handover<'_>, is_announced: bool) {
        let Handover { id, client, basis, now, .. } = handover;
        let Some(identity) = message.identity else {
            message.link = Link::Missing(Unlinked::Incomplete);
            return;
        };
        let origin = self.origin(message, handover);
        let vhost = self.vhosts.get(handover.vhost);
        let until = now + self.blur;
        let is_stalled = self.unseen.is_stalled(client.connection, now);
        let mut wanted = Wanted {
            message,
            fingerprint: identity.fingerprint,
            basis,
            key: basis.key(&identity),
            body: identity.body.key(),
            carried: Carried::UNKNOWN,
            routing_key: 0,
            shape: Shape::of(message, identity, client, handover.vhost),
            now,
            until,
            has_crossed: false,
            may_be_modified: false,
            first_route: message.marks.dead_lettered.then(|| first_death(message)?.route()).flatten(),
        };
        if self.is_mixed {
            wanted.look_across_protocols(vhost);
        }
        let run = if message.marks.from_stream { find_run(&wanted, &origin, &mut self.contents) } else { None };
        let start = run.map_or(origin.home, |run| run.stop);
        let (history, passage) = if message.marks.dead_lettered {
            let history = History::of(message, start, vhost);
            let passage = history
                .as_ref()
                .map_or(Passage::DIRECT, |history| Passage::of(history, vhost, &mut self.contents, until));
            (history, passage)
        } else {
            let is_followed = !wanted.shape.has_died && message.marks.outlet != Outlet::Subscriptions;
            (is_followed.then(|| History::fresh(start)), Passage::DIRECT)
        };
        let contents = self.contents.entry(origin.home).or_default();
        Broker::note_basis(&mut self.unseen, contents, &origin, message, basis, until);
        let channel = channel_key(client, message.channel);
        contents.note_reader(channel, now, message.outcome_after.map_or(now, |after| now + after));
        let counted_at = contents.deliver(!wanted.is_redelivered()).filter(|_| origin.is_plain);
        let ended_backlog = counted_at.filter(|_| contents.backlog.is_none() && !vhost.has_priorities);
        let mut choice = Choice {
            wanted,
            id,
            origin,
            // A consumer that does not read gets its messages long after they have left their queue.
            history: history.as_ref().filter(|_| if message.marks.from_stream { run.is_some() } else { !is_stalled }),
            run,
            passage,
            vhost,
            contents,
            room: &mut self.room,
            unseen: &mut self.unseen,
            counted_at,
            is_announced,
            may_have_crossed: false,
            forgotten_until: self.index.forgotten_until,
            blur: self.blur,
        };
        if !is_stalled {
            choice.note_wait();
        }
        let Verdict { chosen: Chosen { mut link, sole }, crossing } =
            judge(&mut choice, client, &mut self.index, &self.crossings);
        if let Some(counted_at) = ended_backlog {
            choice.contents.end_backlog(counted_at, now, origin.leaving.consumer);
        }
        choice.note_count();
        if let Link::Missing(reason) = &mut link {
            *reason = choice.why_missing();
        }

        let is_final = matches!(message.outcome, Outcome::Acked | Outcome::AutoAcked) || message.is_still_open;
        if !is_final && !message.marks.from_stream && message.marks.outlet != Outlet::Retained {
            self.unseen.given_back[basis as usize] = Some(until);
            let stop = history.filter(|_| origin.queue.is_some()).map(|history| history.stop);
            self.expect_back(id, Undecided::new(&wanted, channel, &link, sole, stop), message);
            self.unseen.may_be_modified |= client.protocol == Protocol::V10;
        }
        message.link = link;
        message.crossing = crossing;
        if let (Some(queue), Outcome::Requeued | Outcome::Unacked | Outcome::Pending) = (origin.queue, message.outcome)
        {
            message.routing = self.vhosts.get(handover.vhost).route_past_limit(queue, message);
        }
    }
}
