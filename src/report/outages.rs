//! The times at which a broker was down, as its clients' connections show them.

use std::collections::{BTreeSet, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;

use memchr::memmem;

use super::party::Party;
use crate::model::{Action, Client, Close, Fault, Moment, Nanos, Peer, Record, SECOND, Stamp};

const MOST_OUTAGES: usize = 256;
const MOST_PARTIES: usize = 256;
const MOST_SERVERS: usize = 16;
/// A node that stops closes its listeners, queues and connections within this time of each other.
const STOPPING: Nanos = 10 * SECOND;
/// The kernel ends the connections of a killed process all at once.
const DYING: Nanos = SECOND;
/// A client that has been cut off tries again within this time.
const RETRYING: Nanos = 60 * SECOND;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sign {
    /// The broker has said that it shuts down.
    Shutdown,
    /// The broker has said that it goes into maintenance, which leaves its queues running.
    Maintenance,
    /// The broker has hung up without a word, and then its port was closed.
    Vanished,
}

pub(super) struct Outage {
    pub(super) sign: Sign,
    pub(super) servers: Vec<SocketAddr>,
    /// This client was the first to be cut off.
    pub(super) client: Arc<Client>,
    pub(super) began: Stamp,
    pub(super) last_close: Stamp,
    /// A client has logged in again with this packet.
    pub(super) ended: Option<Stamp>,
    pub(super) connections: u64,
    pub(super) parties: BTreeSet<Party>,
    pub(super) failed_tries: u64,
}

#[derive(Default)]
pub(super) struct Outages {
    pub(super) all: VecDeque<Outage>,
    /// These hang-ups become an outage if the port turns out to be closed.
    suspected: Option<Outage>,
}

/// Reads the words of `rabbit_networking:close_all_connections`, as a stopping node and `rabbitmq-upgrade drain` give them.
pub(super) fn announced(close: &Close) -> Option<Sign> {
    let reason = close.reason.as_deref().filter(|_| close.by == Peer::Broker)?;
    let has = |words: &[u8]| memmem::find(reason, words).is_some();
    if has(b"maintenance mode") {
        Some(Sign::Maintenance)
    } else {
        (has(b"reason 'shutdown'") || has(b"Node was shut down") || has(b"reason: shutdown")).then_some(Sign::Shutdown)
    }
}

impl Outage {
    fn new(sign: Sign, record: &Record) -> Outage {
        Outage {
            sign,
            servers: Vec::new(),
            client: record.client.clone(),
            began: record.stamp,
            last_close: record.stamp,
            ended: None,
            connections: 0,
            parties: BTreeSet::new(),
            failed_tries: 0,
        }
    }

    fn add(&mut self, record: &Record) {
        self.last_close = record.stamp;
        self.connections += 1;
        if self.parties.len() < MOST_PARTIES {
            self.parties.insert(Party::of(&record.client));
        }
        if !self.servers.contains(&record.client.server) && self.servers.len() < MOST_SERVERS {
            self.servers.push(record.client.server);
        }
    }

    /// A node has several ports, so only the address is compared.
    pub(super) fn is_of(&self, server: SocketAddr) -> bool {
        self.servers.iter().any(|own| own.ip() == server.ip())
    }

    fn covers(&self, server: SocketAddr, at: Moment) -> bool {
        self.is_of(server)
            && at >= self.began.moment - STOPPING
            && self.ended.is_none_or(|end| at <= end.moment + STOPPING)
    }
}

impl Outages {
    /// Takes a command's record, and says whether an outage begins with it.
    pub(super) fn observe(&mut self, record: &Record, action: &Action) -> bool {
        let server = record.client.server;
        match action {
            Action::ConnectionClose(close) => return self.close(record, close),
            Action::ConnectionRefused(close) => return self.refuse(record, close),
            Action::ConnectionOpen => {
                self.suspected.take_if(|outage| outage.servers.contains(&server));
                for outage in
                    self.all.iter_mut().rev().take(MOST_SERVERS).filter(|outage| outage.servers.contains(&server))
                {
                    outage.ended.get_or_insert(record.stamp);
                }
            }
            _ => {}
        }
        false
    }

    fn close(&mut self, record: &Record, close: &Close) -> bool {
        let now = record.stamp.moment;
        let sign = announced(close);
        if sign.is_none() && (close.by != Peer::Broker || close.hang_up.is_none()) {
            return false;
        }
        let is_same = |outage: &&mut Outage| {
            outage.ended.is_none()
                && now - outage.last_close.moment <= STOPPING
                && (sign.is_some() || outage.is_of(record.client.server))
        };
        if let Some(outage) = self.all.back_mut().filter(is_same) {
            outage.add(record);
            return false;
        }
        let Some(sign) = sign else {
            self.suspected.take_if(|outage| now - outage.last_close.moment > DYING);
            self.suspected.get_or_insert_with(|| Outage::new(Sign::Vanished, record)).add(record);
            return false;
        };
        // Clients of other protocols may have been cut off a moment earlier, with no word.
        let earlier = self.suspected.take().filter(|outage| now - outage.began.moment <= STOPPING);
        let mut outage = Outage { sign, ..earlier.unwrap_or_else(|| Outage::new(sign, record)) };
        outage.add(record);
        self.push(outage);
        true
    }

    fn refuse(&mut self, record: &Record, close: &Close) -> bool {
        let (server, now) = (record.client.server, record.stamp.moment);
        let is_gone = matches!(close.fault.as_deref(), Some(Fault::PortClosed | Fault::NoGreeting));
        let confirmed = self.suspected.take_if(|outage| {
            is_gone && outage.servers.contains(&server) && now - outage.last_close.moment <= RETRYING
        });
        let is_new = confirmed.is_some();
        if let Some(outage) = confirmed {
            self.push(outage);
        }
        if let Some(outage) = self.all.iter_mut().rfind(|outage| outage.ended.is_none() && outage.is_of(server)) {
            outage.failed_tries += 1;
        }
        is_new
    }

    fn push(&mut self, outage: Outage) {
        if self.all.len() == MOST_OUTAGES {
            self.all.pop_front();
        }
        self.all.push_back(outage);
    }

    /// Says whether the server was down at a moment, or about to be, or just back.
    pub(super) fn is_down(&self, server: SocketAddr, at: Moment) -> bool {
        self.all.iter().any(|outage| outage.covers(server, at))
    }

    /// Gives the first restart of the server that came after a moment.
    pub(super) fn restart_after(&self, server: SocketAddr, at: Moment) -> Option<&Outage> {
        self.all
            .iter()
            .find(|outage| outage.sign != Sign::Maintenance && at <= outage.last_close.moment && outage.is_of(server))
    }
}
