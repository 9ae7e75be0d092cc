//! What the framer hands to the decoder.

use std::ops::Range;

use super::wire::entry::Packing;
use crate::protocol::amqp10::Transferred;

#[derive(Debug)]
pub(crate) enum Raw {
    /// A frame without messages. It lies within the batch's bytes.
    Command(Range<usize>),
    Message(Box<Place>, Box<Transferred>),
}

/// Where a message lies in its frame.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    /// This is the id of the publisher or the subscription.
    pub(super) owner: u8,
    /// This is the publishing id of the message's entry, or the message's offset.
    pub(super) number: u64,
    /// The messages of a sub-entry have this, and share one publishing id.
    pub(super) packing: Option<Packing>,
    pub(super) begins_entry: bool,
    pub(super) filter_value: Option<Box<[u8]>>,
}
