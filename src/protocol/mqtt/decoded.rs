//! What the decoder hands to the session.

use super::wire::fixed::Version;
use crate::model::{Message, Name};
use crate::protocol::sasl::Login;

#[derive(Debug)]
pub(crate) enum Decoded {
    Publish(Publish),
    /// PUBACK or PUBREC. Only a failure has words.
    Answer {
        id: u16,
        code: u8,
        is_received: bool,
        words: Option<Name>,
    },
    Connect(Box<Connect>),
    ConnAck(Box<ConnAck>),
    Request(Box<Request>),
    /// SUBACK or UNSUBACK.
    Codes {
        id: u16,
        codes: Name,
    },
    Disconnect {
        code: u8,
        words: Name,
        session_expiry: Option<u32>,
    },
    Other,
}

#[derive(Debug)]
pub(crate) struct Publish {
    pub(super) message: Box<Message>,
    pub(super) qos: u8,
    pub(super) id: Option<u16>,
    pub(super) alias: Option<u16>,
}

#[derive(Debug)]
pub(crate) struct Connect {
    pub(super) level: u8,
    pub(super) version: Version,
    pub(super) is_clean: bool,
    pub(super) keep_alive: u16,
    pub(super) session_expiry: Option<u32>,
    pub(super) client_id: Name,
    /// Any broker reads the user name so.
    pub(super) login: Login,
    /// RabbitMQ reads one with a colon as this vhost and this login.
    pub(super) split_login: Option<(Name, Login)>,
    pub(super) will: Option<Will>,
}

#[derive(Debug)]
pub(crate) struct Will {
    pub(super) message: Box<Message>,
    /// The broker waits for so many seconds before it publishes the will.
    pub(super) delay: u32,
}

#[derive(Debug)]
pub(crate) struct ConnAck {
    pub(super) is_resumed: bool,
    pub(super) code: u8,
    pub(super) words: Name,
    /// In version 5, RabbitMQ says that it has neither QoS 2 nor shared subscriptions.
    pub(super) is_like_rabbitmq: Option<bool>,
    pub(super) client_id: Option<Name>,
    pub(super) keep_alive: Option<u32>,
    pub(super) session_expiry: Option<u32>,
}

/// SUBSCRIBE or UNSUBSCRIBE.
#[derive(Debug)]
pub(crate) struct Request {
    pub(super) id: u16,
    /// Only the filters of a SUBSCRIBE have options.
    pub(super) filters: Vec<(Name, Option<u8>)>,
}
