//! The protocols that records can come from, and the two parties to a connection.

/// One of the two parties to a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Peer {
    Client,
    Broker,
}

impl Peer {
    pub(crate) fn other(self) -> Peer {
        match self {
            Peer::Client => Peer::Broker,
            Peer::Broker => Peer::Client,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Peer::Client => "client",
            Peer::Broker => "broker",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Protocol {
    V08,
    V091,
    V10,
    Mqtt,
    Stomp,
    Stream,
}

impl Protocol {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Protocol::V08 => "0-8",
            Protocol::V091 => "0-9-1",
            Protocol::V10 => "1.0",
            Protocol::Mqtt => "mqtt",
            Protocol::Stomp => "stomp",
            Protocol::Stream => "stream",
        }
    }

    /// Gives the key of a record that holds what its message has beyond the basic properties.
    pub(crate) fn key_of_extras(self) -> &'static str {
        if self.is_amqp() { "amqp10" } else { self.name() }
    }

    pub(crate) fn is_amqp(self) -> bool {
        matches!(self, Protocol::V08 | Protocol::V091 | Protocol::V10)
    }

    pub(crate) fn is_amqp091(self) -> bool {
        matches!(self, Protocol::V08 | Protocol::V091)
    }

    /// Says whether a delivery may lack some of what its publish's fingerprint covers.
    pub(crate) fn drops_properties(self) -> bool {
        matches!(self, Protocol::Mqtt | Protocol::Stomp)
    }

    /// Takes 0-8 for 0-9-1, as their messages are the same.
    pub(crate) fn usual_version(self) -> Protocol {
        if self == Protocol::V08 { Protocol::V091 } else { self }
    }
}
