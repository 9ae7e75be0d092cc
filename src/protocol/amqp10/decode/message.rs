//! A 1.0 message as a record, less what only its link can tell.

use super::properties::{Converted, Sections};
use super::tables;
use super::tables::name;
use crate::correlate::fingerprint;
use crate::model;
use crate::model::{Kind, Message, Peer, Properties, Span, Withholding};
use crate::protocol::amqp10::decoded::{Control, Transfer};
use crate::protocol::amqp10::raw::{BodyKind, Transferred};
use crate::protocol::amqp10::wire::spec::Composite;
use crate::protocol::amqp10::wire::value::{Head, Item, Value};
use crate::protocol::decoding::Decoding;

/// A larger list or map is shown as it is encoded.
const LARGEST_AS_JSON: usize = 256 << 10;
/// A message's buffer has this much room beside its sections, for the names that the link adds.
const SPARE_BYTES: usize = 128;

fn control(value: Item<'_>) -> Option<Control> {
    let [first, second] = value.fields();
    match value.composite() {
        Some(Composite::Declare) => Some(Control::Declare),
        Some(Composite::Discharge) => Some(Control::Discharge { transaction: name(first)?, fail: second.is_true() }),
        _ => matches!(value.value, Value::Map(_)).then(|| Control::Map(tables::entries(value)[..].into())),
    }
}

/// Returns the items of all sequence sections, or the one value, as JSON.
fn as_json(kind: BodyKind, mut encoded: &[u8]) -> Option<Vec<u8>> {
    let mut contents = Vec::new();
    while !encoded.is_empty() {
        let (content, rest) = Item::parse_content(encoded)?;
        contents.push(content);
        encoded = rest;
    }
    let mut json = Vec::new();
    let written = match kind {
        BodyKind::Sequence => serde::Serializer::collect_seq(
            &mut serde_json::Serializer::new(&mut json),
            contents.iter().flat_map(Item::items),
        ),
        _ => serde_json::to_writer(&mut json, contents.first()?),
    };
    written.ok().map(|()| json)
}

/// Sets the message's body from its sections. Strings and bytes are shown as they are, and other values as JSON.
fn show_value(kind: BodyKind, encoded: &[u8], message: &mut Message) {
    let is_whole = message.body_size == Some(encoded.len() as u64);
    match Head::parse(encoded) {
        Ok(Some(head)) if kind == BodyKind::Value && matches!(head.format >> 4, 0xa | 0xb) => {
            message.body_size = Some(head.data_len as u64);
            message.replace_body(&encoded[head.len..]);
        }
        _ => {
            let json = if is_whole && encoded.len() <= LARGEST_AS_JSON { as_json(kind, encoded) } else { None };
            message.decoded_size = json.as_ref().map(|json| json.len() as u64);
            message.replace_body(json.as_deref().unwrap_or(encoded));
        }
    }
}

pub(crate) fn transfer(from: Peer, transferred: Transferred, decoding: &mut Decoding<'_>) -> Box<Transfer> {
    Box::new(convert(from, transferred, &[], decoding))
}

/// Decodes a message as a stream stores it. `extras` is a table of what its entry says.
pub(crate) fn stored_message(
    from: Peer,
    encoded: Transferred,
    extras: &[u8],
    decoding: &mut Decoding<'_>,
) -> Box<Message> {
    convert(from, encoded, extras, decoding).message
}

#[inline]
fn convert(from: Peer, transferred: Transferred, more: &[u8], decoding: &mut Decoding<'_>) -> Transfer {
    let Transferred { channel, transfer: frame, bytes, body_start, body_kind, body_size, body_hash, is_secret, .. } =
        transferred;
    let (sections, body) = bytes.split_at(body_start);
    let sections = Sections::parse(sections);
    let Converted { bytes: properties, mut extras, exchange, routing_key, is_first_acquirer, .. } =
        sections.convert(Vec::with_capacity(bytes.len() + SPARE_BYTES));
    let as_broker = sections.as_broker();
    let (identity, marks, _) = fingerprint::identify(
        body_hash.unwrap_or(0),
        Properties::new(as_broker.as_ref().unwrap_or(&properties)),
        &mut decoding.scratch,
    );

    let kind = if from == Peer::Client { Kind::Publish } else { Kind::Deliver };
    let mut message = Box::new(Message::new(kind, channel, properties));
    // All the sections that matter come before the body.
    if body_size.is_some() {
        message.properties = Span::within(&message.bytes, &message.bytes);
    }
    message.identity = body_hash.map(|_| identity);
    message.marks = marks;
    message.body_size = body_size;
    if is_secret {
        message.withhold(Withholding::Token);
    }
    if kind == Kind::Deliver {
        message.delivery_tag = frame.delivery_id.map(u64::from);
        message.redelivered = (body_size.is_some() || !sections.header.is_null()).then_some(!is_first_acquirer);
        if let Some((exchange, key)) = exchange.zip(routing_key) {
            message.set_route(exchange, key);
        }
    }
    if frame.message_format != 0 {
        model::Value::from(i64::from(frame.message_format)).write_entry(b"message_format", &mut extras);
    }
    if body_kind != BodyKind::Data {
        let section: &[u8] = if body_kind == BodyKind::Value { b"value" } else { b"sequence" };
        model::Value::Text(section).write_entry(b"body_section", &mut extras);
    }
    if !more.is_empty() {
        extras.splice(..0, more.iter().copied());
        message.marks.hides_route = kind == Kind::Publish && !sections.annotations.get(b"x-routing-key").is_null();
    }
    message.extras = message.store(&extras);

    if body_kind == BodyKind::Data {
        message.replace_body(body);
    } else {
        show_value(body_kind, body, &mut message);
    }
    let may_be_control = body_kind == BodyKind::Value && body.len() <= LARGEST_AS_JSON;
    let value = if may_be_control { Item::parse_content(body) } else { None };
    Transfer { frame, message, control: value.and_then(|(value, _)| control(value)) }
}
