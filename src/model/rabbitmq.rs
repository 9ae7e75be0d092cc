//! RabbitMQ's own names and words, which are the same in every protocol.

use std::borrow::Cow;

use memchr::memmem;

pub(crate) const DIRECT_REPLY_TO: &[u8] = b"amq.rabbitmq.reply-to";

/// The topics of MQTT and STOMP are keys of this exchange, unless the broker is set up otherwise.
pub(crate) const TOPIC_EXCHANGE: &[u8] = b"amq.topic";

/// Gives the routing key or the binding key for a topic of MQTT.
#[inline]
pub(crate) fn key_of_topic(topic: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr2(b'/', b'+', topic).is_none() {
        return topic.into();
    }
    let convert = |&byte: &u8| match byte {
        b'/' => b'.',
        b'+' => b'*',
        other => other,
    };
    topic.iter().map(convert).collect()
}

/// Gives an exchange's name as RabbitMQ's messages and permissions do, where the empty name is `amq.default`.
pub(crate) fn exchange_label(name: &[u8]) -> &[u8] {
    if name.is_empty() { b"amq.default" } else { name }
}

/// If the broker made this name up for one client or call, gives a glob that matches all such names.
pub(crate) fn generated_family(name: &[u8]) -> Option<&'static [u8]> {
    let families: [&[u8]; 2] = [b"amq.gen-*", b"amq.rabbitmq.reply-to.*"];
    families.into_iter().find(|glob| name.starts_with(&glob[..glob.len() - 1]))
}

/// Gives the part of a reply text between `before` and the next `after`.
pub(crate) fn between<'a>(text: &'a [u8], before: &[u8], after: &[u8]) -> Option<&'a [u8]> {
    let rest = &text[memmem::find(text, before)? + before.len()..];
    Some(&rest[..memmem::find(rest, after)?])
}

/// Gives the name from a reply text such as `exchange 'orders' in vhost`, where `noun` is `exchange`.
pub(crate) fn named<'a>(text: &'a [u8], noun: &str) -> Option<&'a [u8]> {
    between(text, format!("{noun} '").as_bytes(), b"' in vhost")
}

pub(crate) const AMQP_PORT: u16 = 5672;

pub(crate) const AMQPS_PORT: u16 = 5671;

/// MQTT, STOMP and AMQP 1.0 each have two of these for WebSocket, in the clear and in TLS.
pub(crate) const WEBSOCKET_PORTS: std::ops::RangeInclusive<u16> = 15673..=15678;
pub(crate) const WEB_MQTT_PORTS: [u16; 2] = [15675, 15676];
