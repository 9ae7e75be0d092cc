//! One direction of a connection. Sequence numbers are widened once, to offsets that do not wrap.

use std::collections::BTreeMap;

use super::{Arrival, Cause, Chunk, Gap};
use crate::model::Moment;

/// A held segment costs this many bytes beside its payload.
const HELD_OVERHEAD: usize = 96;

/// Everything before `next` has been passed on. `ahead` holds only pieces that start after it.
#[derive(Default)]
pub(super) struct Stream {
    /// Offset 0 has this sequence number.
    origin: Option<u32>,
    pub(super) next: i64,
    /// The sender is known to have got this far.
    pub(super) sent: i64,
    pub(super) fin: Option<i64>,
    ahead: BTreeMap<i64, HeldPiece>,
    pub(super) held_bytes: usize,
}

pub(super) struct Piece<'a> {
    pub(super) data: &'a [u8],
    /// The snap length cut off this many bytes.
    pub(super) missing: u32,
    pub(super) pushed: bool,
    pub(super) arrival: &'a Arrival,
}

struct HeldPiece {
    data: Box<[u8]>,
    missing: u32,
    pushed: bool,
    arrival: Arrival,
}

impl Stream {
    pub(super) fn origin(&self) -> Option<u32> {
        self.origin
    }

    pub(super) fn start_at(&mut self, seq: u32) {
        self.sent -= self.offset(seq).unwrap_or(0);
        self.origin = Some(seq);
    }

    /// Gives the offset nearest to `next` that has this sequence number.
    pub(super) fn offset(&self, seq: u32) -> Option<i64> {
        let next_seq = self.origin?.wrapping_add(self.next as u32);
        Some(self.next + i64::from(seq.wrapping_sub(next_seq) as i32))
    }

    /// Says whether this is the number of the next byte, and nothing later is known to have been sent.
    #[inline(always)]
    pub(super) fn continues_at(&self, seq: u32) -> bool {
        self.origin == Some(seq.wrapping_sub(self.next as u32)) && self.sent == self.next
    }

    #[inline(always)]
    pub(super) fn advance(&mut self, len: usize) {
        debug_assert!(self.ahead.is_empty());
        self.next += len as i64;
        self.sent = self.next;
    }

    pub(super) fn is_untouched(&self) -> bool {
        self.next == 0 && self.ahead.is_empty()
    }

    pub(super) fn is_finished(&self) -> bool {
        self.fin.is_some_and(|fin| self.next >= fin)
    }

    /// Says when the first piece behind the hole came.
    pub(super) fn blocked_since(&self) -> Option<Moment> {
        self.ahead.first_key_value().map(|(_, held)| held.arrival.stamp.moment)
    }

