//! What the capture may have missed of the whole broker, and when.

use super::bounds::Doubt;
use super::timing::{NOTICING, PLACING, SERVING};
use crate::model::{Assumptions, HashMap, Moment, Recent};
use crate::topology::Periods;

const MOST_SIZES: usize = 4096;
const MOST_STALLS: usize = 4096;
const MOST_STALLED_CLIENTS: usize = 1 << 16;

pub(super) struct Unseen {
    /// A publish that lay in a gap had entered its queues by then.
    lost_until: Option<Moment>,
    /// This is the same for publishes that were captured in part, by the size of their body.
    lost_by_size: Recent<u64, Moment>,
    sizes: usize,
    /// A client that cannot be read was last connected then, which is `NEVER` while there is one.
    pub(super) unread_until: Option<Moment>,
    unread_clients: u64,
    /// Any message that entered by then may have left its queue unseen.
    pub(super) doubt: Doubt,
    /// Any message that was sent by then may have been delivered unseen, and so may come back at any time.
    pub(super) untracked_until: Option<Moment>,
    /// Bindings may have changed unseen in these periods.
    pub(super) rebindings: Periods,
    /// A stranger from one of these sources had been given back or rejected by then.
    given_up: Option<(Assumptions, Moment)>,
    /// On each [`Basis`](super::basis::Basis), a delivery last came from a queue that may be any then, and one was last
    /// not acked then.
    pub(super) read_anywhere: [Option<Moment>; 2],
    pub(super) given_back: [Option<Moment>; 2],
    /// A consumer has given a message back in AMQP 1.0, which lets it change the annotations.
    pub(super) may_be_modified: bool,
    /// A publish whose queues are unknown had entered them by then.
    pub(super) unrouted_until: Option<Moment>,
    /// A consumer has last ended then. Another one may have taken its place, and got a backlog.
    pub(super) consumer_ended_at: Option<Moment>,
    /// The broker read no publishes in these periods, or reads none since this moment, of this many connections.
    blocked: Periods,
    blocked_since: Option<Moment>,
    blocked_connections: HashMap<u64, u8>,
    /// These connections have stopped reading, and have caught up by the given moment.
    stalled: HashMap<u64, Moment>,
    /// These channels from before the capture have been seen to commit.
    committed: Recent<u64, ()>,
}

/// Why the broker does not read a connection.
#[derive(Clone, Copy)]
pub(super) enum Blockage {
    Alarm = 1,
    FullWindow = 2,
}

impl Unseen {
    pub(super) fn new() -> Unseen {
        Unseen {
            lost_until: None,
            lost_by_size: Recent::new(MOST_SIZES),
            sizes: 0,
            unread_until: None,
            unread_clients: 0,
            doubt: Doubt::default(),
            untracked_until: None,
            rebindings: Periods::default(),
            given_up: None,
            read_anywhere: [None; 2],
            given_back: [None; 2],
            may_be_modified: false,
            unrouted_until: None,
            consumer_ended_at: None,
            blocked: Periods::default(),
            blocked_since: None,
            blocked_connections: HashMap::default(),
            stalled: HashMap::default(),
            committed: Recent::new(MOST_STALLS),
        }
    }

    /// A client's frames are missing. They may have published, purged or bound anything.
    pub(super) fn miss_client_frames(&mut self, now: Moment) {
        self.miss_publish(None, now);
        self.doubt.add(now + PLACING, now - NOTICING);
        self.rebindings.add(now - NOTICING, now + PLACING);
    }

    /// A publish is missing, or a part of one whose body has this size.
    pub(super) fn miss_publish(&mut self, size: Option<u64>, now: Moment) {
        match size.filter(|_| self.sizes < MOST_SIZES / 2) {
            Some(size) => {
                self.sizes += usize::from(self.lost_by_size.get(&size).is_none());
                self.lost_by_size.insert(size, now + PLACING);
            }
            None => self.lost_until = self.lost_until.max(Some(now + PLACING)),
        }
    }

    /// Any message may have left its queue unseen, and may come back.
    pub(super) fn miss_deliveries(&mut self, now: Moment) {
        self.doubt.add(now, now - NOTICING);
        self.untracked_until = self.untracked_until.max(Some(now));
    }

    /// A consumer gives up a message that may be a stranger from one of these sources.
    pub(super) fn expect_stranger(&mut self, sources: Assumptions, settled: Moment) {
        if !sources.is_empty() {
            let (earlier, until) = self.given_up.unwrap_or((Assumptions::NONE, Moment::EARLIEST));
            self.given_up = Some((earlier | sources, until.max(settled + SERVING)));
        }
    }

