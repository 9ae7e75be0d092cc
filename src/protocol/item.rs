//! What the serial front of the pipeline hands to the parsers: connection events, frames, and
//! messages whose bodies are already hashed.

use std::net::SocketAddr;
use std::sync::Arc;

use crate::model::{Fault, Frame, Peer, Protocol, Stamp};
use crate::topology::Snapshot;
use crate::transport::tcp::{Gap, Slot};
use crate::transport::wrapping::Wrapping;

/// One thing that happens on a connection. `F` is a frame as it was cut from the stream, or later as it was decoded.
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
    /// A connection begins with this item.
    Opened(Box<Opening>),
    /// A connection that cannot be read has only this item, and [`Notice::Forgotten`] if its client may be at work.
    Unreadable(Box<Opening>, Obstacle),
    /// The capture has both directions after all.
    TwoWay,
    /// The connection leads to a proxy, and these are the two ends of the one from there to the broker. `None` takes
    /// that back. This notice has no stamp.
    Relayed(Option<Box<[SocketAddr; 2]>>),
    /// Bytes are missing. `hides_frames` is set unless they are known to lie within one message's content.
    Gap {
        from: Peer,
        gap: Gap,
        hides_frames: bool,
    },
    /// A frame is malformed. `hides_frames` is set if what it meant is lost.
    Malformed {
        from: Peer,
        reason: &'static str,
        hides_frames: bool,
    },
    Window {
        peer: Peer,
        closed: bool,
    },
    /// This peer has not acknowledged data since a packet. `None` ends that.
    Unreachable(Peer, Option<Box<Stamp>>),
    /// The connection has not come about. It may not have been announced.
    Failed(Box<Attempt>),
    Closed {
        by: Peer,
        reset: bool,
        /// See [`HangUp::unacknowledged`](crate::model::HangUp::unacknowledged).
        unacknowledged: Box<[Option<Stamp>; 2]>,
    },
    /// A connection ends with this item.
    Forgotten,
    /// Time has passed on a live source. It belongs to no connection.
    Tick,
}

#[derive(Clone, Debug)]
pub(crate) struct Opening {
    pub(crate) protocol: Protocol,
    /// The addresses are those in the packets, whatever a PROXY header says.
    pub(crate) client: SocketAddr,
    pub(crate) server: SocketAddr,
    pub(crate) tcp_stream: u64,
    pub(crate) joined_late: bool,
    /// The client's protocol header has been seen.
    pub(crate) client_greeted: bool,
    /// The capture has nothing from this peer so far.
    pub(crate) unheard: Option<Peer>,
    pub(crate) wrapping: Wrapping,
}

/// A client's try to connect, which got no further than its greeting.
#[derive(Debug)]
pub(crate) struct Attempt {
    pub(crate) opening: Opening,
    pub(crate) began: Stamp,
    /// This peer ended it, and why. There is no end while the SYN has no answer.
    pub(crate) end: Option<(Peer, Fault)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
    /// The client asks for this version of AMQP, which RabbitMQ refuses as well.
    Unsupported(&'static str),
    /// The connection speaks this protocol, by which messages come and go unseen.
    OtherProtocol(&'static str),
    /// The connection cannot be decrypted, for this reason.
    Encrypted(&'static str),
}

/// The items of one batch of packets.
#[derive(Debug)]
pub(crate) struct Items<F> {
    /// These came before the first packet.
    pub(super) snapshots: Vec<Arc<Snapshot>>,
    pub(crate) items: Vec<Item<F>>,
    /// Small frames are ranges of these bytes, which saves an allocation for each.
    pub(super) bytes: Vec<u8>,
}

impl<F> Default for Items<F> {
    fn default() -> Items<F> {
        Items { snapshots: Vec::new(), items: Vec::new(), bytes: Vec::new() }
    }
}
