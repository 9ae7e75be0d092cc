//! The socket to a broker. A thread of its own reads, writes and sends heartbeats, so that none waits for another.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;

use crate::capture::Server;
use crate::protocol::client::{self, HEADER_LEN, Listener, Reply};

const LOST: &str = "the connection was lost";
const BUFFER_BYTES: usize = 64 << 10;
/// A broker that is silent for this many half heartbeat timeouts is taken for dead.
const MOST_SILENT_BEATS: u64 = 5;

type Replies = mpsc::Sender<Result<Reply, String>>;

pub(super) struct Socket {
    outgoing: UnboundedSender<Vec<u8>>,
    replies: mpsc::Receiver<Result<Reply, String>>,
    reply_sender: Replies,
    /// So many heartbeats have been sent since the broker's last frame.
    silent_beats: Arc<AtomicU64>,
    runtime: Option<Runtime>,
}

impl Socket {
    pub(super) fn connect(server: &Server, tls: Option<&TlsConnector>, patience: Duration) -> Result<Socket, String> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let (outgoing, to_write) = unbounded_channel();
        let (reply_sender, replies) = mpsc::channel();
        let runtime = runtime.map_err(|error| error.to_string())?;
        let handle = runtime.handle().clone();
        let socket = Socket { outgoing, replies, reply_sender, silent_beats: Arc::default(), runtime: Some(runtime) };
        let connecting = async {
            let stream = TcpStream::connect((&*server.host, server.port)).await?;
            stream.set_nodelay(true)?;
            match tls {
                Some(tls) => socket.serve(tls.connect(server.server_name()?, stream).await?, to_write),
                None => socket.serve(stream, to_write),
            }
            io::Result::Ok(())
        };
        let outcome = handle.block_on(async { timeout(patience, connecting).await });
        outcome.map_err(|_| "connecting timed out")?.map_err(|error| error.to_string())?;
        Ok(socket)
    }

    fn serve(&self, stream: impl AsyncRead + AsyncWrite + Send + 'static, to_write: UnboundedReceiver<Vec<u8>>) {
        let (reader, writer) = tokio::io::split(stream);
        let replies = self.reply_sender.clone();
        let silent_beats = self.silent_beats.clone();
        tokio::spawn(async move {
            let Err(error) = read(reader, &replies, &silent_beats).await;
            let cause = if error.kind() == io::ErrorKind::UnexpectedEof { LOST.into() } else { error.to_string() };
            let _ = replies.send(Err(cause));
        });
        // After a failed write the reader fails too, and may have the broker's reason first.
        tokio::spawn(write(writer, to_write));
    }

    pub(super) fn keep_alive(&self, heartbeat_timeout: Duration) {
        let Some(runtime) = &self.runtime else { return };
        let outgoing = self.outgoing.clone();
        let replies = self.reply_sender.clone();
        let silent_beats = self.silent_beats.clone();
        runtime.spawn(async move {
            while silent_beats.fetch_add(1, Ordering::Relaxed) < MOST_SILENT_BEATS {
                sleep(heartbeat_timeout / 2).await;
                let _ = outgoing.send(client::heartbeat());
            }
            let _ = replies.send(Err("the broker's heartbeats have stopped".into()));
        });
    }

    /// A failure shows in [`Socket::next`].
    pub(super) fn send(&self, bytes: Vec<u8>) {
        let _ = self.outgoing.send(bytes);
    }

    pub(super) fn next(&mut self, patience: Duration) -> Result<Option<Reply>, String> {
        match self.replies.recv_timeout(patience) {
            Ok(reply) => reply.map(Some),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(LOST.into()),
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // A plain drop would wait for a name lookup that hangs.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

async fn read(
    reader: impl AsyncRead + Unpin,
    replies: &Replies,
    silent_beats: &AtomicU64,
) -> io::Result<std::convert::Infallible> {
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, reader);
    let mut listener = Listener::default();
    loop {
        let mut header = [0; HEADER_LEN];
        reader.read_exact(&mut header).await?;
        let len = client::frame_len(&header).ok_or_else(|| io::Error::other("it does not answer in AMQP 0-9-1"))?;
        let mut frame = header.to_vec();
        if (&mut reader).take((len - HEADER_LEN) as u64).read_to_end(&mut frame).await? < len - HEADER_LEN {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        silent_beats.store(0, Ordering::Relaxed);
        if let Some(reply) = listener.hear(&frame).map_err(io::Error::other)? {
            let _ = replies.send(Ok(reply));
        }
    }
}

async fn write(writer: impl AsyncWrite + Unpin, mut to_write: UnboundedReceiver<Vec<u8>>) -> io::Result<()> {
    let mut writer = BufWriter::with_capacity(BUFFER_BYTES, writer);
    while let Some(bytes) = to_write.recv().await {
        writer.write_all(&bytes).await?;
        if to_write.is_empty() {
            writer.flush().await?;
        }
    }
    Ok(())
}