    /// Names the sources of the strangers that were given up at `moment` or later.
    pub(super) fn given_up_since(&self, moment: Moment) -> Assumptions {
        self.given_up.map_or(Assumptions::NONE, |(sources, until)| sources.when(until >= moment))
    }

    pub(super) fn is_first_commit(&mut self, channel: u64) -> bool {
        let is_first = self.committed.get(&channel).is_none();
        self.committed.insert(channel, ());
        is_first
    }

    pub(super) fn begin_unread(&mut self) {
        self.unread_clients += 1;
        self.unread_until = Some(Moment::NEVER);
    }

    pub(super) fn end_unread(&mut self, now: Moment) {
        self.unread_clients = self.unread_clients.saturating_sub(1);
        if self.unread_clients == 0 {
            self.unread_until = Some(now + PLACING);
        }
    }

    pub(super) fn has_had_unread_clients(&self) -> bool {
        self.unread_until.is_some()
    }

    #[inline]
    pub(super) fn has_all_publishes(&self) -> bool {
        self.lost_until.is_none() && self.sizes == 0 && self.unread_until.is_none()
    }

    /// Names the sources of an identical message that the capture does not show, and that can still be in a queue
    /// from which all before `gone_before` has left.
    #[inline]
    pub(super) fn assumptions(
        &self,
        body_size: Option<u64>,
        gone_before: Option<Moment>,
        forgotten_until: Option<Moment>,
    ) -> Assumptions {
        let can_be_there = |until: Option<Moment>| until.is_some() && until >= gone_before;
        let of_size = body_size.filter(|_| self.sizes > 0).and_then(|size| self.lost_by_size.get(&size).copied());
        Assumptions::NO_BACKLOG.when(gone_before.is_none())
            | Assumptions::NO_LOST_PUBLISH.when(can_be_there(self.lost_until.max(of_size)))
            | Assumptions::NO_UNREAD_CLIENT.when(can_be_there(self.unread_until))
            | Assumptions::NO_FORGOTTEN_PUBLISH.when(can_be_there(forgotten_until))
    }

    pub(super) fn block(&mut self, connection: u64, why: Blockage, now: Moment) {
        if self.blocked_connections.len() < MOST_STALLS {
            *self.blocked_connections.entry(connection).or_default() |= why as u8;
        }
        self.blocked_since.get_or_insert(now);
    }

    pub(super) fn unblock(&mut self, connection: u64, why: Blockage, now: Moment) {
        let Some(reasons) = self.blocked_connections.get_mut(&connection) else { return };
        *reasons &= !(why as u8);
        if *reasons == 0 {
            self.blocked_connections.remove(&connection);
        }
        if self.blocked_connections.is_empty()
            && let Some(since) = self.blocked_since.take()
        {
            self.blocked.add(since, now + PLACING);
        }
    }

    /// Gives the moment by which an unconfirmed publish has entered its queues. An alarm blocks every publisher,
    /// also those that it cannot tell, and the broker then reads what waited in an order of its own.
    pub(super) fn placed_by(&self, earliest: Moment, latest: Moment) -> Moment {
        if self.blocked_since.is_some_and(|since| since <= latest) {
            return Moment::NEVER;
        }
        self.blocked.end_of_overlap(earliest, latest).map_or(latest, |end| end.max(latest))
    }

    /// A client has stopped reading, or reads again. Its deliveries reach the wire long after they left their queue.
    pub(super) fn stall(&mut self, connection: u64, is_stalled: bool, now: Moment) {
        if self.stalled.len() == self.stalled.capacity() {
            self.stalled.retain(|_, until| *until >= now);
            // Any delivery of the connections that are forgotten here may have left its queue long before.
            if self.stalled.len() > MOST_STALLED_CLIENTS {
                self.stalled.clear();
                self.miss_deliveries(Moment::NEVER);
            }
            self.stalled.reserve(self.stalled.len() + 1);
        }
        if is_stalled || self.stalled.contains_key(&connection) {
            self.stalled.insert(connection, if is_stalled { Moment::NEVER } else { now + 2 * SERVING });
        }
    }

    #[inline]
    pub(super) fn is_stalled(&self, connection: u64, now: Moment) -> bool {
        !self.stalled.is_empty() && self.stalled.get(&connection).is_some_and(|&until| until >= now)
    }
}
