//! The properties and headers of a message.

use crate::model::{self, Limits, Property, Value};

/// The basic properties of AMQP 0-9-1. Those of other protocols are converted as RabbitMQ does it.
/// A method gives `None` where the message does not set that property.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Properties<'a>(pub(super) model::Properties<'a>);

/// The value of a header.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum HeaderValue<'a> {
    /// A header that is there and has no value.
    Void,
    /// True or false.
    Bool(bool),
    /// A whole number of any width.
    Integer(i64),
    /// A floating-point or decimal number.
    Float(f64),
    /// A string or an array of bytes.
    Bytes(&'a [u8]),
    /// Seconds since 1970, if the client keeps to the specification.
    Timestamp(u64),
    /// A list of values.
    Array(Vec<HeaderValue<'a>>),
    /// Names and values, in the order of the wire.
    Table(Vec<(&'a [u8], HeaderValue<'a>)>),
    /// An array or a table that is nested more than 64 deep.
    TooDeep,
}

fn convert(value: Value<'_>, depth: usize) -> HeaderValue<'_> {
    match value {
        Value::Void => HeaderValue::Void,
        Value::Bool(flag) => HeaderValue::Bool(flag),
        Value::Integer { value, .. } => HeaderValue::Integer(value),
        Value::Float(number) => HeaderValue::Float(number.into()),
        Value::Double(number) => HeaderValue::Float(number),
        Value::Decimal { scale, digits } => HeaderValue::Float(f64::from(digits) / 10f64.powi(scale.into())),
        Value::Text(bytes) | Value::Bytes(bytes) => HeaderValue::Bytes(bytes),
        Value::Timestamp(seconds) => HeaderValue::Timestamp(seconds),
        Value::Array(_) | Value::Table(_) if depth >= Limits::NESTING => HeaderValue::TooDeep,
        Value::Array(items) => HeaderValue::Array(items.map(|item| convert(item, depth + 1)).collect()),
        Value::Table(entries) => {
            HeaderValue::Table(entries.map(|(name, value)| (name, convert(value, depth + 1))).collect())
        }
    }
}

impl<'a> Properties<'a> {
    /// The id that the publisher gave it.
    pub fn message_id(&self) -> Option<&'a [u8]> {
        self.0.text(Property::MessageId)
    }

    /// What ties a reply to its request.
    pub fn correlation_id(&self) -> Option<&'a [u8]> {
        self.0.text(Property::CorrelationId)
    }

    /// The queue that a reply should go to.
    pub fn reply_to(&self) -> Option<&'a [u8]> {
        self.0.text(Property::ReplyTo)
    }

    /// The MIME type of the body.
    pub fn content_type(&self) -> Option<&'a [u8]> {
        self.0.text(Property::ContentType)
    }

    /// How the body is packed.
    pub fn content_encoding(&self) -> Option<&'a [u8]> {
        self.0.text(Property::ContentEncoding)
    }

    /// Its time to live, as the digits of a number of milliseconds.
    pub fn expiration(&self) -> Option<&'a [u8]> {
        self.0.text(Property::Expiration)
    }

    /// The property named `type`.
    pub fn message_type(&self) -> Option<&'a [u8]> {
        self.0.text(Property::Type)
    }

    /// The user that the publisher claims to be, which RabbitMQ checks.
    pub fn user_id(&self) -> Option<&'a [u8]> {
        self.0.text(Property::UserId)
    }

    /// The name of the publishing application.
    pub fn app_id(&self) -> Option<&'a [u8]> {
        self.0.text(Property::AppId)
    }

    /// 2 for a persistent message, and 1 for a transient one.
    pub fn delivery_mode(&self) -> Option<u8> {
        self.0.get(Property::DeliveryMode)?.integer()?.try_into().ok()
    }

    /// Its priority, where higher comes first.
    pub fn priority(&self) -> Option<u8> {
        self.0.get(Property::Priority)?.integer()?.try_into().ok()
    }

    /// Seconds since 1970, if the client keeps to the specification.
    pub fn timestamp(&self) -> Option<u64> {
        if let Value::Timestamp(seconds) = self.0.get(Property::Timestamp)? { Some(seconds) } else { None }
    }

    /// The header with this name.
    pub fn header(&self, name: impl AsRef<[u8]>) -> Option<HeaderValue<'a>> {
        Some(convert(self.0.headers().get(name.as_ref())?, 0))
    }

    /// All headers, in the order of the wire.
    pub fn headers(&self) -> impl Iterator<Item = (&'a [u8], HeaderValue<'a>)> + use<'a> {
        self.0.headers().map(|(name, value)| (name, convert(value, 0)))
    }
}
