//! What a protocol's folder has to provide.

use super::decoding::Decoding;
use super::framer::Framer;
use super::probe::{Greeting, Probe};
use super::scrubbing::Scrubber;
use super::session::Session;
use crate::json::Object;
use crate::model::{Frame, Message, Peer, Protocol};
use crate::topology::ListedConsumer;
use crate::transport::spool::Offset;
use crate::transport::tls;

/// A protocol, or a family of versions that share their code. `protocol` is the version in hand.
pub(crate) trait Dialect {
    /// A frame or a whole message, as the framer cuts it from the stream.
    type Raw;
    /// A frame or a whole message once it is parsed. It holds no password or token.
    type Decoded;
    type Framer: Framer<Raw = Self::Raw>;
    type Session: Session<Decoded = Self::Decoded>;

    /// This version is looked for in a connection whose start was not captured.
    const USUAL_VERSION: Protocol;
    /// Both peers send the same kinds of frame, so only the ports can tell which is the client.
    const IS_SYMMETRIC: bool;

    /// Its frames have bytes that other data rarely has in their place. Without those, a frame that is not distinctive
    /// is believed only at the start of a segment.
    const HAS_MARKERS: bool;
    /// RabbitMQ has it on these ports, in the clear or in TLS. They are only ever a hint.
    const PORTS: &[u16];

    /// Reads the first bytes of one side. It gives `None` if they are not of this protocol.
    fn greeting(start: &[u8]) -> Option<Greeting>;

    /// Says whether a frame begins here. It is asked at every offset after a gap, and any doubt says no.
    fn probe(protocol: Protocol, bytes: &[u8]) -> Probe;

    /// Makes the framers for the two sides of a connection.
    fn framers(protocol: Protocol) -> [Self::Framer; 2];

    /// Parses a frame. This runs in parallel, so it can know nothing of earlier frames.
    fn decode(from: Peer, raw: Self::Raw, decoding: &mut Decoding<'_>) -> Option<Self::Decoded>;

    fn message(decoded: &Self::Decoded) -> Option<&Message>;

    fn message_mut(decoded: &mut Self::Decoded) -> Option<&mut Message>;

    /// Begins a session. `consumers` are those that the broker's lists give for a connection from before the capture.
    fn session(tls: tls::Facts, consumers: Vec<ListedConsumer>) -> Self::Session;

    /// Overwrites any password or token in a copied frame. A protocol whose framer copies none needs neither this nor
    /// `dissect`.
    fn blank_secrets(_frame: &mut Frame) {}

    /// Writes the scrubbed form of one side's stream from `start` on, which `is_in_step` if it is the first byte that
    /// was sent. What is not written stays zeros, so a protocol without a scrubber gives nothing away.
    fn scrub(_protocol: Protocol, _start: Offset, _is_in_step: bool, _scrubber: &mut Scrubber<'_, '_>) {}

    /// Writes the fields of a copied frame under tshark's names.
    fn dissect(_frame: &Frame, _bodies: Bodies, _object: &mut Object<'_>) {}
}

/// Whether a dissected frame shows the part of a message's body that it holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Bodies {
    Shown,
    LeftOut,
}
