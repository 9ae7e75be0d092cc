//! What a span says of a message, in either format.

use std::borrow::Cow;

use super::context::SpanContext;
use crate::model::rabbitmq::{DIRECT_REPLY_TO, generated_family};
use crate::model::{Client, Kind, Link, Message, Outcome, Property, Record, text};

pub(super) struct Span<'a> {
    pub(super) record: &'a Record,
    pub(super) message: &'a Message,
    pub(super) context: SpanContext,
    destination: Option<String>,
    /// The destination is made up for one client or call. Such names would make as many span names.
    is_anonymous: bool,
}

pub(super) enum Tag<'a> {
    Text(&'a [u8]),
    Number(u64),
    Flag(bool),
}

/// Takes the tags of a span. A key is one of the program's own.
pub(super) trait Tags {
    fn tag(&mut self, key: &str, tag: Option<Tag<'_>>);
}

pub(super) fn service(client: &Client) -> Cow<'_, str> {
    let name = [&client.name, &client.user].into_iter().flatten().find(|name| !name.is_empty());
    name.map_or_else(|| client.address.ip().to_string().into(), |name| text(name))
}

/// Returns `exchange:key:queue`, by OpenTelemetry's conventions for RabbitMQ, or `None` if no part is known.
fn destination(message: &Message) -> Option<String> {
    let key = message.key_or_address();
    let parts = [message.exchange(), key, message.queue.as_deref().filter(|&queue| Some(queue) != key)];
    let mut joined = Vec::with_capacity(64);
    for part in parts.into_iter().flatten().filter(|part| !part.is_empty()) {
        joined.extend_from_slice(part);
        joined.push(b':');
    }
    match joined.pop() {
        Some(_) => Some(String::from_utf8(joined).unwrap_or_else(|error| text(error.as_bytes()).into())),
        None => message.exchange().map(|_| "amq.default".into()),
    }
}

impl<'a> Span<'a> {
    pub(super) fn of(record: &'a Record, message: &'a Message) -> Span<'a> {
        let is_anonymous = [message.routing_key(), message.queue.as_deref()]
            .into_iter()
            .flatten()
            .any(|name| name == DIRECT_REPLY_TO || generated_family(name).is_some());
        let context = SpanContext::of(record, message);
        Span { record, message, context, destination: destination(message), is_anonymous }
    }

    pub(super) fn name(&self) -> String {
        let operation = self.message.kind.name();
        match &self.destination {
            Some(destination) if !self.is_anonymous => {
                let mut name = String::with_capacity(operation.len() + 1 + destination.len());
                name.extend([operation, " ", destination]);
                name
            }
            _ => operation.into(),
        }
    }

    /// Returns the outcome of a message that failed, with the broker's reason or else the outcome again.
    pub(super) fn error(&self) -> Option<(&'static str, Cow<'a, str>)> {
        let outcome = Some(self.message.outcome).filter(|own| own.is_failure() || *own == Outcome::Unacked)?.name();
        Some((outcome, self.message.reason.as_deref().map_or(outcome.into(), text)))
    }

    pub(super) fn put_tags(&self, tags: &mut impl Tags) {
        let Span { record, message, .. } = *self;
        let client = &*record.client;
        let word = |word: &'static str| Some(Tag::Text(word.as_bytes()));
        let operation = match message.kind {
            Kind::Publish | Kind::Return => "send",
            Kind::Deliver => "process",
            Kind::Get => "receive",
        };
        let certainty = match message.link {
            _ if message.kind == Kind::Publish => None,
            Link::Unique(_) => word("unique"),
            Link::Order(_) => word("order"),
            Link::Ambiguous(_) => word("ambiguous"),
            Link::Missing(reason) => word(reason.name()),
        };
        let system = match client.protocol {
            _ if message.exchange().is_some() || message.address.is_none() => "rabbitmq",
            protocol if protocol.is_amqp() => "amqp",
            protocol => protocol.name(),
        };
        let property = |property| message.properties().text(property).map(Tag::Text);
        let routing_key = message.routing_key().filter(|key| !key.is_empty());
        let assumes = Some(message.link.assumes()).filter(|assumes| !assumes.is_empty()).map(|own| own.to_string());
        tags.tag("messaging.system", word(system));
        tags.tag("messaging.operation.name", word(message.kind.name()));
        tags.tag("messaging.operation.type", word(operation));
        tags.tag("messaging.destination.name", self.destination.as_ref().map(|name| Tag::Text(name.as_bytes())));
        tags.tag("messaging.destination.anonymous", self.is_anonymous.then_some(Tag::Flag(true)));
        tags.tag("messaging.rabbitmq.destination.routing_key", routing_key.map(Tag::Text));
        tags.tag("messaging.rabbitmq.message.delivery_tag", message.delivery_tag.map(Tag::Number));
        tags.tag("messaging.message.id", property(Property::MessageId));
        tags.tag("messaging.message.conversation_id", property(Property::CorrelationId));
        tags.tag("messaging.message.body.size", message.body_size.map(Tag::Number));
        tags.tag("messaging.client.id", client.name.as_deref().map(Tag::Text));
        tags.tag("error.type", self.error().and_then(|(outcome, _)| word(outcome)));
        tags.tag("amqp.record", Some(Tag::Number(record.id)));
        tags.tag("amqp.user", client.user.as_deref().map(Tag::Text));
        tags.tag("amqp.vhost", client.vhost.as_deref().map(Tag::Text));
        tags.tag("amqp.queue", message.queue.as_deref().map(Tag::Text));
        tags.tag("amqp.outcome", word(message.outcome.name()));
        tags.tag("amqp.redelivered", message.redelivered.filter(|&again| again).map(Tag::Flag));
        tags.tag("amqp.publish.match", certainty);
        tags.tag("amqp.publish.assumes", assumes.as_ref().map(|names| Tag::Text(names.as_bytes())));
    }
}
