//! The two streams of a connection, and its beginning and end.

use super::flight::Flight;
use super::stream::{Piece, Stream};
use super::translation::TrueEnds;
use super::{Arrival, Cause, Chunk, Close, Event, Flow, Interest, Listener, Side, Slot};
use crate::model::{Moment, Nanos, SECOND, Stamp};
use crate::transport::packet::{Endpoint, Segment};

/// A sequence number this far from the expected one needs explaining, as that is more than a window.
const FAR: i64 = 16 << 20;
/// Bytes sent this soon after the first captured packet may be older than the capture.
const JOINING: Nanos = SECOND;

/// A SYN is sent again after 1 s, and again after 1 or 2 s more. A busy listener may have dropped the first two.
const SYN_PATIENCE: Nanos = 5 * SECOND / 2;

/// The first copy of a segment may be from just before the capture, or be lost, so this many are examined.
const YOUNG: u8 = 4;
/// Heartbeats are the same on all connections, and no longer than this.
pub(super) const HEARTBEAT_LEN: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ConnectionState {
    Open,
    /// The connection has closed, but data that was on its way still counts.
    Reset,
    /// The connection is kept only so that late copies of its packets are not taken for a new one.
    Forgotten,
}

pub(super) struct Connection {
    pub(super) ends: [Endpoint; 2],
    slot: Slot,
    streams: [Stream; 2],
    flights: [Flight; 2],
    saw_handshake: bool,
    /// The caller has sent this SYN, and nothing else has come. It is taken when the silence is reported.
    open_syn: Option<Stamp>,
    /// The caller has sent a SYN that has not been accepted.
    is_calling: bool,
    pub(super) two_way: bool,
    window_closed: [bool; 2],
    first_fin: Option<Side>,
    pub(super) ignored: bool,
    pub(super) state: ConnectionState,
    first_seen: Moment,
    /// This counts its segments, up to a few.
    segments: u8,
    /// It is past its beginning, has not begun to close, and has no hole.
    is_steady: bool,
    /// It is older than the capture and has sent no more than heartbeats, so it is unknown whether it is a sidecar's.
    is_unexamined: bool,
    pub(super) last_seen: Moment,
}

impl Connection {
    pub(super) fn open(slot: Slot, number: u64, first: &Segment, now: &Arrival, out: &mut impl Listener) -> Connection {
        let caller = first.syn.then_some(if first.ack.is_some() { Side::Second } else { Side::First });
        let ends = [first.source, first.destination];
        out(slot, now, Event::Opened(Flow { ends: ends.map(Endpoint::socket), caller, number, is_redirected: false }));
        Connection {
            ends,
            slot,
            streams: Default::default(),
            flights: Default::default(),
            saw_handshake: first.syn,
            open_syn: (caller == Some(Side::First)).then_some(now.stamp),
            is_calling: caller == Some(Side::First),
            two_way: false,
            window_closed: [false; 2],
            first_fin: None,
            ignored: false,
            state: ConnectionState::Open,
            first_seen: now.stamp.moment,
            segments: 0,
            is_steady: false,
            is_unexamined: !first.syn,
            last_seen: now.stamp.moment,
        }
    }

    pub(super) fn joins_ends_of(&self, segment: &Segment) -> bool {
        let side = self.side(segment);
        (self.ends[side as usize] == segment.source) & (self.ends[side.other() as usize] == segment.destination)
    }

    pub(super) fn side(&self, segment: &Segment) -> Side {
        if segment.source == self.ends[0] { Side::First } else { Side::Second }
    }

    pub(super) fn stream(&self, side: Side) -> &Stream {
        &self.streams[side as usize]
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.streams[0].held_bytes + self.streams[1].held_bytes
    }

    /// Says whether it is new enough for the capture to begin to show it under other addresses as well.
    pub(super) fn is_young(&self) -> bool {
        self.segments < YOUNG || self.is_joining()
    }

