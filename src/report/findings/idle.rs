//! Connections that something between client and broker ends after the same idle time.

use std::net::SocketAddr;

use serde_json::json;

use super::detector::{Context, Detector};
use super::finding::{Evidence, Finding};
use super::kind::FindingKind;
use crate::export::words::{counted, duration};
use crate::model::{Action, Close, Limits, Nanos, Peer, Record, SECOND};
use crate::outcome::Observer;
use crate::report::party::Party;
use crate::report::rows::{Row, Rows};

/// Two equal times may be chance.
const LEAST_REPEATS: u64 = 3;
const SHORTEST_TIMEOUT: Nanos = 3 * SECOND;

pub(super) struct IdleTimeouts(Rows<Cut>);

struct Cut {
    server: SocketAddr,
    idle: Nanos,
    heartbeat: Option<u64>,
    evidence: Evidence,
}

impl Row for Cut {
    fn records(&self) -> u64 {
        self.evidence.count
    }
}

/// Gives the time for which a connection had been idle, if neither a heartbeat nor a stall explains its end.
fn idle_time(close: &Close) -> Option<Nanos> {
    // A client that exits after a pause of its own closes its socket in good order.
    let hang_up =
        close.hang_up.filter(|hang_up| !hang_up.was_stalled && (close.by == Peer::Broker || hang_up.is_reset))?;
    let idle = hang_up.client_silence.min(hang_up.broker_silence);
    let is_overdue = close.heartbeat.is_some_and(|seconds| seconds > 0 && (idle / SECOND) as u64 >= seconds);
    (idle >= SHORTEST_TIMEOUT && !is_overdue).then_some(idle)
}

impl IdleTimeouts {
    pub(super) fn new(limits: Limits) -> IdleTimeouts {
        IdleTimeouts(Rows::new(limits.report_rows()))
    }
}

impl Observer for IdleTimeouts {
    fn observe(&mut self, record: &Record) {
        let Some(Action::ConnectionClose(close)) = record.command().map(|command| &command.action) else { return };
        let Some(idle) = idle_time(close).and_then(|idle| record.stamp.measured(idle)) else { return };
        let client = &record.client;
        let new = || Cut { server: client.server, idle, heartbeat: close.heartbeat, evidence: Evidence::of(record) };
        let (_, cut) = self.0.entry((Party::key(client), client.server), new);
        // Timers fire a little late, and some are checked only once a second.
        if (idle - cut.idle).abs() <= SECOND.max(idle / 20) {
            cut.evidence.add(record.stamp);
        } else if cut.evidence.count < LEAST_REPEATS {
            *cut = new();
            cut.evidence.add(record.stamp);
        }
    }
}

impl Detector for IdleTimeouts {
    fn poll(&self, _: &Context<'_>, findings: &mut Vec<Finding>) {
        // Connections that end together have another cause.
        let is_repeated = |cut: &&Cut| cut.evidence.count >= LEAST_REPEATS && cut.evidence.span() >= SHORTEST_TIMEOUT;
        for Cut { server, idle, heartbeat, evidence } in self.0.all.iter().filter(is_repeated) {
            let heartbeat = match heartbeat {
                Some(0) => " Heartbeats are off.".into(),
                known => known.map(|seconds| format!(" Its heartbeat is {seconds}s.")).unwrap_or_default(),
            };
            let text = format!(
                "{} lost {} to {server}, each after {} without traffic.{heartbeat}",
                evidence.party,
                counted(evidence.count, "connection"),
                duration(*idle)
            );
            let advice = "That is the idle timeout of a balancer or firewall in between. \
                          Set the heartbeat to less than that time, or raise the timeout.";
            findings.push(Finding {
                is_certain: false,
                details: json!({"servers": [server], "idle_us": idle / 1000}),
                next: format!(" --client {} --show connections", evidence.party.ip),
                ..Finding::new(FindingKind::IdleTimeout, evidence.clone(), text, advice)
            });
        }
    }

    fn left_out(&self) -> u64 {
        self.0.left_out
    }
}
