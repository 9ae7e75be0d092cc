//! From packets to frames: the serial front of the pipeline. It finds AMQP on any port, follows it
//! through gaps, and hashes bodies as they pass. Reading the frames is left to the parallel stage.

mod body;
mod conversation;
mod framer;
mod hunt;
pub(crate) mod item;
mod legs;
mod session;
mod sessions;
mod v091;
mod v10;
mod wrapping;

use self::framer::{Context, Framer, OutOfStep, Sink};
use self::item::{Item, Items, Notice, What};
use self::sessions::Sessions;
use crate::base::{Clock, Health, Limits, Stamp, prefetch_start};
use crate::capture::Batch;
use crate::net::Unwrapper;
use crate::remote::{AMQP_PORT, AMQPS_PORT};
use crate::tcp::{Arrival, Event, Reassembler, Slot};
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
        let (items, own) = sessions.finish();
        health.absorb(own);
        health.clock_steps = self.clock.steps_back;
        (items, health)
    }
}
