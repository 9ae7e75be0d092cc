//! Recognises traffic between the nodes of a cluster, which moves messages and is not read, so that it can be named.

use memchr::memmem;

use super::context::is_amqp_port;

const INTER_NODE: &str = "inter-node traffic";
const INTER_NODE_PORT: u16 = 25672;

/// RabbitMQ's command-line tools connect as nodes with this name, and move no messages.
const TOOL_NODE: &[u8] = b"rabbitmqcli";

/// Names the protocol of a client that has sent these bytes first, to a server on this port.
pub(super) fn by_greeting(start: &[u8], port: u16) -> Option<&'static str> {
    let has = |part: &[u8]| memmem::find(start, part).is_some();
    let is_node = match start {
        // An Erlang node sends the size of its greeting, a tag, and at the end its name.
        [0, _, b'N' | b'n', ..] if has(b"@") => !has(TOOL_NODE) && (has(b"rabbit") || port == INTER_NODE_PORT),
        // The greeting may go on in the next segment.
        _ => port == INTER_NODE_PORT && start.len() < 16,
    };
    is_node.then_some(INTER_NODE)
}

/// Names the protocol of a connection whose start is not captured, if the other port can be a client's.
pub(super) fn by_ports(server: u16, client: u16) -> Option<&'static str> {
    (server == INTER_NODE_PORT && client >= 1024 && !is_amqp_port(client)).then_some(INTER_NODE)
}
