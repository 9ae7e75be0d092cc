//! The fields of a 0-9-1 frame, under tshark's names.

use super::wire::content::ContentHeader;
use super::wire::frame::{HEADER_LEN, Header, Kind};
use super::wire::method;
use super::wire::method::{Argument, Arguments};
use super::wire::spec::{Domain, Method};
use crate::json::{Entries, Object, Octets, Put, Shown};
use crate::model::{Frame, Properties, Value};
use crate::protocol::Bodies;

fn arguments(method: Method, encoded: &[u8], object: &mut Object<'_>) {
    for ((name, argument), (_, domain)) in Arguments::new(method, encoded).zip(method.arguments()) {
        let name = if (method, name) == (Method::BasicConsume, "arguments") { "filter" } else { name };
        let key = format!("amqp.method.arguments.{name}");
        match argument {
            Argument::Flag(flag) => object.put(&key, Shown(u8::from(flag))),
            Argument::Number(number) => object.put(&key, Shown(number)),
            Argument::Text(bytes) if *domain == Domain::LongString => object.put(&key, Octets(bytes)),
            Argument::Text(text) => object.put(&key, text),
            Argument::Table(table) => object.put(&key, Value::Table(table)),
            Argument::Secret(_) => object.put(&key, "(masked)"),
        };
    }
}

fn properties(properties: Properties<'_>, object: &mut Object<'_>) {
    for (property, value) in properties {
        let key = format!("amqp.method.properties.{}", property.name());
        match value {
            Value::Integer { value, .. } => object.put(&key, Shown(value)),
            Value::Timestamp(seconds) => match jiff::Timestamp::from_second(seconds as i64) {
                Ok(time) => object.put(&key, Shown(time.strftime("%b %e, %Y %H:%M:%S.000000000 UTC"))),
                Err(_) => object.put(&key, Shown(seconds)),
            },
            Value::Text(text) => object.put(&key, text),
            _ => object.put(&key, value),
        };
    }
}

pub(super) fn dissect(frame: &Frame, bodies: Bodies, object: &mut Object<'_>) {
    let Ok(Some(Header { kind, channel, .. })) = Header::parse(&frame.bytes) else { return };
    let payload = &frame.bytes[HEADER_LEN..];
    object
        .put("amqp.type", Shown(kind as u8))
        .put("amqp.channel", Shown(channel))
        .put("amqp.length", Shown(payload.len()));
    match (kind, method::ids(payload), ContentHeader::parse(payload)) {
        (Kind::Method, Some((class, id, _)), _) => {
            object.put("amqp.method.class", Shown(class)).put("amqp.method.method", Shown(id));
            if let Some((method, encoded)) = method::identify(payload, frame.protocol) {
                object.put("amqp.method.arguments", Entries(|object| arguments(method, encoded, object)));
            }
        }
        (Kind::Header, _, Some(header)) => {
            let flags = header.properties.first_chunk().map(|flags| format!("0x{:04x}", u16::from_be_bytes(*flags)));
            object
                .put("amqp.header.class", Shown(header.class))
                .put("amqp.header.weight", Shown(header.weight))
                .put("amqp.header.body-size", Shown(header.body_size))
                .put("amqp.header.property-flags", flags)
                .put(
                    "amqp.header.properties",
                    Entries(|object| properties(Properties::new(header.properties), object)),
                );
        }
        (Kind::Body, ..) if bodies == Bodies::Shown => {
            object.put("amqp.payload", Octets(payload));
        }
        _ => {}
    }
}
