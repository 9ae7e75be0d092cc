//! A cleartext connection: what protocol it speaks, which side is the client, and where its frames begin.

mod resync;

use super::context::Context;
use super::search::Search;
use super::{answers, ports, unread};
use crate::model::{Fault, Nanos, Peer, Protocol, SECOND, Stamp};
use crate::protocol::allowance::Allowance;
use crate::protocol::framer::OutOfStep;
use crate::protocol::item::{Attempt, Notice, Obstacle, Opening};
use crate::protocol::probe::{Greeting, LONGEST_GREETING, Probe};
use crate::protocol::table;
use crate::protocol::table::Framer;
use crate::transport::tcp::{Arrival, Cause, Chunk, Close, Flow, Gap, Side};
use crate::transport::wrapping::Wrapping;

/// Of the usual broker ports, only this one is above those of clients.
const ARTEMIS_PORT: u16 = 61616;

/// A broker answers a greeting at once. A client that leaves sooner than this is a health check.
const GREETING_PATIENCE: Nanos = SECOND;

/// So many bytes without a frame are worth a report, on a port where frames are expected.
const TELLING_BYTES: u64 = 64;

/// Says whether the bytes begin with a frame of any protocol.
pub(super) fn begins_with_frame(data: &[u8]) -> bool {
    table::USUAL_VERSIONS.iter().any(|&protocol| {
        matches!(table::probe(protocol, data), Probe::Frame { .. } | Probe::Partial { distinctive: true })
    })
}

pub(super) struct Conversation {
    pub(super) flow: Flow,
    pub(super) wrapping: Wrapping,
    pub(super) two_way: bool,
    client: Option<Side>,
    protocol: Option<Protocol>,
    greeted: bool,
    /// The first bytes of the connection came in this packet.
    began: Option<Stamp>,
    /// The connection is not read: it is not AMQP, cannot be decrypted or understood, or repeats a proxy's other leg.
    pub(super) foreign: bool,
    /// Its client may send and take messages unseen, until it ends.
    pub(super) is_unread: bool,
    positions: [Position; 2],
    /// The framers exist from the first frame on, which is when the connection is announced.
    framers: Option<Box<[Framer; 2]>>,
    search: Option<Box<Search>>,
    searched_bytes: u64,
    /// Each side has had this many bytes since its last frame that are no frame.
    unreadable_bytes: [u64; 2],
    /// Gaps before the first frame are kept by side, and reported if the connection turns out to be AMQP.
    early_gaps: [Option<Gap>; 2],
    /// A WebSocket may be compressed, so its payload has to be paid for by its packets.
    pub(super) allowance: Allowance,
    /// The last payload that was not paid for came in this packet.
    overdrawn_in: Option<u64>,
}

/// How far one side's stream is understood.
enum Position {
    /// These first bytes may become a protocol header.
    Start(Vec<u8>),
    /// The framer knows where the next frame begins.
    InStep,
    /// The next frame has to be searched for. So many of the next bytes belong to a message that a gap has cut.
    Lost(u64),
}

impl Position {
    fn due(&self) -> u64 {
        if let Position::Lost(due) = self { *due } else { 0 }
    }
}

impl Conversation {
    pub(super) fn new(flow: Flow) -> Conversation {
        Conversation {
            flow,
            wrapping: Wrapping::default(),
            two_way: false,
            client: flow.caller,
            protocol: None,
            greeted: false,
            began: None,
            foreign: false,
            is_unread: false,
            positions: [Position::Start(Vec::new()), Position::Start(Vec::new())],
            framers: None,
            search: None,
            searched_bytes: 0,
            unreadable_bytes: [0; 2],
            early_gaps: [None; 2],
            allowance: Allowance::default(),
            overdrawn_in: None,
        }
    }

    /// Says whether nothing is known of a connection from before the capture, so that it may yet be a WebSocket.
    pub(super) fn is_unknown(&self) -> bool {
        const TRIED_BYTES: u64 = 64 << 10;
        self.flow.caller.is_none()
            && self.protocol.is_none()
            && self.search.is_none()
            && self.searched_bytes < TRIED_BYTES
            && !self.has_amqp_port()
    }

    pub(super) fn is_announced(&self) -> bool {
        self.framers.is_some()
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        let framed =
            self.framers.as_deref().map_or(0, |[first, second]| first.buffered_bytes() + second.buffered_bytes());
        framed + self.search.as_ref().map_or(0, |search| search.buffered_bytes())
    }

