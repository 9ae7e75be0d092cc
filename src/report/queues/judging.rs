//! Finds the fate of an entry. A message is lost only on evidence.

use super::Queues;
use super::entry::{Entry, Mark};
use super::fate::{Cause, Fate, Loss};
use super::queue::Queue;
use crate::model::{Id, Nanos, Outcome, SECOND, Stamp};
use crate::report::outages::{Outage, Sign};

/// A gap is noticed this long after its packets at most, and a broker drops an expired message within this time.
const NOTICING: Nanos = 2 * SECOND;

impl Queues {
    pub(super) fn judge(&self, queue: &Queue, id: Id, entry: &Entry) -> Fate {
        let fate = self.by_evidence(queue, id, entry);
        let until = match &fate {
            Fate::Lost(Loss { cause: Cause::Unroutable, .. }) if matches!(entry.mark, Mark::Returned) => return fate,
            Fate::Lost(loss) => loss.stamp.moment + NOTICING,
            _ => self.now.moment,
        };
        if self.may_be_delivered(queue, id, entry) || self.blind.overlap(entry.stamp.moment, until) {
            return Fate::Unknown;
        }
        match fate {
            Fate::Lost(loss)
                if self.has_unread_clients
                    && queue.strangers != Some(0)
                    && !matches!(entry.mark, Mark::Returned | Mark::Cleared { .. }) =>
            {
                Fate::Lost(Loss { is_certain: false, ..loss })
            }
            fate => fate,
        }
    }

    fn by_evidence(&self, queue: &Queue, id: Id, entry: &Entry) -> Fate {
        if let Some(cut) = self.cuts.publish(entry) {
            return Fate::Lost(Loss::new(
                Cause::NeverAcknowledged,
                false,
                cut,
                "TCP acknowledged nothing from this packet on",
            ));
        }
        match &entry.mark {
            Mark::Returned => {
                return Fate::Lost(Loss::new(Cause::Unroutable, true, entry.stamp, "the broker returned it"));
            }
            Mark::Unmatched { route, .. } if self.unexplained_routes.get(route).is_some() => return Fate::Unknown,
            Mark::Unmatched { is_certain, .. } => {
                return Fate::Lost(Loss::new(
                    Cause::Unroutable,
                    *is_certain,
                    entry.stamp,
                    "no known binding matched it",
                ));
            }
            _ if queue.name.is_none() || entry.outcome == Outcome::Unknown => return Fate::Unknown,
            _ => {}
        }
        let gone = queue.gone_by(id, entry);
        let restart = self.outages.restart_after(entry.client.server, entry.stamp.moment);
        let cleared =
            if let Mark::Cleared { clearing, is_certain } = &entry.mark { Some((clearing, *is_certain)) } else { None };
        // What came first is the cause.
        let ended =
            [gone, cleared.map(|(clearing, _)| clearing.stamp)].into_iter().flatten().min_by_key(|at| at.moment);
        let restart = restart.filter(|outage| ended.is_none_or(|at| at.moment >= outage.began.moment));
        let by_restart = restart.and_then(|outage| self.by_restart(queue, entry, outage, gone));
        let until = by_restart.as_ref().map(|loss| loss.stamp).or(ended);
        if let Some(fate) = self.by_limits(queue, entry, until, gone) {
            return fate;
        }
        match (by_restart, cleared) {
            (Some(loss), _) => Fate::Lost(loss),
            (None, Some((clearing, is_certain))) => {
                let (cause, evidence) = match (clearing.is_deletion, clearing.is_automatic) {
                    (false, _) => (Cause::Purged, "the queue was purged while it waited"),
                    (true, false) => (Cause::QueueDeleted, "the queue was deleted while it waited"),
                    (true, true) => (Cause::QueueDeleted, "the queue went with its owner or its last consumer"),
                };
                let loss = Loss::new(cause, is_certain, clearing.stamp, evidence);
                Fate::Lost(Loss { by: Some(clearing.by.clone()), is_by_design: clearing.is_automatic, ..loss })
            }
            (None, None) if gone.is_some() || !self.sees_consumers_of(queue) => Fate::Unknown,
            (None, None) => Fate::Waiting,
        }
    }

    /// Says whether nothing speaks for a consumer outside the capture.
    pub(crate) fn sees_consumers_of(&self, queue: &Queue) -> bool {
        queue.strangers.map_or(self.has_deliveries, |count| count == 0)
    }

    fn by_restart(&self, queue: &Queue, entry: &Entry, outage: &Outage, gone: Option<Stamp>) -> Option<Loss> {
        if !self.sees_consumers_of(queue) || queue.outlasted.is_some_and(|at| at >= outage.began.moment) {
            return None;
        }
        let is_volatile = queue.facts.is_classic && (entry.is_transient || queue.facts.is_temporary);
        // In a cluster, the queue may live on a node that has stayed up.
        let is_home = self.servers.iter().all(|(vhost, server)| *vhost != queue.vhost_id || outage.is_of(*server));
        if is_volatile && (is_home || gone.is_some()) {
            let is_certain = outage.sign == Sign::Shutdown && (queue.strangers.is_some() || queue.all.delivered > 0);
            let evidence = if entry.is_transient {
                "it was transient, and waited in a classic queue when the broker went down"
            } else {
                "its queue was not durable, and the broker went down"
            };
            let loss = Loss::new(Cause::Restart, is_certain, outage.began, evidence);
            return Some(Loss { is_by_design: queue.facts.is_temporary, ..loss });
        }
        // A confirm promises that a persistent message is on disk.
        let is_promised = entry.is_confirmed() && !entry.is_transient;
        let gone = gone.filter(|_| !is_promised)?;
        Some(Loss::new(Cause::Restart, false, gone, "the queue no longer had it after the broker went down"))
    }

    /// Gives the fate of a message that the queue has dropped by itself, before `until` if there is such an end.
    fn by_limits(&self, queue: &Queue, entry: &Entry, until: Option<Stamp>, gone: Option<Stamp>) -> Option<Fate> {
        let facts = &queue.facts;
        let end = until.unwrap_or(self.now);
        let is_older = |limit: Option<Nanos>, margin| {
            limit
                .and_then(|limit| end.measured(limit))
                .is_some_and(|limit| end.moment - entry.stamp.moment >= limit.saturating_add(margin))
        };
        let margin = if gone.is_some() { 0 } else { NOTICING };
        // A message past its own expiration is never delivered, wherever it stands in the queue.
        let is_expired = is_older(facts.time_to_live, margin) || is_older(entry.lifetime, margin);
        let (cause, stamp, evidence) = match entry.mark {
            Mark::PushedOut(by) => (Cause::PushedOut, by, "a later publish found the queue full"),
            Mark::Cleared { is_certain: true, .. } => return None,
            _ if is_expired && entry.placed <= end.moment => {
                (Cause::Expired, end, "its time to live had passed by this packet")
            }
            _ if facts.drops_head && gone.is_some() => {
                (Cause::PushedOut, end, "the queue has a length limit, and no longer had it")
            }
            _ => return None,
        };
        if !self.sees_consumers_of(queue) {
            return Some(Fate::Unknown);
        }
        if facts.has_dead_letter_route || queue.sends_dead_letters {
            return Some(Fate::DeadLettered(cause));
        }
        let is_certain = facts.knows_policies && queue.strangers.is_some() && entry.is_confirmed();
        Some(Fate::Lost(Loss {
            is_by_design: facts.is_temporary || queue.all.delivered == 0,
            ..Loss::new(cause, is_certain, stamp, evidence)
        }))
    }
}
