//! From packets to frames: the serial front of the pipeline. It finds AMQP on any port, follows it
//! through gaps, and hashes bodies as they pass. Reading the frames is left to the parallel stage.

mod body;
mod conversation;
mod hunt;
pub(crate) mod item;
mod legs;
mod session;
mod sessions;
mod v091;
mod v10;
mod wrapping;

use self::item::{Item, Items, Notice, Raw, What};
use self::sessions::Sessions;
use crate::amqp::Layout;
use crate::base::{Clock, Health, Limits, Peer, Stamp, prefetch_start};
use crate::capture::Batch;
use crate::net::Unwrapper;
use crate::remote::{AMQP_PORT, AMQPS_PORT};
use crate::tcp::{Arrival, Cause, Event, Gap, Reassembler, Slot};
use crate::tls::{KeyLog, Naming};

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) limits: Limits,
    pub(crate) kept_body_bytes: usize,
    /// For the frame-by-frame export.
    pub(crate) copy_frames: bool,
    pub(crate) keys: KeyLog,
    pub(crate) naming: Naming,
}

/// A hint for telling client from broker, and for which unreadable connections are worth a word.
fn is_amqp_port(port: u16) -> bool {
    matches!(port, AMQP_PORT | AMQPS_PORT)
}

pub(crate) struct Framing {
    clock: Clock,
    unwrapper: Unwrapper,
    reassembler: Reassembler,
    sessions: Sessions,
}

impl Framing {
    pub(crate) fn new(options: Options) -> Framing {
        Framing {
            clock: Clock::default(),
            unwrapper: Unwrapper::default(),
            reassembler: Reassembler::new(options.limits),
            sessions: Sessions::new(options),
        }
    }

    pub(crate) fn process(&mut self, batch: &Batch) -> Items {
        let Framing { clock, unwrapper, reassembler, sessions } = self;
        sessions.items.items.reserve(batch.packets.len() * 2);
        sessions.learn_keys(&batch.secrets, reassembler.passed_until());
        let mut listener = |slot: Slot, arrival: &Arrival, event: Event<'_>| sessions.handle(slot, arrival, event);
        for (place, packet) in batch.packets.iter().enumerate() {
            if let Some(soon) = batch.packets.get(place + 4) {
                prefetch_start(&batch.bytes[soon.range.start..], 512);
            }
            let moment = clock.advance(packet.corrected_time());
            let stamp = Stamp { time: packet.time, moment, packet: packet.number, file: packet.file };
            let (arrival, data) = (Arrival { stamp, wire_len: packet.wire_len }, &batch.bytes[packet.range.clone()]);
            unwrapper.unwrap(packet.link, data, packet.wire_len, moment, &mut |segment, payload| {
                reassembler.receive(segment, payload, &arrival, &mut listener);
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
    #[inline(always)]
    fn push(&mut self, what: What<Raw>) {
        self.items.items.push(Item { slot: self.slot, stamp: self.arrival.stamp, what });
    }

    #[inline(always)]
    fn frame(&mut self, raw: Raw) {
        self.push(What::Frame(self.from, raw));
    }

    fn gap(&mut self, gap: Gap, hides_frames: bool) {
        self.push(What::Notice(Notice::Gap { from: self.from, gap, hides_frames }));
    }

    /// Bytes that are no frame may have swallowed good ones, so the search starts right after the first.
    fn fall_out_of_step(&mut self, reason: &'static str, gathered: &[u8], unread: &[u8]) -> OutOfStep {
        self.malformed(reason);
        self.gap(Gap { len: 0, cause: Cause::Unreadable }, true);
        OutOfStep { rest: gathered.iter().chain(unread).skip(1).copied().collect() }
    }

    #[inline(always)]
    fn copy(&mut self, layout: Layout, bytes: &[u8]) {
        if self.options.copy_frames {
            let (bytes, wire_len) = (self.items.store(bytes), self.arrival.wire_len);
            self.frame(Raw::Copy { layout, bytes, wire_len });
        }
    }

    fn malformed(&mut self, reason: &'static str) {
        self.push(What::Notice(Notice::Malformed { from: self.from, reason }));
    }
}

/// A framer met bytes that are no frame. The next one is somewhere in `rest` or after it.
struct OutOfStep {
    rest: Vec<u8>,
}

/// Cuts one direction of a connection into frames, and joins those of a message.
trait Framer: Send {
    fn feed(&mut self, mut data: &[u8], sink: &mut Sink<'_>) -> Result<(), OutOfStep> {
        while !data.is_empty() {
            match self.step(data, sink) {
                Ok(used) => data = &data[used..],
                Err(reason) => {
                    let gathered = self.take_gathered();
                    self.abandon(sink);
                    return Err(sink.fall_out_of_step(reason, &gathered, data));
                }
            }
        }
        Ok(())
    }

    /// Returns how many bytes of `data` it took, or why they are no frame.
    fn step(&mut self, data: &[u8], sink: &mut Sink<'_>) -> Result<usize, &'static str>;

    /// Hands over the bytes held of an unfinished frame.
    fn take_gathered(&mut self) -> Vec<u8>;

    /// Returns whether the next frame's place is still known.
    fn gap(&mut self, gap: Gap, sink: &mut Sink<'_>) -> bool;

    /// The next byte begins a frame, but earlier frames were not seen.
    fn resume(&mut self);

    /// Reports what is unfinished, and forgets the place in the stream.
    fn abandon(&mut self, sink: &mut Sink<'_>);

    /// How many bytes the current frame still needs, at least.
    fn shortfall(&self) -> usize;

    fn buffered_bytes(&self) -> usize;
}
