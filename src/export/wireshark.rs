//! Packets in the shape of `tshark -T json --no-duplicate-keys`, in which every value is a string.

use crate::json::{Entries, List, Object, Put, Shown, ToJson};
use crate::model::{Event, Frame, Peer, Record, SECOND};
use crate::protocol::Bodies;

struct Dissected<'a>(&'a Frame, Bodies);

impl ToJson for Dissected<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        let object = &mut Object::begin(out);
        crate::protocol::dissect(self.0, self.1, object);
        object.end();
    }
}

pub(super) fn is_same_packet(first: &Record, second: &Record) -> bool {
    (first.stamp.packet, first.stamp.file, first.client.connection)
        == (second.stamp.packet, second.stamp.file, second.client.connection)
}

/// Writes the records of one packet, after a comma.
pub(super) fn write(records: &[Record], payload_bytes: usize, out: &mut Vec<u8>) {
    let bodies = if payload_bytes == 0 { Bodies::LeftOut } else { Bodies::Shown };
    let frames = records.iter().filter_map(|record| match &record.event {
        Event::Frame(frame) => Some(Dissected(frame, bodies)),
        _ => None,
    });
    let Some(Dissected(first, _)) = frames.clone().next() else { return };
    let Some(Record { stamp, client, .. }) = records.last() else { return };
    if !records.iter().any(|record| record.selected) {
        return;
    }
    let [near, far] = client.packet_ends;
    let (source, destination) = if first.from == Peer::Client { (near, far) } else { (far, near) };
    let ip = if source.is_ipv4() { "ip" } else { "ipv6" };
    let frame = Entries(|object| {
        let epoch = format!("{}.{:09}", stamp.time.0.div_euclid(SECOND), stamp.time.0.rem_euclid(SECOND));
        object
            .put_some("frame.time_epoch", stamp.time.known().map(|_| epoch))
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
    let hit = Entries(|object| {
        object.put("layers", &layers);
    });
    out.extend_from_slice(b",\n");
    let mut packet = Object::begin(out);
    packet.put("_index", Shown(stamp.time.civil().strftime("packets-%Y-%m-%d"))).put("_type", "doc");
    packet.put("_score", None::<u8>).put("_source", hit).end();
}
