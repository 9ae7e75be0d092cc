//! Takes off what lies between TCP and AMQP: a PROXY protocol header, then TLS.

use std::net::SocketAddr;

use ppp::{HeaderResult, PartialResult, v1, v2};

use super::item::Wrapping;
use crate::base::{Nanos, Peer, SECOND};
use crate::tcp::{Arrival, Cause, Chunk, Gap, Side};
use crate::tls::{self, Tunnel, Vault};

/// How long a connection waits for its key to appear in a key log that is still being written.
const KEY_PATIENCE: Nanos = 5 * SECOND;
const MOST_WAITING_BYTES: usize = 8 << 20;

/// A chunk that is kept for later.
pub(super) struct Held {
    pub(super) side: Side,
    pub(super) arrival: Arrival,
    content: Result<(Box<[u8]>, bool), Gap>,
}

impl Held {
    pub(super) fn new(side: Side, chunk: Chunk<'_>, arrival: &Arrival) -> Held {
        let content = match chunk {
            Chunk::Bytes { data, pushed } => Ok((data.into(), pushed)),
            Chunk::Gap(gap) => Err(gap),
        };
        Held { side, arrival: *arrival, content }
    }

    pub(super) fn chunk(&self) -> Chunk<'_> {
        self.content
            .as_ref()
            .map_or_else(|gap| Chunk::Gap(*gap), |(data, pushed)| Chunk::Bytes { data, pushed: *pushed })
    }

    pub(super) fn weight(&self) -> usize {
        size_of::<Held>() + self.content.as_ref().map_or(0, |(data, _)| data.len())
    }
}

