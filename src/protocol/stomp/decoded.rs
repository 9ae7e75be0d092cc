//! What the decoder hands to the session.

use twox_hash::XxHash3_64;

use crate::model::{Declaration, Message, Name, Outcome};
use crate::protocol::sasl::Login;

/// The hash of a name that is only ever compared: that of a receipt, a transaction, a subscription or a delivery.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key(u64);

impl Key {
    pub(super) fn of(name: &[u8]) -> Key {
        Key(XxHash3_64::oneshot(name))
    }
}

#[derive(Debug)]
pub(crate) enum Decoded {
    Send(Box<Sent>),
    Message(Box<Delivered>),
    Settle(Settlement),
    Receipt(Key),
    Control(Box<Control>),
}

#[derive(Debug)]
pub(crate) struct Sent {
    pub(super) message: Box<Message>,
    pub(super) receipt: Option<Key>,
    pub(super) transaction: Option<Key>,
    /// The broker declares the queue that the routing key names, with these arguments.
    pub(super) declares: Option<Vec<u8>>,
}

#[derive(Debug)]
pub(crate) struct Delivered {
    pub(super) message: Box<Message>,
    pub(super) subscription: Key,
    /// An ACK names the delivery so.
    pub(super) id: Key,
    /// It has the `ack` header of 1.2, so it waits for one.
    pub(super) asks_for_ack: bool,
    /// It answers a request that named a temporary queue, to which the broker subscribes by itself.
    pub(super) is_reply: bool,
}

/// ACK or NACK.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Settlement {
    pub(super) id: Key,
    pub(super) outcome: Outcome,
    pub(super) transaction: Option<Key>,
}

#[derive(Debug)]
pub(crate) enum Control {
    Connect {
        login: Login,
        host: Option<Name>,
        client_id: Option<Name>,
    },
    /// The heartbeat is how often the broker expects to hear from the client, in seconds.
    Connected {
        version: Name,
        server: Option<Name>,
        heartbeat: u64,
    },
    Subscribe(Subscribe),
    Unsubscribe {
        id: Name,
    },
    Begin(Key),
    Commit {
        transaction: Key,
        receipt: Option<Key>,
    },
    Abort(Key),
    Disconnect,
    Error(Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AckMode {
    Auto,
    /// An ACK or NACK also settles earlier deliveries.
    Client,
    Individual,
}

#[derive(Debug)]
pub(crate) struct Subscribe {
    /// In 1.0 the destination may stand for the id.
    pub(super) id: Name,
    pub(super) destination: Name,
    pub(super) mode: AckMode,
    pub(super) prefetch: Option<u64>,
    pub(super) receipt: Option<Key>,
    pub(super) queue_name: Option<Name>,
    /// RabbitMQ declares the queue so, where it declares one.
    pub(super) declaration: Declaration,
}

#[derive(Debug)]
pub(crate) struct Error {
    pub(super) summary: Name,
    /// This is the first line of the body.
    pub(super) detail: Name,
    pub(super) receipt: Option<Key>,
    /// The broker has ended this subscription.
    pub(super) subscription: Option<Name>,
}
