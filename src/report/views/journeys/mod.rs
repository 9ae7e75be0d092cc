//! Each publish together with all of its deliveries. A journey is shown if any part of it passes the filters.

mod journey;
mod json;
mod page;
mod text;
mod topic;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

pub(crate) use self::journey::Journey;
pub(in crate::report) use self::journey::link_name;
use self::journey::{MessageEvent, Start, Step};
pub(in crate::report) use self::page::Cast;
pub(in crate::report) use self::text::Words;
pub(crate) use self::topic::Topic;
use super::view::{Scope, View};
use crate::model::{Id, Kind, Limits, Link, Message, Name, Nanos, Outcome, Record, SECOND, Timestamp};
use crate::outcome::Observer;
use crate::report::queues::Queues;
use crate::report::sheet::Sheet;

/// On a live source, a journey is written once it has been quiet for this long.
const QUIET: Nanos = 3 * SECOND;
/// A journey with a pending outcome waits this long instead.
const PATIENCE: Nanos = 30 * SECOND;

/// Gathers journeys, and lets go of the oldest when it is full.
pub(crate) struct OpenJourneys {
    /// The key is the id of the publish, or the delivery's own where that is unknown.
    open: BTreeMap<Id, Box<Journey>>,
    /// The open journeys take about this many bytes.
    weight: usize,
    budget: usize,
    payload_bytes: usize,
}

/// Gives a delivery's link to the publish on the first broker, if it has crossed several and that is known.
pub(in crate::report) fn first_publish(message: &Message) -> &Link {
    let origin = message.crossing.as_ref().map(|crossing| &crossing.origin);
    origin.filter(|origin| origin.publisher().is_some()).unwrap_or(&message.link)
}

fn journey_id(record: &Record, message: &Message) -> Id {
    match first_publish(message).publisher() {
        Some(publisher) if message.kind != Kind::Publish => publisher.id,
        _ => record.id,
    }
}

impl OpenJourneys {
    pub(crate) fn new(limits: Limits, payload_bytes: usize) -> OpenJourneys {
        OpenJourneys { open: BTreeMap::new(), weight: 0, budget: limits.journey_bytes(), payload_bytes }
    }

    pub(crate) fn observe(&mut self, record: &Record) {
        if let Some(message) = record.message().filter(|message| message.kind != Kind::Return) {
            self.add(record, message);
        }
    }

    /// Says whether a journey would lack this part of it: one that is open, or whose publish was held up and is to come.
    pub(in crate::report) fn needs(&self, record: &Record, message: &Message) -> bool {
        let id = journey_id(record, message);
        // Most messages of a busy flow are newer than every journey, which spares a search.
        let is_among_open = self.open.last_key_value().is_some_and(|(&newest, _)| id <= newest);
        id > record.id || (is_among_open && self.open.contains_key(&id))
    }

    /// Lets go of the oldest journeys that are beyond the budget.
    pub(in crate::report) fn make_room(&mut self, account: &Queues, done: &mut impl FnMut(Journey)) {
        while self.weight > self.budget
            && let Some((_, mut oldest)) = self.open.pop_first()
        {
            self.weight -= oldest.weight();
            if oldest.is_selected {
                oldest.learn_fates(account);
                done(*oldest);
            }
        }
    }

    pub(crate) fn conclude(&mut self, record: &Record, message: &Message) {
        if !message.left_early {
            return;
        }
        match self.open.get_mut(&journey_id(record, message)) {
            Some(journey) => {
                journey.is_selected |= record.selected;
                if let Some(event) = journey.event_mut(record.id) {
                    *event = MessageEvent::of(record, message);
                }
            }
            // Its journey was let go before the filter could want it.
            None if record.selected && record.selection_awaits_outcome => self.add(record, message),
            None => {}
        }
    }

