//! STOMP frames into messages and commands. Headers are converted as in RabbitMQ's `rabbit_stomp_util`.

use std::borrow::Cow;

use memchr::memmem;

use super::decoded::{AckMode, Control, Decoded, Delivered, Error, Key, Sent, Settlement, Subscribe};
use super::framer::Raw;
use super::wire::destination::Destination;
use super::wire::frame::{Command, Headers, unescape};
use crate::model::{Declaration, Message, Name, Outcome, Peer, Property, Value};
use crate::protocol::converted::{Converted, number};
use crate::protocol::decoding::Decoding;
use crate::protocol::passing::Passed;
use crate::protocol::sasl;

type Text<'a> = Cow<'a, [u8]>;

/// A frame's headers, as their receiver reads them.
#[derive(Clone, Copy)]
struct Frame<'a> {
    headers: Headers<'a>,
    is_padded: bool,
}

impl<'a> Frame<'a> {
    #[inline]
    fn value(self, escaped: &'a [u8]) -> Text<'a> {
        unescape(if self.is_padded { escaped.trim_ascii_start() } else { escaped })
    }

    fn text(self, name: &str) -> Option<Text<'a>> {
        self.headers.get(name.as_bytes()).map(|value| self.value(value))
    }

    fn name(self, name: &str) -> Option<Name> {
        self.text(name).map(|text| Name::from(&*text))
    }

    fn key(self, name: &str) -> Option<Key> {
        self.text(name).map(|text| Key::of(&text))
    }

    fn flag(self, name: &str) -> Option<bool> {
        self.text(name).map(|text| text.eq_ignore_ascii_case(b"true"))
    }

    /// Gives the headers that RabbitMQ takes for arguments of a queue, as a table.
    fn arguments(self) -> Vec<u8> {
        let mut table = Vec::new();
        for (name, value) in self.headers {
            let value = self.value(value);
            match (name, number::<i64>(&value)) {
                (
                    b"x-expires" | b"x-max-length" | b"x-max-length-bytes" | b"x-max-priority" | b"x-message-ttl",
                    Some(number),
                ) => {
                    Value::from(number).write_entry(name, &mut table);
                }
                (b"x-dead-letter-exchange" | b"x-dead-letter-routing-key" | b"x-queue-type", _) => {
                    Value::Text(value.trim_ascii()).write_entry(name, &mut table);
                }
                _ => {}
            }
        }
        table
    }
}

/// The headers of a SEND or a MESSAGE that belong to the frame.
#[derive(Default)]
struct Envelope<'a> {
    destination: Option<Text<'a>>,
    receipt: Option<Key>,
    transaction: Option<Key>,
    subscription: Option<Text<'a>>,
    message_id: Option<Text<'a>>,
    ack: Option<Key>,
    redelivered: Option<bool>,
    has_extensions: bool,
}

pub(super) fn property(header: &[u8]) -> Option<Property> {
    Some(match header {
        b"content-type" => Property::ContentType,
        b"content-encoding" => Property::ContentEncoding,
        b"priority" => Property::Priority,
        b"correlation-id" => Property::CorrelationId,
        b"reply-to" => Property::ReplyTo,
        b"expiration" => Property::Expiration,
        b"amqp-message-id" => Property::MessageId,
        b"timestamp" => Property::Timestamp,
        b"type" => Property::Type,
        b"user-id" => Property::UserId,
        b"app-id" => Property::AppId,
        _ => return None,
    })
}

/// The broker keeps all other headers of a SEND with the message, even those that only concern the frame.
fn convert<'a>(from: Peer, frame: Frame<'a>) -> (Envelope<'a>, Converted<'a>) {
    let mut envelope = Envelope::default();
    let mut converted = Converted::default();
    for (name, value) in frame.headers {
        let value = frame.value(value);
        match (name, from) {
            (b"destination", _) => _ = envelope.destination.get_or_insert(value),
            (b"subscription", Peer::Broker) => _ = envelope.subscription.get_or_insert(value),
            (b"message-id", Peer::Broker) => _ = envelope.message_id.get_or_insert(value),
            (b"ack", Peer::Broker) => _ = envelope.ack.get_or_insert(Key::of(&value)),
            (b"redelivered", Peer::Broker) => _ = envelope.redelivered.get_or_insert(*value == *b"true"),
            (b"content-length", Peer::Broker) => {}
            (b"persistent", _) if *value == *b"true" => converted.set(Property::DeliveryMode, &b"2"[..]),
            (b"persistent", _) => {}
            _ => match property(name) {
                Some(property) => converted.set(property, value),
                None => {
                    match name {
                        b"receipt" => _ = envelope.receipt.get_or_insert(Key::of(&value)),
                        b"transaction" => _ = envelope.transaction.get_or_insert(Key::of(&value)),
                        _ => envelope.has_extensions |= name.starts_with(b"x-"),
                    }
                    converted.add_header(unescape(name), value);
                }
            },
        }
    }
    (envelope, converted)
}

