//! Peers that cannot be reached, do not read, or have gone silent, while their connection is open.

use std::net::SocketAddr;

use serde_json::json;

use super::detector::{Context, Detector};
use super::finding::{Evidence, Finding};
use super::kind::FindingKind;
use crate::export::words::duration;
use crate::model::{Action, HashMap, HashSet, Limits, Nanos, Peer, Record, Stall, StallCause, Stamp};
use crate::outcome::Observer;
use crate::report::party::Party;
use crate::report::rows::{Row, RowKey, Rows};

pub(super) struct Network {
    rows: Rows<Stalled>,
    /// The stalls that have not ended are kept by connection.
    open: HashMap<u64, Vec<(Stall, RowKey)>>,
    /// The broker has told these connections that it does not read them, which is a finding of its own.
    blocked: HashSet<u64>,
    capacity: usize,
}

struct Stalled {
    peer: Peer,
    cause: StallCause,
    server: SocketAddr,
    evidence: Evidence,
    longest: Nanos,
    /// This peer has ended a connection during a stall.
    closed_by: Option<Peer>,
}

impl Row for Stalled {
    fn records(&self) -> u64 {
        self.evidence.count
    }
}

impl Network {
    pub(super) fn new(limits: Limits) -> Network {
        Network {
            rows: Rows::new(limits.report_rows()),
            open: HashMap::default(),
            blocked: HashSet::default(),
            capacity: limits.connections(),
        }
    }

    fn begin(&mut self, record: &Record, stall: Stall) {
        let Stall { peer, cause, since } = stall;
        let client = &record.client;
        if (peer, cause) == (Peer::Broker, StallCause::NotReading) && self.blocked.contains(&client.connection) {
            return;
        }
        let evidence = Evidence::new(client, since);
        let new = || Stalled { peer, cause, server: client.server, evidence, longest: 0, closed_by: None };
        let (key, row) = self.rows.entry((Party::key(client), client.server, peer as u8, cause), new);
        row.evidence.add(since);
        row.evidence.last = record.stamp;
        row.longest = row.longest.max(record.stamp.moment - since.moment);
        // No record ends a SYN that has had no answer.
        if cause != StallCause::NoAnswer && self.open.len() < self.capacity {
            self.open.entry(client.connection).or_default().push((stall, key));
        }
    }

    fn end(&mut self, record: &Record, closed_by: Option<Peer>, ends: impl Fn(&Stall) -> bool) {
        let Some(open) = self.open.get_mut(&record.client.connection) else { return };
        for (stall, key) in open.extract_if(.., |(stall, _)| ends(stall)) {
            let Some(row) = self.rows.get(key) else { continue };
            row.longest = row.longest.max(record.stamp.moment - stall.since.moment);
            row.evidence.last = record.stamp;
            row.closed_by = closed_by.or(row.closed_by);
        }
        if open.is_empty() {
            self.open.remove(&record.client.connection);
        }
    }
}

impl Observer for Network {
    fn observe(&mut self, record: &Record) {
        let Some(command) = record.command() else { return };
        let connection = record.client.connection;
        match &command.action {
            Action::Stalled(stall) => self.begin(record, *stall),
            Action::Resumed(stall) => self.end(record, None, |own| (own.peer, own.cause) == (stall.peer, stall.cause)),
            Action::Blocked { .. } if self.blocked.len() < self.capacity => {
                self.blocked.insert(connection);
            }
            Action::Unblocked => {
                self.blocked.remove(&connection);
            }
            Action::ConnectionClose(close) => {
                self.blocked.remove(&connection);
                self.end(record, Some(close.by), |_| true);
            }
            _ => {}
        }
    }
}

impl Stalled {
    /// `open_since` is the start of its oldest stall that has not ended.
    fn finding(&self, open_since: Option<Stamp>, now: Stamp) -> Finding {
        let Stalled { server, evidence, .. } = self;
        let party = &evidence.party;
        let longest = open_since.map_or(0, |since| now.moment - since.moment).max(self.longest);
        let span = format!("{}{}", if open_since.is_some() { "at least " } else { "" }, duration(longest));
        let (kind, text, advice) = match (self.cause, self.peer) {
            (StallCause::NoAnswer, _) => (
                FindingKind::PeerUnreachable,
                format!("{party} got no answer to its SYN from {server} for at least {span}."),
                "The host is down, the address is wrong, or a firewall or security group drops the packets.",
            ),
            (StallCause::Unreachable, Peer::Broker) => (
                FindingKind::PeerUnreachable,
                format!("{party} sent data to {server} again and again for {span}, and TCP did not acknowledge it."),
                "The path is cut, or a firewall or NAT has forgotten the connection. \
                 Set heartbeats below its idle timeout, and publish with confirms.",
            ),
            (StallCause::Unreachable, Peer::Client) => (
                FindingKind::PeerUnreachable,
                format!("The broker sent data to {party} again and again for {span}, and TCP did not acknowledge it."),
                "The client's host is gone, or the path to it is cut. A busy application is not the cause: \
                 its kernel would have acknowledged.",
            ),
            (StallCause::NotReading, Peer::Client) => (
                FindingKind::NotReading,
                format!("{party} stopped reading its socket: its TCP window was closed for {span}."),
                "Consume with acks and a prefetch limit, so that the broker sends no more than the client can take.",
            ),
            (StallCause::NotReading, Peer::Broker) => (
                FindingKind::NotReading,
                format!("The broker at {server} stopped reading from {party}: its TCP window was closed for {span}."),
                "A broker does that in a memory or disk alarm: see rabbitmq-diagnostics alarms. \
                 Have the client listen for connection.blocked.",
            ),
            (StallCause::Silent, _) => (
                FindingKind::BrokerSilent,
                format!(
                    "The broker at {server} sent {party} nothing for {span}, though heartbeats were due and TCP acknowledged."
                ),
                "The broker is frozen or starved, or a proxy in between has lost it. Look at its host's load, swap and log.",
            ),
        };
        let end = self.closed_by.map(|peer| format!(" The {} then gave up.", peer.name())).unwrap_or_default();
        let times =
            if evidence.count > 1 { format!(" That happened {} times.", evidence.count) } else { String::new() };
        Finding {
            is_over: open_since.is_none() && self.cause != StallCause::NoAnswer,
            details: json!({"servers": [server], "peer": self.peer.name(), "stalled_us": now.measured(longest / 1000)}),
            next: format!(" --client {} --events problem", party.ip),
            ..Finding::new(kind, evidence.clone(), text + &end + &times, advice)
        }
    }
}

impl Detector for Network {
    fn poll(&self, context: &Context<'_>, findings: &mut Vec<Finding>) {
        let mut oldest = HashMap::<usize, Stamp>::default();
        for (Stall { since, .. }, key) in self.open.values().flatten() {
            if let Some(place) = self.rows.place(*key) {
                let known = oldest.entry(place).or_insert(*since);
                *known = std::cmp::min_by_key(*known, *since, |stamp| stamp.moment);
            }
        }
        for (place, row) in self.rows.all.iter().enumerate() {
            if !row.evidence.is_explained(context.outages, row.server) {
                findings.push(row.finding(oldest.get(&place).copied(), context.now));
            }
        }
    }

    fn left_out(&self) -> u64 {
        self.rows.left_out
    }
}
