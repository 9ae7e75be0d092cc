//! Joins the payloads of one direction into a stream of bytes. Where messages begin and end means nothing to it.

use super::frame::{self, Header, Kind, LONGEST_HEADER};
use super::inflate::{self, Inflater};
use crate::model::Peer;
use crate::transport::tcp::{Cause, Chunk, Gap};

/// After a gap, so many bytes are held while the sender has more to write.
const MOST_SEARCHED: usize = 256 << 10;

pub(super) struct Direction {
    from: Peer,
    position: Position,
    message: Message,
    /// It is made for the first message that is compressed, and anew after any that is lost.
    inflater: Option<Box<Inflater>>,
    /// A compressed message could not be read.
    pub(super) lacks_history: bool,
    has_compressed: bool,
    /// No frame has been found yet in a connection from before the capture.
    is_joining: bool,
    scratch: Vec<u8>,
}

enum Position {
    /// A frame is about to begin, and these bytes of its header have come.
    Between(Vec<u8>),
    /// The header's length counts down, and its mask turns.
    Payload(Header),
    /// These bytes have come since the place was lost.
    Lost(Vec<u8>),
}

/// How the message in hand is read.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Message {
    Plain,
    Compressed,
    /// It cannot be read, and has been reported as a gap.
    Ruined,
}

type Out<'a> = dyn FnMut(Chunk<'_>) + 'a;

impl Direction {
    pub(super) fn new(from: Peer, is_in_step: bool) -> Direction {
        Direction {
            from,
            position: if is_in_step { Position::Between(Vec::new()) } else { Position::Lost(Vec::new()) },
            message: Message::Plain,
            inflater: None,
            lacks_history: false,
            has_compressed: false,
            is_joining: !is_in_step,
            scratch: Vec::new(),
        }
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        let held = if let Position::Lost(bytes) = &self.position { bytes.len() } else { 0 };
        held + self.inflater.as_ref().map_or(0, |_| inflate::BYTES)
    }

    pub(super) fn feed(&mut self, mut data: &[u8], pushed: bool, out: &mut Out<'_>) {
        while !data.is_empty() {
            let used = match &mut self.position {
                Position::Between(gathered) => {
                    let gathered = std::mem::take(gathered);
                    self.header(gathered, data, out)
                }
                Position::Payload(header) => {
                    let header = *header;
                    let used = data.len().min(usize::try_from(header.payload_len).unwrap_or(usize::MAX));
                    self.payload(header, &data[..used], out);
                    used
                }
                Position::Lost(held) => {
                    let held = std::mem::take(held);
                    self.search(held, data, pushed, out);
                    data.len()
                }
            };
            data = &data[used..];
        }
    }

    fn header(&mut self, mut gathered: Vec<u8>, data: &[u8], out: &mut Out<'_>) -> usize {
        let before = gathered.len();
        if before > 0 {
            gathered.extend_from_slice(&data[..data.len().min(LONGEST_HEADER)]);
        }
        let start = if before > 0 { &gathered } else { data };
        match Header::parse(self.from, start) {
            Ok((rest, header)) => {
                if header.kind == Kind::First {
                    self.message = if header.is_compressed { Message::Compressed } else { Message::Plain };
                    self.has_compressed |= header.is_compressed;
                }
                self.payload(header, &[], out);
                start.len() - rest.len() - before
            }
            Err(nom::Err::Incomplete(_)) => {
                self.position = Position::Between(start.into());
                data.len()
            }
            Err(_) => {
                self.lose_place(Gap { len: before as u64 + 1, cause: Cause::Unreadable }, out);
                1
            }
        }
    }

