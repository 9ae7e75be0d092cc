//! What the framers of the two protocols have in common, and where their items go.

use super::Options;
use super::item::{Item, Items, Notice, Raw, What};
use crate::amqp::Layout;
use crate::base::Peer;
use crate::tcp::{Arrival, Cause, Gap, Slot};

/// Cuts one direction of a connection into frames, and joins those of a message.
pub(super) trait Framer: Send {
    #[inline]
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

    /// How many bytes after a gap of this length still belong to a message or frame that began before them.
    fn due_after(&self, _gap: u64) -> u64 {
        0
    }

    /// The next byte begins a frame, but earlier frames were not seen.
    fn resume(&mut self);

    /// Reports what is unfinished, and forgets the place in the stream.
    fn abandon(&mut self, sink: &mut Sink<'_>);

    /// How many bytes the current frame still needs, at least.
    fn shortfall(&self) -> usize;

    fn buffered_bytes(&self) -> usize;
}

/// A framer met bytes that are no frame. The next one is somewhere in `rest` or after it.
pub(super) struct OutOfStep {
    pub(super) rest: Vec<u8>,
}

/// Where a session's items go.
pub(super) struct Context<'a> {
    pub(super) slot: Slot,
    pub(super) options: &'a Options,
    pub(super) items: &'a mut Items,
}

impl Context<'_> {
    pub(super) fn notice(&mut self, arrival: &Arrival, notice: Notice) {
        self.items.items.push(Item { slot: self.slot, stamp: arrival.stamp, what: What::Notice(notice) });
    }

    pub(super) fn sink<'a>(&'a mut self, from: Peer, arrival: &'a Arrival) -> Sink<'a> {
        Sink { slot: self.slot, from, arrival, options: self.options, items: self.items }
    }
}

/// Where the items of one chunk go.
pub(super) struct Sink<'a> {
    pub(super) slot: Slot,
    pub(super) from: Peer,
    pub(super) arrival: &'a Arrival,
    pub(super) options: &'a Options,
    pub(super) items: &'a mut Items,
}

impl Sink<'_> {
    #[inline(always)]
    fn push(&mut self, what: What<Raw>) {
        self.items.items.push(Item { slot: self.slot, stamp: self.arrival.stamp, what });
    }

    #[inline(always)]
    pub(super) fn frame(&mut self, raw: Raw) {
        self.push(What::Frame(self.from, raw));
    }

    pub(super) fn gap(&mut self, gap: Gap, hides_frames: bool) {
        self.push(What::Notice(Notice::Gap { from: self.from, gap, hides_frames }));
    }

    /// Bytes that are no frame may have swallowed good ones, so the search starts right after the first.
    fn fall_out_of_step(&mut self, reason: &'static str, gathered: &[u8], unread: &[u8]) -> OutOfStep {
        self.malformed(reason);
        self.gap(Gap { len: 0, cause: Cause::Unreadable }, true);
        OutOfStep { rest: gathered.iter().chain(unread).skip(1).copied().collect() }
    }

    #[inline(always)]
    pub(super) fn copy(&mut self, layout: Layout, bytes: &[u8]) {
        if self.options.copy_frames {
            let (bytes, wire_len) = (self.items.store(bytes), self.arrival.wire_len);
            self.frame(Raw::Copy { layout, bytes, wire_len });
        }
    }

    pub(super) fn malformed(&mut self, reason: &'static str) {
        self.push(What::Notice(Notice::Malformed { from: self.from, reason }));
    }
}
