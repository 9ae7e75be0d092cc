//! What the first bytes of a connection, or any bytes in the middle of one, can show of its protocol.

use crate::model::{Peer, Protocol};

/// No protocol needs more bytes than this to be recognised by its greeting.
pub(super) const LONGEST_GREETING: usize = 20;

/// What a protocol makes of the first bytes that one side sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Greeting {
    /// The bytes may yet become its greeting.
    Unfinished,
    /// The bytes are its greeting. The first `skip` of them are not for the framer.
    Speaks { protocol: Protocol, skip: usize },
    /// The bytes ask for a version that cannot be read, which is named here.
    Unsupported(&'static str),
}

/// Whether a frame can begin at the start of some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Probe {
    No,
    /// Nothing speaks against a frame, but its end is not there yet.
    Partial {
        distinctive: bool,
    },
    /// A whole frame is there. It is `distinctive` if other data would hardly look like it, and has a `sender` if only
    /// one peer sends it.
    Frame {
        len: usize,
        distinctive: bool,
        sender: Option<Peer>,
    },
}
