//! Finds a direction's keys from one of its records, where the handshake gives none.

use std::net::SocketAddr;

use super::broker_keys::Sought;
use super::handshake::{NO_HANDSHAKE, NO_LOG, NOT_IN_LOG};
use super::keys::{Keys, SHORTEST_RECORD};
use super::logged_keys::{Scope, SecretName};
use super::vault::Vault;
use crate::model::{Peer, Timestamp};

/// So many records of a direction are searched for, as what looks like a record after a gap may be none.
pub(super) const SEARCHES: u8 = 3;
const NOT_IN_SNAPSHOT: &str = "it was not open when the broker was asked for keys";
const SNAPSHOT_MISFITS: &str = "the broker's keys for its address do not fit, or are too many records away";
const LOG_MISFITS: &str = "its TLS handshake is not in the capture, and no TLS 1.3 secret in the key log opens it";

/// Where a connection leads.
#[derive(Clone, Copy)]
pub(crate) struct Socket {
    pub(crate) client: SocketAddr,
    /// The server is known to be a broker, or has a broker's port.
    pub(crate) is_to_broker: bool,
}

#[derive(Default)]
pub(super) struct Joining {
    pub(super) socket: Option<Socket>,
    /// The bytes in hand came at this time.
    pub(super) time: Timestamp,
    /// Each peer has sent this much since the capture began, gaps included.
    pub(super) sent_bytes: [u64; 2],
    /// Each peer has had this many searches since the last snapshot.
    searches: [u8; 2],
    snapshots: u32,
    /// This peer's secret has been found under this name.
    logged: Option<(Peer, SecretName)>,
}

impl Joining {
    /// Looks in the snapshots, and also in the key log if `obstacle` is the lack of a handshake. `has_start` says
    /// that the capture has the connection from its start.
    pub(super) fn find(
        &mut self,
        sender: Peer,
        record: &[u8],
        obstacle: &'static str,
        has_start: bool,
        vault: &mut Vault,
    ) -> Option<Keys> {
        let Socket { client, is_to_broker } = self.socket?;
        if std::mem::replace(&mut self.snapshots, vault.snapshots()) != vault.snapshots() {
            self.searches = [0; 2];
        }
        let highest = has_start.then(|| self.sent_bytes[sender as usize] / SHORTEST_RECORD);
        // The end of a handshake of TLS 1.3 looks like data, and must not use up the searches.
        let is_early = has_start && self.sent_bytes[sender as usize] < 64 << 10;
        let searches = &mut self.searches[sender as usize];
        let is_in_reach = *searches < if is_early { 4 * SEARCHES } else { SEARCHES };
        if !is_in_reach {
            return None;
        }
        *searches += 1;
        let is_first = *searches == 1;
        if let Some(keys) = vault.find_in_snapshots(&Sought { record, client, sender, time: self.time, highest }) {
            self.searches[sender as usize] = 0;
            return Some(keys);
        }
        if obstacle != NO_HANDSHAKE || !vault.has_traffic_secrets() {
            return None;
        }
        let only = self.logged.map(|(peer, (random, own))| (random, if peer == sender { own } else { own.other() }));
        // ChaCha20 is searched once for a connection that no secret may open, and only if it can be the broker's.
        let is_thorough = only.is_some() || (is_to_broker && is_first);
        let (name, keys) = vault.find_in_log(record, Scope { only, is_thorough })?;
        self.logged = Some((sender, name));
        Some(keys)
    }

    /// Says why a record stays closed, given why the handshake has no keys for it.
    pub(super) fn explain(&self, obstacle: &'static str, vault: &Vault) -> &'static str {
        let has_keys = self.socket.is_some_and(|socket| vault.may_have(socket.client));
        match obstacle {
            NO_HANDSHAKE | NO_LOG | NOT_IN_LOG if has_keys => SNAPSHOT_MISFITS,
            _ => without_snapshot_keys(obstacle, vault),
        }
    }
}

/// Says why a connection that no snapshot has keys for stays closed.
pub(crate) fn without_snapshot_keys(obstacle: &'static str, vault: &Vault) -> &'static str {
    match obstacle {
        NO_HANDSHAKE | NO_LOG if vault.snapshots() > 0 => NOT_IN_SNAPSHOT,
        NO_HANDSHAKE if vault.has_traffic_secrets() => LOG_MISFITS,
        _ => obstacle,
    }
}
