//! What the framers of all protocols have in common, and where their frames go.

use std::ops::Range;

use super::item::{Item, Items, Notice, What};
use crate::model::{Frame, Peer, Protocol};
use crate::transport::tcp::{Arrival, Gap, Slot};

/// Cuts one direction of a connection into frames, and joins those of a message.
pub(crate) trait Framer {
    type Raw;

    #[inline]
    fn feed(&mut self, mut data: &[u8], out: &mut Output<'_, Self::Raw>) -> Result<(), OutOfStep> {
        while !data.is_empty() {
            match self.step(data, out) {
                Ok(used) => data = &data[used..],
                Err(reason) => {
                    let gathered = self.take_gathered();
                    self.abandon(out);
                    return Err(out.fall_out_of_step(reason, &gathered, data));
                }
            }
        }
        Ok(())
    }

    /// Returns how many bytes of `data` it took, or why they are no frame.
    fn step(&mut self, data: &[u8], out: &mut Output<'_, Self::Raw>) -> Result<usize, &'static str>;

    /// Hands over the bytes held of an unfinished frame.
    fn take_gathered(&mut self) -> Vec<u8>;

    /// Passes over a gap, and returns whether the next frame's place is still known.
    fn gap(&mut self, gap: Gap, out: &mut Output<'_, Self::Raw>) -> bool;

    /// Returns how many bytes after a gap of this length still belong to a message or frame that began before them.
    fn due_after(&self, _gap: u64) -> u64 {
        0
    }

    /// Notes that the next byte begins a frame, but that earlier frames were not seen.
    fn resume(&mut self);

    /// Reports what is unfinished, and forgets the place in the stream.
    fn abandon(&mut self, out: &mut Output<'_, Self::Raw>);

    /// Returns how many more bytes the current frame needs at least.
    fn shortfall(&self) -> usize;

    fn buffered_bytes(&self) -> usize;
}

/// A framer met bytes that are no frame. The next one is somewhere in `rest` or after it.
pub(crate) struct OutOfStep {
    pub(super) rest: Vec<u8>,
}

/// Where a chunk of a stream came from, and how much of it the run keeps.
#[derive(Clone, Copy)]
pub(super) struct Origin<'a> {
    pub(super) slot: Slot,
    pub(super) from: Peer,
    pub(super) arrival: &'a Arrival,
    pub(super) kept_body_bytes: usize,
    pub(super) copies_frames: bool,
}

/// A batch as one protocol's framer sees it, which need not know the frames of the others.
pub(super) trait Collect<R> {
    fn push_frame(&mut self, origin: &Origin<'_>, raw: R);
    fn push_notice(&mut self, origin: &Origin<'_>, notice: Notice);
    fn push_heartbeat(&mut self, origin: &Origin<'_>);
    fn push_copy(&mut self, origin: &Origin<'_>, frame: Frame);
    fn store(&mut self, bytes: &[u8]) -> Range<usize>;
}

impl<F> Items<F> {
    #[inline(always)]
    fn push(&mut self, origin: &Origin<'_>, what: What<F>) {
        self.items.push(Item { slot: origin.slot, stamp: origin.arrival.stamp, what });
    }
}

impl<F, R: Into<F>> Collect<R> for Items<F> {
    fn push_frame(&mut self, origin: &Origin<'_>, raw: R) {
        self.push(origin, What::Frame(origin.from, raw.into()));
    }

    fn push_notice(&mut self, origin: &Origin<'_>, notice: Notice) {
        self.push(origin, What::Notice(notice));
    }

    fn push_heartbeat(&mut self, origin: &Origin<'_>) {
        self.push(origin, What::Heartbeat(origin.from));
    }

    fn push_copy(&mut self, origin: &Origin<'_>, frame: Frame) {
        self.push(origin, What::Copy(Box::new(frame)));
    }

    fn store(&mut self, bytes: &[u8]) -> Range<usize> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        start..self.bytes.len()
    }
}

/// Where a framer puts what it finds in one chunk.
pub(crate) struct Output<'a, R> {
    pub(super) origin: Origin<'a>,
    pub(super) batch: &'a mut dyn Collect<R>,
}

impl<R> Output<'_, R> {
    pub(super) fn frame(&mut self, raw: R) {
        self.batch.push_frame(&self.origin, raw);
    }

    pub(super) fn heartbeat(&mut self) {
        self.batch.push_heartbeat(&self.origin);
    }

    pub(super) fn gap(&mut self, gap: Gap, hides_frames: bool) {
        self.batch.push_notice(&self.origin, Notice::Gap { from: self.origin.from, gap, hides_frames });
    }

    pub(super) fn malformed(&mut self, reason: &'static str) {
        self.batch.push_notice(&self.origin, Notice::Malformed { from: self.origin.from, reason, hides_frames: false });
    }

    /// Passes on a whole frame, given in `parts`, if the run exports frames.
    #[inline(always)]
    pub(super) fn copy(&mut self, protocol: Protocol, begins_message: bool, parts: &[&[u8]]) {
        if self.origin.copies_frames {
            let Origin { from, arrival, .. } = self.origin;
            let frame =
                Frame { from, protocol, begins_message, bytes: parts.concat().into(), wire_len: arrival.wire_len };
            self.batch.push_copy(&self.origin, frame);
        }
    }

    /// Reports bytes that are no frame. They may have swallowed good ones, so the search starts right after the first.
    fn fall_out_of_step(&mut self, reason: &'static str, gathered: &[u8], unread: &[u8]) -> OutOfStep {
        self.batch.push_notice(&self.origin, Notice::Malformed { from: self.origin.from, reason, hides_frames: true });
        OutOfStep { rest: gathered.iter().chain(unread).skip(1).copied().collect() }
    }
}
