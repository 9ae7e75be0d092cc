//! Chooses among twins by the order in which their queue took and gave them.
//!
//! A delivery has one or more sources: the publishes of each class that fits it, and the twins that consumers gave
//! back or rejected on its way. Each source is a line, which says who can be next. `line.rs` has an example.

use smallvec::SmallVec;

use super::evidence::Evidence;
use super::feed::Reader;
use super::history::Reason;
use super::line::{Entry, Pick, Status, Turn};
use super::publish::{Publishes, Shape};
use super::suspects::Suspects;
use super::timing::PLACING;
use super::twins::{Exit, Twins};
use crate::model::{Assumptions, Moment};

#[derive(Clone, Copy)]
enum Source {
    Publishes(Shape),
    Departures(Exit),
}

/// Who can be next from one source.
struct Offer {
    source: Source,
    pick: Pick,
    assumes: Assumptions,
    /// The line lacks messages for which there was no room, and which may still be there.
    is_incomplete: bool,
}

/// Who can be next from each of a delivery's sources.
pub(super) struct Offers {
    offers: SmallVec<[Offer; 1]>,
    turn: Turn,
}

/// What a line's entries rested on, and which of them could no longer be looked up.
#[derive(Default)]
struct Notes {
    assumes: Assumptions,
    assumed_until: Option<Moment>,
    forgotten_until: Option<Moment>,
}

impl Notes {
    /// Notes the status of an entry that had reached the queue by then. There is none if it is forgotten.
    fn note(&mut self, judged: Option<(Status, Assumptions)>, arrived_by: Moment) -> Status {
        let Some((status, assumes)) = judged else {
            self.forgotten_until = self.forgotten_until.max(Some(arrived_by));
            return Status { is_gone: true, ..Status::default() };
        };
        if !assumes.is_empty() {
            self.assumes |= assumes;
            self.assumed_until = self.assumed_until.max(Some(arrived_by));
        }
        status
    }

    fn into_offer(
        self,
        source: Source,
        pick: Pick,
        reader: &mut Reader,
        gone_before: Option<Moment>,
        evidence: &Evidence<'_>,
    ) -> Offer {
        let gone_before = gone_before.unwrap_or(Moment::EARLIEST);
        if let Some(until) = self.assumed_until {
            reader.assume(self.assumes, until);
        }
        reader.incomplete_until = reader.incomplete_until.max(self.forgotten_until);
        // Only a policy that is not known could have taken a sure message away.
        let no_policy = Assumptions::NO_POLICY.when(pick.rests_on_sure && !evidence.vhost.knows_policies);
        let is_incomplete = reader.incomplete_until.is_some_and(|until| evidence.arrived_by(until) >= gone_before);
        Offer { source, pick, assumes: reader.assumptions(gone_before) | no_policy, is_incomplete }
    }
}

fn sources(evidence: &Evidence<'_>, shapes: &[Shape]) -> SmallVec<[Source; 2]> {
    let Evidence { wanted, history, .. } = evidence;
    let departures = |stop, is_rejection| Source::Departures(Exit { stop, likeness: wanted.likeness(), is_rejection });
    let mut sources = SmallVec::new();
    if wanted.is_redelivered() && !wanted.message.marks.from_stream {
        sources.push(departures(history.stop, false));
        // A dead letter from a quorum queue can arrive with the flag set. Any other has been here before.
        if history.is_fresh() {
            return sources;
        }
    }
    match history.refusal {
        Some(refusal) => sources.push(departures(refusal.stop, refusal.reason == Reason::Rejected)),
        None => sources.extend(shapes.iter().copied().map(Source::Publishes)),
    }
    sources.extend(history.passed.iter().map(|death| departures(death.stop, false)));
    sources
}

