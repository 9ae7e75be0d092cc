//! Work that the broker does for nothing: a connection or a channel for each message, and empty gets.

use super::detector::{Context, Detector};
use super::finding::{Evidence, Finding, flag};
use super::kind::FindingKind;
use crate::export::words::{counted, duration, or_unknown};
use crate::model::{Action, Command, Event, HashMap, Kind, Limits, Message, Moment, Name, Nanos, Peer, Record, SECOND};
use crate::outcome::Observer;
use crate::report::latencies::Latencies;
use crate::report::party::Party;
use crate::report::rows::{Row, Rows};

/// Something is a habit once it happens this many times, at this rate a second or more. A job that runs every minute is
/// none.
const LEAST_REPEATS: u64 = 20;
const LEAST_RATE: f64 = 0.5;
const SHORT_LIFE: Nanos = 10 * SECOND;
/// A connection or channel that carries no more than this is not worth its round trips.
const FEW_MESSAGES: u64 = 5;

pub(super) struct Churn {
    open: HashMap<u64, OpenConnection>,
    capacity: usize,
    clients: Rows<Habits>,
    pollers: Rows<Poller>,
}

#[derive(Default)]
struct OpenConnection {
    opened: Option<Moment>,
    messages: u64,
    /// The connection had carried this many messages when the client last closed a channel.
    at_channel_close: Option<u64>,
    channel_opens: u64,
}

struct Habits {
    connections: Evidence,
    lives: Latencies,
    connection_messages: u64,
    channels: Evidence,
    channel_messages: u64,
}

struct Poller {
    empty: Evidence,
    queue: Option<Name>,
    hits: u64,
}

impl Row for Habits {
    fn records(&self) -> u64 {
        self.connections.count + self.channels.count
    }
}

impl Row for Poller {
    fn records(&self) -> u64 {
        self.empty.count
    }
}

fn is_habit(evidence: &Evidence) -> bool {
    evidence.count >= LEAST_REPEATS && evidence.per_second() >= LEAST_RATE
}

fn note(evidence: &mut Evidence, record: &Record) {
    if evidence.count == 0 {
        *evidence = Evidence::of(record);
    }
    evidence.add(record.stamp);
}

impl Churn {
    pub(super) fn new(limits: Limits) -> Churn {
        let clients = Rows::new(limits.report_rows());
        let pollers = Rows::new(limits.report_rows());
        Churn { open: HashMap::default(), capacity: limits.connections(), clients, pollers }
    }

    fn habits(&mut self, record: &Record) -> &mut Habits {
        let new = || Habits {
            connections: Evidence::of(record),
            lives: Latencies::default(),
            connection_messages: 0,
            channels: Evidence::of(record),
            channel_messages: 0,
        };
        self.clients.entry(Party::key(&record.client), new).1
    }

    fn poller(&mut self, record: &Record, queue: Option<&Name>) -> &mut Poller {
        let new = || Poller { empty: Evidence::of(record), queue: queue.cloned(), hits: 0 };
        self.pollers.entry((Party::key(&record.client), &record.client.vhost, queue), new).1
    }

    fn message(&mut self, record: &Record, message: &Message) {
        if let Some(connection) = self.open.get_mut(&record.client.connection) {
            connection.messages += 1;
        }
        if message.kind == Kind::Get {
            self.poller(record, message.queue.as_ref()).hits += 1;
        }
    }

