//! A publish, delivery, get or return, whichever protocol carried it.

use std::sync::Arc;

use super::{Crossing, Link, Routing, Unlinked};
use crate::amqp::v091::{Properties, Table};
use crate::base::{Limits, Moment, Name, Nanos};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Outcome {
    Confirmed,
    Committed,
    Sent,
    Nacked,
    Returned,
    RolledBack,
    ChannelError,
    Acked,
    AutoAcked,
    Requeued,
    Rejected,
    Unacked,
    /// The record could not wait; an outcome record follows.
    Pending,
    /// Loss hides the answer.
    Unknown,
}

impl Outcome {
    pub(crate) const ALL: [(Outcome, &str); 14] = [
        (Outcome::Confirmed, "confirmed"),
        (Outcome::Committed, "committed"),
        (Outcome::Sent, "sent"),
        (Outcome::Nacked, "nacked"),
        (Outcome::Returned, "returned"),
        (Outcome::RolledBack, "rolled-back"),
        (Outcome::ChannelError, "channel-error"),
        (Outcome::Acked, "acked"),
        (Outcome::AutoAcked, "auto-acked"),
        (Outcome::Requeued, "requeued"),
        (Outcome::Rejected, "rejected"),
        (Outcome::Unacked, "unacked"),
        (Outcome::Pending, "pending"),
        (Outcome::Unknown, "unknown"),
    ];

    pub(crate) fn name(self) -> &'static str {
        Outcome::ALL[self as usize].1
    }

    /// `None` where records say `null`.
    pub(crate) fn known(self) -> Option<&'static str> {
        (self != Outcome::Unknown).then(|| self.name())
    }

    pub(crate) fn is_failure(self) -> bool {
        use Outcome::{ChannelError, Nacked, Rejected, Requeued, Returned, RolledBack};
        matches!(self, Nacked | Returned | RolledBack | ChannelError | Requeued | Rejected)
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

/// A property that brokers change only in known circumstances.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Trait {
    Priority,
    Timestamp,
    ReplyTo,
    UserId,
    Expiration,
    CarbonCopies,
    /// What a stream does not keep: delivery mode, cluster id, and headers that are arrays or tables.
    Structure,
    /// Headers named `x-...` that are not the broker's own.
    Extensions,
}

/// A short hash for each [`Trait`], 0 where it is absent. A collision only tells two publishes less apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Traits(pub(crate) [u16; 8]);

/// 128 bits, the lower half first. In halves, as the alignment of a `u128` would pad every message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fingerprint([u64; 2]);

impl Fingerprint {
    pub(crate) fn new(hash: u128) -> Fingerprint {
        Fingerprint([hash as u64, (hash >> 64) as u64])
    }

    pub(crate) fn bits(self) -> u128 {
        u128::from(self.0[1]) << 64 | u128::from(self.0[0])
    }

    /// Enough to find it by in a table.
    pub(crate) fn key(self) -> u64 {
        self.0[0]
    }
}

/// What a publish and its deliveries have in common.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Identity {
    pub(crate) fingerprint: Fingerprint,
    pub(crate) traits: Traits,
}

/// Which headers and properties are there, so that the linker reads them only when they matter.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Marks {
    pub(crate) dead_lettered: bool,
    pub(crate) from_stream: bool,
    pub(crate) federated: bool,
    pub(crate) shovelled: bool,
    /// The broker's interceptor set the timestamp.
    pub(crate) restamped: bool,
    pub(crate) has_cc: bool,
    pub(crate) has_bcc: bool,
    /// This tool has published it, or it is Firehose's copy of such a message.
    pub(crate) is_own: bool,
    /// It comes from the broker's trace, log or event exchange.
    pub(crate) is_brokers: bool,
}

#[derive(Debug)]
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

/// What the kept bytes are of the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    AsSent,
    Redacted,
    /// The names and types of its JSON fields.
    Schema,
    /// Zipkin spans, one a line, that are to be passed on.
    Spans,
    /// Nothing, for this reason.
    Withheld(Withholding),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Withholding {
    Token,
    ByRules,
    NotJson,
    NoSpanList,
}

