//! Clients that the broker blocks, and clients that go silent until it drops them.

use std::fmt::Write;

use super::detector::{Context, Detector};
use super::finding::{Evidence, Finding};
use super::kind::FindingKind;
use crate::export::words::{counted, duration};
use crate::model::{
    Action, Command, Event, Fingerprint, HashMap, Id, Limits, Message, Moment, Name, Nanos, Outcome, Peer, Record,
    SECOND,
};
use crate::outcome::Observer;
use crate::report::party::Party;
use crate::report::rows::{Row, RowKey, Rows};

pub(super) struct Stalls {
    blocked: Rows<Blocked>,
    dropped: Rows<Dropped>,
    /// For each connection, this has the oldest delivery that it has left unsettled.
    held: HashMap<u64, Unacked>,
    /// For each message that a client held when it was dropped, this has that client's row in `dropped`.
    awaiting_redelivery: HashMap<Fingerprint, RowKey>,
    capacity: usize,
}

#[derive(Clone)]
struct Blocked {
    evidence: Evidence,
    reason: Option<Name>,
    /// For each connection that is still blocked, this has the moment when that began.
    since: HashMap<u64, Moment>,
    longest: Nanos,
}

#[derive(Clone)]
struct Unacked {
    id: Id,
    packet: u64,
    fingerprint: Option<Fingerprint>,
    queue: Option<Name>,
}

#[derive(Clone)]
struct Dropped {
    evidence: Evidence,
    silence: Nanos,
    heartbeat: u64,
    unacked: u64,
    held: Option<Unacked>,
    redelivered_to: Option<Party>,
}

impl Row for Blocked {
    fn records(&self) -> u64 {
        self.evidence.count
    }
}

impl Row for Dropped {
    fn records(&self) -> u64 {
        self.evidence.count
    }
}

impl Stalls {
    pub(super) fn new(limits: Limits) -> Stalls {
        Stalls {
            blocked: Rows::new(limits.report_rows()),
            dropped: Rows::new(limits.report_rows()),
            held: HashMap::default(),
            awaiting_redelivery: HashMap::default(),
            capacity: limits.connections(),
        }
    }

    fn delivery(&mut self, record: &Record, message: &Message) {
        if self.awaiting_redelivery.is_empty() {
            return;
        }
        let fingerprint = message.identity.map(|identity| identity.fingerprint);
        if message.redelivered == Some(true)
            && let Some(row) = fingerprint.and_then(|own| self.awaiting_redelivery.remove(&own))
            && let Some(dropped) = self.dropped.get(row)
        {
            let is_same_queue = dropped.held.as_ref().is_some_and(|held| held.queue == message.queue);
            dropped.redelivered_to = is_same_queue.then(|| Party::of(&record.client));
        }
    }

    fn command(&mut self, record: &Record, Command { action, .. }: &Command) {
        let client = &record.client;
        let now = record.stamp.moment;
        if let Action::Blocked { reason } = action {
            let reason = reason.clone();
            let new = || Blocked { evidence: Evidence::of(record), reason, since: HashMap::default(), longest: 0 };
            let (_, blocked) = self.blocked.entry(Party::key(client), new);
            blocked.evidence.add(record.stamp);
            blocked.since.entry(client.connection).or_insert(now);
        }
        if matches!(action, Action::Unblocked | Action::ConnectionClose(_))
            && let Some(blocked) = self.blocked.find(Party::key(client))
            && let Some(since) = blocked.since.remove(&client.connection)
        {
            blocked.longest = blocked.longest.max(now - since);
            blocked.evidence.last = record.stamp;
        }
        let Action::ConnectionClose(close) = action else { return };
        let held = self.held.remove(&client.connection);
        // A client that cannot be reached, or that the broker does not read, is not to blame for its silence.
        if close.hang_up.is_some_and(|hang_up| hang_up.was_stalled) {
            return;
        }
        // RabbitMQ says nothing when heartbeats fail. A healthy client speaks twice in each interval.
        let silence = close.hang_up.filter(|_| close.by == Peer::Broker).map(|hang_up| hang_up.client_silence);
        let heartbeat = close.heartbeat.filter(|&seconds| seconds > 0);
        let Some((silence, heartbeat)) = silence
            .zip(heartbeat)
            .filter(|&(silence, seconds)| silence >= (seconds.min(u32::MAX.into()) as Nanos) * SECOND)
        else {
            return;
        };
        let unacked = close.unacked;
        let held = held.filter(|_| unacked > 0);
        let fingerprint = held.as_ref().and_then(|held| held.fingerprint);
        let new =
            || Dropped { evidence: Evidence::of(record), silence, heartbeat, unacked, held, redelivered_to: None };
        let (row, dropped) = self.dropped.entry(Party::key(client), new);
        dropped.evidence.add(record.stamp);
        if dropped.evidence.count == 1
            && self.awaiting_redelivery.len() < self.capacity
            && let Some(fingerprint) = fingerprint
        {
            self.awaiting_redelivery.insert(fingerprint, row);
        }
    }
}

