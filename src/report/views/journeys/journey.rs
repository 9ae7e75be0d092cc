//! One publish, and the steps that its message took from there.

use std::sync::Arc;

use crate::model::{
    Assumptions, Body, Client, Id, Link, Message, Name, Nanos, Outcome, Property, Record, Role, Routing, Stamp,
    Timestamp, deaths,
};
use crate::report::queues::{Fate, Queues};

/// A fanout to more consumers than this is only counted.
pub(super) const MOST_STEPS: usize = 64;

pub(crate) struct Journey {
    pub(super) start: Start,
    pub(super) first: Stamp,
    pub(super) last: Timestamp,
    pub(super) exchange: Option<Name>,
    pub(super) routing_key: Option<Name>,
    pub(super) message_id: Option<Name>,
    pub(super) correlation_id: Option<Name>,
    pub(super) body_size: Option<u64>,
    pub(super) body: Option<String>,
    pub(super) steps: Vec<Step>,
    pub(super) unlisted_steps: u64,
    pub(super) is_selected: bool,
    pub(super) vhost_id: u32,
    /// This has become of the message in the queues that did not deliver it. A publish that reached none has no queue.
    pub(super) fates: Vec<(Option<Name>, Fate)>,
}

pub(super) enum Start {
    Publish(MessageEvent, Option<Arc<Routing>>),
    /// The publish is not at hand: not captured, one of several, or written in an earlier journey.
    Elsewhere(Link),
}

/// A publish or a delivery.
pub(super) struct MessageEvent {
    pub(super) id: Id,
    pub(super) stamp: Stamp,
    pub(super) client: Arc<Client>,
    pub(super) outcome: Outcome,
    pub(super) after: Option<Nanos>,
    pub(super) is_inferred: bool,
    pub(super) is_still_open: bool,
    pub(super) reason: Option<Name>,
    pub(super) is_selected: bool,
}

impl MessageEvent {
    pub(super) fn of(record: &Record, message: &Message) -> MessageEvent {
        MessageEvent {
            id: record.id,
            stamp: record.stamp,
            client: record.client.clone(),
            outcome: message.outcome,
            after: message.outcome_after,
            is_inferred: message.outcome_inferred,
            is_still_open: message.is_still_open,
            reason: message.reason.clone(),
            is_selected: record.selected,
        }
    }
}

pub(super) struct Step {
    pub(super) event: MessageEvent,
    pub(super) queue: Option<Name>,
    pub(super) latency: Option<Nanos>,
    pub(super) is_by_order: bool,
    pub(super) assumes: Assumptions,
    pub(super) is_redelivery: bool,
    /// The message was dead-lettered for this reason, in this queue.
    pub(super) death: Option<(Name, Name)>,
    /// If this delivery is given back, its queue's delivery limit sends it this way.
    pub(super) past_limit: Option<Arc<Routing>>,
    pub(super) via: Vec<Role>,
    /// The step was repeated this often, as a loop is folded into one step.
    pub(super) times: u64,
    /// The last of those times was then.
    pub(super) last: Timestamp,
    pub(super) link: &'static str,
    /// The delivery names this exchange in place of the journey's, as a dead letter does.
    pub(super) other_exchange: Option<Name>,
}

/// Says in a word how sure it is whose publish a delivery is.
pub(in crate::report) fn link_name(link: &Link) -> &'static str {
    match link {
        Link::Missing(reason) => reason.name(),
        Link::Ambiguous(_) => "ambiguous",
        _ if !link.assumes().is_empty() => "assumed",
        Link::Order(_) => "order",
        Link::Unique(_) => "unique",
    }
}

impl Step {
    pub(super) fn of(event: MessageEvent, message: &Message, link: &Link) -> Step {
        Step {
            latency: link.publisher().and_then(|publisher| event.stamp.measured(publisher.latency)),
            last: event.stamp.time,
            link: link_name(&message.link),
            other_exchange: None,
            event,
            queue: message.queue.clone(),
            is_by_order: matches!(link, Link::Order(_)),
            assumes: link.assumes(),
            is_redelivery: message.redelivered == Some(true),
            death: deaths(message).next().map(|death| (death.reason().into(), death.queue().into())),
            via: message.crossing.iter().flat_map(|crossing| &crossing.hops).map(|hop| hop.role).collect(),
            past_limit: message.routing.clone(),
            times: 1,
        }
    }

    pub(super) fn repeats(&self, earlier: &Step) -> bool {
        let way = |step: &Step| (step.event.client.connection, step.event.outcome, step.is_redelivery);
        self.event.outcome.is_failure()
            && way(self) == way(earlier)
            && (&self.queue, &self.death) == (&earlier.queue, &earlier.death)
    }
}

