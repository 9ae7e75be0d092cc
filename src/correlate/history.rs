//! The way that a dead letter has come, read backwards from `x-death`.

use smallvec::SmallVec;
use twox_hash::XxHash3_64;

use super::publish::Stop;
use crate::model::{Death, Message, Name, deaths};
use crate::topology::{Vhost, VhostId};

/// A longer way through queues that delivered nothing is not followed.
const MOST_PASSED: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    Rejected,
    DeliveryLimit,
    Expired,
    Overflow,
}

/// A queue that the message died in.
#[derive(Clone, Copy, Debug)]
pub(super) struct Passed {
    pub(super) queue: u32,
    pub(super) stop: Stop,
    pub(super) reason: Reason,
}

/// The end of a message's way that the wire does not show.
#[derive(Debug)]
pub(super) struct History {
    /// This is where the delivery is from.
    pub(super) stop: Stop,
    /// A consumer gave it up here. Without that, the way begins at its publish.
    pub(super) refusal: Option<Passed>,
    /// Since then it has died in these queues, the earliest first, without a consumer's word.
    pub(super) passed: SmallVec<[Passed; 2]>,
}

/// Gives the stop of the messages that have come to this queue without dying.
pub(super) fn home(vhost: VhostId, queue: u32) -> Stop {
    // The factor spreads the vhosts over all numbers, so that the queues of two do not meet.
    queue.wrapping_add(vhost.wrapping_mul(0x9E37_79B1))
}

/// `deaths` is a sum over all that the message had by then, as their order in `x-death` changes with each one.
fn stop(home: Stop, deaths: u64) -> Stop {
    if deaths == 0 { home } else { XxHash3_64::oneshot_with_seed(home.into(), &deaths.to_le_bytes()) as Stop }
}

fn death_hash(queue: &[u8], reason: &[u8]) -> u64 {
    XxHash3_64::oneshot_with_seed(XxHash3_64::oneshot(reason), queue)
}

impl History {
    pub(super) fn fresh(home: Stop) -> History {
        History { stop: home, refusal: None, passed: SmallVec::new() }
    }

    /// Gives `None` for a way that cannot be followed.
    pub(super) fn of(message: &Message, own_home: Stop, vhost: &mut Vhost) -> Option<History> {
        let add = |sum: u64, death: Death<'_>| {
            sum.wrapping_add(death_hash(death.queue(), death.reason()).wrapping_mul(death.count() as u64))
        };
        let mut sum = deaths(message).fold(0, add);
        let mut history = History::fresh(stop(own_home, sum));
        // The newest is first. The broker drops a message that circles without a rejection, so none comes twice.
        for death in deaths(message) {
            sum = sum.wrapping_sub(death_hash(death.queue(), death.reason()));
            let reason = match death.reason() {
                b"rejected" => Reason::Rejected,
                b"delivery_limit" => Reason::DeliveryLimit,
                b"expired" => Reason::Expired,
                b"maxlen" => Reason::Overflow,
                _ => return None,
            };
            let queue = vhost.queue(&Name::from(death.queue())).id;
            let death = Passed { queue, stop: stop(home(vhost.id, queue), sum), reason };
            if matches!(reason, Reason::Rejected | Reason::DeliveryLimit) {
                history.refusal = Some(death);
                return Some(history);
            }
            if history.passed.len() == MOST_PASSED {
                return None;
            }
            history.passed.insert(0, death);
        }
        (sum == 0 && history.passed.is_empty() != message.marks.dead_lettered).then_some(history)
    }

    pub(super) fn deaths(&self) -> impl Iterator<Item = &Passed> {
        self.refusal.iter().chain(&self.passed)
    }

    pub(super) fn is_fresh(&self) -> bool {
        self.refusal.is_none() && self.passed.is_empty()
    }
}
