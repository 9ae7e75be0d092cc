//! Which client each of the relay's connections to the broker stands for.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::model::HashMap;

/// The clients are kept by the address of the relay's own socket.
#[derive(Clone, Default)]
pub(crate) struct Upstreams(Arc<Mutex<HashMap<SocketAddr, SocketAddr>>>);

/// An entry lasts as long as this.
pub(super) struct Upstream<'a>(&'a Upstreams, SocketAddr);

impl Upstreams {
    fn lock(&self) -> MutexGuard<'_, HashMap<SocketAddr, SocketAddr>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn open(&self, own: SocketAddr, client: SocketAddr) -> Upstream<'_> {
        let [own, client] = [own, client].map(|end| SocketAddr::new(end.ip().to_canonical(), end.port()));
        self.lock().insert(own, client);
        Upstream(self, own)
    }

    pub(crate) fn client_of(&self, socket: SocketAddr) -> Option<SocketAddr> {
        self.lock().get(&socket).copied()
    }
}

impl Drop for Upstream<'_> {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}
