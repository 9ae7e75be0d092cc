//! Audits each federation link and shovel: its failovers, and what became of the messages meant for it.
//!
//! The link's own publishes downstream are not on the wire, so arrival is what downstream consumers show.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::Arc;

use serde_json::{Value, json};

use super::latencies::Latencies;
use super::rows::{Rows, counted};
use super::{Sheet, View};
use crate::base::{HashMap, Limits, Name, Nanos, SECOND, Stamp};
use crate::output::text::duration;
use crate::record::{Action, Client, Event, Id, Kind, Link, Message, Outcome, Record, Role};

const LISTED_IN_TEXT: usize = 20;

pub(super) struct Audit {
    links: Rows<Carrier>,
    /// Upstream publishes that the broker took.
    publishes: BTreeMap<Id, Publish>,
    capacity: usize,
    forgotten: u64,
}

struct Publish {
    stamp: Stamp,
    route: u64,
    client: Arc<Client>,
    channel: u16,
    /// The broker has answered it by then.
    placed: Option<Nanos>,
    queues: Option<Arc<crate::record::Routing>>,
}

/// One link: whoever consumes its upstream queue.
struct Carrier {
    role: Role,
    queue: Name,
    vhost: Option<Name>,
    exchange: Option<Name>,
    /// Of the messages that it was given.
    routes: BTreeSet<u64>,
    spells: Vec<Spell>,
    /// Publishes that it was given, and whether it has finished with them.
    taken: BTreeMap<Id, bool>,
    /// Publishes in order of arrival, by downstream queue.
    arrivals: BTreeMap<Option<Name>, Vec<Id>>,
    len: usize,
    /// Messages that cannot be tied to one publish.
    unattributed: u64,
}

/// The time on one connection.
struct Spell {
    client: Arc<Client>,
    began: Stamp,
    last_active: Stamp,
    messages: u64,
    lag: Latencies,
}

impl Audit {
    pub(super) fn new(limits: Limits) -> Audit {
        Audit {
            links: Rows::new(limits.report_rows() / 64),
            publishes: BTreeMap::new(),
            capacity: limits.unsettled_messages(),
            forgotten: 0,
        }
    }

    fn carrier(&mut self, record: &Record, queue: &Name) -> Option<&mut Carrier> {
        let (client, role) = (&record.client, record.client.role(Some(queue))?);
        let new = || Carrier {
            role,
            queue: queue.clone(),
            vhost: client.vhost.clone(),
            exchange: None,
            routes: BTreeSet::new(),
            spells: Vec::new(),
            taken: BTreeMap::new(),
            arrivals: BTreeMap::new(),
            len: 0,
            unattributed: 0,
        };
        let (_, link) = self.links.entry((queue, &client.vhost), new)?;
        if link.spells.iter().rev().take(8).all(|spell| spell.client.connection != client.connection) {
            let (began, lag) = (record.stamp, Latencies::default());
            link.spells.push(Spell { client: client.clone(), began, last_active: began, messages: 0, lag });
        }
        Some(link)
    }

    fn deliver(&mut self, record: &Record, message: &Message) {
        let capacity = self.capacity;
        if let Some(link) = message.queue.as_ref().and_then(|queue| self.carrier(record, queue)) {
            link.exchange = link.exchange.take().or(message.exchange().map(Name::from));
            if let Some(spell) =
                link.spells.iter_mut().rfind(|spell| spell.client.connection == record.client.connection)
            {
                (spell.last_active, spell.messages) = (record.stamp, spell.messages + 1);
                message.link.publisher().into_iter().for_each(|publisher| spell.lag.add(publisher.latency));
            }
            match message.link.publisher().filter(|_| link.len < capacity) {
                Some(publisher) => {
                    link.routes.insert(message.route);
                    link.len += 1;
                    *link.taken.entry(publisher.id).or_default() |=
                        matches!(message.outcome, Outcome::Acked | Outcome::AutoAcked);
                }
                None => link.unattributed += u64::from(!matches!(message.link, Link::Missing(_))),
            }
        }
        // A consumer's own requeue is no duplicate of the link's making.
        let Some(crossing) =
            message.crossing.as_ref().filter(|_| message.redelivered != Some(true) && !message.marks.dead_lettered)
        else {
            return;
        };
        let Some(queue) = crossing.hops.first().and_then(|hop| hop.queue.as_ref()) else { return };
        let origin = crossing.origin.publisher();
        let is_its = |link: &&mut Carrier| {
            link.queue == *queue && origin.is_none_or(|origin| link.taken.contains_key(&origin.id))
        };
        if let Some(link) = self.links.all.iter_mut().find(is_its).filter(|link| link.len < capacity) {
            link.len += 1;
            origin
                .into_iter()
                .for_each(|origin| link.arrivals.entry(message.queue.clone()).or_default().push(origin.id));
        }
    }
}