    /// This is to be called after any change but that of [`Connection::receive_next`].
    pub(super) fn review(&mut self) {
        let has_begun = self.two_way && !self.is_young() && !self.flights.iter().any(|flight| flight.is_stalled);
        self.is_steady =
            has_begun && self.state == ConnectionState::Open && self.first_fin.is_none() && self.held_bytes() == 0;
    }

    /// Says whether these are the first bytes by which it could be known as a sidecar's.
    pub(super) fn is_to_be_examined(&self, data: &[u8]) -> bool {
        self.is_unexamined && data.len() > HEARTBEAT_LEN && !self.ignored
    }

    /// Says whether it is older than the capture, and none of its bytes has been passed on.
    fn is_joining(&self) -> bool {
        !self.saw_handshake && self.streams.iter().all(Stream::is_untouched)
    }

    pub(super) fn translate(&self, truth: TrueEnds, now: &Arrival, out: &mut impl Listener) {
        out(
            self.slot,
            now,
            Event::Translated { ends: truth.ends.map(Endpoint::socket), is_redirected: truth.is_redirected },
        );
    }

    pub(super) fn carried_data(&self) -> bool {
        self.streams.iter().any(|stream| stream.sent > 1)
    }

    /// Says whether the segment belongs to a later connection between the same addresses and ports.
    #[inline(always)]
    pub(super) fn is_superseded_by(&self, segment: &Segment) -> bool {
        let side = self.side(segment);
        let own = self.stream(side);
        let peer = self.stream(side.other());
        if segment.syn {
            return match own.origin() {
                Some(origin) => origin != segment.seq.wrapping_add(1),
                None => self.state != ConnectionState::Open,
            };
        }
        if segment.rst {
            return false;
        }
        let lead = |stream: &Stream, seq| Some(stream.offset(seq)? - stream.sent);
        let leads = [lead(own, segment.seq), segment.ack.and_then(|ack| lead(peer, ack))];
        let before_start = own.offset(segment.seq).is_some_and(|at| at < -FAR);
        let far = |lead: &Option<i64>| lead.is_some_and(|lead| lead.abs() > FAR);
        // A long loss moves one direction far; only a new connection moves both.
        before_start
            || leads.iter().all(far) && leads.iter().flatten().any(|&lead| lead > 0)
            || self.state != ConnectionState::Open && leads[0].is_some_and(|lead| lead > FAR)
    }

    /// Says whether the segment shows that earlier ones are missing, or might be.
    #[inline(always)]
    pub(super) fn is_surprised_by(&self, segment: &Segment, has_data: bool) -> bool {
        if self.ignored || self.state == ConnectionState::Forgotten || segment.syn {
            return false;
        }
        let side = self.side(segment);
        let own = self.stream(side);
        let peer = self.stream(side.other());
        let opens_hole =
            own.offset(segment.seq).is_some_and(|at| at > own.sent) && (has_data || segment.fin || segment.rst);
        let first_data = has_data && !self.saw_handshake && own.is_untouched();
        let acks_unseen = segment.ack.and_then(|ack| peer.offset(ack)).is_some_and(|at| at > peer.next);
        opens_hole || first_data || acks_unseen && self.has_heard(side.other()) && !peer.is_finished()
    }

    fn has_heard(&self, side: Side) -> bool {
        side == Side::First || self.two_way
    }

    /// Takes a segment that simply goes on where its stream is, as nearly all do. Says whether it is one of those.
    #[inline(always)]
    pub(super) fn receive_next(
        &mut self,
        segment: &Segment,
        data: &[u8],
        now: &Arrival,
        out: &mut impl Listener,
    ) -> bool {
        let side = self.side(segment);
        let [own, peer] = [side, side.other()].map(|side| &self.streams[side as usize]);
        let is_plain = !(segment.syn || segment.fin || segment.rst)
            && segment.missing == 0
            && segment.window_closed == self.window_closed[side as usize];
        let Some(acknowledged) = segment.ack.and_then(|ack| peer.offset(ack)) else { return false };
        let acks_seen = acknowledged <= peer.next;
        let is_first_data = !data.is_empty() && !self.saw_handshake && own.next == 0;
        if is_first_data
            || self.is_to_be_examined(data)
            || !(self.is_steady && is_plain && acks_seen && own.continues_at(segment.seq))
        {
            return false;
        }
        self.last_seen = now.stamp.moment;
        self.flights[side.other() as usize].acknowledge(acknowledged);
        if !data.is_empty() {
            self.flights[side as usize].send(self.streams[side as usize].next, now.stamp);
            self.streams[side as usize].advance(data.len());
            if !self.ignored {
                self.ignored = out(self.slot, now, Event::Data(side, Chunk::Bytes { data, pushed: segment.pushed }))
                    == Interest::Ignore;
            }
        }
        true
    }

