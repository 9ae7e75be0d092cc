//! A cleartext connection: whether it is AMQP, which side is the client, and where its frames begin.

mod search;

use self::search::Search;
use super::item::{Notice, Obstacle, Opening, Wrapping};
use super::{Context, Framer, OutOfStep, Sink, is_amqp_port, v10, v091};
use crate::amqp::{self, GREETING_LEN, Greeting};
use crate::base::{Peer, Protocol};
use crate::tcp::{Arrival, Cause, Chunk, Close, Flow, Gap, Side};

/// The one usual broker port that is above those of clients.
const ARTEMIS_PORT: u16 = 61616;

pub(super) struct Conversation {
    pub(super) flow: Flow,
    pub(super) wrapping: Wrapping,
    pub(super) two_way: bool,
    client: Option<Side>,
    protocol: Option<Protocol>,
    greeted: bool,
    /// Not AMQP, or a version that cannot be read.
    pub(super) foreign: bool,
    positions: [Position; 2],
    /// There from the first frame on, which is when the connection is announced.
    framers: Option<[Box<dyn Framer>; 2]>,
    search: Option<Box<Search>>,
    searched_bytes: u64,
    /// Gaps before the first frame, by side; they are reported if this turns out to be AMQP.
    early_gaps: [Option<Gap>; 2],
}

enum Position {
    /// What there is of a possible protocol header.
    Start(Vec<u8>),
    InStep,
    /// With how many of the next bytes belong to a message that a gap has cut.
    Lost(u64),
}

impl Position {
    fn due(&self) -> u64 {
        if let Position::Lost(due) = self { *due } else { 0 }
    }
}

