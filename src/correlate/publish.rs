//! What the linker keeps of a publish.

use std::collections::VecDeque;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use smallvec::SmallVec;

use super::basis::Basis;
use super::carried::Carried;
use super::keys::key_of;
use crate::model::{
    Assumptions, Client, Fingerprint, Id, Identity, Message, Moment, Nanos, Outcome, Protocol, Publisher, Routing,
    Trait, Traits,
};
use crate::topology::{Queue, VhostId};

/// Indexed publishes are numbered from 0.
pub(super) type Serial = u64;

/// A queue, together with the deaths that a message had on its way there. A message passes each stop once, apart
/// from redeliveries.
pub(super) type Stop = u32;

/// Room is reserved up front, so that growing never needs twice the memory.
const MOST_RESERVED: usize = 1 << 20;
const MOST_STOPS: usize = 64;

#[derive(Debug)]
pub(super) struct Publish {
    pub(super) id: Id,
    pub(super) client: Arc<Client>,
    pub(super) fingerprint: Fingerprint,
    pub(super) body: u64,
    pub(super) carried: Carried,
    pub(super) is_retained: bool,
    pub(super) seen: Moment,
    /// It entered its queues between these two moments.
    pub(super) earliest: Moment,
    pub(super) latest: Moment,
    /// Its `expiration`, or `Nanos::MAX`.
    pub(super) lifetime: Nanos,
    pub(super) shape: Shape,
    pub(super) channel: u16,
    pub(super) fate: Fate,
    pub(super) has_bcc: bool,
    /// It was delivered while it had no twin, and where it went from there was not followed.
    pub(super) is_untracked: bool,
    pub(super) routing: Option<Arc<Routing>>,
    pub(super) taken: Taken,
}

/// The stops from which a message is known to have been delivered.
#[derive(Debug, Default)]
pub(super) struct Taken {
    stops: SmallVec<[Stop; 4]>,
    /// What the links of those deliveries assumed.
    pub(super) assumes: Assumptions,
}

/// What tells messages with one fingerprint apart.
#[derive(Clone, Copy, Debug, Eq)]
pub(super) struct Shape {
    pub(super) vhost: VhostId,
    pub(super) route: u64,
    /// This is a hash of the routing key alone, which is all that MQTT shows of a route. It is 0 if that is unknown.
    pub(super) key: u32,
    pub(super) traits: Traits,
    /// The broker converts properties between protocols, and keeps them within one.
    pub(super) protocol: Protocol,
    /// It carries `x-death`. A publish does if a client sends a dead letter again.
    pub(super) has_died: bool,
}

/// Whether the broker took a publish.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    /// Its queues have confirmed it.
    Confirmed,
    /// Its queues have answered. But a commit succeeds even if a quorum queue that is known to be full has refused
    /// it: the handler of `tx.commit` in `rabbit_channel` overwrites the failure.
    Committed,
    /// Nothing speaks against it, but a full queue would refuse it without a word.
    Sent,
    /// At least one of its queues has refused it.
    Nacked,
    Unknown,
    /// It has entered no queue.
    Refused,
    /// It has entered no queue, but the broker retains it for later subscribers.
    Stored,
}

/// The latest publishes, in capture order.
pub(super) struct Publishes {
    ring: VecDeque<Publish>,
    first: Serial,
}

pub(super) fn channel_key(client: &Client, channel: u16) -> u64 {
    client.connection << 16 | u64::from(channel)
}

impl Fate {
    pub(super) fn is_answered(self) -> bool {
        matches!(self, Fate::Confirmed | Fate::Committed)
    }

    /// Says whether a queue that it was routed to has taken it, whatever the limits of that queue.
    pub(super) fn is_taken_by(self, queue: Option<&Queue>) -> bool {
        let fails_commits = || queue.is_some_and(|queue| queue.is_declared() && !queue.is_quorum());
        self == Fate::Confirmed || (self == Fate::Committed && fails_commits())
    }

    /// `may_pass` says that the broker returns such a publish although it delivers it.
    pub(super) fn of(outcome: Outcome, may_pass: bool) -> Fate {
        match outcome {
            Outcome::Confirmed => Fate::Confirmed,
            Outcome::Committed => Fate::Committed,
            Outcome::Sent => Fate::Sent,
            Outcome::Nacked => Fate::Nacked,
            Outcome::Returned if may_pass => Fate::Unknown,
            Outcome::Returned | Outcome::RolledBack | Outcome::ChannelError => Fate::Refused,
            _ => Fate::Unknown,
        }
    }
}

