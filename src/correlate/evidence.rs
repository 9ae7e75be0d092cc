//! Says of one twin whether it must be in a delivery's queue, may be, or cannot be.
//!
//! Doubt is the default. A twin is sure only if every known way out of the queue, other than a delivery that its line
//! is told of, is ruled out. It is gone only if the broker's guarantees leave no way for it to be there.

use super::contents::Contents;
use super::history::History;
use super::line::{Entry, Status};
use super::passage::Passage;
use super::publish::{Fate, Publish, Serial, Taken, channel_key};
use super::timing::SERVING;
use super::twins::{Departure, Exit};
use super::unseen::Unseen;
use super::wanted::Wanted;
use crate::model::{Assumptions, Coverage, Moment, Nanos};
use crate::topology::{Overflow, Queue, Vhost};

/// All that is known when a delivery leaves its queue.
pub(super) struct Evidence<'a> {
    pub(super) wanted: &'a Wanted<'a>,
    pub(super) history: &'a History,
    pub(super) passage: Passage,
    pub(super) vhost: &'a Vhost,
    /// This is `None` for a consumer whose queue is unknown.
    pub(super) queue: Option<&'a Queue>,
    pub(super) contents: &'a Contents,
    pub(super) unseen: &'a Unseen,
    /// Neither this delivery nor any that is still to be linked left before this.
    pub(super) horizon: Moment,
    /// What its consumer's earlier deliveries have shown holds for it at once, unless it has rivals.
    pub(super) consumer: Option<u64>,
    /// A twin that was sent by then may have left unseen.
    pub(super) doubt: Option<Moment>,
    /// What entered a stream before this lies at earlier offsets.
    pub(super) passed_before: Option<Moment>,
    /// The clocks of two files may be this far apart.
    pub(super) blur: Nanos,
}

/// Whether a publish was routed to a queue.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Yes,
    /// It was if the next identical publish was.
    LikeTheNext,
    Maybe,
    No,
}