fn framer(protocol: Protocol) -> Box<dyn Framer> {
    match protocol {
        Protocol::V10 => Box::<v10::Framer>::default(),
        _ => Box::new(v091::Framer::new(protocol)),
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
            foreign: false,
            positions: [Position::Start(Vec::new()), Position::Start(Vec::new())],
            framers: None,
            search: None,
            searched_bytes: 0,
            early_gaps: [None; 2],
        }
    }

    pub(super) fn is_announced(&self) -> bool {
        self.framers.is_some()
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        let framed =
            self.framers.as_ref().map_or(0, |[first, second]| first.buffered_bytes() + second.buffered_bytes());
        framed + self.search.as_ref().map_or(0, |search| search.buffered_bytes())
    }

    pub(super) fn peer(&self, side: Side) -> Peer {
        if side == self.client.unwrap_or_else(|| self.likely_client()) { Peer::Client } else { Peer::Broker }
    }

    pub(super) fn set_client(&mut self, side: Side) {
        self.client.get_or_insert(side);
    }

    fn client_by_port(&self) -> Option<Side> {
        Side::BOTH.into_iter().find(|side| is_amqp_port(self.flow.ends[side.other() as usize].port()))
    }

    fn likely_client(&self) -> Side {
        let rank = self.flow.ends.map(|end| if end.port() == ARTEMIS_PORT { 0 } else { end.port() });
        let higher_port = if rank[0] > rank[1] { Side::First } else { Side::Second };
        self.client_by_port().unwrap_or(higher_port)
    }

    pub(super) fn feed(&mut self, side: Side, chunk: Chunk<'_>, arrival: &Arrival, context: &mut Context<'_>) {
        match chunk {
            _ if self.foreign => {}
            Chunk::Bytes { data, pushed } => self.bytes(side, data, pushed, arrival, context),
            Chunk::Gap(gap) => {
                self.end_search(context);
                self.gap(side, gap, arrival, context);
            }
        }
    }

    fn bytes(&mut self, side: Side, data: &[u8], pushed: bool, arrival: &Arrival, context: &mut Context<'_>) {
        if self.search.is_some() {
            return self.search_on(side, data, pushed, arrival, context);
        }
        match self.positions[side as usize] {
            _ if self.foreign || data.is_empty() => {}
            Position::Start(_) => self.start(side, data, pushed, arrival, context),
            Position::InStep => {
                if let Err(OutOfStep { rest }) = self.frames(side, data, arrival, context) {
                    self.positions[side as usize] = Position::Lost(0);
                    self.begin_search(side, &rest, pushed, arrival, context);
                }
            }
            Position::Lost(_) => self.begin_search(side, data, pushed, arrival, context),
        }
    }

    fn frames(
        &mut self,
        side: Side,
        data: &[u8],
        arrival: &Arrival,
        context: &mut Context<'_>,
    ) -> Result<(), OutOfStep> {
        self.announce(arrival, context);
        let mut sink = context.sink(self.peer(side), arrival);
        self.framers.as_mut().map_or(Ok(()), |framers| framers[side as usize].feed(data, &mut sink))
    }

    fn start(&mut self, side: Side, data: &[u8], pushed: bool, arrival: &Arrival, context: &mut Context<'_>) {
        let Position::Start(seen) = &mut self.positions[side as usize] else { return };
        let (head, rest) = data.split_at(data.len().min(GREETING_LEN - seen.len()));
        seen.extend_from_slice(head);
        if seen.len() < GREETING_LEN && seen.iter().zip(b"AMQP").all(|(a, b)| a == b) {
            return;
        }
        let seen = std::mem::take(seen);
        let from_start = self.flow.caller.is_some();
        let is_client = self.client == Some(side);
        let mut in_step = from_start;
        let is_for_framer = match amqp::greeting(&seen) {
            // A broker that refuses a client's header answers with its own.
            Some(greeting) if self.greeted && self.protocol.is_some_and(|own| greeting != Greeting::Speaks(own)) => {
                return self.refuse("a version of AMQP that the broker refused", arrival, context);
            }
            Some(Greeting::Unsupported(protocol)) => return self.refuse(protocol, arrival, context),
            Some(Greeting::Speaks(protocol)) => {
                self.protocol.get_or_insert(protocol);
                self.greeted = true;
                self.set_client(self.client_by_port().unwrap_or(side));
                // In 1.0 the header comes again after SASL, so its framer reads them all.
                protocol == Protocol::V10
            }
            None if from_start && is_client => return self.foreign = true,
            None => {
                in_step &= self.greeted;
                true
            }
        };
        self.positions[side as usize] = if in_step { Position::InStep } else { Position::Lost(0) };
        self.bytes(side, &[if is_for_framer { &seen[..] } else { &[] }, rest].concat(), pushed, arrival, context);
    }

    fn refuse(&mut self, protocol: &'static str, arrival: &Arrival, context: &mut Context<'_>) {
        self.foreign = true;
        context.notice(arrival, Notice::Unreadable(self.opening(), Obstacle::Unsupported(protocol)));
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
        self.framers = Some([opening.protocol; 2].map(framer));
        context.notice(arrival, Notice::Opened(opening));
        for side in Side::BOTH {
            if let Some(gap) = self.early_gaps[side as usize] {
                context.sink(self.peer(side), arrival).gap(gap, true);
            }
        }
    }

    fn gap(&mut self, side: Side, gap: Gap, arrival: &Arrival, context: &mut Context<'_>) {
        let mut sink = context.sink(self.peer(side), arrival);
        let position = &mut self.positions[side as usize];
        let due = match (&position, &self.framers) {
            _ if self.wrapping.tls.version.is_some() => 0,
            (Position::InStep, Some(framers)) => framers[side as usize].due_after(gap.len),
            _ => position.due().saturating_sub(gap.len),
        };
        match (&position, self.framers.as_mut()) {
            // How much cleartext a gap in TLS hides is unknown.
            (Position::InStep, Some(framers)) if self.wrapping.tls.version.is_some() => {
                framers[side as usize].abandon(&mut sink);
                sink.gap(gap, true);
            }
            (Position::InStep, Some(framers)) => {
                if framers[side as usize].gap(gap, &mut sink) {
                    return;
                }
            }
            (_, Some(_)) => sink.gap(gap, true),
            (_, None) => {
                let earlier = self.early_gaps[side as usize].map_or(0, |earlier| earlier.len);
                self.early_gaps[side as usize] = Some(Gap { len: gap.len + earlier, ..gap });
            }
        }
        *position = Position::Lost(due);
    }

    pub(super) fn close(&mut self, close: Close, arrival: &Arrival, context: &mut Context<'_>) {
        self.end_search(context);
        if self.is_announced() {
            context.notice(arrival, Notice::Closed { by: self.peer(close.by), reset: close.reset });
        }
    }

    /// Reports every unfinished frame and message as cut short.
    pub(super) fn cut_short(&mut self, cause: Cause, arrival: &Arrival, context: &mut Context<'_>) {
        self.end_search(context);
        for side in Side::BOTH {
            let mut sink: Sink<'_> = context.sink(self.peer(side), arrival);
            if let Some(framers) = self.framers.as_mut() {
                let framer = &mut framers[side as usize];
                let len = framer.shortfall() as u64;
                framer.abandon(&mut sink);
                if len > 0 {
                    sink.gap(Gap { len, cause }, true);
                    self.positions[side as usize] = Position::Lost(0);
                }
            }
        }
    }
}
