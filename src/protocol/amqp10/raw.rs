//! What the framer hands to the decoder.

use std::ops::Range;

use super::wire::frame::Transfer;

#[derive(Debug)]
pub(crate) enum Raw {
    /// A frame other than a transfer. Its payload lies within the batch's bytes.
    Performative {
        channel: u16,
        payload: Range<usize>,
    },
    Transfer(Box<Transferred>),
}

/// A 1.0 message, from all of its transfer frames.
#[derive(Debug, Default)]
pub(crate) struct Transferred {
    pub(crate) channel: u16,
    pub(crate) transfer: Transfer,
    /// The sections other than the body come first, and then the start of the body.
    pub(crate) bytes: Vec<u8>,
    pub(crate) body_start: usize,
    pub(crate) body_kind: BodyKind,
    /// The size is `None` if the capture lacks the start of the body.
    pub(crate) body_size: Option<u64>,
    /// The hash is `None` if some of the message was not captured.
    pub(crate) body_hash: Option<u128>,
    /// The message carries a token, so none of its body was kept.
    pub(crate) is_secret: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum BodyKind {
    /// The body is the content of the data sections.
    #[default]
    Data,
    /// For a value or a sequence, the body is the sections as they are encoded.
    Value,
    Sequence,
}