    /// Counts a command. The `Option` serves only to return early.
    fn command(&mut self, record: &Record, Command { action, names, .. }: &Command) -> Option<()> {
        let number = record.client.connection;
        // Churn is a rate, which packets without times cannot show.
        let now = record.stamp.measured(record.stamp.moment)?;
        match action {
            Action::ConnectionOpen | Action::ConnectionJoined => {
                // Only connections whose end was not captured pile up.
                if self.open.len() == self.capacity {
                    self.open.clear();
                }
                let opened = matches!(action, Action::ConnectionOpen).then_some(now);
                self.open.insert(number, OpenConnection { opened, ..OpenConnection::default() });
            }
            Action::ConnectionClose(close) => {
                let own =
                    self.open.remove(&number).filter(|own| own.messages <= FEW_MESSAGES && close.by == Peer::Client)?;
                let life = own.opened.map(|opened| now - opened).filter(|&life| life <= SHORT_LIFE)?;
                let habits = self.habits(record);
                note(&mut habits.connections, record);
                habits.lives.add(life);
                habits.connection_messages += own.messages;
            }
            Action::ChannelOpen => self.open.get_mut(&number)?.channel_opens += 1,
            Action::ChannelClose(close) if close.by == Peer::Client => {
                let own = self.open.get_mut(&number)?;
                let earlier = own.at_channel_close.replace(own.messages);
                // Only a channel that was opened after another had closed: a pool that shuts down is no churn.
                let is_replacement = std::mem::take(&mut own.channel_opens) > 0;
                let messages = own.messages - earlier?;
                if messages > FEW_MESSAGES || !is_replacement {
                    return None;
                }
                let habits = self.habits(record);
                note(&mut habits.channels, record);
                habits.channel_messages += messages;
            }
            Action::GetEmpty => note(&mut self.poller(record, names.queue.as_ref()).empty, record),
            _ => {}
        }
        Some(())
    }
}

impl Observer for Churn {
    fn observe(&mut self, record: &Record) {
        match &record.event {
            Event::Message(message) => self.message(record, message),
            Event::Command(command) => {
                self.command(record, command);
            }
            Event::Outcome(_) | Event::Frame(_) => {}
        }
    }
}

impl Detector for Churn {
    fn poll(&self, _: &Context<'_>, findings: &mut Vec<Finding>) {
        for Habits { connections, lives, connection_messages, channels, channel_messages } in &self.clients.all {
            // The connections must come one after another, unlike a fleet of workers that starts and stops together.
            let life = lives.percentile(50).unwrap_or(0);
            if is_habit(connections) && connections.span() >= 5 * life {
                let text = format!(
                    "{} opened and closed {} connections in {}, for {}; each lasted about {}.",
                    connections.party,
                    connections.count,
                    duration(connections.span()),
                    counted(*connection_messages, "message"),
                    duration(life)
                );
                let next = format!(" --client {} --show connections", connections.party.ip);
                let advice = "Keep one connection open and reuse it, or put an AMQP proxy beside a client that cannot.";
                findings.push(Finding {
                    next,
                    ..Finding::new(FindingKind::ConnectionChurn, connections.clone(), text, advice)
                });
            }
            if is_habit(channels) {
                let span = duration(channels.span());
                let messages = counted(*channel_messages, "message");
                let text = format!(
                    "{} replaced its channel {} times in {span}, for {messages}.",
                    channels.party, channels.count
                );
                findings.push(Finding::new(
                    FindingKind::ChannelChurn,
                    channels.clone(),
                    text,
                    "Keep a channel open and reuse it.",
                ));
            }
        }
        for Poller { empty, queue, hits } in &self.pollers.all {
            if is_habit(empty) && empty.count >= 9 * hits {
                let name = or_unknown(queue.as_deref());
                let gets = empty.count + hits;
                let rate = empty.per_second();
                let text = format!(
                    "{} polls {name}: {} of {gets} gets found it empty, {rate:.1} a second.",
                    empty.party, empty.count
                );
                let next = flag("--queue", queue.as_deref()) + " --events all";
                let advice = "Use basic.consume, and the broker sends each message as it comes.";
                findings.push(Finding {
                    queue: queue.clone(),
                    next,
                    ..Finding::new(FindingKind::Polling, empty.clone(), text, advice)
                });
            }
        }
    }

    fn left_out(&self) -> u64 {
        self.clients.left_out + self.pollers.left_out
    }
}
