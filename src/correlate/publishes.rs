//! What a publish changes: it is routed and indexed, and later counted into its queues.

use std::sync::Arc;

use super::broker::Broker;
use super::carried::Carried;
use super::contents::Arrival;
use super::history::home;
use super::publish::{Fate, Publish, Shape, Taken};
use super::timing::PLACING;
use crate::model::{
    Client, Id, Identity, MILLISECOND, Message, Moment, Nanos, Outcome, Property, Protocol, Settled, Trait,
};
use crate::topology::{UNKNOWN_VHOST, VhostId};

/// A publish to more queues than this is counted only into those with a length limit.
const MOST_COUNTED_QUEUES: usize = 16;

fn fate(message: &Message, protocol: Protocol) -> Fate {
    match message.outcome {
        _ if message.discarded => Fate::Refused,
        Outcome::Confirmed | Outcome::Sent if message.marks.may_be_dropped => Fate::Unknown,
        Outcome::Returned if message.marks.is_retained => Fate::Stored,
        Outcome::Committed if is_loose_commit(message.outcome, protocol) => Fate::Sent,
        // The confirm may have been for another publish.
        Outcome::Confirmed | Outcome::Nacked if message.outcome_inferred => Fate::Unknown,
        Outcome::Returned => Fate::of(Outcome::Returned, message.may_pass_despite_return()),
        outcome => Fate::of(outcome, false),
    }
}

/// RabbitMQ answers the COMMIT of STOMP without waiting for the queues.
fn is_loose_commit(outcome: Outcome, protocol: Protocol) -> bool {
    outcome == Outcome::Committed && protocol == Protocol::Stomp
}

/// Gives the moments between which a publish entered its queues.
pub(crate) fn placing(message: &Message, protocol: Protocol, seen: Moment) -> (Moment, Moment) {
    let earliest = message.committed_from.unwrap_or(seen);
    let is_timed = !message.outcome_inferred && !is_loose_commit(message.outcome, protocol);
    let answered = message.outcome_after.filter(|_| is_timed).map(|after| seen + after);
    let is_unbounded = message.outcome == Outcome::Pending
        || message.marks.delayed
        || message.routing.as_ref().is_some_and(|routing| routing.erratic)
        || (message.transactional && message.outcome != Outcome::Committed);
    // One queue's nack does not wait for the others.
    let latest = answered.filter(|_| message.outcome != Outcome::Nacked).unwrap_or(earliest + PLACING);
    (earliest, if is_unbounded { Moment::NEVER } else { latest })
}

/// Reads the time to live that the publisher has set.
pub(crate) fn lifetime(message: &Message, identity: Identity) -> Option<Nanos> {
    if identity.traits.0[Trait::Expiration as usize] == 0 {
        return None;
    }
    let text = message.properties().get(Property::Expiration)?.text()?;
    Some(str::from_utf8(text).ok()?.parse::<i64>().ok()?.saturating_mul(MILLISECOND))
}

