//! Spans in the JSON encoding of OTLP: each one a `ResourceSpans` of its own.

use std::iter::once;

use serde_json::Value;

use super::span::{Span, Tag, Tags, service};
use crate::json::{Digits, Entries, Hex, List, Object, Put, ToJson};
use crate::model::Kind;

const INTERNAL: u8 = 1;
const SERVER: u8 = 2;
const CLIENT: u8 = 3;
const PRODUCER: u8 = 4;
const CONSUMER: u8 = 5;
const STATUS_ERROR: u8 = 2;

struct Attribute<'a>(&'a str, Tag<'a>);

impl ToJson for Attribute<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        let value = Entries(|object| {
            match &self.1 {
                Tag::Text(text) => object.put("stringValue", text),
                Tag::Number(number) => object.put("intValue", Digits((*number).min(i64::MAX as u64))),
                Tag::Flag(flag) => object.put("boolValue", flag),
            };
        });
        Object::begin(out).put("key", self.0).put("value", value).end();
    }
}

/// Writes each tag as an item of a list, with a comma after it.
struct Items<'a>(&'a mut Vec<u8>);

impl Tags for Items<'_> {
    fn tag(&mut self, key: &str, tag: Option<Tag<'_>>) {
        if let Some(tag) = tag {
            Attribute(key, tag).write(self.0);
            self.0.push(b',');
        }
    }
}

struct Attributes<'a>(&'a Span<'a>);

impl ToJson for Attributes<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        out.push(b'[');
        let items = &mut Items(out);
        self.0.put_tags(items);
        let client = &self.0.record.client;
        let ends = [
            ("client.address", "client.port", client.address),
            ("server.address", "server.port", client.server),
            ("network.peer.address", "network.peer.port", client.server),
        ];
        for (address, port, end) in ends {
            items.tag(address, Some(Tag::Text(end.ip().to_string().as_bytes())));
            items.tag(port, Some(Tag::Number(end.port().into())));
        }
        out.pop();
        out.push(b']');
    }
}

fn wrap(service: &str, span: impl ToJson, object: &mut Object<'_>) {
    let service = Attribute("service.name", Tag::Text(service.as_bytes()));
    let library = Entries(|object| {
        object.put("name", env!("CARGO_PKG_NAME"));
    });
    let scope = Entries(|object| {
        object.put("scope", &library).put("spans", List(once(&span)));
    });
    let resource = Entries(|object| {
        object.put("attributes", List(once(&service)));
    });
    object.put("resource", resource);
    object.put("scopeSpans", List(once(&scope)));
}

fn ids((trace, span): (u128, u64), object: &mut Object<'_>) {
    object.put("traceId", Hex(&trace.to_be_bytes())).put("spanId", Hex(&span.to_be_bytes()));
}

/// Writes a span's parent, times and status.
fn details(parent: Option<u64>, [start, duration]: [u64; 2], error: Option<&str>, object: &mut Object<'_>) {
    object.put_some("parentSpanId", parent.map(u64::to_be_bytes).as_ref().map(|parent| Hex(parent)));
    object.put("startTimeUnixNano", Digits(start)).put("endTimeUnixNano", Digits(start.saturating_add(duration)));
    if let Some(words) = error {
        let status = Entries(|object| {
            object.put("code", STATUS_ERROR).put("message", words);
        });
        object.put("status", status);
    }
}

pub(super) fn write(span: &Span<'_>, object: &mut Object<'_>) {
    let Span { record, message, context, .. } = span;
    let kind = match message.kind {
        Kind::Publish | Kind::Return => PRODUCER,
        Kind::Deliver => CONSUMER,
        Kind::Get => CLIENT,
    };
    let entries = Entries(|object| {
        ids((context.trace, context.id), object);
        object.put("name", span.name()).put("kind", kind).put("attributes", Attributes(span));
        let times = [record.stamp.time.0, message.outcome_after.unwrap_or(0)].map(|nanos| nanos.max(0) as u64);
        details(context.parent, times, span.error().as_ref().map(|(_, words)| &**words), object);
        let link = context.producer.map(|producer| Entries(move |object| ids(producer, object)));
        object.put_some("links", link.as_ref().map(|link| List(once(link))));
    });
    wrap(&service(&record.client), entries, object);
}

/// Converts a span from Zipkin's JSON.
pub(super) fn convert(span: &Value, object: &mut Object<'_>) {
    let id = |key: &str| u128::from_str_radix(span[key].as_str()?, 16).ok();
    let nanos = |micros: &Value| micros.as_u64().unwrap_or(0).saturating_mul(1000);
    let kinds = [("SERVER", SERVER), ("CLIENT", CLIENT), ("PRODUCER", PRODUCER), ("CONSUMER", CONSUMER)];
    let kind = kinds.into_iter().find(|(name, _)| span["kind"] == *name).map_or(INTERNAL, |(_, kind)| kind);
    let tags = span["tags"].as_object().into_iter().flatten().map(|(key, value)| (&**key, value));
    let attributes: Vec<_> = tags
        .chain([("peer.service", &span["remoteEndpoint"]["serviceName"])])
        .filter_map(|(key, value)| Some(Attribute(key, Tag::Text(value.as_str()?.as_bytes()))))
        .collect();
    let events = span["annotations"].as_array().into_iter().flatten().map(|annotation| {
        Entries(move |object| {
            object
                .put("timeUnixNano", Digits(nanos(&annotation["timestamp"])))
                .put_some("name", annotation["value"].as_str());
        })
    });
    let entries = Entries(|object| {
        ids((id("traceId").unwrap_or(0), id("id").unwrap_or(0) as u64), object);
        object.put_some("name", span["name"].as_str()).put("kind", kind);
        object.put("attributes", List(attributes.iter())).put("events", List(events.clone()));
        let times = [&span["timestamp"], &span["duration"]].map(nanos);
        details(id("parentId").map(|parent| parent as u64), times, span["tags"]["error"].as_str(), object);
    });
    wrap(span["localEndpoint"]["serviceName"].as_str().unwrap_or("unknown_service"), entries, object);
}
