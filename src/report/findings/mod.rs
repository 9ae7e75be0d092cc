//! What is wrong, who does it, and what to do. `docs/findings.md` lists the thresholds.
//!
//! A false alarm costs more than a miss. Evidence is taken from all records; filters pick among the findings.

mod churn;
mod loops;
mod pace;
mod refusals;
mod stalls;
mod unroutable;

use std::cmp::Reverse;
use std::fmt::Write;

use serde_json::{Value, json};
use smallvec::SmallVec;

use super::View;
use super::party::Party;
use super::rows::hash;
use super::views::consumers::Consumers;
use crate::filter::{Filter, Subject};
use crate::model::{Client, Event, HashSet, Health, Limit, Limits, Name, Nanos, Record, SECOND, Stamp, printable};

const LISTED_PACKETS: usize = 8;

/// Worst first: lost messages, then stopped work, then waste.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Kind {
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

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Kind::Unroutable => "unroutable",
            Kind::AccessRefused => "access-refused",
            Kind::LoginRefused => "login-refused",
            Kind::BrokerError => "broker-error",
            Kind::Blocked => "blocked",
            Kind::RedeliveryLoop => "redelivery-loop",
            Kind::HeartbeatTimeout => "heartbeat-timeout",
            Kind::UnackedBacklog => "unacked-backlog",
            Kind::SlowConsumer => "slow-consumer",
            Kind::ConnectionChurn => "connection-churn",
            Kind::ChannelChurn => "channel-churn",
            Kind::Polling => "polling",
        }
    }
}

/// Who did something, how often, and where that can be seen.
#[derive(Clone)]
struct Evidence {
    party: Party,
    vhost: Option<Name>,
    count: u64,
    first: Stamp,
    last: Stamp,
    packets: SmallVec<[u64; LISTED_PACKETS]>,
}

impl Evidence {
    fn new(client: &Client, at: Stamp) -> Evidence {
        let (party, vhost) = (Party::of(client), client.vhost.clone());
        Evidence { party, vhost, count: 0, first: at, last: at, packets: SmallVec::new() }
    }

    fn of(record: &Record) -> Evidence {
        Evidence::new(&record.client, record.stamp)
    }

    fn add(&mut self, at: Stamp) {
        (self.count, self.last) = (self.count + 1, at);
        if self.packets.len() < LISTED_PACKETS && self.packets.last() != Some(&at.packet) {
            self.packets.push(at.packet);
        }
    }

    fn span(&self) -> Nanos {
        self.last.moment - self.first.moment
    }

    fn per_second(&self) -> f64 {
        self.count as f64 * SECOND as f64 / self.span().max(SECOND) as f64
    }
}

pub(super) struct Finding {
    kind: Kind,
    is_certain: bool,
    evidence: Evidence,
    queue: Option<Name>,
    exchange: Option<Name>,
    routing_key: Option<Name>,
    text: String,
    advice: &'static str,
    /// The flags that show more.
    next: String,
}

/// A flag and its value, for a shell. Nothing if the value is unknown.
fn flag(name: &str, value: Option<&[u8]>) -> String {
    let Some(value) = value.map(printable) else { return String::new() };
    let quoted = shlex::try_quote(&value).unwrap_or_default();
    if value.starts_with('-') { format!(" {name}={quoted}") } else { format!(" {name} {quoted}") }
}

impl Finding {
    /// A certain one, about no queue or exchange in particular.
    fn new(kind: Kind, evidence: Evidence, text: String, advice: &'static str) -> Finding {
        let next = format!(" --client {} --events all", evidence.party.ip);
        Finding { kind, is_certain: true, evidence, queue: None, exchange: None, routing_key: None, text, advice, next }
    }

    fn subject(&self) -> Subject<'_> {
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

    pub(super) fn headline(&self) -> String {
        format!("{}{}  {}\n", self.kind.name(), if self.is_certain { "" } else { " (likely)" }, self.text)
    }

    /// `command` is the one that the user ran, without its flags.
    pub(super) fn text(&self, command: &str) -> String {
        let packets: Vec<String> = self.evidence.packets.iter().map(u64::to_string).collect();
        let mut text = self.headline();
        let _ = writeln!(text, "    Fix: {}", self.advice);
        let _ = writeln!(text, "    Packets: {}", packets.join(" "));
        let _ = writeln!(text, "    See: {command}{}", self.next);
        text
    }

    pub(super) fn json(&self, command: &str) -> Value {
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

pub(super) struct Detectors {
    unroutable: unroutable::Unroutable,
    loops: loops::Loops,
    consumers: Consumers,
    churn: churn::Churn,
    refusals: refusals::Refusals,
    stalls: stalls::Stalls,
}

impl Detectors {
    pub(super) fn new(limits: Limits) -> Detectors {
        Detectors {
            unroutable: unroutable::Unroutable::new(limits),
            loops: loops::Loops::new(limits),
            consumers: Consumers::new(limits, true),
            churn: churn::Churn::new(limits),
            refusals: refusals::Refusals::new(limits),
            stalls: stalls::Stalls::new(limits),
        }
    }

    pub(super) fn observe(&mut self, record: &Record) {
        self.consumers.observe(record);
        match &record.event {
            Event::Message(message) => {
                self.unroutable.message(record, message);
                self.churn.message(record, message);
                if message.kind.is_delivery() {
                    self.loops.delivery(record, message);
                    self.stalls.delivery(record, message);
                }
            }
            Event::Command(command) => {
                self.churn.command(record, command);
                self.refusals.command(record, command);
                self.stalls.command(record, command);
            }
            Event::Outcome(settled) => self.stalls.outcome(record, settled),
            Event::Frame(_) => {}
        }
    }

    pub(super) fn finish(self, filter: &Filter, health: &mut Health) -> Vec<Finding> {
        let mut findings = Vec::new();
        let left_out = self.unroutable.finish(health, &mut findings)
            + self.loops.finish(&mut findings)
            + pace::judge(&self.consumers, &mut findings)
            + self.churn.finish(&mut findings)
            + self.refusals.finish(&mut findings)
            + self.stalls.finish(&mut findings);
        health.reached(Limit::ReportRows, left_out);
        findings.retain(|finding| filter.admits_subject(&finding.subject()));
        findings.sort_by_key(|own| (own.kind, !own.is_certain, Reverse(own.evidence.count), own.evidence.first.moment));
        // A client's several connections to one queue make one finding: the worst.
        let mut seen = HashSet::default();
        findings.retain(|own| {
            let is_about_pace = matches!(own.kind, Kind::SlowConsumer | Kind::UnackedBacklog);
            !is_about_pace || seen.insert(hash((own.kind, &own.evidence.party, &own.evidence.vhost, &own.queue)))
        });
        findings
    }
}
