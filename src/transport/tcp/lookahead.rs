//! Keeps causes before their effects.
//!
//! Taps and multi-queue cards can record a segment after the answer to it. So when a segment shows
//! that earlier ones are missing, all traffic waits while a short stretch of the capture is searched
//! for them. What is found goes first; what the peer acknowledges and is not found becomes a gap at once.

use std::collections::VecDeque;

use super::connection::{Connection, HEARTBEAT_LEN};
use super::table::ConnectionTable;
use super::translation::Translations;
use super::{Arrival, Listener, Slot};
use crate::model::{Health, Limits, MILLISECOND, Moment, Nanos, Stamp};
use crate::transport::packet::Segment;

// The stretch is `SPAN` long, within these two packet counts. The upper one bounds the cost of a search.
const SPAN: Nanos = 50 * MILLISECOND;
const FEWEST_PACKETS: usize = 48;
const MOST_PACKETS: usize = 512;

pub(crate) struct Reassembler {
    table: ConnectionTable,
    translations: Translations,
    delayed: VecDeque<Delayed>,
    last: Arrival,
}

struct Delayed {
    segment: Segment,
    data: Box<[u8]>,
    arrival: Arrival,
    /// The segment has already been passed on, ahead of its turn, or is left out.
    pulled: bool,
}

impl Reassembler {
    pub(crate) fn new(limits: Limits) -> Reassembler {
        Reassembler {
            table: ConnectionTable::new(limits),
            translations: Translations::new(limits.connections()),
            delayed: VecDeque::new(),
            last: Arrival::default(),
        }
    }

    #[inline(always)]
    pub(crate) fn receive(&mut self, segment: &Segment, data: &[u8], arrival: &Arrival, out: &mut impl Listener) {
        if self.delayed.is_empty() && self.table.receive_next(segment, data, arrival, out) {
            self.table.expire(arrival, out);
        } else {
            self.receive_unusual(segment, data, arrival, out);
        }
        self.last = *arrival;
    }

    #[inline(never)]
    fn receive_unusual(&mut self, segment: &Segment, data: &[u8], arrival: &Arrival, out: &mut impl Listener) {
        let known = self
            .table
            .find(segment)
            .filter(|(_, connection)| !connection.is_young() && !connection.is_superseded_by(segment));
        match known {
            Some((slot, _)) if self.delayed.is_empty() && !self.is_surprising(slot, segment, data) => {
                self.pass(slot, segment, data, arrival, out)
            }
            Some(_) => self.delay(segment, data, arrival, out),
            None => self.receive_unfamiliar(segment, data, arrival, out),
        }
    }

    /// Receives a segment of a new connection, or of a known one under other addresses.
    #[inline(never)]
    fn receive_unfamiliar(&mut self, captured: &Segment, data: &[u8], arrival: &Arrival, out: &mut impl Listener) {
        let mut translated = self.translations.apply(captured);
        let is_repeated =
            |segment: Segment| self.table.find(&segment).is_some_and(|(_, old)| !old.is_superseded_by(&segment));
        if captured.syn && captured.ack.is_none() && !translated.is_some_and(is_repeated) {
            self.translations.forget(captured.ends());
            translated = Some(*captured);
        }
        let Some(mut segment) = translated else { return };
        if segment.ends() == captured.ends() && self.translations.examine(captured, data, arrival.stamp.moment) {
            // Wireshark counts the alias as a stream, and the numbers of later ones must agree with it.
            self.table.health.tcp_connections += u64::from(self.table.find(captured).is_none());
            self.table.health.translated_connections += 1;
            segment = self.translations.apply(captured).unwrap_or(segment);
            self.translate_delayed();
            if let Some((slot, _)) = self.table.find(&segment) {
                self.tell_true_ends(slot, arrival, out);
            }
        }
        let slot = self.delayed.is_empty().then(|| self.table.locate(&segment, arrival, out));
        match slot {
            Some(slot) if !self.is_surprising(slot, &segment, data) => self.pass(slot, &segment, data, arrival, out),
            _ => self.delay(&segment, data, arrival, out),
        }
    }

    fn translate_delayed(&mut self) {
        for delayed in &mut self.delayed {
            match self.translations.apply(&delayed.segment) {
                Some(segment) => delayed.segment = segment,
                None => delayed.pulled = true,
            }
        }
    }

    fn tell_true_ends(&self, slot: Slot, now: &Arrival, out: &mut impl Listener) {
        if let Some(connection) = self.table.get(slot)
            && let Some(truth) = self.translations.true_ends(connection.ends)
        {
            connection.translate(truth, now, out);
        }
    }

    /// A sidecar's own connection has sequence numbers of its own, so one that is older than the capture is known
    /// only by its addresses, and by repeating the first bytes of the other. Says whether `first` is left out.
    fn leave_out_sidecar(&mut self, first: &Delayed) -> bool {
        let own = first.segment.ends();
        let repeats = |other: &&Delayed| {
            let len = first.data.len().min(other.data.len());
            len > HEARTBEAT_LEN
                && first.data[..len] == other.data[..len]
                && other.arrival.stamp.moment - first.arrival.stamp.moment <= SPAN
        };
        let back_leg = |other: &Delayed| {
            let ends = other.segment.ends();
            [(own, ends), (ends, own)]
                .into_iter()
                .find(|&(front, back)| self.translations.may_be_sidecars(front, back))
                .map(|(_, back)| back)
        };
        let Some(back) = self.delayed.iter().filter(repeats).find_map(back_leg) else { return false };
        self.table.health.paired_legs += 1;
        self.translations.leave_out(back);
        self.translate_delayed();
        back == own
    }