/// Takes cleartext, and what is known of its wrapping if that may have changed.
pub(super) trait Inner: FnMut(Side, Chunk<'_>, &Arrival, Option<Wrapping>) {}

impl<F: FnMut(Side, Chunk<'_>, &Arrival, Option<Wrapping>)> Inner for F {}

pub(super) struct Layers {
    state: State,
    proxied_client: Option<SocketAddr>,
}

enum State {
    /// The first bytes, until they show what follows.
    Start(Option<(Side, Vec<u8>)>),
    Clear,
    Tls(Box<Encrypted>),
}

struct Encrypted {
    tunnel: Tunnel,
    client: Side,
    has_told: bool,
    /// All that has come, while its key may yet be logged.
    backlog: Option<Vec<Held>>,
    backlog_bytes: usize,
}

enum Preface {
    None,
    Unfinished,
    /// A health check names no client.
    Header(usize, Option<SocketAddr>),
}

fn proxy_header(bytes: &[u8]) -> Preface {
    let agrees = |prefix: &[u8]| bytes.iter().zip(prefix).all(|(a, b)| a == b);
    if !agrees(b"PROXY ") && !agrees(v2::PROTOCOL_PREFIX) {
        return Preface::None;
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
        _ if agrees(b"PROXY ") && bytes.len() < 107 && !bytes.contains(&b'\n') => return Preface::Unfinished,
        result if result.is_incomplete() && !agrees(b"PROXY ") => return Preface::Unfinished,
        _ => return Preface::None,
    };
    Preface::Header(len, client.map(|client| SocketAddr::new(client.ip().to_canonical(), client.port())))
}

impl Layers {
    pub(super) fn new() -> Layers {
        Layers { state: State::Start(None), proxied_client: None }
    }

    pub(super) fn is_tls(&self) -> bool {
        matches!(self.state, State::Tls(_))
    }

    pub(super) fn wrapping(&self) -> Wrapping {
        let tls = if let State::Tls(own) = &self.state { own.tunnel.facts().clone() } else { tls::Facts::default() };
        Wrapping { proxied_client: self.proxied_client, tls }
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        match &self.state {
            State::Start(Some((_, bytes))) => bytes.len(),
            State::Tls(own) => own.tunnel.buffered_bytes() + own.backlog_bytes,
            _ => 0,
        }
    }

    /// The client's side, and why its TLS cannot be read.
    pub(super) fn obstacle(&self, has_ended: bool) -> Option<(Side, &'static str)> {
        let State::Tls(own) = &self.state else { return None };
        own.tunnel.obstacle(has_ended).filter(|_| has_ended || !self.awaits_key()).map(|why| (own.client, why))
    }

    pub(super) fn awaits_key(&self) -> bool {
        matches!(&self.state, State::Tls(own) if own.backlog.is_some() && own.tunnel.obstacle(true) == Some(tls::NOT_IN_LOG))
    }

    #[inline]
    pub(super) fn feed(
        &mut self,
        side: Side,
        chunk: Chunk<'_>,
        arrival: &Arrival,
        vault: &mut Vault,
        inner: &mut impl Inner,
    ) {
        match &mut self.state {
            State::Clear => inner(side, chunk, arrival, None),
            State::Tls(own) => own.feed(side, chunk, arrival, self.proxied_client, vault, inner),
            State::Start(_) => self.start(side, chunk, arrival, vault, inner),
        }
    }

    fn start(&mut self, side: Side, chunk: Chunk<'_>, arrival: &Arrival, vault: &mut Vault, inner: &mut impl Inner) {
        let State::Start(start) = &mut self.state else { return };
        let (opener, mut bytes) = start.take().unwrap_or((side, Vec::new()));
        let (Chunk::Bytes { data, pushed }, true) = (chunk, side == opener) else {
            self.state = State::Clear;
            inner(opener, Chunk::Bytes { data: &bytes, pushed: true }, arrival, Some(self.wrapping()));
            return inner(side, chunk, arrival, None);
        };
        bytes.extend_from_slice(data);
        loop {
            match proxy_header(&bytes) {
                Preface::None => break,
                Preface::Unfinished => return *start = Some((side, bytes)),
                Preface::Header(len, client) => {
                    // Behind a chain of proxies, the last header is the client's.
                    self.proxied_client = client.or(self.proxied_client);
                    bytes.drain(..len);
                }
            }
        }
        let chunk = Chunk::Bytes { data: &bytes, pushed };
        match tls::begins_handshake(&bytes) {
            None => *start = Some((side, bytes)),
            Some(false) => {
                self.state = State::Clear;
                inner(side, chunk, arrival, Some(self.wrapping()));
            }
            Some(true) => {
                let (tunnel, backlog) = (Tunnel::default(), vault.log.may_grow().then(Vec::new));
                let mut own = Box::new(Encrypted { tunnel, client: side, has_told: false, backlog, backlog_bytes: 0 });
                own.feed(side, chunk, arrival, self.proxied_client, vault, inner);
                self.state = State::Tls(own);
            }
        }
    }

    /// Starts over with the keys that there are by now, or gives up waiting.
    pub(super) fn retry(&mut self, now: &Arrival, vault: &mut Vault, inner: &mut impl Inner) {
        let State::Tls(own) = &mut self.state else { return };
        let Some(backlog) = own.backlog.take() else { return };
        if own.tunnel.has_key_by_now(vault) {
            (own.tunnel, own.backlog_bytes) = (Tunnel::default(), 0);
            for held in backlog {
                own.feed(held.side, held.chunk(), &held.arrival, self.proxied_client, vault, inner);
            }
        } else if backlog.first().is_some_and(|first| now.stamp.moment - first.arrival.stamp.moment < KEY_PATIENCE) {
            own.backlog = Some(backlog);
        } else {
            own.backlog_bytes = 0;
        }
    }

    /// Reports records that have begun and will not end.
    pub(super) fn cut_short(&mut self, cause: Cause, arrival: &Arrival, vault: &mut Vault, inner: &mut impl Inner) {
        let State::Tls(own) = &mut self.state else { return };
        (own.backlog, own.backlog_bytes) = (None, 0);
        for side in Side::BOTH {
            if let len @ 1.. = own.tunnel.unfinished(own.peer(side)) as u64 {
                own.feed(side, Chunk::Gap(Gap { len, cause }), arrival, self.proxied_client, vault, inner);
            }
        }
    }
}

impl Encrypted {
    fn peer(&self, side: Side) -> Peer {
        if side == self.client { Peer::Client } else { Peer::Broker }
    }

    fn feed(
        &mut self,
        side: Side,
        chunk: Chunk<'_>,
        arrival: &Arrival,
        proxied_client: Option<SocketAddr>,
        vault: &mut Vault,
        inner: &mut impl Inner,
    ) {
        self.tunnel.feed(self.peer(side), chunk, vault, &mut |facts: &tls::Facts, clear: Chunk<'_>| {
            let wrapping = (!self.has_told).then(|| Wrapping { proxied_client, tls: facts.clone() });
            self.has_told |= side == self.client && matches!(clear, Chunk::Bytes { .. });
            inner(side, clear, arrival, wrapping);
        });
        if let Some(backlog) = &mut self.backlog {
            self.backlog_bytes += backlog.push_mut(Held::new(side, chunk, arrival)).weight();
            if self.tunnel.has_opened() || self.backlog_bytes > MOST_WAITING_BYTES {
                (self.backlog, self.backlog_bytes) = (None, 0);
            }
        }
    }
}
