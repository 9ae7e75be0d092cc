//! Cuts one direction of a 0-9-1 connection into frames. Body frames stream through; others are
//! gathered when they span segments.

mod content;

use self::content::Contents;
use super::raw::Raw;
use super::wire::content::ContentHeader;
use super::wire::frame::{END, HEADER_LEN, Header, Kind};
use super::wire::{frame, method};
use crate::model::{Limits, Protocol};
use crate::protocol::framer;
use crate::protocol::framer::Output;
use crate::transport::tcp::Gap;

pub(crate) struct Framer {
    protocol: Protocol,
    state: State,
    /// An unfinished frame's bytes are held here.
    gathered: Vec<u8>,
    contents: Contents,
}

#[derive(Clone, Copy)]
enum State {
    /// The framer is between frames, or collects one in `gathered`.
    Gathering,
    /// A body frame streams through. `left` counts its end marker too, and it is `intact` unless a gap lay in it.
    Body { header: Header, left: usize, intact: bool },
    /// The rest of a frame that a gap has ruined is passed over.
    Skipping { left: usize },
}

impl Framer {
    pub(crate) fn new(protocol: Protocol) -> Framer {
        Framer { protocol, state: State::Gathering, gathered: Vec::new(), contents: Contents::default() }
    }

    fn start_frame(&mut self, data: &[u8], out: &mut Output<'_, Raw>) -> Result<usize, &'static str> {
        if let Some(used) = self.contents.take_whole(self.protocol, data, out) {
            return Ok(used);
        }
        match Header::parse(data)? {
            Some(header) if header.frame_len() <= data.len() => {
                self.whole_frame(header, &data[..header.frame_len()], out)?;
                Ok(header.frame_len())
            }
            Some(header) if header.kind == Kind::Body => {
                self.begin_body(header, out)?;
                Ok(HEADER_LEN)
            }
            header => {
                header.map_or(Ok(()), |header| frame::check_size(header, data, self.protocol))?;
                self.gathered.extend_from_slice(data);
                Ok(data.len())
            }
        }
    }

    fn gather(&mut self, data: &[u8], out: &mut Output<'_, Raw>) -> Result<usize, &'static str> {
        let before = self.gathered.len();
        let goal = Header::parse(&self.gathered)?.map_or(HEADER_LEN, Header::frame_len);
        let used = data.len().min(goal - before);
        let mut frame = std::mem::take(&mut self.gathered);
        frame.extend_from_slice(&data[..used]);
        let finished = Header::parse(&frame).and_then(|header| match header {
            Some(header) if header.kind == Kind::Body => self.begin_body(header, out).map(|()| true),
            Some(header) if header.frame_len() == frame.len() => self.whole_frame(header, &frame, out).map(|()| true),
            Some(header) => frame::check_size(header, &frame, self.protocol).map(|()| false),
            None => Ok(false),
        });
        match finished {
            Ok(true) => {}
            Ok(false) => self.gathered = frame,
            Err(_) => {
                frame.truncate(before);
                self.gathered = frame;
            }
        }
        finished.map(|_| used)
    }

    fn whole_frame(&mut self, header: Header, frame: &[u8], out: &mut Output<'_, Raw>) -> Result<(), &'static str> {
        if header.kind == Kind::Body {
            self.contents.check_body(header.channel, header.size)?;
        }
        frame::check_size(header, frame, self.protocol)?;
        let [payload @ .., END] = &frame[HEADER_LEN..] else { return Err(BAD_END) };
        let channel = header.channel;
        out.copy(self.protocol, false, &[&header.encode(), payload]);
        match header.kind {
            Kind::Method => {
                self.contents.interrupt(channel, out);
                if method::identify(payload, self.protocol).is_some_and(|(method, _)| method.has_content()) {
                    self.contents.begin(channel, payload, out);
                } else {
                    let payload = out.batch.store(payload);
                    out.frame(Raw::Method { protocol: self.protocol, channel, payload });
                }
            }
            Kind::Header => self.contents.header(channel, payload, out),
            Kind::Body => {
                self.contents.begin_body(channel, payload.len(), out);
                self.contents.body(payload);
                self.contents.end_of_frame(out);
            }
            Kind::Heartbeat => out.heartbeat(),
        }
        Ok(())
    }

    fn begin_body(&mut self, header: Header, out: &mut Output<'_, Raw>) -> Result<(), &'static str> {
        self.contents.check_body(header.channel, header.size)?;
        self.contents.begin_body(header.channel, header.size, out);
        self.state = State::Body { header, left: header.size + 1, intact: true };
        Ok(())
    }

    fn stream_body(
        &mut self,
        header: Header,
        left: usize,
        intact: bool,
        data: &[u8],
        out: &mut Output<'_, Raw>,
    ) -> Result<usize, &'static str> {
        let copies = out.origin.copies_frames && intact && header.size <= Limits::BUFFERED_FRAME;
        if left > 1 {
            let piece = &data[..data.len().min(left - 1)];
            self.contents.body(piece);
            if copies {
                self.gathered.extend_from_slice(piece);
            }
            self.state = State::Body { header, left: left - piece.len(), intact };
            return Ok(piece.len());
        }
        let payload = std::mem::take(&mut self.gathered);
        // After a gap this byte can be the garbage of a keep-alive probe.
        if data[0] != END && intact {
            self.contents.lose_body(0);
            return Err(BAD_END);
        }
        if copies {
            out.copy(self.protocol, false, &[&header.encode(), &payload]);
        }
        self.contents.end_of_frame(out);
        self.state = State::Gathering;
        Ok(1)
    }
}

const BAD_END: &str = "it does not end where its size says";

impl framer::Framer for Framer {
    type Raw = Raw;

    #[inline(always)]
    fn step(&mut self, data: &[u8], out: &mut Output<'_, Raw>) -> Result<usize, &'static str> {
        match self.state {
            State::Gathering if self.gathered.is_empty() => self.start_frame(data, out),
            State::Gathering => self.gather(data, out),
            State::Body { header, left, intact } => self.stream_body(header, left, intact, data, out),
            State::Skipping { left } => {
                let used = left.min(data.len());
                self.state = if used == left { State::Gathering } else { State::Skipping { left: left - used } };
                Ok(used)
            }
        }
    }

    fn take_gathered(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.gathered)
    }

    fn gap(&mut self, gap: Gap, out: &mut Output<'_, Raw>) -> bool {
        let len = usize::try_from(gap.len).unwrap_or(usize::MAX);
        let gathered = std::mem::take(&mut self.gathered);
        let skip = |left: usize| if left == len { State::Gathering } else { State::Skipping { left: left - len } };
        match (self.state, Header::parse(&gathered)) {
            (State::Body { header, left, .. }, _) if len <= left => {
                out.gap(gap, false);
                if left > 1 {
                    self.contents.lose_body(len.min(left - 1));
                }
                self.state = State::Body { header, left: left - len, intact: false };
                if len == left {
                    self.contents.end_of_frame(out);
                    self.state = State::Gathering;
                }
            }
            (State::Skipping { left }, _) if len <= left => {
                out.gap(gap, false);
                self.state = skip(left);
            }
            (State::Gathering, Ok(Some(header))) => {
                let left = header.frame_len() - gathered.len();
                if header.kind == Kind::Header {
                    self.contents.lose_header(header.channel, &gathered[HEADER_LEN..], out);
                }
                let hides_frames = len > left || header.kind == Kind::Method;
                if hides_frames {
                    self.abandon(out);
                }
                out.gap(gap, hides_frames);
                if len > left {
                    return false;
                }
                self.state = skip(left);
            }
            _ => {
                self.abandon(out);
                out.gap(gap, true);
                return false;
            }
        }
        true
    }

    fn due_after(&self, gap: u64) -> u64 {
        let (in_frame, body) = match (self.state, Header::parse(&self.gathered)) {
            (State::Body { left, .. }, _) => (left, self.contents.body_due().saturating_sub(left as u64 - 1)),
            (State::Skipping { left }, _) => (left, 0),
            (State::Gathering, Ok(Some(header))) => {
                let content =
                    ContentHeader::parse(&self.gathered[HEADER_LEN..]).filter(|_| header.kind == Kind::Header);
                (header.frame_len() - self.gathered.len(), content.map_or(0, |content| content.body_size))
            }
            (State::Gathering, _) => return self.contents.body_due().saturating_sub(gap),
        };
        // Whatever frame comes next has a header and an end marker.
        (in_frame as u64 + HEADER_LEN as u64 + 1).saturating_add(body).saturating_sub(gap)
    }

    fn resume(&mut self) {
        self.contents.expect_fragments();
    }

    fn abandon(&mut self, out: &mut Output<'_, Raw>) {
        self.contents.abandon(out);
        self.state = State::Gathering;
        self.gathered = Vec::new();
    }

    fn shortfall(&self) -> usize {
        match self.state {
            State::Body { left, .. } | State::Skipping { left } => left,
            State::Gathering if self.gathered.is_empty() => 0,
            State::Gathering => {
                let header = Header::parse(&self.gathered).ok().flatten();
                header.map_or(HEADER_LEN + 1, Header::frame_len) - self.gathered.len()
            }
        }
    }

    fn buffered_bytes(&self) -> usize {
        self.gathered.len() + self.contents.buffered_bytes()
    }
}
