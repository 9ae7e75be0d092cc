//! Each publish together with all of its deliveries. A journey is shown if any part of it passes the filters.

mod shown;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use crate::model::{
    Body, Client, Event, Id, Kind, Limits, Link, Message, Name, Nanos, Outcome, Property, Record, Role, Routing,
    SECOND, Stamp, Timestamp, deaths,
};
use crate::report::rows::Awaited;
use crate::report::{Sheet, View};

/// On a live source, a journey is written once it has been quiet for this long, or has waited this long for an outcome.
const QUIET: Nanos = 3 * SECOND;
const PATIENCE: Nanos = 30 * SECOND;
/// A fanout to more consumers than this is only counted.
const MOST_STEPS: usize = 64;

/// Gathers journeys, and lets go of the oldest when it is full.
pub(crate) struct Gathering {
    /// By the id of the publish; by the delivery's own where that is unknown.
    open: BTreeMap<Id, Journey>,
    /// The journey and step of each delivery whose outcome may still come.
    awaited: Awaited<(Id, usize)>,
    weight: usize,
    budget: usize,
    payload_bytes: usize,
}

pub(crate) struct Journey {
    start: Start,
    first: Stamp,
    last: Timestamp,
    exchange: Option<Name>,
    routing_key: Option<Name>,
    message_id: Option<Name>,
    correlation_id: Option<Name>,
    body_size: Option<u64>,
    body: Option<String>,
    steps: Vec<Step>,
    unlisted_steps: u64,
    is_selected: bool,
}

enum Start {
    Publish(Act, Option<Arc<Routing>>),
    /// The publish is not at hand: not captured, one of several, or written in an earlier journey.
    Elsewhere(Link),
}

/// A publish or a delivery.
struct Act {
    id: Id,
    stamp: Stamp,
    client: Arc<Client>,
    outcome: Outcome,
    after: Option<Nanos>,
}

struct Step {
    act: Act,
    queue: Option<Name>,
    latency: Option<Nanos>,
    is_by_order: bool,
    is_redelivery: bool,
    /// The reason and the queue.
    death: Option<(Name, Name)>,
    via: Vec<Role>,
    /// Loops are folded.
    times: u64,
}

impl Step {
    fn of(act: Act, message: &Message, link: &Link) -> Step {
        Step {
            act,
            queue: message.queue.clone(),
            latency: link.publisher().map(|publisher| publisher.latency),
            is_by_order: matches!(link, Link::Order(_)),
            is_redelivery: message.redelivered == Some(true),
            death: deaths(message).next().map(|death| (death.reason().into(), death.queue().into())),
            via: message.crossing.iter().flat_map(|crossing| &crossing.hops).map(|hop| hop.role).collect(),
            times: 1,
        }
    }

    fn repeats(&self, earlier: &Step) -> bool {
        let way = |step: &Step| (step.act.client.connection, step.act.outcome, step.is_redelivery);
        self.act.outcome.is_failure()
            && way(self) == way(earlier)
            && (&self.queue, &self.death) == (&earlier.queue, &earlier.death)
    }
}

impl Journey {
    fn new(start: Start, record: &Record, message: &Message, payload_bytes: usize) -> Journey {
        let property = |wanted| message.properties().text(wanted).map(Name::from);
        let body = (payload_bytes > 0).then(|| {
            let (body, is_cut) = message.body(payload_bytes);
            let more = if is_cut { "..." } else { "" };
            match body {
                Body::Text(text) => format!("{text}{more}"),
                Body::Binary(bytes) => format!("0x{}{more}", const_hex::encode(bytes)),
            }
        });
        Journey {
            start,
            first: record.stamp,
            last: record.stamp.time,
            exchange: message.exchange().map(Name::from),
            routing_key: message.key_or_address().map(Name::from),
            message_id: property(Property::MessageId),
            correlation_id: property(Property::CorrelationId),
            body_size: message.body_size,
            body,
            steps: Vec::new(),
            unlisted_steps: 0,
            is_selected: false,
        }
    }

    fn weight(&self) -> usize {
        2 * size_of::<Journey>() + self.body.as_ref().map_or(0, String::len) + self.steps.len() * 2 * size_of::<Step>()
    }

    fn outcomes(&self) -> impl Iterator<Item = Outcome> {
        let publish = if let Start::Publish(act, _) = &self.start { Some(act) } else { None };
        publish.into_iter().chain(self.steps.iter().map(|step| &step.act)).map(|act| act.outcome)
    }

    pub(crate) fn has_trouble(&self) -> bool {
        self.outcomes().any(|outcome| outcome.is_failure() || outcome == Outcome::Unacked)
            || self.steps.iter().any(|step| step.death.is_some())
    }

    /// Gives the step's place, if it has one of its own.
    fn add(&mut self, step: Step) -> Option<usize> {
        if let Some(earlier) = self.steps.iter_mut().find(|earlier| step.repeats(earlier)) {
            earlier.times += 1;
        } else if self.steps.len() == MOST_STEPS {
            self.unlisted_steps += 1;
        } else {
            self.steps.reserve_exact(1);
            self.steps.push(step);
            return Some(self.steps.len() - 1);
        }
        None
    }
}

