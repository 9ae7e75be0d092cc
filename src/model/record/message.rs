//! A publish, delivery, get or return, whichever protocol carried it.

use std::sync::Arc;

use super::{Crossing, Form, Identity, Link, Marks, Outcome, Outlet, Routing, Unlinked};
use crate::model::rabbitmq::DIRECT_REPLY_TO;
use crate::model::{Moment, Name, Nanos, Properties, Property, Table, Value};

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

    /// Locates `part`, which must be a slice of `whole`.
    pub(crate) fn within(whole: &[u8], part: &[u8]) -> Span {
        debug_assert!(whole.as_ptr() <= part.as_ptr() && part.as_ptr_range().end <= whole.as_ptr_range().end);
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
    /// The spans point into these bytes, which end with the start of the body.
    pub(crate) bytes: Vec<u8>,
    pub(crate) exchange: Span,
    pub(crate) routing_key: Span,
    /// In AMQP 1.0, the name of the link takes the place of the consumer tag.
    pub(crate) consumer_tag: Span,
    /// The broker says here why it returned the message.
    pub(crate) reply_text: Span,
    /// Properties are in the encoding of 0-9-1, to which RabbitMQ converts those of 1.0 as well.
    pub(crate) properties: Span,
    /// This table holds what a message of another protocol has beyond those properties.
    pub(crate) extras: Span,
    pub(crate) body_start: u32,
    pub(crate) form: Form,
    pub(crate) body_size: Option<u64>,
    /// If the body was unpacked or rewritten, the kept bytes are the start of a body of this size.
    pub(crate) decoded_size: Option<u64>,
    /// A message has no identity if some of it was not captured.
    pub(crate) identity: Option<Identity>,
    /// The route is a hash of the exchange and routing key, or 0 if they are unknown.
    pub(crate) route: u64,
    pub(crate) marks: Marks,
    /// The body or the properties hold what the user searches for.
    pub(crate) found: bool,
    /// Only the content was captured, and not the method before it.
    pub(crate) lacks_method: bool,
    pub(crate) delivery_tag: Option<u64>,
    pub(crate) redelivered: Option<bool>,
    pub(crate) mandatory: Option<bool>,
    /// A get left this many messages in the queue.
    pub(crate) message_count: Option<u32>,
    pub(crate) reply_code: Option<u16>,

    // Filled in from the state of the connection.
    pub(crate) queue: Option<Name>,
    /// This is an address of AMQP 1.0, or a topic or a destination that stands for no known route.
    pub(crate) address: Option<Name>,
    pub(crate) outcome: Outcome,
    /// Its record left before its outcome was final, so an outcome record may follow.
    pub(crate) left_early: bool,
    pub(crate) outcome_after: Option<Nanos>,
    /// The outcome became final at this moment, whether or not a peer answered.
    pub(crate) settled_at: Option<Moment>,
    /// The commit of a publish was asked for at this moment. The publish enters no queue before that.
    pub(crate) committed_from: Option<Moment>,
    /// The outcome rests on confirm numbers that were worked out, not counted from the channel's start.
    pub(crate) outcome_inferred: bool,
    /// It is unacked only because the capture has ended, not its channel.
    pub(crate) is_still_open: bool,
    /// The broker gave these words for a failure.
    pub(crate) reason: Option<Name>,
    /// The publish waits for `tx.commit`.
    pub(crate) transactional: bool,
    /// The broker throws the publish away: it came after a channel error, or repeats one that a stream has.
    pub(crate) discarded: bool,
    /// The get or the consume was asked for at this moment, which is `EARLIEST` if that was not captured.
    pub(crate) asked: Moment,
    /// The channel of a deliver had been quiet since this moment, which is `NEVER` if that is not known.
    pub(crate) quiet_since: Moment,

    // Filled in by the linker.
    pub(crate) link: Link,
    pub(crate) crossing: Option<Arc<Crossing>>,
    /// A publish went this way. A delivery has one if it is its last within the delivery limit of its queue.
    pub(crate) routing: Option<Arc<Routing>>,
}

