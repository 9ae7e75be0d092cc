//! What a command does, with all of its arguments that code goes by.

use super::fault::{Fault, Stall};
use crate::model::name::Name;
use crate::model::protocol::{Peer, Protocol};
use crate::model::time::{Nanos, Stamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Category {
    Message,
    Connection,
    Command,
    Transaction,
    Problem,
}

impl Category {
    pub(crate) const ALL: [Category; 5] =
        [Category::Message, Category::Connection, Category::Command, Category::Transaction, Category::Problem];

    pub(crate) fn name(self) -> &'static str {
        ["message", "connection", "command", "transaction", "problem"][self as usize]
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Action {
    ConnectionOpen,
    ConnectionJoined,
    ConnectionClose(Close),
    ConnectionRefused(Close),
    UpdateSecret,
    Blocked {
        reason: Option<Name>,
    },
    Unblocked,
    Stalled(Stall),
    Resumed(Stall),
    ChannelOpen,
    ChannelClose(Close),
    ChannelFlow,
    AccessRequest,
    ExchangeDeclare(Declaration),
    ExchangeDelete,
    ExchangeBind(BindingArguments),
    ExchangeUnbind(BindingArguments),
    QueueDeclare(Declaration, Counts),
    QueueBind(BindingArguments),
    QueueUnbind(BindingArguments),
    QueuePurge(Counts),
    QueueDelete(Counts),
    Qos {
        prefetch: Option<u64>,
        is_global: bool,
    },
    Consume(Consume),
    Cancel {
        tag: Option<Name>,
        close: Close,
    },
    GetEmpty,
    Recover,
    ConfirmSelect,
    SenderAttach,
    SenderDetach(Close),
    Aborted,
    Management,
    StoreOffset,
    /// The broker refuses one request, and may keep the connection open.
    Refusal(Close),
    TxSelect,
    TxCommit,
    TxRollback,
    /// `hides_frames` is set unless the gap lies within one message's content, or at the end of the capture.
    Gap {
        from: Peer,
        hides_frames: bool,
    },
    Malformed,
    Encrypted {
        reason: &'static str,
        server_name: Option<Name>,
    },
    Unsupported {
        reason: &'static str,
    },
    Hint(Hint),
}

/// What only the linker needs to know. Its record has no id, and goes no further.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Hint {
    /// This peer's receive window has closed, or opened again.
    Window {
        peer: Peer,
        is_closed: bool,
    },
    /// Frames of this peer could not be read, and no other record says so.
    FramesLost {
        from: Peer,
    },
    /// A client may have requeued or rejected a delivery from before the capture.
    OldDeliveryGivenUp,
    /// A client that cannot be read has connected, or has gone.
    UnreadBegins,
    UnreadEnds,
}

/// The options of a queue or an exchange.
#[derive(Clone, Debug, Default)]
pub(crate) struct Declaration {
    /// A passive declaration only asks whether the queue or exchange exists.
    pub(crate) passive: bool,
    pub(crate) durable: bool,
    pub(crate) exclusive: bool,
    pub(crate) auto_delete: bool,
    pub(crate) exchange_type: Option<Name>,
    /// The arguments are kept as an encoded [`Table`](crate::model::Table).
    pub(crate) arguments: Name,
}

/// What the broker's answer says of a queue.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    pub(crate) messages: Option<u64>,
    pub(crate) consumers: Option<u64>,
}

