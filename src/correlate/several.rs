//! Links a delivery that has twins: by their order where that can be followed, and else to all of them.

use super::basis::Basis;
use super::choice::{Choice, Chosen};
use super::evidence::Evidence;
use super::history::{History, Reason};
use super::line::Turn;
use super::listing::Listing;
use super::order::Offers;
use super::publish::Publishes;
use super::rivals::Rivals;
use super::suspects::Suspects;
use super::timing::SERVING;
use super::twins::Twins;
use super::wanted::Classes;
use crate::model::{Assumptions, Link, Moment, Outlet, Publisher};
use crate::topology::Overflow;

/// With these there is reason to expect other twins, so the order names nobody.
const STRANGERS: [Assumptions; 2] = [Assumptions::NO_LOST_PUBLISH, Assumptions::NO_UNREAD_CLIENT];

impl Choice<'_> {
    pub(super) fn link_to_twin(&mut self, twins: &mut Twins, publishes: &mut Publishes) -> Chosen {
        let rivals = self.rivals(twins);
        let classes = self.wanted.classes(twins);
        let only = Listing { wanted: &self.wanted, classes: &classes, twins, publishes }.only();
        if let Some(serial) = only.filter(|_| self.wanted.is_fresh()) {
            let chosen = self.link_to_sole(serial, publishes);
            if let Some(publish) = publishes.get(serial).filter(|publish| publish.is_untracked) {
                twins.lose_track(publish.earliest);
            }
            return chosen;
        }
        let by_order = match self.history.filter(|history| self.can_follow(history, &classes, twins)) {
            Some(history) => self.by_order(history, rivals, &classes, twins, publishes),
            None => None,
        };
        let link = by_order.unwrap_or_else(|| self.by_listing(&classes, twins, publishes));
        let Some(serial) = only else { return Chosen { link, sole: None } };
        let mut chosen = self.link_to_sole(serial, publishes);
        if let (Link::Unique(Publisher { assumes, .. }), Link::Order(followed), false) =
            (&mut chosen.link, &link, self.wanted.message.marks.has_id)
        {
            *assumes = followed.assumes.without(Assumptions::NO_POLICY | Assumptions::NO_UNSEEN_BINDING);
        }
        chosen
    }

    fn rivals(&self, twins: &mut Twins) -> Rivals {
        let leaving = self.origin.leaving;
        let alone = Rivals { earlier: 0, later: 0, horizon: leaving.earliest };
        match twins.traffic.get_mut(&self.origin.home) {
            _ if self.wanted.message.marks.from_stream => alone,
            Some(traffic) if self.is_announced => traffic.rivals(self.id, leaving, self.blur),
            // Its twins were seen after it, as they are in another file or were held up.
            _ => Rivals { earlier: usize::from(u16::MAX), later: usize::from(u16::MAX), ..alone },
        }
    }

    fn can_follow(&self, history: &History, classes: &Classes, twins: &mut Twins) -> bool {
        let wanted = &self.wanted;
        // Nothing is given back to a stream.
        let has_one_protocol = wanted.message.marks.from_stream
            || *twins.delivered_by.get_or_insert(wanted.shape.protocol) == wanted.shape.protocol;
        if !has_one_protocol {
            twins.lose_track(wanted.now);
        }
        // A client that publishes a dead letter again hands its deaths on, and the broker counts on from there or not.
        let has_own_deaths = wanted.shape.has_died && classes.shapes.iter().any(|shape| shape.has_died);
        // A limit of 0 can be reached by a delivery that never got to the wire.
        let may_have_died_unseen = history.refusal.is_some_and(|death| {
            death.reason == Reason::DeliveryLimit && self.vhost.queues[death.queue].delivery_limit == Some(0)
        });
        let is_trusted = self.contents.refuted_at.is_none_or(|at| Some(at) < self.gone_before(wanted.shape.priority()));
        (wanted.is_fresh()
            || (self.origin.queue.is_some() && has_one_protocol && !has_own_deaths && !may_have_died_unseen))
            && !wanted.has_crossed
            && !classes.has_more
            && (wanted.basis == Basis::Fingerprint
                || classes.shapes.windows(2).all(|pair| pair[0].priority() == pair[1].priority()))
            && is_trusted
    }

    /// Gives the last moment at which a delivery on the other basis may have come from the queue.
    fn taken_otherwise(&self) -> Option<Moment> {
        let other = self.wanted.basis.other() as usize;
        let is_shared = self.wanted.message.marks.outlet == Outlet::Queue;
        self.contents.read_by[other].max(self.unseen.read_anywhere[other].filter(|_| is_shared))
    }

    /// Gives the moment until which any twin may have left the queue unseen.
    fn doubt(&mut self, history: &History, twins: &Twins) -> Option<Moment> {
        let until = self.wanted.until;
        let Some(queue) = self.origin.queue.map(|queue| &self.vhost.queues[queue]) else { return Some(Moment::NEVER) };
        let taken_otherwise = self.taken_otherwise();
        let contents = &mut *self.contents;
        let has_stalled_reader =
            contents.readers.iter().any(|&(channel, _)| self.unseen.is_stalled(channel >> 16, until));
        // Only publishes are counted towards a length limit.
        let fills_unseen =
            queue.head_limit.is_some() && (contents.is_fed_unseen || self.vhost.may_get_dead_letters(&queue.name));
        let may_be_refused = !history.is_fresh() && (queue.overflow != Overflow::Never || twins.has_copies);
        if queue.leaks || contents.is_leaking || has_stalled_reader || fills_unseen || may_be_refused {
            return Some(Moment::NEVER);
        }
        let mut doubt = contents
            .doubt
            .at(until)
            .max(self.unseen.doubt.at(until))
            .max(twins.doubted_until)
            .max(self.unseen.unread_until)
            .max(self.run.map_or(taken_otherwise, |run| run.doubt));
        if queue.head_limit.is_some() {
            doubt = doubt.max(self.unseen.unrouted_until);
        }
        if !history.is_fresh() {
            let rebound = queue.rebindings.end().max(self.vhost.rebindings.end()).max(self.unseen.rebindings.end());
            doubt = doubt.max(self.passage.doubt).max(rebound);
        }
        doubt
    }

    /// Gives `None` if the lines hold nothing that the delivery can be.
    fn by_order(
        &mut self,
        history: &History,
        rivals: Rivals,
        classes: &Classes,
        twins: &mut Twins,
        publishes: &mut Publishes,
    ) -> Option<Link> {
        let priority = self.priority(classes);
        let doubt = self.doubt(history, twins);
        let mut evidence = Evidence {
            wanted: &self.wanted,
            history,
            passage: self.passage,
            vhost: self.vhost,
            queue: self.origin.queue.map(|queue| &self.vhost.queues[queue]),
            contents: self.contents,
            unseen: self.unseen,
            horizon: rivals.horizon,
            consumer: (rivals.later == 0).then_some(self.origin.leaving.consumer),
            doubt,
            passed_before: self.run.and_then(|run| run.gone),
            blur: self.blur,
        };
        let turn = Turn {
            until: self.wanted.until,
            earlier_rivals: rivals.earlier,
            later_rivals: rivals.later,
            has_other_lines: classes.shapes.len() > 1,
        };
        let mut offers = Offers::gather(&evidence, turn, &classes.shapes, twins, publishes);
        let is_leaking = offers.is_refuted();
        if is_leaking {
            evidence.doubt = Some(Moment::NEVER);
            offers = Offers::gather(&evidence, turn, &classes.shapes, twins, publishes);
        }

        let mut suspects = Suspects::new(self.wanted.now);
        offers.name(twins, publishes, &mut suspects);
        suspects.assume(self.run.map_or(Assumptions::NONE, |run| run.assumes));
        let has_untracked =
            self.add_untracked(&evidence, Listing { wanted: &self.wanted, classes, twins, publishes }, &mut suspects);
        if offers.is_empty() && !has_untracked && !offers.is_incomplete() {
            self.refute(priority);
            return None;
        }
        let has_strangers = self.add_strangers(priority, &mut suspects);
        let link = suspects.verdict(Link::Order);
        let has_others = has_untracked || has_strangers || offers.is_incomplete();
        // All that a counted backlog holds is older than the count, unless it has shrunk unseen.
        let is_whole = |counted_at: &Moment| {
            doubt < Some(*counted_at)
                && !self.vhost.has_priorities
                && evidence.queue.is_some_and(|queue| !queue.drops_messages())
        };
        offers.take(&evidence, link.assumes(), has_others, self.counted_at.filter(is_whole), twins, publishes);

        self.contents.is_leaking |= is_leaking;
        if self.origin.may_be_any_queue {
            twins.doubted_until = twins.doubted_until.max(Some(self.wanted.until));
        }
        // In one queue a policy could only make it a later one.
        let harmless = Assumptions::NO_POLICY.when(history.is_fresh());
        if !has_others
            && link.assumes().without(harmless).is_empty()
            && let Some(earliest) = offers.earliest()
        {
            self.overtake(priority, earliest);
        }
        Some(link)
    }

    /// Gives the priority as it was published, since a broker writes that of AMQP 1.0 anew.
    fn priority(&self, classes: &Classes) -> u16 {
        match &classes.shapes[..] {
            [only] => only.priority(),
            [first, ..]
                if self.wanted.basis == Basis::Body
                    && classes.shapes.iter().all(|own| own.priority() == first.priority()) =>
            {
                first.priority()
            }
            _ => self.wanted.shape.priority(),
        }
    }

    /// Adds the twins that may have come back, or been rejected, without being among the departures.
    fn add_untracked(&self, evidence: &Evidence<'_>, listing: Listing<'_>, suspects: &mut Suspects) -> bool {
        if self.wanted.is_fresh() || self.wanted.message.marks.from_stream {
            return false;
        }
        let may_be_elsewhere =
            self.wanted.shape.has_died || self.origin.may_be_any_queue || self.taken_otherwise().is_some();
        let given_back = self.unseen.given_back[self.wanted.basis.other() as usize].filter(|_| may_be_elsewhere);
        if let Some(until) = listing.twins.untracked_until.max(self.unseen.untracked_until).max(given_back)
            && listing.add(Moment::EARLIEST..=until, |_| true, suspects)
        {
            self.add_handed_over(evidence, &listing, suspects);
            return true;
        }
        self.add_handed_over(evidence, &listing, suspects)
    }

    /// A message that was on its way to a consumer when that ended comes back flagged, with no delivery on the wire.
    fn add_handed_over(&self, evidence: &Evidence<'_>, listing: &Listing<'_>, suspects: &mut Suspects) -> bool {
        let gone_before = evidence.gone_before(self.wanted.shape.priority()).unwrap_or(Moment::EARLIEST);
        let Some((from, to)) = self.contents.handovers.span_since(gone_before - SERVING) else { return false };
        // A dead letter entered the queue at an unknown time after its publish.
        let from = if evidence.history.is_fresh() { from } else { Moment::EARLIEST };
        let stop = evidence.history.stop;
        self.wanted.is_redelivered()
            && listing.add(
                from..=to,
                |publish| !publish.taken.is_from(stop) || !publish.taken.assumes.is_empty(),
                suspects,
            )
    }

    /// Adds the twins that the capture does not show: as a candidate where there are signs of them, and else as an
    /// assumption. Says whether there are signs.
    fn add_strangers(&self, priority: u16, suspects: &mut Suspects) -> bool {
        let assumes = self.unseen_sources(priority);
        let has_backlog =
            self.counted_at.is_some() || (self.contents.has_shown_backlog && self.gone_before(priority).is_none());
        let has_signs = has_backlog
            || self.contents.is_fed_unseen
            || self.may_have_crossed
            || STRANGERS.iter().any(|&one| assumes.has_any(one));
        suspects.assume(assumes);
        if has_signs {
            suspects.add_stranger();
        }
        has_signs
    }

    /// The queue has delivered a twin that it should not have held.
    fn refute(&mut self, priority: u16) {
        if !self.wanted.is_fresh() {
            return;
        }
        self.contents.refuted_at = Some(self.wanted.now);
        self.note_stranger(priority);
    }

    fn by_listing(&mut self, classes: &Classes, twins: &mut Twins, publishes: &Publishes) -> Link {
        let mut suspects = Suspects::new(self.wanted.now);
        Listing { wanted: &self.wanted, classes, twins, publishes }.add_all(&mut suspects);
        if !self.wanted.has_crossed {
            self.add_strangers(self.priority(classes), &mut suspects);
            // Whichever it was, no line has seen it leave.
            if let Some(run) = &mut self.run {
                run.doubt = run.doubt.max(Some(self.wanted.until));
            } else if !self.wanted.message.marks.from_stream {
                twins.doubted_until = twins.doubted_until.max(Some(self.wanted.until));
            }
        }
        suspects.verdict(Link::Unique)
    }
}
