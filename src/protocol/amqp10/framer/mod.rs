//! Cuts one direction of an AMQP 1.0 connection into frames. A performative is gathered when it spans
//! segments; the message after it streams through.

mod sections;
mod transfers;

pub(crate) use self::sections::Sections;
use self::transfers::Transfers;
use super::raw::Raw;
use super::wire::frame;
use super::wire::frame::{HEADER_LEN, Header, Start, Transfer};
use super::wire::spec::Composite;
use crate::model::{Limits, Protocol};
use crate::protocol::framer;
use crate::protocol::framer::Output;
use crate::transport::tcp::Gap;

/// A frame has no end marker. So if more than this follows the last section, its size is taken to be wrong.
const MOST_UNREADABLE: usize = 32 << 10;

#[derive(Default)]
pub(crate) struct Framer {
    /// An unfinished frame's bytes are held here.
    gathered: Vec<u8>,
    /// The current frame has this many bytes left after its performative, or after a gap has ruined it.
    left: usize,
    /// If the run exports frames, this holds the current transfer frame and the end of its performative.
    copy: Option<(Vec<u8>, usize)>,
    transfers: Transfers,
}

/// Returns how many bytes it takes to act on a frame with this start.
fn needed(start: Start) -> usize {
    match start {
        Start::Short(len) | Start::Frame { end: len, .. } | Start::Heartbeat(Header { len, .. }) => len,
        Start::Greeting => HEADER_LEN,
    }
}

impl Framer {
    fn act(&mut self, start: Start, bytes: &[u8], out: &mut Output<'_, Raw>) -> Result<(), &'static str> {
        match start {
            Start::Frame { header, performative: Composite::Transfer, end } => {
                let transfer = Transfer::parse(&bytes[header.offset..]).ok_or("its transfer names no link")?;
                self.transfers.begin_frame(header.channel, transfer, out);
                self.copy =
                    (out.origin.copies_frames && header.len <= Limits::BUFFERED_FRAME).then(|| (bytes.into(), end));
                self.left = header.len - end;
                self.pass(0, out);
                return Ok(());
            }
            Start::Frame { header: Header { channel, offset, .. }, performative, .. } => {
                self.transfers.note(channel, performative, &bytes[offset..], out);
                let payload = out.batch.store(&bytes[offset..]);
                out.frame(Raw::Performative { channel, payload });
            }
            Start::Heartbeat(_) => out.heartbeat(),
            Start::Greeting | Start::Short(_) => {}
        }
        out.copy(Protocol::V10, false, &[bytes]);
        Ok(())
    }

    /// Moves `len` bytes on in the current frame, and ends the frame if none are left.
    fn pass(&mut self, len: usize, out: &mut Output<'_, Raw>) {
        debug_assert!(len <= self.left, "bytes are passed only within a frame");
        self.left -= len;
        if self.left > 0 {
            return;
        }
        if let Some((copy, end)) = self.copy.take() {
            let shown = if self.transfers.may_be_shown() { &copy[..] } else { &copy[..end] };
            out.copy(Protocol::V10, self.transfers.is_in_first_frame(), &[shown]);
        }
        self.transfers.end_frame(out);
    }
}

impl framer::Framer for Framer {
    type Raw = Raw;

    fn step(&mut self, data: &[u8], out: &mut Output<'_, Raw>) -> Result<usize, &'static str> {
        if self.left > 0 {
            let piece = &data[..data.len().min(self.left)];
            if !self.transfers.payload(piece, out) && self.left - piece.len() > MOST_UNREADABLE {
                // The search passes over the first byte that it is given, and a frame may begin right here.
                self.gathered.push(0);
                return Err("it is larger than its message");
            }
            if let Some((copy, _)) = &mut self.copy {
                copy.extend_from_slice(piece);
            }
            self.pass(piece.len(), out);
            return Ok(piece.len());
        }
        if self.gathered.is_empty() {
            let start = frame::start(data)?;
            if let Some(bytes) = data.get(..needed(start)) {
                self.act(start, bytes, out)?;
                return Ok(bytes.len());
            }
        }
        let before = self.gathered.len();
        let used = data.len().min(needed(frame::start(&self.gathered)?) - before);
        let mut gathered = std::mem::take(&mut self.gathered);
        gathered.extend_from_slice(&data[..used]);
        let is_done = frame::start(&gathered).and_then(|start| {
            if gathered.len() < needed(start) {
                return Ok(false);
            }
            self.act(start, &gathered, out)?;
            Ok(true)
        });
        match is_done {
            Ok(true) => {}
            Ok(false) => self.gathered = gathered,
            Err(_) => {
                gathered.truncate(before);
                self.gathered = gathered;
            }
        }
        is_done.map(|_| used)
    }

    fn take_gathered(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.gathered)
    }

    fn gap(&mut self, gap: Gap, out: &mut Output<'_, Raw>) -> bool {
        let len = usize::try_from(gap.len).unwrap_or(usize::MAX);
        if self.left > 0 && len <= self.left {
            out.gap(gap, false);
            self.copy = None;
            self.transfers.lose(len);
            self.pass(len, out);
            return true;
        }
        let has_size = self.gathered.len() >= HEADER_LEN;
        let left = self.shortfall().checked_sub(len).filter(|_| has_size);
        self.abandon(out);
        out.gap(gap, true);
        self.left = left.unwrap_or(0);
        left.is_some()
    }

    fn resume(&mut self) {
        self.transfers.expect_fragments();
    }

    fn abandon(&mut self, out: &mut Output<'_, Raw>) {
        self.transfers.abandon(out);
        self.gathered = Vec::new();
        self.left = 0;
        self.copy = None;
    }

    fn shortfall(&self) -> usize {
        match self.gathered.len() {
            0 => self.left,
            len => Header::parse(&self.gathered).map_or(HEADER_LEN, |header| header.len) - len,
        }
    }

    fn buffered_bytes(&self) -> usize {
        self.gathered.len() + self.copy.as_ref().map_or(0, |(copy, _)| copy.len()) + self.transfers.buffered_bytes()
    }
}
