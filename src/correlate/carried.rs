//! What MQTT 5 and STOMP can carry of a message beside its body, as text. It narrows the publishes with one body.
//!
//! Only what the broker is known to pass on is compared. All else is no evidence, so that a doubt here leaves a
//! candidate too many, and never one too few.

use twox_hash::XxHash3_64;

use crate::model::{Message, Property, Protocol, Value, is_printable_ascii};

/// RabbitMQ puts this in place of the content type of an AMQP 1.0 body that is no data.
const ENCODED_AMQP: &[u8] = b"message/vnd.rabbitmq.amqp";

/// With more headers, none of a message is compared.
const MOST_HEADERS: usize = 64;

/// A short hash of a property. Its lowest bit says that the broker may drop the property.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Mark(u32);

/// A Bloom filter of names with their values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Entries(u64);

#[derive(Clone, Copy, Debug)]
pub(super) struct Carried {
    content_type: Mark,
    correlation_id: Mark,
    message_id: Mark,
    /// A delivery has all headers of its publish, and may have more.
    headers: Entries,
    /// The same holds for these, which only RabbitMQ's STOMP is known to keep.
    labels: Entries,
}

fn is_plain(text: &[u8]) -> bool {
    text.first().is_some_and(|&first| first != b' ') && text.last() != Some(&b' ') && is_printable_ascii(text)
}

impl Mark {
    const ABSENT: Mark = Mark(0);
    const UNKNOWN: Mark = Mark(1);

    fn of(text: &[u8], is_fragile: bool) -> Mark {
        // The broker turns such an id into a UUID, and writes that in lower case.
        let hash = if text.starts_with(b"urn:uuid:") {
            XxHash3_64::oneshot(&text.to_ascii_lowercase())
        } else {
            XxHash3_64::oneshot(text)
        };
        Mark((hash as u32 | 2) & !1 | u32::from(is_fragile || !is_plain(text)))
    }

    fn equals(self, other: Mark) -> bool {
        self.0 >> 1 == other.0 >> 1 && self.0 > Mark::UNKNOWN.0
    }

    fn may_be(self, published: Mark) -> bool {
        match self {
            _ if self == Mark::UNKNOWN || published == Mark::UNKNOWN => true,
            Mark::ABSENT => published == Mark::ABSENT || published.0 & 1 == 1,
            _ => self.equals(published),
        }
    }
}

impl Entries {
    const NONE: Entries = Entries(0);
    const ALL: Entries = Entries(u64::MAX);

    fn add(&mut self, name: &[u8], text: &[u8]) {
        let hash = XxHash3_64::oneshot(text).wrapping_mul(XxHash3_64::oneshot(name) | 1);
        self.0 |= 1 << (hash >> 58) | 1 << (hash >> 52 & 63) | 1 << (hash >> 46 & 63);
    }

    fn includes(self, other: Entries) -> bool {
        other.0 & !self.0 == 0
    }
}

/// Says whether brokers add or change a header of this name, or STOMP has another use for it.
fn is_reserved(name: &[u8]) -> bool {
    name.starts_with(b"x-")
        || matches!(
            name,
            b"CC"
                | b"BCC"
                | b"timestamp_in_ms"
                | b"security_token"
                | b"destination"
                | b"subscription"
                | b"message-id"
                | b"ack"
                | b"redelivered"
                | b"content-length"
                | b"persistent"
                | b"priority"
                | b"reply-to"
                | b"expiration"
                | b"expires"
                | b"timestamp"
                | b"user-id"
        )
}

impl Carried {
    /// This is for a publish whose properties were not looked at.
    pub(super) const UNKNOWN: Carried = Carried {
        content_type: Mark::UNKNOWN,
        correlation_id: Mark::UNKNOWN,
        message_id: Mark::UNKNOWN,
        headers: Entries::NONE,
        labels: Entries::NONE,
    };

    pub(super) fn of_publish(message: &Message, protocol: Protocol) -> Carried {
        Carried::of(message, protocol, false)
    }

    pub(super) fn of_delivery(message: &Message, protocol: Protocol) -> Carried {
        let all = Carried { headers: Entries::ALL, labels: Entries::ALL, ..Carried::UNKNOWN };
        if message.marks.lacks_properties {
            return all;
        }
        let shown = Carried::of(message, protocol, true);
        match protocol {
            Protocol::Mqtt => Carried { message_id: all.message_id, labels: all.labels, ..shown },
            Protocol::Stomp if message.exchange().is_some() => shown,
            _ => Carried { labels: all.labels, ..shown },
        }
    }

