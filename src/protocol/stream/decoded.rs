//! What the decoder hands to the session.

use super::wire::command::Start;
use crate::model::{Message, Name};
use crate::protocol::sasl::Login;

#[derive(Debug)]
pub(crate) enum Decoded {
    /// The message's channel is its publisher or its subscription. `number` is its publishing id or its offset.
    Message {
        message: Box<Message>,
        number: u64,
        begins_entry: bool,
    },
    /// Each publishing id has its code.
    Answers {
        publisher: u8,
        answers: Box<[(u64, u16)]>,
    },
    Command(Box<Command>),
    Other,
}

#[derive(Debug)]
pub(crate) enum Command {
    Introduce(Software),
    Request(u32, Request),
    Response(Response),
    StoreOffset {
        reference: Name,
        stream: Name,
        offset: u64,
    },
    /// The broker has ended all publishers and subscriptions of this stream.
    Unavailable {
        code: u16,
        stream: Name,
    },
    Tune {
        frame_max: u32,
        heartbeat: u32,
    },
    Close {
        code: u16,
        reason: Name,
    },
}

/// What a peer says of itself.
#[derive(Debug)]
pub(crate) struct Software {
    pub(super) product: Option<Name>,
    pub(super) connection_name: Option<Name>,
    pub(super) cluster: Option<Name>,
}

/// It has the user in place of any secret.
#[derive(Debug)]
pub(crate) enum Request {
    Authenticate {
        mechanism: Name,
        login: Login,
    },
    Open {
        vhost: Name,
    },
    DeclarePublisher {
        publisher: u8,
        reference: Name,
        stream: Name,
    },
    QuerySequence {
        reference: Name,
        stream: Name,
    },
    DeletePublisher {
        publisher: u8,
    },
    Subscribe(Subscribe),
    Unsubscribe {
        subscription: u8,
    },
    Create {
        stream: Name,
    },
    Delete {
        stream: Name,
    },
    /// Each partition has its binding key.
    CreateSuperStream {
        name: Name,
        partitions: Vec<(Name, Name)>,
    },
    DeleteSuperStream {
        name: Name,
    },
}

impl Request {
    pub(super) fn weight(&self) -> usize {
        let names = match self {
            Request::Authenticate { mechanism: name, .. }
            | Request::Open { vhost: name }
            | Request::Create { stream: name }
            | Request::Delete { stream: name }
            | Request::DeleteSuperStream { name } => name.len(),
            Request::DeclarePublisher { reference, stream, .. } | Request::QuerySequence { reference, stream } => {
                reference.len() + stream.len()
            }
            Request::Subscribe(own) => own.stream.len(),
            Request::CreateSuperStream { partitions, .. } => {
                partitions.iter().map(|(stream, key)| 64 + stream.len() + key.len()).sum()
            }
            Request::DeletePublisher { .. } | Request::Unsubscribe { .. } => 0,
        };
        2 * size_of::<Request>() + names
    }
}

#[derive(Debug)]
pub(crate) struct Subscribe {
    pub(super) subscription: u8,
    pub(super) stream: Name,
    pub(super) start: Start,
    pub(super) name: Option<Name>,
    /// It may skip messages: it has a filter, or takes turns with other consumers.
    pub(super) is_selective: bool,
}

#[derive(Debug)]
pub(crate) struct Response {
    pub(super) key: u16,
    pub(super) correlation: u32,
    pub(super) code: u16,
    /// The answer to a query has a number.
    pub(super) number: Option<u64>,
}
