//! The sections of a 1.0 message as the basic properties of 0-9-1, by RabbitMQ's own conversion. So a
//! message has one fingerprint in both protocols.

use super::tables;
use super::tables::{put, put_some};
use crate::correlate::fingerprint::MASKED_TOKEN;
use crate::model;
use crate::model::{Property, Table};
use crate::protocol::amqp10::wire::address;
use crate::protocol::amqp10::wire::address::Node;
use crate::protocol::amqp10::wire::spec::Composite;
use crate::protocol::amqp10::wire::value::{Item, Value};

const LONGEST_NAME: usize = u8::MAX as usize;

/// The sections of a message other than its body. Each is null if the message lacks it.
#[derive(Clone, Copy, Default)]
pub(super) struct Sections<'a> {
    pub(super) header: Item<'a>,
    pub(super) annotations: Item<'a>,
    pub(super) properties: Item<'a>,
    application: Item<'a>,
    delivery_annotations: Item<'a>,
    footer: Item<'a>,
    /// The conversion loses what the broker's does, rather than keep it for the record.
    is_as_broker: bool,
}

#[derive(Default)]
pub(super) struct Converted<'a> {
    /// These are the flags and values of a content header.
    pub(super) bytes: Vec<u8>,
    flags: u16,
    /// What has no place among the properties goes into this table.
    pub(super) extras: Vec<u8>,
    /// The broker gives these in the annotations of a delivery.
    pub(super) exchange: Option<&'a [u8]>,
    pub(super) routing_key: Option<&'a [u8]>,
    pub(super) is_first_acquirer: bool,
}

impl Converted<'_> {
    /// Appends a property. Properties must come in the order of their flags.
    fn put(&mut self, property: Property, encoded: &[u8]) {
        debug_assert!(self.flags.trailing_zeros() > property.flag().trailing_zeros(), "properties come in flag order");
        self.flags |= property.flag();
        self.bytes.extend_from_slice(encoded);
    }

    fn text(&mut self, property: Property, text: Option<&[u8]>) {
        let Some(text) = text else { return };
        match u8::try_from(text.len()) {
            Ok(len) => {
                self.put(property, &[len]);
                self.bytes.extend_from_slice(text);
            }
            Err(_) => model::Value::Text(text).write_entry(property.name().as_bytes(), &mut self.extras),
        }
    }

    fn id(&mut self, property: Property, id: Item<'_>) {
        match id.value {
            Value::String(text) => self.text(property, Some(text)),
            Value::Unsigned(number) => self.text(property, Some(itoa::Buffer::new().format(number).as_bytes())),
            Value::Uuid(uuid) => {
                self.text(property, Some(uuid.urn().encode_lower(&mut uuid::Uuid::encode_buffer()).as_bytes()))
            }
            _ => put_some(&mut self.extras, property.name().as_bytes(), id),
        }
    }
}

