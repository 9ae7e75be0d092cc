//! Joins the method, header and body frames of 0-9-1 messages, which channels may interleave.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Peer, Protocol};
use crate::protocol::amqp091::raw::{Content, Raw};
use crate::protocol::amqp091::wire::content::ContentHeader;
use crate::protocol::amqp091::wire::frame::Kind;
use crate::protocol::amqp091::wire::{frame, method};
use crate::protocol::body;
use crate::protocol::body::Body;
use crate::protocol::framer::Output;

/// A message's buffer starts with room for a usual header and body preview, so that one allocation serves the record's
/// whole life.
const USUAL_HEADER: usize = 96;
const USUAL_PREVIEW: usize = 256;
const ASSEMBLY_OVERHEAD: usize = 1024;
const BAD_BODY: &str = "its body does not match its content header";

/// The unfinished messages of one direction.
#[derive(Default)]
pub(super) struct Contents {
    current: Option<Assembly>,
    interleaved: BTreeMap<u16, Assembly>,
    interleaved_bytes: usize,
    /// Frames were lost, so content without a method is to be expected.
    after_loss: bool,
    /// On these channels a message was reported without its header, which may yet come.
    headless: BTreeSet<u16>,
}

struct Assembly {
    content: Content,
    /// The body is `None` until the header has come.
    body: Option<Body>,
}

impl Assembly {
    fn buffered_bytes(&self) -> usize {
        ASSEMBLY_OVERHEAD + self.content.bytes.len() + self.body.as_ref().map_or(0, Body::buffered_bytes)
    }

    fn report(mut self, out: &mut Output<'_, Raw>) {
        self.content.body_hash = self.body.and_then(|body| body.hash());
        out.frame(Raw::Content(self.content));
    }
}

impl Contents {
    pub(super) fn buffered_bytes(&self) -> usize {
        self.interleaved_bytes + self.current.as_ref().map_or(0, Assembly::buffered_bytes)
    }

    /// Takes a message whose three frames lie together, and returns their length. That is the usual case, and it needs
    /// no state.
    pub(super) fn take_whole(&self, protocol: Protocol, data: &[u8], out: &mut Output<'_, Raw>) -> Option<usize> {
        if self.current.is_some()
            || !self.interleaved.is_empty()
            || !self.headless.is_empty()
            || out.origin.copies_frames
        {
            return None;
        }
        let (channel, method, rest) = frame::split(Kind::Method, data)?;
        method::identify(method, protocol).filter(|(method, _)| method.has_content())?;
        let (header_channel, header, rest) = frame::split(Kind::Header, rest)?;
        let (body_channel, body, rest) = frame::split(Kind::Body, rest)?;
        if [header_channel, body_channel] != [channel; 2]
            || body.is_empty()
            || ContentHeader::parse(header)?.body_size != body.len() as u64
        {
            return None;
        }
        let kept = &body[..body.len().min(out.origin.kept_body_bytes)];
        let mut bytes = Vec::with_capacity(method.len() + header.len() + kept.len());
        let method_len = method.len() as u32;
        let header_len = header.len() as u32;
        let body_hash = Some(body::hash(body));
        bytes.extend_from_slice(method);
        bytes.extend_from_slice(header);
        bytes.extend_from_slice(kept);
        out.frame(Raw::Content(Content { channel, bytes, method_len, header_len, body_hash }));
        Some(data.len() - rest.len())
    }

    /// Makes the channel's message the current one, if it has one.
    fn select(&mut self, channel: u16) -> &mut Option<Assembly> {
        if let Some(other) = self.current.take_if(|current| current.content.channel != channel) {
            self.interleaved_bytes += other.buffered_bytes();
            self.interleaved.insert(other.content.channel, other);
        }
        if self.current.is_none() && !self.interleaved.is_empty() {
            self.current = self.interleaved.remove(&channel);
            self.interleaved_bytes -= self.current.as_ref().map_or(0, Assembly::buffered_bytes);
        }
        &mut self.current
    }

    /// Reports the channel's message as far as it got: a method has come where its content was due.
    pub(super) fn interrupt(&mut self, channel: u16, out: &mut Output<'_, Raw>) {
        if let Some(unfinished) = self.select(channel).take() {
            unfinished.report(out);
        }
        if !self.headless.is_empty() {
            self.headless.remove(&channel);
        }
    }

