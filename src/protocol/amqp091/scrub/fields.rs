//! Scrubs arguments, properties and tables. Each result is as long as what was understood of its input.

use crate::model::{Array, Limits, Properties, Property, Protocol, Table, Value};
use crate::protocol::amqp091::wire::content::ContentHeader;
use crate::protocol::amqp091::wire::method::{Argument, Arguments, identify};
use crate::protocol::amqp091::wire::spec::Method;
use crate::protocol::sasl;
use crate::protocol::scrubbing::{Place, Policy, masked_urls};

const IDS_LEN: usize = 4;
/// A content header has its class, its weight and the size of its body before the properties.
const FIXED_HEADER_LEN: usize = 12;

fn place_of(method: Method) -> Place {
    match method {
        Method::ConnectionStart | Method::ConnectionStartOk => Place::Peer,
        Method::QueueBind | Method::QueueUnbind | Method::ExchangeBind | Method::ExchangeUnbind => Place::Binding,
        _ => Place::Arguments,
    }
}

/// Appends a field whose last bytes are replaced.
fn put(encoded: &[u8], new_end: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&encoded[..encoded.len() - new_end.len()]);
    out.extend_from_slice(new_end);
}

pub(super) fn method(payload: &[u8], protocol: Protocol, policy: &mut Policy<'_>) -> Vec<u8> {
    let mut out = payload[..payload.len().min(IDS_LEN)].to_vec();
    let Some((method, input)) = identify(payload, protocol) else { return out };
    let mut arguments = Arguments::new(method, input);
    let mut mechanism: &[u8] = b"";
    while let Some((name, argument)) = arguments.next() {
        let new_end = match argument {
            Argument::Flag(_) | Argument::Number(_) => Vec::new(),
            Argument::Text(text) => {
                mechanism = if name == "mechanism" { text } else { mechanism };
                masked_urls(text)
            }
            Argument::Table(entries) => table(entries, Some(place_of(method)), 0, policy),
            Argument::Secret(secret) => sasl::scrubbed(mechanism, secret, policy.user_claims),
        };
        put(&payload[out.len()..payload.len() - arguments.unread()], &new_end, &mut out);
    }
    out
}

pub(super) fn content_header(payload: &[u8], policy: &mut Policy<'_>) -> Vec<u8> {
    let mut out = payload[..payload.len().min(FIXED_HEADER_LEN + 2)].to_vec();
    let Some(header) = ContentHeader::parse(payload).filter(|header| header.properties.len() >= 2) else { return out };
    let mut properties = Properties::new(header.properties);
    out.extend_from_slice(&payload[out.len()..payload.len() - properties.unread()]);
    while let Some((property, value)) = properties.next() {
        let encoded = &payload[out.len()..payload.len() - properties.unread()];
        let is_hidden = policy.redacts(property.name().as_bytes());
        let new_end = match value {
            Value::Table(headers) => table(headers, (!is_hidden).then_some(Place::Headers), 0, policy),
            other => new_end(other, encoded.len(), !is_hidden, 0, policy),
        };
        put(encoded, &new_end, &mut out);
    }
    // A property that was cut keeps its length, as a length of 0 would say that it is empty.
    let length_len = match properties.upcoming() {
        Some(Property::Headers) => 4,
        Some(Property::Timestamp) | None => 0,
        Some(_) => 1,
    };
    out.extend_from_slice(&payload[out.len()..payload.len().min(out.len() + length_len)]);
    out
}

/// Without a `place` the table lies in a value that is hidden, so its names are hidden too.
fn table(entries: Table<'_>, place: Option<Place>, depth: usize, policy: &mut Policy<'_>) -> Vec<u8> {
    let mut out = Vec::new();
    let mut rest = entries;
    while depth < Limits::NESTING
        && let Some((name, value)) = rest.next()
    {
        let encoded = &entries.0[out.len()..entries.0.len() - rest.0.len()];
        let (encoded_name, encoded_value) = encoded.split_at(1 + name.len());
        let new_name = if place.is_some() { Vec::new() } else { policy.pseudonyms.text(name) };
        put(encoded_name, &new_name, &mut out);
        let is_kept = place.is_some_and(|place| policy.keeps(place, name));
        put(encoded_value, &new_end(value, encoded_value.len() - 1, is_kept, depth, policy), &mut out);
    }
    out.resize(entries.0.len(), 0);
    out
}

fn array(items: Array<'_>, is_kept: bool, depth: usize, policy: &mut Policy<'_>) -> Vec<u8> {
    let mut out = Vec::new();
    let mut rest = items;
    while depth < Limits::NESTING
        && let Some(item) = rest.next()
    {
        let encoded = &items.0[out.len()..items.0.len() - rest.0.len()];
        put(encoded, &new_end(item, encoded.len() - 1, is_kept, depth, policy), &mut out);
    }
    out.resize(items.0.len(), 0);
    out
}

/// Gives the bytes that replace the last ones of a value. A number has `width` bytes.
fn new_end(value: Value<'_>, width: usize, is_kept: bool, depth: usize, policy: &mut Policy<'_>) -> Vec<u8> {
    let pseudonyms = &mut policy.pseudonyms;
    match value {
        Value::Table(entries) => table(entries, is_kept.then_some(Place::Kept), depth + 1, policy),
        Value::Array(items) => array(items, is_kept, depth + 1, policy),
        Value::Text(text) | Value::Bytes(text) if is_kept => masked_urls(text),
        _ if is_kept => Vec::new(),
        Value::Text(text) | Value::Bytes(text) => pseudonyms.text(text),
        Value::Integer { value, .. } => pseudonyms.integer(value.into(), width),
        Value::Decimal { digits, .. } => pseudonyms.integer(digits.into(), 4),
        Value::Float(number) => pseudonyms.float(number.into()).to_be_bytes().into(),
        Value::Double(number) => f64::from(pseudonyms.float(number)).to_be_bytes().into(),
        Value::Timestamp(seconds) => pseudonyms.seconds(seconds as i64).to_be_bytes().into(),
        // AMQP 1.0 can write these in their type alone, and they must stay equal to their copies there.
        Value::Bool(_) | Value::Void => Vec::new(),
    }
}
