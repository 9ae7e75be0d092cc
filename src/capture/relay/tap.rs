//! Turns what the relay reads into TCP packets, so that it is analysed as any capture is.
//!
//! The relay never waits for the analysis. What finds no room is left out, and becomes a gap.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use etherparse::{IpHeaders, IpNumber, Ipv6Header, PacketBuilder, TcpHeader};

use crate::capture::batch::{BATCH_BYTES, Batch, LIVE_INTERVAL, Packet, Source};
use crate::model::{Health, Peer, Timestamp};

const RAW_IP: u16 = 101;

#[derive(Clone)]
pub(crate) struct Tap(Arc<SharedBacklog>);

struct SharedBacklog {
    backlog: Mutex<Backlog>,
    has_full_batch: Condvar,
    most_batches: usize,
}

#[derive(Default)]
struct Backlog {
    batches: VecDeque<Batch>,
    packets: u64,
    untraced_reads: u64,
    is_closed: bool,
}

/// One relayed connection, whose reads become packets.
pub(super) struct TappedConnection {
    tap: Tap,
    /// Both arrays have the client first, and then the broker.
    ends: [SocketAddr; 2],
    sent: [AtomicU32; 2],
}

impl Tap {
    pub(super) fn new(backlog_bytes: usize) -> Tap {
        let most_batches = backlog_bytes.div_ceil(BATCH_BYTES);
        Tap(Arc::new(SharedBacklog { backlog: Mutex::default(), has_full_batch: Condvar::new(), most_batches }))
    }

    fn lock(&self) -> MutexGuard<'_, Backlog> {
        self.0.backlog.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn open(&self, ends: [SocketAddr; 2]) -> TappedConnection {
        // A port that is used again must start from another number.
        let start = Timestamp::now().0 as u32;
        let connection = TappedConnection { tap: self.clone(), ends, sent: [start, start].map(AtomicU32::new) };
        connection.send(Peer::Client, &[], |tcp| {
            tcp.syn = true;
            tcp.ack = false;
        });
        connection.send(Peer::Broker, &[], |tcp| tcp.syn = true);
        connection
    }
}

impl TappedConnection {
    pub(super) fn data(&self, from: Peer, data: &[u8]) {
        self.send(from, data, |tcp| tcp.psh = true);
    }

    pub(super) fn close(&self, from: Peer) {
        self.send(from, &[], |tcp| tcp.fin = true);
    }

    pub(super) fn reset(&self, from: Peer) {
        self.send(from, &[], |tcp| tcp.rst = true);
    }

    fn send(&self, from: Peer, data: &[u8], set_flags: impl FnOnce(&mut TcpHeader)) {
        debug_assert!(data.len() + TcpHeader::MIN_LEN <= usize::from(u16::MAX), "a read fits one packet");
        let own = from as usize;
        let peer = from.other() as usize;
        let mut tcp = TcpHeader::new(self.ends[own].port(), self.ends[peer].port(), 0, u16::MAX);
        tcp.ack = true;
        tcp.acknowledgment_number = self.sent[peer].load(Ordering::Relaxed);
        set_flags(&mut tcp);
        let length = data.len() as u32 + u32::from(tcp.syn || tcp.fin);
        tcp.sequence_number = self.sent[own].fetch_add(length, Ordering::Relaxed);

        // Beginnings and ends are small, and get extra room.
        let room = self.tap.0.most_batches + usize::from(data.is_empty());
        let mut backlog = self.tap.lock();
        if backlog.is_closed {
            return;
        }
        if backlog.batches.len() > room {
            backlog.untraced_reads += 1;
            return;
        }
        backlog.packets += 1;
        let number = backlog.packets;
        let has_room = backlog.batches.back().is_some_and(|last| last.bytes.len() < BATCH_BYTES);
        let mut batch = if has_room { backlog.batches.pop_back().unwrap_or_default() } else { Batch::default() };
        let [source, destination] = [own, peer].map(|end| octets(self.ends[end].ip()));
        let ip = Ipv6Header { source, destination, next_header: IpNumber::TCP, ..Ipv6Header::default() };
        let start = batch.bytes.len();
        let _ =
            PacketBuilder::ip(IpHeaders::Ipv6(ip, Default::default())).tcp_header(tcp).write(&mut batch.bytes, data);
        let range = start..batch.bytes.len();
        let time = Timestamp::now();
        let wire_len = range.len() as u32;
        batch.packets.push(Packet { time, skew: 0, number, file: 0, link: RAW_IP, wire_len, range });
        backlog.batches.push_back(batch);
        if backlog.batches.len() > 1 {
            self.tap.0.has_full_batch.notify_one();
        }
    }
}

/// Gives any address in its IPv6 form, as the two ends may differ in IP version.
fn octets(address: IpAddr) -> [u8; 16] {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
        IpAddr::V6(address) => address.octets(),
    }
}

impl Source for Tap {
    fn next_batch(&mut self) -> Option<Batch> {
        let waited = self.0.has_full_batch.wait_timeout_while(self.lock(), LIVE_INTERVAL, |own| own.batches.len() < 2);
        let (mut backlog, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let batch = backlog.batches.pop_front().unwrap_or_default();
        Some(Batch {
            untraced_reads: backlog.untraced_reads,
            idle_until: backlog.batches.is_empty().then(Timestamp::now),
            ..batch
        })
    }

    fn backlog(&mut self) -> Option<Batch> {
        let mut backlog = self.lock();
        backlog.is_closed = true;
        backlog.batches.pop_front()
    }

    fn finish(self: Box<Self>) -> Health {
        Health { untraced_reads: self.lock().untraced_reads, ..Health::default() }
    }
}
