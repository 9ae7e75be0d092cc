//! TCP reassembly. Each direction comes out once and in order, as bytes and gaps, and a cause
//! comes out before its effect even where the capture has them the other way round.

mod connection;
mod flight;
mod lookahead;
mod stream;
mod table;
mod translation;

use std::net::SocketAddr;

pub(crate) use self::lookahead::Reassembler;
use crate::model::Stamp;

/// One end of a TCP connection. `First` sent the first packet that was captured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    First,
    Second,
}

impl Side {
    pub(crate) const BOTH: [Side; 2] = [Side::First, Side::Second];

    pub(crate) fn other(self) -> Side {
        match self {
            Side::First => Side::Second,
            Side::Second => Side::First,
        }
    }
}

/// A slot names a connection while it is known, and is used again afterwards.
pub(crate) type Slot = usize;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Chunk<'a> {
    /// `pushed` is set if the sender had nothing more to write.
    Bytes {
        data: &'a [u8],
        pushed: bool,
    },
    Gap(Gap),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Gap {
    pub(crate) len: u64,
    pub(crate) cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// The packets are not in the capture.
    Lost,
    SnapLength,
    /// These bytes may have been on their way when the capture began.
    Joining,
    /// The bytes were captured, but they are not a frame or no key opens them.
    Unreadable,
    /// The capture or the connection ends inside a frame.
    Ended,
    /// The bytes were given up to stay within `--memory`.
    Limit,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Flow {
    /// The ends are indexed by [`Side`].
    pub(crate) ends: [SocketAddr; 2],
    /// The side that connected is known only if the handshake was captured.
    pub(crate) caller: Option<Side>,
    /// Connections are numbered from 0, as Wireshark's `tcp.stream` is.
    pub(crate) number: u64,
    /// The client's host has redirected it to a sidecar, which poses as the server.
    pub(crate) is_redirected: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Close {
    pub(crate) by: Side,
    pub(crate) reset: bool,
    /// The reset answers the SYN.
    pub(crate) is_refusal: bool,
    /// A reset has come before the acknowledgement of what each [`Side`] sent from this packet on.
    pub(crate) unacknowledged: [Option<Stamp>; 2],
}

/// Where in the capture a chunk was.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Arrival {
    pub(crate) stamp: Stamp,
    pub(crate) wire_len: u32,
}

#[derive(Debug)]
pub(crate) enum Event<'a> {
    Opened(Flow),
    /// Its addresses are translated on the way, and these are the ones at its two hosts.
    Translated {
        ends: [SocketAddr; 2],
        is_redirected: bool,
    },
    /// The second side has sent its first packet, so the capture has both directions.
    TwoWay,
    Data(Side, Chunk<'a>),
    /// This side has stopped reading, or reads again.
    Window {
        side: Side,
        closed: bool,
    },
    /// This side's data has been sent again and again since a packet, with no acknowledgement. `None` ends that.
    Unacknowledged(Side, Option<Box<Stamp>>),
    /// The SYN has been sent again and again since this packet, with no answer.
    Unanswered(Box<Stamp>),
    /// After a reset, data that was on its way can still follow.
    Closed(Box<Close>),
    /// No event of the connection follows this one.
    Forgotten,
}

/// Whether the listener wants more of a connection's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interest {
    Keep,
    Ignore,
}

pub(crate) trait Listener: FnMut(Slot, &Arrival, Event<'_>) -> Interest {}
impl<F: FnMut(Slot, &Arrival, Event<'_>) -> Interest> Listener for F {}