    pub(super) fn peer(&self, side: Side) -> Peer {
        if side == self.client.unwrap_or_else(|| self.likely_client()) { Peer::Client } else { Peer::Broker }
    }

    pub(super) fn set_client(&mut self, side: Side) {
        self.client.get_or_insert(side);
    }

    fn client_by_port(&self) -> Option<Side> {
        let own = table::ports(self.protocol.unwrap_or(Protocol::V091));
        let by_port = Side::BOTH.into_iter().find(|side| own.contains(&self.flow.ends[side.other() as usize].port()));
        self.wrapping.websocket.as_ref().map(|facts| facts.client).or(by_port)
    }

    fn likely_client(&self) -> Side {
        let rank = self.flow.ends.map(|end| if end.port() == ARTEMIS_PORT { 0 } else { end.port() });
        let higher_port = if rank[0] > rank[1] { Side::First } else { Side::Second };
        self.client_by_port().unwrap_or(higher_port)
    }

    /// Hands bytes straight to the framer, if the side is in step. Says whether it has.
    #[inline(always)]
    pub(super) fn feed_in_step(
        &mut self,
        side: Side,
        data: &[u8],
        pushed: bool,
        arrival: &Arrival,
        context: &mut Context<'_>,
    ) -> bool {
        let is_in_step =
            matches!(self.positions[side as usize], Position::InStep) && self.search.is_none() && !self.foreign;
        let origin = context.origin(self.peer(side), arrival);
        let Some(framers) = self.framers.as_mut().filter(|_| is_in_step) else { return false };
        if let Err(OutOfStep { rest }) = framers[side as usize].feed(data, origin, context.items) {
            self.positions[side as usize] = Position::Lost(0);
            self.unreadable_bytes[side as usize] = 1;
            self.begin_search(side, &rest, pushed, arrival, context);
        }
        true
    }

    pub(super) fn feed(&mut self, side: Side, chunk: Chunk<'_>, arrival: &Arrival, context: &mut Context<'_>) {
        match chunk {
            _ if self.foreign => {}
            Chunk::Bytes { data, pushed } if self.wrapping.websocket.is_some() => {
                self.payload(side, data, pushed, arrival, context)
            }
            Chunk::Bytes { data, pushed } => self.bytes(side, data, pushed, arrival, context),
            Chunk::Gap(gap) => {
                self.end_search(context);
                self.report_unreadable(side, arrival, context);
                self.gap(side, gap, arrival, context);
            }
        }
    }

    fn payload(&mut self, side: Side, data: &[u8], pushed: bool, arrival: &Arrival, context: &mut Context<'_>) {
        if self.allowance.covers(0, 0) {
            let before = context.items.items.len();
            self.bytes(side, data, pushed, arrival, context);
            // What a search holds back may all be frames of a few bytes.
            let held = if self.search.is_some() { data.len() / 4 } else { 0 };
            self.allowance.spend(context.items.items.len() - before + held, data.len());
        } else if self.overdrawn_in.replace(arrival.stamp.packet) != Some(arrival.stamp.packet) {
            self.feed(side, Chunk::Gap(Gap { len: arrival.wire_len.into(), cause: Cause::Limit }), arrival, context);
        }
    }

    fn bytes(&mut self, side: Side, data: &[u8], pushed: bool, arrival: &Arrival, context: &mut Context<'_>) {
        if self.search.is_some() {
            self.search_on(side, data, pushed, arrival, context);
            return;
        }
        match self.positions[side as usize] {
            _ if self.foreign || data.is_empty() => {}
            Position::Start(_) => self.start(side, data, pushed, arrival, context),
            Position::InStep => {
                self.announce(arrival, context);
                self.feed_in_step(side, data, pushed, arrival, context);
            }
            Position::Lost(_) => self.begin_search(side, data, pushed, arrival, context),
        }
    }

