//! Notices new connections that cannot be read or named without the broker: those in TLS, and those with a token.

use std::collections::BTreeSet;
use std::time::Instant;

use crate::capture::Batch;
use crate::model::{HashMap, HashSet, Moment, Recent};
use crate::topology::Snapshot;
use crate::transport::packet::{Endpoint, Segment, Unwrapper};

/// A login lies within this many of a client's first segments.
const LOGIN_SEGMENTS: u8 = 4;
/// Every JSON web token begins so.
const TOKEN_START: &[u8] = b"eyJ";
/// A connection that is in none of this many snapshots is given up. The first may come before its login.
const LOOKS: u8 = 2;

struct Newcomer {
    /// It was first seen in the batch with this number.
    batch: u64,
    seen: Instant,
    looks: u8,
    port: u16,
    has_token: bool,
}

pub(super) struct Newcomers {
    unwrapper: Unwrapper,
    /// Until the first snapshot names these, any port may be the broker's.
    ports: BTreeSet<u16>,
    knows_ports: bool,
    /// There are none unless keys are asked for.
    tls_ports: BTreeSet<u16>,
    /// These clients have just connected, and so many more of their segments are looked at.
    young: Recent<Endpoint, u8>,
    waiting: HashMap<Endpoint, Newcomer>,
    most: usize,
}

impl Newcomers {
    pub(super) fn new(most: usize) -> Newcomers {
        Newcomers {
            unwrapper: Unwrapper::default(),
            ports: BTreeSet::new(),
            knows_ports: false,
            tls_ports: BTreeSet::new(),
            young: Recent::new(most),
            waiting: HashMap::default(),
            most,
        }
    }

    pub(super) fn learn_ports(&mut self, snapshot: &Snapshot) {
        self.ports.extend(&snapshot.ports);
        if snapshot.keys.is_some() {
            self.tls_ports.extend(&snapshot.tls_ports);
        }
    }

    /// Gives the number of the first batch that has to wait, and the time since which it has.
    pub(super) fn oldest(&self) -> Option<(u64, Instant)> {
        self.waiting.values().map(|newcomer| (newcomer.batch, newcomer.seen)).min()
    }

    pub(super) fn scan(&mut self, batch: &Batch, number: u64) {
        let mut unwrapper = std::mem::take(&mut self.unwrapper);
        for packet in &batch.packets {
            let data = &batch.bytes[packet.range.clone()];
            unwrapper.unwrap(packet.link, data, packet.wire_len, Moment(packet.time.0), &mut |segment, payload| {
                self.see(segment, payload, number);
            });
        }
        self.unwrapper = unwrapper;
    }

    fn see(&mut self, segment: &Segment, payload: &[u8], batch: u64) {
        if segment.fin || segment.rst {
            // The broker forgets a connection with its end.
            for end in [segment.source, segment.destination] {
                self.waiting.remove(&end);
                self.young.remove(&end);
            }
            return;
        }
        if !segment.syn && (payload.is_empty() || self.young.is_empty()) {
            return;
        }
        let port = segment.destination.socket().port();
        if self.knows_ports && !self.ports.contains(&port) {
            return;
        }
        if segment.syn {
            self.young.insert(segment.source, LOGIN_SEGMENTS);
            return;
        }
        let Some(left) = self.young.take(&segment.source) else { return };
        let has_token = memchr::memmem::find(payload, TOKEN_START).is_some();
        let has_to_wait = has_token || self.tls_ports.contains(&port);
        if (has_to_wait || !self.knows_ports) && self.waiting.len() < self.most {
            let newcomer = Newcomer { batch, seen: Instant::now(), looks: 0, port, has_token };
            self.waiting.entry(segment.source).or_insert(newcomer).has_token |= has_token;
        }
        if !has_to_wait && left > 1 {
            self.young.insert(segment.source, left - 1);
        }
    }

    /// Lets go of those that the snapshots list, which were asked for at `asked`.
    pub(super) fn settle(&mut self, snapshots: &[Snapshot], asked: Instant) {
        // Only ports are compared, as NAT may lie between the capture and the broker.
        let listed: HashSet<u16> = snapshots.iter().flat_map(Snapshot::client_ports).collect();
        self.knows_ports = true;
        self.waiting.retain(|client, newcomer| {
            let is_needy =
                self.tls_ports.contains(&newcomer.port) || (newcomer.has_token && self.ports.contains(&newcomer.port));
            newcomer.looks += u8::from(newcomer.seen <= asked);
            is_needy && !listed.contains(&client.socket().port()) && newcomer.looks < LOOKS
        });
    }

    pub(super) fn give_up(&mut self) {
        self.waiting.clear();
    }
}