impl Observer for Stalls {
    fn observe(&mut self, record: &Record) {
        match &record.event {
            Event::Message(message) if message.kind.is_delivery() => self.delivery(record, message),
            Event::Command(command) => self.command(record, command),
            _ => {}
        }
    }

    fn conclude(&mut self, record: &Record, message: &Message) {
        let is_held = message.kind.is_delivery() && matches!(message.outcome, Outcome::Unacked | Outcome::Pending);
        if !is_held
            || self.held.len() >= self.capacity
            || self.held.get(&record.client.connection).is_some_and(|held| held.id < record.id)
        {
            return;
        }
        let fingerprint = message.identity.map(|identity| identity.fingerprint);
        let held = Unacked { id: record.id, packet: record.stamp.packet, fingerprint, queue: message.queue.clone() };
        self.held.insert(record.client.connection, held);
    }
}

impl Detector for Stalls {
    fn poll(&self, _: &Context<'_>, findings: &mut Vec<Finding>) {
        for Blocked { evidence, reason, since, longest } in self.blocked.all.iter().cloned() {
            let times = if evidence.count > 1 { format!(" {} times", evidence.count) } else { String::new() };
            let until = match evidence.last.measured(longest) {
                _ if !since.is_empty() => "and has not unblocked it".into(),
                Some(longest) => format!("for {}", duration(longest)),
                None => "for an unknown time".into(),
            };
            let party = &evidence.party;
            let time = evidence.first.time.time_of_day();
            let text =
                format!("The broker blocked {party}{times} from {time}, {until}: {}.", reason.unwrap_or_default());
            let next = format!(" --client {} --events problem", party.ip);
            let advice = "Clear the broker's alarm: free memory or disk, or drain its longest queues. \
                          The client is not at fault.";
            findings.push(Finding {
                next,
                is_over: since.is_empty(),
                ..Finding::new(FindingKind::Blocked, evidence, text, advice)
            });
        }
        for Dropped { evidence, silence, heartbeat, unacked, held, redelivered_to } in self.dropped.all.iter().cloned()
        {
            let party = &evidence.party;
            let silence = duration(silence);
            let mut text = format!("The broker dropped {party} after {silence} of silence (heartbeat {heartbeat}s).");
            if let Some(Unacked { packet, queue, .. }) = &held {
                let from = queue.as_ref().map(|queue| format!(" from {queue}")).unwrap_or_default();
                let redelivered_to = redelivered_to
                    .map(|redelivered_to| format!(", redelivered to {redelivered_to}"))
                    .unwrap_or_default();
                let _ =
                    write!(text, " It held {}{from} (packet {packet}){redelivered_to}.", counted(unacked, "message"));
            }
            if evidence.count > 1 {
                let _ = write!(text, " That happened {} times.", evidence.count);
            }
            let advice = "Do long work off the thread that sends heartbeats, or raise the heartbeat timeout.";
            let finding = Finding::new(FindingKind::HeartbeatTimeout, evidence, text, advice);
            findings.push(Finding { is_certain: false, queue: held.and_then(|held| held.queue), ..finding });
        }
    }

    fn left_out(&self) -> u64 {
        self.blocked.left_out + self.dropped.left_out
    }
}
