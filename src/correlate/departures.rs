//! Follows a delivered twin that is given back or rejected, and so may be delivered again.

use super::broker::Broker;
use super::publish::Taken;
use super::timing::{RACE, SERVING, SETTLING};
use super::twins::{Departure, Exit, Undecided};
use crate::model::{Id, Moment, Outcome, Settled};

impl Broker {
    /// The consumer gave its word at `answered`, and the broker was to act on it at `settled`.
    pub(super) fn depart(&mut self, id: Id, delivery: Undecided, outcome: Outcome, answered: Moment, settled: Moment) {
        let Some(twins) = self.index.twins.get_mut(&delivery.key) else { return };
        let (earliest, latest) = match outcome {
            Outcome::Acked | Outcome::AutoAcked => return,
            Outcome::Requeued | Outcome::Rejected => (answered, settled + SETTLING),
            // A broker notices a lost connection before the capture is sure of it.
            Outcome::Unacked => (settled - RACE, settled + SERVING),
            Outcome::Pending if self.undecided.len() < self.most_undecided => {
                self.undecided.insert(id, delivery);
                return;
            }
            _ => {
                twins.lose_track(delivery.past.at + self.blur);
                return;
            }
        };
        let Undecided { stop, likeness, past, channel, attempts, .. } = delivery;
        let exit = Exit { stop, likeness, is_rejection: outcome == Outcome::Rejected };
        twins.depart(exit, Departure { past, earliest, latest, channel, attempts, taken: Taken::default() });
        twins.charge(&mut self.index.weight_of_twins);
    }

    /// The outcome of a delivery has come after its record.
    pub(super) fn decide(&mut self, settled: &Settled, now: Moment) {
        if let Some(delivery) = self.undecided.remove(&settled.of).filter(|_| !settled.is_still_open) {
            let answered = settled.after.map_or(now, |after| delivery.past.at + after);
            self.depart(settled.of, delivery, settled.outcome, answered, now);
        }
    }
}
