//! Message counts along each way: publisher, route, queue, consumer.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::latencies::Latencies;
use super::outcomes::Outcomes;
use super::party::Party;
use super::rows::{Row, Rows, hash};
use super::sheet::table;
use crate::export::words::{counted, folded, or_unknown, route};
use crate::model::{
    Assumption, Assumptions, Form, HashMap, Id, Kind, Limits, Link, Message, Name, Nanos, Outcome, Record, Unlinked,
};
use crate::outcome::Observer;

const MOST_TALLIES: usize = 1 << 13;
const SHOWN: usize = 10;
const MOST_SHORTCUTS: usize = 1 << 14;

pub(super) struct Flows {
    pub(super) rows: Rows<Flow>,
    /// Rows are also found by connections, route and queue, which are quicker to hash than all the names.
    shortcuts: HashMap<u64, usize>,
    /// These messages are not yet added to their rows. Adding them in one go lets the cache misses overlap.
    tallies: Vec<(usize, Outcome, Option<Nanos>)>,
    /// The two totals count all messages, whether selected or not.
    publishes: u64,
    deliveries: u64,
    /// So many publishes and deliveries pass the filters.
    pub(super) matched: [u64; 2],
    pub(super) linked: u64,
    ambiguous: u64,
    /// This counts the deliveries whose publish may have been forgotten, and those where it may not have been read.
    maybe_forgotten: u64,
    maybe_unread: u64,
    /// This counts the links that assume something, and those that make each assumption.
    pub(super) assuming: u64,
    assumptions: [u64; Assumptions::ALL.len()],
}

pub(super) struct Flow {
    /// The id of the flow's first record orders rows of the same size.
    first: Id,
    pub(super) publisher: Option<Party>,
    pub(super) exchange: Option<Name>,
    key: Option<Name>,
    pub(super) queue: Option<Name>,
    /// A row of publishes has no consumer.
    pub(super) consumer: Option<Party>,
    connection_name: Option<Name>,
    pub(super) outcomes: Outcomes,
    /// The times run from publish to confirm, or from publish to delivery.
    pub(super) latencies: Latencies,
}

fn party(party: Option<&Party>) -> Option<Value> {
    party.map(Party::json)
}

impl Flows {
    pub(super) fn new(limits: Limits) -> Flows {
        Flows {
            rows: Rows::new(limits.report_rows()),
            shortcuts: HashMap::default(),
            tallies: Vec::new(),
            publishes: 0,
            deliveries: 0,
            matched: [0; 2],
            linked: 0,
            ambiguous: 0,
            maybe_forgotten: 0,
            maybe_unread: 0,
            assuming: 0,
            assumptions: Default::default(),
        }
    }

    fn count(&mut self, record: &Record, message: &Message) {
        let own = &*record.client;
        let source = message.link.publisher();
        self.linked += u64::from(source.is_some());
        match &message.link {
            Link::Unique(publisher) if publisher.assumes.is_empty() => {}
            _ if message.kind == Kind::Publish => {}
            link => self.count_doubt(link),
        }
        let is_publish = message.kind == Kind::Publish;
        // Without a publisher, a stand-in keeps publishes apart from deliveries.
        let stand_in = if is_publish { u64::MAX } else { 0 };
        let connections = [own.naming(), source.map_or(stand_in, |source| source.client.naming())];
        let shortcut = hash((connections, message.route, &message.queue, &message.address));
        let Some(place) = self.shortcuts.get(&shortcut).copied().or_else(|| self.row(record, message, shortcut)) else {
            return;
        };

        let latency = if is_publish {
            message.outcome_after
        } else {
            source.and_then(|source| record.stamp.measured(source.latency))
        };
        self.tallies.push((place, message.outcome, latency));
        if self.tallies.len() == MOST_TALLIES {
            self.catch_up();
        }
        if message.left_early {
            let flow = &mut self.rows.all[place];
            flow.first = flow.first.min(record.id);
        }
    }

    fn count_doubt(&mut self, link: &Link) {
        self.ambiguous += u64::from(matches!(link, Link::Ambiguous(_)));
        self.maybe_forgotten += u64::from(matches!(link, Link::Missing(Unlinked::MaybeForgotten)));
        self.maybe_unread += u64::from(matches!(link, Link::Missing(Unlinked::MaybeUnread)));
        self.assuming += u64::from(!link.assumes().is_empty());
        for place in link.assumes().places() {
            self.assumptions[place] += 1;
        }
    }

    /// Gives a sentence for each assumption that some link makes, with its remedy.
    pub(super) fn assumed(&self) -> Vec<String> {
        let made = Assumptions::ALL.iter().zip(self.assumptions).filter(|(_, count)| *count > 0);
        let sentence = |(Assumption { name, meaning, remedy }, count): (&Assumption, u64)| {
            let verb = if count == 1 { "assumes" } else { "assume" };
            format!("{} {verb} that {meaning} ({name}).\n  {remedy}", counted(count, "link"))
        };
        made.map(sentence).collect()
    }

    /// Adds the waiting tallies to their rows. It must be called before the rows are read.
    pub(super) fn catch_up(&mut self) {
        for (place, outcome, latency) in self.tallies.drain(..) {
            let flow = &mut self.rows.all[place];
            flow.outcomes.add(outcome);
            if let Some(latency) = latency {
                flow.latencies.add(latency);
            }
        }
    }