    /// Begins a message. [`Contents::interrupt`] must have ended the channel's previous one.
    pub(super) fn begin(&mut self, channel: u16, method: &[u8], out: &Output<'_, Raw>) {
        debug_assert!(self.current.is_none(), "the previous message has been reported or set aside");
        let mut bytes = Vec::with_capacity(method.len() + USUAL_HEADER + out.origin.kept_body_bytes.min(USUAL_PREVIEW));
        bytes.extend_from_slice(method);
        let content = Content { channel, bytes, method_len: method.len() as u32, header_len: 0, body_hash: None };
        self.current = Some(Assembly { content, body: None });
    }

    pub(super) fn header(&mut self, channel: u16, payload: &[u8], out: &mut Output<'_, Raw>) {
        if let Some(unfinished) = self.select(channel).take_if(|current| current.body.is_some()) {
            unfinished.report(out);
        }
        if self.current.is_none() {
            if !self.after_loss {
                out.malformed("it is a content header without a method");
                return;
            }
            // Whatever a client sends content for is a publish. From a broker it could be three things.
            if out.origin.from == Peer::Broker || self.headless.remove(&channel) {
                return;
            }
            self.begin(channel, &[], out);
        }
        let Some(header) = ContentHeader::parse(payload) else {
            out.malformed("its content header is too short");
            self.lose_header(channel, &[], out);
            return;
        };
        if let Some(current) = &mut self.current {
            current.content.bytes.extend_from_slice(payload);
            current.content.header_len = payload.len() as u32;
            current.body = Some(Body::new(header.body_size, out.origin.kept_body_bytes));
        }
        self.end_of_frame(out);
    }

    /// Reports a message of whose header frame only `start` was captured.
    pub(super) fn lose_header(&mut self, channel: u16, start: &[u8], out: &mut Output<'_, Raw>) {
        self.after_loss = true;
        if let Some(mut unfinished) = self.select(channel).take() {
            if unfinished.body.is_none() {
                unfinished.content.bytes.extend_from_slice(start);
                unfinished.content.header_len = start.len() as u32;
            }
            unfinished.report(out);
        }
    }

    /// Refuses a body frame that is larger than the rest of its message. It would swallow the frames after it.
    pub(super) fn check_body(&mut self, channel: u16, size: usize) -> Result<(), &'static str> {
        let body = self.select(channel).as_ref().and_then(|current| current.body.as_ref());
        if body.is_some_and(|body| size as u64 > body.remaining) { Err(BAD_BODY) } else { Ok(()) }
    }

    /// Begins a body frame of `size` bytes. They are ignored unless they fit the channel's message.
    pub(super) fn begin_body(&mut self, channel: u16, size: usize, out: &mut Output<'_, Raw>) {
        let fits = |current: &Assembly| current.body.as_ref().is_some_and(|body| size as u64 <= body.remaining);
        if let Some(unfinished) = self.select(channel).take_if(|current| !fits(current)) {
            out.malformed(BAD_BODY);
            unfinished.report(out);
        } else if self.current.is_none() && !self.after_loss && size > 0 {
            out.malformed("it is a body without a content header");
        }
    }

    pub(super) fn body(&mut self, data: &[u8]) {
        if let Some(Assembly { content, body: Some(body) }) = &mut self.current {
            body.add(data, &mut content.bytes);
        }
    }

    pub(super) fn body_due(&self) -> u64 {
        self.current.as_ref().and_then(|current| current.body.as_ref()).map_or(0, |body| body.remaining)
    }

    pub(super) fn lose_body(&mut self, len: usize) {
        if let Some(Assembly { body: Some(body), .. }) = &mut self.current {
            body.lose(len as u64);
        }
    }

    /// Reports the current message if it is complete. An empty body has no frame, so a header can complete one too.
    pub(super) fn end_of_frame(&mut self, out: &mut Output<'_, Raw>) {
        let is_whole = |current: &mut Assembly| current.body.as_ref().is_some_and(|body| body.remaining == 0);
        if let Some(whole) = self.current.take_if(is_whole) {
            whole.report(out);
        }
    }

    /// Reports all unfinished messages. Any frames may be missing, so what comes next need not continue them.
    pub(super) fn abandon(&mut self, out: &mut Output<'_, Raw>) {
        for unfinished in std::mem::take(&mut self.interleaved).into_values().chain(self.current.take()) {
            if unfinished.body.is_none() {
                self.headless.insert(unfinished.content.channel);
            }
            unfinished.report(out);
        }
        self.interleaved_bytes = 0;
        self.after_loss = true;
    }

    pub(super) fn expect_fragments(&mut self) {
        self.after_loss = true;
    }
}
