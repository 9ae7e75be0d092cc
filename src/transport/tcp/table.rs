//! All connections, within their limits. Expiry goes by capture time and packet counts.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};

use super::connection::{Connection, ConnectionState};
use super::{Arrival, Cause, Listener, Side, Slot};
use crate::model::{Health, Limit, Limits, MILLISECOND, Moment, Nanos, SECOND};
use crate::transport::packet::{Endpoint, Segment};

/// With no acknowledgements to go by, a hole stays open for a few retransmission timeouts.
const ONE_WAY_HOLE: Nanos = 3 * SECOND;
/// A hole that the peer has not acknowledged either stays open longer, as the sender is still trying.
const TWO_WAY_HOLE: Nanos = 120 * SECOND;
/// Copies of a closed connection's packets may turn up for this long.
const LINGER: Nanos = 120 * SECOND;
const HOLE_CHECK_INTERVAL: Nanos = 100 * MILLISECOND;

/// Hashes the two ends, with the same result for both directions.
fn hash(hasher: &DefaultHashBuilder, ends: [Endpoint; 2]) -> u64 {
    hasher.hash_one(ends[0]).wrapping_add(hasher.hash_one(ends[1]))
}

pub(super) struct ConnectionTable {
    /// Each slot is stored with the hash of its connection's ends.
    slots: HashTable<(u64, Slot)>,
    hasher: DefaultHashBuilder,
    connections: Vec<Option<Connection>>,
    free: Vec<Slot>,
    /// The last segment was probably of this connection.
    latest: Slot,
    /// These connections may have segments behind a hole.
    blocked: BTreeSet<Slot>,
    held_bytes: usize,
    next_hole_check: Moment,
    next_sweep: Moment,
    limits: Limits,
    pub(super) health: Health,
}

impl ConnectionTable {
    pub(super) fn new(limits: Limits) -> ConnectionTable {
        ConnectionTable {
            slots: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
            connections: Vec::new(),
            free: Vec::new(),
            latest: 0,
            blocked: BTreeSet::new(),
            held_bytes: 0,
            next_hole_check: Moment::EARLIEST,
            next_sweep: Moment::EARLIEST,
            limits,
            health: Health::default(),
        }
    }

    pub(super) fn get(&self, slot: Slot) -> Option<&Connection> {
        self.connections[slot].as_ref()
    }

    /// Finds the latest connection between the segment's ends.
    #[inline(always)]
    pub(super) fn find(&self, segment: &Segment) -> Option<(Slot, &Connection)> {
        let has_same_ends =
            |&(_, slot): &(u64, Slot)| self.get(slot).is_some_and(|connection| connection.joins_ends_of(segment));
        let &(_, slot) = self.slots.find(hash(&self.hasher, segment.ends()), has_same_ends)?;
        Some((slot, self.get(slot)?))
    }

    /// Finds the segment's connection, and opens it if it is new.
    pub(super) fn locate(&mut self, segment: &Segment, now: &Arrival, out: &mut impl Listener) -> Slot {
        match self.find(segment) {
            Some((slot, connection)) if !connection.is_superseded_by(segment) => return slot,
            Some((slot, _)) => self.remove(slot, now, out),
            None => {}
        }
        self.open(hash(&self.hasher, segment.ends()), segment, now, out)
    }

    #[cold]
    fn open(&mut self, hash: u64, segment: &Segment, now: &Arrival, out: &mut impl Listener) -> Slot {
        if self.slots.len() >= self.limits.connections() {
            self.make_room(now, out);
        }
        let slot = self.free.pop().unwrap_or_else(|| {
            self.connections.push(None);
            self.connections.len() - 1
        });
        self.connections[slot] = Some(Connection::open(slot, self.health.tcp_connections, segment, now, out));
        self.health.tcp_connections += 1;
        self.slots.insert_unique(hash, (hash, slot), |&(hash, _)| hash);
        slot
    }

    /// Passes the segment on if it needs no more than that, and says whether it has.
    #[inline(always)]
    pub(super) fn receive_next(
        &mut self,
        segment: &Segment,
        data: &[u8],
        now: &Arrival,
        out: &mut impl Listener,
    ) -> bool {
        // A packet is often followed by another of its connection.
        let is_latest = self
            .connections
            .get(self.latest)
            .and_then(Option::as_ref)
            .is_some_and(|latest| latest.joins_ends_of(segment));
        if !is_latest {
            let Some((slot, _)) = self.find(segment) else { return false };
            self.latest = slot;
        }
        self.connections[self.latest]
            .as_mut()
            .is_some_and(|connection| connection.receive_next(segment, data, now, out))
    }

