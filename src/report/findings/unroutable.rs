//! Publishes that reach no queue.

use std::collections::BTreeMap;

use super::detector::{Context, Detector};
use super::finding::{Evidence, Finding, flag};
use super::kind::FindingKind;
use crate::export::words::{counted, route};
use crate::model::{Coverage, HashSet, Health, Kind, Limits, Message, Name, Record, deaths};
use crate::outcome::Observer;
use crate::report::party::Party;
use crate::report::rows::{Row, Rows};
use crate::report::unmatched::{Proof, proof};

/// The wire does not show bindings from before the capture, so one or two publishes prove too little.
const LEAST_SUSPICIOUS: u64 = 3;

pub(super) struct Unroutable {
    routes: Rows<Route>,
    /// Something was delivered by each of these routes. The set is `None` once there were too many to remember.
    delivered: Option<HashSet<u64>>,
    capacity: usize,
    /// This counts, by route, the publishes whose queues are unknown and that would be dropped without a word.
    unknown: Rows<(u64, u64)>,
}

struct Route {
    route: u64,
    exchange: Option<Name>,
    key: Option<Name>,
    nearest: Option<Name>,
    proof: Proof,
    evidence: Evidence,
}

impl Row for Route {
    fn records(&self) -> u64 {
        self.evidence.count
    }
}

/// Celery sends its events and its calls for other workers whether or not anyone listens.
fn is_celery_broadcast(message: &Message) -> bool {
    message.exchange().is_some_and(|name| name == b"celeryev" || name.ends_with(b".pidbox"))
}

impl Unroutable {
    pub(super) fn new(limits: Limits) -> Unroutable {
        let capacity = limits.unsettled_messages();
        Unroutable {
            routes: Rows::new(limits.report_rows()),
            delivered: Some(HashSet::default()),
            capacity,
            unknown: Rows::new(limits.report_rows()),
        }
    }

    fn delivery(&mut self, message: &Message) {
        if let Some(delivered) = &mut self.delivered {
            delivered.insert(message.route);
            for route in deaths(message).filter_map(|death| death.route()) {
                delivered.insert(route);
            }
            if delivered.len() > self.capacity {
                self.delivered = None;
            }
        }
    }

    fn publish(&mut self, record: &Record, message: &Message) {
        if is_celery_broadcast(message) {
            return;
        }
        if let Some(proof) = proof(message) {
            let new = || Route {
                route: message.route,
                exchange: message.exchange().map(Name::from),
                key: message.routing_key().map(Name::from),
                nearest: message.routing.as_ref().and_then(|routing| routing.nearest.clone()),
                proof,
                evidence: Evidence::of(record),
            };
            let (_, route) =
                self.routes.entry((Party::key(&record.client), &record.client.vhost, message.route, proof), new);
            route.evidence.add(record.stamp);
        } else if message.mandatory == Some(false)
            && message.routing.as_ref().is_none_or(|routing| routing.queues.is_empty())
        {
            let is_delivered = self.delivered.as_ref().is_some_and(|delivered| delivered.contains(&message.route));
            if !is_delivered && !message.outcome.is_failure() {
                let (_, (_, count)) = self.unknown.entry(message.route, || (message.route, 0));
                *count += 1;
            }
        }
    }
}