fn offer_of_publishes(
    evidence: &Evidence<'_>,
    turn: &Turn,
    shape: Shape,
    twins: &mut Twins,
    publishes: &Publishes,
) -> Option<Offer> {
    let class = twins.classes.get_mut(&shape)?;
    let is_uneven = class.is_uneven;
    class.catch_up(publishes);
    let placing = class.placing();
    let gone_before = evidence.gone_before(shape.priority());
    let is_past = |&serial: &u64| {
        let placed_by = publishes
            .get(serial)
            .map(|publish| evidence.unseen.placed_by(publish.seen, publish.seen + placing(serial)));
        placed_by.is_some_and(|placed_by| Some(evidence.arrived_by(placed_by)) < gone_before)
    };
    twins.bytes -= class.feed.weight_of_lines();
    let offer = class.feed.read(evidence.history.stop, turn.until, is_past, |reader, items| {
        let is_due = |&serial: &u64| publishes.get(serial).is_none_or(|publish| publish.seen <= turn.until);
        while let Some((item, &serial)) = reader.next(&items, is_due) {
            if let Some(publish) = publishes.get(serial) {
                reader.line.add(evidence.entry_of_publish(item, publish));
            }
        }
        let mut notes = Notes::default();
        let pick = reader.line.pick(turn, |entry| {
            match items.get(entry.item).and_then(|&serial| Some((serial, publishes.get(serial)?))) {
                Some((serial, publish)) => notes.note(
                    Some(evidence.status_of_publish(serial, publish, is_uneven)),
                    evidence.arrived_by(evidence.placed_by(publish)),
                ),
                None => notes.note(None, entry.earliest + placing(publishes.first())),
            }
        });
        notes.into_offer(Source::Publishes(shape), pick, reader, gone_before, evidence)
    });
    twins.bytes += class.feed.weight_of_lines();
    Some(offer)
}

fn offer_of_departures(evidence: &Evidence<'_>, turn: &Turn, exit: Exit, twins: &mut Twins) -> Option<Offer> {
    let feed = twins.departures.get_mut(&exit)?;
    let gone_before = evidence.gone_before(evidence.wanted.shape.priority());
    twins.bytes -= feed.weight_of_lines();
    let offer = feed.read(
        evidence.history.stop,
        turn.until,
        |_| false,
        |reader, items| {
            while let Some((item, departure)) = reader.next(&items, |_| true) {
                reader.line.add(evidence.entry_of_departure(item, departure, exit));
            }
            let mut notes = Notes::default();
            let pick = reader.line.pick(turn, |entry| match items.get(entry.item) {
                Some(departure) => notes
                    .note(Some(evidence.status_of_departure(departure, exit)), evidence.arrived_by(departure.latest)),
                // The feed drops those that can go nowhere else without a word, and says until when it dropped others.
                None if items.dropped_until < Some(entry.earliest) => Status { is_gone: true, ..Status::default() },
                None => notes.note(None, items.dropped_until.unwrap_or(Moment::NEVER)),
            });
            notes.into_offer(Source::Departures(exit), pick, reader, gone_before, evidence)
        },
    );
    twins.bytes += feed.weight_of_lines();
    Some(offer)
}

impl Offers {
    pub(super) fn gather(
        evidence: &Evidence<'_>,
        turn: Turn,
        shapes: &[Shape],
        twins: &mut Twins,
        publishes: &Publishes,
    ) -> Offers {
        let offer = |source| match source {
            Source::Publishes(shape) => offer_of_publishes(evidence, &turn, shape, twins, publishes),
            Source::Departures(exit) => offer_of_departures(evidence, &turn, exit, twins),
        };
        let mut offers = Offers { offers: sources(evidence, shapes).into_iter().filter_map(offer).collect(), turn };
        if turn.has_other_lines && evidence.history.is_fresh() {
            offers.compare_classes(evidence);
        }
        offers
    }

    /// Messages of one priority keep their order, even if they came by other routes or protocols.
    fn compare_classes(&mut self, evidence: &Evidence<'_>) {
        let priority =
            |offer: &Offer| if let Source::Publishes(shape) = offer.source { Some(shape.priority()) } else { None };
        for ahead in 0..self.offers.len() {
            let firm = std::mem::take(&mut self.offers[ahead].pick.firm);
            let (passable, own) = (self.offers[ahead].pick.passable, priority(&self.offers[ahead]));
            if firm.len() <= passable {
                continue;
            }
            for (_, offer) in
                self.offers.iter_mut().enumerate().filter(|(place, offer)| *place != ahead && priority(offer) == own)
            {
                if offer.pick.stand_behind(&firm, passable) {
                    offer.assumes |= Assumptions::NO_POLICY.when(!evidence.vhost.knows_policies);
                }
            }
        }
    }

