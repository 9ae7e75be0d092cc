//! Whether the server of an MQTT or STOMP connection is RabbitMQ. Only there is a topic an exchange and a key.

use crate::model::{Message, Name, Span, Value};
use crate::outcome::Recorder;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Vendor {
    RabbitMq,
    /// It is taken for RabbitMQ without proof, and each record says so.
    Assumed,
    /// Nothing speaks for RabbitMQ so far.
    Unknown,
    Other,
}

impl Vendor {
    /// Goes by what other connections have shown of the server, and else gives `otherwise`.
    pub(super) fn of_server(otherwise: Vendor, recorder: &Recorder<'_>) -> Vendor {
        match recorder.journal.servers.is_rabbitmq(recorder.client.server) {
            Some(true) => Vendor::RabbitMq,
            Some(false) => Vendor::Other,
            None => otherwise,
        }
    }

    /// Takes account of what has shown since.
    pub(super) fn update(&mut self, recorder: &Recorder<'_>) {
        if matches!(self, Vendor::Assumed | Vendor::Unknown) {
            *self = Vendor::of_server(*self, recorder);
        }
    }

    /// Notes that the server has named itself as another, or has done what RabbitMQ never does.
    pub(super) fn disprove(&mut self, recorder: &mut Recorder<'_>) {
        if std::mem::replace(self, Vendor::Other) != Vendor::Other {
            recorder.journal.servers.note_other(recorder.client.server);
        }
    }

    pub(super) fn routes_as_rabbitmq(self) -> bool {
        matches!(self, Vendor::RabbitMq | Vendor::Assumed)
    }

    /// Takes a message whose route was worked out for RabbitMQ from the entry `name` of its extras.
    pub(super) fn qualify(self, message: &mut Message, name: &[u8]) {
        if !self.routes_as_rabbitmq() {
            message.exchange = Span::ABSENT;
            message.routing_key = Span::ABSENT;
            message.route = 0;
            message.mandatory = None;
        }
        if message.route == 0 {
            message.address = message.extras().text(name).map(Name::from);
        }
        if self == Vendor::Assumed && message.exchange().is_some() {
            message.add_extra(b"route_assumed", Value::Bool(true));
        }
    }
}
