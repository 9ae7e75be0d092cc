//! Spans as Zipkin's JSON, version 2.

use std::net::SocketAddr;

use super::span::{Span, Tag};
use crate::json::{Entries, Hex, Object, Put, Shown, ToJson};
use crate::model::Kind;

fn endpoint(service: &str, address: SocketAddr) -> impl ToJson {
    Entries(move |object| {
        object.put("serviceName", service.to_lowercase());
        object.put(if address.is_ipv4() { "ipv4" } else { "ipv6" }, Shown(address.ip()));
        object.put_some("port", Some(address.port()).filter(|&port| port != 0));
    })
}

pub(super) fn write(span: &Span<'_>, object: &mut Object<'_>) {
    let Span { record, message, context } = span;
    let trace = context.trace.to_be_bytes();
    let tags = Entries(|object| {
        for (key, tag) in span.tags() {
            match tag {
                Tag::Text(text) => object.put(key, &*text),
                Tag::Number(number) => object.put(key, Shown(number)),
                Tag::Flag(flag) => object.put(key, Shown(flag)),
            };
        }
        object.put_some("error", span.error().as_ref().map(|(_, words)| &**words));
    });
    object
        // A 64-bit id keeps its length, as in the application's own spans.
        .put("traceId", Hex(trace.strip_prefix(&[0; 8]).unwrap_or(&trace)))
        .put_some("parentId", context.parent.map(u64::to_be_bytes).as_ref().map(|parent| Hex(parent)))
        .put("id", Hex(&context.id.to_be_bytes()))
        .put("kind", if message.kind == Kind::Publish { "PRODUCER" } else { "CONSUMER" })
        .put("name", span.name().to_lowercase())
        .put("timestamp", record.stamp.time.0 / 1000)
        .put_some("duration", message.outcome_after.map(|after| (after / 1000).max(1)))
        .put("localEndpoint", endpoint(&span.service(), record.client.address))
        .put("remoteEndpoint", endpoint("broker", record.client.server))
        .put("tags", tags);
}
