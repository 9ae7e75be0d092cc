//! A finding: what is wrong, who does it, where that can be seen, and what to do.

use std::cmp::Reverse;
use std::fmt::{Display, Write};
use std::net::SocketAddr;

use serde_json::{Value, json};
use smallvec::SmallVec;

use super::kind::FindingKind;
use crate::filter::Subject;
use crate::model::rabbitmq::generated_family;
use crate::model::{Client, Name, Nanos, Record, SECOND, Stamp, printable};
use crate::report::outages::Outages;
use crate::report::party::Party;

pub(super) const LISTED_PACKETS: usize = 8;
const LISTED_NAMES: usize = 4;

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
        Evidence::of_party(Party::of(client), client.vhost.clone(), at)
    }

    pub(super) fn of_party(party: Party, vhost: Option<Name>, at: Stamp) -> Evidence {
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

    /// Says whether it all began and ended while the server was down.
    pub(super) fn is_explained(&self, outages: &Outages, server: SocketAddr) -> bool {
        outages.is_down(server, self.first.moment) && outages.is_down(server, self.last.moment)
    }

    pub(super) fn span(&self) -> Nanos {
        self.last.moment - self.first.moment
    }

    pub(super) fn per_second(&self) -> f64 {
        self.count as f64 * SECOND as f64 / self.span().max(SECOND) as f64
    }
}

#[derive(Clone)]
pub(crate) struct Finding {
    pub(crate) kind: FindingKind,
    pub(crate) is_certain: bool,
    /// The capture shows that the trouble has ended.
    pub(crate) is_over: bool,
    pub(crate) evidence: Evidence,
    /// These clients are affected, if there are more than the one of the evidence.
    pub(super) others: Vec<Party>,
    /// The JSON gets the keys of this object as well.
    pub(super) details: Value,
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
    let Some(value) = value else { return String::new() };
    // Names are taken as globs, and only the broker's made-up ones are meant as such.
    let is_literal =
        ["--exchange", "--queue", "--routing-key"].contains(&name) && generated_family(value) != Some(value);
    let value = if is_literal { globset::escape(&printable(value)) } else { printable(value).into() };
    let quoted = shlex::try_quote(&value).unwrap_or_default();
    if value.starts_with('-') { format!(" {name}={quoted}") } else { format!(" {name} {quoted}") }
}

/// Names the first few, and counts the rest.
pub(super) fn listed(items: impl ExactSizeIterator<Item = impl Display>) -> String {
    let more = items.len().saturating_sub(LISTED_NAMES);
    let names = items.take(LISTED_NAMES).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    if more == 0 { names } else { format!("{names} and {more} more") }
}

impl Finding {
    /// Makes a finding that is certain, and about no queue or exchange in particular.
    pub(super) fn new(kind: FindingKind, evidence: Evidence, text: String, advice: &'static str) -> Finding {
        let next = format!(" --client {} --events all", evidence.party.ip);
        Finding {
            kind,
            is_certain: true,
            is_over: false,
            others: Vec::new(),
            details: Value::Null,
            evidence,
            queue: None,
            exchange: None,
            routing_key: None,
            text,
            advice,
            next,
        }
    }

    /// Gives what the finding is about, once for each of its clients.
    pub(crate) fn subjects(&self) -> impl Iterator<Item = Subject<'_>> {
        let others =
            self.others.iter().map(|party| Subject { user: party.user.as_deref(), ip: party.ip, ..self.subject() });
        std::iter::once(self.subject()).chain(others)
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

    /// The worst finding has the lowest rank.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        (self.kind, !self.is_certain, Reverse(self.evidence.count), self.evidence.first.moment)
    }

    pub(crate) fn headline(&self) -> String {
        format!("{}{}  {}\n", self.kind.name(), if self.is_certain { "" } else { " (likely)" }, self.text)
    }

    /// Formats the finding for people. `command` is the one that the user ran, without its flags.
    pub(crate) fn text(&self, command: &str) -> String {
        let packets: Vec<String> = self.evidence.packets.iter().map(u64::to_string).collect();
        let mut text = self.headline();
        let _ = writeln!(text, "    Fix: {}", self.advice);
        let Evidence { first, last, .. } = self.evidence;
        let until =
            if last.time.clock() == first.time.clock() { String::new() } else { format!(" to {}", last.time.clock()) };
        let _ = writeln!(text, "    When: {}{until}  Packets: {}", first.time.clock(), packets.join(" "));
        let _ = writeln!(text, "    See: {command}{}", self.next);
        text
    }

    pub(crate) fn json(&self, command: &str) -> Value {
        let Evidence { party, vhost, count, first, last, packets } = &self.evidence;
        let mut row = json!({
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
            "ended": self.is_over,
            "packets": packets[..],
            "text": self.text,
            "advice": self.advice,
            "next": format!("{command}{}", self.next),
        });
        if !self.others.is_empty() {
            row["clients"] = self.others.iter().map(Party::json).collect();
        }
        for (key, value) in self.details.as_object().into_iter().flatten() {
            row[key] = value.clone();
        }
        row
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggested_name_matches_only_itself() {
        assert_eq!(flag("--routing-key", Some(b"a.*")), " --routing-key 'a.[*]'");
        assert_eq!(flag("--queue", Some(b"amq.gen-*")), " --queue 'amq.gen-*'");
    }
}