    pub(super) fn receive(&mut self, segment: &Segment, data: &[u8], now: &Arrival, out: &mut impl Listener) {
        self.last_seen = now.stamp.moment;
        self.segments = self.segments.saturating_add(1);
        self.is_unexamined &= data.len() <= HEARTBEAT_LEN;
        if self.state == ConnectionState::Forgotten {
            return;
        }
        let side = self.side(segment);
        if let Some(ack) = segment.ack.filter(|_| !segment.rst) {
            self.acknowledge(side.other(), ack, now, out);
        }
        let at = self.place(side, segment, !data.is_empty(), now, out);
        let is_refusal = self.is_calling && segment.rst && side == Side::Second;
        self.follow_call(segment, now, out);
        self.follow_flights(segment, at, data.len(), now, out);
        if self.window_closed[side as usize] != segment.window_closed {
            self.window_closed[side as usize] = segment.window_closed;
            out(self.slot, now, Event::Window { side, closed: segment.window_closed });
        }
        if segment.rst {
            let stream = &mut self.streams[side as usize];
            if (at - stream.sent).abs() <= FAR {
                stream.sent = stream.sent.max(at);
                let unacknowledged =
                    Side::BOTH.map(|side| self.flights[side as usize].oldest().filter(|_| self.two_way));
                self.close(Close { by: side, reset: true, is_refusal, unacknowledged }, now, out);
            }
            return;
        }
        let piece = Piece { data, missing: segment.missing, pushed: segment.pushed, arrival: now };
        let end = at + data.len() as i64 + i64::from(segment.missing);
        let (stream, mut pass) = self.outlet(side, out);
        stream.receive(at, &piece, &mut pass);
        drop(pass);
        let stream = &mut self.streams[side as usize];
        if self.ignored {
            stream.drop_held();
            stream.next = stream.next.max(end);
        }
        if segment.fin {
            stream.fin = Some(end);
            self.first_fin.get_or_insert(side);
        }
        if self.first_fin.is_some()
            && Side::BOTH.iter().all(|&side| self.stream(side).is_finished() || !self.has_heard(side))
        {
            self.forget(now, out);
        }
    }

    /// Reports a SYN that gets no answer.
    fn follow_call(&mut self, segment: &Segment, now: &Arrival, out: &mut impl Listener) {
        self.is_calling &= segment.syn && segment.ack.is_none();
        if self.is_calling
            && let Some(first) = self.open_syn.take_if(|first| now.stamp.moment - first.moment >= SYN_PATIENCE)
        {
            out(self.slot, now, Event::Unanswered(Box::new(first)));
        }
    }

    /// Reports data that gets no acknowledgement. The segment has `len` captured bytes, from the offset `at` on.
    fn follow_flights(&mut self, segment: &Segment, at: i64, len: usize, now: &Arrival, out: &mut impl Listener) {
        let side = self.side(segment);
        let peer = side.other();
        if let Some(until) = segment.ack.and_then(|ack| self.stream(peer).offset(ack))
            && self.flights[peer as usize].acknowledge(until)
        {
            out(self.slot, now, Event::Unacknowledged(peer, None));
        }
        let end = at + len as i64 + i64::from(segment.missing);
        if end == at || segment.rst {
            return;
        }
        let is_new = at >= self.stream(side).sent;
        let flight = &mut self.flights[side as usize];
        if is_new {
            flight.send(at, now.stamp);
        } else if !self.window_closed[peer as usize]
            // Where only one direction is captured, the acknowledgements are not.
            && self.two_way
            && let Some(since) = flight.resend(at, end, now.stamp)
        {
            out(self.slot, now, Event::Unacknowledged(side, Some(Box::new(since))));
        }
    }

