//! What the ports of a connection suggest. They are a hint for telling client from broker, for where to search
//! thoroughly, and for which unreadable connections to report.

use super::context::is_amqp_port;
use crate::model::Protocol;
use crate::model::rabbitmq::{WEB_MQTT_PORTS, WEBSOCKET_PORTS};
use crate::protocol::table;
use crate::transport::tcp::{Flow, Side};

/// Finds the client's side, if the other has a port that `is_servers` and its own can be a client's.
fn client_by(flow: &Flow, is_servers: impl Fn(u16) -> bool) -> Option<Side> {
    let port = |side: Side| flow.ends[side as usize].port();
    Side::BOTH.into_iter().find(|&client| {
        let may_be_client =
            flow.caller.map_or(port(client) >= 1024 && !is_amqp_port(port(client)), |caller| caller == client);
        may_be_client && is_servers(port(client.other()))
    })
}

/// Gives the protocol other than AMQP that RabbitMQ has on one of the ports, and the client's side.
pub(super) fn other_protocol(flow: &Flow) -> Option<(Protocol, Side)> {
    let mut others = table::USUAL_VERSIONS.iter().filter(|protocol| !protocol.is_amqp());
    others.find_map(|&protocol| Some((protocol, client_by(flow, |port| table::ports(protocol).contains(&port))?)))
}

pub(super) fn websocket_client(flow: &Flow) -> Option<Side> {
    client_by(flow, |port| WEBSOCKET_PORTS.contains(&port))
}

/// Gives the protocol that RabbitMQ has in a WebSocket on one of the ports, and the client's side.
pub(super) fn websocket_protocol(flow: &Flow) -> Option<(Protocol, Side)> {
    // Frames of STOMP and AMQP need no hint.
    Some((Protocol::Mqtt, client_by(flow, |port| WEB_MQTT_PORTS.contains(&port))?))
}

/// Gives the client's side if the server has a port of RabbitMQ other than those of AMQP.
pub(super) fn other_client(flow: &Flow) -> Option<Side> {
    other_protocol(flow).map(|(_, client)| client).or_else(|| websocket_client(flow))
}
