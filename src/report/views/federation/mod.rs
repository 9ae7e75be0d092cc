//! Audits each federation link and shovel: its failovers, and what became of the messages meant for it.
//!
//! The link's own publishes downstream are not on the wire, so arrival is what downstream consumers show.

mod link;
mod render;
mod summary;

use std::collections::{BTreeMap, BTreeSet};

use self::link::{FederationLink, LinkConnection, Publish};
use crate::model::{Action, Event, Id, Kind, Limits, Link, Message, Name, Newest, Outcome, Record, Seen, Stamp};
use crate::outcome::Observer;
use crate::report::latencies::Latencies;
use crate::report::rows::Rows;

/// A link that keeps reconnecting is shown with this many of its latest connections.
const MOST_CONNECTIONS: usize = 1024;

pub(crate) struct Audit {
    links: Rows<FederationLink>,
    /// The broker took these upstream publishes.
    publishes: Newest<Publish>,
    capacity: usize,
    forgotten: u64,
}

impl Audit {
    pub(crate) fn new(limits: Limits) -> Audit {
        Audit {
            links: Rows::new(limits.report_rows() / 64),
            publishes: Newest::new(limits.unsettled_messages()),
            capacity: limits.unsettled_messages(),
            forgotten: 0,
        }
    }

    /// Gives each lost publish, with the queue of its link and a later publish that has arrived.
    pub(in crate::report) fn lost(&self) -> impl Iterator<Item = (&Name, Id, Stamp)> {
        self.links.all.iter().flat_map(|link| {
            let summary = link.summarise(&self.publishes);
            summary.lost.into_iter().zip(summary.overtakers).map(|(id, overtaker)| (&link.queue, id, overtaker))
        })
    }

    fn link(&mut self, record: &Record, queue: &Name) -> Option<&mut FederationLink> {
        let client = &record.client;
        let role = client.role(Some(queue))?;
        let new = || FederationLink {
            is_selected: false,
            role,
            queue: queue.clone(),
            vhost: client.vhost.clone(),
            exchange: None,
            routes: BTreeSet::new(),
            connections: Vec::new(),
            taken: BTreeMap::new(),
            arrivals: BTreeMap::new(),
            len: 0,
            unattributed: 0,
        };
        let (_, link) = self.links.entry((queue, &client.vhost), new);
        link.is_selected |= record.selected;
        if link.connections.iter().rev().take(8).all(|connection| connection.client.connection != client.connection) {
            if link.connections.len() == MOST_CONNECTIONS {
                link.connections.remove(0);
                self.forgotten += 1;
            }
            let began = record.stamp;
            let lag = Latencies::default();
            link.connections.push(LinkConnection {
                client: client.clone(),
                began,
                last_active: began,
                messages: 0,
                lag,
            });
        }
        Some(link)
    }

    fn deliver(&mut self, record: &Record, message: &Message) {
        let capacity = self.capacity;
        if let Some(link) = message.queue.as_ref().and_then(|queue| self.link(record, queue)) {
            link.exchange = link.exchange.take().or(message.exchange().map(Name::from));
            if let Some(connection) =
                link.connections.iter_mut().rfind(|connection| connection.client.connection == record.client.connection)
            {
                connection.last_active = record.stamp;
                connection.messages += 1;
                if let Some(publisher) = message.link.publisher().filter(|_| !record.stamp.is_untimed) {
                    connection.lag.add(publisher.latency);
                }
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
        let is_its = |link: &&mut FederationLink| {
            link.queue == *queue && origin.is_none_or(|origin| link.taken.contains_key(&origin.id))
        };
        if let Some(link) = self.links.all.iter_mut().find(is_its).filter(|link| link.len < capacity) {
            link.len += 1;
            if let Some(origin) = origin {
                link.arrivals.entry(message.queue.clone()).or_default().push(origin.id);
            }
        }
    }
}

impl Observer for Audit {
    fn observe(&mut self, record: &Record) {
        match &record.event {
            Event::Command(command) if command.seen != Seen::RequestOnly => {
                if let (Action::Consume(_), Some(queue)) = (&command.action, &command.names.queue) {
                    self.link(record, queue);
                }
            }
            Event::Message(message) if message.kind.is_delivery() => self.deliver(record, message),
            Event::Message(message)
                if message.kind == Kind::Publish && !message.outcome.is_failure() && !message.discarded =>
            {
                let publish = Publish {
                    stamp: record.stamp,
                    route: message.route,
                    client: record.client.clone(),
                    channel: message.channel,
                    placed: message.outcome_after,
                    routing: message.routing.clone(),
                };
                let oldest = self.publishes.insert(record.id, publish);
                self.forgotten += u64::from(oldest.is_some());
            }
            _ => {}
        }
    }

    fn conclude(&mut self, record: &Record, message: &Message) {
        if !message.left_early {
            return;
        }
        if let Some(link) = message.queue.as_ref().and_then(|queue| self.links.find((queue, &record.client.vhost))) {
            link.is_selected |= record.selected;
        }
        if message.kind == Kind::Publish && message.outcome.is_failure() {
            self.publishes.remove(record.id);
        } else if message.kind == Kind::Publish
            && let Some(publish) = self.publishes.get_mut(record.id)
        {
            publish.placed = message.outcome_after;
        } else if message.outcome == Outcome::Acked
            && let (Some(queue), Some(publisher)) = (&message.queue, message.link.publisher())
            && let Some(link) = self.links.find((queue, &record.client.vhost))
            && let Some(is_finished) = link.taken.get_mut(&publisher.id)
        {
            *is_finished = true;
        }
    }
}
