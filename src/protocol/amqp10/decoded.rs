//! What the decoder hands to the session.

use super::wire::frame;
use super::wire::spec::Composite;
use crate::model::{Fields, Message, Name};

#[derive(Debug)]
pub(crate) enum Decoded {
    Transfer(Box<Transfer>),
    Disposition(Box<Disposition>),
    Performative(Box<Performative>),
    /// Credit changes nothing that a record says.
    Flow,
}

#[derive(Debug)]
pub(crate) struct Transfer {
    pub(crate) frame: frame::Transfer,
    pub(crate) message: Box<Message>,
    pub(crate) control: Option<Control>,
}

/// What a message means if it is addressed to the broker itself.
#[derive(Debug)]
pub(crate) enum Control {
    Declare,
    Discharge {
        transaction: Name,
        fail: bool,
    },
    /// The entries of a map, as a table: perhaps a request to RabbitMQ's management node, or its reply.
    Map(Name),
}

/// With the user in place of any secret.
#[derive(Debug)]
pub(crate) struct Performative {
    pub(crate) channel: u16,
    pub(crate) kind: Composite,
    pub(crate) fields: Fields,
}

#[derive(Debug)]
pub(crate) struct Disposition {
    pub(crate) channel: u16,
    /// Otherwise it is about the sender's own transfers.
    pub(crate) by_receiver: bool,
    pub(crate) first: u32,
    pub(crate) last: u32,
    pub(crate) settled: bool,
    pub(crate) state: Option<Composite>,
    /// It is modified, and not to be delivered on this link again.
    pub(crate) is_undeliverable: bool,
    /// The one that it is part of.
    pub(crate) transaction: Option<Name>,
    pub(crate) reason: Option<Name>,
}
