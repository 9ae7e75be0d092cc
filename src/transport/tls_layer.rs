//! TLS as a wrapping. Where a key log is still being written, a connection's bytes wait for their key.

use super::stored::StoredChunk;
use super::tcp::{Arrival, Cause, Chunk, Gap, Side};
use super::tls::{self, Decryptor, Socket, Vault};
use crate::model::{Nanos, Peer, SECOND};

/// A connection waits this long for its key to appear in a key log that is still being written.
const KEY_PATIENCE: Nanos = 5 * SECOND;
const MOST_WAITING_BYTES: usize = 8 << 20;

/// Takes cleartext, and what the handshake has shown if that may have changed.
pub(super) trait Cleartext: FnMut(Side, Chunk<'_>, &Arrival, Option<&tls::Facts>) {}

impl<F: FnMut(Side, Chunk<'_>, &Arrival, Option<&tls::Facts>)> Cleartext for F {}

pub(super) struct TlsLayer {
    decryptor: Decryptor,
    client: Side,
    pub(super) socket: Option<Socket>,
    /// The client has sent data, so the handshake has nothing more to show.
    has_told_facts: bool,
    /// All that has come is kept here, while the key may yet be logged.
    backlog: Option<Vec<StoredChunk>>,
    backlog_bytes: usize,
}

impl TlsLayer {
    pub(super) fn new(client: Side, vault: &Vault) -> TlsLayer {
        let backlog = if vault.log.may_grow() { Some(Vec::new()) } else { None };
        TlsLayer {
            decryptor: Decryptor::default(),
            client,
            socket: None,
            has_told_facts: false,
            backlog,
            backlog_bytes: 0,
        }
    }

    /// Begins in the middle of a connection.
    pub(super) fn joined(client: Side, socket: Socket) -> TlsLayer {
        let decryptor = Decryptor::joined();
        TlsLayer { decryptor, client, socket: Some(socket), has_told_facts: false, backlog: None, backlog_bytes: 0 }
    }

    pub(super) fn client(&self) -> Side {
        self.client
    }

    pub(super) fn facts(&self) -> &tls::Facts {
        self.decryptor.facts()
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        self.decryptor.buffered_bytes() + self.backlog_bytes
    }

    /// Gives the client's side, and why the connection cannot be read.
    pub(super) fn obstacle(&self, has_ended: bool) -> Option<(Side, &'static str)> {
        if !has_ended && self.awaits_key() {
            return None;
        }
        Some((self.client, self.decryptor.obstacle(has_ended)?))
    }

    pub(super) fn awaits_key(&self) -> bool {
        self.backlog.is_some() && self.decryptor.obstacle(true) == Some(tls::NOT_IN_LOG)
    }

    fn peer(&self, side: Side) -> Peer {
        if side == self.client { Peer::Client } else { Peer::Broker }
    }

    pub(super) fn feed(
        &mut self,
        side: Side,
        chunk: Chunk<'_>,
        arrival: &Arrival,
        vault: &mut Vault,
        out: &mut impl Cleartext,
    ) {
        self.decryptor.place(self.socket, arrival.stamp.time);
        self.decryptor.feed(self.peer(side), chunk, vault, &mut |facts: &tls::Facts, clear: Chunk<'_>| {
            let news = (!self.has_told_facts).then_some(facts);
            self.has_told_facts |= side == self.client && matches!(clear, Chunk::Bytes { .. });
            out(side, clear, arrival, news);
        });
        if let Some(backlog) = &mut self.backlog {
            let stored = StoredChunk::new(side, chunk, arrival);
            self.backlog_bytes += stored.weight();
            backlog.push(stored);
            if self.decryptor.has_opened() || self.backlog_bytes > MOST_WAITING_BYTES {
                self.drop_backlog();
            }
        }
    }

    fn drop_backlog(&mut self) {
        self.backlog = None;
        self.backlog_bytes = 0;
    }

    /// Starts over with the keys that there are by now, or gives up waiting.
    pub(super) fn retry(&mut self, now: &Arrival, vault: &mut Vault, out: &mut impl Cleartext) {
        let Some(backlog) = self.backlog.take() else { return };
        if self.decryptor.has_key_by_now(vault) {
            self.decryptor = Decryptor::default();
            self.backlog_bytes = 0;
            for stored in backlog {
                self.feed(stored.side, stored.chunk(), &stored.arrival, vault, out);
            }
        } else if backlog.first().is_some_and(|first| now.stamp.moment - first.arrival.stamp.moment < KEY_PATIENCE) {
            self.backlog = Some(backlog);
        } else {
            self.drop_backlog();
        }
    }

    /// Reports records that have begun and will not end.
    pub(super) fn cut_short(&mut self, cause: Cause, arrival: &Arrival, vault: &mut Vault, out: &mut impl Cleartext) {
        self.drop_backlog();
        for side in Side::BOTH {
            let len = self.decryptor.unfinished(self.peer(side)) as u64;
            if len > 0 {
                self.feed(side, Chunk::Gap(Gap { len, cause }), arrival, vault, out);
            }
        }
    }
}
