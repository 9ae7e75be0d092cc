//! Spans as Zipkin's JSON, version 2.

use std::net::SocketAddr;

use super::span::{Span, Tag, Tags, service};
use crate::json::{Digits, Entries, Hex, Object, Put, Shown, ToJson};
use crate::model::{Client, Kind};

fn lowercase(mut name: String) -> String {
    name.make_ascii_lowercase();
    if name.is_ascii() { name } else { name.to_lowercase() }
}

fn endpoint(service: &str, address: SocketAddr) -> impl ToJson {
    Entries(move |object| {
        object.put("serviceName", service.to_lowercase());
        object.put(if address.is_ipv4() { "ipv4" } else { "ipv6" }, address.ip());
        object.put_some("port", Some(address.port()).filter(|&port| port != 0));
    })
}

fn put_endpoints(client: &Client, object: &mut Object<'_>) {
    object.put("localEndpoint", endpoint(&service(client), client.address));
    object.put("remoteEndpoint", endpoint("broker", client.server));
}

/// Renders the entries that all spans of a client share.
pub(super) fn endpoints(client: &Client) -> Vec<u8> {
    let mut rendered = Vec::new();
    put_endpoints(client, &mut Object::begin(&mut rendered));
    rendered
}

/// The value of every tag is a string.
impl Tags for Object<'_> {
    #[inline(always)]
    fn tag(&mut self, key: &str, tag: Option<Tag<'_>>) {
        match tag {
            Some(Tag::Text(text)) => self.put(key, text),
            Some(Tag::Number(number)) => self.put(key, Digits(number)),
            Some(Tag::Flag(flag)) => self.put(key, Shown(flag)),
            None => self,
        };
    }
}

pub(super) fn write(span: &Span<'_>, endpoints: &[u8], object: &mut Object<'_>) {
    let Span { record, message, context, .. } = span;
    let trace = context.trace.to_be_bytes();
    let tags = Entries(|object| {
        span.put_tags(object);
        object.put_some("error", span.error().as_ref().map(|(_, words)| &**words));
    });
    object
        // A 64-bit id keeps its length, as in the application's own spans.
        .put("traceId", Hex(trace.strip_prefix(&[0; 8]).unwrap_or(&trace)))
        .put_some("parentId", context.parent.map(u64::to_be_bytes).as_ref().map(|parent| Hex(parent)))
        .put("id", Hex(&context.id.to_be_bytes()))
        .put("kind", if message.kind == Kind::Publish { "PRODUCER" } else { "CONSUMER" })
        .put("name", lowercase(span.name()))
        .put("timestamp", record.stamp.time.0 / 1000)
        .put_some("duration", message.outcome_after.map(|after| (after / 1000).max(1)))
        .put_rendered(endpoints, |object| put_endpoints(&record.client, object))
        .put("tags", tags);
}
