//! Request and reply: where the time of each call is spent.
//!
//! A request is a message with `reply_to`. Its reply is the next publish by the same client with that
//! routing key and the same `correlation_id`. A call is answered when that reply has been delivered.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde_json::json;

use super::view::{Scope, View};
use crate::export::words::{folded, or_unknown, route};
use crate::model::{Id, Kind, Limits, Link, Message, Moment, Name, Nanos, Newest, Property, Record};
use crate::outcome::Observer;
use crate::report::latencies::Latencies;
use crate::report::party::Party;
use crate::report::rows::{Row, RowKey, Rows, hash};
use crate::report::sheet::{Sheet, table};

pub(crate) struct Calls {
    servers: Rows<CallStats>,
    /// No consumer has been given these requests. Each has the key of its row.
    undelivered: Newest<RowKey>,
    /// Servers hold these requests, which are kept by their delivery.
    served: Newest<(u64, Call)>,
    /// The same requests are found here by what their reply will show.
    expected: BTreeSet<(u64, Id)>,
    /// These replies are on their way, and are kept by their publish.
    answered: Newest<Call>,
    forgotten: u64,
}

struct Call {
    row: RowKey,
    delivered: Moment,
    in_queue: Option<Nanos>,
}

/// The calls of one server, or the requests on one route that reached nobody.
#[derive(Clone, Default)]
struct CallStats {
    queue: Option<Name>,
    /// Requests that reached nobody have no party, and `queue` is then their exchange and key.
    party: Option<Party>,
    /// Rows with the same key are added up at the end.
    key: u64,
    is_selected: bool,
    calls: u64,
    /// The caller has got the reply to this many.
    answered: u64,
    total: Latencies,
    in_queue: Latencies,
    in_server: Latencies,
    reply: Latencies,
}

impl Row for CallStats {
    fn records(&self) -> u64 {
        self.calls
    }
}

impl CallStats {
    fn absorb(&mut self, other: &CallStats) {
        if self.calls == 0 {
            // A copy keeps the exact durations, which adding would round.
            self.clone_from(other);
            return;
        }
        self.calls += other.calls;
        self.answered += other.answered;
        self.total.absorb(&other.total);
        self.in_queue.absorb(&other.in_queue);
        self.in_server.absorb(&other.in_server);
        self.reply.absorb(&other.reply);
    }
}

fn reply_key(record: &Record, message: &Message, routing_key: Option<&[u8]>) -> u64 {
    hash((Party::key(&record.client), routing_key, message.properties().text(Property::CorrelationId)))
}

impl Calls {
    pub(crate) fn new(limits: Limits) -> Calls {
        let capacity = limits.unsettled_messages() / 4;
        Calls {
            servers: Rows::new(limits.report_rows()),
            undelivered: Newest::new(capacity),
            served: Newest::new(capacity),
            expected: BTreeSet::new(),
            answered: Newest::new(capacity),
            forgotten: 0,
        }
    }

    /// Finds or makes a row. A call that the filter may yet leave out gets a row of its own.
    fn row(&mut self, record: &Record, key: u64, new: impl FnOnce() -> CallStats) -> (RowKey, &mut CallStats) {
        let new = || CallStats { key, is_selected: record.selected, ..new() };
        self.servers.entry(if record.selection_awaits_outcome { record.id } else { key }, new)
    }

    fn publish(&mut self, record: &Record, message: &Message, is_request: bool) {
        let key = reply_key(record, message, message.routing_key());
        if let Some(&(_, id)) = self.expected.range((key, 0)..=(key, Id::MAX)).next() {
            self.expected.remove(&(key, id));
            let Some((_, call)) = self.served.remove(id) else { return };
            if let Some(span) = record.stamp.measured(record.stamp.moment - call.delivered)
                && let Some(server) = self.servers.get(call.row)
            {
                server.in_server.add(span);
            }
            self.forgotten += u64::from(self.answered.insert(record.id, call).is_some());
        } else if is_request && record.may_be_selected() {
            let new = || CallStats {
                queue: Some(route(message.exchange(), message.routing_key()).into()),
                ..CallStats::default()
            };
            let (row, server) = self.row(record, hash(message.route), new);
            server.calls += 1;
            self.forgotten += u64::from(self.undelivered.insert(record.id, row).is_some());
        }
    }

