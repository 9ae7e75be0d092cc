//! From packets to frames: the serial front of the pipeline. It finds each protocol on any port, follows it
//! through gaps, and hashes bodies as they pass. Reading the frames is left to the parallel stage.

mod answers;
mod chains;
mod cleartext;
mod context;
mod conversation;
mod old_tls;
mod ports;
mod reader;
mod readers;
mod search;
mod snapshots;
mod unread;

pub(crate) use self::context::FramingOptions;
use self::readers::Readers;
use self::snapshots::SnapshotReader;
use super::item::{Item, Notice, What};
use super::table::RawBatch;
use crate::capture::Batch;
use crate::model::{Clock, Health, Progress, Stamp, Timestamp};
use crate::transport::packet::Unwrapper;
use crate::transport::tcp::{Arrival, Event, Reassembler, Slot};

pub(crate) struct Framing {
    clock: Clock,
    unwrapper: Unwrapper,
    reassembler: Reassembler,
    snapshots: SnapshotReader,
    readers: Readers,
    progress: Option<Progress>,
    /// The source has lost this much so far.
    missed: Health,
    /// The earliest and the latest packet had these times.
    period: Option<[Timestamp; 2]>,
}

impl Framing {
    pub(crate) fn new(options: FramingOptions) -> Framing {
        Framing {
            progress: options.progress.clone(),
            missed: Health::default(),
            period: None,
            clock: Clock::default(),
            unwrapper: Unwrapper::default(),
            reassembler: Reassembler::new(options.limits),
            snapshots: SnapshotReader::new(options.limits),
            readers: Readers::new(options),
        }
    }

    pub(crate) fn process(&mut self, batch: &Batch) -> RawBatch {
        self.post(batch);
        let Framing { clock, period, unwrapper, reassembler, snapshots, readers, .. } = self;
        readers.items.items.reserve(batch.packets.len() * 2);
        readers.learn_snapshots(snapshots.read(batch));
        readers.learn_keys(&batch.secrets, reassembler.passed_until());
        if let Some(first) = batch.packets.first() {
            first.time.note_first_day();
        }
        let mut listener = |slot: Slot, arrival: &Arrival, event: Event<'_>| readers.handle(slot, arrival, event);
        for packet in &batch.packets {
            let moment = match packet.time.known() {
                Some(time) => {
                    let [first, last] = period.get_or_insert([time; 2]);
                    (*first, *last) = (time.min(*first), time.max(*last));
                    clock.advance(packet.corrected_time())
                }
                None => clock.stand_still(),
            };
            let is_untimed = clock.untimed_packets > 0;
            let stamp = Stamp { time: packet.time, moment, packet: packet.number, file: packet.file, is_untimed };
            let arrival = Arrival { stamp, wire_len: packet.wire_len };
            let data = &batch.bytes[packet.range.clone()];
            unwrapper.unwrap(packet.link, data, packet.wire_len, moment, &mut |segment, payload| {
                reassembler.receive(segment, payload, &arrival, &mut listener);
            });
        }
        if let Some(time) = batch.idle_until {
            reassembler.idle(clock.idle(time), &mut listener);
            let stamp = Stamp { time, moment: reassembler.passed_until(), ..Stamp::default() };
            readers.items.items.push(Item { slot: 0, stamp, what: What::Notice(Notice::Tick) });
        }
        readers.take_items()
    }

    fn post(&mut self, batch: &Batch) {
        let Some(progress) = &self.progress else { return };
        self.missed.dropped_packets = self.missed.dropped_packets.max(batch.dropped_packets);
        self.missed.untraced_reads = self.missed.untraced_reads.max(batch.untraced_reads);
        let mut health = self.missed.clone();
        for own in [self.unwrapper.health(), self.reassembler.health(), self.readers.health()] {
            health.absorb(own.clone());
        }
        progress.post_framing(health);
    }

    pub(crate) fn finish(self) -> (RawBatch, Health) {
        let mut readers = self.readers;
        let mut health = self
            .reassembler
            .finish(&mut |slot: Slot, arrival: &Arrival, event: Event<'_>| readers.handle(slot, arrival, event));
        health.absorb(self.unwrapper.finish());
        health.absorb(self.snapshots.finish());
        let (items, own) = readers.finish();
        health.absorb(own);
        health.untimed_packets = self.clock.untimed_packets;
        health.clock_steps = self.clock.steps_back;
        health.period = self.period;
        (items, health)
    }
}
