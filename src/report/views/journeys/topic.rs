//! Finds the journeys that a row of `top` stands for.

use std::hash::Hash;
use std::net::IpAddr;

use super::journey::{Journey, Start};
use crate::model::{Client, Moment, Name};
use crate::report::party::Party;

pub(crate) enum Topic {
    /// A queue has the number of its vhost.
    Queue(u32, Option<Name>),
    /// A publisher has a user, an address and an exchange.
    Publisher(Option<Name>, IpAddr, Option<Name>),
    /// A consumer has a connection and a queue.
    Consumer(u64, Option<Name>),
    Connection(u64),
}

impl Journey {
    fn publisher(&self) -> Option<&Client> {
        if let Start::Publish(event, _) = &self.start { Some(&event.client) } else { None }
    }

    fn routed_queues(&self) -> &[Name] {
        if let Start::Publish(_, Some(routing)) = &self.start { &routing.queues } else { &[] }
    }

    pub(in crate::report) fn flow(&self) -> impl Hash {
        let first_step = self.steps.first().map(|step| (&step.queue, Party::key(&step.event.client)));
        (&self.exchange, self.publisher().map(Party::key), self.routed_queues().first(), first_step)
    }

    pub(in crate::report) fn began(&self) -> Moment {
        self.first.moment
    }

    pub(in crate::report) fn is_about(&self, topic: &Topic) -> bool {
        let mut steps = self.steps.iter();
        let is_about = match topic {
            Topic::Queue(vhost_id, queue) => {
                let is_routed = queue.as_ref().is_some_and(|queue| self.routed_queues().contains(queue));
                self.vhost_id == *vhost_id && (is_routed || steps.any(|step| step.queue == *queue))
            }
            Topic::Publisher(user, ip, exchange) => {
                self.exchange == *exchange
                    && self.publisher().is_some_and(|own| Party::key(own) == (user.as_ref(), *ip))
            }
            Topic::Consumer(connection, queue) => {
                steps.any(|step| step.event.client.connection == *connection && step.queue == *queue)
            }
            Topic::Connection(connection) => {
                self.publisher().is_some_and(|own| own.connection == *connection)
                    || steps.any(|step| step.event.client.connection == *connection)
            }
        };
        is_about && self.is_selected
    }
}
