//! Where a delivery came from, and where a publish went.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use super::{Assumptions, Client, Id, QueueFacts, Role};
use crate::model::{Name, Nanos};

#[derive(Clone, Debug)]
pub(crate) enum Link {
    Missing(Unlinked),
    /// Only this captured publish fits.
    Unique(Publisher),
    /// Several fit, and the queue's order picks this one.
    Order(Publisher),
    Ambiguous(Box<Candidates>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unlinked {
    NotCaptured,
    /// It may have been among the publishes that the index had no room for.
    MaybeForgotten,
    /// It may have come from a client whose traffic was not read.
    MaybeUnread,
    /// The delivery itself is not whole.
    Incomplete,
}

#[derive(Clone, Debug)]
pub(crate) struct Publisher {
    pub(crate) id: Id,
    pub(crate) client: Arc<Client>,
    /// From the publish to the delivery.
    pub(crate) latency: Nanos,
    pub(crate) assumes: Assumptions,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Candidates {
    /// The first [`Link::LISTED_CANDIDATES`].
    pub(crate) ids: Vec<Id>,
    /// There are more than those listed.
    pub(crate) more: bool,
    /// The message may also be one whose publish was not captured.
    pub(crate) or_uncaptured: bool,
    /// Set only where all candidates agree.
    pub(crate) user: Option<Name>,
    pub(crate) ip: Option<IpAddr>,
    pub(crate) assumes: Assumptions,
}

impl Link {
    pub(crate) const LISTED_CANDIDATES: usize = 16;

    pub(crate) fn publisher(&self) -> Option<&Publisher> {
        match self {
            Link::Unique(publisher) | Link::Order(publisher) => Some(publisher),
            _ => None,
        }
    }

    pub(crate) fn assumes(&self) -> Assumptions {
        match self {
            Link::Unique(publisher) | Link::Order(publisher) => publisher.assumes,
            Link::Ambiguous(candidates) => candidates.assumes,
            Link::Missing(_) => Assumptions::NONE,
        }
    }
}

impl Unlinked {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Unlinked::NotCaptured => "not-captured",
            Unlinked::MaybeForgotten => "maybe-forgotten",
            Unlinked::MaybeUnread => "maybe-unread",
            Unlinked::Incomplete => "incomplete",
        }
    }
}

/// The way of a message from one broker to another.
#[derive(Clone, Debug)]
pub(crate) struct Crossing {
    /// The first publish.
    pub(crate) origin: Link,
    pub(crate) hops: Vec<Hop>,
}

#[derive(Clone, Debug)]
pub(crate) struct Hop {
    pub(crate) role: Role,
    /// The link's connection, if that was captured.
    pub(crate) carrier: Option<Arc<Client>>,
    /// The record of the link taking the message, or publishing it again.
    pub(crate) record: Option<Id>,
    /// Where the link took it from.
    pub(crate) queue: Option<Name>,
}

/// The queues that a publish reached, by the bindings known at the time.
#[derive(Debug, Default)]
pub(crate) struct Routing {
    /// Sorted.
    pub(crate) queues: Vec<Name>,
    /// These are in the order of the queues. The first publish that goes this way fills them in.
    pub(crate) facts: OnceLock<Box<[QueueFacts]>>,
    /// Every exchange on the way is known, and none picks by a hash or has been seen to route otherwise.
    pub(crate) complete: bool,
    /// Of the exchange on the way whose bindings are least known.
    pub(crate) coverage: Coverage,
    /// It took an alternate exchange, unless a binding from before the capture matched.
    pub(crate) presumed: bool,
    /// An exchange on the way picks at random, or delays.
    pub(crate) erratic: bool,
    /// For a publish that reached no queue: the binding key most like its own.
    pub(crate) nearest: Option<Name>,
}

/// Where an exchange's bindings are known from, and so which of them may be missing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Coverage {
    /// Those from before the capture.
    #[default]
    Wire,
    /// Those of exclusive queues from before the capture.
    Export,
    Whole,
}

impl Routing {
    /// Gives its size in bytes. The names are shared with the model of the broker.
    pub(crate) fn weight(&self) -> usize {
        size_of::<Routing>() + self.queues.len() * (size_of::<Name>() + size_of::<QueueFacts>())
    }

    /// Only a whole list of bindings proves "none".
    pub(crate) fn known_queues(&self) -> Option<&[Name]> {
        (self.complete && !self.presumed && (self.coverage == Coverage::Whole || !self.queues.is_empty()))
            .then_some(&self.queues)
    }
}
