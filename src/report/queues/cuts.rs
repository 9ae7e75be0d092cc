//! The connections on which TCP has stopped acknowledging, and the auto-acked deliveries that may be among what it missed.

use std::collections::VecDeque;

use super::entry::Entry;
use super::fate::{Cause, Loss, Lost};
use crate::model::{Action, Id, Name, Outcome, Peer, Recent, Record, StallCause, Stamp};
use crate::report::party::Party;

pub(super) struct Cuts {
    /// For a connection and a sender, nothing has been acknowledged from this packet on.
    since: Recent<(u64, u8), (Stamp, Party)>,
    /// These are the latest deliveries that the broker has forgotten as it sent them.
    pub(super) auto_acked: VecDeque<AutoAcked>,
    pub(super) weight: usize,
}

pub(super) struct AutoAcked {
    pub(super) connection: u64,
    pub(super) delivered: Stamp,
    pub(super) queue: Option<Name>,
    /// The entry is that of the publish, or of the delivery itself if it has none.
    pub(super) id: Id,
    pub(super) entry: Entry,
}

fn is_from(stamp: Stamp, first: Stamp) -> bool {
    (stamp.moment, stamp.packet) >= (first.moment, first.packet)
}

impl Cuts {
    pub(super) fn new(capacity: usize) -> Cuts {
        Cuts { since: Recent::new(capacity), auto_acked: VecDeque::new(), weight: 0 }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.since.is_empty()
    }

    pub(super) fn observe(&mut self, record: &Record, action: &Action) {
        let key = |sender: Peer| (record.client.connection, sender as u8);
        match action {
            Action::Stalled(stall) if stall.cause == StallCause::Unreachable => {
                self.since.insert(key(stall.peer.other()), (stall.since, Party::of(&record.client)));
            }
            Action::Resumed(stall) if stall.cause == StallCause::Unreachable => {
                self.since.remove(&key(stall.peer.other()))
            }
            Action::ConnectionClose(close) => {
                for sender in [Peer::Client, Peer::Broker] {
                    if let Some(since) = close.hang_up.and_then(|hang_up| hang_up.unacknowledged[sender as usize]) {
                        self.since.insert(key(sender), (since, Party::of(&record.client)));
                    }
                }
            }
            _ => {}
        }
    }

    /// Gives the first packet without an acknowledgement, if the publish is in it or after it.
    pub(super) fn publish(&self, entry: &Entry) -> Option<Stamp> {
        if self.since.is_empty() || entry.is_confirmed() || entry.outcome == Outcome::Returned {
            return None;
        }
        let (since, _) = self.since.get(&(entry.client.connection, Peer::Client as u8))?;
        is_from(entry.stamp, *since).then_some(*since)
    }

    pub(super) fn delivery(&self, own: &AutoAcked) -> Option<Lost> {
        if self.since.is_empty() {
            return None;
        }
        let (_, consumer) = self
            .since
            .get(&(own.connection, Peer::Broker as u8))
            .filter(|(since, _)| is_from(own.delivered, *since))?;
        let loss = Loss::new(
            Cause::DeadConnection,
            false,
            own.delivered,
            "it was auto-acked, and TCP never acknowledged its delivery",
        );

        Some(Lost {
            id: own.id,
            entry: own.entry.clone(),
            queue: own.queue.clone(),
            loss: Loss { by: Some(consumer.clone()), ..loss },
        })
    }

    pub(super) fn add(&mut self, own: AutoAcked) {
        self.weight += own.entry.weight();
        self.auto_acked.push_back(own);
    }

    /// Takes the oldest delivery, if they weigh more than `room`.
    pub(super) fn take_beyond(&mut self, room: usize) -> Option<AutoAcked> {
        let oldest = if self.weight > room { self.auto_acked.pop_front()? } else { return None };
        self.weight -= oldest.entry.weight();
        Some(oldest)
    }
}
