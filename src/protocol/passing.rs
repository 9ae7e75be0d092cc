//! A message of MQTT or STOMP on its way past: a head that is kept whole, and a body that is hashed.

use super::body::Body;
use super::decoding::Decoding;
use crate::correlate::fingerprint;
use crate::model::{Kind, Message, Peer, Properties, Span};

pub(super) struct Passing {
    bytes: Vec<u8>,
    head_len: usize,
    pub(super) body: Body,
}

/// What is left of a message when it has passed, or was cut short.
#[derive(Debug)]
pub(crate) struct Passed {
    /// The head comes first, and then the start of the body.
    bytes: Vec<u8>,
    head_len: usize,
    pub(super) body_size: Option<u64>,
    /// The hash is `None` if some of the body was not captured.
    pub(super) body_hash: Option<u128>,
}

impl Passing {
    /// `at_hand` is how much of the body has come with the head.
    pub(super) fn new(head: &[u8], body: Body, at_hand: usize) -> Passing {
        let mut bytes = Vec::with_capacity(head.len() + at_hand.min(body.room()));
        bytes.extend_from_slice(head);
        Passing { bytes, head_len: head.len(), body }
    }

    /// Takes as many of the bytes as the body has left, and returns that number.
    pub(super) fn add(&mut self, data: &[u8]) -> usize {
        let used = data.len().min(usize::try_from(self.body.remaining).unwrap_or(usize::MAX));
        if used > 0 {
            self.body.add(&data[..used], &mut self.bytes);
        }
        used
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        self.bytes.len() + self.body.buffered_bytes()
    }

    pub(super) fn finish(self) -> Passed {
        Passed { bytes: self.bytes, head_len: self.head_len, body_size: self.body.size(), body_hash: self.body.hash() }
    }
}

impl Passed {
    pub(super) fn head(&self) -> &[u8] {
        &self.bytes[..self.head_len]
    }

    pub(super) fn body(&self) -> &[u8] {
        &self.bytes[self.head_len..]
    }

    /// Gives a buffer that has room for the whole record.
    pub(super) fn buffer(&self) -> Vec<u8> {
        const SPARE_BYTES: usize = 160;
        Vec::with_capacity(self.bytes.len() + self.head_len + SPARE_BYTES)
    }

    /// Begins the record of a message with these encoded properties. The body is added last, so that it never moves.
    pub(super) fn message(&self, from: Peer, properties: Vec<u8>, decoding: &mut Decoding<'_>) -> Box<Message> {
        let (identity, marks, _) =
            fingerprint::identify(self.body_hash.unwrap_or(0), Properties::new(&properties), &mut decoding.scratch);
        let kind = if from == Peer::Client { Kind::Publish } else { Kind::Deliver };
        let mut message = Box::new(Message::new(kind, 0, properties));
        message.properties = Span::within(&message.bytes, &message.bytes);
        message.identity = self.body_hash.map(|_| identity);
        message.marks = marks;
        message.body_size = self.body_size;
        message
    }
}
