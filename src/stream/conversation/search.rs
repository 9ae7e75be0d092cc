//! Holds a connection back while one side is hunted through for its next frame.

use super::{Conversation, Position};
use crate::amqp::Probe;
use crate::base::{Limits, Moment, Nanos, Peer, Protocol, SECOND};
use crate::stream::Context;
use crate::stream::hunt::{self, Chain, Hunt};
use crate::tcp::{Arrival, Side};

const SEARCH_PATIENCE: Nanos = SECOND;

/// After this much without a frame, a connection is probably something else, and only the start of
/// each segment is looked at.
const THOROUGH_SEARCH_BYTES: u64 = 1 << 20;

const HELD_CHUNK_OVERHEAD: usize = 96;

/// While one side is hunted through, the other waits, so that both keep their order.
pub(super) struct Search {
    side: Side,
    hunt: Hunt,
    since: Moment,
    held: Vec<Held>,
    held_bytes: usize,
}

struct Held {
    side: Side,
    arrival: Arrival,
    data: Box<[u8]>,
    pushed: bool,
}

impl Search {
    pub(super) fn buffered_bytes(&self) -> usize {
        self.held_bytes + self.hunt.bytes.len()
    }
}

impl Conversation {
    pub(super) fn begin_search(
        &mut self,
        side: Side,
        data: &[u8],
        pushed: bool,
        arrival: &Arrival,
        context: &mut Context<'_>,
    ) {
        let protocols = self.protocol.as_ref().map_or(&[Protocol::V091, Protocol::V10][..], std::slice::from_ref);
        self.searched_bytes += data.len() as u64;
        let starts_with_frame =
            |&protocol: &Protocol| matches!(hunt::probe(protocol, data), Probe::Frame { distinctive: true, .. });
        let doubtful = self.protocol.is_none() && self.client_by_port().is_none();
        if doubtful && self.searched_bytes > THOROUGH_SEARCH_BYTES && !protocols.iter().any(starts_with_frame) {
            return;
        }
        let (hunt, since) = (Hunt::new(protocols, self.positions[side as usize].due()), arrival.stamp.moment);
        self.search = Some(Box::new(Search { side, hunt, since, held: Vec::new(), held_bytes: 0 }));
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
        search.held.push(Held { side, arrival: *arrival, data: data.into(), pushed });
        search.held_bytes += data.len() + HELD_CHUNK_OVERHEAD;
        let proven = if side == search.side { search.hunt.add(data, pushed) } else { None };
        let overdue =
            arrival.stamp.moment - search.since > SEARCH_PATIENCE || search.held_bytes > Limits::BUFFERED_FRAME;
        if proven.is_some() || overdue || !search.hunt.has_hope() {
            let chain = proven.or_else(|| search.hunt.best());
            self.conclude_search(chain, context);
        }
    }

    pub(super) fn end_search(&mut self, context: &mut Context<'_>) {
        while let Some(search) = &self.search {
            self.conclude_search(search.hunt.best(), context);
        }
    }

    /// Replays what was held: the hunted side from the chain's start on, or not at all.
    fn conclude_search(&mut self, chain: Option<Chain>, context: &mut Context<'_>) {
        let Some(search) = self.search.take() else { return };
        let hunted = search.side;
        let position = &mut self.positions[hunted as usize];
        *position = Position::Lost(position.due().saturating_sub(search.hunt.bytes.len() as u64));
        let chain = chain.filter(|chain| self.adopt(hunted, chain));
        let mut skip = chain.map_or(usize::MAX, |chain| chain.start);
        let mut resumed = false;
        for Held { side, arrival, data, pushed } in search.held {
            let skipped = if side == hunted { skip.min(data.len()) } else { 0 };
            skip -= skipped;
            if side == hunted && skipped < data.len() && !std::mem::replace(&mut resumed, true) {
                self.announce(&arrival, context);
                self.positions[side as usize] = Position::InStep;
                self.framers.iter_mut().for_each(|framers| framers[side as usize].resume());
            }
            if skipped < data.len() {
                self.bytes(side, &data[skipped..], pushed, &arrival, context);
            }
        }
    }

    /// Whether the chain is enough to go on: it must show that this is AMQP, and who the client is.
    fn adopt(&mut self, side: Side, chain: &Chain) -> bool {
        if self.protocol.is_none() && !chain.distinctive {
            return false;
        }
        let by_frames = chain.sender.map(|sender| if sender == Peer::Client { side } else { side.other() });
        // In 0-9-1, all that comes before a telling frame is heartbeats and acks of messages from before the capture.
        // The frames of 1.0 are the same both ways, so there the ports have to do.
        let by_ports = if chain.protocol == Protocol::V10 { Some(self.likely_client()) } else { self.client_by_port() };
        let Some(client) = self.client.or(by_frames).or(by_ports) else { return false };
        self.client = Some(client);
        self.protocol.get_or_insert(chain.protocol);
        true
    }
}
