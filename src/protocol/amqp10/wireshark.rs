//! The fields of a 1.0 frame, under tshark's names.

use super::wire::frame;
use super::wire::frame::{Header, Start};
use super::wire::spec::Composite;
use super::wire::value::{Item, Value};
use crate::json::{Entries, List, Object, Octets, Put, Shown, ToJson};
use crate::model::Frame;
use crate::protocol::Bodies;

/// Returns a prefix and the names of a composite's fields. Names without a dot come after the prefix, and all come
/// after `amqp.`.
fn field_names(composite: Composite) -> (&'static str, &'static str) {
    const ARGUMENTS: &str = "performative.arguments";
    match composite {
        Composite::Open => (
            ARGUMENTS,
            "containerId hostname maxFrameSize channelMax idleTimeout outgoingLocales incomingLocales \
             arguments.offeredCapabilities desiredCapabilities properties",
        ),
        Composite::Begin => (
            ARGUMENTS,
            "remoteChannel nextOutgoingId incomingWindow outgoingWindow handleMax arguments.offeredCapabilities \
             desiredCapabilities properties",
        ),
        Composite::Attach => (
            ARGUMENTS,
            "name handle role sndSettleMode rcvSettleMode source target unsettled incompleteUnsettled \
             initDeliveryCount maxMessageSize arguments.offeredCapabilities desiredCapabilities properties",
        ),
        Composite::Flow => (
            ARGUMENTS,
            "nextIncomingId incomingWindow nextOutgoingId outgoingWindow handle deliveryCount linkCredit available \
             drain echo properties",
        ),
        Composite::Transfer => (
            ARGUMENTS,
            "handle deliveryId deliveryTag messageFormat settled more rcvSettleMode state resume aborted batchable",
        ),
        Composite::Disposition => (ARGUMENTS, "role first last settled state batchable"),
        Composite::Detach => (ARGUMENTS, "handle closed error"),
        Composite::End | Composite::Close | Composite::Rejected => (ARGUMENTS, "error"),
        Composite::Source => (
            "properties",
            "performative.arguments.address performative.arguments.terminusDurable expiryPolicy timeout dynamic \
             dynamicNodeProperties distributionMode filter defaultOutcome outcomes capabilities",
        ),
        Composite::Target => (
            "properties",
            "performative.arguments.address performative.arguments.terminusDurable expiryPolicy timeout dynamic \
             dynamicNodeProperties capabilities",
        ),
        Composite::Coordinator => ("properties", "capabilities"),
        Composite::Error => ("error", "condition description info"),
        Composite::Received => ("received", "sectionNumber sectionOffset"),
        Composite::Modified => ("modified", "deliveryFailed undeliverableHere messageAnnotations"),
        Composite::Declare => ("tx.arguments", "globalId"),
        Composite::Discharge => ("tx.arguments", "txnId fail"),
        Composite::Declared => ("tx.arguments", "txnId"),
        Composite::TransactionalState => ("tx.arguments", "txnId outcome"),
        Composite::SaslMechanisms => ("sasl", "mechanisms"),
        Composite::SaslInit => ("sasl", "mechanism initResponse performative.arguments.hostname"),
        Composite::SaslChallenge => ("sasl", "challenge"),
        Composite::SaslResponse => ("sasl", "response"),
        Composite::SaslOutcome => ("sasl", "saslCode addData"),
        Composite::Header => ("message", "durable priority ttl firstAcquirer performative.arguments.deliveryCount"),
        Composite::Properties => (
            "message",
            "messageId userId to subject replyTo correlationId contentType contentEncoding expiryTime creationTime \
             groupId groupSequence replyToGroupId",
        ),
        _ => ("", ""),
    }
}

/// Returns the name of a section or a delivery state, which goes by that whatever field holds it.
fn own_name(composite: Composite) -> Option<&'static str> {
    Some(match composite {
        Composite::Received => "delivery-state.received",
        Composite::Accepted => "delivery-state.accepted",
        Composite::Rejected => "delivery-state.rejected",
        Composite::Released => "delivery-state.released",
        Composite::Modified => "delivery-state.modified",
        Composite::Coordinator => "tx.coordinator",
        Composite::Declared => "tx.declared",
        Composite::TransactionalState => "tx.transactionalState",
        Composite::Header => "header",
        Composite::DeliveryAnnotations => "deliveryAnnotations",
        Composite::MessageAnnotations => "messageAnnotations",
        Composite::Properties => "properties",
        Composite::ApplicationProperties => "applicationProperties",
        Composite::Data => "data",
        Composite::Sequence => "sequence",
        Composite::Value => "value",
        Composite::Footer => "footer",
        _ => return None,
    })
}