    #[inline(always)]
    pub(super) fn receive(&mut self, at: i64, piece: &Piece<'_>, out: &mut impl FnMut(&Arrival, Chunk<'_>)) {
        let length = piece.data.len() as i64 + i64::from(piece.missing);
        self.sent = self.sent.max(at + length);
        if length == 0 {
            return;
        }
        if at > self.next {
            self.hold(at, piece);
            return;
        }
        self.pass(at, piece, out);
        // What waited becomes readable only now, so it takes this packet's time.
        while !self.ahead.is_empty() && self.release_first(Some(piece.arrival), out) {}
    }

    /// Stops waiting for anything before `end`.
    pub(super) fn give_up(&mut self, end: i64, cause: Cause, now: &Arrival, out: &mut impl FnMut(&Arrival, Chunk<'_>)) {
        loop {
            while self.release_first(None, out) {}
            let end = self.fin.map_or(end, |fin| fin.min(end));
            let (resume, arrival) = match self.ahead.first_key_value() {
                Some((&at, held)) if at <= end => (at, held.arrival),
                // A FIN takes a sequence number too, so one last byte may be only that.
                None if end == self.next + 1 && self.fin.is_none() => return,
                _ => (end, *now),
            };
            if resume <= self.next {
                // Nothing can follow a FIN, and no hole before such bytes would ever be closed.
                if self.is_finished() {
                    self.drop_held();
                }
                return;
            }
            out(&arrival, Chunk::Gap(Gap { len: (resume - self.next) as u64, cause }));
            self.next = resume;
            self.sent = self.sent.max(resume);
        }
    }

    /// Says where the first hole ends.
    pub(super) fn hole_end(&self) -> Option<i64> {
        self.ahead.first_key_value().map(|(&at, _)| at)
    }

    pub(super) fn drop_held(&mut self) {
        self.ahead.clear();
        self.held_bytes = 0;
    }

    fn hold(&mut self, at: i64, piece: &Piece<'_>) {
        debug_assert!(at > self.next, "only a piece behind a hole is held");
        if self.ahead.get(&at).is_some_and(|held| held.data.len() >= piece.data.len()) {
            return;
        }
        let Piece { data, missing, pushed, arrival } = *piece;
        self.held_bytes += data.len() + HELD_OVERHEAD;
        if let Some(shorter) =
            self.ahead.insert(at, HeldPiece { data: data.into(), missing, pushed, arrival: *arrival })
        {
            self.held_bytes -= shorter.data.len() + HELD_OVERHEAD;
        }
    }

    fn release_first(&mut self, when: Option<&Arrival>, out: &mut impl FnMut(&Arrival, Chunk<'_>)) -> bool {
        let Some(first) = self.ahead.first_entry().filter(|first| *first.key() <= self.next) else { return false };
        let (at, held) = first.remove_entry();
        self.held_bytes -= held.data.len() + HELD_OVERHEAD;
        let arrival = when.unwrap_or(&held.arrival);
        self.pass(at, &Piece { data: &held.data, missing: held.missing, pushed: held.pushed, arrival }, out);
        true
    }

    /// Passes on the part of a piece that is new.
    #[inline(always)]
    fn pass(&mut self, at: i64, piece: &Piece<'_>, out: &mut impl FnMut(&Arrival, Chunk<'_>)) {
        debug_assert!(at <= self.next, "no hole lies before a piece that is passed on");
        if let Some(data) = piece.data.get((self.next - at) as usize..).filter(|data| !data.is_empty()) {
            self.next += data.len() as i64;
            out(piece.arrival, Chunk::Bytes { data, pushed: piece.pushed && piece.missing == 0 });
        }
        let end = at + piece.data.len() as i64 + i64::from(piece.missing);
        // An overlapping piece may hold some of what was cut from this one.
        let resume = self.hole_end().map_or(end, |held| held.min(end));
        if resume > self.next {
            out(piece.arrival, Chunk::Gap(Gap { len: (resume - self.next) as u64, cause: Cause::SnapLength }));
            self.next = resume;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        /// The model is a plain array with a hole wherever no piece covers it.
        #[test]
        fn any_pieces_in_any_order_give_the_covered_bytes(
            origin in prop_oneof![any::<u32>(), (u32::MAX - 200)..],
            pieces in prop::collection::vec((0usize..200, 1usize..40), 0..40),
        ) {
            let truth: Vec<u8> = (0..=255).collect();
            let mut model = vec![None; truth.len()];
            let mut found = Vec::new();
            let mut collect = |_: &Arrival, chunk: Chunk<'_>| match chunk {
                Chunk::Bytes { data, .. } => found.extend(data.iter().copied().map(Some)),
                Chunk::Gap(gap) => found.extend((0..gap.len).map(|_| None)),
            };
            let mut stream = Stream::default();
            let arrival = Arrival::default();
            stream.start_at(origin);
            for (start, length) in pieces {
                let data = &truth[start..start + length];
                for &byte in data {
                    model[usize::from(byte)] = Some(byte);
                }
                let at = stream.offset(origin.wrapping_add(start as u32)).unwrap();
                stream.receive(at, &Piece { data, missing: 0, pushed: false, arrival: &arrival }, &mut collect);
            }
            stream.give_up(256, Cause::Lost, &arrival, &mut collect);
            prop_assert_eq!(found, model);
            prop_assert_eq!(stream.held_bytes, 0);
        }
    }
}
