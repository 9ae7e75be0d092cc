//! Which of the messages that were meant for a link arrived, and how.

use std::collections::{BTreeMap, BTreeSet};

use super::link::{FederationLink, Publish};
use crate::model::{HashMap, Id, SECOND, Stamp};

#[derive(Default)]
pub(super) struct LinkSummary {
    pub(super) published: usize,
    pub(super) delivered: usize,
    pub(super) lost: Vec<Id>,
    /// For each lost publish, this later one has arrived.
    pub(super) overtakers: Vec<Stamp>,
    pub(super) in_flight: Vec<Id>,
    pub(super) duplicated: BTreeSet<Id>,
    pub(super) reordered: BTreeSet<Id>,
}

impl Publish {
    /// Says whether this publish surely entered the queue before the other.
    fn precedes(&self, other: &Publish) -> bool {
        let same_channel = (self.client.connection, self.channel) == (other.client.connection, other.channel);
        let margin = if same_channel { 0 } else { self.placed.unwrap_or(SECOND) };
        self.stamp.moment + margin < other.stamp.moment
    }
}

impl FederationLink {
    fn is_meant(&self, id: Id, publish: &Publish) -> bool {
        let is_routed = publish.routing.as_ref().is_some_and(|routing| routing.queues.contains(&self.queue));
        // Before the first one that it took, its binding may not have existed.
        let goes_same_way =
            self.routes.contains(&publish.route) && self.taken.keys().next().is_some_and(|&first| first < id);
        let is_upstream = self.connections.iter().any(|connection| {
            connection.client.server.ip() == publish.client.server.ip()
                || connection.client.cluster == publish.client.cluster
        });
        // A federated queue or a shovel shares its queue with other consumers; an exchange link has its own.
        let has_own_queue = self.queue.starts_with(b"federation: ");
        self.taken.contains_key(&id)
            || (has_own_queue && is_upstream && publish.client.vhost == self.vhost && (is_routed || goes_same_way))
    }

    pub(super) fn summarise(&self, publishes: &BTreeMap<Id, Publish>) -> LinkSummary {
        let mut summary = LinkSummary::default();
        let mut arrived = BTreeSet::new();
        // The latest publish of each route that arrived: a downstream queue may be bound to only some.
        let mut latest_by_route = HashMap::<u64, Id>::default();
        for ids in self.arrivals.values() {
            let mut seen = BTreeSet::new();
            let mut latest: Option<&Publish> = None;
            for &id in ids {
                summary.delivered += 1;
                if !seen.insert(id) {
                    summary.duplicated.insert(id);
                } else if let Some(publish) = publishes.get(&id) {
                    if latest.is_some_and(|latest| publish.precedes(latest)) {
                        summary.reordered.insert(id);
                    }
                    latest = latest.filter(|latest| latest.stamp.moment > publish.stamp.moment).or(Some(publish));
                    latest_by_route.entry(publish.route).and_modify(|last| *last = id.max(*last)).or_insert(id);
                }
            }
            arrived.append(&mut seen);
        }
        for (&id, publish) in publishes.iter().filter(|&(&id, publish)| self.is_meant(id, publish)) {
            summary.published += 1;
            let overtaker = latest_by_route
                .get(&publish.route)
                .and_then(|last| publishes.get(last))
                .filter(|last| publish.precedes(last));
            // One that the link holds unacked will be sent again.
            let may_still_come = overtaker.is_none() || self.taken.get(&id) == Some(&false) || self.unattributed > 0;
            if arrived.contains(&id) {
                continue;
            }
            if may_still_come {
                summary.in_flight.push(id);
            } else {
                summary.lost.push(id);
                summary.overtakers.extend(overtaker.map(|later| later.stamp));
            }
        }
        summary
    }
}
