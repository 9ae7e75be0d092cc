//! MQTT packets into messages and commands. Properties are converted as RabbitMQ's `mc_mqtt` does for 0-9-1.

use super::decoded::{ConnAck, Connect, Decoded, Publish, Request, Will};
use super::version::Known;
use super::wire::fixed::{Fixed, Kind, Version};
use super::wire::packet::{self, Control, PublishHead, Reason};
use super::wire::properties::{self, Properties};
use super::wire::reasons;
use crate::model::rabbitmq::{TOPIC_EXCHANGE, key_of_topic};
use crate::model::{Array, Message, Name, Peer, Property, Value};
use crate::protocol::body::Body;
use crate::protocol::converted::{Converted, LONGEST_SHORT_STRING};
use crate::protocol::decoding::Decoding;
use crate::protocol::passing::{Passed, Passing};
use crate::protocol::sasl;

/// Gives the basic properties, and appends the others to `extras`.
fn convert(properties: Properties<'_>, buffer: Vec<u8>, extras: &mut Vec<u8>) -> Vec<u8> {
    use properties::Value::{Bytes, Number, Pair};
    let mut converted = Converted::default();
    let mut subscription_ids = Vec::new();
    for property in properties {
        match property {
            (properties::CONTENT_TYPE, Bytes(text)) if text.is_ascii() => converted.set(Property::ContentType, text),
            (properties::CONTENT_TYPE, Bytes(text)) => Value::Text(text).write_entry(b"content_type", extras),
            (properties::CORRELATION_DATA, Bytes(data)) => {
                if data.len() <= LONGEST_SHORT_STRING && !data.contains(&0) && str::from_utf8(data).is_ok() {
                    converted.set(Property::CorrelationId, data);
                } else {
                    converted.add_header(&b"x-correlation-id"[..], data);
                }
            }
            (properties::MESSAGE_EXPIRY, Number(seconds)) => {
                converted.set(Property::Expiration, (u64::from(seconds) * 1000).to_string().into_bytes());
            }
            (properties::RESPONSE_TOPIC, Bytes(topic)) => Value::Text(topic).write_entry(b"response_topic", extras),
            (properties::PAYLOAD_FORMAT, Number(format)) => Value::Bool(format == 1).write_entry(b"utf8", extras),
            (properties::TOPIC_ALIAS, Number(alias)) => Value::from(i64::from(alias)).write_entry(b"alias", extras),
            (properties::SUBSCRIPTION_ID, Number(id)) => Value::from(i64::from(id)).encode(&mut subscription_ids),
            (_, Pair(name, value)) => converted.add_header(name, value),
            _ => {}
        }
    }
    if !subscription_ids.is_empty() {
        Value::Array(Array(&subscription_ids)).write_entry(b"subscription_ids", extras);
    }
    converted.encode(buffer, extras)
}

