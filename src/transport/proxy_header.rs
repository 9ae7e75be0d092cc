//! The PROXY protocol, by which a load balancer names its client before it relays any of its bytes.

use std::net::SocketAddr;

use ppp::{HeaderResult, PartialResult, v1, v2};

pub(super) enum ProxyStart {
    None,
    Unfinished,
    /// The header has this length and names this client. That of a health check names none.
    Header(usize, Option<SocketAddr>),
}

pub(super) fn parse(bytes: &[u8]) -> ProxyStart {
    let agrees = |prefix: &[u8]| bytes.iter().zip(prefix).all(|(a, b)| a == b);
    if !agrees(b"PROXY ") && !agrees(v2::PROTOCOL_PREFIX) {
        return ProxyStart::None;
    }
    let (len, client): (_, Option<SocketAddr>) = match HeaderResult::parse(bytes) {
        HeaderResult::V1(Ok(header)) => match header.addresses {
            v1::Addresses::Tcp4(own) => (header.header.len(), Some((own.source_address, own.source_port).into())),
            v1::Addresses::Tcp6(own) => (header.header.len(), Some((own.source_address, own.source_port).into())),
            v1::Addresses::Unknown => (header.header.len(), None),
        },
        HeaderResult::V2(Ok(header)) => match (header.command, header.addresses) {
            (v2::Command::Proxy, v2::Addresses::IPv4(own)) => {
                (header.len(), Some((own.source_address, own.source_port).into()))
            }
            (v2::Command::Proxy, v2::Addresses::IPv6(own)) => {
                (header.len(), Some((own.source_address, own.source_port).into()))
            }
            _ => (header.len(), None),
        },
        // Version 1 is one line of 107 bytes at most.
        _ if agrees(b"PROXY ") && bytes.len() < 107 && !bytes.contains(&b'\n') => return ProxyStart::Unfinished,
        result if result.is_incomplete() && !agrees(b"PROXY ") => return ProxyStart::Unfinished,
        _ => return ProxyStart::None,
    };
    ProxyStart::Header(len, client.map(|client| SocketAddr::new(client.ip().to_canonical(), client.port())))
}

/// Gives the header that the bytes begin with. Version 2 can carry anything after the addresses, so that is blanked.
pub(crate) fn without_extensions(bytes: &[u8]) -> Option<Vec<u8>> {
    const NO_OPERATION: u8 = 4;
    let ProxyStart::Header(len, _) = parse(bytes) else { return None };
    let mut kept = bytes[..len].to_vec();
    if let Ok(header) = v2::Header::try_from(bytes) {
        const FIXED_LEN: usize = 16;
        let extensions = kept.get_mut(FIXED_LEN + header.addresses.len()..)?;
        extensions.fill(0);
        if let [kind, high, low, value @ ..] = extensions {
            *kind = NO_OPERATION;
            [*high, *low] = (value.len() as u16).to_be_bytes();
        }
    }
    Some(kept)
}
