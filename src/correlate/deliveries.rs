//! What a delivery changes: it gets its link, leaves its queue, and may come back.

use twox_hash::XxHash3_64;

use super::broker::Broker;
use super::choice::{Choice, Chosen, Origin};
use super::history::{History, home};
use super::passage::Passage;
use super::publish::{Shape, Stop, channel_key};
use super::rivals::Leaving;
use super::timing::RACE;
use super::undecided::Undecided;
use super::verdict::{Verdict, judge};
use super::wanted::Wanted;
use crate::model::rabbitmq::DIRECT_REPLY_TO;
use crate::model::{Client, Id, Kind, Link, Message, Moment, Outcome, Protocol, Unlinked, first_death};
use crate::topology::{UNKNOWN_VHOST, VhostId};

/// The circumstances of a delivery.
#[derive(Clone, Copy)]
pub(super) struct Handover<'a> {
    pub(super) id: Id,
    pub(super) client: &'a Client,
    pub(super) vhost: VhostId,
    pub(super) now: Moment,
}

impl Broker {
    #[inline]
    fn origin(&mut self, message: &Message, Handover { id, client, vhost, now }: Handover<'_>) -> Origin {
        let name = message.queue.as_ref();
        let channel = channel_key(client, message.channel);
        let reader = message.consumer_tag().or(name.map(|name| &**name));
        // A delivery of which neither is known stands alone.
        let consumer = reader.map_or(id, |reader| XxHash3_64::oneshot(reader) ^ channel);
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
            is_plain: !message.marks.from_stream && !is_many,
            leaving: Leaving { earliest: earliest - self.blur, seen: now, consumer },
        }
    }

    /// Tells a delivery's twins of it, ahead of its turn. Says whether it has any.
    #[inline]
    pub(super) fn announce(&mut self, message: &Message, handover: Handover<'_>) -> bool {
        let Some(key) = message.identity.map(|identity| identity.fingerprint.key()) else {
            self.miss_delivery(message, handover);
            return false;
        };
        if !self.index.twins.contains_key(&key) {
            return false;
        }
        let origin = self.origin(message, handover);
        let Some(twins) = self.index.twins.get_mut(&key) else { return false };
        if origin.queue.is_none() {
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
        let Handover { id, client, now, .. } = handover;
        let Some(identity) = message.identity else {
            message.link = Link::Missing(Unlinked::Incomplete);
            return;
        };
        let origin = self.origin(message, handover);
        let vhost = self.vhosts.get(handover.vhost);
        let until = now + self.blur;
        let is_stalled = self.unseen.is_stalled(client.connection, now);
        let (history, passage) = if message.marks.dead_lettered {
            let history = History::of(message, origin.home, vhost);
            let passage = history
                .as_ref()
                .map_or(Passage::DIRECT, |history| Passage::of(history, vhost, &mut self.contents, until));
            (history, passage)
        } else {
            (Some(History::fresh(origin.home)), Passage::DIRECT)
        };
        let wanted = Wanted {
            message,
            fingerprint: identity.fingerprint,
            shape: Shape::of(message, identity, client, handover.vhost),
            now,
            until,
            has_crossed: false,
            may_be_modified: false,
            first_route: first_death(message).and_then(|death| death.route()),
        };
        let contents = self.contents.entry(origin.home).or_default();
        let channel = channel_key(client, message.channel);
        contents.note_reader(channel, now, message.outcome_after.map_or(now, |after| now + after));
        let counted_at = contents
            .deliver(!wanted.is_redelivered(), now, origin.leaving.consumer, vhost.has_priorities)
            .filter(|_| origin.is_plain);
        let mut choice = Choice {
            wanted,
            id,
            origin,
            // A consumer that does not read gets its messages long after they have left their queue.
            history: history.as_ref().filter(|_| !is_stalled),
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
        choice.note_count();
        if let Link::Missing(reason) = &mut link {
            *reason = choice.why_missing();
        }

        let is_final = matches!(message.outcome, Outcome::Acked | Outcome::AutoAcked) || message.is_still_open;
        if !is_final && !message.marks.from_stream {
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
