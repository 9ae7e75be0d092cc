//! How publishes enter the account of queues, and deliveries leave it.

use super::cuts::AutoAcked;
use super::entry::{self, Entry, Mark};
use super::queue::Queue;
use super::{Detail, Queues};
use crate::model::{Coverage, Id, Kind, Link, Message, Name, Newest, Outcome, Record, deaths};
use crate::report::rows::hash;
use crate::report::unmatched::{Proof, proof};
use crate::report::views::federation::Audit;

/// Gives the queues that a publish is known to reach.
fn queues_of(message: &Message) -> &[Name] {
    message.routing.as_ref().filter(|routing| !routing.presumed).map_or(&[], |routing| &routing.queues)
}

/// Gives the mark of a publish that reaches no known queue, or `None` if nothing can show it lost.
fn stray_mark(message: &Message, detail: Detail) -> Option<Mark> {
    match proof(message) {
        Some(Proof::Returned) => Some(Mark::Returned),
        Some(Proof::Unmatched(coverage)) => {
            Some(Mark::Unmatched { route: message.route, is_certain: coverage == Coverage::Whole })
        }
        // TCP may yet fail to acknowledge it.
        None if matches!(message.outcome, Outcome::Sent | Outcome::Pending | Outcome::Unknown) => Some(Mark::None),
        // Its delivery may go into a dead connection, and is then listed by its publish.
        None => (detail.keeps_copies() && !message.outcome.is_failure()).then_some(Mark::None),
    }
}

fn is_unacked(message: &Message) -> bool {
    message.outcome == Outcome::Pending || message.is_still_open
}

impl Queues {
    pub(super) fn publish(&mut self, record: &Record, message: &Message) {
        let is_placed = !message.outcome.is_failure() && !message.discarded;
        let names = queues_of(message);
        self.unrouted_publishes +=
            u64::from(is_placed && message.routing.as_ref().is_none_or(|routing| routing.known_queues().is_none()));
        let mut entry = Entry::of(record, message, self.detail.keeps_copies());
        if let (Some((_, entries)), Some(entry)) = (self.federation.as_deref_mut(), &entry) {
            entries.insert(record.id, entry.clone());
        }
        if names.is_empty() {
            if let Some((entry, mark)) = entry.zip(stray_mark(message, self.detail)) {
                self.update(record, None, |queue| queue.add(record.id, Entry { mark, ..entry }));
            }
            return;
        }
        let facts = message.routing.as_ref().and_then(|routing| routing.facts.get());
        for (place, name) in names.iter().enumerate() {
            let own = if place + 1 == names.len() { entry.take() } else { entry.clone() };
            self.update(record, Some(name), |queue| {
                if let Some(facts) = facts {
                    queue.facts = facts[place];
                }
                queue.all.publish(&record.client);
                queue.gets_dead_letters |= message.marks.dead_lettered;
                if !is_placed || queue.facts.is_stream {
                    return;
                }
                queue.growth.enter(record.stamp);
                if queue.consumers == 0 {
                    let ([_, last], count) = queue.unread.get_or_insert(([record.stamp; 2], 0));
                    *last = record.stamp;
                    *count += 1;
                }
                if let Some(entry) = own {
                    queue.add(record.id, entry);
                }
            });
        }
    }

