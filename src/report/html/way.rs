//! The fields by which the page can select. Messages that agree in all of them are counted together.

use std::net::IpAddr;

use serde_json::{Value, json};
use smallvec::SmallVec;

use crate::export::words::folded;
use crate::model::{Client, Kind, Message, Name, Outcome, Record};
use crate::report::queues::Lost;
use crate::report::views::journeys::{first_publish, link_name};

/// A publish to more queues than this is counted without the others.
const MOST_QUEUES: usize = 256;

/// How many fields a way has given up to make room. Each step includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Blur {
    None,
    Publisher,
    Address,
    Names,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Way {
    /// It is `publish`, `delivery`, or `loss` for a publish that a queue has lost.
    kind: &'static str,
    protocol: &'static str,
    vhost: Option<Name>,
    user: Option<Name>,
    ip: Option<IpAddr>,
    publisher: Option<Name>,
    publisher_ip: Option<IpAddr>,
    exchange: Option<Name>,
    queues: SmallVec<[Name; 1]>,
    has_more_queues: bool,
    outcome: &'static str,
    is_trouble: bool,
    /// This is the cause of a loss, or how a delivery is tied to its publish.
    detail: Option<&'static str>,
    blur: Blur,
}

fn family(queue: &Name) -> Name {
    folded(Some(queue)).filter(|family| *family != &**queue).map_or_else(|| queue.clone(), Name::from)
}

impl Way {
    fn of_publish(client: &Client, exchange: Option<&[u8]>, outcome: Outcome) -> Way {
        Way {
            kind: "publish",
            protocol: client.protocol.name(),
            vhost: client.vhost.clone(),
            user: client.user.clone(),
            ip: Some(client.address.ip()),
            publisher: client.user.clone(),
            publisher_ip: Some(client.address.ip()),
            exchange: exchange.map(Name::from),
            queues: SmallVec::new(),
            has_more_queues: false,
            outcome: outcome.name(),
            is_trouble: outcome.is_failure(),
            detail: None,
            blur: Blur::None,
        }
    }

    pub(super) fn of(record: &Record, message: &Message) -> Way {
        let mut way = Way::of_publish(&record.client, message.exchange(), message.outcome);
        if message.kind == Kind::Publish {
            if let Some(routing) = message.routing.as_ref().filter(|routing| !routing.presumed) {
                way.queues = routing.queues.iter().take(MOST_QUEUES).map(family).collect();
                way.queues.dedup();
                way.has_more_queues = routing.queues.len() > MOST_QUEUES;
            }
            return way;
        }
        let publisher = first_publish(message).publisher().map(|publisher| &publisher.client);
        if message.is_still_open {
            way.outcome = "still open";
        }
        Way {
            kind: "delivery",
            publisher: publisher.and_then(|client| client.user.clone()),
            publisher_ip: publisher.map(|client| client.address.ip()),
            queues: message.queue.iter().map(family).collect(),
            is_trouble: way.is_trouble || way.outcome == Outcome::Unacked.name(),
            detail: Some(link_name(&message.link)),
            ..way
        }
    }

    pub(super) fn of_loss(Lost { entry, queue, loss, .. }: &Lost) -> Way {
        let exchange = entry.copy.as_ref().and_then(|record| record.message()?.exchange());
        Way {
            kind: "loss",
            queues: queue.iter().map(family).collect(),
            outcome: if loss.is_certain { "lost" } else { "likely lost" },
            is_trouble: true,
            detail: Some(loss.cause.name()),
            ..Way::of_publish(&entry.client, exchange, entry.outcome)
        }
    }

    pub(super) fn is_trouble(&self) -> bool {
        self.is_trouble
    }

    pub(super) fn blurred(mut self, blur: Blur) -> Way {
        // A publish is its own publisher, so that step would free nothing.
        if blur == Blur::Publisher && self.kind != "delivery" {
            return self;
        }
        self.blur = self.blur.max(blur);
        (self.publisher, self.publisher_ip) = (None, None);
        if blur >= Blur::Address {
            self.ip = None;
        }
        if blur >= Blur::Names {
            (self.vhost, self.user, self.exchange) = (None, None, None);
            (self.queues, self.has_more_queues) = (SmallVec::new(), false);
        }
        self
    }

    /// Gives the fields in the order in which `data.js` reads them.
    pub(super) fn json(&self, cells: Vec<i64>) -> Value {
        json!([
            self.kind,
            self.protocol,
            self.vhost,
            self.user,
            self.ip,
            self.publisher,
            self.publisher_ip,
            self.exchange,
            self.queues[..],
            self.has_more_queues,
            self.outcome,
            self.detail,
            self.blur as u8,
            cells,
        ])
    }
}

#[cfg(test)]
impl Way {
    /// Makes a delivery whose user, address and queue all come from one number.
    pub(super) fn numbered(number: u32) -> Way {
        let (name, ip) = (Name::from(number.to_string()), Some(IpAddr::from(number.to_be_bytes())));
        Way {
            kind: "delivery",
            protocol: "0-9-1",
            vhost: None,
            user: Some(name.clone()),
            ip,
            publisher: None,
            publisher_ip: ip,
            exchange: None,
            queues: [name].into(),
            has_more_queues: false,
            outcome: "acked",
            is_trouble: false,
            detail: None,
            blur: Blur::None,
        }
    }
}
