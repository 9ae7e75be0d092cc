//! The tracing proxy. It relays bytes unchanged, and shows a copy of them to the analysis.

mod server;
mod tap;
mod upstreams;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsConnector;

pub(crate) use self::server::Server;
pub(crate) use self::tap::Tap;
use self::tap::TappedConnection;
pub(crate) use self::upstreams::Upstreams;
use crate::model::Peer;

/// One read becomes one packet, whose length has 16 bits.
const READ_BYTES: usize = 32 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub(crate) struct Relay {
    pub(crate) upstream: Server,
    pub(crate) tls: Option<TlsConnector>,
    /// This function is told why a client could not be served.
    pub(crate) warn: crate::model::Warn,
    /// This many clients are connected.
    pub(crate) clients: Arc<AtomicUsize>,
    pub(crate) upstreams: Upstreams,
}

impl Relay {
    /// Relays on a thread of its own until the process ends.
    pub(crate) fn start(self, listener: std::net::TcpListener, backlog_bytes: usize) -> io::Result<Tap> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
        let tap = Tap::new(backlog_bytes);
        let accepting = Arc::new(self).accept(listener, tap.clone());
        std::thread::Builder::new().name("relay".into()).spawn(move || runtime.block_on(accepting))?;
        Ok(tap)
    }

    async fn accept(self: Arc<Relay>, listener: TcpListener, tap: Tap) {
        loop {
            match listener.accept().await {
                Ok((client, address)) => {
                    let relay = self.clone();
                    let tap = tap.clone();
                    self.clients.fetch_add(1, Ordering::Relaxed);
                    tokio::spawn(async move {
                        if let Err(error) = relay.serve(client, address, &tap).await {
                            (relay.warn)(format!("cannot reach {} for {address}: {error}", relay.upstream));
                        }
                        relay.clients.fetch_sub(1, Ordering::Relaxed);
                    });
                }
                Err(error) => {
                    (self.warn)(format!("cannot accept a client: {error}"));
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            }
        }
    }

    async fn serve(&self, mut client: TcpStream, address: SocketAddr, tap: &Tap) -> io::Result<()> {
        let connecting = TcpStream::connect((&*self.upstream.host, self.upstream.port));
        let mut broker = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await??;
        client.set_nodelay(true)?;
        broker.set_nodelay(true)?;
        let ends = [address, broker.peer_addr()?];
        let _listed = self.upstreams.open(broker.local_addr()?, address);
        let is_orderly = match &self.tls {
            None => relay_both_ways(&mut client, &mut broker, &tap.open(ends)).await,
            Some(tls) => {
                let handshake = tls.connect(self.upstream.server_name()?, &mut broker);
                let secured = tokio::time::timeout(CONNECT_TIMEOUT, handshake).await??;
                relay_both_ways(&mut client, secured, &tap.open(ends)).await
            }
        };
        if !is_orderly {
            // A reset is passed on as a reset.
            let _ = client.set_zero_linger();
            let _ = broker.set_zero_linger();
        }
        Ok(())
    }
}

/// Relays both directions to their end, and says whether they ended in good order.
async fn relay_both_ways(
    client: &mut TcpStream,
    broker: impl AsyncRead + AsyncWrite,
    tapped: &TappedConnection,
) -> bool {
    let (from_client, to_client) = client.split();
    let (from_broker, to_broker) = tokio::io::split(broker);
    let both = tokio::try_join!(
        relay_one_way(Peer::Client, from_client, to_broker, tapped),
        relay_one_way(Peer::Broker, from_broker, to_client, tapped)
    );
    if let Err(by) = both {
        tapped.reset(by);
    }
    both.is_ok()
}

/// Relays what `sender` sends. The error names the peer that broke off.
async fn relay_one_way(
    sender: Peer,
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    tapped: &TappedConnection,
) -> Result<(), Peer> {
    let mut buffer = Vec::with_capacity(READ_BYTES);
    loop {
        buffer.clear();
        match from.read_buf(&mut buffer).await {
            Ok(0) => break,
            // TLS peers often leave without a close_notify.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break,
            Err(_) => return Err(sender),
            // The tap sees the bytes before they are passed on, so that no answer can come first.
            Ok(_) => tapped.data(sender, &buffer),
        }
        // A receiver that has gone may have left last words, which the other direction still has to carry.
        if to.write_all(&buffer).await.is_err() || to.flush().await.is_err() {
            return Ok(());
        }
    }
    tapped.close(sender);
    let _ = to.shutdown().await;
    Ok(())
}
