//! Packets in the shape of `tshark -T json --no-duplicate-keys`, in which every value is a string.

mod v091;
mod v10;

use super::json::{Entries, List, Object, Put, Shown, ToJson};
use crate::amqp::Layout;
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

struct Dissected<'a>(&'a Frame, Protocol);

impl ToJson for Dissected<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        let Dissected(Frame { layout, bytes, .. }, protocol) = *self;
        let object = &mut Object::begin(out);
        match *layout {
            Layout::V091(kind, channel) => v091::dissect(protocol, kind, channel, bytes, object),
            Layout::V10 { begins_message } => v10::dissect(bytes, begins_message, object),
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
    packet.put("_index", Shown(stamp.time.civil().strftime("packets-%Y-%m-%d"))).put("_type", "doc");
    packet.put("_score", None::<u8>).put("_source", Entries(|object| _ = object.put("layers", &layers))).end();
}