    /// Says whether a twin that was taken for sure has left without a delivery.
    pub(super) fn is_refuted(&self) -> bool {
        self.offers.iter().any(|offer| offer.pick.is_refuted)
    }

    fn open(&self) -> impl Iterator<Item = &Offer> {
        self.offers.iter().filter(|offer| !offer.pick.candidates.is_empty() || offer.pick.has_more)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open().next().is_none()
    }

    pub(super) fn is_incomplete(&self) -> bool {
        self.offers.iter().any(|offer| offer.is_incomplete)
    }

    /// Gives the moment before which none of the candidates set out.
    pub(super) fn earliest(&self) -> Option<Moment> {
        let earliest = |offer: &Offer| match offer.pick.candidates.first() {
            Some((_, entry)) => entry.earliest,
            None => Moment::EARLIEST,
        };
        self.open().map(earliest).min()
    }

    pub(super) fn name(&self, twins: &Twins, publishes: &Publishes, suspects: &mut Suspects) {
        for Offer { source, pick, assumes, is_incomplete } in &self.offers {
            suspects.assume(*assumes);
            let items = pick.candidates.iter().map(|(_, entry)| entry.item);
            match source {
                Source::Publishes(shape) => {
                    let class = &twins.classes[shape];
                    for publish in items.filter_map(|item| publishes.get(*class.feed.get(item)?)) {
                        suspects.add(publish);
                    }
                    if pick.has_more {
                        suspects.add_rest_of(class);
                    }
                }
                Source::Departures(exit) => {
                    for departure in items.filter_map(|item| twins.departures[exit].get(item)) {
                        suspects.add_past(&departure.past);
                    }
                    if pick.has_more {
                        suspects.add_rest();
                    }
                }
            }
            if *is_incomplete {
                suspects.add_rest();
            }
        }
    }

    /// Tells the lines that the delivery has left, on these assumptions. With `has_others` it may be none of the
    /// candidates. If `sent_by` is given, it is none that was sent later.
    pub(super) fn take(
        &self,
        evidence: &Evidence<'_>,
        assumes: Assumptions,
        has_others: bool,
        sent_by: Option<Moment>,
        twins: &mut Twins,
        publishes: &mut Publishes,
    ) {
        let stop = evidence.history.stop;
        let is_only_source = !has_others && self.open().count() == 1;
        let turn = Turn { until: sent_by.unwrap_or(self.turn.until), ..self.turn };
        for Offer { source, pick, .. } in self.open() {
            let chosen = match pick.candidates[..] {
                [(place, entry)] if is_only_source && !pick.has_more => Some((place, entry)),
                _ => None,
            };
            // A wrong assumption would leave any of the candidates in the queue.
            let latest = |(_, entry): &(usize, Entry)| entry.latest;
            let candidates_by = if pick.has_more { None } else { pick.candidates.iter().map(latest).max() };
            let tell = |reader: &mut Reader| {
                match chosen {
                    Some((place, _)) => reader.line.take(place),
                    None => reader.line.take_any(&turn, is_only_source),
                }
                let latest = candidates_by.filter(|&latest| latest != Moment::NEVER).unwrap_or(turn.until + PLACING);
                reader.assume(assumes.when(is_only_source), evidence.arrived_by(latest));
            };
            let item = chosen.map(|(_, entry)| entry.item);
            let (shrunk, taken) = match source {
                Source::Publishes(shape) => {
                    let Some(class) = twins.classes.get_mut(shape) else { continue };
                    let publish = item.and_then(|item| publishes.get_mut(*class.feed.get(item)?));
                    (class.feed.shorten(stop, tell), publish.map(|publish| &mut publish.taken))
                }
                Source::Departures(exit) => {
                    let Some(feed) = twins.departures.get_mut(exit) else { continue };
                    (
                        feed.shorten(stop, tell),
                        item.and_then(|item| feed.get_mut(item)).map(|departure| &mut departure.taken),
                    )
                }
            };
            if let Some(taken) = taken {
                taken.add(stop, assumes);
            }
            twins.bytes -= shrunk;
        }
    }
}
