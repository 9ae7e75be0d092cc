//! What the decoder hands to the session.

use super::wire::method::Settlement;
use super::wire::spec::Method;
use crate::model::{Fields, Message};

#[derive(Debug)]
pub(crate) enum Decoded {
    Message(Box<Message>),
    Settle { channel: u16, settlement: Settlement },
    Method(Box<Request>),
}

/// A method, with the user in place of any secret.
#[derive(Debug)]
pub(crate) struct Request {
    pub(crate) channel: u16,
    pub(crate) method: Method,
    pub(crate) fields: Fields,
}
