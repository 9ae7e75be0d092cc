//! What a publish changes: it is routed and indexed, and later counted into its queues.

use std::sync::Arc;

use super::index::{Fate, Publish, Shape};
use super::queue::Queue;
use super::vhosts::{UNKNOWN_VHOST, VhostId};
use super::{Linker, PLACING};
use crate::model::{Client, MILLISECOND, Message, Moment, Outcome, Property, Routing, Trait};

pub(super) fn fate(outcome: Outcome) -> Fate {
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
    pub(super) fn index(
        &mut self,
        id: u64,
        client: &Arc<Client>,
        message: &mut Message,
        realm_id: VhostId,
        seen: Moment,
    ) {
        let realm = self.realms.get(realm_id);
        if realm_id != UNKNOWN_VHOST && !message.discarded {
            message.routing = realm.route(message, seen);
        }
        // One queue may refuse what another takes.
        let goes_nowhere = |routing: &Arc<Routing>| {
            routing.complete
                && matches!(&routing.queues[..], [only] if realm.queues.get(only).is_some_and(Queue::discards_refusals))
        };
        let is_refused = message.discarded
            || (message.outcome == Outcome::Nacked && message.routing.as_ref().is_some_and(goes_nowhere));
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
            shape: Shape::of(message, identity, client, realm_id),
            channel: message.channel,
            fate,
            has_bcc: message.marks.has_bcc,
            may_come_back: false,
            routing: message.routing.clone(),
            takers: Default::default(),
        });
    }

    pub(super) fn arrive(&mut self, id: u64, client: &Client, message: &mut Message, realm: VhostId, now: Moment) {
        let Some(identity) = message.identity else {
            return self.blindness.miss_publishes(now);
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
}