    fn start(&mut self, side: Side, data: &[u8], pushed: bool, arrival: &Arrival, context: &mut Context<'_>) {
        let Position::Start(seen) = &mut self.positions[side as usize] else { return };
        let (head, rest) = data.split_at(data.len().min(LONGEST_GREETING - seen.len()));
        seen.extend_from_slice(head);
        let greeting = table::greeting(seen);
        if greeting == Some(Greeting::Unfinished) {
            return;
        }
        let seen = std::mem::take(seen);
        let from_start = self.flow.caller.is_some();
        let is_client = self.client == Some(side);
        let mut in_step = from_start;
        self.began.get_or_insert(arrival.stamp);
        let is_proxied = self.wrapping.proxied_client.is_some();
        if from_start
            && !is_client
            && let Some(fault) = answers::refusal(&seen, greeting, self.protocol.filter(|_| self.greeted), is_proxied)
        {
            self.fail(Peer::Broker, fault, arrival, context);
            return;
        }
        let is_other = |own: Protocol| !matches!(greeting, Some(Greeting::Speaks { protocol, .. }) if protocol == own);
        let skip = match greeting {
            // A broker that refuses a client's header answers with its own.
            Some(_) if self.greeted && self.protocol.is_some_and(is_other) => {
                self.refuse("a version of AMQP that the broker refused", arrival, context);
                return;
            }
            Some(Greeting::Unsupported(protocol)) => {
                self.refuse(protocol, arrival, context);
                return;
            }
            Some(Greeting::Speaks { protocol, skip }) => {
                self.protocol.get_or_insert(protocol);
                self.greeted = true;
                self.set_client(self.client_by_port().unwrap_or(side));
                skip
            }
            // On RabbitMQ's port for it, a client of STOMP may do without a login.
            None if from_start && is_client && ports::other_protocol(&self.flow).is_some() => {
                in_step = false;
                0
            }
            None if from_start && is_client => {
                self.foreign = true;
                let port = self.flow.ends[side.other() as usize].port();
                if let Some(protocol) = unread::by_greeting(&[&seen, rest].concat(), port) {
                    self.leave_unread(Obstacle::OtherProtocol(protocol), arrival, context);
                }
                return;
            }
            None if !from_start && self.protocol.is_none() && self.leave_unread_by_port(data, arrival, context) => {
                return;
            }
            None | Some(Greeting::Unfinished) => {
                in_step &= self.greeted;
                0
            }
        };
        self.positions[side as usize] = if in_step { Position::InStep } else { Position::Lost(0) };
        self.bytes(side, &[&seen[skip..], rest].concat(), pushed, arrival, context);
    }

    fn refuse(&mut self, protocol: &'static str, arrival: &Arrival, context: &mut Context<'_>) {
        self.foreign = true;
        context.notice(arrival, Notice::Unreadable(self.opening(), Obstacle::Unsupported(protocol)));
    }

    /// Reports that the connection has not come about, and reads no more of it.
    pub(super) fn fail(&mut self, by: Peer, fault: Fault, arrival: &Arrival, context: &mut Context<'_>) {
        self.foreign = true;
        let began = self.began.unwrap_or(arrival.stamp);
        let attempt = Attempt { opening: *self.opening(), began, end: Some((by, fault)) };
        context.notice(arrival, Notice::Failed(Box::new(attempt)));
    }

    /// Reports a greeting that has had no answer, now that `by` ends the connection.
    fn fail_if_unanswered(&mut self, by: Peer, arrival: &Arrival, context: &mut Context<'_>) {
        let Some((client, began)) = self.flow.caller.zip(self.began) else { return };
        let is_silent = matches!(&self.positions[client.other() as usize], Position::Start(seen) if seen.is_empty());
        let has_waited = by == Peer::Broker || arrival.stamp.moment - began.moment >= GREETING_PATIENCE;
        if self.greeted && self.two_way && !self.foreign && is_silent && has_waited {
            self.fail(by, Fault::NoGreeting, arrival, context);
        }
    }

    pub(super) fn leave_unread(&mut self, obstacle: Obstacle, arrival: &Arrival, context: &mut Context<'_>) {
        self.foreign = true;
        self.is_unread = true;
        context.notice(arrival, Notice::Unreadable(self.opening(), obstacle));
    }

    /// Goes by the ports of a connection whose start is not captured, unless its bytes begin with a frame.
    pub(super) fn leave_unread_by_port(&mut self, data: &[u8], arrival: &Arrival, context: &mut Context<'_>) -> bool {
        let port = |side: Side| self.flow.ends[side as usize].port();
        let may_be_client = |side: &Side| self.flow.caller.is_none_or(|caller| caller == *side);
        let found = Side::BOTH
            .into_iter()
            .filter(may_be_client)
            .find_map(|client| Some((client, unread::by_ports(port(client.other()), port(client))?)));
        let Some((client, protocol)) = found.filter(|_| !begins_with_frame(data)) else {
            return false;
        };
        self.client = Some(client);
        self.leave_unread(Obstacle::OtherProtocol(protocol), arrival, context);
        true
    }

