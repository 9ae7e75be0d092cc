//! The formats of RabbitMQ's Firehose and its tracing plugin.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::erlang::{binary, term};
use super::words::or_unknown;
use crate::json::{Entries, List, Object, Put, Shown, ToJson};
use crate::model::{Body, Kind, Limits, Message, Name, Properties, Record, Timestamp, Value, printable};

/// The tracing plugin's text breaks lists that are longer.
const LINE_WIDTH: usize = 80;

fn routed_queues(message: &Message) -> Option<&[Name]> {
    message.routing.as_ref()?.known_queues()
}

fn connection(record: &Record) -> String {
    format!("{} -> {}", record.client.address, record.client.server)
}

fn timestamp(time: Timestamp) -> String {
    format!("{:.3}", time.civil().display_with_offset(jiff::tz::Offset::UTC))
}

/// A value as the Firehose or the tracing plugin shows it. The two differ on void and on timestamps.
#[derive(Clone, Copy)]
struct Traced<'a> {
    value: Value<'a>,
    is_plugin: bool,
    depth: usize,
}

impl ToJson for Traced<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        let inner = |value| Traced { value, depth: self.depth + 1, ..*self };
        match self.value {
            Value::Void if self.is_plugin => "undefined".write(out),
            Value::Timestamp(seconds) if !self.is_plugin && self.depth > 0 => {
                match jiff::Timestamp::from_second(seconds as i64) {
                    Ok(time) => Shown(time.display_with_offset(jiff::tz::Offset::UTC)).write(out),
                    Err(_) => seconds.write(out),
                }
            }
            Value::Array(_) | Value::Table(_) if self.depth >= Limits::NESTING => "...".write(out),
            Value::Array(items) => List(items.map(inner)).write(out),
            Value::Table(entries) => Entries(|object| {
                for (name, value) in entries {
                    object.put_named(name, inner(value));
                }
            })
            .write(out),
            value => value.write(out),
        }
    }
}

/// Writes the entries that the Firehose and the tracing plugin have in common.
fn put_shared(record: &Record, message: &Message, is_plugin: bool, object: &mut Object<'_>) {
    let properties = |properties: Properties<'_>, object: &mut Object<'_>| {
        for (property, value) in properties {
            object.put(property.name(), Traced { value, is_plugin, depth: 0 });
        }
    };
    object
        .put("node", &record.client.node)
        .put("connection", connection(record))
        .put("vhost", &record.client.vhost)
        .put("user", &record.client.user)
        .put("channel", message.channel)
        .put("routing_keys", List(message.routing_keys().collect::<Vec<_>>().iter()))
        .put("properties", message.known_properties().map(|known| Entries(move |object| properties(known, object))));
}

pub(super) fn write_firehose(record: &Record, message: &Message, payload_bytes: usize, out: &mut Vec<u8>) {
    let headers = Entries(|object| {
        object.put("exchange_name", message.exchange());
        put_shared(record, message, false, object);
        match message.kind {
            Kind::Publish => object.put("routed_queues", routed_queues(message).map(|queues| List(queues.iter()))),
            _ => object.put("redelivered", message.redelivered.map(u8::from)),
        };
    });
    let object = &mut Object::begin(out);
    object.put("routing_key", message.trace_key().as_deref()).put("headers", headers);
    let (body, is_cut) = message.body(payload_bytes);
    match body {
        Body::Text(text) => object.put("body", text),
        Body::Binary(bytes) => object.put("body_base64", BASE64_STANDARD.encode(bytes)),
    };
    object.put_if("body_truncated", is_cut).put_some("body_withheld", message.withheld()).end();
    out.push(b'\n');
}

fn verb(message: &Message) -> &'static str {
    if message.kind == Kind::Publish { "published" } else { "received" }
}

fn payload(message: &Message, limit: usize) -> &[u8] {
    &message.kept_body()[..message.kept_body().len().min(limit)]
}

pub(super) fn write_json(record: &Record, message: &Message, payload_bytes: usize, out: &mut Vec<u8>) {
    let object = &mut Object::begin(out);
    object
        .put("timestamp", timestamp(record.stamp.time))
        .put("type", verb(message))
        .put("exchange", message.exchange());
    put_shared(record, message, true, object);
    match message.kind {
        Kind::Publish => {
            object.put("queue", "none").put("routed_queues", routed_queues(message).map(|queues| List(queues.iter())))
        }
        _ => object.put("queue", &message.queue).put("routed_queues", "none"),
    };
    let payload = payload(message, payload_bytes);
    object
        .put("payload", BASE64_STANDARD.encode(payload))
        .put_if("payload_truncated", message.is_cut_at(payload.len()))
        .put_some("payload_withheld", message.withheld())
        .end();
    out.push(b'\n');
}

fn labelled_list(label: &str, items: Vec<String>) -> String {
    let label = format!("{label:<13} ");
    let line = format!("{label}[{}]", items.join(","));
    if line.len() < LINE_WIDTH {
        line
    } else {
        format!("{label}[{}]", items.join(&format!(",\n{:1$}", "", label.len() + 1)))
    }
}

pub(super) fn write_text(record: &Record, message: &Message, payload_bytes: usize, out: &mut Vec<u8>) {
    let destination = match (message.kind, routed_queues(message)) {
        (Kind::Publish, Some(queues)) => {
            labelled_list("Routed queues:", queues.iter().map(|queue| binary(queue)).collect())
        }
        (Kind::Publish, None) => "Routed queues: ?".into(),
        _ => format!("Queue:        {}", or_unknown(message.queue.as_deref())),
    };
    let mut properties: Vec<String> = message
        .properties()
        .map(|(property, value)| match value {
            Value::Integer { value, .. } => (property, format!("signedint,{value}")),
            Value::Timestamp(seconds) => (property, format!("signedint,{seconds}")),
            _ => (property, term(value, 0)),
        })
        .map(|(property, term)| format!("{{{},{term}}}", binary(property.name().as_bytes())))
        .collect();
    properties.reverse();
    let lines: Vec<_> = payload(message, payload_bytes).split(|&byte| byte == b'\n').map(printable).collect();
    let client = &record.client;
    let _ = write!(
        out,
        "\n{}\n{}: Message {}\n\nNode:         {}\nConnection:   {}\nVirtual host: {}\nUser:         {}\n\
         Channel:      {}\nExchange:     {}\n{}\n{destination}\n{}\nPayload: \n{}\n",
        "=".repeat(LINE_WIDTH),
        timestamp(record.stamp.time),
        verb(message),
        or_unknown(client.node.as_deref()),
        connection(record),
        or_unknown(client.vhost.as_deref()),
        or_unknown(client.user.as_deref()),
        message.channel,
        or_unknown(message.exchange()),
        labelled_list("Routing keys:", message.routing_keys().map(binary).collect()),
        labelled_list("Properties:", properties),
        lines.join("\n"),
    );
}