    /// Gives the offset of the segment's first byte in its stream.
    #[inline(always)]
    fn place(&mut self, side: Side, segment: &Segment, has_data: bool, now: &Arrival, out: &mut impl Listener) -> i64 {
        let seq = segment.seq.wrapping_add(segment.syn.into());
        let first_packet = !self.has_heard(side);
        if first_packet {
            self.two_way = true;
            out(self.slot, now, Event::TwoWay);
        }
        let stream = &mut self.streams[side as usize];
        // A keep-alive has a sequence number that is one too low.
        let is_true_start = |at: i64| (at < 0 || at == 1) && has_data && !self.saw_handshake && stream.is_untouched();
        if stream.offset(seq).is_none_or(is_true_start) {
            stream.start_at(seq);
        }
        let at = stream.offset(seq).unwrap_or(0);
        if first_packet && !self.saw_handshake && now.stamp.moment - self.first_seen < JOINING {
            self.give_up(side, at, Cause::Joining, now, out);
        }
        at
    }

    /// Takes everything before this segment as acknowledged, as the peer is about to do that.
    pub(super) fn acknowledge_before(&mut self, segment: &Segment, now: &Arrival, out: &mut impl Listener) {
        let side = self.side(segment);
        if self.state != ConnectionState::Forgotten && self.has_heard(side) {
            self.acknowledge(side, segment.seq, now, out);
        }
    }

    /// Stops waiting for the bytes before `ack`. The peer has them, so they will not be sent again.
    fn acknowledge(&mut self, sender: Side, ack: u32, now: &Arrival, out: &mut impl Listener) {
        let heard = self.has_heard(sender);
        let stream = &mut self.streams[sender as usize];
        match stream.offset(ack) {
            None => stream.start_at(ack),
            Some(at) if at <= stream.next => {}
            Some(at) if heard => self.give_up(sender, at, Cause::Lost, now, out),
            Some(at) => stream.sent = stream.sent.max(at),
        }
    }

    pub(super) fn give_up(&mut self, side: Side, end: i64, cause: Cause, now: &Arrival, out: &mut impl Listener) {
        let (stream, mut pass) = self.outlet(side, out);
        stream.give_up(end, cause, now, &mut pass);
    }

    /// Gives a side's stream, and the function that takes its chunks.
    fn outlet(&mut self, side: Side, out: &mut impl Listener) -> (&mut Stream, impl FnMut(&Arrival, Chunk<'_>)) {
        let slot = self.slot;
        let ignored = &mut self.ignored;
        let pass = move |arrival: &Arrival, chunk: Chunk<'_>| {
            if !*ignored {
                *ignored = out(slot, arrival, Event::Data(side, chunk)) == Interest::Ignore;
            }
        };
        (&mut self.streams[side as usize], pass)
    }

    fn flush(&mut self, now: &Arrival, out: &mut impl Listener) {
        for side in Side::BOTH {
            if self.has_heard(side) {
                self.give_up(side, self.stream(side).sent, Cause::Lost, now, out);
            }
            self.streams[side as usize].drop_held();
        }
    }

    fn close(&mut self, close: Close, now: &Arrival, out: &mut impl Listener) {
        if self.state == ConnectionState::Open {
            self.flush(now, out);
            self.state = ConnectionState::Reset;
            out(
                self.slot,
                now,
                Event::Closed(Box::new(self.first_fin.map_or(close, |by| Close { by, reset: false, ..close }))),
            );
        }
    }

    pub(super) fn forget(&mut self, now: &Arrival, out: &mut impl Listener) {
        if let Some(by) = self.first_fin {
            self.close(Close { by, reset: false, is_refusal: false, unacknowledged: [None; 2] }, now, out);
        }
        if self.state != ConnectionState::Forgotten {
            self.flush(now, out);
            self.state = ConnectionState::Forgotten;
            out(self.slot, now, Event::Forgotten);
        }
    }
}