    pub(super) fn opening(&self) -> Box<Opening> {
        let client = self.client.unwrap_or_else(|| self.likely_client());
        Box::new(Opening {
            protocol: self.protocol.unwrap_or(Protocol::V091),
            client: self.flow.ends[client as usize],
            server: self.flow.ends[client.other() as usize],
            tcp_stream: self.flow.number,
            joined_late: !self.greeted && self.flow.caller.is_none(),
            client_greeted: !matches!(self.positions[client as usize], Position::Start(_)),
            unheard: (!self.two_way).then(|| self.peer(Side::Second)),
            wrapping: self.wrapping.clone(),
        })
    }

    fn announce(&mut self, arrival: &Arrival, context: &mut Context<'_>) {
        if self.framers.is_some() {
            return;
        }
        let opening = self.opening();
        self.framers = Some(Box::new(Framer::pair(opening.protocol)));
        context.notice(arrival, Notice::Opened(opening));
        for side in Side::BOTH {
            if let Some(gap) = self.early_gaps[side as usize] {
                context.gap(self.peer(side), gap, arrival);
            }
        }
    }

    fn report_unreadable(&mut self, side: Side, arrival: &Arrival, context: &mut Context<'_>) {
        let len = std::mem::take(&mut self.unreadable_bytes[side as usize]);
        if len > 0 {
            context.gap(self.peer(side), Gap { len, cause: Cause::Unreadable }, arrival);
        }
    }

    fn gap(&mut self, side: Side, gap: Gap, arrival: &Arrival, context: &mut Context<'_>) {
        let origin = context.origin(self.peer(side), arrival);
        // How much cleartext a gap in TLS or in a WebSocket hides is unknown.
        let is_vague = self.wrapping.tls.version.is_some() || self.wrapping.websocket.is_some();
        let position = &mut self.positions[side as usize];
        let due = match (&position, &self.framers) {
            _ if is_vague => 0,
            (Position::InStep, Some(framers)) => framers[side as usize].due_after(gap.len),
            _ => position.due().saturating_sub(gap.len),
        };
        match (&position, self.framers.as_mut()) {
            (Position::InStep, Some(framers)) if is_vague => {
                framers[side as usize].abandon(origin, context.items);
                context.gap(origin.from, gap, arrival);
            }
            (Position::InStep, Some(framers)) => {
                if framers[side as usize].gap(gap, origin, context.items) {
                    return;
                }
            }
            (_, Some(_)) => context.gap(origin.from, gap, arrival),
            (_, None) => {
                let earlier = self.early_gaps[side as usize].map_or(0, |earlier| earlier.len);
                self.early_gaps[side as usize] = Some(Gap { len: gap.len + earlier, ..gap });
            }
        }
        *position = Position::Lost(due);
    }

    pub(super) fn close(&mut self, close: Close, arrival: &Arrival, context: &mut Context<'_>) {
        self.end_search(context);
        let by = self.peer(close.by);
        self.fail_if_unanswered(by, arrival, context);
        if self.is_announced() {
            let mut unacknowledged = Box::new(close.unacknowledged);
            if self.peer(Side::First) == Peer::Broker {
                unacknowledged.reverse();
            }
            context.notice(arrival, Notice::Closed { by, reset: close.reset, unacknowledged });
        }
    }

    /// Reports every unfinished frame and message as cut short.
    pub(super) fn cut_short(&mut self, cause: Cause, arrival: &Arrival, context: &mut Context<'_>) {
        self.end_search(context);
        if cause == Cause::Ended
            && !self.is_announced()
            && !self.foreign
            && self.searched_bytes >= TELLING_BYTES
            && let Some((_, client)) = ports::other_protocol(&self.flow)
        {
            self.set_client(client);
            self.leave_unread(
                Obstacle::OtherProtocol("no frames on a port of MQTT, STOMP or streams"),
                arrival,
                context,
            );
        }
        for side in Side::BOTH {
            self.report_unreadable(side, arrival, context);
            let origin = context.origin(self.peer(side), arrival);
            if let Some(framers) = self.framers.as_mut() {
                let framer = &mut framers[side as usize];
                let len = framer.shortfall() as u64;
                framer.abandon(origin, context.items);
                if len > 0 {
                    context.gap(origin.from, Gap { len, cause }, arrival);
                    self.positions[side as usize] = Position::Lost(0);
                }
            }
        }
    }
}