/// Returns the type that tshark adds to the name of a field that may have several.
fn suffix(name: &str, value: Value<'_>) -> &'static str {
    let ends_with = |names: &[&str]| names.iter().any(|own| name.ends_with(own));
    match value {
        Value::Symbol(_) if ends_with(&["apabilities", "Locales", "outcomes", "mechanisms"]) => "_sym",
        _ if !ends_with(&[".address", ".to", ".replyTo", ".messageId", ".correlationId"]) => "",
        Value::Unsigned(_) => ".uint",
        Value::Binary(_) => ".bytes",
        Value::Uuid(_) => ".guid",
        _ => ".string",
    }
}

/// Composites nest no deeper than this in a frame that follows the standard.
const DEEPEST: usize = 6;

struct Dissected<'a>(Item<'a>, usize);

impl ToJson for Dissected<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        let Dissected(item, depth) = *self;
        match (item.value, item.composite().filter(|&own| own != Composite::Sequence && own != Composite::Value)) {
            (Value::List(_), Some(composite)) if depth < DEEPEST => {
                Entries(|object| fields(composite, item, depth, object)).write(out)
            }
            (Value::Bool(flag), _) => Shown(u8::from(flag)).write(out),
            (Value::Unsigned(number), _) => Shown(number).write(out),
            (Value::Signed(number), _) => Shown(number).write(out),
            (Value::Binary(bytes), _) => Octets(bytes).write(out),
            (Value::Timestamp(millis), _) => match jiff::Timestamp::from_millisecond(millis) {
                Ok(time) => Shown(time.strftime("%b %e, %Y %H:%M:%S.%N UTC")).write(out),
                Err(_) => Shown(millis).write(out),
            },
            _ => {
                let _ = serde_json::to_writer(out, &Item { descriptor: None, ..item });
            }
        }
    }
}

fn fields(composite: Composite, item: Item<'_>, depth: usize, object: &mut Object<'_>) {
    let (prefix, names) = field_names(composite);
    for (name, field) in names.split_whitespace().zip(item.items()).filter(|(_, field)| !field.is_null()) {
        let name = field.composite().and_then(own_name).unwrap_or(name);
        let key = if name.contains('.') || name == "messageAnnotations" {
            format!("amqp.{name}")
        } else {
            format!("amqp.{prefix}.{name}")
        };
        match field.value {
            Value::Binary(_) if composite.is_sasl() => object.put(&key, "(masked)"),
            value => object.put(&format!("{key}{}", suffix(&key, value)), Dissected(field, depth + 1)),
        };
    }
}

/// Writes the whole sections, and returns the bytes of one that goes on in the next frame.
fn sections<'a>(mut bytes: &'a [u8], bodies: Bodies, object: &mut Object<'_>) -> &'a [u8] {
    let mut found = Vec::new();
    while let Some((item, rest)) = Item::parse(bytes)
        && let Some(name) = item.composite().filter(|own| own.is_section()).and_then(own_name)
    {
        let is_body = matches!(item.composite(), Some(Composite::Data | Composite::Sequence | Composite::Value));
        if !is_body || bodies == Bodies::Shown {
            found.push((name, item));
        }
        bytes = rest;
    }
    for same in found.chunk_by(|first, second| first.0 == second.0) {
        let key = format!("amqp.{}", same[0].0);
        let mut all = same.iter().map(|&(_, item)| Dissected(item, 0));
        if same.len() == 1 {
            object.put(&key, all.next())
        } else {
            object.put(&key, List(all))
        };
    }
    bytes
}

fn envelope(header: Header, object: &mut Object<'_>) {
    object.put("amqp.length", Shown(header.len)).put("amqp.doff", Shown(header.offset / 4));
    object.put("amqp.type", Shown(header.kind)).put("amqp.channel", Shown(header.channel));
}

pub(super) fn dissect(Frame { bytes, begins_message, .. }: &Frame, bodies: Bodies, object: &mut Object<'_>) {
    match frame::start(bytes) {
        Ok(Start::Greeting) => {
            object.put("amqp.init.protocol", "AMQP");
            for (name, number) in ["id", "version_major", "version_minor", "version_revision"].iter().zip(&bytes[4..]) {
                object.put(&format!("amqp.init.{name}"), Shown(number));
            }
        }
        Ok(Start::Frame { header, performative, end }) => {
            envelope(header, object);
            object.put(
                if performative.is_sasl() { "amqp.sasl.method" } else { "amqp.performative" },
                Shown(performative as u8),
            );
            object.put_some(
                "amqp.method.arguments",
                frame::performative(&bytes[header.offset..]).map(|item| Dissected(item, 0)),
            );
            let rest = if *begins_message { sections(&bytes[end..], bodies, object) } else { &bytes[end..] };
            object.put_some("amqp.payload", (!rest.is_empty() && bodies == Bodies::Shown).then_some(Octets(rest)));
            object.put_some("amqp.payload", (bytes.len() < header.len).then_some("(masked)"));
        }
        _ => {
            if let Some(header) = Header::parse(bytes) {
                envelope(header, object);
            }
        }
    }
}
