//! Recognises a message on both sides of the broker.
//!
//! The fingerprint covers what no queue, dead-lettering, federation, shovel or conversion between
//! protocols changes. It is a public format: any change to it needs a new [`VERSION`].

use twox_hash::{XxHash3_64, XxHash3_128};

use crate::model::rabbitmq::DIRECT_REPLY_TO;
use crate::model::{Fingerprint, Identity, Limits, Marks, OWN_NAME, Properties, Property, Trait, Traits, Value};

pub(crate) const VERSION: &str = "1";

pub(crate) const MASKED_TOKEN: &[u8] = b"(masked)";
const UUID_URN_LEN: usize = 45;

/// Prefixes of the headers that RabbitMQ and its plugins add or rewrite.
const BROKER_HEADERS: [&[u8]; 19] = [
    b"x-death",
    b"x-first-death-",
    b"x-last-death-",
    b"x-delivery-count",
    b"x-acquired-count",
    b"x-stream-offset",
    b"x-received-from",
    b"x-original-",
    b"x-shovelled",
    b"x-routed-by",
    b"x-opt-",
    b"x-delay",
    b"x-amqp-1.0-",
    b"x-basic-",
    b"x-exchange",
    b"x-routing-key",
    b"x-message-id",
    b"x-correlation-id",
    b"x-cc",
];

/// Also says whether the properties were well formed. `stable` is only room to work in.
#[inline(always)]
pub(crate) fn identify(
    body_hash: u128,
    mut properties: Properties<'_>,
    stable: &mut Vec<u8>,
) -> (Identity, Marks, bool) {
    stable.clear();
    stable.extend_from_slice(&body_hash.to_le_bytes());
    let mut sums = Sums::default();
    // A stream, and any conversion, makes this header the type of a message that has none.
    let mut implied_type = None;
    for (property, value) in properties.by_ref() {
        let changeable = match (property, value) {
            (Property::Headers, Value::Table(headers)) => {
                for (name, value) in headers {
                    sums.header(name, value);
                }
                implied_type = sums.has_type_header.then(|| headers.text(b"x-basic-type")).flatten();
                continue;
            }
            // RabbitMQ's label for a 1.0 body that it could not convert.
            (Property::Type, Value::Text(b"amqp-1.0")) => continue,
            (Property::ReplyTo, Value::Text(queue)) if queue.starts_with(DIRECT_REPLY_TO) => {
                sums.add(Trait::ReplyTo, 1);
                continue;
            }
            (Property::Priority, _) => Trait::Priority,
            (Property::Timestamp, _) => Trait::Timestamp,
            (Property::ReplyTo, _) => Trait::ReplyTo,
            (Property::UserId, _) => Trait::UserId,
            (Property::Expiration, Value::Text(digits)) => {
                // The broker keeps only the number.
                let padding = digits.iter().take_while(|digit| matches!(digit, b'0' | b'+')).count();
                sums.add(Trait::Expiration, hash(Value::Text(&digits[padding..]), 0));
                continue;
            }
            // Brokers turn "not set" into "transient" and back.
            (Property::DeliveryMode, Value::Integer { value: ..2, .. }) => continue,
            (Property::DeliveryMode, mode) => {
                sums.marks.is_persistent = mode.integer() == Some(2);
                Trait::Structure
            }
            (Property::ClusterId, _) => Trait::Structure,
            (_, value) => {
                let text = value.text().unwrap_or_default();
                sums.marks.has_id |=
                    matches!(property, Property::MessageId | Property::CorrelationId) && !text.is_empty();
                sums.marks.is_own |= property == Property::AppId && text == OWN_NAME.as_bytes();
                if matches!(property, Property::Type | Property::AppId)
                    && let Some(implied) = implied_type.take()
                    && property == Property::AppId
                {
                    add_text(Property::Type, implied, stable);
                }
                add_text(property, text, stable);
                continue;
            }
        };
        sums.add(changeable, hash(value, 0));
    }
    if let Some(implied) = implied_type {
        add_text(Property::Type, implied, stable);
    }
    stable.extend_from_slice(&sums.plain_headers.to_le_bytes());
    let traits = Traits(sums.traits.map(|sum| if sum == 0 { 0 } else { ((sum >> 48) as u16).max(1) }));
    (
        Identity {
            fingerprint: Fingerprint::new(XxHash3_128::oneshot(stable)),
            body: Fingerprint::new(body_hash),
            traits,
        },
        sums.marks,
        properties.is_exhausted(),
    )
}

