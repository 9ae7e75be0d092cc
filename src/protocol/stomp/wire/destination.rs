//! RabbitMQ's destinations (`rabbit_routing_parser`).

use std::borrow::Cow;

use memchr::memmem;
use percent_encoding::percent_decode;

use crate::model::Peer;
use crate::model::rabbitmq::TOPIC_EXCHANGE;

type Part<'a> = Cow<'a, [u8]>;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Destination<'a> {
    /// The broker declares this queue.
    Queue(Part<'a>),
    ExistingQueue(Part<'a>),
    /// This is an exchange and a key.
    Exchange(Part<'a>, Part<'a>),
}

/// A client escapes only the slash. The broker also escapes the percent sign, and all that is not printable ASCII.
fn unescape(from: Peer, mut part: &[u8]) -> Part<'_> {
    if !part.contains(&b'%') {
        return part.into();
    }
    if from == Peer::Broker {
        return percent_decode(part).into();
    }
    let mut name = Vec::new();
    while let Some(place) = memmem::find(part, b"%2F") {
        name.extend_from_slice(&part[..place]);
        name.push(b'/');
        part = &part[place + 3..];
    }
    name.extend_from_slice(part);
    name.into()
}

impl<'a> Destination<'a> {
    pub(crate) fn parse(from: Peer, text: &'a [u8]) -> Option<Destination<'a>> {
        if let Some(queue) = text.strip_prefix(b"/reply-queue/") {
            return Some(Destination::ExistingQueue(queue.into()));
        }
        let mut parts = text.split(|&byte| byte == b'/');
        let part = |part| unescape(from, part);
        Some(match [(); 5].map(|()| parts.next()) {
            [Some(b""), Some(b"queue"), Some(queue), None, _] | [Some(queue @ [_, ..]), None, ..] => {
                Destination::Queue(part(queue))
            }
            [Some(b""), Some(b"amq"), Some(b"queue"), Some(queue), None] => Destination::ExistingQueue(part(queue)),
            [Some(b""), Some(b"topic"), Some(key), None, _] => Destination::Exchange(TOPIC_EXCHANGE.into(), part(key)),
            [Some(b""), Some(b"exchange"), Some(name @ [_, ..]), key, None] => {
                Destination::Exchange(part(name), part(key.unwrap_or_default()))
            }
            _ => return None,
        })
    }

    /// Gives the exchange and the routing key.
    pub(crate) fn route(&self) -> (&[u8], &[u8]) {
        match self {
            Destination::Queue(queue) | Destination::ExistingQueue(queue) => (b"", queue),
            Destination::Exchange(exchange, key) => (exchange, key),
        }
    }
}
