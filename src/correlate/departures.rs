//! Follows a delivered message that is given back or rejected, and so may be delivered again.

use super::broker::Broker;
use super::publish::Taken;
use super::timing::{RACE, SERVING, SETTLING};
use super::twins::{Departure, Exit};
use super::undecided::Undecided;
use crate::model::{Assumptions, Id, Message, Moment, Outcome, Settled};

impl Broker {
    /// Takes a delivery that is not known to be acked.
    pub(super) fn expect_back(&mut self, id: Id, delivery: Undecided, message: &Message) {
        let now = delivery.past.at;
        if let Some(settled) = message.settled_at {
            let answered = message.outcome_after.map_or(settled, |after| now + after);
            self.depart(delivery, message.outcome, answered, settled);
            return;
        }
        let has_room = message.left_early && self.undecided.len() < self.most_undecided;
        // An outcome that stays unknown has no record, so a twin cannot wait for it.
        if message.outcome != Outcome::Pending || !has_room {
            self.lose_track(&delivery);
        }
        if !has_room {
            self.unseen.expect_stranger(delivery.sources, Moment::NEVER);
        } else if message.outcome == Outcome::Pending || !delivery.sources.is_empty() {
            self.undecided.insert(id, delivery);
        }
    }

    /// The outcome of a delivery has come after its record.
    pub(super) fn decide(&mut self, settled: &Settled, now: Moment) {
        if let Some(delivery) = self.undecided.remove(&settled.of).filter(|_| !settled.is_still_open) {
            let answered = settled.after.map_or(now, |after| delivery.past.at + after);
            self.depart(delivery, settled.outcome, answered, now);
        }
    }

    /// The message may come back at any time, without being among the departures.
    fn lose_track(&mut self, delivery: &Undecided) {
        if let Some(twins) = self.index.twins(delivery.basis, delivery.key) {
            twins.lose_track(delivery.past.at + self.blur);
        } else if let Some(publish) = delivery.sole.and_then(|serial| self.index.publishes.get_mut(serial)) {
            publish.is_untracked = true;
        }
    }

    /// The consumer gave its word at `answered`, and the broker was to act on it at `settled`.
    fn depart(&mut self, delivery: Undecided, outcome: Outcome, answered: Moment, settled: Moment) {
        let span = match outcome {
            Outcome::Acked | Outcome::AutoAcked => return,
            Outcome::Requeued | Outcome::Rejected => Some((answered, settled + SETTLING)),
            // A broker notices a lost connection before the capture is sure of it.
            Outcome::Unacked => Some((settled - RACE, settled + SERVING)),
            _ => None,
        };
        let is_forgotten =
            !delivery.has_id && delivery.sole.is_some_and(|serial| serial < self.index.publishes.first());
        self.unseen.expect_stranger(delivery.sources | Assumptions::NO_FORGOTTEN_PUBLISH.when(is_forgotten), settled);
        let Some(((earliest, latest), stop)) = span.zip(delivery.stop) else {
            self.lose_track(&delivery);
            return;
        };
        // To follow a message takes room, which is spent only on one that is likely to get a twin.
        if let Some(serial) = delivery.sole.filter(|_| !delivery.has_id) {
            self.index.follow(delivery.basis, delivery.key, serial);
        }
        let Some(twins) = self.index.shelves[delivery.basis as usize].twins.get_mut(&delivery.key) else {
            self.lose_track(&delivery);
            return;
        };
        let Undecided { likeness, past, channel, attempts, .. } = delivery;
        let exit = Exit { stop, likeness, is_rejection: outcome == Outcome::Rejected };
        twins.depart(exit, Departure { past, earliest, latest, channel, attempts, taken: Taken::default() });
        twins.charge(&mut self.index.weight_of_twins);
    }
}