#[derive(Clone, Debug)]
pub(crate) enum BindingArguments {
    /// The request gives the arguments, which are kept as an encoded [`Table`](crate::model::Table).
    Given(Name),
    /// The request names them only by a hash, so which binding it means is unknown.
    Hashed,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Consume {
    pub(crate) tag: Option<Name>,
    pub(crate) auto_ack: bool,
    /// The consumer is held to this limit, the lowest that applies. It is 0 if none does.
    pub(crate) prefetch: Option<u64>,
}

/// How a connection, a channel or a link ends.
#[derive(Clone, Debug)]
pub(crate) struct Close {
    pub(crate) by: Peer,
    pub(crate) error: Option<ErrorCode>,
    /// The peer's words are kept, unless it closes in good order.
    pub(crate) reason: Option<Name>,
    /// The close answers the declaration of a queue or an exchange.
    pub(crate) refuses_declaration: bool,
    /// The peer has ended the TCP connection without a word.
    pub(crate) hang_up: Option<HangUp>,
    /// The connection had this heartbeat timeout, in seconds.
    pub(crate) heartbeat: Option<u64>,
    pub(crate) unacked: u64,
    pub(crate) fault: Option<Box<Fault>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct HangUp {
    pub(crate) is_reset: bool,
    pub(crate) client_silence: Nanos,
    pub(crate) broker_silence: Nanos,
    /// A [`Stall`] had not ended, and explains the hang-up.
    pub(crate) was_stalled: bool,

    /// TCP has not acknowledged what each peer sent from this packet on. The client is first.
    pub(crate) unacknowledged: [Option<Stamp>; 2],
}

/// The errors that every protocol has a code for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ErrorCode {
    AccessRefused,
    NotFound,
    NotAllowed,
    /// The number only tells one such error from another.
    Other(u64),
}

impl Close {
    /// Makes a close in good order.
    pub(crate) fn by(by: Peer) -> Close {
        Close {
            by,
            error: None,
            reason: None,
            refuses_declaration: false,
            hang_up: None,
            heartbeat: None,
            unacked: 0,
            fault: None,
        }
    }
}

impl Action {
    /// Gives the name of its records' `event`, and their category unless there was trouble.
    fn event(&self) -> (&'static str, Category) {
        match self {
            Action::ConnectionOpen => ("connection.open", Category::Connection),
            Action::ConnectionJoined => ("connection.joined", Category::Connection),
            Action::ConnectionClose(_) => ("connection.close", Category::Connection),
            Action::UpdateSecret => ("connection.update-secret", Category::Connection),
            Action::ChannelOpen => ("channel.open", Category::Connection),
            Action::ChannelClose(_) => ("channel.close", Category::Connection),
            Action::ChannelFlow => ("channel.flow", Category::Command),
            Action::AccessRequest => ("access.request", Category::Command),
            Action::ExchangeDeclare(_) => ("exchange.declare", Category::Command),
            Action::ExchangeDelete => ("exchange.delete", Category::Command),
            Action::ExchangeBind(_) => ("exchange.bind", Category::Command),
            Action::ExchangeUnbind(_) => ("exchange.unbind", Category::Command),
            Action::QueueDeclare(..) => ("queue.declare", Category::Command),
            Action::QueueBind(_) => ("queue.bind", Category::Command),
            Action::QueueUnbind(_) => ("queue.unbind", Category::Command),
            Action::QueuePurge(_) => ("queue.purge", Category::Command),
            Action::QueueDelete(_) => ("queue.delete", Category::Command),
            Action::Qos { .. } => ("basic.qos", Category::Command),
            Action::Consume(_) => ("basic.consume", Category::Command),
            Action::Cancel { .. } => ("basic.cancel", Category::Command),
            Action::GetEmpty => ("basic.get-empty", Category::Command),
            Action::Recover => ("basic.recover", Category::Command),
            Action::ConfirmSelect => ("confirm.select", Category::Command),
            Action::SenderAttach => ("link.attach", Category::Command),
            Action::SenderDetach(_) => ("link.detach", Category::Command),
            Action::Aborted => ("transfer.aborted", Category::Command),
            Action::Management => ("management.request", Category::Command),
            Action::StoreOffset => ("offset.store", Category::Command),
            Action::Refusal(_) => ("request.refused", Category::Problem),
            Action::TxSelect => ("tx.select", Category::Transaction),
            Action::TxCommit => ("tx.commit", Category::Transaction),
            Action::TxRollback => ("tx.rollback", Category::Transaction),
            Action::ConnectionRefused(_) => ("connection.refused", Category::Problem),
            Action::Blocked { .. } => ("connection.blocked", Category::Problem),
            Action::Unblocked => ("connection.unblocked", Category::Problem),
            Action::Stalled(_) => ("connection.stalled", Category::Problem),
            Action::Resumed(_) => ("connection.resumed", Category::Problem),
            Action::Hint(_) => ("hint", Category::Command),
            Action::Gap { .. } => ("capture.gap", Category::Problem),
            Action::Malformed => ("capture.malformed", Category::Problem),
            Action::Encrypted { .. } => ("capture.encrypted", Category::Problem),
            Action::Unsupported { .. } => ("capture.unsupported", Category::Problem),
        }
    }

    pub(super) fn category(&self) -> Category {
        self.event().1
    }

    /// Says whether a binding may go with it. An exclusive or auto-delete queue goes with its user.
    pub(crate) fn may_unbind(&self) -> bool {
        use Action::{Cancel, ChannelClose, ConnectionClose, ExchangeDelete, ExchangeUnbind, QueueDelete, QueueUnbind};
        matches!(
            self,
            QueueUnbind(_)
                | ExchangeUnbind(_)
                | QueueDelete(_)
                | ExchangeDelete
                | Cancel { .. }
                | ChannelClose(_)
                | ConnectionClose(_)
        )
    }

    /// Gives its name in the protocol's own words.
    pub(crate) fn name_in(&self, protocol: Protocol) -> &'static str {
        let (usual, _) = self.event();
        match protocol {
            Protocol::V08 | Protocol::V091 => usual,
            // A session counts as a channel, and a link to a receiver as a consumer.
            Protocol::V10 => match self {
                Action::ChannelOpen => "session.begin",
                Action::ChannelClose(_) => "session.end",
                Action::Consume(_) => "link.attach",
                Action::Cancel { .. } => "link.detach",
                _ => usual,
            },
            Protocol::Mqtt | Protocol::Stomp | Protocol::Stream => match self {
                Action::Consume(_) => "subscription.open",
                Action::Cancel { .. } => "subscription.close",
                Action::TxSelect => "tx.begin",
                Action::SenderAttach => "publisher.declare",
                Action::SenderDetach(_) => "publisher.delete",
                Action::QueueDeclare(..) => "stream.create",
                Action::QueueDelete(_) => "stream.delete",
                Action::ExchangeDeclare(_) => "superstream.create",
                Action::ExchangeDelete => "superstream.delete",
                _ => usual,
            },
        }
    }
}
