//! Recognises TLS whose handshake is not captured, and for which there may be keys.

use std::net::SocketAddr;

use crate::transport::tcp::{Flow, Side};
use crate::transport::tls::{self, Socket, Vault};

pub(super) fn socket(flow: &Flow, client: Side, is_broker: impl Fn(SocketAddr) -> bool) -> Socket {
    Socket { client: flow.ends[client as usize], is_to_broker: is_broker(flow.ends[client.other() as usize]) }
}

/// Gives the client's side, if a connection is to be read as TLS from these bytes on. `is_first` says that nothing
/// has come before them, and `likely_client` is what the ports suggest.
pub(super) fn find_client(
    flow: &Flow,
    data: &[u8],
    is_first: bool,
    likely_client: Side,
    vault: &Vault,
    is_broker: impl Fn(SocketAddr) -> bool,
) -> Option<Side> {
    if tls::begins_handshake(data) != Some(false) {
        return None;
    }
    let end = |side: Side| flow.ends[side as usize];
    let listed = Side::BOTH.into_iter().find(|&side| vault.lists(end(side), end(side.other())));
    // Where the start is captured, it says what the connection is.
    if listed.is_some() && flow.caller.is_none() {
        return listed;
    }
    // On other ports, a later segment that looks like TLS may lie inside a message.
    let start = tls::find_traffic(data)?;
    let is_to_broker = Side::BOTH.into_iter().any(|side| is_broker(end(side)));
    if !(is_to_broker || (is_first && start == 0)) {
        return None;
    }
    let translated = [likely_client, likely_client.other()].into_iter().find(|&side| vault.may_have(end(side)));
    listed.or(translated).or(vault.has_traffic_secrets().then_some(likely_client))
}
