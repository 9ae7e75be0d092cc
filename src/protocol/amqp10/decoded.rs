//! What the decoder hands to the session.

use super::wire::frame;
use super::wire::spec::Composite;
use crate::model::{Close, ErrorCode, Fields, Message, Name, Peer};
use crate::protocol::sasl::Login;

#[derive(Debug)]
pub(crate) enum Decoded {
    Transfer(Box<Transfer>),
    Disposition(Box<Disposition>),
    Performative {
        channel: u16,
        performative: Box<Performative>,
    },
    /// The frame, such as a flow, changes nothing that a record says.
    Other,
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
    /// The body is a map, given here as a table. It may be a request to RabbitMQ's management node, or its reply.
    Map(Name),
}

/// A frame other than a transfer or a disposition. It has the user in place of any secret.
#[derive(Debug)]
pub(crate) enum Performative {
    /// A response after a challenge names no mechanism, and is read as one of `PLAIN`.
    SaslOffer {
        mechanism: Option<Name>,
        login: Login,
    },
    SaslOutcome {
        code: Option<u64>,
    },
    Open(Open),
    Begin {
        remote_channel: Option<u16>,
    },
    Attach(Attach),
    Detach {
        handle: Option<u32>,
        error: Option<Error>,
    },
    End(Option<Error>),
    Close(Option<Error>),
}

#[derive(Debug)]
pub(crate) struct Open {
    pub(crate) container_id: Option<Name>,
    pub(crate) hostname: Option<Name>,
    pub(crate) frame_max: Option<u64>,
    pub(crate) idle_millis: Option<u64>,
    /// The peer names its software so, with the version.
    pub(crate) product: Option<Name>,
    pub(crate) is_rabbitmq: bool,
    pub(crate) connection_name: Option<Name>,
    pub(crate) cluster: Option<Name>,
    pub(crate) node: Option<Name>,
}

#[derive(Debug)]
pub(crate) struct Attach {
    pub(crate) name: Option<Name>,
    pub(crate) handle: Option<u32>,
    pub(crate) receives: bool,
    pub(crate) presettled: bool,
    pub(crate) is_coordinator: bool,
    pub(crate) source: Option<Terminus>,
    pub(crate) target: Option<Terminus>,
}

#[derive(Debug)]
pub(crate) struct Terminus {
    pub(crate) address: Option<Name>,
}

#[derive(Debug)]
pub(crate) struct Error {
    pub(crate) condition: Name,
    /// The text has the condition, and after a colon any description.
    pub(crate) text: Option<Name>,
}

impl Error {
    fn code(&self) -> ErrorCode {
        match &*self.condition {
            b"amqp:unauthorized-access" => ErrorCode::AccessRefused,
            b"amqp:not-found" => ErrorCode::NotFound,
            b"amqp:not-allowed" => ErrorCode::NotAllowed,
            other => ErrorCode::Other(twox_hash::XxHash3_64::oneshot(other)),
        }
    }
}

/// Gives the end of a connection, a session or a link, and its keys for printing.
pub(crate) fn close_of(by: Peer, error: Option<Error>) -> (Close, Fields) {
    let fields = Fields::default().with("by", by.name());
    let Some(error) = error else { return (Close::by(by), fields) };
    let close = Close { error: Some(error.code()), reason: error.text.clone(), ..Close::by(by) };
    (close, fields.with("condition", error.condition).with("reply_text", error.text))
}

#[derive(Debug)]
pub(crate) struct Disposition {
    pub(crate) channel: u16,
    /// The receiver settles the other peer's transfers. Otherwise, the sender speaks of its own.
    pub(crate) by_receiver: bool,
    pub(crate) first: u32,
    pub(crate) last: u32,
    pub(crate) settled: bool,
    pub(crate) state: Option<Composite>,
    /// The state is `modified`, and the message is not to be delivered on this link again.
    pub(crate) is_undeliverable: bool,
    /// The disposition is part of this transaction.
    pub(crate) transaction: Option<Name>,
    pub(crate) reason: Option<Name>,
}