impl Broker {
    #[inline]
    pub(super) fn publish(
        &mut self,
        id: Id,
        client: &Arc<Client>,
        message: &mut Message,
        vhost_id: VhostId,
        seen: Moment,
    ) {
        let vhost = self.vhosts.get(vhost_id);
        if vhost_id != UNKNOWN_VHOST && !message.discarded {
            message.routing = vhost.route(message, seen);
        }
        let fate = fate(message, client.protocol);
        if fate == Fate::Refused {
            return;
        }
        let (earliest, latest) = placing(message, client.protocol, seen);
        if message.routing.as_ref().is_none_or(|routing| !routing.complete) {
            self.unseen.unrouted_until = self.unseen.unrouted_until.max(Some(latest.min(earliest + PLACING)));
        }
        let Some(identity) = message.identity else {
            self.unseen.miss_publish(message.body_size, earliest);
            return;
        };
        let mut shape = Shape::of(message, identity, client, vhost_id);
        if message.marks.hides_route {
            shape.route = 0;
            shape.key = 0;
        } else if shape.route != 0 {
            shape.key = self.index.keys.of(message, shape.protocol);
        }
        let carried = if self.is_mixed { Carried::of_publish(message, client.protocol) } else { Carried::UNKNOWN };
        self.has_mqtt_correlation |= client.protocol == Protocol::Mqtt && carried.has_id_of(&carried);
        vhost.has_priorities |= shape.priority() != 0
            && message.properties().get(Property::Priority).is_some_and(|value| value.integer() != Some(0));
        self.index.insert(Publish {
            id,
            client: client.clone(),
            fingerprint: identity.fingerprint,
            body: identity.body.key(),
            carried,
            is_retained: message.marks.is_retained,
            seen,
            earliest,
            latest,
            lifetime: lifetime(message, identity).unwrap_or(Nanos::MAX),
            shape,
            channel: message.channel,
            fate,
            has_bcc: message.marks.has_bcc,
            is_untracked: false,
            routing: message.routing.clone(),
            taken: Taken::default(),
        });
    }

    /// The outcome of a publish has come after its record.
    pub(super) fn revise(&mut self, settled: &Settled, now: Moment) {
        let Some(publish) = self.index.publishes.by_id(settled.of) else { return };
        let is_erratic = publish.routing.as_ref().is_some_and(|routing| routing.erratic);
        publish.fate = if settled.inferred { Fate::Unknown } else { Fate::of(settled.outcome, is_erratic) };
        if publish.fate == Fate::Refused && publish.is_retained {
            publish.fate = Fate::Stored;
        } else if is_loose_commit(settled.outcome, publish.shape.protocol) {
            publish.fate = Fate::Unknown;
        }
        if publish.fate.is_answered() && !is_erratic {
            // A publish that seemed to be placed may have been waiting for a commit.
            publish.fate = if publish.latest < now { Fate::Unknown } else { publish.fate };
            publish.latest = now;
        } else if !is_erratic && publish.latest == Moment::NEVER {
            publish.latest = now + PLACING;
        }
    }

    #[inline]
    pub(super) fn arrive(&mut self, id: Id, client: &Client, message: &mut Message, vhost: VhostId, now: Moment) {
        // A shovel may publish over the wire.
        if let (Some(identity), Some(_)) = (message.identity, client.role(None)) {
            message.crossing = self.crossings.find(identity.fingerprint, now, |_| true);
            if let Some(crossing) = &message.crossing {
                self.crossings.republish(id, crossing.clone(), now);
            }
        }
        let Some(routing) = &message.routing else { return };
        let vhost = self.vhosts.get(vhost);
        // A count can only help among twins.
        let is_counted = self.index.has_twins() && routing.queues.len() <= MOST_COUNTED_QUEUES;
        if !is_counted && !vhost.has_bounded_queues {
            return;
        }
        let fate = fate(message, client.protocol);
        let (earliest, latest) = placing(message, client.protocol, now);
        for queue in routing.queues.iter().filter_map(|name| vhost.queues.get(name)) {
            if fate == Fate::Refused || (!is_counted && queue.head_limit.is_none()) {
                continue;
            }
            let may_be_elsewhere = routing.presumed
                || [&queue.rebindings, &vhost.rebindings, &self.unseen.rebindings]
                    .iter()
                    .any(|periods| periods.overlap(now, latest));
            let arrival = if fate.is_taken_by(Some(queue)) && !may_be_elsewhere && message.route != 0 {
                Arrival::Confirmed
            } else {
                Arrival::Possible
            };
            let contents = self.contents.entry(home(vhost.id, queue.id)).or_default();
            contents.arrive(
                arrival,
                earliest - self.blur,
                latest + self.blur,
                queue,
                vhost.has_priorities,
                &mut self.room,
            );
        }
    }
}
