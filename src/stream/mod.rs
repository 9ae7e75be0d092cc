//! From packets to frames: the serial front of the pipeline. It finds AMQP on any port, follows it
//! through gaps, and hashes bodies as they pass. Reading the frames is left to the parallel stage.

mod body;
mod content;
mod conversation;
mod framer091;
mod hunt;
pub(crate) mod item;
mod session;

use self::item::{Item, Items, Notice, Raw, What};
use self::session::Session;
use crate::base::{Clock, Health, Limit, Limits, Peer, Stamp};
use crate::capture::Batch;
use crate::net::Unwrapper;
use crate::tcp::{Arrival, Cause, Event, Gap, Interest, Reassembler, Slot};

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) limits: Limits,
    pub(crate) kept_body_bytes: usize,
    /// For the frame-by-frame export.
    pub(crate) copy_frames: bool,
}

/// A hint for telling client from broker, and for which unreadable connections are worth a word.
fn is_amqp_port(port: u16) -> bool {
    matches!(port, 5671 | 5672)
}

pub(crate) struct Framing {
    clock: Clock,
    unwrapper: Unwrapper,
    reassembler: Reassembler,
    sessions: Sessions,
}

struct Sessions {
    by_slot: Vec<Option<Box<Session>>>,
    buffered_bytes: usize,
    options: Options,
    items: Items,
    health: Health,
}

impl Framing {
    pub(crate) fn new(options: Options) -> Framing {
        Framing {
            clock: Clock::default(),
            unwrapper: Unwrapper::default(),
            reassembler: Reassembler::new(options.limits),
            sessions: Sessions {
                by_slot: Vec::new(),
                buffered_bytes: 0,
                options,
                items: Items::default(),
                health: Health::default(),
            },
        }
    }

    pub(crate) fn process(&mut self, batch: &Batch) -> Items {
        let Framing { clock, unwrapper, reassembler, sessions } = self;
        sessions.items.items.reserve(batch.packets.len() * 2);
        let mut listener = |slot: Slot, arrival: &Arrival, event: Event<'_>| sessions.handle(slot, arrival, event);
        for packet in &batch.packets {
            let moment = clock.advance(packet.corrected_time());
            let stamp = Stamp { time: packet.time, moment, packet: packet.number, file: packet.file };
            let data = &batch.bytes[packet.range.clone()];
            unwrapper.unwrap(packet.link, data, packet.wire_len, moment, &mut |segment, payload| {
                reassembler.receive(segment, payload, stamp, &mut listener);
            });
        }
        if let Some(time) = batch.idle_until {
            reassembler.idle(clock.idle(time), &mut listener);
            let stamp = Stamp { time, moment: reassembler.passed_until(), ..Stamp::default() };
            sessions.items.items.push(Item { slot: 0, stamp, what: What::Notice(Notice::Tick) });
        }
        std::mem::take(&mut sessions.items)
    }

    pub(crate) fn finish(self) -> (Items, Health) {
        let mut sessions = self.sessions;
        let mut health = self
            .reassembler
            .finish(&mut |slot: Slot, arrival: &Arrival, event: Event<'_>| sessions.handle(slot, arrival, event));
        health.absorb(self.unwrapper.finish());
        health.absorb(sessions.health);
        health.clock_steps = self.clock.steps_back;
        (sessions.items, health)
    }
}

impl Sessions {
    fn handle(&mut self, slot: Slot, arrival: &Arrival, event: Event<'_>) -> Interest {
        if let Event::Opened(flow) = event {
            self.by_slot.resize_with(self.by_slot.len().max(slot + 1), || None);
            self.by_slot[slot] = Some(Box::new(Session::new(flow)));
        }
        let Some(session) = &mut self.by_slot[slot] else { return Interest::Ignore };
        let mut context = Context { slot, options: &self.options, items: &mut self.items };
        let is_last = matches!(event, Event::Forgotten);
        let others = self.buffered_bytes - session.buffered_bytes();
        let interest = session.handle(event, arrival, &mut context);
        let mut own = if is_last { 0 } else { session.buffered_bytes() };
        // Whoever holds more than an equal share pays, so that ordinary connections go on.
        let (limit, connections) = (self.options.limits.unfinished_bytes(), self.options.limits.connections());
        if others + own > limit && own > limit / connections {
            session.conversation.cut_short(Cause::Limit, arrival, &mut context);
            self.health.reached(Limit::UnfinishedBytes, 1);
            own = session.buffered_bytes();
        }
        self.buffered_bytes = others + own;
        if is_last {
            self.by_slot[slot] = None;
        }
        interest
    }
}

/// Where a session's items go.
struct Context<'a> {
    slot: Slot,
    options: &'a Options,
    items: &'a mut Items,
}

impl Context<'_> {
    fn notice(&mut self, arrival: &Arrival, notice: Notice) {
        self.items.items.push(Item { slot: self.slot, stamp: arrival.stamp, what: What::Notice(notice) });
    }

    fn sink<'a>(&'a mut self, from: Peer, arrival: &'a Arrival) -> Sink<'a> {
        Sink { slot: self.slot, from, arrival, options: self.options, items: self.items }
    }
}

/// Where the items of one chunk go.
struct Sink<'a> {
    slot: Slot,
    from: Peer,
    arrival: &'a Arrival,
    options: &'a Options,
    items: &'a mut Items,
}

impl Sink<'_> {
    fn push(&mut self, what: What<Raw>) {
        self.items.items.push(Item { slot: self.slot, stamp: self.arrival.stamp, what });
    }

    fn frame(&mut self, raw: Raw) {
        self.push(What::Frame(self.from, raw));
    }

    fn gap(&mut self, gap: Gap, hides_frames: bool) {
        self.push(What::Notice(Notice::Gap { from: self.from, gap, hides_frames }));
    }

    fn malformed(&mut self, reason: &'static str) {
        self.push(What::Notice(Notice::Malformed { from: self.from, reason }));
    }
}

/// A framer met bytes that are no frame. The next one is somewhere in `rest` or after it.
struct OutOfStep {
    rest: Vec<u8>,
}
