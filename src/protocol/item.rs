//! What the serial front of the pipeline hands to the parsers: connection events, frames, and
//! messages whose bodies are already hashed.

use std::net::SocketAddr;

use crate::model::{Frame, Peer, Protocol, Stamp};
use crate::transport::tcp::{Gap, Slot};
use crate::transport::wrapping::Wrapping;

/// `F` is a frame as it was cut from the stream, or later as it was decoded.
#[derive(Debug)]
pub(crate) struct Item<F> {
    pub(crate) slot: Slot,
    pub(crate) stamp: Stamp,
    pub(crate) what: What<F>,
}

#[derive(Debug)]
pub(crate) enum What<F> {
    Frame(Peer, F),
    /// The frame shows only that its sender is alive.
    Heartbeat(Peer),
    /// A frame comes once more, whole, for the frame-by-frame export.
    Copy(Box<Frame>),
    Notice(Notice),
}

#[derive(Debug)]
pub(crate) enum Notice {
    /// The first item of a connection.
    Opened(Box<Opening>),
    /// The only item of a connection that cannot be read.
    Unreadable(Box<Opening>, Obstacle),
    /// The capture has both directions after all.
    TwoWay,
    /// It leads to a proxy, and these are the two ends of the connection from there to the broker.
    /// `None` takes that back. It has no stamp.
    Relayed(Option<Box<[SocketAddr; 2]>>),
    /// `hides_frames` unless the bytes are known to lie within one message's content.
    Gap {
        from: Peer,
        gap: Gap,
        hides_frames: bool,
    },
    /// `hides_frames` is set if what the frame meant is lost.
    Malformed {
        from: Peer,
        reason: &'static str,
        hides_frames: bool,
    },
    Window {
        peer: Peer,
        closed: bool,
    },
    Closed {
        by: Peer,
        reset: bool,
    },
    /// The last item of a connection.
    Forgotten,
    /// Time has passed on a live source. It belongs to no connection.
    Tick,
}

#[derive(Clone, Debug)]
pub(crate) struct Opening {
    pub(crate) protocol: Protocol,
    /// As in the packets.
    pub(crate) client: SocketAddr,
    pub(crate) server: SocketAddr,
    pub(crate) tcp_stream: u64,
    pub(crate) joined_late: bool,
    /// Its protocol header has been seen.
    pub(crate) client_greeted: bool,
    /// The direction that the capture lacks, so far.
    pub(crate) unheard: Option<Peer>,
    pub(crate) wrapping: Wrapping,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
    /// Names the protocol.
    Unsupported(&'static str),
    /// Says why it cannot be decrypted.
    Encrypted(&'static str),
}

/// The items of one batch of packets.
#[derive(Debug)]
pub(crate) struct Items<F> {
    pub(crate) items: Vec<Item<F>>,
    /// Small frames are ranges of this, which saves an allocation for each.
    pub(super) bytes: Vec<u8>,
}

impl<F> Default for Items<F> {
    fn default() -> Items<F> {
        Items { items: Vec::new(), bytes: Vec::new() }
    }
}