impl Journey {
    pub(super) fn new(start: Start, record: &Record, message: &Message, payload_bytes: usize) -> Journey {
        let property = |wanted| message.properties().text(wanted).map(Name::from);
        let body = (payload_bytes > 0).then(|| {
            let (body, is_cut) = message.body(payload_bytes);
            let more = if is_cut { "..." } else { "" };
            match body {
                Body::Text(text) => [text, more].concat(),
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
            vhost_id: record.vhost_id,
            fates: Vec::new(),
        }
    }

    /// Asks the account of queues about those that were not seen to deliver the message.
    pub(in crate::report) fn learn_fates(&mut self, account: &Queues) {
        let Start::Publish(event, routing) = &self.start else { return };
        let queues = routing.as_ref().map_or(&[][..], |routing| &routing.queues);
        let is_silent = |queue: &&Name| self.steps.iter().all(|step| step.queue.as_ref() != Some(queue));
        let silent =
            queues.iter().take(MOST_STEPS).filter(is_silent).map(Some).chain(queues.is_empty().then_some(None));
        self.fates =
            silent.filter_map(|queue| Some((queue.cloned(), account.fate(self.vhost_id, queue, event.id)?))).collect();
    }

    /// Returns the queues that the message is known to have reached, and that were not seen to deliver it.
    pub(super) fn silent_queues(&self) -> Vec<String> {
        let Start::Publish(event, Some(routing)) = &self.start else { return Vec::new() };
        let has_left = |queue| {
            self.steps.iter().any(|step| {
                step.queue.as_ref() == Some(queue) || step.death.as_ref().is_some_and(|own| own.1 == *queue)
            })
        };
        let is_relevant = !event.outcome.is_failure() && self.unlisted_steps == 0 && !routing.presumed;
        routing.queues.iter().filter(|queue| is_relevant && !has_left(queue)).map(ToString::to_string).collect()
    }

    /// Gives the steps that the delivery limit has ended, with the way that it sent them, unless a later step shows that.
    pub(super) fn ends_by_limit(&self) -> impl Iterator<Item = (&Step, &Routing)> {
        let is_given_back = |step: &&Step| {
            matches!(step.event.outcome, Outcome::Requeued | Outcome::Unacked) && !step.event.is_still_open
        };
        let has_gone_on = |step: &Step| {
            self.steps.iter().any(|other| {
                other.death.as_ref().map(|death| &death.1) == step.queue.as_ref()
                    || (other.queue == step.queue && other.event.outcome == Outcome::Acked)
            })
        };
        self.steps
            .iter()
            .filter(is_given_back)
            .filter(move |step| !has_gone_on(step))
            .filter_map(|step| Some((step, step.past_limit.as_deref()?)))
    }

    /// Finds the publish or the step that has this record.
    pub(super) fn event_mut(&mut self, id: Id) -> Option<&mut MessageEvent> {
        match &mut self.start {
            Start::Publish(event, _) if event.id == id => Some(event),
            _ => self.steps.iter_mut().map(|step| &mut step.event).rfind(|event| event.id == id),
        }
    }

    pub(super) fn weight(&self) -> usize {
        2 * size_of::<Journey>() + self.body.as_ref().map_or(0, String::len) + self.steps.len() * 2 * size_of::<Step>()
    }

    pub(super) fn events(&self) -> impl Iterator<Item = &MessageEvent> {
        let publish = if let Start::Publish(event, _) = &self.start { Some(event) } else { None };
        publish.into_iter().chain(self.steps.iter().map(|step| &step.event))
    }

    pub(super) fn outcomes(&self) -> impl Iterator<Item = Outcome> {
        self.events().map(|event| event.outcome)
    }

    pub(crate) fn has_trouble(&self) -> bool {
        self.events()
            .any(|event| event.outcome.is_failure() || (event.outcome == Outcome::Unacked && !event.is_still_open))
            || self.steps.iter().any(|step| step.death.is_some())
            || self.fates.iter().any(|(_, fate)| matches!(fate, Fate::Lost(_)))
    }

    pub(super) fn add(&mut self, step: Step) {
        if let Some(earlier) = self.steps.iter_mut().find(|earlier| step.repeats(earlier)) {
            earlier.times += 1;
            earlier.last = step.last;
            earlier.past_limit = earlier.past_limit.take().or(step.past_limit);
            earlier.assumes |= step.assumes;
        } else if self.steps.len() == MOST_STEPS {
            // The last step tells how a loop has ended.
            self.unlisted_steps += std::mem::replace(&mut self.steps[MOST_STEPS - 1], step).times;
        } else {
            self.steps.reserve_exact(1);
            self.steps.push(step);
        }
    }
}
