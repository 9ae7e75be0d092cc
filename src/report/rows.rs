//! Bounded containers for reports.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::net::IpAddr;

use smallvec::SmallVec;

use crate::base::{HashMap, Name, Nanos};
use crate::output::text::{duration, or_unknown};
use crate::record::{Client, Id, Message, Outcome};

pub(super) fn hash(key: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(key)
}

/// Rows in order of first appearance, found by a hash of their key so that a lookup copies nothing.
pub(super) struct Rows<T> {
    places: HashMap<u64, usize>,
    pub(super) all: Vec<T>,
    capacity: usize,
    /// Records that found no room.
    pub(super) left_out: u64,
}

impl<T> Rows<T> {
    pub(super) fn new(capacity: usize) -> Rows<T> {
        Rows { places: HashMap::default(), all: Vec::new(), capacity, left_out: 0 }
    }

    pub(super) fn find(&mut self, key: impl Hash) -> Option<&mut T> {
        self.all.get_mut(*self.places.get(&hash(key))?)
    }

    pub(super) fn entry(&mut self, key: impl Hash, new: impl FnOnce() -> T) -> Option<(usize, &mut T)> {
        let hash = hash(key);
        let place = match self.places.get(&hash) {
            Some(&place) => place,
            None if self.all.len() == self.capacity => {
                self.left_out += 1;
                return None;
            }
            None => {
                self.all.push(new());
                *self.places.entry(hash).or_insert(self.all.len() - 1)
            }
        };
        Some((place, &mut self.all[place]))
    }
}

/// What a report needs again when a message's outcome comes late.
pub(super) struct Awaited<T> {
    by_id: BTreeMap<Id, T>,
    capacity: usize,
}

impl<T> Awaited<T> {
    pub(super) fn new(capacity: usize) -> Awaited<T> {
        Awaited { by_id: BTreeMap::new(), capacity }
    }

    pub(super) fn note(&mut self, id: Id, message: &Message, value: T) {
        if message.awaits_outcome() {
            self.by_id.insert(id, value);
            if self.by_id.len() > self.capacity {
                self.by_id.pop_first();
            }
        }
    }

    pub(super) fn take(&mut self, id: Id) -> Option<T> {
        self.by_id.remove(&id)
    }
}

/// A user at an address, whatever its ports.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Party {
    pub(super) user: Option<Name>,
    pub(super) ip: IpAddr,
}

impl Party {
    pub(super) fn of(client: &Client) -> Party {
        Party { user: client.user.clone(), ip: client.address.ip() }
    }

    pub(super) fn key(client: &Client) -> (Option<&Name>, IpAddr) {
        (client.user.as_ref(), client.address.ip())
    }
}

impl fmt::Display for Party {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}@{}", or_unknown(self.user.as_deref()), self.ip)
    }
}

/// Durations, in classes that are 1.6% wide. Each class is known by its longest, so a percentile is a real one.
#[derive(Clone, Debug, Default)]
pub(super) struct Latencies {
    counts: SmallVec<[(Nanos, u64); 2]>,
    pub(super) len: u64,
}

impl Latencies {
    const KEPT_BITS: u32 = 7;

    fn class(nanos: Nanos) -> Nanos {
        let dropped = (Nanos::BITS - nanos.leading_zeros()).saturating_sub(Self::KEPT_BITS);
        nanos >> dropped << dropped
    }

    pub(super) fn add(&mut self, nanos: Nanos) {
        self.add_many(nanos.max(0), 1);
    }

    pub(super) fn absorb(&mut self, other: &Latencies) {
        other.counts.iter().for_each(|&(nanos, count)| self.add_many(nanos, count));
    }

    fn add_many(&mut self, nanos: Nanos, count: u64) {
        let least = Self::class(nanos);
        let place = self.counts.partition_point(|&(longest, _)| longest < least);
        match self.counts.get_mut(place).filter(|(longest, _)| Self::class(*longest) == least) {
            Some((longest, own)) => (*longest, *own) = (nanos.max(*longest), *own + count),
            None => self.counts.insert(place, (nanos, count)),
        }
        self.len += count;
    }

    pub(super) fn percentile(&self, percent: u64) -> Option<Nanos> {
        let (rank, mut seen) = ((self.len * percent).div_ceil(100), 0);
        let reaches_rank = |&&(_, count): &&(Nanos, u64)| {
            seen += count;
            seen >= rank
        };
        self.counts.iter().find(reaches_rank).map(|&(value, _)| value)
    }

    pub(super) fn micros(&self, percent: u64) -> Option<i64> {
        self.percentile(percent).map(|nanos| nanos / 1000)
    }

    pub(super) fn shown(&self, percent: u64) -> String {
        self.percentile(percent).map_or("-".into(), duration)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Outcomes([u64; Outcome::ALL.len()]);

impl Outcomes {
    pub(super) fn add(&mut self, outcome: Outcome) {
        self.0[outcome as usize] += 1;
    }

    pub(super) fn absorb(&mut self, other: &Outcomes) {
        self.0.iter_mut().zip(other.0).for_each(|(own, count)| *own += count);
    }

    pub(super) fn revise(&mut self, old: Outcome, new: Outcome) {
        self.0[old as usize] -= 1;
        self.add(new);
    }

    pub(super) fn of(&self, outcome: Outcome) -> u64 {
        self.0[outcome as usize]
    }

    pub(super) fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    fn named(&self) -> impl Iterator<Item = (&'static str, u64)> {
        Outcome::ALL.into_iter().map(|(outcome, name)| (name, self.of(outcome))).filter(|&(_, count)| count > 0)
    }

    pub(super) fn json(&self) -> serde_json::Value {
        self.named().collect()
    }
}

impl fmt::Display for Outcomes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.named().map(|(name, count)| format!("{count} {name}")).collect::<Vec<_>>().join(", "))
    }
}

/// `1 gap`, `2 gaps`.
pub(super) fn counted(count: u64, noun: &str) -> String {
    match (count, noun) {
        (1, _) => format!("1 {noun}"),
        (_, "publish") => format!("{count} publishes"),
        (_, "delivery") => format!("{count} deliveries"),
        _ => format!("{count} {noun}s"),
    }
}

/// A JSON row about one connection: who it is, then the entries of `rest`.
pub(super) fn identity(event: &str, client: &Client, rest: serde_json::Value) -> serde_json::Value {
    let mut row = serde_json::json!({
        "event": event,
        "connection": client.connection,
        "client_ip": client.address.ip(),
        "client_port": client.address.port(),
        "user": client.user,
        "vhost": client.vhost,
        "connection_name": client.name,
    });
    rest.as_object().into_iter().flatten().for_each(|(key, value)| row[key] = value.clone());
    row
}

/// Left-aligned columns without borders; nothing if there are no rows.
pub(super) fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    if table.is_empty() { String::new() } else { table.trim_fmt() + "\n" }
}
