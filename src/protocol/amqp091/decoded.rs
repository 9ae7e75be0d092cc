//! What the decoder hands to the session.

use super::wire::method::Settlement;
use super::wire::spec::Method;
use crate::model::{Action, Close, Counts, ErrorCode, Fields, Message, Name, Names, Peer};
use crate::protocol::sasl::Login;

#[derive(Debug)]
pub(crate) enum Decoded {
    Message(Box<Message>),
    Settle { channel: u16, settlement: Settlement },
    Method(Box<MethodFrame>),
}

/// A method without content. It has the user in place of any secret.
#[derive(Debug)]
pub(crate) struct MethodFrame {
    pub(crate) channel: u16,
    pub(crate) method: Method,
    pub(crate) meaning: Meaning,
    /// All of the arguments are kept here for printing.
    pub(crate) fields: Fields,
}

/// The arguments that the session acts on.
#[derive(Debug)]
pub(crate) enum Meaning {
    Start {
        cluster: Option<Name>,
        product: Option<Name>,
    },
    StartOk(Offer),
    Tune(Tune),
    TuneOk(Tune),
    Open {
        vhost: Option<Name>,
    },
    OpenOk,
    /// The method closes the connection or the channel that it is sent on.
    Close(CloseReason),
    CloseOk,
    /// The method concerns the whole connection, and makes a record by itself.
    Announcement(Action),
    Request(Request),
    Answer(Answer),
    Other,
}

/// The limits that the broker offers, or that the client chooses. 0 means no limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tune {
    pub(crate) channel_max: Option<u64>,
    pub(crate) frame_max: Option<u64>,
    pub(crate) heartbeat: Option<u64>,
}

/// What a client says of itself when it logs in.
#[derive(Debug)]
pub(crate) struct Offer {
    pub(crate) mechanism: Option<Name>,
    pub(crate) login: Login,
    pub(crate) connection_name: Option<Name>,
    pub(crate) library: Option<Name>,
}

#[derive(Debug)]
pub(crate) struct CloseReason {
    pub(crate) code: Option<u64>,
    pub(crate) text: Option<Name>,
    /// The peer closes because of this method.
    pub(crate) method: Option<Method>,
}

#[derive(Debug)]
pub(crate) struct Request {
    pub(crate) action: Action,
    pub(crate) names: Names,
    pub(crate) nowait: bool,
    /// The request is a get whose message will need no ack.
    pub(crate) no_ack: bool,
}

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) request: Method,
    /// This action stands in for the request if that was not captured.
    pub(crate) action: Action,
    pub(crate) queue: Option<Name>,
    pub(crate) consumer_tag: Option<Name>,
    pub(crate) counts: Counts,
}

impl CloseReason {
    /// Returns the error, if there is one. Some clients say 0 where the specification has 200 for "no error".
    pub(crate) fn error(&self) -> Option<ErrorCode> {
        match self.code? {
            0 | 200 => None,
            403 => Some(ErrorCode::AccessRefused),
            404 => Some(ErrorCode::NotFound),
            530 => Some(ErrorCode::NotAllowed),
            other => Some(ErrorCode::Other(other)),
        }
    }

    pub(crate) fn close(&self, by: Peer) -> Close {
        let error = self.error();
        let refuses_declaration = matches!(self.method, Some(Method::QueueDeclare | Method::ExchangeDeclare));
        Close { error, reason: error.and(self.text.clone()), refuses_declaration, ..Close::by(by) }
    }
}
