//! Scrubs one direction of a 0-9-1 connection, frame by frame.

mod fields;

use std::collections::BTreeMap;

use super::wire::content::ContentHeader;
use super::wire::frame::{self, END, HEADER_LEN, Header, Kind};
use crate::model::{Properties, Property, Protocol};
use crate::protocol::probe::{Greeting, LONGEST_GREETING};
use crate::protocol::scrubbing::{MOST_PIECES, Scattered, Scrubber};
use crate::transport::spool::Offset;

/// A body whose header has come, and not all of its frames.
struct Body {
    bytes: Scattered,
    size: u64,
    /// It is a message of AMQP 1.0 that RabbitMQ could not convert.
    has_sections: bool,
}

struct Frames {
    protocol: Protocol,
    /// Each channel has one at most.
    bodies: BTreeMap<u16, Body>,
    pieces: usize,
    /// The latest message goes on at least this far.
    due: Offset,
}

/// `is_in_step` says that `start` is the first byte that this side has sent.
pub(super) fn scrub(protocol: Protocol, mut start: Offset, mut is_in_step: bool, scrubber: &mut Scrubber<'_, '_>) {
    if let Some(Greeting::Speaks { skip, .. }) = frame::greeting(scrubber.editor.read(start, LONGEST_GREETING)) {
        scrubber.editor.keep(start, skip);
        start += skip as i64;
        is_in_step = true;
    }
    let mut frames = Frames { protocol, bodies: BTreeMap::new(), pieces: 0, due: start };
    let probe = |bytes: &[u8]| frame::probe(bytes, protocol);
    let mut next = if is_in_step { Some(start) } else { scrubber.editor.find_frame(start, start, probe) };
    while let Some(at) = next {
        next = frames.scrub(at, scrubber).or_else(|| {
            frames.bodies.clear();
            frames.pieces = 0;
            scrubber.editor.find_frame(at + 1, frames.due, probe)
        });
    }
}

impl Frames {
    /// Gives the start of the next frame, or `None` if this is none.
    fn scrub(&mut self, at: Offset, scrubber: &mut Scrubber<'_, '_>) -> Option<Offset> {
        let editor = &mut scrubber.editor;
        let Some(header) = Header::parse(editor.read(at, HEADER_LEN)).ok()? else {
            editor.keep(at, HEADER_LEN);
            return None;
        };
        let payload = at + HEADER_LEN as i64..at + (HEADER_LEN + header.size) as i64;
        // After a hole, the last byte can be the garbage of a keep-alive probe.
        if editor.is_captured(&(at..payload.end + 1)) && editor.read(payload.end, 1) != [END] {
            return None;
        }
        let Header { kind, channel, size } = header;
        let is_too_large = |body: &Body| size as u64 > body.size - body.bytes.len;
        if kind == Kind::Body && self.bodies.get(&channel).is_some_and(is_too_large) {
            return None;
        }
        self.due = payload.end;
        if matches!(kind, Kind::Method | Kind::Header) {
            let captured = editor.read(at, HEADER_LEN + size).to_vec();
            frame::check_size(header, &captured, self.protocol).ok()?;
            editor.keep(at, HEADER_LEN);
            self.take_body(channel);
            let fields = captured.get(HEADER_LEN..)?;
            let scrubbed = if kind == Kind::Method {
                fields::method(fields, self.protocol, scrubber.policy)
            } else {
                self.begin_body(channel, fields);
                fields::content_header(fields, scrubber.policy)
            };
            scrubber.editor.write(payload.start, &scrubbed);
        } else {
            editor.keep(at, HEADER_LEN);
            self.add_to_body(channel, payload.clone(), scrubber);
        }
        if !scrubber.editor.read(payload.end, 1).is_empty() {
            scrubber.editor.write(payload.end, &[END]);
        }
        Some(payload.end + 1)
    }

    fn take_body(&mut self, channel: u16) -> Option<Body> {
        let body = self.bodies.remove(&channel)?;
        self.pieces -= body.bytes.pieces();
        Some(body)
    }

    fn begin_body(&mut self, channel: u16, payload: &[u8]) {
        let Some(header) = ContentHeader::parse(payload) else { return };
        let has_sections = Properties::new(header.properties).text(Property::Type) == Some(b"amqp-1.0");
        self.due = self.due.saturating_add_unsigned(header.body_size);
        self.bodies.insert(channel, Body { bytes: Scattered::default(), size: header.body_size, has_sections });
    }

    fn add_to_body(&mut self, channel: u16, piece: std::ops::Range<Offset>, scrubber: &mut Scrubber<'_, '_>) {
        let Some(body) = self.bodies.get_mut(&channel).filter(|_| !piece.is_empty()) else { return };
        body.bytes.push(piece);
        self.pieces += 1;
        let left = body.size - body.bytes.len;
        self.due = self.due.saturating_add_unsigned(left);
        if left > 0 && self.pieces < MOST_PIECES {
            return;
        }
        match self.take_body(channel) {
            Some(Body { bytes, has_sections: true, .. }) => (scrubber.scrub_sections)(scrubber, &bytes),
            Some(Body { bytes, size, .. }) => scrubber.hide(&bytes, 0..size, &[]),
            None => {}
        }
    }
}