    fn of(message: &Message, protocol: Protocol, is_delivery: bool) -> Carried {
        let mut carried = Carried {
            content_type: Mark::ABSENT,
            correlation_id: Mark::ABSENT,
            message_id: Mark::ABSENT,
            ..Carried::UNKNOWN
        };
        // What has no room among the basic properties is kept under the same name.
        for (name, value) in message.extras() {
            let mark = value.text().map_or(Mark::UNKNOWN, |text| Mark::of(text, true));
            match name {
                b"content_type" => carried.content_type = mark,
                b"correlation_id" => carried.correlation_id = mark,
                b"message_id" if protocol != Protocol::Stomp || !is_delivery => carried.message_id = mark,
                b"body_section" => carried.content_type = Mark::UNKNOWN,
                _ => {}
            }
        }
        let mut has_labels = true;
        for (property, value) in message.properties() {
            let set = |mark: &mut Mark, text| {
                *mark = if *mark == Mark::ABSENT { Mark::of(text, false) } else { Mark::UNKNOWN }
            };
            match (property, value) {
                (Property::ContentType, Value::Text(ENCODED_AMQP)) | (Property::Type, Value::Text(b"amqp-1.0")) => {
                    carried.content_type = Mark::UNKNOWN;
                }
                (Property::ContentType, Value::Text(text)) => set(&mut carried.content_type, text),
                (Property::CorrelationId, Value::Text(text)) => set(&mut carried.correlation_id, text),
                (Property::MessageId, Value::Text(text)) => set(&mut carried.message_id, text),
                (Property::Type | Property::AppId | Property::ContentEncoding, Value::Text(text)) if is_plain(text) => {
                    carried.labels.add(property.name().as_bytes(), text);
                }
                (_, Value::Table(headers)) => {
                    let mut names = smallvec::SmallVec::<[&[u8]; 8]>::new();
                    for (name, value) in headers {
                        // Of two headers with one name, either may be the one that is passed on.
                        if names.len() == MOST_HEADERS || names.contains(&name) {
                            let rest = if is_delivery { Entries::ALL } else { Entries::NONE };
                            return Carried { headers: rest, labels: rest, ..Carried::UNKNOWN };
                        }
                        names.push(name);
                        has_labels &= carried.add_header(name, value, protocol, is_delivery);
                    }
                }
                _ => {}
            }
        }
        if !has_labels {
            carried.labels = if is_delivery { Entries::ALL } else { Entries::NONE };
        }
        carried
    }

    /// Returns `false` for a header that STOMP would read as one of the labels.
    fn add_header(&mut self, name: &[u8], value: Value<'_>, protocol: Protocol, is_delivery: bool) -> bool {
        match (name, value) {
            (b"type" | b"app-id" | b"content-encoding", _) => return false,
            (b"content-type", _) => self.content_type = Mark::UNKNOWN,
            (b"correlation-id", _) => self.correlation_id = Mark::UNKNOWN,
            (b"amqp-message-id" | b"x-message-id", _) => self.message_id = Mark::UNKNOWN,
            (b"x-correlation-id", _) => {
                self.correlation_id = value
                    .text()
                    .filter(|_| self.correlation_id == Mark::ABSENT)
                    .map_or(Mark::UNKNOWN, |text| Mark::of(text, true));
            }
            (b"receipt" | b"transaction", Value::Text(text)) if is_delivery || is_plain(text) => {
                self.labels.add(name, text)
            }
            _ if is_reserved(name) || !is_plain(name) || name.len() == usize::from(u8::MAX) => {}
            (_, Value::Text(text)) if is_delivery || is_plain_header(text, protocol) => self.headers.add(name, text),
            // STOMP gets only signed integers of 32 and 64 bits. A record of AMQP 1.0 does not keep their type.
            (_, Value::Integer { value, tag })
                if is_delivery || (matches!(tag, b'I' | b'l') && protocol.is_amqp091()) =>
            {
                self.headers.add(name, itoa::Buffer::new().format(value).as_bytes());
            }
            _ => {}
        }
        true
    }

    /// Says whether a delivery that shows this can be of that publish.
    #[inline]
    pub(super) fn may_be(&self, published: &Carried) -> bool {
        self.content_type.may_be(published.content_type)
            && self.correlation_id.may_be(published.correlation_id)
            && self.message_id.may_be(published.message_id)
            && self.headers.includes(published.headers)
            && self.labels.includes(published.labels)
    }

    pub(super) fn has_id_of(&self, published: &Carried) -> bool {
        self.correlation_id.equals(published.correlation_id) || self.message_id.equals(published.message_id)
    }
}

/// A record of AMQP 1.0 has text in place of a UUID, a character or a huge number, which the broker converts otherwise.
fn is_plain_header(text: &[u8], protocol: Protocol) -> bool {
    let may_stand_in = matches!(protocol, Protocol::V10 | Protocol::Stream) && matches!(text.len(), 1 | 19 | 20 | 36);
    is_plain(text) && !may_stand_in
}
