//! The traffic keys that snapshots of the broker have given, by the client's address.

use std::net::SocketAddr;

use super::cipher::{Cipher, TrafficKeys};
use super::keys::{GENERATIONS, Keys};
use crate::model::{HashMap, Peer, Recent, Timestamp};

/// An address keeps this many sets of keys, for the connections that have had it and for their key updates.
const MOST_KEYS: usize = 16;
/// A set of keys keeps the numbers of this many snapshots.
const MOST_MARKS: usize = 16;

/// What one peer of one connection was sending with when the broker was asked.
pub(crate) struct SocketKeys {
    /// The broker's socket has this address at its other end, whatever a PROXY header says.
    pub(crate) client: SocketAddr,
    pub(crate) server_port: u16,
    pub(crate) sender: Peer,
    pub(crate) keys: TrafficKeys,
    /// The sender's next record had this number.
    pub(crate) sequence: u64,
}

struct Known {
    server_port: u16,
    sender: Peer,
    keys: TrafficKeys,
    /// At each of these times, the next record had that number.
    marks: Vec<(Timestamp, u64)>,
}

/// One record whose keys are looked for.
pub(super) struct Sought<'a> {
    pub(super) record: &'a [u8],
    pub(super) client: SocketAddr,
    pub(super) sender: Peer,
    pub(super) time: Timestamp,
    /// The capture has the connection's start, so the record's number is no higher than this.
    pub(super) highest: Option<u64>,
}

pub(super) struct BrokerKeys {
    by_client: Recent<SocketAddr, Vec<Known>>,
    /// NAT changes a client's address, and mostly leaves it its port.
    by_port: HashMap<u16, SocketAddr>,
    /// This many snapshots have asked for keys.
    pub(super) snapshots: u32,
}

/// Counts away from `middle`, down and up by turns.
fn outwards(middle: u64) -> impl Iterator<Item = u64> {
    let both = move |distance: u64| [middle.checked_sub(distance), middle.checked_add(distance + 1)];
    (0..u64::MAX).flat_map(both).flatten()
}

impl Known {
    fn nearest_mark(&self, time: Timestamp) -> (u64, u64) {
        let distances = self.marks.iter().map(|(at, sequence)| (at.0.abs_diff(time.0), *sequence));
        distances.min().unwrap_or_default()
    }
}

impl BrokerKeys {
    pub(super) fn new(connections: usize) -> BrokerKeys {
        BrokerKeys { by_client: Recent::new(connections), by_port: HashMap::default(), snapshots: 0 }
    }

    pub(super) fn add(&mut self, sockets: &[SocketKeys], time: Timestamp) {
        self.snapshots += 1;
        for SocketKeys { client, server_port, sender, keys, sequence } in sockets {
            let mut all = self.by_client.take(client).unwrap_or_default();
            let mut known = match all.iter().position(|known| known.keys == *keys) {
                Some(place) => all.remove(place),
                None => Known { server_port: *server_port, sender: *sender, keys: keys.clone(), marks: Vec::new() },
            };
            known.marks.insert(0, (time, *sequence));
            known.marks.truncate(MOST_MARKS);
            all.insert(0, known);
            all.truncate(MOST_KEYS);
            self.by_client.insert(*client, all);
            self.by_port.insert(client.port(), *client);
        }
    }

    /// Says whether the broker had a TLS connection from this client to this port.
    pub(super) fn lists(&self, client: SocketAddr, server_port: u16) -> bool {
        self.by_client.get(&client).is_some_and(|all| all.iter().any(|known| known.server_port == server_port))
    }

    /// Says whether there are keys that may be this client's.
    pub(super) fn may_have(&self, client: SocketAddr) -> bool {
        !self.of(client).is_empty()
    }

    fn of(&self, client: SocketAddr) -> &[Known] {
        let translated = || self.by_client.get(self.by_port.get(&client.port())?);
        self.by_client.get(&client).or_else(translated).map_or(&[], Vec::as_slice)
    }

    /// Finds the keys that open a record, and its number. The keys that are nearest in time are tried first.
    pub(super) fn find(&self, sought: &Sought<'_>, credit: &mut usize, scratch: &mut Vec<u8>) -> Option<Keys> {
        let mut own: Vec<&Known> =
            self.of(sought.client).iter().filter(|known| known.sender == sought.sender).collect();
        own.sort_by_key(|known| known.nearest_mark(sought.time).0);
        // All keys get a short search before any gets a long one.
        for (known, parts) in [1024, 2].into_iter().flat_map(|parts| own.iter().map(move |known| (known, parts))) {
            let (_, mark) = known.nearest_mark(sought.time);
            let ciphers = std::iter::successors(Cipher::of_broker(&known.keys), Cipher::updated);
            for (updates, cipher) in ciphers.take(GENERATIONS).enumerate() {
                let mut share = *credit / parts;
                *credit -= share;
                let number = match sought.highest {
                    Some(highest) => cipher.number_of(sought.record, 0..=highest, &mut share, scratch),
                    None => {
                        let middle = if updates == 0 { mark } else { 0 };
                        cipher.number_of(sought.record, outwards(middle), &mut share, scratch)
                    }
                };
                *credit += share;
                if let Some(number) = number {
                    return Some(Keys::at(cipher, number));
                }
            }
        }
        None
    }
}