impl View for Audit {
    fn observe(&mut self, record: &Record) {
        match &record.event {
            Event::Command(command) if command.action == Action::Consume && !command.fields.flag("unanswered") => {
                command.fields.text("queue").into_iter().for_each(|queue| _ = self.carrier(record, queue));
            }
            Event::Message(message) if message.kind.is_delivery() => self.deliver(record, message),
            Event::Message(message)
                if message.kind == Kind::Publish && !message.outcome.is_failure() && !message.discarded =>
            {
                let (stamp, client, queues) = (record.stamp, record.client.clone(), message.routing.clone());
                let (route, channel, placed) = (message.route, message.channel, message.outcome_after);
                self.publishes.insert(record.id, Publish { stamp, route, client, channel, placed, queues });
                if self.publishes.len() > self.capacity {
                    self.publishes.pop_first();
                    self.forgotten += 1;
                }
            }
            Event::Outcome(settled) if settled.outcome.is_failure() => _ = self.publishes.remove(&settled.of),
            _ => {}
        }
    }

    fn finish(self: Box<Self>) -> Sheet {
        let mut sheet = Sheet { left_out: self.forgotten + self.links.left_out, ..Sheet::default() };
        for link in &self.links.all {
            let verdict = link.judge(&self.publishes);
            sheet.text += &link.text(&verdict);
            sheet.rows.push(link.json(&verdict));
        }
        if sheet.rows.is_empty() {
            sheet.text =
                "No federation link or shovel consumes in this capture. Capture on the upstream nodes.\n".into();
        }
        sheet
    }
}

#[derive(Default)]
struct Verdict {
    published: usize,
    delivered: usize,
    lost: Vec<Id>,
    in_flight: Vec<Id>,
    duplicated: BTreeSet<Id>,
    reordered: BTreeSet<Id>,
}

impl Publish {
    /// Whether it surely entered the queue before the other.
    fn precedes(&self, other: &Publish) -> bool {
        let same_channel = (self.client.connection, self.channel) == (other.client.connection, other.channel);
        self.stamp.moment + if same_channel { 0 } else { self.placed.unwrap_or(SECOND) } < other.stamp.moment
    }
}

impl Carrier {
    fn is_meant(&self, id: Id, publish: &Publish) -> bool {
        let is_routed = publish.queues.as_ref().is_some_and(|routing| routing.queues.contains(&self.queue));
        // Before the first one that it took, its binding may not have existed.
        let goes_same_way =
            self.routes.contains(&publish.route) && self.taken.keys().next().is_some_and(|&first| first < id);
        let is_upstream = self.spells.iter().any(|spell| {
            spell.client.server.ip() == publish.client.server.ip() || spell.client.cluster == publish.client.cluster
        });
        // A federated queue or a shovel shares its queue with other consumers; an exchange link has its own.
        let has_own_queue = self.queue.starts_with(b"federation: ");
        self.taken.contains_key(&id)
            || (has_own_queue && is_upstream && publish.client.vhost == self.vhost && (is_routed || goes_same_way))
    }

    fn judge(&self, publishes: &BTreeMap<Id, Publish>) -> Verdict {
        let (mut verdict, mut arrived) = (Verdict::default(), BTreeSet::new());
        // The latest publish of each route that arrived: a downstream queue may be bound to only some.
        let mut latest_by_route = HashMap::<u64, Id>::default();
        for ids in self.arrivals.values() {
            let (mut seen, mut latest) = (BTreeSet::new(), None::<&Publish>);
            for &id in ids {
                verdict.delivered += 1;
                if !seen.insert(id) {
                    verdict.duplicated.insert(id);
                } else if let Some(publish) = publishes.get(&id) {
                    if latest.is_some_and(|latest| publish.precedes(latest)) {
                        verdict.reordered.insert(id);
                    }
                    latest = latest.filter(|latest| latest.stamp.moment > publish.stamp.moment).or(Some(publish));
                    latest_by_route.entry(publish.route).and_modify(|last| *last = id.max(*last)).or_insert(id);
                }
            }
            arrived.append(&mut seen);
        }
        for (&id, publish) in publishes.iter().filter(|&(&id, publish)| self.is_meant(id, publish)) {
            verdict.published += 1;
            let is_overtaken = latest_by_route
                .get(&publish.route)
                .and_then(|last| publishes.get(last))
                .is_some_and(|last| publish.precedes(last));
            // One that the link holds unacked will be sent again.
            let may_still_come = !is_overtaken || self.taken.get(&id) == Some(&false) || self.unattributed > 0;
            if !arrived.contains(&id) {
                if may_still_come { &mut verdict.in_flight } else { &mut verdict.lost }.push(id);
            }
        }
        verdict
    }

