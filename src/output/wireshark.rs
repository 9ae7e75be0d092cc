//! Packets in the shape of `tshark -T json --no-duplicate-keys`, in which every value is a string.

use super::json::{Entries, List, Object, Plain, Shown, ToJson};
use crate::amqp::v091::frame::Kind;
use crate::amqp::v091::method::{self, Argument, Arguments};
use crate::amqp::v091::spec::{Domain, Method};
use crate::amqp::v091::{ContentHeader, Properties, Value};
use crate::base::{Peer, Protocol, SECOND};
use crate::record::{Event, Frame, Record};

/// Bytes as `7b:22`.
struct Octets<'a>(&'a [u8]);

impl ToJson for Octets<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        let digits = const_hex::encode(self.0);
        out.push(b'"');
        digits.as_bytes().chunks(2).for_each(|pair| out.extend_from_slice(&[pair[0], pair[1], b':']));
        out.pop_if(|last| *last == b':');
        out.push(b'"');
    }
}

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

struct Dissected<'a>(&'a Frame, Protocol);

impl ToJson for Dissected<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        let Dissected(Frame { kind, channel, payload, .. }, protocol) = self;
        let object = &mut Object::begin(out);
        object
            .put("amqp.type", Shown(*kind as u8))
            .put("amqp.channel", Shown(channel))
            .put("amqp.length", Shown(payload.len()));
        match (kind, method::ids(payload), ContentHeader::parse(payload)) {
            (Kind::Method, Some((class, id, _)), _) => {
                object.put("amqp.method.class", Shown(class)).put("amqp.method.method", Shown(id));
                if let Some((method, encoded)) = method::identify(payload, *protocol) {
                    object.put("amqp.method.arguments", Entries(|object| arguments(method, encoded, object)));
                }
            }
            (Kind::Header, _, Some(header)) => {
                let flags =
                    header.properties.first_chunk().map(|flags| format!("0x{:04x}", u16::from_be_bytes(*flags)));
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
            (Kind::Body, ..) => _ = object.put("amqp.payload", Octets(payload)),
            _ => {}
        }
        object.end();
    }
}

pub(super) fn is_same_packet(first: &Record, second: &Record) -> bool {
    (first.stamp.packet, first.stamp.file, first.client.connection)
        == (second.stamp.packet, second.stamp.file, second.client.connection)
}

/// Writes the records of one packet, after a comma.
pub(super) fn write(records: &[Record], out: &mut Vec<u8>) {
    let frames = records.iter().filter_map(|record| match &record.event {
        Event::Frame(frame) => Some(Dissected(frame, record.client.protocol)),
        _ => None,
    });
    let (Some(Dissected(first, _)), Some(Record { stamp, client, .. })) = (frames.clone().next(), records.last())
    else {
        return;
    };
    if !records.iter().any(|record| record.selected) {
        return;
    }
    let [near, far] = client.packet_ends;
    let (source, destination) = if first.from == Peer::Client { (near, far) } else { (far, near) };
    let ip = if source.is_ipv4() { "ip" } else { "ipv6" };
    let frame = Entries(|object| {
        let epoch = format!("{}.{:09}", stamp.time.0.div_euclid(SECOND), stamp.time.0.rem_euclid(SECOND));
        object
            .put("frame.time_epoch", epoch)
            .put("frame.number", Shown(stamp.packet))
            .put("frame.len", Shown(first.wire_len));
    });
    let addresses = Entries(|object| {
        object.put(&format!("{ip}.src"), Shown(source.ip())).put(&format!("{ip}.dst"), Shown(destination.ip()));
    });
    let tcp = Entries(|object| {
        object.put("tcp.srcport", Shown(source.port())).put("tcp.dstport", Shown(destination.port()));
        object.put("tcp.stream", Shown(client.tcp_stream));
    });
    let traced = records.iter().filter(|record| record.id > 0).map(|record| {
        Entries(move |object| {
            object.put("trace.id", Shown(record.id)).put("trace.event", record.event_name());
            if let Some(message) = record.message() {
                object.put("trace.queue", &message.queue).put("trace.outcome", message.outcome.known());
                object.put("trace.publish", message.link.publisher().map(|publisher| Shown(publisher.id)));
            }
        })
    });
    let trace = Entries(|object| {
        object.put("trace.user", &client.user).put("trace.vhost", &client.vhost);
        object.put("trace.client", Shown(client.address)).put("trace.records", List(traced.clone()));
    });
    let layers = Entries(|object| {
        object.put("frame", &frame).put(ip, &addresses).put("tcp", &tcp);
        match frames.clone().count() {
            1 => object.put("amqp", frames.clone().next()),
            _ => object.put("amqp", List(frames.clone())),
        };
        object.put("trace", &trace);
    });
    out.extend_from_slice(b",\n");
    let mut packet = Object::begin(out);
    packet.put("_index", Shown(stamp.time.civil().strftime("packets-%Y-%m-%d"))).put("_type", Plain(b"doc"));
    packet.put("_score", None::<u8>).put("_source", Entries(|object| _ = object.put("layers", &layers))).end();
}