    fn payload(&mut self, mut header: Header, data: &[u8], out: &mut Out<'_>) {
        header.payload_len -= data.len() as u64;
        let ends_message = header.payload_len == 0 && header.is_last;
        let mut scratch = std::mem::take(&mut self.scratch);
        let mut data = data;
        if let Some(mask) = &mut header.mask {
            scratch.clear();
            scratch.extend_from_slice(data);
            frame::unmask(&mut scratch, mask);
            data = &scratch;
        }
        match self.message {
            _ if header.kind == Kind::Control || (data.is_empty() && !ends_message) => {}
            Message::Plain => out(Chunk::Bytes { data, pushed: ends_message }),
            Message::Compressed => self.inflate(data, header.payload_len, ends_message, out),
            Message::Ruined => {}
        }
        if scratch.capacity() <= inflate::PIECE {
            self.scratch = scratch;
        }
        self.position = if header.payload_len == 0 { Position::Between(Vec::new()) } else { Position::Payload(header) };
    }

    fn inflate(&mut self, packed: &[u8], left: u64, ends_message: bool, out: &mut Out<'_>) {
        let inflater = self.inflater.get_or_insert_with(|| Box::new(Inflater::new()));
        // Each piece waits for the next, as the last must be marked.
        let mut last = Vec::new();
        let mut take = |piece: &[u8]| {
            if !last.is_empty() {
                out(Chunk::Bytes { data: &last, pushed: false });
            }
            piece.clone_into(&mut last);
        };
        let mut result = inflater.add(packed, &mut take);
        if ends_message && result.is_ok() {
            result = inflater.end_message(&mut take);
        }
        out(Chunk::Bytes { data: &last, pushed: ends_message && result.is_ok() });
        if let Err(cause) = result {
            self.lacks_history = true;
            self.ruin();
            out(Chunk::Gap(Gap { len: packed.len() as u64 + left, cause }));
        }
    }

    fn ruin(&mut self) {
        self.message = Message::Ruined;
        self.inflater = None;
    }

    fn lose_place(&mut self, gap: Gap, out: &mut Out<'_>) {
        self.ruin();
        if !self.has_compressed {
            self.message = Message::Plain;
        }
        self.position = Position::Lost(Vec::new());
        out(Chunk::Gap(gap));
    }

    /// In TLS, the length of a gap says nothing exact of the cleartext.
    pub(super) fn gap(&mut self, gap: Gap, is_exact: bool, out: &mut Out<'_>) {
        let Position::Payload(mut header) = self.position else { return self.lose_place(gap, out) };
        if !is_exact || gap.len > header.payload_len {
            return self.lose_place(gap, out);
        }
        if header.kind != Kind::Control {
            if self.message == Message::Compressed {
                self.ruin();
            }
            out(Chunk::Gap(gap));
        }
        header.payload_len -= gap.len;
        if let Some(mask) = &mut header.mask {
            mask.rotate_left((gap.len % 4) as usize);
        }
        self.payload(header, &[], out);
    }

    /// A place is believed if frames lead from it to where the sender stopped writing.
    fn search(&mut self, mut held: Vec<u8>, data: &[u8], pushed: bool, out: &mut Out<'_>) {
        held.extend_from_slice(data);
        if !pushed && held.len() < MOST_SEARCHED {
            self.position = Position::Lost(held);
            return;
        }
        let start =
            if frame::begins_long_message(self.from, &held) { Some(0) } else { frame::find_chain(self.from, &held) };
        let skipped = start.unwrap_or(held.len());
        if skipped > 0 {
            let cause = if self.is_joining { Cause::Joining } else { Cause::Unreadable };
            out(Chunk::Gap(Gap { len: skipped as u64, cause }));
        }
        if start.is_some() {
            self.is_joining = false;
            self.position = Position::Between(Vec::new());
            // The chain has been read once, so this cannot come back here.
            self.feed(&held[skipped..], pushed, out);
        }
    }

    /// Gives up what is held.
    pub(super) fn cut_short(&mut self, cause: Cause, out: &mut Out<'_>) {
        match &self.position {
            Position::Lost(held) if !held.is_empty() => self.lose_place(Gap { len: held.len() as u64, cause }, out),
            _ if self.message == Message::Compressed && cause == Cause::Limit => {
                self.ruin();
                out(Chunk::Gap(Gap { len: 0, cause }));
            }
            _ => self.inflater = None,
        }
    }
}
