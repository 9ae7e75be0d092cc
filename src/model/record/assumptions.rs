//! What a link takes for granted, because the capture cannot show it.

use std::fmt;
use std::ops::{BitOr, BitOrAssign};

/// A set of assumptions. A link can be wrong only if one of its assumptions is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Assumptions(u8);

/// The words for one assumption.
pub(crate) struct Assumption {
    pub(crate) name: &'static str,
    /// This completes "assume that".
    pub(crate) meaning: &'static str,
    /// This tells the user how to do without it.
    pub(crate) remedy: &'static str,
}

impl Assumptions {
    pub(crate) const NONE: Assumptions = Assumptions(0);
    pub(crate) const NO_BACKLOG: Assumptions = Assumptions(1);
    pub(crate) const NO_POLICY: Assumptions = Assumptions(1 << 1);
    pub(crate) const NO_UNSEEN_BINDING: Assumptions = Assumptions(1 << 2);
    pub(crate) const NO_LOST_PUBLISH: Assumptions = Assumptions(1 << 3);
    pub(crate) const NO_UNREAD_CLIENT: Assumptions = Assumptions(1 << 4);
    pub(crate) const NO_FORGOTTEN_PUBLISH: Assumptions = Assumptions(1 << 5);

    /// These are in the order of their bits.
    pub(crate) const ALL: [Assumption; 6] = [
        Assumption {
            name: "no-backlog",
            meaning: "no identical message was waiting from before the capture",
            remedy: "Capture until the queue has been empty, or give messages a message_id.",
        },
        Assumption {
            name: "no-policy",
            meaning: "no policy has dropped an identical message",
            remedy: "Give the broker's policies with --rabbitmqctl, --definitions or --management.",
        },
        Assumption {
            name: "no-unseen-binding",
            meaning: "no binding from before the capture has routed an identical message",
            remedy: "Give the broker's bindings with --rabbitmqctl, --definitions or --management.",
        },
        Assumption {
            name: "no-lost-publish",
            meaning: "no identical publish is in a gap of the capture",
            remedy: "Capture with a larger buffer (tcpdump -B) and whole packets (-s 0).",
        },
        Assumption {
            name: "no-unread-client",
            meaning: "no client whose traffic was not read has sent an identical message",
            remedy: "Give TLS keys with --tls-keys or --keylog, or give messages a message_id.",
        },
        Assumption {
            name: "no-forgotten-publish",
            meaning: "no identical publish has left the index",
            remedy: "Raise --memory.",
        },
    ];

    pub(crate) fn when(self, holds: bool) -> Assumptions {
        if holds { self } else { Assumptions::NONE }
    }

    pub(crate) fn without(self, others: Assumptions) -> Assumptions {
        Assumptions(self.0 & !others.0)
    }

    pub(crate) fn is_empty(self) -> bool {
        self == Assumptions::NONE
    }

    pub(crate) fn has_any(self, others: Assumptions) -> bool {
        self.0 & others.0 != 0
    }

    /// Gives the places of its members in [`Assumptions::ALL`].
    pub(crate) fn places(self) -> impl Iterator<Item = usize> + Clone {
        (0..Assumptions::ALL.len()).filter(move |place| self.0 & 1 << place != 0)
    }

    pub(crate) fn names(self) -> impl Iterator<Item = &'static str> + Clone {
        self.places().map(|place| Assumptions::ALL[place].name)
    }
}

/// Writes the names, with commas between them.
impl fmt::Display for Assumptions {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.names().collect::<Vec<_>>().join(", "))
    }
}

impl BitOr for Assumptions {
    type Output = Assumptions;

    fn bitor(self, other: Assumptions) -> Assumptions {
        Assumptions(self.0 | other.0)
    }
}

impl BitOrAssign for Assumptions {
    fn bitor_assign(&mut self, other: Assumptions) {
        self.0 |= other.0;
    }
}
