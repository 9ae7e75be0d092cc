//! What has become of a message that was not seen to leave its queue.

use super::entry::Entry;
use crate::model::{Id, Name, Stamp};
use crate::report::party::Party;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Cause {
    Restart,
    Failover,
    NeverAcknowledged,
    DeadConnection,
    Purged,
    QueueDeleted,
    Expired,
    PushedOut,
    Unroutable,
}

impl Cause {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Cause::Restart => "restart",
            Cause::Failover => "federation-failover",
            Cause::NeverAcknowledged => "never-acknowledged",
            Cause::DeadConnection => "dead-connection",
            Cause::Purged => "purged",
            Cause::QueueDeleted => "queue-deleted",
            Cause::Expired => "expired",
            Cause::PushedOut => "pushed-out",
            Cause::Unroutable => "unroutable",
        }
    }
}

#[derive(Clone)]
pub(crate) struct Loss {
    pub(crate) cause: Cause,
    pub(crate) is_certain: bool,
    /// This packet shows the loss, and the words say how.
    pub(crate) stamp: Stamp,
    pub(crate) evidence: &'static str,
    /// This client has purged or deleted the queue, or was to get the message.
    pub(in crate::report) by: Option<Party>,
    /// The queue was meant to go with its consumer.
    pub(crate) is_by_design: bool,
}

#[derive(Clone)]
pub(crate) enum Fate {
    /// Nothing shows that it has left the queue.
    Waiting,
    Lost(Loss),
    /// It has expired or was pushed out, in a queue that has a dead-letter exchange.
    DeadLettered(Cause),
    /// It has left the queue or may have, and the capture does not show how.
    Unknown,
}

/// A lost message, and the queue that has lost it.
pub(crate) struct Lost {
    pub(crate) id: Id,
    pub(crate) entry: Entry,
    pub(crate) queue: Option<Name>,
    pub(crate) loss: Loss,
}

impl Loss {
    pub(super) fn new(cause: Cause, is_certain: bool, stamp: Stamp, evidence: &'static str) -> Loss {
        Loss { cause, is_certain, stamp, evidence, by: None, is_by_design: false }
    }
}