    pub(super) fn deliver(&mut self, record: &Record, message: &Message) {
        self.has_deliveries = true;
        self.has_gets |= message.kind == Kind::Get;
        self.unnamed_deliveries += u64::from(message.queue.is_none());
        self.watch_link(record, message.queue.as_ref());
        let publisher = message.link.publisher();
        // Of identical messages, any one may stand for the one that has left.
        let twin = if let Link::Ambiguous(candidates) = &message.link { &candidates.ids[..] } else { &[] };
        let is_first = message.redelivered != Some(true);
        let ids = || publisher.map(|publisher| &publisher.id).into_iter().chain(twin.iter().filter(|_| is_first));
        let mut entry = self.update(record, message.queue.as_ref(), |queue| {
            queue.all.delivered += 1;
            queue.all.redelivered += u64::from(!is_first);
            queue.all.unacked += u64::from(is_unacked(message) || message.left_early);
            queue.gets_dead_letters |= message.marks.dead_lettered;
            queue.facts.is_stream |= message.marks.from_stream;
            queue.unread = None;
            if is_first && !message.marks.dead_lettered {
                queue.growth.deliver(record.stamp, publisher.map(|publisher| publisher.latency));
            }
            match publisher {
                Some(publisher) if publisher.assumes.is_empty() => {
                    Some((publisher.id, queue.deliver(publisher.id, record.stamp)?))
                }
                _ => ids().find_map(|&id| Some((id, queue.take(id)?))),
            }
        });
        if let Some((_, entry)) = &entry {
            self.note_survivor(record, message, entry);
        } else if is_first && message.queue.is_some() {
            entry = self.take_stray(record, message);
        }
        if message.marks.dead_lettered {
            self.dead_letter(record, message);
        }
        let is_decided = publisher.is_some_and(|publisher| publisher.assumes.is_empty() && publisher.id < record.id);
        if !is_decided || message.queue.is_none() {
            self.doubt(record, message, message.queue.as_deref());
        }
        if message.outcome == Outcome::AutoAcked {
            self.follow_auto_ack(record, message, entry);
        }
    }

    /// Takes the publish of a delivery that its known bindings do not explain.
    fn take_stray(&mut self, record: &Record, message: &Message) -> Option<(Id, Entry)> {
        if self.unexplained_routes.renew(&message.route).is_none() {
            self.unexplained_routes.insert(message.route, ());
        }
        let publisher = message.link.publisher()?;
        let entry = self.update(record, None, |strays| strays.take(publisher.id));
        // The delivery proves where a publish went whose bindings are not known.
        if !message.marks.dead_lettered && !message.marks.from_stream && publisher.id < record.id {
            let is_shown = self.detail.counts_shown() && record.selected;
            self.update(record, message.queue.as_ref(), |queue| {
                if queue.all.published + queue.all.redelivered < queue.all.delivered && queue.unfollowed == 0 {
                    queue.all.publish(&publisher.client);
                    if is_shown {
                        queue.shown.get_or_insert_default().0.publish(&publisher.client);
                    }
                }
            });
        }
        Some((publisher.id, entry?))
    }

    fn note_survivor(&mut self, record: &Record, message: &Message, entry: &Entry) {
        if !entry.is_transient || self.outages.all.is_empty() {
            return;
        }
        let restart = self.outages.restart_after(entry.client.server, entry.placed);
        if let Some(outage) = restart.filter(|outage| outage.ended.is_some()) {
            let began = outage.began.moment;
            self.update(record, message.queue.as_ref(), |queue| queue.outlasted = queue.outlasted.max(Some(began)));
        }
    }

    /// A dead letter shows that its message has left other queues.
    fn dead_letter(&mut self, record: &Record, message: &Message) {
        let proved = message.link.publisher().filter(|publisher| publisher.assumes.is_empty());
        for death in deaths(message) {
            let name = Name::from(death.queue());
            self.update(record, Some(&name), |queue| {
                queue.sends_dead_letters = true;
                if proved.and_then(|publisher| queue.take(publisher.id)).is_some() {
                    queue.growth.leave(1);
                }
            });
            if proved.is_none() {
                self.doubt(record, message, Some(&name));
            }
        }
    }

    /// Notes that a delivery may have been of any earlier publish of its message to a queue, or to any queue.
    fn doubt(&mut self, record: &Record, message: &Message, queue: Option<&[u8]>) {
        let Some(identity) = message.identity else {
            self.blind.add(record.stamp.moment, record.stamp.moment);
            return;
        };
        if matches!(message.link, Link::Missing(_)) && self.weight == 0 {
            return;
        }
        // A publish that was held up in the capture comes after its delivery.
        let latest = message.link.publisher().map_or(record.id, |publisher| publisher.id.max(record.id));
        self.undecided.insert(hash((identity.body.key(), queue)), latest);
        self.undecided_count += 1;
        if self.undecided_count.is_multiple_of(self.limits.unsettled_messages() as u64 / 4) {
            // The table is about to forget its older half.
            self.forgotten_until = std::mem::replace(&mut self.forgotten_next, record.id);
        }
        if queue.is_none() {
            self.unexplained_routes.insert(message.route, ());
        }
    }

