//! Bounded containers for reports.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::net::IpAddr;

use crate::base::{HashMap, Name};
use crate::output::text::or_unknown;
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