impl Route {
    fn finding(&self, count: u64, other_keys: u64) -> Finding {
        let others =
            if other_keys > 0 { format!(" (and {})", counted(other_keys, "other key")) } else { String::new() };
        let (fate, advice) = match self.proof {
            Proof::Returned => ("came back as unroutable.", "Correct the routing key, or bind a queue for it."),
            Proof::Unmatched(Coverage::Export) => (
                "matched no binding of the definitions, and none was delivered. \
                 Without `mandatory` the broker drops them, and still confirms.",
                "Correct the routing key or bind a queue for it, and publish with `mandatory`. \
                 Definitions lack exclusive queues; to be sure, watch live with --rabbitmqctl or --management URL.",
            ),
            Proof::Unmatched(Coverage::Whole) => (
                "matched none of the broker's bindings. Without `mandatory` the broker drops them, and still confirms.",
                "Correct the routing key or bind a queue for it, and publish with `mandatory` \
                 or set an alternate exchange.",
            ),
            Proof::Unmatched(Coverage::Wire) => (
                "matched no binding seen, and none was delivered. \
                 Without `mandatory` the broker drops them, and still confirms.",
                "Correct the routing key or bind a queue for it, and publish with `mandatory`. \
                 To be surer, add --rabbitmqctl, --management URL or --definitions FILE.",
            ),
        };
        let nearest = self.nearest.as_ref().map(|key| format!(" Nearest binding: {key}")).unwrap_or_default();
        let what = route(self.exchange.as_deref(), self.key.as_deref());
        let party = &self.evidence.party;
        let text = format!("{} to {what}{others} by {party} {fate}{nearest}", counted(count, "publish"));
        Finding {
            is_certain: self.proof.is_certain(),
            exchange: self.exchange.clone(),
            routing_key: self.key.clone(),
            next: flag("--exchange", self.exchange.as_deref()) + &flag("--routing-key", self.key.as_deref()),
            ..Finding::new(FindingKind::Unroutable, Evidence { count, ..self.evidence.clone() }, text, advice)
        }
    }
}

impl Observer for Unroutable {
    fn observe(&mut self, record: &Record) {
        if let Some(message) = record.message().filter(|message| message.kind.is_delivery()) {
            self.delivery(message);
        }
    }

    fn conclude(&mut self, record: &Record, message: &Message) {
        if message.kind == Kind::Publish {
            self.publish(record, message);
        }
    }
}

impl Detector for Unroutable {
    fn poll(&self, Context { health, .. }: &Context<'_>, findings: &mut Vec<Finding>) {
        let sees_all_consumers =
            health.encrypted_connections + health.unsupported_connections + health.one_way_connections == 0;
        let is_undelivered = |route: &Route| match &self.delivered {
            _ if route.proof == Proof::Returned => true,
            Some(delivered) => {
                !delivered.contains(&route.route)
                    && (sees_all_consumers || (route.proof.is_certain() && health.unread_connections == 0))
            }
            None => false,
        };
        let mut by_exchange = BTreeMap::<_, Vec<&Route>>::new();
        for route in self.routes.all.iter().filter(|route| is_undelivered(route)) {
            by_exchange.entry((&route.evidence.party, &route.evidence.vhost, &route.exchange)).or_default().push(route);
        }
        for routes in by_exchange.into_values() {
            let Some(worst) = routes.iter().max_by_key(|route| (route.proof, route.evidence.count)) else { continue };
            let alike = || routes.iter().filter(|route| route.proof == worst.proof);
            let count = alike().map(|route| route.evidence.count).sum();
            if worst.proof > Proof::Unmatched(Coverage::Wire) || count >= LEAST_SUSPICIOUS {
                findings.push(worst.finding(count, alike().count() as u64 - 1));
            }
        }
    }

    fn unchecked(&self, health: &Health) -> Option<String> {
        let is_undelivered = |route: u64| self.delivered.as_ref().is_none_or(|delivered| !delivered.contains(&route));
        let unmatched =
            self.routes.all.iter().filter(|route| route.proof != Proof::Returned && health.unread_connections > 0);
        let counts = self.unknown.all.iter().copied().chain(unmatched.map(|route| (route.route, route.evidence.count)));
        let count: u64 = counts.filter(|&(route, _)| is_undelivered(route)).map(|(_, count)| count).sum();
        let remedy = if health.unread_connections > 0 {
            "Clients whose traffic was not read may have bound queues for them."
        } else {
            "Add --rabbitmqctl, --management URL or --definitions FILE."
        };
        (count > 0).then(|| {
            format!(
                "whether {} reached a queue. None was seen delivered, and the bindings are not all known.\n  {remedy}",
                counted(count, "publish")
            )
        })
    }

    fn left_out(&self) -> u64 {
        self.routes.left_out
    }
}
