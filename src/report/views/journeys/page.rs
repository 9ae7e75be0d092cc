//! What the HTML report needs of a journey.

use serde_json::{Value, json};

use super::journey::{Journey, MessageEvent, Start};
use crate::model::{Id, Name, Outcome};
use crate::report::party::Party;
use crate::report::queues::{Fate, Lost};

/// A wide fanout is told from others by its first few clients and queues.
const MOST_NAMED: usize = 8;

/// Who and what a journey involves.
#[derive(Default, PartialEq, Eq, Hash)]
pub(in crate::report) struct Cast {
    pub(in crate::report) parties: Vec<Party>,
    pub(in crate::report) queues: Vec<Name>,
    pub(in crate::report) exchange: Option<Name>,
    pub(in crate::report) outcomes: Vec<Outcome>,
    pub(in crate::report) has_trouble: bool,
}

fn few<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.collect();
    items.sort_unstable();
    items.dedup();
    items.truncate(MOST_NAMED);
    items
}

impl Journey {
    /// Makes a journey of only the publish and its loss.
    pub(in crate::report) fn of_loss(lost: &Lost, payload_bytes: usize) -> Option<Journey> {
        let record = lost.entry.copy.as_deref()?;
        let message = record.message()?;
        let start = Start::Publish(MessageEvent::of(record, message), message.routing.clone());
        let fates = vec![(lost.queue.clone(), Fate::Lost(lost.loss.clone()))];
        Some(Journey { fates, is_selected: true, ..Journey::new(start, record, message, payload_bytes) })
    }

    pub(in crate::report) fn id(&self) -> Id {
        self.events().next().map_or(0, |event| event.id)
    }

    pub(in crate::report) fn cast(&self) -> Cast {
        let queues = self.steps.iter().map(|step| &step.queue).chain(self.fates.iter().map(|(queue, _)| queue));
        Cast {
            parties: few(self.events().map(|event| Party::of(&event.client))),
            queues: few(queues.flatten().cloned()),
            exchange: self.exchange.clone(),
            outcomes: few(self.outcomes()),
            has_trouble: self.has_trouble(),
        }
    }

    /// Gives the JSON of the view, with the fields by which the page selects.
    pub(in crate::report) fn page_json(&self) -> Value {
        let mut json = self.json();
        let vhost = self.events().next().map(|event| &event.client.vhost);
        let complete = |json: &mut Value, event: &MessageEvent| {
            json["protocol"] = event.client.protocol.name().into();
            if Some(&event.client.vhost) != vhost {
                json["vhost"] = json!(event.client.vhost);
            }
            if !event.is_selected {
                json["filtered_out"] = true.into();
            }
        };
        if let Start::Publish(event, routing) = &self.start {
            complete(&mut json["publish"], event);
            if let Some(routing) = routing.as_ref().filter(|routing| !routing.presumed) {
                json["publish"]["queues"] = json!(routing.queues);
            }
        }
        for (place, step) in self.steps.iter().enumerate() {
            let own = &mut json["deliveries"][place];
            complete(own, &step.event);
            own["link"] = step.link.into();
            if let Some(exchange) = &step.other_exchange {
                own["exchange"] = json!(exchange);
            }
            if step.times > 1 {
                own["last_time"] = step.last.rfc3339().into();
            }
        }
        json
    }
}
