//! The entries of tables that hold names and settings. The values of all others are hidden.

use std::sync::LazyLock;

use regex::bytes::Regex;

/// The broker writes these headers, routes by them, or passes them on from a frame of STOMP.
const HEADERS: [&str; 21] = [
    "BCC",
    "CC",
    "content-length",
    "timestamp_in_ms",
    "x-acquired-count",
    "x-cc",
    "x-correlation-id",
    "x-death",
    "x-delay",
    "x-delivery-count",
    "x-exchange",
    "x-message-id",
    "x-opt-deaths",
    "x-opt-rabbitmq-received-time",
    "x-original-exchange",
    "x-original-routing-key",
    "x-received-from",
    "x-routed-by",
    "x-routing-key",
    "x-shovelled",
    "x-stream-offset",
];
const HEADER_PREFIXES: [&str; 3] = ["x-basic-", "x-first-death-", "x-last-death-"];
const PEER_PROPERTIES: [&str; 8] =
    ["capabilities", "cluster_name", "connection_name", "copyright", "node", "platform", "product", "version"];
const ARGUMENTS: [&str; 4] = ["alternate-exchange", "hash-header", "hash-property", "rabbitmq:stream-offset-spec"];

/// What a table is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Headers,
    /// A binding's arguments are compared with headers, so they are hidden alike.
    Binding,
    /// These are the arguments of a queue, an exchange or a consumer.
    Arguments,
    /// A client or a broker describes itself.
    Peer,
    /// The table lies in a value that stays.
    Kept,
}

impl Place {
    pub(super) fn keeps(self, name: &[u8]) -> bool {
        let is_among = |names: &[&str]| names.iter().any(|own| own.as_bytes() == name);
        let is_brokers = || is_among(&HEADERS) || HEADER_PREFIXES.iter().any(|own| name.starts_with(own.as_bytes()));
        match self {
            Place::Headers => is_brokers(),
            Place::Binding => is_brokers() || is_among(&["x-match", "x-bound-from"]),
            Place::Arguments => is_among(&ARGUMENTS) || (name.starts_with(b"x-") && name != b"x-stream-filter"),
            Place::Peer => is_among(&PEER_PROPERTIES),
            Place::Kept => true,
        }
    }
}

/// Overwrites the password of any URL, as a client may put its own into a name.
pub(crate) fn masked_urls(text: &[u8]) -> Vec<u8> {
    static PASSWORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)://[^/:@\s]*:(\S+)@").expect("the pattern is valid"));
    let mut masked = text.to_vec();
    for password in PASSWORD.captures_iter(text).filter_map(|found| found.get(1)) {
        masked[password.range()].fill(b'*');
    }
    masked
}