    #[cold]
    fn delay(&mut self, segment: &Segment, data: &[u8], arrival: &Arrival, out: &mut impl Listener) {
        self.delayed.push_back(Delayed { segment: *segment, data: data.into(), arrival: *arrival, pulled: false });
        let has_seen_enough = |packets, since: Moment| {
            packets >= MOST_PACKETS || packets >= FEWEST_PACKETS && arrival.stamp.moment - since >= SPAN
        };
        self.resume(has_seen_enough, out);
    }

    /// Lets time pass when a live source saw nothing until `now`.
    pub(crate) fn idle(&mut self, now: Moment, out: &mut impl Listener) {
        self.resume(|_, since| now - since >= SPAN, out);
        self.last.stamp.moment = now;
        if self.delayed.is_empty() {
            self.table.expire(&self.last, out);
        }
    }

    /// Gives the moment before which everything has been passed on.
    pub(crate) fn passed_until(&self) -> Moment {
        self.delayed.front().map_or(self.last, |first| first.arrival).stamp.moment
    }

    pub(crate) fn health(&self) -> &Health {
        &self.table.health
    }

    pub(crate) fn finish(mut self, out: &mut impl Listener) -> Health {
        self.resume(|_, _| true, out);
        self.table.finish(&self.last, out);
        self.table.health
    }

    #[inline(always)]
    fn is_surprising(&self, slot: Slot, segment: &Segment, data: &[u8]) -> bool {
        let has_data = !data.is_empty() || segment.missing > 0;
        self.table.get(slot).is_some_and(|connection| {
            connection.is_surprised_by(segment, has_data) || connection.is_to_be_examined(data)
        })
    }

    #[inline(always)]
    fn pass(&mut self, slot: Slot, segment: &Segment, data: &[u8], arrival: &Arrival, out: &mut impl Listener) {
        self.table.update(slot, |connection| connection.receive(segment, data, arrival, out));
        self.table.expire(arrival, out);
    }

    fn resume(&mut self, has_seen_enough: impl Fn(usize, Moment) -> bool, out: &mut impl Listener) {
        while let Some(first) = self.delayed.pop_front() {
            if first.pulled {
                continue;
            }
            let Delayed { segment, data, arrival, .. } = &first;
            let slot = self.table.locate(segment, arrival, out);
            if !self.translations.is_empty() && self.table.get(slot).is_some_and(Connection::is_young) {
                self.tell_true_ends(slot, arrival, out);
            }
            if !self.is_surprising(slot, segment, data) {
                self.pass(slot, segment, data, arrival, out);
            } else if has_seen_enough(self.delayed.len(), arrival.stamp.moment) {
                if self.table.get(slot).is_some_and(|connection| connection.is_to_be_examined(data))
                    && self.leave_out_sidecar(&first)
                {
                    continue;
                }
                let later = &mut self.delayed;
                self.table.update(slot, |connection| repair(connection, &first, later, out));
                self.table.expire(arrival, out);
            } else {
                self.delayed.push_front(first);
                return;
            }
        }
    }
}

/// Passes on `first`, after those `later` segments that were sent before it.
fn repair(connection: &mut Connection, first: &Delayed, later: &mut VecDeque<Delayed>, out: &mut impl Listener) {
    let Segment { source, destination, seq, ack, .. } = first.segment;
    let distance = |from: u32, to: u32| i64::from(to.wrapping_sub(from) as i32);
    let mut earlier = Vec::new();
    let mut acknowledged = false;
    for (index, other) in later.iter().enumerate() {
        let segment = &other.segment;
        let forward = (segment.source, segment.destination) == (source, destination);
        if !forward && (segment.source, segment.destination) != (destination, source) {
            continue;
        }
        if connection.is_superseded_by(segment) {
            break;
        }
        let (own_mark, peer_mark) = if forward { (Some(seq), ack) } else { (ack, Some(seq)) };
        let own_lead = own_mark.map_or(0, |mark| distance(mark, segment.seq));
        let peer_lead = peer_mark.zip(segment.ack).map_or(0, |(mark, ack)| distance(mark, ack));
        acknowledged |= !forward && !segment.rst && segment.ack.is_some() && peer_lead >= 0;
        if own_lead < 0 && !other.pulled && (!other.data.is_empty() || segment.fin) {
            // Both leads grow along any chain of cause and effect, and so does their sum.
            earlier.push((own_lead + peer_lead, index, (peer_lead > 0).then_some(-own_lead as usize)));
        }
    }
    earlier.sort_unstable();
    for (_, index, old_bytes) in earlier {
        let other = &mut later[index];
        if let Some(len) = old_bytes {
            // A retransmission from after `first`. Only its old bytes are due; the rest waits for its turn.
            let segment = Segment { ack: None, fin: false, pushed: false, missing: 0, ..other.segment };
            let arrival =
                Arrival { stamp: Stamp { moment: first.arrival.stamp.moment, ..other.arrival.stamp }, ..other.arrival };
            connection.receive(&segment, &other.data[..len.min(other.data.len())], &arrival, out);
            continue;
        }
        other.pulled = true;
        other.arrival.stamp.moment = first.arrival.stamp.moment;
        connection.receive(&other.segment, &other.data, &other.arrival, out);
    }
    if acknowledged {
        connection.acknowledge_before(&first.segment, &first.arrival, out);
    }
    connection.receive(&first.segment, &first.data, &first.arrival, out);
}
