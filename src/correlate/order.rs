//! Chooses among identical publishes by the order in which their queue took and gave them.

use super::choice::Choice;
use super::comebacks::attempts;
use super::index::{Fate, Publish, Publishes, Serial};
use super::line::{Slot, Turn};
use super::queue::{Queue, Rebindings};
use super::suspects::{Past, Suspects};
use super::twins::{Class, Twins};
use super::vhosts::UNKNOWN_VHOST;
use super::wanted::Wanted;
use super::{RACE, STRAGGLING};
use crate::model::{Link, Message, Moment, Name, deaths, first_death};

const MOST_STREAM_LINKS: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Yes,
    Maybe,
    No,
}

fn reach(publish: &Publish, name: &Name, queue: &Queue, exchanges: &Rebindings, class_has_bcc: bool) -> Reach {
    let rebound = |from, to| queue.rebindings.during(from, to) || exchanges.during(from, to);
    let is_new = publish.sent < queue.declared_at && queue.declared_at != Moment::NEVER;
    match publish.routing.as_deref() {
        _ if rebound(publish.sent, publish.placed.min(publish.sent + RACE)) => Reach::Maybe,
        Some(routing) if routing.erratic => Reach::Maybe,
        Some(routing) if routing.queues.binary_search(name).is_ok() => Reach::Yes,
        Some(routing) if routing.complete && queue.declared_at <= publish.sent && !queue.is_misjudged => Reach::No,
        _ if is_new || class_has_bcc || rebound(publish.sent, Moment::NEVER) => Reach::Maybe,
        Some(routing) if routing.possible.binary_search(name).is_ok() => Reach::Yes,
        // With bindings unknown and unchanged, identical publishes all go the same way.
        _ if rebound(Moment::EARLIEST, Moment::NEVER) => Reach::Maybe,
        _ => Reach::Yes,
    }
}

