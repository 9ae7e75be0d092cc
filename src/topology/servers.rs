//! What connections have shown of the servers, for protocols in which a server does not name itself.

use std::net::{IpAddr, SocketAddr};

use crate::model::Recent;

const MOST_SERVERS: usize = 4096;
const MOST_SESSIONS: usize = 1 << 17;

pub(crate) struct Servers {
    /// These hosts speak AMQP 0-9-1 or the stream protocol, or have named RabbitMQ.
    rabbitmq_hosts: Recent<IpAddr, ()>,
    others: Recent<SocketAddr, ()>,
    /// These are hashes of the MQTT clients whose queues outlive their connections.
    pub(crate) lasting_sessions: Recent<u64, ()>,
}

impl Default for Servers {
    fn default() -> Servers {
        Servers {
            rabbitmq_hosts: Recent::new(MOST_SERVERS),
            others: Recent::new(MOST_SERVERS),
            lasting_sessions: Recent::new(MOST_SESSIONS),
        }
    }
}

impl Servers {
    pub(crate) fn note_rabbitmq(&mut self, server: SocketAddr) {
        self.rabbitmq_hosts.insert(server.ip(), ());
    }

    pub(crate) fn note_other(&mut self, server: SocketAddr) {
        self.others.insert(server, ());
    }

    pub(crate) fn is_rabbitmq(&self, server: SocketAddr) -> Option<bool> {
        self.others.get(&server).map(|()| false).or_else(|| self.rabbitmq_hosts.get(&server.ip()).map(|()| true))
    }
}