impl Evidence<'_> {
    /// Gives the moment before which all messages of this priority have left. Without one there may be a backlog.
    pub(super) fn gone_before(&self, priority: u16) -> Option<Moment> {
        let bound = self.contents.gone_before(priority, self.horizon, self.consumer);
        // A stream keeps what it has delivered.
        self.passed_before
            .or(bound.map(|bound| if self.wanted.message.marks.from_stream { Moment::EARLIEST } else { bound }))
    }

    /// Gives the moment by which a twin that had set out by `latest` has reached the queue, if it ever does.
    pub(super) fn arrived_by(&self, latest: Moment) -> Moment {
        self.passage.longest_delay.map_or(Moment::NEVER, |delay| latest + delay + self.blur)
    }

    fn lifetime(&self, own: Nanos) -> Nanos {
        if self.wanted.message.marks.from_stream {
            return Nanos::MAX;
        }
        self.queue.and_then(|queue| queue.time_to_live).map_or(own, |life| life.min(own))
    }

    fn has_left(&self, arrived_by: Moment, own_lifetime: Nanos, priority: u16) -> bool {
        Some(arrived_by) < self.gone_before(priority)
            || arrived_by + self.lifetime(own_lifetime) + SERVING < self.horizon
    }

    fn is_undisturbed(&self, earliest: Moment, arrived_by: Moment, own_lifetime: Nanos) -> bool {
        let earliest = earliest - self.blur;
        Some(earliest) > self.doubt
            && self.wanted.until < earliest + self.lifetime(own_lifetime)
            && !self.contents.handovers.overlap(earliest, arrived_by)
    }

    /// Says whether it was delivered from this stop, or from one that it would have had to pass.
    fn was_taken(&self, taken: &Taken) -> bool {
        taken.is_from(self.history.stop) || self.history.passed.iter().any(|death| taken.is_from(death.stop))
    }

    pub(super) fn placed_by(&self, publish: &Publish) -> Moment {
        if publish.fate.is_answered() {
            publish.latest
        } else {
            self.unseen.placed_by(publish.earliest, publish.latest)
        }
    }

    pub(super) fn entry_of_publish(&self, item: u64, publish: &Publish) -> Entry {
        let keeps_order = self.passage.keeps_order && !publish.routing.as_ref().is_some_and(|routing| routing.erratic);
        Entry {
            item,
            earliest: publish.earliest - self.blur,
            latest: if keeps_order { self.placed_by(publish) + self.blur } else { Moment::NEVER },
            channel: keeps_order.then(|| channel_key(&publish.client, publish.channel)),
            rank: publish.id as i64,
        }
    }

    /// Only the rejections of one channel keep their order, and only if they were not made together.
    pub(super) fn entry_of_departure(&self, item: u64, departure: &Departure, exit: Exit) -> Entry {
        let keeps_order = self.passage.keeps_order && exit.is_rejection;
        Entry {
            item,
            earliest: departure.earliest - self.blur,
            latest: if keeps_order { departure.latest + self.blur } else { Moment::NEVER },
            channel: keeps_order.then_some(departure.channel),
            rank: departure.earliest.0,
        }
    }

    /// Also gives what it takes for granted in saying so. `is_uneven` is that of its class.
    pub(super) fn status_of_publish(
        &self,
        serial: Serial,
        publish: &Publish,
        is_uneven: bool,
    ) -> (Status, Assumptions) {
        const GONE: Status = Status { is_gone: true, is_sure: false, is_firm: false, fits: false };
        let is_direct = self.history.is_fresh();
        // A message that goes to very many queues cannot name them all, but each queue knows its last.
        let may_be_unmarked = publish.taken.is_full() && self.contents.last_single >= Some(serial);
        if matches!(publish.fate, Fate::Refused | Fate::Stored) {
            return (GONE, Assumptions::NONE);
        }
        if self.was_taken(&publish.taken) || (may_be_unmarked && is_direct && self.contents.last_single == Some(serial))
        {
            return (GONE, publish.taken.assumes);
        }
        let first_queue = self.history.passed.first().map(|death| &self.vhost.queues[death.queue]).or(self.queue);
        let placed_by = self.placed_by(publish);
        let (reach, assumes) = first_queue
            .map_or((Reach::Maybe, Assumptions::NONE), |queue| self.reach(publish, placed_by, queue, is_uneven));
        let arrived_by = self.arrived_by(placed_by);
        // A message loses its `expiration` when it dies.
        let lifetime = if is_direct { publish.lifetime } else { Nanos::MAX };
        let is_gone = self.has_left(arrived_by, lifetime, publish.shape.priority());
        if reach == Reach::No {
            return (GONE, assumes.when(!is_gone));
        }
        let never_refuses =
            || first_queue.is_some_and(|queue| matches!(queue.overflow, Overflow::Never | Overflow::DropHead));
        let was_accepted = publish.fate.is_taken_by(first_queue)
            || (matches!(publish.fate, Fate::Sent | Fate::Committed) && never_refuses());
        let is_sure = (reach == Reach::Yes || (reach == Reach::LikeTheNext && !is_gone))
            && was_accepted
            && !(publish.is_untracked
                || may_be_unmarked
                || (self.passage.has_overflowed && publish.lifetime != Nanos::MAX))
            && self.is_undisturbed(publish.earliest, arrived_by, lifetime);
        let is_firm = is_sure && reach == Reach::Yes;
        (Status { is_gone, is_sure, is_firm, fits: self.wanted.accepts(publish) }, assumes.when(is_sure))
    }

    fn reach(&self, publish: &Publish, placed_by: Moment, queue: &Queue, is_uneven: bool) -> (Reach, Assumptions) {
        let rebound = |to: Moment| {
            let from = publish.seen - self.blur;
            [&queue.rebindings, &self.vhost.rebindings, &self.unseen.rebindings]
                .iter()
                .any(|periods| periods.overlap(from, to))
        };
        let routing = publish.routing.as_deref();
        if rebound(placed_by + self.blur)
            || publish.shape.vhost != self.vhost.id
            || routing.is_some_and(|routing| routing.erratic)
        {
            return (Reach::Maybe, Assumptions::NONE);
        }
        if let Some(routing) = routing {
            let unless_bound_before = Assumptions::NO_UNSEEN_BINDING.when(routing.coverage == Coverage::Wire);
            let is_routed = routing.queues.binary_search(&queue.name).is_ok();
            // With several queues, one may refuse what another takes.
            let is_refused =
                publish.fate == Fate::Nacked && routing.queues.len() == 1 && queue.overflow == Overflow::Reject;
            if is_routed && !(is_refused && routing.complete) {
                return (Reach::Yes, unless_bound_before.when(routing.presumed));
            }
            if routing.complete && queue.declared_at <= publish.seen && !queue.is_misjudged {
                return (Reach::No, unless_bound_before);
            }
        }
        let may_be_newer = queue.is_declared() && publish.seen < queue.declared_at;
        let may_differ = may_be_newer || is_uneven || publish.shape.route == 0 || rebound(Moment::NEVER);
        (if may_differ { Reach::Maybe } else { Reach::LikeTheNext }, Assumptions::NONE)
    }

    pub(super) fn status_of_departure(&self, departure: &Departure, exit: Exit) -> (Status, Assumptions) {
        let is_back_home = exit.stop == self.history.stop;
        if departure.taken.is_from(exit.stop) || (!is_back_home && self.was_taken(&departure.taken)) {
            return (Status { is_gone: true, ..Status::default() }, departure.taken.assumes);
        }
        let arrived_by = if is_back_home { departure.latest + self.blur } else { self.arrived_by(departure.latest) };
        let is_gone = self.has_left(arrived_by, Nanos::MAX, self.wanted.shape.priority());
        let is_sure = exit.is_rejection && !is_gone && self.is_undisturbed(departure.earliest, arrived_by, Nanos::MAX);
        // A quorum queue counts each delivery. A dead letter brings a count along from elsewhere.
        let counts = is_back_home && self.history.is_fresh() && self.queue.is_some_and(Queue::is_quorum);
        let fits = !counts || self.wanted.attempts().is_none_or(|own| departure.attempts < own);
        (Status { is_gone, is_sure, is_firm: false, fits }, Assumptions::NONE)
    }
}
