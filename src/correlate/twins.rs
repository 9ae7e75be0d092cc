//! All that is known of the messages with one fingerprint or one body, when there are several.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use smallvec::SmallVec;

use super::basis::Basis;
use super::feed::Feed;
use super::past::Past;
use super::publish::{Publish, Publishes, Serial, Shape, Stop, Taken};
use super::rivals::{Leaving, Traffic};
use crate::model::{Client, Fingerprint, HashMap, Id, Moment, Nanos, Protocol, Trait};
use crate::topology::VhostId;

/// This is what the index charges for a publish, in bytes.
pub(super) const PUBLISH_BYTES: usize = 768;
/// These are the bytes of a set of twins, of a class and of a feed, with their tables.
const TWINS_BYTES: usize = 6 * PUBLISH_BYTES;
const PART_BYTES: usize = PUBLISH_BYTES;
const DEPARTURE_BYTES: usize = 256;
/// A retry loop makes new feeds with each round, and must not push all other publishes out.
const MOST_FEEDS: usize = 1024;
const MOST_VHOSTS: usize = 16;
const MOST_DEPARTURES: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Twins {
    basis: Basis,
    /// Each holds publishes that no delivery can tell apart.
    pub(super) classes: HashMap<Shape, Class>,
    /// Where the classes are many, this finds them by their routing key and their first publish.
    pub(super) by_key: Option<BTreeMap<(u32, Serial), Shape>>,
    pub(super) has_dead_classes: bool,
    /// Some class may fit a delivery of another route or other traits, so a lookup by shape is not enough.
    pub(super) has_vague_classes: bool,
    /// These are the vhosts of the classes, unless there are so many that the classes count as vague.
    pub(super) vhosts: SmallVec<[VhostId; 2]>,
    /// Some have `CC` or `BCC`, so they need not all go the same way as dead letters.
    pub(super) has_copies: bool,
    pub(super) departures: HashMap<Exit, Feed<Departure>>,
    /// These are the recent deliveries, by queue.
    pub(super) traffic: HashMap<u32, Traffic>,
    /// One that was sent by then may have been taken from any queue, by a consumer whose queue is unknown.
    pub(super) doubted_until: Option<Moment>,
    /// One that was sent by then may have been requeued or rejected without being among the departures.
    pub(super) untracked_until: Option<Moment>,
    /// The protocol of the deliveries so far. With several, their shapes cannot be compared.
    pub(super) delivered_by: Option<Protocol>,
    /// The lines and departures take this many bytes.
    pub(super) bytes: usize,
    charged: usize,
}

pub(super) struct Class {
    pub(super) feed: Feed<Serial>,
    /// None of them took longer than this from the wire into its queues.
    longest_placing: Nanos,
    /// That leaves out these, which may not have been placed yet.
    unplaced: VecDeque<Serial>,
    pub(super) first: Serial,
    pub(super) first_client: Arc<Client>,
    pub(super) has_one_user: bool,
    pub(super) has_one_address: bool,
    /// They need not all be routed alike, as they have `BCC` or differ in their headers.
    pub(super) is_uneven: bool,
    first_fingerprint: Fingerprint,
}

/// Where and how delivered messages went on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Exit {
    pub(super) stop: Stop,
    /// This is a hash of what a message shows at every stop of its way.
    pub(super) likeness: u64,
    /// They were rejected for good. Otherwise they were given back to their queue.
    pub(super) is_rejection: bool,
}

/// A delivered message that was given back or rejected.
#[derive(Debug)]
pub(super) struct Departure {
    /// This is the link of its delivery.
    pub(super) past: Past,
    /// The broker did as it was told between these two moments.
    pub(super) earliest: Moment,
    pub(super) latest: Moment,
    pub(super) channel: u64,
    /// A quorum queue had delivered it this many times before.
    pub(super) attempts: i64,
    pub(super) taken: Taken,
}

impl Class {
    /// Takes account of the publishes whose late outcome has come.
    pub(super) fn catch_up(&mut self, publishes: &Publishes) {
        while let Some(&serial) = self.unplaced.front() {
            match publishes.get(serial) {
                Some(publish) if publish.latest == Moment::NEVER => break,
                Some(publish) => self.longest_placing = self.longest_placing.max(publish.latest - publish.seen),
                None => {}
            }
            self.unplaced.pop_front();
        }
    }

    /// Says how long this publish, or any before it, may have taken from the wire into its queues.
    pub(super) fn placing(&self) -> impl Fn(Serial) -> Nanos + use<> {
        let (longest, first_unplaced) = (self.longest_placing, self.unplaced.front().copied());
        move |serial| if first_unplaced.is_some_and(|first| first <= serial) { Nanos::MAX } else { longest }
    }
}

