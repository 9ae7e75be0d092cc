//! Takes off what lies between TCP and a messaging protocol.
//!
//! Wrappings are a stack. The first bytes at each level show whether another wrapping begins there, and what that
//! one unwraps goes to the next level. So they may come in any order, and none knows of the others.

use std::net::SocketAddr;

use super::proxy_header::{self, ProxyStart};
use super::tcp::{Arrival, Cause, Chunk, Side};
use super::tls::{self, Vault};
use super::tls_layer::{Cleartext, TlsLayer};
use super::websocket::{self, Upgrade, WebSocket};

/// What the wrappings have told of a connection.
#[derive(Clone, Debug, Default)]
pub(crate) struct Wrapping {
    /// A PROXY protocol header named this client.
    pub(crate) proxied_client: Option<SocketAddr>,
    pub(crate) tls: tls::Facts,
    pub(crate) websocket: Option<websocket::Facts>,
}

/// Takes what is left when all wrappings are off, and what they have told if that may have changed.
pub(crate) type Inner<'a> = dyn FnMut(Side, Chunk<'_>, &Arrival, Option<Wrapping>) + 'a;

/// One level of the stack, with all that lies inside it.
#[derive(Default)]
pub(crate) struct Stack {
    /// The levels outside this one have told this, and so have the PROXY headers at this one.
    told: Wrapping,
    state: LevelState,
}

#[derive(Default)]
enum LevelState {
    #[default]
    Silent,
    /// The first bytes wait here until they show what follows.
    Starting(Side, Vec<u8>),
    /// No further wrapping lies inside.
    Bare,
    Tls(Box<(TlsLayer, Stack)>),
    /// No further wrapping is looked for inside it.
    WebSocket(Box<WebSocket>),
}

/// This is kept out of line, so that a connection without TLS does not pay for the recursion.
#[inline(never)]
fn buffered_in_tls((layer, inside): &(TlsLayer, Stack)) -> usize {
    layer.buffered_bytes() + inside.buffered_bytes()
}

impl Stack {
    pub(crate) fn is_tls(&self) -> bool {
        matches!(self.state, LevelState::Tls(_))
    }

    pub(crate) fn wrapping(&self) -> Wrapping {
        match &self.state {
            LevelState::Tls(level) => Wrapping { tls: level.0.facts().clone(), ..self.told.clone() },
            _ => self.told.clone(),
        }
    }

    #[inline]
    pub(crate) fn buffered_bytes(&self) -> usize {
        match &self.state {
            LevelState::Silent | LevelState::Bare => 0,
            LevelState::Starting(_, bytes) => bytes.len(),
            LevelState::Tls(level) => buffered_in_tls(level),
            LevelState::WebSocket(layer) => layer.buffered_bytes(),
        }
    }

    /// Gives the client's side, and why its TLS cannot be read.
    pub(crate) fn obstacle(&self, has_ended: bool) -> Option<(Side, &'static str)> {
        let LevelState::Tls(level) = &self.state else { return None };
        level.0.obstacle(has_ended)
    }

    /// Gives the client's side, and why its WebSocket may not be readable.
    pub(crate) fn websocket_obstacle(&self) -> Option<(Side, &'static str)> {
        match &self.state {
            LevelState::Tls(level) => level.1.websocket_obstacle(),
            LevelState::WebSocket(layer) => layer.obstacle(),
            _ => None,
        }
    }

    /// Goes on as a WebSocket whose upgrade was not captured, if these bytes of a side are its frames. `client` is a hint
    /// from the ports, with which any bytes will do but those of HTTP. Says whether it has.
    pub(crate) fn join_websocket(&mut self, side: Side, data: &[u8], client: Option<Side>) -> bool {
        if !matches!(self.state, LevelState::Silent | LevelState::Bare) {
            return false;
        }
        let Some(client) = websocket::find_client(side, data, client) else { return false };
        self.told.websocket = Some(websocket::Facts { client, user: None });
        self.state = LevelState::WebSocket(Box::new(WebSocket::new(client, false)));
        true
    }

    /// Goes on as TLS whose handshake was not captured. What has come so far was part of a record.
    pub(crate) fn join_tls(&mut self, client: Side, socket: tls::Socket, holds_websocket: bool) {
        let mut inside = Stack { told: self.told.clone(), state: LevelState::Silent };
        if holds_websocket {
            inside.told.websocket = Some(websocket::Facts { client, user: None });
            inside.state = LevelState::WebSocket(Box::new(WebSocket::new(client, false)));
        }
        self.state = LevelState::Tls(Box::new((TlsLayer::joined(client, socket), inside)));
    }

    /// Tells TLS where the connection leads, given which side is its client.
    pub(crate) fn place_tls(&mut self, socket: impl FnOnce(Side) -> tls::Socket) {
        if let LevelState::Tls(level) = &mut self.state {
            level.0.socket = Some(socket(level.0.client()));
        }
    }

    /// Says whether all further bytes pass through unchanged.
    pub(crate) fn is_bare(&self) -> bool {
        matches!(self.state, LevelState::Bare)
    }

    pub(crate) fn awaits_key(&self) -> bool {
        matches!(&self.state, LevelState::Tls(level) if level.0.awaits_key())
    }

