//! Finds the next frame of a side that is out of step.

use std::ops::ControlFlow;

use smallvec::{SmallVec, smallvec};

use super::{Conversation, Position};
use crate::model::{Peer, Protocol};
use crate::protocol::framing::chains::{Chain, ChainFinder};
use crate::protocol::framing::context::{Context, is_amqp_port};
use crate::protocol::framing::ports;
use crate::protocol::framing::search::Search;
use crate::protocol::probe::Probe;
use crate::protocol::table;
use crate::transport::tcp::{Arrival, Chunk, Side};

/// After this much without a frame, a connection is probably something else, and only the start of
/// each segment is looked at.
const THOROUGH_SEARCH_BYTES: u64 = 1 << 20;

impl Conversation {
    pub(super) fn has_amqp_port(&self) -> bool {
        self.flow.ends.iter().any(|end| is_amqp_port(end.port()))
    }

    /// Gives the protocols to look for. Those beside AMQP need a reason: their port, a WebSocket, or a frame that begins
    /// the segment.
    fn candidates(&self, data: &[u8]) -> SmallVec<[Protocol; 5]> {
        if let Some(protocol) = self.protocol {
            return smallvec![protocol];
        }
        let by_port = ports::other_protocol(&self.flow).map(|(protocol, _)| protocol);
        let has_reason = |protocol: Protocol| match table::probe(protocol, data) {
            _ if by_port == Some(protocol) || self.wrapping.websocket.is_some() => true,
            Probe::Frame { distinctive, .. } => distinctive,
            Probe::Partial { distinctive } => distinctive && protocol != Protocol::Mqtt,
            Probe::No => false,
        };
        let all = table::USUAL_VERSIONS.iter().copied();
        all.filter(|&protocol| protocol.is_amqp() || (!self.has_amqp_port() && has_reason(protocol))).collect()
    }

    pub(super) fn begin_search(
        &mut self,
        side: Side,
        data: &[u8],
        pushed: bool,
        arrival: &Arrival,
        context: &mut Context<'_>,
    ) {
        debug_assert!(self.search.is_none(), "a connection has one search at a time");
        let protocols = self.candidates(data);
        self.searched_bytes += data.len() as u64;
        let starts_with_frame =
            |&protocol: &Protocol| matches!(table::probe(protocol, data), Probe::Frame { distinctive: true, .. });
        let doubtful = self.protocol.is_none() && !self.has_amqp_port() && ports::other_client(&self.flow).is_none();
        if doubtful && self.searched_bytes > THOROUGH_SEARCH_BYTES && !protocols.iter().any(starts_with_frame) {
            return;
        }
        let finder = ChainFinder::new(&protocols, self.positions[side as usize].due());
        self.search = Some(Box::new(Search::new(side, finder, arrival.stamp.moment)));
        self.search_on(side, data, pushed, arrival, context);
    }

    pub(super) fn search_on(
        &mut self,
        side: Side,
        data: &[u8],
        pushed: bool,
        arrival: &Arrival,
        context: &mut Context<'_>,
    ) {
        let Some(search) = &mut self.search else { return };
        if let ControlFlow::Break(chain) = search.add(side, data, pushed, arrival) {
            self.conclude_search(chain, context);
        }
    }

    pub(super) fn end_search(&mut self, context: &mut Context<'_>) {
        while let Some(search) = &self.search {
            self.conclude_search(search.finder.best(), context);
        }
    }

    /// Replays what was held. The searched side goes on from the chain's start, or is dropped if there is no chain.
    fn conclude_search(&mut self, chain: Option<Chain>, context: &mut Context<'_>) {
        let Some(search) = self.search.take() else { return };
        let searched = search.side;
        let position = &mut self.positions[searched as usize];
        *position = Position::Lost(position.due().saturating_sub(search.finder.bytes.len() as u64));
        let chain = chain.filter(|chain| self.adopt(searched, chain));
        let mut skip = chain.map_or(usize::MAX, |chain| chain.start);
        let mut resumed = false;
        for stored in &search.held {
            let side = stored.side;
            let arrival = stored.arrival;
            let Chunk::Bytes { data, pushed } = stored.chunk() else { continue };
            let skipped = if side == searched { skip.min(data.len()) } else { 0 };
            skip -= skipped;
            if self.unreadable_bytes[side as usize] > 0 {
                self.unreadable_bytes[side as usize] += skipped as u64;
            }
            if side == searched && skipped < data.len() && !std::mem::replace(&mut resumed, true) {
                self.announce(&arrival, context);
                self.report_unreadable(side, &arrival, context);
                self.positions[side as usize] = Position::InStep;
                if let Some(framers) = &mut self.framers {
                    framers[side as usize].resume();
                }
            }
            if skipped < data.len() {
                self.bytes(side, &data[skipped..], pushed, &arrival, context);
            }
        }
    }

    /// Adopts the chain's protocol and client. Returns `false` unless it shows what both are.
    fn adopt(&mut self, side: Side, chain: &Chain) -> bool {
        let hint = if self.wrapping.websocket.is_some() { ports::websocket_protocol } else { ports::other_protocol };
        let hinted = hint(&self.flow).filter(|&(protocol, _)| protocol == chain.protocol);
        if self.protocol.is_none() && !chain.distinctive && (hinted.is_none() || chain.start > 0) {
            return false;
        }
        let by_frames = chain.sender.map(|sender| if sender == Peer::Client { side } else { side.other() });
        // Where frames can tell, all that comes before a telling one is heartbeats and acks of older messages.
        let by_ports =
            if table::is_symmetric(chain.protocol) { Some(self.likely_client()) } else { self.client_by_port() };
        let Some(client) = self.client.or(by_frames).or(hinted.map(|(_, client)| client)).or(by_ports) else {
            return false;
        };
        self.client = Some(client);
        self.protocol.get_or_insert(chain.protocol);
        true
    }
}