    fn deliver(&mut self, record: &Record, message: &Message, reply_to: Option<&[u8]>) {
        let source = message.link.publisher();
        // Among identical requests or replies it does not matter which one is struck off.
        let twins = if let Link::Ambiguous(candidates) = &message.link { &candidates.ids[..] } else { &[] };
        let mut publishes = source.map(|source| &source.id).into_iter().chain(twins);
        if let Some(call) = publishes.clone().find_map(|id| self.answered.remove(*id)) {
            let Some(server) = self.servers.get(call.row) else { return };
            server.answered += 1;
            let source = source.filter(|_| !record.stamp.is_untimed);
            if let Some(source) = source {
                server.reply.add(source.latency);
            }
            if let Some(wait) = call.in_queue.filter(|_| source.is_some()) {
                server.total.add(wait + (record.stamp.moment - call.delivered));
            }
            return;
        }
        let Some(reply_to) = reply_to else { return };
        if let Some(server) =
            publishes.find_map(|id| self.undelivered.remove(*id)).and_then(|row| self.servers.get(row))
        {
            server.calls = server.calls.saturating_sub(1);
        }
        if !record.may_be_selected() {
            return;
        }
        let queue = folded(message.queue.as_deref());
        let new = || CallStats {
            queue: queue.map(Name::from),
            party: Some(Party::of(&record.client)),
            ..CallStats::default()
        };
        let (row, server) = self.row(record, hash((queue, Party::key(&record.client))), new);
        let key = reply_key(record, message, Some(reply_to));
        let in_queue = source.and_then(|source| record.stamp.measured(source.latency));
        server.calls += 1;
        if let Some(wait) = in_queue {
            server.in_queue.add(wait);
        }
        self.expected.insert((key, record.id));
        let call = Call { row, delivered: record.stamp.moment, in_queue };
        if let Some((id, (key, _))) = self.served.insert(record.id, (key, call)) {
            self.forgotten += u64::from(self.expected.remove(&(key, id)));
        }
    }
}

impl Observer for Calls {
    fn observe(&mut self, record: &Record) {
        let Some(message) = record.message() else { return };
        let reply_to = message.properties().text(Property::ReplyTo).filter(|queue| !queue.is_empty());
        match message.kind {
            Kind::Publish => self.publish(record, message, reply_to.is_some()),
            Kind::Deliver | Kind::Get => self.deliver(record, message, reply_to),
            Kind::Return => {}
        }
    }

    fn conclude(&mut self, record: &Record, _: &Message) {
        if record.selection_awaits_outcome
            && let Some(server) = self.servers.find(record.id)
        {
            server.is_selected = record.selected;
        }
    }
}

impl View for Calls {
    fn finish(self: Box<Self>, scope: &Scope<'_>) -> Sheet {
        let mut sums = Rows::<CallStats>::new(usize::MAX);
        for part in self.servers.all.iter().filter(|server| server.is_selected && server.calls > 0) {
            let (_, sum) = sums.entry(part.key, CallStats::default);
            sum.absorb(part);
        }
        let mut servers: Vec<&CallStats> = sums.all.iter().collect();
        servers.sort_by_key(|own| (own.party.is_none(), &own.queue, Reverse(own.in_server.percentile(50))));
        let cells = |own: &&CallStats| {
            let party = own.party.as_ref().map_or("(no delivery seen)".into(), Party::to_string);
            let mut cells = vec![or_unknown(own.queue.as_deref()).into(), party];
            cells.extend([own.calls, own.calls.saturating_sub(own.answered)].map(|count| count.to_string()));
            cells.extend([&own.total, &own.in_queue, &own.in_server, &own.reply].map(|times| times.shown(50)));
            cells.push(own.total.shown(99));
            cells
        };
        let json = |own: &&CallStats| {
            json!({
                "event": "rpc",
                "queue": own.party.as_ref().and(own.queue.as_ref()),
                "undelivered_route": own.queue.as_ref().filter(|_| own.party.is_none()),
                "client_ip": own.party.as_ref().map(|party| party.ip),
                "user": own.party.as_ref().map(|party| &party.user),
                "calls": own.calls,
                "no_reply": own.calls.saturating_sub(own.answered),
                "replies_not_delivered": own.in_server.len.saturating_sub(own.answered),
                "total_p50_us": own.total.micros(50),
                "total_p99_us": own.total.micros(99),
                "in_queue_p50_us": own.in_queue.micros(50),
                "in_server_p50_us": own.in_server.micros(50),
                "reply_p50_us": own.reply.micros(50),
            })
        };
        let header = ["QUEUE", "SERVER", "CALLS", "NO REPLY", "TOTAL p50", "IN QUEUE", "IN SERVER", "REPLY", "p99"];
        Sheet {
            text: table(scope.width, &header, servers.iter().map(cells)),
            rows: servers.iter().map(json).collect(),
            left_out: self.servers.left_out + self.forgotten,
            ..Sheet::default()
        }
    }
}
