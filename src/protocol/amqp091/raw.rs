//! What the framer hands to the decoder.

use std::ops::Range;

use crate::model::Protocol;

#[derive(Debug)]
pub(crate) enum Raw {
    /// A method without content. Its payload lies within the batch's bytes.
    Method {
        protocol: Protocol,
        channel: u16,
        payload: Range<usize>,
    },
    Content(Content),
}

/// A 0-9-1 message: the payloads of its method and header frames, then the start of its body.
#[derive(Debug)]
pub(crate) struct Content {
    pub(crate) channel: u16,
    pub(crate) bytes: Vec<u8>,
    /// Each length is 0 if that frame was not captured.
    pub(crate) method_len: u32,
    pub(crate) header_len: u32,
    /// The hash covers the whole body. It is `None` if some of the message was not captured.
    pub(crate) body_hash: Option<u128>,
}
