//! Finds out which TCP connections are the chosen ones, and gathers and scrubs their streams.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;

use super::account::Account;
use super::choice::{Choice, Chosen};
use super::flows::{Ends, Flows, legs, sorted};
use super::keys::{Keys, client_random};
use super::packets::{Visitor, check};
use crate::capture::Packet;
use crate::model::{HashMap, Limits, Nanos, Protocol, SECOND, Timestamp};
use crate::protocol::{self, Policy};
use crate::transport::packet::anatomy::{Anatomy, Tcp};
use crate::transport::proxy_header;
use crate::transport::spool::{Editor, Offset, Spool, SpooledStream};

/// A translated copy of a connection has packets this close to the first that the trace saw.
const COPYING: Nanos = SECOND;
/// A TLS hello is looked for this far into a stream.
const START_LEN: usize = 512;
const LONGEST_PROXY_HEADER: usize = 16 + (64 << 10);

pub(super) struct Flow {
    ends: Ends,
    period: [Timestamp; 2],
    pub(super) streams: [SpooledStream; 2],
    /// Each side's first byte has this offset, if its SYN was captured.
    starts: [Option<Offset>; 2],
    client_random: Option<[u8; 32]>,
    pub(super) is_chosen: bool,
    /// The trace has read it as this protocol.
    protocol: Option<Protocol>,
}

pub(super) struct Survey<'a> {
    choice: &'a Choice,
    flows: Flows,
    found: Found,
    limits: Limits,
}

pub(super) struct Found {
    /// These are in the order of their numbers.
    pub(super) flows: Vec<Flow>,
    /// There is none unless the streams are to be scrubbed.
    pub(super) spool: Option<Spool>,
    pub(super) keys: Keys,
}

pub(super) fn spool_error(error: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    io::Error::other(format!("a temporary file in {} failed: {error}; TMPDIR names another place", folder.display()))
}

impl Flow {
    fn distance(&self, time: Timestamp) -> Nanos {
        self.period[0].0.saturating_sub(time.0).max(time.0.saturating_sub(self.period[1].0)).max(0)
    }

    fn choose(&mut self, chosen: &Chosen) {
        self.is_chosen = true;
        // The frames of a WebSocket are not those of its protocol, and a client masks them.
        let is_bare = !chosen.is_unread && !chosen.client.is_websocket;
        self.protocol = self.protocol.or(is_bare.then_some(chosen.client.protocol));
    }
}

impl<'a> Survey<'a> {
    pub(super) fn new(choice: &'a Choice, scrubs: bool, limits: Limits) -> io::Result<Survey<'a>> {
        let spool = scrubs.then(Spool::new).transpose().map_err(spool_error)?;
        let found = Found { flows: Vec::new(), spool, keys: Keys::default() };
        Ok(Survey { choice, flows: Flows::new(choice), found, limits })
    }

    /// Where a port has served several connections, the chosen one is that of its time.
    pub(super) fn finish(self, account: &mut Account) -> Found {
        let Survey { choice, mut found, .. } = self;
        let mut by_ends = HashMap::<Ends, Vec<usize>>::default();
        let mut by_end = HashMap::<SocketAddr, Vec<usize>>::default();
        for (number, flow) in found.flows.iter().enumerate() {
            by_ends.entry(flow.ends).or_default().push(number);
            for end in flow.ends.into_iter().filter(|_| choice.has_translations) {
                by_end.entry(end).or_default().push(number);
            }
        }
        for chosen in choice.connections.values() {
            let distance = |number: &usize| found.flows[*number].distance(chosen.client.first_seen);
            let mut numbers: Vec<usize> = Vec::new();
            for same_ends in legs(&chosen.client).filter_map(|ends| by_ends.get(&ends)) {
                let least = same_ends.iter().map(distance).min();
                numbers.extend(same_ends.iter().filter(|number| Some(distance(number)) == least));
            }
            let copies = by_end.get(&chosen.client.packet_ends[0]).into_iter().flatten();
            numbers.extend(copies.filter(|number| distance(number) <= COPYING));
            account.connections += u64::from(!numbers.is_empty());
            for number in numbers {
                found.flows[number].choose(chosen);
            }
        }
        for random in found.flows.iter().filter(|flow| flow.is_chosen).filter_map(|flow| flow.client_random) {
            found.keys.want(random);
            account.tls_connections += 1;
        }
        found
    }
}

impl Visitor for Survey<'_> {
    fn segment(&mut self, packet: &Packet, _: &Anatomy, tcp: &Tcp, data: &mut [u8]) -> io::Result<bool> {
        let Some(position) = self.flows.locate(tcp) else { return Ok(false) };
        let Found { flows, spool, .. } = &mut self.found;
        if position.flow == flows.len() {
            flows.push(Flow {
                ends: sorted(tcp.ends),
                period: [packet.time; 2],
                streams: Default::default(),
                starts: [None; 2],
                client_random: None,
                is_chosen: false,
                protocol: None,
            });
        }
        let weight = flows.len() * 2 * size_of::<Flow>() + spool.as_ref().map_or(0, |spool| spool.weight);
        if weight > self.limits.extracted_bytes() {
            return Err(io::Error::other("the connections have too many holes or restarts; raise --memory"));
        }
        let flow = &mut flows[position.flow];
        flow.period = [flow.period[0].min(packet.time), flow.period[1].max(packet.time)];
        if tcp.syn {
            flow.starts[position.side] = Some(position.offset);
        }
        let payload = &data[tcp.payload.clone()];
        if position.offset < START_LEN as i64 {
            flow.client_random = flow.client_random.or_else(|| client_random(&payload[..payload.len().min(START_LEN)]));
        }
        if let Some(spool) = spool.as_mut().filter(|_| !tcp.rst) {
            spool.add(&mut flow.streams[position.side], position.offset, payload, tcp.pushed).map_err(spool_error)?;
        }
        Ok(false)
    }
}

impl Found {
    pub(super) fn scrub(&self, policy: &mut Policy<'_>, stop: &AtomicBool, account: &mut Account) -> io::Result<()> {
        let Some(spool) = &self.spool else { return Ok(()) };
        spool.seal().map_err(spool_error)?;
        for flow in self.flows.iter().filter(|flow| flow.is_chosen) {
            check(stop)?;
            let mut understood = 0;
            // The analysis has read TLS with its keys, but the packets hold only what those would open.
            let protocol = flow.protocol.filter(|_| flow.client_random.is_none() || flow.starts == [None; 2]);
            for (stream, first_byte) in flow.streams.iter().zip(flow.starts) {
                let Some((protocol, first)) = protocol.zip(stream.next_captured(Offset::MIN)) else { continue };
                let mut editor = Editor::new(spool, stream);
                let mut start = first_byte.unwrap_or(first);
                while let Some(header) = proxy_header::without_extensions(editor.read(start, LONGEST_PROXY_HEADER)) {
                    editor.write(start, &header);
                    start += header.len() as i64;
                }
                understood +=
                    protocol::scrub(protocol, editor, start, first_byte.is_some(), policy).map_err(spool_error)?;
            }
            let captured: u64 = flow.streams.iter().map(SpooledStream::captured_bytes).sum();
            if understood == 0 && captured > 0 {
                account.zeroed_connections += 1;
            } else {
                account.zeroed_bytes += captured.saturating_sub(understood);
            }
        }
        Ok(())
    }
}