/// Makes the record but for its body, with the route that it has in RabbitMQ. Says whether that declares a queue.
fn message(
    from: Peer,
    envelope: &Envelope<'_>,
    converted: Converted<'_>,
    passed: &Passed,
    decoding: &mut Decoding<'_>,
) -> (Box<Message>, bool) {
    let mut extras = Vec::with_capacity(160);
    for (name, text) in [("destination", &envelope.destination), ("message_id", &envelope.message_id)] {
        if let Some(text) = text {
            Value::Text(text).write_entry(name.as_bytes(), &mut extras);
        }
    }
    let properties = converted.encode(passed.buffer(), &mut extras);
    let mut message = passed.message(from, properties, decoding);
    message.extras = message.store(&extras);
    let destination = envelope.destination.as_deref().and_then(|text| Destination::parse(from, text));
    if let Some((exchange, key)) = destination.as_ref().map(Destination::route) {
        message.set_route(exchange, key);
    }
    (message, matches!(destination, Some(Destination::Queue(_))))
}

fn send(frame: Frame<'_>, passed: &Passed, decoding: &mut Decoding<'_>) -> Sent {
    let (envelope, converted) = convert(Peer::Client, frame);
    let (mut message, declares) = message(Peer::Client, &envelope, converted, passed, decoding);
    message.mandatory = Some(false);
    message.replace_body(passed.body());
    let declares = declares.then(|| if envelope.has_extensions { frame.arguments() } else { Vec::new() });
    Sent { message, receipt: envelope.receipt, transaction: envelope.transaction, declares }
}

/// Splits RabbitMQ's `T_subscription@@session@@tag`. A subscription without an id has `Q_` and its destination.
fn split_message_id(id: &[u8]) -> Option<(&[u8], u64)> {
    let rest = id.strip_prefix(b"T_").or(id.strip_prefix(b"Q_"))?;
    let digits = rest.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let (rest, tag) = rest.split_at(rest.len() - digits);
    let rest = rest.strip_suffix(b"@@")?;
    let first = memchr::memchr_iter(b'@', rest).find(|&place| rest[place..].starts_with(b"@@"))?;
    Some((&rest[..first], number(tag)?))
}

fn deliver(frame: Frame<'_>, passed: &Passed, decoding: &mut Decoding<'_>) -> Delivered {
    let (envelope, converted) = convert(Peer::Broker, frame);
    let (mut message, _) = message(Peer::Broker, &envelope, converted, passed, decoding);
    let message_id = envelope.message_id.as_deref().unwrap_or_default();
    let (named, tag) = split_message_id(message_id).unzip();
    let subscription =
        envelope.subscription.as_deref().or(named).or(envelope.destination.as_deref()).unwrap_or_default();
    message.consumer_tag = message.store(subscription);
    message.delivery_tag = tag;
    message.redelivered = envelope.redelivered;
    message.replace_body(passed.body());
    Delivered {
        message,
        subscription: Key::of(subscription),
        id: envelope.ack.unwrap_or_else(|| Key::of(message_id)),
        asks_for_ack: envelope.ack.is_some(),
        is_reply: subscription.starts_with(b"/temp-queue/"),
    }
}

fn settle(command: Command, frame: Frame<'_>) -> Option<Settlement> {
    let outcome = match command {
        Command::Ack => Outcome::Acked,
        _ if frame.flag("requeue") == Some(false) => Outcome::Rejected,
        _ => Outcome::Requeued,
    };
    let id = frame.key("id").or_else(|| frame.key("message-id"))?;
    Some(Settlement { id, outcome, transaction: frame.key("transaction") })
}