impl Twins {
    pub(super) fn new(basis: Basis) -> Twins {
        Twins { basis, ..Twins::default() }
    }

    pub(super) fn sort_by_key(&mut self) {
        self.by_key.get_or_insert_with(|| {
            self.classes.iter().map(|(shape, class)| ((shape.key, class.first), *shape)).collect()
        });
    }

    pub(super) fn add(&mut self, serial: Serial, publish: &Publish) {
        let Publish { shape, client, .. } = publish;
        let is_new_vhost = !self.vhosts.contains(&shape.vhost);
        self.has_vague_classes |=
            shape.route == 0 || shape.protocol != Protocol::V091 || (is_new_vhost && self.vhosts.len() == MOST_VHOSTS);
        if is_new_vhost && self.vhosts.len() < MOST_VHOSTS {
            self.vhosts.push(shape.vhost);
        }
        self.has_copies |= publish.has_bcc || shape.traits.0[Trait::CarbonCopies as usize] != 0;
        self.has_dead_classes |= shape.has_died;
        let class = self.classes.entry(shape.class(self.basis)).or_insert_with(|| Class {
            feed: Feed::default(),
            longest_placing: 0,
            unplaced: VecDeque::new(),
            first: serial,
            first_client: client.clone(),
            has_one_user: true,
            has_one_address: true,
            is_uneven: false,
            first_fingerprint: publish.fingerprint,
        });
        if let Some(by_key) = self.by_key.as_mut().filter(|_| class.first == serial) {
            by_key.insert((shape.key, serial), shape.class(self.basis));
        }
        class.has_one_user &= class.first_client.user == client.user;
        class.has_one_address &= class.first_client.address.ip() == client.address.ip();
        class.is_uneven |= publish.has_bcc || publish.fingerprint != class.first_fingerprint;
        if publish.latest == Moment::NEVER {
            class.unplaced.push_back(serial);
        } else {
            class.longest_placing = class.longest_placing.max(publish.latest - publish.seen);
        }
        class.feed.push(serial);
        if publish.is_untracked {
            self.lose_track(publish.earliest);
        }
    }

    pub(super) fn announce(&mut self, home: Stop, id: Id, leaving: Leaving) {
        // Queues come and go, so before the table grows those with nothing to remember make room.
        if self.traffic.len() == self.traffic.capacity() && !self.traffic.contains_key(&home) {
            self.traffic.retain(|_, traffic| !traffic.is_idle(leaving.seen));
            self.traffic.reserve(self.traffic.len());
        }
        self.traffic.entry(home).or_default().announce(id, leaving);
    }

    pub(super) fn lose_track(&mut self, until: Moment) {
        self.untracked_until = self.untracked_until.max(Some(until));
    }

    pub(super) fn forget(&mut self, publish: &Publish) {
        let key = publish.shape.class(self.basis);
        let Some(class) = self.classes.get_mut(&key) else { return };
        class.feed.drop_oldest(Some(publish.earliest));
        if class.unplaced.len() > class.feed.items().len() {
            class.unplaced.pop_front();
        }
        if class.feed.items().is_empty() {
            self.bytes -= class.feed.weight_of_lines();
            if let Some(by_key) = &mut self.by_key {
                by_key.remove(&(key.key, class.first));
            }
            self.classes.remove(&key);
        }
    }

    pub(super) fn depart(&mut self, exit: Exit, departure: Departure) {
        if self.departures.len() == MOST_FEEDS && !self.departures.contains_key(&exit) {
            for (_, feed) in self.departures.drain() {
                self.bytes -= feed.weight_of_lines() + feed.items().len() * DEPARTURE_BYTES;
            }
            self.lose_track(departure.past.at);
        }
        let feed = self.departures.entry(exit).or_default();
        // What was given back and has been delivered again can go nowhere else.
        while let Some(oldest) = feed.items().front() {
            let is_spent = !exit.is_rejection && oldest.taken.is_from(exit.stop) && oldest.taken.assumes.is_empty();
            if !is_spent && feed.items().len() < MOST_DEPARTURES {
                break;
            }
            feed.drop_oldest((!is_spent).then_some(oldest.latest));
            self.bytes -= DEPARTURE_BYTES;
        }
        feed.push(departure);
        self.bytes += DEPARTURE_BYTES;
    }

    /// Brings the index's total up to date with what these twins cost now, counted in publishes.
    pub(super) fn charge(&mut self, total: &mut usize) {
        let parts = self.classes.len() + self.departures.len() + self.traffic.len();
        let bytes = if self.classes.is_empty() { 0 } else { TWINS_BYTES + parts * PART_BYTES + self.bytes };
        *total -= self.charged;
        self.charged = bytes / PUBLISH_BYTES;
        *total += self.charged;
    }
}
