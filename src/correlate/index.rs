//! The recent publishes, by fingerprint. The oldest are forgotten when it is full.

use std::collections::VecDeque;
use std::sync::Arc;

use smallvec::SmallVec;

use super::singles::Singles;
use super::twins::Twins;
use super::vhosts::VhostId;
use crate::model::{
    Client, Fingerprint, HashMap, Id, Identity, Message, Moment, PREFETCH_DISTANCE, Protocol, Publisher, Routing,
    Trait, Traits, prefetch,
};

/// Counts indexed publishes from 0.
pub(super) type Serial = u64;

/// Room is reserved up front, so that growing never needs twice the memory.
const MOST_RESERVED: usize = 1 << 20;
const MOST_TAKERS: usize = 64;
/// What the classes and lines of one fingerprint cost, in publishes.
const WEIGHT_OF_TWINS: usize = 12;

#[derive(Debug)]
pub(super) struct Publish {
    pub(super) id: Id,
    pub(super) client: Arc<Client>,
    pub(super) fingerprint: Fingerprint,
    pub(super) seen: Moment,
    /// It entered its queues between these two.
    pub(super) sent: Moment,
    pub(super) placed: Moment,
    pub(super) expires: Moment,
    pub(super) shape: Shape,
    pub(super) channel: u16,
    pub(super) fate: Fate,
    pub(super) has_bcc: bool,
    /// It was delivered, and what became of that is unknown.
    pub(super) may_come_back: bool,
    pub(super) routing: Option<Arc<Routing>>,
    /// The queues from which it is known to have been delivered.
    pub(super) takers: SmallVec<[u32; 2]>,
}

/// What tells messages with one fingerprint apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub(super) realm: VhostId,
    pub(super) route: u64,
    pub(super) traits: Traits,
    pub(super) is_v10: bool,
    /// It carries `x-death`. A publish does if a client sends a dead letter again.
    pub(super) has_died: bool,
}

/// Whether the broker took it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Entered,
    Maybe,
    Refused,
}

pub(super) struct Publishes {
    ring: VecDeque<Publish>,
    first: Serial,
}

pub(super) struct Index {
    pub(super) publishes: Publishes,
    /// Both by the first half of the fingerprint, which is in one of them at most.
    pub(super) twins: HashMap<u64, Box<Twins>>,
    /// To the lower half of their serials.
    singles: Singles,
    capacity: usize,
    /// When the newest of the forgotten publishes was sent.
    pub(super) forgotten_until: Option<Moment>,
}

pub(super) fn channel_key(client: &Client, channel: u16) -> u64 {
    client.connection << 16 | u64::from(channel)
}

impl Shape {
    pub(super) fn of(message: &Message, identity: Identity, client: &Client, realm: VhostId) -> Shape {
        let is_v10 = client.protocol == Protocol::V10;
        Shape { realm, route: message.route, traits: identity.traits, is_v10, has_died: message.marks.dead_lettered }
    }

    /// Without what dead-lettering and streams take away.
    pub(super) fn class(mut self) -> Shape {
        self.traits.0[Trait::Expiration as usize] = 0;
        self.traits.0[Trait::Structure as usize] = 0;
        self
    }
}

impl Publish {
    pub(super) fn publisher(&self, now: Moment) -> Publisher {
        Publisher { id: self.id, client: self.client.clone(), latency: now - self.seen }
    }

    pub(super) fn note_taker(&mut self, queue: u32) {
        if self.takers.len() < MOST_TAKERS {
            self.takers.push(queue);
        } else {
            self.fate = Fate::Maybe;
        }
    }
}

impl Publishes {
    fn widen(&self, serial: u32) -> Serial {
        self.first + u64::from(serial.wrapping_sub(self.first as u32))
    }

    fn has_key(&self, serial: u32, key: u64) -> bool {
        self.get(self.widen(serial)).is_some_and(|publish| publish.fingerprint.key() == key)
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

    /// How many came after this one and by `moment`.
    pub(super) fn count_after(&self, serial: Serial, moment: Moment) -> u64 {
        (self.first + self.ring.partition_point(|publish| publish.seen <= moment) as u64).saturating_sub(serial + 1)
    }

    pub(super) fn forgotten(&self) -> u64 {
        self.first
    }
}

impl Index {
    pub(super) fn new(capacity: usize) -> Index {
        let ring = VecDeque::with_capacity(capacity.min(MOST_RESERVED));
        Index {
            publishes: Publishes { ring, first: 0 },
            twins: HashMap::default(),
            singles: Singles::new(),
            capacity: capacity.min(1 << 31),
            forgotten_until: None,
        }
    }

    /// The publish with this fingerprint, if it has no twin.
    pub(super) fn single(&self, key: u64) -> Option<Serial> {
        self.singles.get(key, |serial| self.publishes.has_key(serial, key)).map(|serial| self.publishes.widen(serial))
    }

    pub(super) fn knows(&self, key: u64) -> bool {
        self.twins.contains_key(&key) || self.single(key).is_some()
    }

    pub(super) fn prefetch_entry(&self, key: u64) {
        self.singles.prefetch(key);
    }

    /// Best some time after [`Index::prefetch_entry`].
    pub(super) fn prefetch_publish(&self, key: u64) {
        let likely = self.singles.get(key, |_| true).map(|serial| self.publishes.widen(serial));
        likely.and_then(|serial| self.publishes.get(serial)).into_iter().for_each(prefetch);
    }

    pub(super) fn insert(&mut self, publish: Publish) {
        while self.publishes.ring.len() + WEIGHT_OF_TWINS * self.twins.len() >= self.capacity
            && !self.publishes.ring.is_empty()
        {
            self.forget_oldest();
        }
        let (key, serial) = (publish.fingerprint.key(), self.publishes.first + self.publishes.ring.len() as u64);
        if let Some(twins) = self.twins.get_mut(&key) {
            twins.add(serial, &publish);
        } else if let Some(first) =
            self.singles.insert_or_take_twin(key, serial as u32, |own| self.publishes.has_key(own, key))
        {
            let (first, twins) = (self.publishes.widen(first), self.twins.entry(key).or_default());
            self.publishes.get(first).into_iter().for_each(|publish| twins.add(first, publish));
            twins.add(serial, &publish);
        }
        self.publishes.ring.push_back(publish);
    }

    fn forget_oldest(&mut self) {
        let Some(oldest) = self.publishes.ring.pop_front() else { return };
        let (key, serial) = (oldest.fingerprint.key(), self.publishes.first as u32);
        self.publishes.first += 1;
        self.forgotten_until = self.forgotten_until.max(Some(oldest.sent));
        self.publishes.ring.get(2 * PREFETCH_DISTANCE).into_iter().for_each(prefetch);
        self.publishes
            .ring
            .get(PREFETCH_DISTANCE)
            .into_iter()
            .for_each(|soon| self.prefetch_entry(soon.fingerprint.key()));
        if !self.singles.remove(key, serial) && self.twins.get_mut(&key).is_some_and(|twins| twins.forget(&oldest)) {
            self.twins.remove(&key);
            // Every message is looked for here, which is quickest in a small table.
            if self.twins.len() < self.twins.capacity() / 8 {
                self.twins.shrink_to_fit();
            }
        }
    }
}