#[inline(always)]
fn add_text(property: Property, text: &[u8], stable: &mut Vec<u8>) {
    stable.extend_from_slice(&[property as u8, text.len() as u8]);
    let start = stable.len();
    stable.extend_from_slice(text);
    // The broker turns such an id into a UUID, and writes that in lower case.
    if text.len() == UUID_URN_LEN
        && text.starts_with(b"urn:uuid:")
        && matches!(property, Property::MessageId | Property::CorrelationId)
    {
        stable[start..].make_ascii_lowercase();
    }
}

/// Hashes are added up, because brokers sort tables.
#[derive(Default)]
struct Sums {
    plain_headers: u64,
    traits: [u64; 8],
    marks: Marks,
    has_type_header: bool,
}

impl Sums {
    fn add(&mut self, changeable: Trait, hash: u64) {
        self.traits[changeable as usize] = self.traits[changeable as usize].wrapping_add(hash);
    }

    fn header(&mut self, name: &[u8], value: Value<'_>) {
        match name {
            b"x-death" => self.marks.dead_lettered = true,
            b"x-stream-offset" => self.marks.from_stream = true,
            b"x-received-from" => self.marks.federated = true,
            b"x-shovelled" => self.marks.shovelled = true,
            b"timestamp_in_ms" => self.marks.restamped = true,
            b"x-basic-type" => self.has_type_header = true,
            // AMQP 1.0 keeps a token here, which is masked before it gets this far.
            b"security_token" => {
                self.plain_headers = self.plain_headers.wrapping_add(entry_hash(name, Value::Text(MASKED_TOKEN), 0))
            }
            b"x-delay" => self.marks.delayed = true,
            b"BCC" => self.marks.has_bcc = true,
            b"CC" => {
                self.marks.has_cc = true;
                self.add(Trait::CarbonCopies, hash(value, 0));
            }
            _ if name.starts_with(b"x-") => {
                if !BROKER_HEADERS.iter().any(|prefix| name.starts_with(prefix)) {
                    self.add(Trait::Extensions, entry_hash(name, value, 0));
                }
            }
            _ if matches!(value, Value::Array(_) | Value::Table(_) | Value::Decimal { .. } | Value::Void) => {
                self.add(Trait::Structure, entry_hash(name, value, 0));
            }
            _ => self.plain_headers = self.plain_headers.wrapping_add(entry_hash(name, value, 0)),
        }
    }
}

fn entry_hash(name: &[u8], value: Value<'_>, depth: usize) -> u64 {
    pair(XxHash3_64::oneshot(name), hash(value, depth))
}

/// By meaning, not by encoding: brokers change the width of numbers, and bytes into strings.
fn hash(value: Value<'_>, depth: usize) -> u64 {
    match value {
        Value::Text(bytes) | Value::Bytes(bytes) => XxHash3_64::oneshot(bytes),
        Value::Bool(value) => pair(1, value.into()),
        Value::Integer { value, .. } => pair(2, value as u64),
        Value::Float(value) => pair(3, f64::from(value).to_bits()),
        Value::Double(value) => pair(3, value.to_bits()),
        Value::Timestamp(seconds) => pair(4, seconds),
        Value::Decimal { scale, digits } => pair(5, u64::from(scale) << 32 | u64::from(digits as u32)),
        Value::Array(items) if depth < Limits::NESTING => items.fold(6, |sum, item| pair(sum, hash(item, depth + 1))),
        Value::Table(entries) if depth < Limits::NESTING => {
            entries.fold(7, |sum: u64, (name, value)| sum.wrapping_add(entry_hash(name, value, depth + 1)))
        }
        Value::Array(_) | Value::Table(_) | Value::Void => 8,
    }
}

fn pair(first: u64, second: u64) -> u64 {
    XxHash3_64::oneshot(&(u128::from(first) << 64 | u128::from(second)).to_le_bytes())
}