/// Makes the record, with the route that it has in RabbitMQ. `more` are the extras that only the caller knows.
fn message(
    from: Peer,
    head: PublishHead<'_>,
    passed: &Passed,
    more: &[(&str, Value<'_>)],
    decoding: &mut Decoding<'_>,
) -> Box<Message> {
    let mut extras = Vec::with_capacity(head.topic.len() + 64);
    if !head.topic.is_empty() {
        Value::Text(head.topic).write_entry(b"topic", &mut extras);
    }
    Value::from(i64::from(head.qos)).write_entry(b"qos", &mut extras);
    if head.is_retained {
        Value::Bool(true).write_entry(b"retain", &mut extras);
    }
    for (name, value) in more {
        value.write_entry(name.as_bytes(), &mut extras);
    }
    let properties = convert(head.properties, passed.buffer(), &mut extras);
    let mut message = passed.message(from, properties, decoding);
    message.marks.is_retained = head.is_retained;
    message.extras = message.store(&extras);
    if head.topic.is_empty() {
        message.exchange = message.store(TOPIC_EXCHANGE);
    } else {
        message.set_route(TOPIC_EXCHANGE, &key_of_topic(head.topic));
    }
    message.replace_body(passed.body());
    message
}

pub(super) fn publish(from: Peer, known: Known, passed: &Passed, decoding: &mut Decoding<'_>) -> Option<Decoded> {
    let fixed = Fixed::parse(passed.head()).ok()??;
    let (head, _) = PublishHead::parse(fixed, known.version().unwrap_or(Version::V3), passed.head())?;
    let mut more = smallvec::SmallVec::<[_; 3]>::new();
    more.extend(head.id.map(|id| ("packet_id", Value::from(i64::from(id)))));
    if from == Peer::Client && fixed.is_duplicate() {
        more.push(("dup", Value::Bool(true)));
    }
    match known {
        Known::Stated(_) => {}
        Known::Inferred(Version::V3) => more.push(("inferred_version", Value::Text(b"3.1.1"))),
        Known::Inferred(Version::V5) => more.push(("inferred_version", Value::Text(b"5"))),
        Known::Not => more.push(("inferred_version", Value::Void)),
    }
    let mut message = message(from, head, passed, &more, decoding);
    message.marks.lacks_properties = known.version() != Some(Version::V5);
    if from == Peer::Broker {
        message.delivery_tag = head.id.map(u64::from);
        message.redelivered = Some(fixed.is_duplicate());
    } else if !head.is_retained && (head.qos == 0 || known.version() == Some(Version::V3)) {
        // The broker has no way to say that such a message reached nobody.
        message.mandatory = Some(false);
    }
    let alias = head.properties.number(properties::TOPIC_ALIAS).map(|alias| alias as u16);
    Some(Decoded::Publish(Publish { message, qos: head.qos, id: head.id, alias }))
}

fn will(will: &packet::Will<'_>, decoding: &mut Decoding<'_>) -> Will {
    let mut passing = Passing::new(&[], Body::new(will.body.len() as u64, usize::MAX), will.body.len());
    passing.add(will.body);
    Will {
        message: message(Peer::Client, will.head, &passing.finish(), &[("will", Value::Bool(true))], decoding),
        delay: will.head.properties.number(properties::WILL_DELAY).unwrap_or(0),
    }
}

fn connect(connect: &packet::Connect<'_>, decoding: &mut Decoding<'_>) -> Connect {
    let claims = decoding.user_claims;
    let split = |name: &[u8]| {
        let colon = memchr::memrchr(b':', name)?;
        Some((name[..colon].into(), sasl::by_password(Some(&name[colon + 1..]), connect.password, claims)))
    };
    Connect {
        level: connect.level,
        version: connect.version(),
        is_clean: connect.is_clean,
        keep_alive: connect.keep_alive,
        session_expiry: connect.properties.number(properties::SESSION_EXPIRY),
        client_id: connect.client_id.into(),
        login: sasl::by_password(connect.user, connect.password, claims),
        split_login: connect.user.and_then(split),
        will: connect.will.as_ref().map(|own| will(own, decoding)),
    }
}

fn words(code: u8, reason: Reason<'_>) -> Name {
    let usual = reasons::words(code).as_bytes();
    let own = reason.properties.bytes(properties::REASON_STRING);
    own.map_or(usual.into(), |own| [usual, b": ", own].concat()[..].into())
}

fn conn_ack(version: Version, is_resumed: bool, reason: Reason<'_>) -> ConnAck {
    let number = |id| reason.properties.number(id);
    let abilities = [properties::MAXIMUM_QOS, properties::SHARED_SUBSCRIPTIONS].map(number);
    ConnAck {
        is_resumed,
        code: reason.code,
        words: words(reasons::of_refusal(reason.code), reason),
        is_like_rabbitmq: (version == Version::V5 && reason.code == 0).then_some(abilities == [Some(1), Some(0)]),
        client_id: reason.properties.bytes(properties::ASSIGNED_CLIENT_ID).map(Name::from),
        keep_alive: number(properties::SERVER_KEEP_ALIVE),
        session_expiry: number(properties::SESSION_EXPIRY),
    }
}

pub(super) fn control(known: Known, packet: &[u8], decoding: &mut Decoding<'_>) -> Option<Decoded> {
    let fixed = Fixed::parse(packet).ok()??;
    let version = known.version().unwrap_or(Version::V3);
    let Some(control) = Control::parse(fixed, version, packet) else {
        return decoding.unreadable("its fields do not fit its type");
    };
    Some(match control {
        Control::Connect(own) => Decoded::Connect(Box::new(connect(&own, decoding))),
        Control::ConnAck { is_resumed, reason } => Decoded::ConnAck(Box::new(conn_ack(version, is_resumed, reason))),
        Control::Answer { id, reason } => Decoded::Answer {
            id,
            code: reason.code,
            is_received: fixed.kind == Kind::PubRec,
            words: (reason.code != 0).then(|| words(reason.code, reason)),
        },
        Control::Subscribe { id, filters } => {
            let filters = filters.into_iter().map(|(filter, options)| (filter.into(), Some(options))).collect();
            Decoded::Request(Box::new(Request { id, filters }))
        }
        Control::Unsubscribe { id, filters } => {
            let filters = filters.into_iter().map(|filter| (filter.into(), None)).collect();
            Decoded::Request(Box::new(Request { id, filters }))
        }
        Control::Codes { id, codes } => Decoded::Codes { id, codes: codes.into() },
        Control::Disconnect(reason) => Decoded::Disconnect {
            code: reason.code,
            words: words(reason.code, reason),
            session_expiry: reason.properties.number(properties::SESSION_EXPIRY),
        },
        Control::Other => Decoded::Other,
    })
}