impl PartialEq for Shape {
    #[inline]
    fn eq(&self, other: &Shape) -> bool {
        self.distinction() == other.distinction()
    }
}

impl Hash for Shape {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.distinction().hash(hasher);
    }
}

impl Shape {
    /// Leaves the key 0 where the route is known.
    #[inline(always)]
    pub(super) fn of(message: &Message, identity: Identity, client: &Client, vhost: VhostId) -> Shape {
        let protocol = client.protocol.usual_version();
        let key = if message.route == 0 { key_of(message, protocol) } else { 0 };
        Shape {
            vhost,
            route: message.route,
            key,
            traits: identity.traits,
            protocol,
            has_died: message.marks.dead_lettered,
        }
    }

    /// The key follows from a route that is known, so a delivery need not work it out.
    fn distinction(&self) -> (VhostId, u64, Traits, Protocol, bool) {
        let route = if self.route == 0 { u64::from(self.key) << 1 } else { self.route };
        (self.vhost, route, self.traits, self.protocol, self.has_died)
    }

    /// Leaves out what dead-lettering and streams take away, and what no delivery on this basis shows.
    #[inline]
    pub(super) fn class(mut self, basis: Basis) -> Shape {
        if basis == Basis::Body {
            let priority = self.priority();
            self.traits = Traits::default();
            self.traits.0[Trait::Priority as usize] = priority;
        }
        self.traits.0[Trait::Expiration as usize] = 0;
        self.traits.0[Trait::Structure as usize] = 0;
        self
    }

    /// Only messages of one priority keep their order in every kind of queue.
    pub(super) fn priority(&self) -> u16 {
        self.traits.0[Trait::Priority as usize]
    }
}

impl Taken {
    pub(super) fn is_from(&self, stop: Stop) -> bool {
        self.stops.contains(&stop)
    }

    pub(super) fn add(&mut self, stop: Stop, assumes: Assumptions) {
        if !self.is_full() {
            self.stops.push(stop);
        }
        self.assumes |= assumes;
    }

    /// Says whether it may have been taken from more stops than are kept.
    pub(super) fn is_full(&self) -> bool {
        self.stops.len() == MOST_STOPS
    }
}

impl Publish {
    #[inline]
    pub(super) fn key(&self, basis: Basis) -> u64 {
        match basis {
            Basis::Fingerprint => self.fingerprint.key(),
            Basis::Body => self.body,
        }
    }

    pub(super) fn publisher(&self, now: Moment, assumes: Assumptions) -> Publisher {
        Publisher { id: self.id, client: self.client.clone(), latency: now - self.seen, assumes }
    }
}

impl Publishes {
    pub(super) fn new(capacity: usize) -> Publishes {
        Publishes { ring: VecDeque::with_capacity(capacity.min(MOST_RESERVED)), first: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.ring.len()
    }

    /// Gives the serial of the oldest, which is also the number of those that were forgotten.
    pub(super) fn first(&self) -> Serial {
        self.first
    }

    pub(super) fn next_serial(&self) -> Serial {
        self.first + self.ring.len() as u64
    }

    pub(super) fn push(&mut self, publish: Publish) {
        self.ring.push_back(publish);
    }

    pub(super) fn pop_oldest(&mut self) -> Option<Publish> {
        let oldest = self.ring.pop_front()?;
        self.first += 1;
        Some(oldest)
    }

    /// Finds a serial by its lower half.
    pub(super) fn widen(&self, serial: u32) -> Serial {
        self.first + u64::from(serial.wrapping_sub(self.first as u32))
    }

    pub(super) fn get(&self, serial: Serial) -> Option<&Publish> {
        self.ring.get(serial.checked_sub(self.first)? as usize)
    }

    pub(super) fn get_mut(&mut self, serial: Serial) -> Option<&mut Publish> {
        self.ring.get_mut(serial.checked_sub(self.first)? as usize)
    }

    pub(super) fn by_id(&mut self, id: Id) -> Option<&mut Publish> {
        let place = self.ring.binary_search_by_key(&id, |publish| publish.id).ok()?;
        self.ring.get_mut(place)
    }

    /// Counts those that came after this one and by `moment`.
    pub(super) fn count_after(&self, serial: Serial, moment: Moment) -> u64 {
        (self.first + self.ring.partition_point(|publish| publish.seen <= moment) as u64).saturating_sub(serial + 1)
    }
}
