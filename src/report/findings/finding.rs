//! A finding: what is wrong, who does it, where that can be seen, and what to do.

use std::fmt::Write;

use serde_json::{Value, json};
use smallvec::SmallVec;

use crate::filter::Subject;
use crate::model::{Client, Name, Nanos, Record, SECOND, Stamp, printable};
use crate::report::party::Party;

pub(super) const LISTED_PACKETS: usize = 8;

/// The kinds are ordered worst first: lost messages, then stopped work, then waste.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum FindingKind {
    Unroutable,
    AccessRefused,
    LoginRefused,
    BrokerError,
    Blocked,
    RedeliveryLoop,
    HeartbeatTimeout,
    UnackedBacklog,
    SlowConsumer,
    ConnectionChurn,
    ChannelChurn,
    Polling,
}

impl FindingKind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            FindingKind::Unroutable => "unroutable",
            FindingKind::AccessRefused => "access-refused",
            FindingKind::LoginRefused => "login-refused",
            FindingKind::BrokerError => "broker-error",
            FindingKind::Blocked => "blocked",
            FindingKind::RedeliveryLoop => "redelivery-loop",
            FindingKind::HeartbeatTimeout => "heartbeat-timeout",
            FindingKind::UnackedBacklog => "unacked-backlog",
            FindingKind::SlowConsumer => "slow-consumer",
            FindingKind::ConnectionChurn => "connection-churn",
            FindingKind::ChannelChurn => "channel-churn",
            FindingKind::Polling => "polling",
        }
    }
}

/// Who did something, how often, and where that can be seen.
#[derive(Clone)]
pub(crate) struct Evidence {
    pub(super) party: Party,
    pub(super) vhost: Option<Name>,
    pub(crate) count: u64,
    pub(crate) first: Stamp,
    pub(crate) last: Stamp,
    pub(crate) packets: SmallVec<[u64; LISTED_PACKETS]>,
}

impl Evidence {
    pub(super) fn new(client: &Client, at: Stamp) -> Evidence {
        let party = Party::of(client);
        let vhost = client.vhost.clone();
        Evidence { party, vhost, count: 0, first: at, last: at, packets: SmallVec::new() }
    }

    pub(super) fn of(record: &Record) -> Evidence {
        Evidence::new(&record.client, record.stamp)
    }

    pub(super) fn add(&mut self, at: Stamp) {
        self.count += 1;
        // A message with a late outcome comes after later ones.
        if at.moment < self.first.moment {
            self.first = at;
        }
        if at.moment >= self.last.moment {
            self.last = at;
        }
        if self.packets.len() < LISTED_PACKETS && self.packets.last() != Some(&at.packet) {
            self.packets.push(at.packet);
        }
    }

    pub(super) fn span(&self) -> Nanos {
        self.last.moment - self.first.moment
    }

    pub(super) fn per_second(&self) -> f64 {
        self.count as f64 * SECOND as f64 / self.span().max(SECOND) as f64
    }
}

pub(crate) struct Finding {
    pub(crate) kind: FindingKind,
    pub(crate) is_certain: bool,
    pub(crate) evidence: Evidence,
    pub(super) queue: Option<Name>,
    pub(super) exchange: Option<Name>,
    pub(super) routing_key: Option<Name>,
    pub(crate) text: String,
    pub(crate) advice: &'static str,
    /// Running the command with these flags shows more.
    pub(super) next: String,
}

/// Formats a flag and its value for a shell. The result is empty if the value is unknown.
pub(super) fn flag(name: &str, value: Option<&[u8]>) -> String {
    let Some(value) = value.map(printable) else { return String::new() };
    let quoted = shlex::try_quote(&value).unwrap_or_default();
    if value.starts_with('-') { format!(" {name}={quoted}") } else { format!(" {name} {quoted}") }
}

impl Finding {
    /// Makes a finding that is certain, and about no queue or exchange in particular.
    pub(super) fn new(kind: FindingKind, evidence: Evidence, text: String, advice: &'static str) -> Finding {
        let next = format!(" --client {} --events all", evidence.party.ip);
        Finding { kind, is_certain: true, evidence, queue: None, exchange: None, routing_key: None, text, advice, next }
    }

    pub(crate) fn subject(&self) -> Subject<'_> {
        let Evidence { party, vhost, first, last, .. } = &self.evidence;
        Subject {
            user: party.user.as_deref(),
            ip: party.ip,
            vhost: vhost.as_deref(),
            queue: self.queue.as_deref(),
            exchange: self.exchange.as_deref(),
            routing_key: self.routing_key.as_deref(),
            period: [first.time, last.time],
        }
    }

    pub(crate) fn headline(&self) -> String {
        format!("{}{}  {}\n", self.kind.name(), if self.is_certain { "" } else { " (likely)" }, self.text)
    }

    /// Formats the finding for people. `command` is the one that the user ran, without its flags.
    pub(crate) fn text(&self, command: &str) -> String {
        let packets: Vec<String> = self.evidence.packets.iter().map(u64::to_string).collect();
        let mut text = self.headline();
        let _ = writeln!(text, "    Fix: {}", self.advice);
        let _ = writeln!(text, "    Packets: {}", packets.join(" "));
        let _ = writeln!(text, "    See: {command}{}", self.next);
        text
    }

    pub(crate) fn json(&self, command: &str) -> Value {
        let Evidence { party, vhost, count, first, last, packets } = &self.evidence;
        json!({
            "event": "finding",
            "kind": self.kind.name(),
            "certainty": if self.is_certain { "certain" } else { "likely" },
            "client_ip": party.ip,
            "user": party.user,
            "vhost": vhost,
            "queue": self.queue,
            "exchange": self.exchange,
            "routing_key": self.routing_key,
            "count": count,
            "first": first.time.rfc3339(),
            "last": last.time.rfc3339(),
            "packets": packets[..],
            "text": self.text,
            "advice": self.advice,
            "next": format!("{command}{}", self.next),
        })
    }
}