    /// Unwraps a chunk. `vault` is `None` inside TLS, where no second TLS is looked for.
    #[inline]
    pub(crate) fn feed(
        &mut self,
        side: Side,
        chunk: Chunk<'_>,
        arrival: &Arrival,
        vault: Option<&mut Vault>,
        inner: &mut Inner<'_>,
    ) {
        match (&mut self.state, vault) {
            (LevelState::Bare, _) => inner(side, chunk, arrival, None),
            (LevelState::Tls(level), Some(vault)) => {
                let (layer, inside) = &mut **level;
                layer.feed(side, chunk, arrival, vault, &mut inside.under_tls(inner));
            }
            (LevelState::WebSocket(layer), _) => {
                layer
                    .feed(side, chunk, self.told.tls.version.is_none(), &mut |chunk| inner(side, chunk, arrival, None));
            }
            (LevelState::Tls(_), None) => debug_assert!(false, "TLS begins only where there is a vault"),
            (LevelState::Silent | LevelState::Starting(..), vault) => self.start(side, chunk, arrival, vault, inner),
        }
    }

    /// Gives this level as the receiver of the cleartext of TLS.
    fn under_tls(&mut self, inner: &mut Inner<'_>) -> impl Cleartext {
        move |side: Side, chunk: Chunk<'_>, arrival: &Arrival, facts: Option<&tls::Facts>| {
            if let Some(facts) = facts {
                self.told.tls = facts.clone();
            }
            match self.state {
                LevelState::Bare if facts.is_some() => inner(side, chunk, arrival, Some(self.told.clone())),
                _ => self.feed(side, chunk, arrival, None, inner),
            }
        }
    }

    fn start(
        &mut self,
        side: Side,
        chunk: Chunk<'_>,
        arrival: &Arrival,
        vault: Option<&mut Vault>,
        inner: &mut Inner<'_>,
    ) {
        let (opener, mut bytes) = match std::mem::replace(&mut self.state, LevelState::Bare) {
            LevelState::Starting(opener, bytes) => (opener, bytes),
            _ => (side, Vec::new()),
        };
        // Every wrapping begins with bytes from one side, so an answer or a gap shows that there is none.
        let (data, pushed) = match chunk {
            Chunk::Bytes { data, pushed } if side == opener => (data, pushed),
            _ => {
                inner(opener, Chunk::Bytes { data: &bytes, pushed: true }, arrival, Some(self.told.clone()));
                inner(side, chunk, arrival, None);
                return;
            }
        };
        bytes.extend_from_slice(data);
        let begins_tls = if self.take_proxy_headers(&mut bytes) { tls::begins_handshake(&bytes) } else { None };
        let chunk = Chunk::Bytes { data: &bytes, pushed };
        match (begins_tls, vault) {
            (None, _) => self.state = LevelState::Starting(side, bytes),
            (Some(true), Some(vault)) => {
                let inside = Stack { told: self.told.clone(), state: LevelState::Silent };
                self.state = LevelState::Tls(Box::new((TlsLayer::new(side, vault), inside)));
                self.feed(side, chunk, arrival, Some(vault), inner);
            }
            (Some(_), _) => match websocket::request(&bytes) {
                Upgrade::Unfinished => self.state = LevelState::Starting(side, bytes),
                Upgrade::None => inner(side, chunk, arrival, Some(self.told.clone())),
                Upgrade::Head(len, user) => {
                    self.told.websocket = Some(websocket::Facts { client: side, user });
                    self.state = LevelState::WebSocket(Box::new(WebSocket::new(side, true)));
                    inner(side, Chunk::Bytes { data: &[], pushed }, arrival, Some(self.told.clone()));
                    self.feed(side, Chunk::Bytes { data: &bytes[len..], pushed }, arrival, None, inner);
                }
            },
        }
    }

    /// Removes PROXY headers from the start, and says whether it has taken all. If not, the bytes end inside one.
    fn take_proxy_headers(&mut self, bytes: &mut Vec<u8>) -> bool {
        loop {
            match proxy_header::parse(bytes) {
                ProxyStart::None => return true,
                ProxyStart::Unfinished => return false,
                ProxyStart::Header(len, client) => {
                    // Behind a chain of proxies, the last header is the client's.
                    self.told.proxied_client = client.or(self.told.proxied_client);
                    bytes.drain(..len);
                }
            }
        }
    }

    /// Starts over with the keys that there are by now, or gives up waiting for them.
    pub(crate) fn retry(&mut self, now: &Arrival, vault: &mut Vault, inner: &mut Inner<'_>) {
        if let LevelState::Tls(level) = &mut self.state {
            let (layer, inside) = &mut **level;
            layer.retry(now, vault, &mut inside.under_tls(inner));
        }
    }

    /// Reports what has begun in a wrapping and will not end.
    pub(crate) fn cut_short(&mut self, cause: Cause, arrival: &Arrival, vault: &mut Vault, inner: &mut Inner<'_>) {
        if let LevelState::Tls(level) = &mut self.state {
            let (layer, inside) = &mut **level;
            layer.cut_short(cause, arrival, vault, &mut inside.under_tls(inner));
            inside.cut_short(cause, arrival, vault, inner);
        } else if let LevelState::WebSocket(layer) = &mut self.state {
            layer.cut_short(cause, &mut |side, chunk| inner(side, chunk, arrival, None));
        }
    }
}
