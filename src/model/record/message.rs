//! A publish, delivery, get or return, whichever protocol carried it.

use std::sync::Arc;

use super::{Crossing, Form, Identity, Link, Marks, Outcome, Routing, Unlinked};
use crate::model::{Moment, Name, Nanos, Properties, Table, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Publish,
    Deliver,
    Get,
    Return,
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        ["publish", "deliver", "get", "return"][self as usize]
    }

    pub(crate) fn is_delivery(self) -> bool {
        matches!(self, Kind::Deliver | Kind::Get)
    }
}

/// A part of a message's bytes that may be absent.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    start: u32,
    len: u32,
}

impl Span {
    pub(crate) const ABSENT: Span = Span { start: u32::MAX, len: 0 };

    /// `part` must be a slice of `whole`.
    pub(crate) fn within(whole: &[u8], part: &[u8]) -> Span {
        Span { start: (part.as_ptr().addr() - whole.as_ptr().addr()) as u32, len: part.len() as u32 }
    }

    fn of(self, whole: &[u8]) -> Option<&[u8]> {
        whole.get(self.start as usize..)?.get(..self.len as usize)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Message {
    pub(crate) kind: Kind,
    pub(crate) channel: u16,
    /// Everything that the spans point into, and last the start of the body.
    pub(crate) bytes: Vec<u8>,
    pub(crate) exchange: Span,
    pub(crate) routing_key: Span,
    /// The consumer tag, or the name of an AMQP 1.0 link.
    pub(crate) consumer_tag: Span,
    /// Why the broker returned it.
    pub(crate) reply_text: Span,
    /// In the encoding of 0-9-1, to which RabbitMQ converts those of 1.0 as well.
    pub(crate) properties: Span,
    /// A table of what a 1.0 message has beyond those.
    pub(crate) extras: Span,
    pub(crate) body_start: u32,
    pub(crate) form: Form,
    pub(crate) body_size: Option<u64>,
    /// The size of all that the kept bytes are the start of, where that is not the body as sent.
    pub(crate) decoded_size: Option<u64>,
    /// `None` if some of the message was not captured.
    pub(crate) identity: Option<Identity>,
    /// A hash of exchange and routing key; 0 if they are unknown.
    pub(crate) route: u64,
    pub(crate) marks: Marks,
    /// Its body or properties hold what the user searches for.
    pub(crate) found: bool,
    /// Only its content was captured.
    pub(crate) lacks_method: bool,
    pub(crate) delivery_tag: Option<u64>,
    pub(crate) redelivered: Option<bool>,
    pub(crate) mandatory: Option<bool>,
    /// What a get left in the queue.
    pub(crate) message_count: Option<u32>,
    pub(crate) reply_code: Option<u16>,

    // Filled in from the state of the connection.
    pub(crate) queue: Option<Name>,
    /// An AMQP 1.0 address.
    pub(crate) address: Option<Name>,
    pub(crate) outcome: Outcome,
    /// Its record left before its outcome was final, so an outcome record may follow.
    pub(crate) left_early: bool,
    pub(crate) outcome_after: Option<Nanos>,
    /// When the outcome became final, also if no peer answered.
    pub(crate) settled_at: Option<Moment>,
    /// When the commit of a publish was asked for. It enters no queue before that.
    pub(crate) committed_from: Option<Moment>,
    /// The outcome rests on confirm numbers that were worked out, not counted from the channel's start.
    pub(crate) outcome_inferred: bool,
    /// The broker's words for a failure.
    pub(crate) reason: Option<Name>,
    /// A publish waits for tx.commit; one after a channel error is thrown away.
    pub(crate) transactional: bool,
    pub(crate) discarded: bool,
    /// A delivery to a consumer that had long been free to take one, which shows that the queue was empty.
    pub(crate) to_idle_consumer: bool,

    // Filled in by the linker.
    pub(crate) link: Link,
    pub(crate) crossing: Option<Arc<Crossing>>,
    pub(crate) routing: Option<Arc<Routing>>,
}

impl Message {
    pub(crate) fn new(kind: Kind, channel: u16, bytes: Vec<u8>) -> Message {
        Message {
            kind,
            channel,
            body_start: bytes.len() as u32,
            bytes,
            exchange: Span::ABSENT,
            routing_key: Span::ABSENT,
            consumer_tag: Span::ABSENT,
            reply_text: Span::ABSENT,
            properties: Span::ABSENT,
            extras: Span::ABSENT,
            form: Form::AsSent,
            body_size: None,
            decoded_size: None,
            identity: None,
            route: 0,
            marks: Marks::default(),
            found: false,
            lacks_method: false,
            delivery_tag: None,
            redelivered: None,
            mandatory: None,
            message_count: None,
            reply_code: None,
            queue: None,
            address: None,
            outcome: Outcome::Unknown,
            left_early: false,
            outcome_after: None,
            settled_at: None,
            committed_from: None,
            outcome_inferred: false,
            reason: None,
            transactional: false,
            discarded: false,
            to_idle_consumer: false,
            link: Link::Missing(Unlinked::NotCaptured),
            crossing: None,
            routing: None,
        }
    }

    /// Never 0.
    pub(crate) fn route_of(exchange: &[u8], routing_key: &[u8]) -> u64 {
        use twox_hash::XxHash3_64;
        (XxHash3_64::oneshot(exchange).rotate_left(29) ^ XxHash3_64::oneshot(routing_key)) | 1
    }

    /// Adds bytes for a span to point at.
    pub(crate) fn store(&mut self, part: &[u8]) -> Span {
        let (start, len) = (self.body_start, part.len() as u32);
        self.bytes.extend_from_slice(part);
        self.bytes[start as usize..].rotate_right(part.len());
        self.body_start += len;
        Span { start, len }
    }

    pub(crate) fn set_route(&mut self, exchange: &[u8], routing_key: &[u8]) {
        (self.exchange, self.routing_key) = (self.store(exchange), self.store(routing_key));
        self.route = Message::route_of(exchange, routing_key);
    }

    pub(crate) fn extras(&self) -> Table<'_> {
        Table(self.extras.of(&self.bytes).unwrap_or_default())
    }

    pub(crate) fn exchange(&self) -> Option<&[u8]> {
        self.exchange.of(&self.bytes)
    }

    pub(crate) fn routing_key(&self) -> Option<&[u8]> {
        self.routing_key.of(&self.bytes)
    }

    /// Its own, and those of its `CC` and `BCC` headers.
    pub(crate) fn routing_keys(&self) -> impl Iterator<Item = &[u8]> {
        let headers = self.properties().headers();
        let copies = [&b"CC"[..], b"BCC"].into_iter().flat_map(move |name| headers.items(name)).filter_map(Value::text);
        self.routing_key().into_iter().chain(copies)
    }

    /// For a publish whose address names no exchange, that address.
    pub(crate) fn key_or_address(&self) -> Option<&[u8]> {
        self.routing_key().or(self.address.as_deref().filter(|_| self.kind == Kind::Publish))
    }

    pub(crate) fn is_incomplete(&self) -> bool {
        self.identity.is_none() || self.lacks_method
    }

    /// The routing key that Firehose gives it.
    pub(crate) fn trace_key(&self) -> Option<Vec<u8>> {
        match self.kind {
            Kind::Publish => Some([b"publish.", self.exchange().unwrap_or(b"?")].concat()),
            Kind::Deliver | Kind::Get => Some([b"deliver.", self.queue.as_deref().unwrap_or(b"?")].concat()),
            Kind::Return => None,
        }
    }

    pub(crate) fn consumer_tag(&self) -> Option<&[u8]> {
        self.consumer_tag.of(&self.bytes)
    }

    pub(crate) fn reply_text(&self) -> Option<&[u8]> {
        self.reply_text.of(&self.bytes)
    }

    /// `None` if they were not captured.
    pub(crate) fn known_properties(&self) -> Option<Properties<'_>> {
        self.properties.of(&self.bytes).map(Properties::new)
    }

    pub(crate) fn properties(&self) -> Properties<'_> {
        self.known_properties().unwrap_or_default()
    }

    /// It must have a table of headers already.
    pub(crate) fn replace_headers(&mut self, entries: &[u8]) {
        let Some(encoded) = self.properties.of(&self.bytes) else { return };
        let Span { start, len } = Span::within(encoded, self.properties().headers().0);
        let (before, after) = (&encoded[..start as usize - 4], &encoded[(start + len) as usize..]);
        self.properties = self.store(&[before, &(entries.len() as u32).to_be_bytes(), entries, after].concat());
    }
}