impl Message {
    /// This is the `decoded_size` of a body that was unpacked only in part.
    pub(crate) const TOO_LARGE: u64 = u64::MAX;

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
            is_still_open: false,
            reason: None,
            transactional: false,
            discarded: false,
            asked: Moment::EARLIEST,
            quiet_since: Moment::NEVER,
            link: Link::Missing(Unlinked::NotCaptured),
            crossing: None,
            routing: None,
        }
    }

    /// Hashes an exchange and a routing key. The hash is never 0, which stands for an unknown route.
    pub(crate) fn route_of(exchange: &[u8], routing_key: &[u8]) -> u64 {
        use twox_hash::XxHash3_64;
        (XxHash3_64::oneshot(exchange).rotate_left(29) ^ XxHash3_64::oneshot(routing_key)) | 1
    }

    /// Adds bytes for a span to point at.
    pub(crate) fn store(&mut self, part: &[u8]) -> Span {
        let start = self.body_start;
        let len = part.len() as u32;
        self.bytes.extend_from_slice(part);
        self.bytes[start as usize..].rotate_right(part.len());
        self.body_start += len;
        Span { start, len }
    }

    pub(crate) fn set_route(&mut self, exchange: &[u8], routing_key: &[u8]) {
        self.exchange = self.store(exchange);
        self.routing_key = self.store(routing_key);
        self.route = Message::route_of(exchange, routing_key);
    }

    pub(crate) fn add_extra(&mut self, name: &[u8], value: Value<'_>) {
        let mut entries = Vec::with_capacity(self.extras().0.len() + 64);
        entries.extend_from_slice(self.extras().0);
        value.write_entry(name, &mut entries);
        self.extras = self.store(&entries);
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

    /// Gives the message's own routing key, and those of its `CC` and `BCC` headers.
    pub(crate) fn routing_keys(&self) -> impl Iterator<Item = &[u8]> {
        let headers = self.properties().headers();
        let copies = [&b"CC"[..], b"BCC"].into_iter().flat_map(move |name| headers.items(name)).filter_map(Value::text);
        self.routing_key().into_iter().chain(copies)
    }

    /// Gives the routing key or else the address, unless that is the source of a delivery in AMQP 1.0.
    pub(crate) fn key_or_address(&self) -> Option<&[u8]> {
        self.routing_key()
            .or(self.address.as_deref().filter(|_| self.kind == Kind::Publish || self.marks.outlet != Outlet::Queue))
    }

    /// Says whether the broker may deliver this publish although it returns it. The delayed-message exchange returns
    /// all that it holds back, and before RabbitMQ 4.2 a direct reply was returned as well as delivered.
    pub(crate) fn may_pass_despite_return(&self) -> bool {
        let is_direct_reply =
            || self.exchange() == Some(b"") && self.routing_key().is_some_and(|key| key.starts_with(DIRECT_REPLY_TO));
        self.marks.delayed || is_direct_reply()
    }

    pub(crate) fn is_incomplete(&self) -> bool {
        self.identity.is_none() || self.lacks_method
    }

    /// Gives the routing key under which Firehose would publish the message.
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

    pub(crate) fn encoded_properties(&self) -> Option<&[u8]> {
        self.properties.of(&self.bytes)
    }

    /// Gives the properties, or `None` if they were not captured.
    pub(crate) fn known_properties(&self) -> Option<Properties<'_>> {
        self.properties.of(&self.bytes).map(Properties::new)
    }

    pub(crate) fn properties(&self) -> Properties<'_> {
        self.known_properties().unwrap_or_default()
    }

    /// Replaces the table of headers, which the message must have already.
    pub(crate) fn replace_headers(&mut self, entries: &[u8]) {
        debug_assert!(self.properties().get(Property::Headers).is_some());
        let Some(encoded) = self.properties.of(&self.bytes) else { return };
        let Span { start, len } = Span::within(encoded, self.properties().headers().0);
        let before = &encoded[..start as usize - 4];
        let after = &encoded[(start + len) as usize..];
        self.properties = self.store(&[before, &(entries.len() as u32).to_be_bytes(), entries, after].concat());
    }
}