impl<'a> Sections<'a> {
    pub(super) fn parse(mut bytes: &'a [u8]) -> Sections<'a> {
        let mut sections = Sections::default();
        while let Some((item, rest)) = Item::parse(bytes) {
            bytes = rest;
            match item.composite() {
                Some(Composite::Header) => sections.header = item,
                Some(Composite::DeliveryAnnotations) => sections.delivery_annotations = item,
                Some(Composite::MessageAnnotations) => sections.annotations = item,
                Some(Composite::Properties) => sections.properties = item,
                Some(Composite::ApplicationProperties) => sections.application = item,
                _ => sections.footer = item,
            }
        }
        sections
    }

    /// Gives the properties as the broker converts them, if that differs from the record's: it drops a header with a
    /// long name, and lets a large `ulong` wrap around.
    pub(super) fn as_broker(&self) -> Option<Vec<u8>> {
        let is_changed = |(key, item): (Item<'_>, Item<'_>)| {
            key.text().is_some_and(|name| name.len() > LONGEST_NAME)
                || matches!(item.value, Value::Unsigned(number) if number > i64::MAX as u64)
        };
        self.application
            .entries()
            .any(is_changed)
            .then(|| Sections { is_as_broker: true, ..*self }.convert(Vec::new()).bytes)
    }

    /// Appends the entries of the headers table, and gives the message's type.
    fn write_headers(&self, out: &mut Converted<'a>) -> Option<&'a [u8]> {
        let Converted { bytes: headers, extras, exchange, routing_key, .. } = out;
        let mut kind = None;
        let mut others = Vec::new();
        for (key, item) in self.application.entries() {
            match key.text().unwrap_or_default() {
                name @ b"security_token" => model::Value::Text(MASKED_TOKEN).write_entry(name, headers),
                name if self.is_as_broker && name.len() > LONGEST_NAME => {}
                name => match item.value {
                    Value::Unsigned(number) if self.is_as_broker => {
                        model::Value::from(number as i64).write_entry(name, headers)
                    }
                    _ => put(headers, name, item),
                },
            }
        }
        for (key, item) in self.annotations.entries() {
            match key.text().unwrap_or_default() {
                b"x-exchange" => *exchange = exchange.or(item.text()),
                b"x-routing-key" => *routing_key = routing_key.or(item.text()),
                b"x-basic-type" => kind = kind.or(item.text()),
                b"x-cc" => put(headers, b"CC", item),
                b"x-opt-deaths" => put(headers, b"x-death", item),
                b"x-opt-rabbitmq-received-time" => {
                    let millis =
                        if let Value::Timestamp(millis) = item.value { Value::Signed(millis) } else { item.value };
                    put(headers, b"timestamp_in_ms", Item { value: millis, ..item });
                }
                name if name.starts_with(b"x-") => put(headers, name, item),
                name => put(&mut others, name, item),
            }
        }
        let tables = [
            (&b"message_annotations"[..], others),
            (b"delivery_annotations", tables::entries(self.delivery_annotations)),
            (b"footer", tables::entries(self.footer)),
        ];
        for (name, entries) in tables.iter().filter(|(_, entries)| !entries.is_empty()) {
            model::Value::Table(Table(entries)).write_entry(name, extras);
        }
        kind
    }

    pub(super) fn convert(&self, buffer: Vec<u8>) -> Converted<'a> {
        let [durable, priority, ttl, first_acquirer, delivery_count] = self.header.fields();
        let [
            id,
            user_id,
            to,
            subject,
            reply_to,
            correlation_id,
            content_type,
            encoding,
            expiry,
            created,
            group,
            group_sequence,
            reply_to_group,
        ] = self.properties.fields();
        let mut out = Converted { bytes: buffer, is_first_acquirer: first_acquirer.is_true(), ..Converted::default() };
        out.bytes.extend_from_slice(&[0; 2]);
        out.text(Property::ContentType, content_type.text());
        out.text(Property::ContentEncoding, encoding.text());

        let table = out.bytes.len();
        out.bytes.extend_from_slice(&[0; 4]);
        let kind = self.write_headers(&mut out);
        match out.bytes.len() - table - 4 {
            0 => out.bytes.truncate(table),
            len => {
                out.bytes[table..table + 4].copy_from_slice(&(len as u32).to_be_bytes());
                out.put(Property::Headers, &[]);
            }
        }

        if let Value::Bool(durable) = durable.value {
            out.put(Property::DeliveryMode, &[1 + u8::from(durable)]);
        }
        if let Some(priority) = priority.number() {
            out.put(Property::Priority, &[priority as u8]);
        }
        out.id(Property::CorrelationId, correlation_id);
        match reply_to.text().and_then(|address| address::node(address, false)) {
            Some(Node::Queue(queue)) => out.text(Property::ReplyTo, Some(&queue)),
            _ => out.text(Property::ReplyTo, reply_to.text()),
        }
        out.id(Property::Expiration, ttl);
        out.id(Property::MessageId, id);
        if let Value::Timestamp(millis @ 1..) = created.value {
            out.put(Property::Timestamp, &(millis / 1000).to_be_bytes());
        }
        out.text(Property::Type, kind);
        out.text(Property::UserId, user_id.text());
        out.text(Property::AppId, group.text());

        let rest = [
            (&b"to"[..], to),
            (b"subject", subject),
            (b"absolute_expiry_time", expiry),
            (b"group_sequence", group_sequence),
            (b"reply_to_group_id", reply_to_group),
            (b"delivery_count", delivery_count),
        ];
        for (name, item) in rest {
            put_some(&mut out.extras, name, item);
        }
        out.bytes[..2].copy_from_slice(&out.flags.to_be_bytes());
        out
    }
}