impl Withholding {
    fn name(self) -> &'static str {
        match self {
            Withholding::Token => "token",
            Withholding::ByRules => "rules",
            Withholding::NotJson => "not JSON",
            Withholding::NoSpanList => "no span list",
        }
    }
}

/// The start of a body, as it is shown.
pub(crate) enum Body<'a> {
    Text(&'a str),
    Binary(&'a [u8]),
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
            delivery_tag: None,
            redelivered: None,
            mandatory: None,
            message_count: None,
            reply_code: None,
            queue: None,
            address: None,
            outcome: Outcome::Unknown,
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

    /// For a publish whose address names no exchange, that address.
    pub(crate) fn key_or_address(&self) -> Option<&[u8]> {
        self.routing_key().or(self.address.as_deref().filter(|_| self.kind == Kind::Publish))
    }

    /// Whether an outcome record may follow.
    pub(crate) fn awaits_outcome(&self) -> bool {
        self.settled_at.is_none() && matches!(self.outcome, Outcome::Pending | Outcome::Unknown)
    }

    /// As [`Message::awaits_outcome`], and also one that was `sent` and may yet be refused.
    pub(crate) fn may_change(&self) -> bool {
        self.settled_at.is_none() && self.outcome != Outcome::AutoAcked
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

    pub(crate) fn kept_body(&self) -> &[u8] {
        &self.bytes[self.body_start as usize..]
    }

    /// Whether the first `len` kept bytes are less than the body.
    pub(crate) fn is_cut_at(&self, len: usize) -> bool {
        self.decoded_size.or(self.body_size).is_none_or(|size| (len as u64) < size)
    }

    /// Up to `limit` bytes, and whether there is more. Text is cut at a character's edge.
    pub(crate) fn body(&self, limit: usize) -> (Body<'_>, bool) {
        let kept = self.kept_body();
        let bytes = &kept[..kept.len().min(limit)];
        let cut = self.is_cut_at(bytes.len());
        let body = match simdutf8::compat::from_utf8(bytes) {
            Ok(text) => Body::Text(text),
            Err(error) if cut && error.error_len().is_none() => {
                Body::Text(str::from_utf8(&bytes[..error.valid_up_to()]).unwrap_or_default())
            }
            Err(_) => Body::Binary(bytes),
        };
        (body, cut)
    }

    /// `None` unless all of it is kept, and is JSON of a size that is safe to hold as a tree.
    pub(crate) fn json_body(&self) -> Option<serde_json::Value> {
        let body = self.kept_body();
        (body.len() <= Limits::JSON_BODY && !self.is_cut_at(body.len())).then(|| serde_json::from_slice(body).ok())?
    }

    /// It must have a table of headers already.
    pub(crate) fn replace_headers(&mut self, entries: &[u8]) {
        let Some(encoded) = self.properties.of(&self.bytes) else { return };
        let Span { start, len } = Span::within(encoded, self.properties().headers().0);
        let (before, after) = (&encoded[..start as usize - 4], &encoded[(start + len) as usize..]);
        self.properties = self.store(&[before, &(entries.len() as u32).to_be_bytes(), entries, after].concat());
    }

    pub(crate) fn rewrite_body(&mut self, form: Form, body: &[u8]) {
        (self.form, self.decoded_size) = (form, Some(body.len() as u64));
        self.replace_body(body);
    }

    pub(crate) fn withheld(&self) -> Option<&'static str> {
        if let Form::Withheld(reason) = self.form { Some(reason.name()) } else { None }
    }

    pub(crate) fn withhold(&mut self, reason: Withholding) {
        self.form = Form::Withheld(reason);
        self.cut_body(0);
    }

    pub(crate) fn cut_body(&mut self, len: usize) {
        if self.kept_body().len() > len {
            self.bytes.truncate(self.body_start as usize + len);
            self.bytes.shrink_to_fit();
        }
    }

    pub(crate) fn replace_body(&mut self, body: &[u8]) {
        self.bytes.truncate(self.body_start as usize);
        self.bytes.extend_from_slice(body);
    }
}