    fn row(&mut self, record: &Record, message: &Message, shortcut: u64) -> Option<usize> {
        let own = &*record.client;
        let (publisher, consumer) = match message.kind {
            Kind::Publish => (Some(own), None),
            _ => (message.link.publisher().map(|source| &*source.client), Some(own)),
        };
        let exchange = message.exchange();
        let key = folded(message.key_or_address());
        let queue = folded(message.queue.as_deref());
        let new = || Flow {
            first: record.id,
            publisher: publisher.map(Party::of),
            exchange: exchange.map(Name::from),
            key: key.map(Name::from),
            queue: queue.map(Name::from),
            consumer: consumer.map(Party::of),
            connection_name: own.name.clone(),
            outcomes: Outcomes::default(),
            latencies: Latencies::default(),
        };
        // Rows move when the table makes room.
        if self.rows.is_full() {
            self.catch_up();
            self.shortcuts.clear();
            self.rows.make_room();
        }
        let (row, _) =
            self.rows.entry((publisher.map(Party::key), exchange, key, queue, consumer.map(Party::key)), new);
        let place = self.rows.place(row)?;
        if self.shortcuts.len() == MOST_SHORTCUTS {
            self.shortcuts.clear();
        }
        self.shortcuts.insert(shortcut, place);
        Some(place)
    }

    pub(super) fn busiest(&self) -> Vec<&Flow> {
        debug_assert!(self.tallies.is_empty(), "the rows have caught up");
        let mut flows: Vec<&Flow> = self.rows.all.iter().collect();
        flows.sort_by_key(|flow| (Reverse(flow.outcomes.total()), flow.first));
        flows
    }

    /// Returns the summary's line of totals, or `None` if there were no messages.
    pub(super) fn headline(&self, is_filtered: bool) -> Option<String> {
        if self.publishes + self.deliveries == 0 {
            return None;
        }
        let [publishes, deliveries] = self.matched;
        let totals = [counted(self.publishes, "publish"), counted(self.deliveries, "delivery")];
        let mut line = if is_filtered || self.matched != [self.publishes, self.deliveries] {
            format!("{publishes} of {} and {deliveries} of {} matched.", totals[0], totals[1])
        } else {
            format!("{} and {}.", totals[0], totals[1])
        };
        if deliveries > 0 {
            let others = [
                (self.ambiguous, "ambiguous"),
                (self.maybe_forgotten, "whose publish may have been forgotten"),
                (self.maybe_unread, "whose publish may be in traffic that was not read"),
                (
                    deliveries - self.linked - self.ambiguous - self.maybe_forgotten - self.maybe_unread,
                    "without a captured publish",
                ),
            ];
            let others = others.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {count} {what}"));
            line += &format!(" Deliveries: {} tied to their publish{}.", self.linked, others.collect::<String>());
        }
        Some(line)
    }

    pub(super) fn text(&self, width: Option<usize>) -> String {
        let flows = self.busiest();
        let section = |is_delivery: bool, header: [&str; 5]| {
            let own: Vec<_> = flows.iter().filter(|flow| flow.consumer.is_some() == is_delivery).collect();
            let row = |flow: &&&Flow| {
                let count = flow.outcomes.total().to_string();
                vec![flow.way(), count, flow.latencies.shown(50), flow.latencies.shown(99), flow.outcomes.to_string()]
            };
            match own.len() {
                0 => String::new(),
                1..=SHOWN => format!("\n{}", table(width, &header, own.iter().map(row))),
                len => {
                    format!("\n{}... and {} more\n", table(width, &header, own[..SHOWN].iter().map(row)), len - SHOWN)
                }
            }
        };
        section(false, ["PUBLISHED", "COUNT", "CONFIRM", "p99", "OUTCOMES"])
            + &section(true, ["DELIVERED", "COUNT", "WAIT", "p99", "OUTCOMES"])
    }
}

impl Observer for Flows {
    fn conclude(&mut self, record: &Record, message: &Message) {
        if message.kind == Kind::Return {
            return;
        }
        let is_delivery = message.kind.is_delivery();
        if is_delivery {
            self.deliveries += 1;
        } else {
            self.publishes += 1;
        }
        if record.selected && message.form != Form::Spans {
            self.matched[usize::from(is_delivery)] += 1;
            self.count(record, message);
        }
    }
}

impl Row for Flow {
    fn records(&self) -> u64 {
        self.outcomes.total()
    }
}

impl Flow {
    fn way(&self) -> String {
        let publisher = self.publisher.as_ref().map_or("?".into(), Party::to_string);
        let route = route(self.exchange.as_deref(), self.key.as_deref());
        let name = self.connection_name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
        match &self.consumer {
            Some(consumer) => {
                format!("{publisher} -> {route} -> {} -> {consumer}{name}", or_unknown(self.queue.as_deref()))
            }
            None => format!("{publisher}{name} -> {route}"),
        }
    }

    pub(super) fn json(&self) -> Value {
        json!({
            "of": if self.consumer.is_some() { "deliveries" } else { "publishes" },
            "publisher": party(self.publisher.as_ref()),
            "exchange": self.exchange,
            "routing_key": self.exchange.as_ref().and(self.key.as_ref()),
            "address": self.key.as_ref().filter(|_| self.exchange.is_none()),
            "queue": self.queue,
            "consumer": party(self.consumer.as_ref()),
            "count": self.outcomes.total(),
            "outcomes": self.outcomes.json(),
            "p50_us": self.latencies.micros(50),
            "p99_us": self.latencies.micros(99),
        })
    }
}
