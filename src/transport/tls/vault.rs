//! The secrets and settings that all TLS connections share.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use super::broker_keys::{BrokerKeys, SocketKeys, Sought};
use super::certificate::Naming;
use super::keylog::KeyLog;
use super::keys::Keys;
use super::logged_keys::{LoggedKeys, Scope, SecretName};
use crate::model::{Limits, Name, Recent, Timestamp};

/// Searches for keys and numbers are paid from a credit, which counts the bytes that could be opened in the same time.
/// One search may take a quarter of it, up to this much, which is a few seconds.
const LONGEST_SEARCH: usize = 2 << 30;
const MOST_CREDIT: usize = LONGEST_SEARCH.saturating_mul(4);
/// Each captured byte earns this much, so that the cost of searches stays linear.
const CREDIT_PER_BYTE: usize = 64;
/// However little credit is left, a search may take this much. It reaches a few thousand records from a snapshot's.
const SHORTEST_SEARCH: usize = 4 << 20;

/// What is kept of a session for when it is resumed, as it then shows no certificate, and some libraries log no key.
#[derive(Clone, Default)]
pub(super) struct Resumable {
    pub(super) master: Option<Box<[u8]>>,
    pub(super) user: Option<Name>,
}

pub(crate) struct Vault {
    pub(crate) log: KeyLog,
    pub(super) naming: Naming,
    /// Sessions are found by a hash of their id or ticket.
    pub(super) resumable: Recent<u128, Resumable>,
    pub(super) scratch: Vec<u8>,
    of_broker: BrokerKeys,
    logged: LoggedKeys,
    listeners: BTreeSet<u16>,
    credit: usize,
}

impl Vault {
    pub(crate) fn new(log: KeyLog, naming: Naming, limits: Limits) -> Vault {
        Vault {
            log,
            naming,
            resumable: Recent::new(limits.connections()),
            scratch: Vec::new(),
            of_broker: BrokerKeys::new(2 * limits.connections()),
            logged: LoggedKeys::default(),
            listeners: BTreeSet::new(),
            credit: MOST_CREDIT,
        }
    }

    /// Takes the ports of the TLS listeners from a snapshot that was made at this time, and its keys if it has any.
    pub(crate) fn add(&mut self, sockets: Option<&[SocketKeys]>, ports: &[u16], time: Timestamp) {
        self.listeners.extend(ports);
        if let Some(sockets) = sockets {
            self.of_broker.add(sockets, time);
        }
    }

    pub(crate) fn is_listener(&self, port: u16) -> bool {
        self.listeners.contains(&port)
    }

    pub(crate) fn has_keys_without_handshake(&self) -> bool {
        self.snapshots() > 0 || self.has_traffic_secrets()
    }

    /// Counts the snapshots that have asked for keys.
    pub(super) fn snapshots(&self) -> u32 {
        self.of_broker.snapshots
    }

    /// Says whether the broker had a TLS connection between these ends.
    pub(crate) fn lists(&self, client: SocketAddr, server: SocketAddr) -> bool {
        self.of_broker.lists(client, server.port())
    }

    /// Says whether a snapshot has keys that may be this client's.
    pub(crate) fn may_have(&self, client: SocketAddr) -> bool {
        self.of_broker.may_have(client)
    }

    /// Says whether the key log has secrets that need no handshake.
    pub(crate) fn has_traffic_secrets(&self) -> bool {
        self.log.traffic_secrets() > 0
    }

    pub(super) fn earn(&mut self, captured_bytes: usize) {
        self.credit = self.credit.saturating_add(captured_bytes * CREDIT_PER_BYTE).min(MOST_CREDIT);
    }

    fn search<T>(&mut self, find: impl FnOnce(&mut Vault, &mut usize) -> Option<T>) -> Option<T> {
        let granted = (self.credit / 4).clamp(SHORTEST_SEARCH, LONGEST_SEARCH);
        let mut left = granted;
        let found = find(self, &mut left);
        self.credit = self.credit.saturating_sub(granted - left);
        found
    }

    pub(super) fn find_in_snapshots(&mut self, sought: &Sought<'_>) -> Option<Keys> {
        self.search(|vault, credit| vault.of_broker.find(sought, credit, &mut vault.scratch))
    }

    pub(super) fn find_in_log(&mut self, record: &[u8], scope: Scope) -> Option<(SecretName, Keys)> {
        self.search(|vault, credit| vault.logged.find(record, scope, &vault.log, credit, &mut vault.scratch))
    }
}