    /// Every other change to a connection goes through here, so that held bytes are accounted for.
    #[inline(always)]
    pub(super) fn update(&mut self, slot: Slot, change: impl FnOnce(&mut Connection)) {
        let Some(connection) = &mut self.connections[slot] else { return };
        let before = connection.held_bytes();
        change(connection);
        connection.review();
        let after = connection.held_bytes();
        self.held_bytes = self.held_bytes - before + after;
        if before == 0 && after > 0 {
            self.blocked.insert(slot);
        } else if before > 0 && after == 0 {
            self.blocked.remove(&slot);
        }
    }

    /// Gives up holes and connections whose time or room has run out.
    #[inline(always)]
    pub(super) fn expire(&mut self, now: &Arrival, out: &mut impl Listener) {
        if self.held_bytes > self.limits.reordered_bytes() {
            self.free_held_bytes(now, out);
        }
        if now.stamp.moment >= self.next_hole_check {
            self.sweep(now, out);
        }
    }

    #[cold]
    fn sweep(&mut self, now: &Arrival, out: &mut impl Listener) {
        let moment = now.stamp.moment;
        self.next_hole_check = moment + HOLE_CHECK_INTERVAL;
        for slot in self.blocked.clone() {
            self.update(slot, |connection| {
                let patience = if connection.two_way { TWO_WAY_HOLE } else { ONE_WAY_HOLE };
                for side in Side::BOTH {
                    while let Some(since) = connection.stream(side).blocked_since()
                        && moment - since > patience
                    {
                        skip_hole(connection, side, Cause::Lost, now, out);
                    }
                }
            });
        }
        if moment >= self.next_sweep {
            self.next_sweep = moment + LINGER;
            for slot in 0..self.connections.len() {
                if self
                    .get(slot)
                    .is_some_and(|old| old.state != ConnectionState::Open && moment - old.last_seen > LINGER)
                {
                    self.remove(slot, now, out);
                }
            }
        }
    }

    /// Frees half of the budget, from the connections that hold most.
    fn free_held_bytes(&mut self, now: &Arrival, out: &mut impl Listener) {
        let mut blocked: Vec<Slot> = self.blocked.iter().copied().collect();
        blocked.sort_by_key(|&slot| self.get(slot).map(Connection::held_bytes));
        while self.held_bytes > self.limits.reordered_bytes() / 2
            && let Some(slot) = blocked.pop()
        {
            let mut holes = 0;
            self.update(slot, |connection| {
                for side in Side::BOTH {
                    while connection.stream(side).hole_end().is_some() {
                        skip_hole(connection, side, Cause::Limit, now, out);
                        holes += 1;
                    }
                }
            });
            self.health.reached(Limit::ReorderedBytes, holes);
        }
    }

    /// Drops a quarter of the table: what is closed, then what carried no AMQP, then what is quietest.
    fn make_room(&mut self, now: &Arrival, out: &mut impl Listener) {
        let worth = |(slot, connection): (Slot, &Option<Connection>)| {
            let connection = connection.as_ref()?;
            let open = connection.state == ConnectionState::Open;
            Some((open, open && connection.carried_data() && !connection.ignored, connection.last_seen, slot))
        };
        let mut ranked: Vec<_> = self.connections.iter().enumerate().filter_map(worth).collect();
        ranked.sort_unstable();
        let spare = ranked.partition_point(|&(_, wanted, ..)| !wanted);
        let quarter = ranked.len() / 4 + 1;
        // A flood of SYNs must not push out real connections.
        let count = if spare >= quarter / 8 { spare.clamp(1, quarter) } else { quarter };
        for &(open, _, _, slot) in &ranked[..count] {
            self.health.reached(Limit::Connections, open.into());
            self.remove(slot, now, out);
        }
    }

    fn remove(&mut self, slot: Slot, now: &Arrival, out: &mut impl Listener) {
        self.update(slot, |connection| connection.forget(now, out));
        if let Some(connection) = self.connections[slot].take() {
            debug_assert_eq!(connection.held_bytes(), 0, "a forgotten connection holds nothing");
            let hash = hash(&self.hasher, connection.ends);
            if let Ok(entry) = self.slots.find_entry(hash, |&(_, own)| own == slot) {
                entry.remove();
            }
            self.free.push(slot);
        }
    }

    pub(super) fn finish(&mut self, now: &Arrival, out: &mut impl Listener) {
        for slot in 0..self.connections.len() {
            self.remove(slot, now, out);
        }
    }
}

fn skip_hole(connection: &mut Connection, side: Side, cause: Cause, now: &Arrival, out: &mut impl Listener) {
    if let Some(end) = connection.stream(side).hole_end() {
        connection.give_up(side, end, cause, now, out);
    }
}
