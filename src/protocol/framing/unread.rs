//! Recognises the protocols that RabbitMQ speaks and this tool does not read, so that their traffic can be named.

use memchr::memmem;

use super::context::is_amqp_port;

const MQTT: &str = "MQTT";
const STOMP: &str = "STOMP";
const STREAM: &str = "the stream protocol";
const WEBSOCKET: &str = "WebSocket";
const INTER_NODE: &str = "inter-node traffic";

/// RabbitMQ's command-line tools connect as nodes with this name, and move no messages.
const TOOL_NODE: &[u8] = b"rabbitmqcli";

/// Names the protocol of a client that has sent these bytes first, to a server on this port.
pub(super) fn by_greeting(start: &[u8], port: u16) -> Option<&'static str> {
    let has = |part: &[u8]| memmem::find(start, part).is_some();
    match start {
        // A CONNECT packet has a length of one to four bytes, and then the protocol's name.
        [0x10, rest @ ..]
            if (1..=4)
                .filter_map(|skip| rest.get(skip..))
                .any(|name| name.starts_with(b"\0\x04MQTT") || name.starts_with(b"\0\x06MQIsdp")) =>
        {
            Some(MQTT)
        }
        _ if [&b"CONNECT\n"[..], b"CONNECT\r\n", b"STOMP\n", b"STOMP\r\n"]
            .iter()
            .any(|command| start.starts_with(command)) =>
        {
            Some(STOMP)
        }
        // A frame has its size, the key of PeerProperties, and the version 1.
        [0, _, _, _, 0, 0x11, 0, 1, ..] => Some(STREAM),
        [b'G', b'E', b'T', b' ', ..] => {
            let request = start.to_ascii_lowercase();
            let header = |name: &[u8]| request.split(|&byte| byte == b'\n').find(|line| line.starts_with(name));
            let names_broker_protocol =
                |line: &[u8]| [&b"mqtt"[..], b"stomp", b"amqp"].iter().any(|name| memmem::find(line, name).is_some());
            let is_for_broker = by_port(port) == Some(WEBSOCKET)
                || header(b"sec-websocket-protocol:").is_some_and(names_broker_protocol);
            (header(b"sec-websocket-key:").is_some() && is_for_broker).then_some(WEBSOCKET)
        }
        // An Erlang node sends the size of its greeting, a tag, and at the end its name.
        [0, _, b'N' | b'n', ..] if has(b"@") => {
            (!has(TOOL_NODE) && (has(b"rabbit") || by_port(port) == Some(INTER_NODE))).then_some(INTER_NODE)
        }
        // The greeting may go on in the next segment.
        _ => by_port(port).filter(|_| start.len() < 16),
    }
}

/// Names the protocol that RabbitMQ has on this port, in the clear or in TLS.
pub(super) fn by_port(port: u16) -> Option<&'static str> {
    match port {
        1883 | 8883 => Some(MQTT),
        61613 | 61614 => Some(STOMP),
        5551 | 5552 => Some(STREAM),
        15673..=15678 => Some(WEBSOCKET),
        25672 => Some(INTER_NODE),
        _ => None,
    }
}

/// Names the protocol of a connection whose start is not captured, if the other port can be a client's.
pub(super) fn by_ports(server: u16, client: u16) -> Option<&'static str> {
    by_port(server).filter(|_| client >= 1024 && !is_amqp_port(client))
}

/// Says whether bytes begin a request or a response, as those of a management API on one of the WebSocket ports do.
pub(super) fn is_plain_http(bytes: &[u8]) -> bool {
    ["GET /", "PUT /", "POST /", "DELETE /", "HTTP/1."].iter().any(|start| bytes.starts_with(start.as_bytes()))
}
