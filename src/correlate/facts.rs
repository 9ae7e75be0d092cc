//! Tells the reports what the model of the broker knows of queues.

use crate::model::{Event, QueueFacts, Record};
use crate::topology::{Overflow, Queue, Vhost};

fn facts(queue: &Queue, vhost: &Vhost) -> QueueFacts {
    QueueFacts {
        is_classic: queue.is_classic(),
        is_stream: queue.is_stream(),
        is_temporary: !queue.is_durable,
        time_to_live: queue.time_to_live,
        drops_head: queue.overflow == Overflow::DropHead,
        head_limit: queue.head_limit,
        has_dead_letter_route: queue.dead_letter_exchange.is_some(),
        knows_policies: vhost.knows_policies,
    }
}

/// Adds to a record that the model has just taken in.
#[inline]
pub(super) fn add(record: &mut Record, vhost: &mut Vhost) {
    record.vhost_id = vhost.id;
    match &mut record.event {
        Event::Command(command) => command.abandoned = std::mem::take(&mut vhost.abandoned),
        Event::Message(message) => {
            if let Some(routing) = &message.routing {
                let own = |name| vhost.queues.get(name).map(|queue| facts(queue, vhost)).unwrap_or_default();
                routing.facts.get_or_init(|| routing.queues.iter().map(own).collect());
            }
        }
        Event::Outcome(_) | Event::Frame(_) => {}
    }
}