impl Choice<'_> {
    /// A first consumer with no prefetch limit gets all that a queue holds at once. If that burst has as many
    /// twins as were routed there, none of them is from before the capture.
    pub(super) fn account(&mut self, twins: &mut Twins, publishes: &Publishes) -> bool {
        let queue = self.wanted.queue.map(|queue| &self.realm.queues[queue]).filter(|queue| queue.empty_at.is_none());
        let Some((name, queue)) = self.wanted.message.queue.as_ref().zip(queue) else { return false };
        if queue.awaits_burst() {
            let reaches = |publish: &Publish| {
                publish.fate == Fate::Entered && reach(publish, name, queue, &self.realm.rebindings, true) == Reach::Yes
            };
            let sent = twins.classes.values().flat_map(|class| class.feed.sent_by(self.wanted.until));
            let routed = sent.filter(|&&serial| publishes.get(serial).is_some_and(reaches)).count();
            twins.account(queue.id, routed, self.wanted.now + STRAGGLING / 2);
        }
        twins.is_accounted(queue.id)
    }

    pub(super) fn turn(&mut self, queue: u32) -> Turn {
        let queue = &mut self.realm.queues[queue];
        let turn = queue.turn(self.wanted.until);
        Turn {
            doubt_before: turn.doubt_before.max(self.blindness.deliveries_until),
            rivals_before: self.wanted.rivals.0,
            rivals_after: self.wanted.rivals.1,
            has_strangers: (turn.has_strangers && (queue.fed_unseen || !self.is_accounted))
                || queue.empty_at < self.blindness.publishes_until,
            ..turn
        }
    }

    /// `None` if the queue's order says nothing.
    pub(super) fn by_order(
        &mut self,
        class: &mut Class,
        publishes: &mut Publishes,
        forgotten: Option<Moment>,
    ) -> Option<(Link, Option<Serial>)> {
        let Wanted { message, now, .. } = self.wanted;
        let name =
            message.queue.as_ref().filter(|_| !self.wanted.has_crossed && self.wanted.shape.realm != UNKNOWN_VHOST)?;
        let turn = self.turn(self.wanted.queue?);
        let rejection = deaths(message).find(|death| death.is_rejection());
        let given_up = deaths(message).find(|death| death.reason() == b"delivery_limit");
        let was_republished = publishes.get(class.first).is_some_and(|first| first.shape.has_died);
        let (from, suspects) = if message.marks.from_stream {
            return self.by_offset(name, turn, class, publishes, forgotten);
        } else if message.redelivered == Some(true) {
            (name.clone(), self.take_requeued(name))
        } else if was_republished {
            return None;
        } else if let Some(death) = rejection {
            let (from, queue) = (Name::from(death.queue()), self.wanted.queue?);
            let place = (self.wanted.fingerprint.key(), self.realm.queue(&from).id);
            let turn = Turn { gone_before: Moment::EARLIEST, ..turn };
            (from, self.comebacks.take_rejected(place, death.count(), queue, now, &turn))
        } else if let Some(death) = given_up {
            let from = Name::from(death.queue());
            let suspects = self.take_requeued(&from);
            (from, suspects)
        } else {
            return self.by_line(name, turn, class, publishes, forgotten);
        };
        self.came_back(&from, turn, suspects, publishes.get(class.first))
    }

    fn take_requeued(&mut self, name: &Name) -> Suspects {
        let place = (self.wanted.fingerprint.key(), self.realm.queue(name).id);
        self.comebacks.take_requeued(place, attempts(self.wanted.message), self.wanted.now, self.wanted.until)
    }

    /// Adds what loss or forgetting may have kept from the list of messages that `from` got back.
    fn came_back(
        &mut self,
        from: &Name,
        turn: Turn,
        mut suspects: Suspects,
        first: Option<&Publish>,
    ) -> Option<(Link, Option<Serial>)> {
        let queue = self.realm.queue(from);
        let is_whole = !self.comebacks.has_undecided((self.wanted.fingerprint.key(), queue.id))
            && self.comebacks.cleared_at.is_none_or(|at| queue.empty_at > Some(at))
            && self.blindness.deliveries_until == Moment::EARLIEST;
        if suspects.is_empty() || !is_whole {
            return None;
        }
        if first.is_some_and(|first| first.may_come_back) {
            suspects.add(first);
        }
        if turn.has_strangers {
            suspects.add_stranger();
        }
        Some((suspects.verdict(Link::Order), None))
    }

    /// A stream is read again and again. Its order is known as far as it has been read from its start.
    fn by_offset(
        &mut self,
        name: &Name,
        turn: Turn,
        class: &mut Class,
        publishes: &mut Publishes,
        forgotten: Option<Moment>,
    ) -> Option<(Link, Option<Serial>)> {
        let (offset, now) = (stream_offset(self.wanted.message)?, self.wanted.now);
        let queue = self.realm.queue(name);
        if let Some(past) = queue.links_by_offset.get(&offset) {
            return Some((past.link_at(now), None));
        }
        if offset != queue.next_offset {
            return None;
        }
        let turn = Turn { rivals_before: 0, rivals_after: 0, ..turn };
        self.by_line(name, turn, class, publishes, forgotten)
    }

    /// Keeps a stream's links by offset.
    pub(super) fn note_offset(&mut self, link: &Link, serial: Option<Serial>, publishes: &mut Publishes) {
        let (Some(name), Some(offset)) = (&self.wanted.message.queue, stream_offset(self.wanted.message)) else {
            return;
        };
        let queue = self.realm.queue(name);
        if offset == queue.next_offset && queue.links_by_offset.len() < MOST_STREAM_LINKS {
            queue.next_offset += 1;
            queue.links_by_offset.insert(offset, Past { link: link.clone(), at: self.wanted.now });
            serial
                .and_then(|serial| publishes.get_mut(serial))
                .into_iter()
                .for_each(|publish| publish.note_taker(queue.id));
        }
    }

    /// The next of its class to leave the queue: this one, or for an expired message the one that it expired in.
    fn by_line(
        &mut self,
        name: &Name,
        mut turn: Turn,
        class: &mut Class,
        publishes: &mut Publishes,
        forgotten: Option<Moment>,
    ) -> Option<(Link, Option<Serial>)> {
        let Wanted { message, now, .. } = self.wanted;
        let key = (self.wanted.queue?, deaths(message).map(|death| death.count()).fold(0, i64::saturating_add));
        let expired_in = first_death(message).map(|death| Name::from(death.queue()));
        if let Some(first) = &expired_in {
            // A refused publish is dead-lettered at once, ahead of those that the queue holds.
            if deaths(message).any(|death| death.reason() == b"maxlen") && !self.realm.queue(first).discards_refusals()
            {
                return None;
            }
            let is_contested = self.realm.queue(first).has_readers();
            turn.gone_before = Moment::EARLIEST;
            turn.doubt_before =
                if is_contested { Moment::NEVER } else { turn.doubt_before.max(self.realm.queue(first).purged_at) };
        }
        let source_name = expired_in.as_ref().unwrap_or(name);
        let (queue, exchanges) = (self.realm.queues.get(source_name)?, &self.realm.rebindings);
        let has_bcc = class.has_bcc;
        turn.doubt_before = turn.doubt_before.max(class.doubt_before);
        let (watch, feed) = class.watch(key, turn.gone_before, now, forgotten);
        turn.has_strangers |= watch.blind_until.is_some_and(|until| queue.empty_at <= Some(until));
        let pick = watch.line.take(feed, &turn, |slot| {
            let publish = publishes
                .get(slot.item)
                .filter(|publish| publish.fate != Fate::Refused && !publish.takers.contains(&queue.id))?;
            let reach = reach(publish, source_name, queue, exchanges, has_bcc);
            let is_sure = reach == Reach::Yes && publish.fate == Fate::Entered;
            let sure_until = if !is_sure {
                Moment::EARLIEST
            } else if expired_in.is_some() {
                Moment::NEVER
            } else {
                slot.sure_until
            };
            (reach != Reach::No).then(|| Slot { placed: publish.placed + self.blur, sure_until, ..slot.clone() })
        });
        let mut suspects = Suspects::new(now);
        let possible = pick.items.iter().map(|&serial| publishes.get(serial));
        possible
            .filter(|publish| publish.is_none_or(|publish| self.wanted.accepts(publish)))
            .for_each(|publish| suspects.add(publish));
        if suspects.is_empty() {
            // The model was wrong, or this message's publish was not captured.
            self.realm.queue(name).fed_unseen |= !turn.has_strangers && pick.items.is_empty();
            return None;
        }
        if pick.more {
            suspects.add_rest_of(class);
        }
        if turn.has_strangers {
            suspects.add_stranger();
        }
        let link = suspects.verdict(Link::Order);
        let serial = link.publisher().and(pick.items.first().copied()).filter(|_| pick.items.len() == 1);
        if let Some(publish) = serial.and_then(|serial| publishes.get_mut(serial)).filter(|_| self.wanted.is_fresh()) {
            publish.note_taker(key.0);
        }
        Some((link, serial))
    }
}

fn stream_offset(message: &Message) -> Option<i64> {
    message.marks.from_stream.then(|| message.properties().headers().integer(b"x-stream-offset"))?
}