impl Gathering {
    pub(crate) fn new(limits: Limits, payload_bytes: usize) -> Gathering {
        let (awaited, budget) = (Awaited::new(limits), limits.journey_bytes());
        Gathering { open: BTreeMap::new(), awaited, weight: 0, budget, payload_bytes }
    }

    pub(crate) fn observe(&mut self, record: &Record, done: &mut impl FnMut(Journey)) {
        match &record.event {
            Event::Message(message) if message.kind != Kind::Return => self.add(record, message),
            Event::Outcome(settled) => {
                let (key, place) =
                    self.awaited.take(settled.of).map_or((settled.of, None), |(key, place)| (key, Some(place)));
                let Some(journey) = self.open.get_mut(&key) else { return };
                let act = match (place, &mut journey.start) {
                    (Some(place), _) => journey.steps.get_mut(place).map(|step| &mut step.act),
                    (None, Start::Publish(act, _)) => Some(act),
                    (None, Start::Elsewhere(_)) => None,
                };
                if let Some(act) = act.filter(|act| act.id == settled.of) {
                    (act.outcome, act.after) = (settled.outcome, settled.after);
                }
            }
            _ => {}
        }
        while self.weight > self.budget
            && let Some((_, oldest)) = self.open.pop_first()
        {
            self.weight -= oldest.weight();
            oldest.is_selected.then(|| done(oldest));
        }
    }

    fn add(&mut self, record: &Record, message: &Message) {
        let Record { id, stamp, client, .. } = record;
        let act = Act {
            id: *id,
            stamp: *stamp,
            client: client.clone(),
            outcome: message.outcome,
            after: message.outcome_after,
        };
        let (key, start, step) = if message.kind == Kind::Publish {
            (*id, Start::Publish(act, message.routing.clone()), None)
        } else {
            let origin = message
                .crossing
                .as_ref()
                .map(|crossing| &crossing.origin)
                .filter(|origin| origin.publisher().is_some());
            let link = origin.unwrap_or(&message.link);
            let key = link.publisher().map_or(*id, |publisher| publisher.id);
            (key, Start::Elsewhere(link.clone()), Some(Step::of(act, message, link)))
        };
        let before = self.open.get(&key).map_or(0, Journey::weight);
        let journey = match (self.open.entry(key), start) {
            (Entry::Occupied(known), start) => {
                let journey = known.into_mut();
                // A publish that was held up in the capture comes after its delivery.
                if matches!(start, Start::Publish(..)) {
                    journey.start = start;
                }
                journey
            }
            (new, start) => new.or_insert(Journey::new(start, record, message, self.payload_bytes)),
        };
        (journey.last, journey.is_selected) = (stamp.time, journey.is_selected || record.selected);
        if let Some(place) = step.and_then(|step| journey.add(step)) {
            self.awaited.note(*id, message, (key, place));
        }
        self.weight += journey.weight() - before;
    }

    /// Lets go of those that `is_over` picks.
    pub(crate) fn release(&mut self, is_over: impl Fn(&Journey) -> bool, done: &mut impl FnMut(Journey)) {
        for (_, journey) in self.open.extract_if(.., |_, journey| is_over(journey)) {
            self.weight -= journey.weight();
            journey.is_selected.then(|| done(journey));
        }
    }
}

pub(crate) struct Journeys {
    gathering: Gathering,
    as_json: bool,
    released_at: Timestamp,
    sheet: Sheet,
}

impl Journeys {
    pub(crate) fn new(gathering: Gathering, as_json: bool) -> Journeys {
        Journeys { gathering, as_json, released_at: Timestamp::default(), sheet: Sheet::default() }
    }
}

fn writer(sheet: &mut Sheet, as_json: bool) -> impl FnMut(Journey) {
    move |journey| if as_json { sheet.rows.push(journey.json()) } else { sheet.text += &journey.text() }
}

impl View for Journeys {
    fn observe(&mut self, record: &Record) {
        self.gathering.observe(record, &mut writer(&mut self.sheet, self.as_json));
    }

    fn take_ready(&mut self, now: Option<Timestamp>) -> Sheet {
        if let Some(now) = now.filter(|now| now.0.abs_diff(self.released_at.0) > SECOND as u64 / 2) {
            self.released_at = now;
            let is_over = |journey: &Journey| {
                now.0 - journey.last.0
                    > if journey.outcomes().any(|own| own == Outcome::Pending) { PATIENCE } else { QUIET }
            };
            self.gathering.release(is_over, &mut writer(&mut self.sheet, self.as_json));
        }
        std::mem::take(&mut self.sheet)
    }

    fn finish(mut self: Box<Self>) -> Sheet {
        self.gathering.release(|_| true, &mut writer(&mut self.sheet, self.as_json));
        self.sheet
    }
}
