//! The wire formats, as pure functions from bytes to borrowed values. Nothing here keeps state.

pub(crate) mod rabbitmq;
pub(crate) mod sasl;
pub(crate) mod v091;
pub(crate) mod v10;

use crate::base::{Peer, Protocol};

/// What the eight bytes that open a connection ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Greeting {
    Speaks(Protocol),
    Unsupported(&'static str),
}

pub(crate) const GREETING_LEN: usize = 8;

pub(crate) fn greeting(bytes: &[u8]) -> Option<Greeting> {
    Some(match bytes.strip_prefix(b"AMQP")?.first_chunk()? {
        // RabbitMQ serves 0-9 as 0-9-1.
        [0, 0, 9, 1] | [1, 1, 0, 9] => Greeting::Speaks(Protocol::V091),
        // The second form looks like 0-9-1, but old Qpid clients sent it for 0-8.
        [1, 1, 8, 0] | [1, 1, 9, 1] => Greeting::Speaks(Protocol::V08),
        [0 | 3, 1, 0, 0] => Greeting::Speaks(Protocol::V10),
        [2, 1, 0, 0] => Greeting::Unsupported("AMQP 1.0 that negotiates its own TLS"),
        [1, 1, 0, 10] => Greeting::Unsupported("AMQP 0-10"),
        _ => Greeting::Unsupported("an unknown version of AMQP"),
    })
}

/// Whether a frame can begin at the start of some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Probe {
    No,
    /// Nothing speaks against it, but its end is not there yet.
    Partial {
        distinctive: bool,
    },
    /// `distinctive` if other data would hardly look like it; `sender` if only one peer sends it.
    Frame {
        len: usize,
        distinctive: bool,
        sender: Option<Peer>,
    },
}

/// How the bytes of a copied frame are to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    /// They are the payload of a frame of this kind, on this channel.
    V091(v091::frame::Kind, u16),
    /// They are a protocol header or a frame, whose message may be left out.
    V10 { begins_message: bool },
}