    pub(super) fn may_be_delivered(&self, queue: &Queue, id: Id, entry: &Entry) -> bool {
        let is_after =
            |queue: Option<&[u8]>| self.undecided.get(&hash((entry.body, queue))).is_some_and(|&latest| latest >= id);
        id < self.forgotten_until || (!self.undecided.is_empty() && (is_after(queue.name.as_deref()) || is_after(None)))
    }

    fn follow_auto_ack(&mut self, record: &Record, message: &Message, entry: Option<(Id, Entry)>) {
        let id = message.link.publisher().map_or(record.id, |publisher| publisher.id);
        let own = || Some((id, Entry::of(record, message, self.detail.keeps_copies())?));
        let Some((id, entry)) = entry.or_else(own) else { return };
        let (connection, queue) = (record.client.connection, message.queue.clone());
        self.cuts.add(AutoAcked { connection, delivered: record.stamp, queue, id, entry });
        while let Some(oldest) = self.cuts.take_beyond(self.budget() / 4) {
            if let Some(lost) = self.cuts.delivery(&oldest) {
                self.retire(lost);
            }
        }
    }

    pub(super) fn watch_link(&mut self, record: &Record, queue: Option<&Name>) {
        if self.federation.is_none() && record.client.role(queue.map(|name| &**name)).is_some() {
            let entries = Newest::new(self.limits.unsettled_messages() / 16);
            self.federation = Some(Box::new((Audit::new(self.limits), entries)));
        }
    }

    /// Takes the final outcome of a message whose record could not wait for it.
    pub(super) fn revise(&mut self, record: &Record, message: &Message) {
        if message.kind.is_delivery() {
            if !is_unacked(message) {
                let was_shown = record.selected && !record.selection_awaits_outcome;
                self.update(record, message.queue.as_ref(), |queue| {
                    queue.all.unacked = queue.all.unacked.saturating_sub(1);
                    if let Some((tally, _)) = queue.shown.as_deref_mut().filter(|_| was_shown) {
                        tally.unacked = tally.unacked.saturating_sub(1);
                    }
                });
            }
            return;
        }
        let copy = (self.detail.keeps_copies()).then(|| entry::copy(record, message));
        let names = queues_of(message);
        let is_refused = message.outcome.is_failure() && !message.may_pass_despite_return();
        let mut stray = None;
        for name in names.iter().map(Some).chain(names.is_empty().then_some(None)) {
            self.update(record, name, |queue| {
                if is_refused || name.is_none() {
                    stray = queue.take(record.id).or(stray.take());
                } else if let Some((_, entry)) =
                    queue.entries.onward_mut(record.id).next().filter(|(id, _)| *id == record.id)
                {
                    let before = entry.weight();
                    entry.settle(message);
                    entry.copy = copy.clone();
                    queue.weight = queue.weight + entry.weight() - before;
                }
            });
        }
        if let Some((mut entry, mark)) = stray.zip(stray_mark(message, self.detail)) {
            entry.settle(message);
            self.update(record, None, |strays| strays.add(record.id, Entry { mark, copy, ..entry }));
        }
    }

    pub(super) fn show(&mut self, record: &Record, message: &Message) {
        if message.kind == Kind::Publish {
            for name in queues_of(message) {
                self.update(record, Some(name), |queue| queue.shown.get_or_insert_default().0.publish(&record.client));
            }
        } else if message.kind.is_delivery() {
            self.update(record, message.queue.as_ref(), |queue| {
                let (tally, waits) = &mut **queue.shown.get_or_insert_default();
                let is_first = message.redelivered != Some(true);
                tally.delivered += 1;
                tally.redelivered += u64::from(!is_first);
                tally.unacked +=
                    u64::from(is_unacked(message) || (message.left_early && !record.selection_awaits_outcome));
                if let Some(publisher) = message.link.publisher().filter(|_| is_first && !record.stamp.is_untimed) {
                    waits.add(publisher.latency);
                }
            });
        }
    }
}
