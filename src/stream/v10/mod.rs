//! Cuts one direction of an AMQP 1.0 connection into frames. A performative is gathered when it spans
//! segments; the message after it streams through.

mod sections;
mod transfers;

use self::transfers::Transfers;
use super::Sink;
use super::item::Raw;
use crate::amqp::Layout;
use crate::amqp::v10::Composite;
use crate::amqp::v10::frame::{self, HEADER_LEN, Header, Start, Transfer};
use crate::base::Limits;
use crate::tcp::Gap;

#[derive(Default)]
pub(super) struct Framer {
    /// The start of the current frame.
    gathered: Vec<u8>,
    /// What the current frame has left after its performative, or after a gap has ruined it.
    left: usize,
    /// For the export: the current transfer frame, and where its performative ends.
    copy: Option<(Vec<u8>, usize)>,
    transfers: Transfers,
}

/// How many bytes it takes to act on a frame that begins so.
fn needed(start: Start) -> usize {
    match start {
        Start::Short(len) | Start::Frame { end: len, .. } | Start::Heartbeat(Header { len, .. }) => len,
        Start::Greeting => HEADER_LEN,
    }
}

impl Framer {
    fn act(&mut self, start: Start, bytes: &[u8], sink: &mut Sink<'_>) -> Result<(), &'static str> {
        match start {
            Start::Frame { header, performative: Composite::Transfer, end } => {
                let transfer = Transfer::parse(&bytes[header.offset..]).ok_or("its transfer names no link")?;
                self.transfers.begin_frame(header.channel, transfer, sink);
                self.copy =
                    (sink.options.copy_frames && header.len <= Limits::BUFFERED_FRAME).then(|| (bytes.into(), end));
                self.left = header.len - end;
                self.pass(0, sink);
                return Ok(());
            }
            Start::Frame { header: Header { channel, offset, .. }, performative, .. } => {
                self.transfers.note(channel, performative, &bytes[offset..], sink);
                let payload = sink.items.store(&bytes[offset..]);
                sink.frame(Raw::Performative { channel, payload });
            }
            Start::Heartbeat(_) => sink.frame(Raw::Heartbeat),
            Start::Greeting | Start::Short(_) => {}
        }
        sink.copy(Layout::V10 { begins_message: false }, bytes);
        Ok(())
    }

    fn pass(&mut self, len: usize, sink: &mut Sink<'_>) {
        self.left -= len;
        if self.left > 0 {
            return;
        }
        if let Some((copy, end)) = self.copy.take() {
            let shown = if self.transfers.may_be_shown() { &copy[..] } else { &copy[..end] };
            sink.copy(Layout::V10 { begins_message: self.transfers.is_in_first_frame() }, shown);
        }
        self.transfers.end_frame(sink);
    }
}

impl super::Framer for Framer {
    fn step(&mut self, data: &[u8], sink: &mut Sink<'_>) -> Result<usize, &'static str> {
        if self.left > 0 {
            let piece = &data[..data.len().min(self.left)];
            self.transfers.payload(piece, sink);
            self.copy.iter_mut().for_each(|(copy, _)| copy.extend_from_slice(piece));
            self.pass(piece.len(), sink);
            return Ok(piece.len());
        }
        if self.gathered.is_empty() {
            let start = frame::start(data)?;
            if let Some(bytes) = data.get(..needed(start)) {
                self.act(start, bytes, sink)?;
                return Ok(bytes.len());
            }
        }
        let before = self.gathered.len();
        let used = data.len().min(needed(frame::start(&self.gathered)?) - before);
        let mut gathered = std::mem::take(&mut self.gathered);
        gathered.extend_from_slice(&data[..used]);
        let is_done = frame::start(&gathered).and_then(|start| match needed(start) <= gathered.len() {
            true => self.act(start, &gathered, sink).map(|()| true),
            false => Ok(false),
        });
        if is_done != Ok(true) {
            gathered.truncate(if is_done.is_err() { before } else { before + used });
            self.gathered = gathered;
        }
        is_done.map(|_| used)
    }

    fn take_gathered(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.gathered)
    }

    fn gap(&mut self, gap: Gap, sink: &mut Sink<'_>) -> bool {
        let len = usize::try_from(gap.len).unwrap_or(usize::MAX);
        if self.left > 0 && len <= self.left {
            sink.gap(gap, false);
            self.copy = None;
            self.transfers.lose(len);
            self.pass(len, sink);
            return true;
        }
        let has_size = self.gathered.len() >= HEADER_LEN;
        let left = self.shortfall().checked_sub(len).filter(|_| has_size);
        self.abandon(sink);
        sink.gap(gap, true);
        self.left = left.unwrap_or(0);
        left.is_some()
    }

    fn resume(&mut self) {
        self.transfers.expect_orphans();
    }

    fn abandon(&mut self, sink: &mut Sink<'_>) {
        self.transfers.abandon(sink);
        (self.gathered, self.left, self.copy) = (Vec::new(), 0, None);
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
