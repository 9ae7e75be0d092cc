//! Requests that the broker leaves without an answer, and consumers that it cancels.

use std::net::SocketAddr;

use super::detector::{Context, Detector};
use super::finding::{Evidence, Finding, flag};
use super::kind::FindingKind;
use crate::export::words::{counted, duration, or_unknown};
use crate::model::{Action, Command, Limits, Moment, Name, Nanos, Peer, Recent, Record, SECOND, Seen};
use crate::outcome::Observer;
use crate::report::party::Party;
use crate::report::rows::{Row, Rows, hash};

/// A cluster takes a few seconds to declare a quorum queue or to elect a leader.
const PATIENCE: Nanos = 10 * SECOND;

pub(super) struct Requests {
    unanswered: Rows<Unanswered>,
    cancelled: Rows<Cancelled>,
    /// A gap, an alarm or a stall last kept the answers from each of these connections at this moment.
    excused: Recent<u64, Moment>,
    /// These connections have ended, at these moments.
    closed: Recent<u64, Moment>,
    /// Each of these queues was deleted by this client, at this moment.
    deletions: Recent<u64, (Party, Moment)>,
}

struct Unanswered {
    evidence: Evidence,
    server: SocketAddr,
    request: &'static str,
    queue: Option<Name>,
    exchange: Option<Name>,
    longest: Nanos,
}

struct Cancelled {
    evidence: Evidence,
    server: SocketAddr,
    queue: Option<Name>,
    /// This connection had the latest of these consumers.
    connection: u64,
    is_back: bool,
}

impl Row for Unanswered {
    fn records(&self) -> u64 {
        self.evidence.count
    }
}

impl Row for Cancelled {
    fn records(&self) -> u64 {
        if self.is_back { 0 } else { self.evidence.count }
    }
}

impl Requests {
    pub(super) fn new(limits: Limits) -> Requests {
        Requests {
            unanswered: Rows::new(limits.report_rows()),
            cancelled: Rows::new(limits.report_rows()),
            excused: Recent::new(limits.connections()),
            closed: Recent::new(limits.report_rows()),
            deletions: Recent::new(limits.report_rows()),
        }
    }

    fn note_unanswered(&mut self, record: &Record, command: &Command) {
        let waited = record.stamp.measured(record.stamp.moment - command.asked).unwrap_or(0);
        let is_excused = self.excused.get(&record.client.connection).is_some_and(|&until| until >= command.asked);
        if waited < PATIENCE || is_excused {
            return;
        }
        let new = || Unanswered {
            evidence: Evidence::of(record),
            server: record.client.server,
            request: record.event_name(),
            queue: command.names.queue.clone(),
            exchange: command.names.exchange.clone(),
            longest: 0,
        };
        let (_, row) = self.unanswered.entry((Party::key(&record.client), record.event_name()), new);
        row.evidence.add(record.stamp.earlier(waited));
        row.evidence.last = record.stamp;
        row.longest = row.longest.max(waited);
    }
}

impl Observer for Requests {
    fn observe(&mut self, record: &Record) {
        let Some(command) = record.command() else { return };
        let client = &record.client;
        let queue = &command.names.queue;
        let subscription = (Party::key(client), &client.vhost, queue);
        match &command.action {
            _ if command.seen == Seen::RequestOnly => self.note_unanswered(record, command),
            Action::Blocked { .. } | Action::Stalled(_) => self.excused.insert(client.connection, Moment::NEVER),
            Action::Gap { .. } | Action::Malformed | Action::Unblocked | Action::Resumed(_) => {
                self.excused.insert(client.connection, record.stamp.moment);
            }
            Action::ConnectionClose(_) if !self.cancelled.all.is_empty() => {
                self.closed.insert(client.connection, record.stamp.moment)
            }
            Action::QueueDelete(_) => {
                self.deletions.insert(hash((&client.vhost, queue)), (Party::of(client), record.stamp.moment));
            }
            Action::Cancel { close, .. } if close.by == Peer::Broker && close.error.is_none() => {
                let new = || Cancelled {
                    evidence: Evidence::of(record),
                    server: client.server,
                    queue: queue.clone(),
                    connection: client.connection,
                    is_back: false,
                };
                let (_, row) = self.cancelled.entry(subscription, new);
                row.evidence.add(record.stamp);
                row.connection = client.connection;
                row.is_back = false;
            }
            Action::Consume(_) => {
                if let Some(row) = self.cancelled.find(subscription) {
                    row.is_back = true;
                }
            }
            _ => {}
        }
    }
}

impl Detector for Requests {
    fn poll(&self, context: &Context<'_>, findings: &mut Vec<Finding>) {
        for Unanswered { evidence, server, request, queue, exchange, longest } in &self.unanswered.all {
            if evidence.is_explained(context.outages, *server) {
                continue;
            }
            let of = queue.as_ref().or(exchange.as_ref()).map(|name| format!(" of {name}")).unwrap_or_default();
            let times =
                if evidence.count > 1 { format!(" That happened {} times.", evidence.count) } else { String::new() };
            let text = format!(
                "{} waited {} for the answer to a {request}{of}, and got none.{times}",
                evidence.party,
                duration(*longest)
            );
            let advice = "The queue's process or the cluster's metadata store is stuck, or lacks a majority. \
                          See rabbitmqctl cluster_status and rabbitmq-diagnostics maybe_stuck.";
            findings.push(Finding {
                queue: queue.clone(),
                exchange: exchange.clone(),
                ..Finding::new(FindingKind::RequestUnanswered, evidence.clone(), text, advice)
            });
        }
        for Cancelled { evidence, server, queue, connection, .. } in
            self.cancelled.all.iter().filter(|row| !row.is_back)
        {
            let is_recent = |(_, at): &&(Party, Moment)| (*at - evidence.last.moment).abs() <= PATIENCE;
            let deleter = self.deletions.get(&hash((&evidence.vhost, queue))).filter(is_recent).map(|(party, _)| party);
            // A client that leaves does not wait in vain, and brokers of AMQP 1.0 detach its links as it goes.
            let has_left = self.closed.get(connection).is_some_and(|&at| at - evidence.last.moment <= PATIENCE);
            if has_left || deleter == Some(&evidence.party) || evidence.is_explained(context.outages, *server) {
                continue;
            }
            let cause = deleter.map_or("Its queue was deleted, or its node went down.".into(), |party| {
                format!("{party} deleted the queue.")
            });
            let text = format!(
                "The broker cancelled {} of {} on {}, which has not subscribed again. {cause}",
                counted(evidence.count, "consumer"),
                evidence.party,
                or_unknown(queue.as_deref())
            );
            let advice = "Its connection stays open, so the client may not notice. Have it declare and consume again on basic.cancel.";
            findings.push(Finding {
                queue: queue.clone(),
                next: flag("--queue", queue.as_deref()) + " --events command,problem",
                ..Finding::new(FindingKind::ConsumerCancelled, evidence.clone(), text, advice)
            });
        }
    }

    fn left_out(&self) -> u64 {
        self.unanswered.left_out + self.cancelled.left_out
    }
}
