//! Recognises a server's first bytes where they turn the client away.

use crate::model::{Fault, Protocol};
use crate::protocol::probe::Greeting;

/// Reads the answer to a greeting in the clear. `client` is the client's protocol, if it has greeted yet.
pub(super) fn refusal(
    answer: &[u8],
    greeting: Option<Greeting>,
    client: Option<Protocol>,
    is_proxied: bool,
) -> Option<Fault> {
    match (answer, greeting) {
        // This is the record of a TLS alert.
        ([0x15, 0x03, ..], _) => client.map(|_| Fault::PlainToTls),
        ([b'H', b'T', b'T', b'P', b'/', ..], _) => client.map(|_| Fault::PlainToHttp),
        // Only AMQP 1.0 answers a header that it accepts with a header.
        (_, Some(Greeting::Speaks { protocol, .. })) if is_proxied && answer.starts_with(b"AMQP") => {
            let is_accepted = protocol == Protocol::V10 && client.is_none_or(|own| own == Protocol::V10);
            (!is_accepted).then_some(Fault::ProxyHeader)
        }
        _ => None,
    }
}

/// Says whether these are the protocol header with which a broker answers a greeting that it does not know.
pub(super) fn is_amqp_header(answer: &[u8]) -> bool {
    answer.len() == 8 && answer.starts_with(b"AMQP")
}