    /// From the last sign of life on one connection to consuming on the next.
    fn failovers(&self) -> impl Iterator<Item = (&Spell, &Spell, Nanos)> {
        self.spells
            .windows(2)
            .map(|pair| (&pair[0], &pair[1], (pair[1].began.moment - pair[0].last_active.moment).max(0)))
    }

    fn text(&self, verdict: &Verdict) -> String {
        let mut text = format!("{} from queue {}\n", self.role.name(), self.queue);
        let _ = writeln!(text, "  {} published, {} delivered downstream", verdict.published, verdict.delivered);
        let outages = std::iter::once(None).chain(self.failovers().map(|(from, _, outage)| Some((from, outage))));
        for (spell, failover) in self.spells.iter().zip(outages) {
            let (time, server) = (spell.began.time.time_of_day(), spell.client.server);
            if let Some((from, outage)) = failover {
                let _ = writeln!(
                    text,
                    "  {time} failover from {} to {server}, {} after its last message there",
                    from.client.server,
                    duration(outage)
                );
            }
            let rate = spell.rate().map(|rate| format!(", {rate:.1} a second")).unwrap_or_default();
            let _ = writeln!(
                text,
                "  {time} {} on {server}: {}{rate}, lag p50 {}",
                spell.client,
                counted(spell.messages, "message"),
                spell.lag.shown(50)
            );
        }
        let lists = [
            ("lost", verdict.lost.iter().collect::<Vec<_>>()),
            ("duplicated", verdict.duplicated.iter().collect()),
            ("reordered", verdict.reordered.iter().collect()),
            ("not seen downstream, maybe still on their way", verdict.in_flight.iter().collect()),
        ];
        for (what, ids) in lists.into_iter().filter(|(_, ids)| !ids.is_empty()) {
            let listed: Vec<String> = ids.iter().take(LISTED_IN_TEXT).map(|id| format!("#{id}")).collect();
            let _ = writeln!(
                text,
                "  {} {what}: {}{}",
                ids.len(),
                listed.join(" "),
                if ids.len() > LISTED_IN_TEXT { " ..." } else { "" }
            );
        }
        if self.unattributed > 0 {
            let _ = writeln!(
                text,
                "  {} not tied to one publish, so none is called lost",
                counted(self.unattributed, "message")
            );
        }
        text
    }

    fn json(&self, verdict: &Verdict) -> Value {
        let spell = |spell: &Spell| {
            json!({
                "time": spell.began.time.rfc3339(), "client_ip": spell.client.address.ip(), "user": spell.client.user,
                "server_ip": spell.client.server.ip(), "node": spell.client.node, "messages": spell.messages,
                "per_second": spell.rate(), "lag_p50_us": spell.lag.micros(50), "lag_p99_us": spell.lag.micros(99),
            })
        };
        let failover = |(from, to, outage): (&Spell, &Spell, Nanos)| json!({"time": to.began.time.rfc3339(), "from": from.client.server, "to": to.client.server, "outage_us": outage / 1000});
        json!({
            "event": "federation", "via": self.role.name(), "vhost": self.vhost, "exchange": self.exchange, "queue": self.queue,
            "published": verdict.published, "delivered": verdict.delivered, "lost": verdict.lost, "duplicated": verdict.duplicated,
            "reordered": verdict.reordered, "in_flight": verdict.in_flight, "unattributed": self.unattributed,
            "link_reconnects": self.spells.len() - 1, "failovers": self.failovers().map(failover).collect::<Value>(),
            "connections": self.spells.iter().map(spell).collect::<Value>(),
        })
    }
}

impl Spell {
    fn rate(&self) -> Option<f64> {
        let span = self.last_active.moment - self.began.moment;
        (span > 0).then(|| self.messages as f64 * SECOND as f64 / span as f64)
    }
}
