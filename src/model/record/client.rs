//! Who is on a connection. All of its records share one of these.

use std::fmt;
use std::net::SocketAddr;

use crate::model::{Name, Protocol, Timestamp};

#[derive(Clone, Debug)]
pub(crate) struct Client {
    /// Connections are numbered from 1.
    pub(crate) connection: u64,
    pub(crate) protocol: Protocol,
    /// The address is the true client's, even behind a proxy.
    pub(crate) address: SocketAddr,
    pub(crate) server: SocketAddr,
    pub(crate) proxy: Option<SocketAddr>,
    /// The packets show these ends, the client's first.
    pub(crate) packet_ends: [SocketAddr; 2],
    pub(crate) tcp_stream: u64,
    pub(crate) user: Option<Name>,
    pub(crate) vhost: Option<Name>,
    /// The application gave the connection this name.
    pub(crate) name: Option<Name>,
    /// The client named this library and version.
    pub(crate) library: Option<Name>,
    pub(crate) cluster: Option<Name>,
    pub(crate) node: Option<Name>,
    pub(crate) is_websocket: bool,
    pub(crate) joined_late: bool,
    pub(crate) first_seen: Timestamp,
}

/// A client that moves messages from one broker to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Role {
    Federation,
    Shovel,
}

impl Role {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Role::Federation => "federation",
            Role::Shovel => "shovel",
        }
    }
}

impl Client {
    /// Gives a key for what is kept about the connection under its user's name, as a snapshot may name that user later.
    pub(crate) fn naming(&self) -> u64 {
        self.connection << 1 | u64::from(self.user.is_some())
    }

    /// Recognises a role by the names that RabbitMQ's plugins give their connections and queues.
    pub(crate) fn role(&self, queue: Option<&[u8]>) -> Option<Role> {
        let name = self.name.as_deref().unwrap_or_default();
        if name.starts_with(b"Federation link") || queue.is_some_and(|queue| queue.starts_with(b"federation: ")) {
            Some(Role::Federation)
        } else {
            name.starts_with(b"Shovel ").then_some(Role::Shovel)
        }
    }
}

/// Writes `user@address:port`, in a form that is safe for a terminal.
impl fmt::Display for Client {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.user {
            Some(user) => write!(out, "{user}@{}", self.address),
            None => write!(out, "?@{}", self.address),
        }
    }
}

/// This tool publishes under this connection name and `app_id`.
pub(crate) const OWN_NAME: &str = "amqp-pcap";
