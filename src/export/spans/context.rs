//! Finds where a span belongs: in the application's trace if the message names one, else in one derived from the
//! capture.

use twox_hash::XxHash3_128;

use crate::model::{Client, Id, Link, Message, Record, Table};

#[derive(Clone, Copy)]
pub(super) struct SpanContext {
    pub(super) trace: u128,
    pub(super) id: u64,
    pub(super) parent: Option<u64>,
    /// These are the trace id and the span id of the publish that the message is tied to.
    pub(super) producer: Option<(u128, u64)>,
}

/// Derives an id that is the same in every run on one capture, and differs between captures.
fn derived(client: &Client, record: Id) -> u128 {
    let key = [client.first_seen.0 as u64, client.address.port().into(), record].map(u64::to_le_bytes);
    XxHash3_128::oneshot(key.as_flattened()) | 1 << 64 | 1
}

fn hex(digits: &[u8], lengths: &[usize]) -> Option<u128> {
    let is_hex = lengths.contains(&digits.len()) && digits.iter().all(u8::is_ascii_hexdigit);
    u128::from_str_radix(str::from_utf8(digits).ok().filter(|_| is_hex)?, 16).ok().filter(|&id| id != 0)
}

/// Parses the header of W3C Trace Context. Versions after `00` may add fields, and version `ff` is invalid.
fn traceparent(header: &[u8]) -> Option<(u128, u128)> {
    let parts: Vec<&[u8]> = header.splitn(5, |&byte| byte == b'-').collect();
    let [version, trace, span, flags, rest @ ..] = &parts[..] else { return None };
    let is_octet = |digits: &[u8]| digits.len() == 2 && digits.iter().all(u8::is_ascii_hexdigit);
    let is_valid = is_octet(version) && is_octet(flags) && *version != b"ff" && (rest.is_empty() || *version != b"00");
    hex(trace, &[32]).zip(hex(span, &[16])).filter(|_| is_valid)
}

fn b3(trace: &[u8], span: &[u8]) -> Option<(u128, u128)> {
    hex(trace, &[16, 32]).zip(hex(span, &[16]))
}

/// Returns the trace id and the span id that the application has put into the headers.
fn carried(headers: Table<'_>) -> Option<(u128, u64)> {
    let mut values = [None; 4];
    for (own, value) in headers {
        let names = ["traceparent", "b3", "X-B3-TraceId", "X-B3-SpanId"];
        if let Some(place) = names.iter().position(|name| own.eq_ignore_ascii_case(name.as_bytes())) {
            values[place].get_or_insert(value);
        }
    }
    let [w3c, single, trace, span] = values.map(|value| value?.text());
    let single = || {
        let mut parts = single?.split(|&byte| byte == b'-');
        b3(parts.next()?, parts.next()?)
    };
    w3c.and_then(traceparent).or_else(single).or_else(|| b3(trace?, span?)).map(|(trace, span)| (trace, span as u64))
}

impl SpanContext {
    pub(super) fn of(record: &Record, message: &Message) -> SpanContext {
        let of_link = |link: &Link| link.publisher().map(|publisher| derived(&publisher.client, publisher.id));
        let own = derived(&record.client, record.id);
        let carried = carried(message.properties().headers());
        // Across a shovel, the first publish is the root and the parent of the shovel's own.
        let origin = message.crossing.as_ref().and_then(|crossing| of_link(&crossing.origin));
        let publish = of_link(&message.link).or(origin);
        let trace = carried.map_or(origin.or(publish).unwrap_or(own), |(trace, _)| trace);
        let producer = publish.map(|publish| (trace, publish as u64));
        SpanContext { trace, id: own as u64, parent: producer.or(carried).map(|(_, span)| span), producer }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_valid_traceparent_is_followed() {
        let (trace, span) = ("0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331");
        let is_followed = |header: String| traceparent(header.as_bytes()).is_some();
        assert!(is_followed(format!("00-{trace}-{span}-01")));
        assert!(is_followed(format!("01-{trace}-{span}-01-more")));
        assert!(!is_followed(format!("00-{trace}-{span}-01-more")));
        assert!(!is_followed(format!("ff-{trace}-{span}-01")));
        assert!(!is_followed(format!("00-{trace}-{:0>16}-01", 0)));
        assert!(!is_followed(format!("00-+{}-{span}-01", &trace[1..])));
    }
}
