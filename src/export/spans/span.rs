//! What a span says of a message, in either format.

use std::borrow::Cow;

use super::context::SpanContext;
use crate::model::rabbitmq::{DIRECT_REPLY_TO, generated_family};
use crate::model::{Kind, Link, Message, Outcome, Property, Record, text};

#[derive(Clone, Copy)]
pub(super) struct Span<'a> {
    pub(super) record: &'a Record,
    pub(super) message: &'a Message,
    pub(super) context: SpanContext,
}

pub(super) enum Tag<'a> {
    Text(Cow<'a, str>),
    Number(u64),
    Flag(bool),
}

impl<'a> Span<'a> {
    pub(super) fn service(&self) -> Cow<'a, str> {
        let client = &*self.record.client;
        let name = [&client.name, &client.user].into_iter().flatten().find(|name| !name.is_empty());
        name.map_or_else(|| client.address.ip().to_string().into(), |name| text(name))
    }

    /// Returns `exchange:key:queue`, by OpenTelemetry's conventions for RabbitMQ, or `None` if no part is known.
    pub(super) fn destination(&self) -> Option<String> {
        let message = self.message;
        let key = message.key_or_address();
        let parts = [message.exchange(), key, message.queue.as_deref().filter(|&queue| Some(queue) != key)];
        let named: Vec<_> = parts.into_iter().flatten().filter(|part| !part.is_empty()).map(text).collect();
        if named.is_empty() { message.exchange().map(|_| "amq.default".into()) } else { Some(named.join(":")) }
    }

    /// Says whether the destination is made up for one client or call. Such names would make as many span names.
    pub(super) fn is_anonymous(&self) -> bool {
        [self.message.routing_key(), self.message.queue.as_deref()]
            .into_iter()
            .flatten()
            .any(|name| name == DIRECT_REPLY_TO || generated_family(name).is_some())
    }

    pub(super) fn name(&self) -> String {
        let operation = self.message.kind.name();
        self.destination().filter(|_| !self.is_anonymous()).map_or(operation.into(), |own| format!("{operation} {own}"))
    }

    /// Returns the outcome of a message that failed, with the broker's reason or else the outcome again.
    pub(super) fn error(&self) -> Option<(&'static str, Cow<'a, str>)> {
        let outcome = Some(self.message.outcome).filter(|own| own.is_failure() || *own == Outcome::Unacked)?.name();
        Some((outcome, self.message.reason.as_deref().map_or(outcome.into(), text)))
    }

    pub(super) fn tags(&self) -> impl Iterator<Item = (&'static str, Tag<'a>)> {
        let Span { record, message, .. } = *self;
        let client = &*record.client;
        let word = |word: &'static str| Some(Tag::Text(word.into()));
        let name = |name: Option<&'a [u8]>| name.map(|name| Tag::Text(text(name)));
        let shown = |shown: String| Some(Tag::Text(shown.into()));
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
        let tags = [
            (
                "messaging.system",
                word(match client.protocol {
                    _ if message.exchange().is_some() || message.address.is_none() => "rabbitmq",
                    protocol if protocol.is_amqp() => "amqp",
                    protocol => protocol.name(),
                }),
            ),
            ("messaging.operation.name", word(message.kind.name())),
            ("messaging.operation.type", word(operation)),
            ("messaging.destination.name", self.destination().and_then(shown)),
            ("messaging.destination.anonymous", self.is_anonymous().then_some(Tag::Flag(true))),
            ("messaging.rabbitmq.destination.routing_key", name(message.routing_key().filter(|key| !key.is_empty()))),
            ("messaging.rabbitmq.message.delivery_tag", message.delivery_tag.map(Tag::Number)),
            ("messaging.message.id", name(message.properties().text(Property::MessageId))),
            ("messaging.message.conversation_id", name(message.properties().text(Property::CorrelationId))),
            ("messaging.message.body.size", message.body_size.map(Tag::Number)),
            ("messaging.client.id", name(client.name.as_deref())),
            ("error.type", self.error().and_then(|(outcome, _)| word(outcome))),
            ("amqp.record", Some(Tag::Number(record.id))),
            ("amqp.user", name(client.user.as_deref())),
            ("amqp.vhost", name(client.vhost.as_deref())),
            ("amqp.queue", name(message.queue.as_deref())),
            ("amqp.outcome", word(message.outcome.name())),
            ("amqp.redelivered", message.redelivered.filter(|&again| again).map(Tag::Flag)),
            ("amqp.publish.match", certainty),
            (
                "amqp.publish.assumes",
                Some(message.link.assumes())
                    .filter(|assumes| !assumes.is_empty())
                    .and_then(|assumes| shown(assumes.to_string())),
            ),
        ];
        tags.into_iter().filter_map(|(key, tag)| Some((key, tag?)))
    }
}
