//! What the serial front of the pipeline hands to the parsers: connection events, frames, and
//! messages whose bodies are already hashed.

use std::net::SocketAddr;
use std::ops::Range;

use crate::amqp::Layout;
use crate::amqp::v10::frame::Transfer;
use crate::base::{Peer, Protocol, Stamp};
use crate::tcp::{Gap, Slot};
use crate::tls;

/// `F` is [`Raw`] before parsing, and the parsed form after it.
#[derive(Debug)]
pub(crate) struct Item<F> {
    pub(crate) slot: Slot,
    pub(crate) stamp: Stamp,
    pub(crate) what: What<F>,
}

#[derive(Debug)]
pub(crate) enum What<F> {
    Frame(Peer, F),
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
    Malformed {
        from: Peer,
        reason: &'static str,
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

/// What the layers between TCP and AMQP told.
#[derive(Clone, Debug, Default)]
pub(crate) struct Wrapping {
    /// The client that a PROXY protocol header named.
    pub(crate) proxied_client: Option<SocketAddr>,
    pub(crate) tls: tls::Facts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
    /// Names the protocol.
    Unsupported(&'static str),
    /// Says why it cannot be decrypted.
    Encrypted(&'static str),
}

#[derive(Debug)]
pub(crate) enum Raw {
    /// A 0-9-1 method without content, within the batch's bytes.
    Method {
        protocol: Protocol,
        channel: u16,
        payload: Range<usize>,
    },
    Content(Content),
    /// An AMQP 1.0 frame other than a transfer.
    Performative {
        channel: u16,
        payload: Range<usize>,
    },
    Transfer(Box<Transferred>),
    Heartbeat,
    /// Any frame once more, whole, for the frame-by-frame export.
    Copy {
        layout: Layout,
        bytes: Range<usize>,
        wire_len: u32,
    },
}

/// A 0-9-1 message: the payloads of its method and header frames, then the start of its body.
#[derive(Debug)]
pub(crate) struct Content {
    pub(crate) channel: u16,
    pub(crate) bytes: Vec<u8>,
    /// 0 where that frame was not captured.
    pub(crate) method_len: u32,
    pub(crate) header_len: u32,
    /// Of the whole body; `None` if some of the message was not captured.
    pub(crate) body_hash: Option<u128>,
}

/// A 1.0 message, from all of its transfer frames.
#[derive(Debug, Default)]
pub(crate) struct Transferred {
    pub(crate) channel: u16,
    pub(crate) transfer: Transfer,
    /// The sections other than the body, then the start of the body.
    pub(crate) bytes: Vec<u8>,
    pub(crate) body_start: usize,
    pub(crate) body_kind: BodyKind,
    /// `None` if the capture lacks the start of the body.
    pub(crate) body_size: Option<u64>,
    /// `None` if some of the message was not captured.
    pub(crate) body_hash: Option<u128>,
    /// It carries a token, so none of its body was kept.
    pub(crate) is_secret: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum BodyKind {
    /// What the data sections hold.
    #[default]
    Data,
    /// For these two, the sections as they are encoded.
    Value,
    Sequence,
}

#[derive(Debug, Default)]
pub(crate) struct Items {
    pub(crate) items: Vec<Item<Raw>>,
    pub(crate) bytes: Vec<u8>,
}

impl Items {
    pub(crate) fn store(&mut self, bytes: &[u8]) -> Range<usize> {
        self.bytes.extend_from_slice(bytes);
        self.bytes.len() - bytes.len()..self.bytes.len()
    }
}