    fn add(&mut self, record: &Record, message: &Message) {
        let key = journey_id(record, message);
        let event = MessageEvent::of(record, message);
        let (start, step) = if message.kind == Kind::Publish {
            (Start::Publish(event, message.routing.clone()), None)
        } else {
            let link = first_publish(message);
            (Start::Elsewhere(link.clone()), Some(Step::of(event, message, link)))
        };
        let (journey, before) = match self.open.entry(key) {
            Entry::Occupied(known) => {
                let journey = known.into_mut();
                let before = journey.weight();
                // A publish that was held up in the capture comes after its delivery.
                if matches!(start, Start::Publish(..)) {
                    journey.start = start;
                }
                (journey, before)
            }
            Entry::Vacant(new) => (new.insert(Box::new(Journey::new(start, record, message, self.payload_bytes))), 0),
        };
        journey.last = record.stamp.time;
        journey.is_selected |= record.selected;
        if let Some(mut step) = step {
            step.other_exchange =
                message.exchange().filter(|&own| Some(own) != journey.exchange.as_deref()).map(Name::from);
            journey.add(step);
        }
        self.weight += journey.weight() - before;
    }

    pub(in crate::report) fn newest(&mut self) -> impl Iterator<Item = &mut Journey> {
        self.open.values_mut().rev().map(|journey| &mut **journey)
    }

    /// Lets go of the journeys that `is_over` picks.
    pub(in crate::report) fn release(
        &mut self,
        is_over: impl Fn(&Journey) -> bool,
        account: &Queues,
        done: &mut impl FnMut(Journey),
    ) {
        let mut staying = Vec::new();
        for (id, mut journey) in std::mem::take(&mut self.open) {
            if !is_over(&journey) {
                staying.push((id, journey));
                continue;
            }
            self.weight -= journey.weight();
            if journey.is_selected {
                journey.learn_fates(account);
                done(*journey);
            }
        }
        self.open = staying.into_iter().collect();
        debug_assert_eq!(self.weight == 0, self.open.is_empty(), "the weight is that of the open journeys");
    }
}

pub(crate) struct Journeys {
    journeys: OpenJourneys,
    released_at: Timestamp,
    writer: Writer,
}

struct Writer {
    as_json: bool,
    words: Words,
    sheet: Sheet,
}

impl Journeys {
    pub(crate) fn new(journeys: OpenJourneys, as_json: bool) -> Journeys {
        let writer = Writer { as_json, words: Words::default(), sheet: Sheet::default() };
        Journeys { journeys, released_at: Timestamp::default(), writer }
    }
}

impl Writer {
    fn write(&mut self, journey: &Journey) {
        if self.as_json {
            self.sheet.rows.push(journey.json());
        } else {
            journey.push_text(&mut self.words, &mut self.sheet.text);
        }
    }
}

impl Observer for Journeys {
    fn observe(&mut self, record: &Record) {
        self.journeys.observe(record);
    }

    fn conclude(&mut self, record: &Record, message: &Message) {
        self.journeys.conclude(record, message);
    }
}

impl View for Journeys {
    fn make_room(&mut self, account: &Queues) {
        self.journeys.make_room(account, &mut |journey| self.writer.write(&journey));
    }

    fn take_ready(&mut self, now: Option<Timestamp>, scope: &Scope<'_>) -> Sheet {
        if let Some(now) = now.filter(|now| now.0.abs_diff(self.released_at.0) > SECOND as u64 / 2) {
            self.released_at = now;
            let is_over = |journey: &Journey| {
                let is_pending = journey.outcomes().any(|own| own == Outcome::Pending);
                let wait = if is_pending { PATIENCE } else { QUIET };
                now.0 - journey.last.0 > wait
            };
            self.journeys.release(is_over, scope.queues, &mut |journey| self.writer.write(&journey));
        }
        std::mem::take(&mut self.writer.sheet)
    }

    fn finish(mut self: Box<Self>, scope: &Scope<'_>) -> Sheet {
        self.journeys.release(|_| true, scope.queues, &mut |journey| self.writer.write(&journey));
        self.writer.sheet
    }
}