fn subscribe(frame: Frame<'_>) -> Option<Subscribe> {
    let destination = frame.name("destination")?;
    let is_bound = matches!(Destination::parse(Peer::Client, &destination), Some(Destination::Exchange(..)));
    let declaration = Declaration {
        durable: frame.flag("durable").or(frame.flag("persistent")).unwrap_or(!is_bound),
        exclusive: frame.flag("exclusive").unwrap_or(destination.starts_with(b"/exchange/")),
        auto_delete: frame.flag("auto-delete").unwrap_or(is_bound),
        arguments: frame.arguments()[..].into(),
        ..Declaration::default()
    };
    Some(Subscribe {
        id: frame.name("id").unwrap_or(destination.clone()),
        destination,
        mode: match frame.text("ack").as_deref() {
            Some(b"client") => AckMode::Client,
            Some(b"client-individual") => AckMode::Individual,
            _ => AckMode::Auto,
        },
        prefetch: frame.text("prefetch-count").and_then(|count| number(&count)),
        receipt: frame.key("receipt"),
        queue_name: frame.name("x-queue-name"),
        declaration,
    })
}

fn error(frame: Frame<'_>, body: &[u8]) -> Error {
    // Some brokers quote the frame that they refuse, and that may be a login.
    let line = body.split(|&byte| byte == b'\n').next().unwrap_or_default().trim_ascii();
    let is_safe = |text: &&[u8]| [&b"passcode"[..], b"eyJ"].iter().all(|mark| memmem::find(text, mark).is_none());
    Error {
        summary: frame.text("message").as_deref().filter(is_safe).unwrap_or_default().into(),
        detail: Some(line).filter(is_safe).unwrap_or_default().into(),
        receipt: frame.key("receipt-id"),
        subscription: frame.name("subscription"),
    }
}

fn control(command: Command, frame: Frame<'_>, body: &[u8], claims: &[String]) -> Option<Control> {
    Some(match command {
        Command::Connect => Control::Connect {
            login: sasl::by_password(frame.text("login").as_deref(), frame.text("passcode").as_deref(), claims),
            host: frame.name("host"),
            client_id: frame.name("client-id"),
        },
        Command::Connected => {
            let beats = frame.text("heart-beat").unwrap_or_default();
            let millis = beats.split(|&byte| byte == b',').nth(1).and_then(number::<u64>).unwrap_or(0);
            let version = frame.name("version").unwrap_or("1.0".into());
            Control::Connected { version, server: frame.name("server"), heartbeat: millis.div_ceil(1000) }
        }
        Command::Subscribe => Control::Subscribe(subscribe(frame)?),
        Command::Unsubscribe => Control::Unsubscribe { id: frame.name("id").or(frame.name("destination"))? },
        Command::Begin => Control::Begin(frame.key("transaction")?),
        Command::Commit => Control::Commit { transaction: frame.key("transaction")?, receipt: frame.key("receipt") },
        Command::Abort => Control::Abort(frame.key("transaction")?),
        Command::Disconnect => Control::Disconnect,
        Command::Error => Control::Error(error(frame, body)),
        Command::Send | Command::Message | Command::Ack | Command::Nack | Command::Receipt => return None,
    })
}

pub(super) fn frame(Raw { passed, is_padded }: &Raw, decoding: &mut Decoding<'_>) -> Option<Decoded> {
    let (command, headers) = Command::parse(passed.head()).ok()??;
    let frame = Frame { headers: Headers(headers), is_padded: *is_padded };
    let decoded = match command {
        Command::Send => Some(Decoded::Send(Box::new(send(frame, passed, decoding)))),
        Command::Message => Some(Decoded::Message(Box::new(deliver(frame, passed, decoding)))),
        Command::Ack | Command::Nack => settle(command, frame).map(Decoded::Settle),
        Command::Receipt => frame.key("receipt-id").map(Decoded::Receipt),
        _ => control(command, frame, passed.body(), decoding.user_claims).map(|own| Decoded::Control(Box::new(own))),
    };
    if decoded.is_none() {
        decoding.malformed("it lacks a header that its command needs");
    }
    decoded
}
