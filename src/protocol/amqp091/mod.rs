//! AMQP 0-9-1 with RabbitMQ's extensions, and the 0-8 that it grew from.

pub(crate) mod client;
mod decode;
mod decoded;
mod framer;
mod raw;
mod scrub;
mod session;
mod wire;
mod wireshark;

use self::decoded::Decoded;
use self::raw::Raw;
use self::wire::frame;
use super::decoding::Decoding;
use super::dialect::Dialect;
use super::probe::{Greeting, Probe};
use super::scrubbing::Scrubber;
use crate::json::Object;
use crate::model::rabbitmq::{AMQP_PORT, AMQPS_PORT};
use crate::model::{Frame, Message, Peer, Protocol};
use crate::protocol::Bodies;
use crate::topology::ListedConsumer;
use crate::transport::spool::Offset;
use crate::transport::tls;

pub(crate) struct Amqp091;

impl Dialect for Amqp091 {
    type Raw = Raw;
    type Decoded = Decoded;
    type Framer = framer::Framer;
    type Session = session::Session;

    const USUAL_VERSION: Protocol = Protocol::V091;
    const IS_SYMMETRIC: bool = false;
    const HAS_MARKERS: bool = true;
    const PORTS: &[u16] = &[AMQP_PORT, AMQPS_PORT];

    fn greeting(start: &[u8]) -> Option<Greeting> {
        frame::greeting(start)
    }

    fn probe(protocol: Protocol, bytes: &[u8]) -> Probe {
        frame::probe(bytes, protocol)
    }

    fn framers(protocol: Protocol) -> [framer::Framer; 2] {
        [(); 2].map(|()| framer::Framer::new(protocol))
    }

    #[inline(always)]
    fn decode(from: Peer, raw: Raw, decoding: &mut Decoding<'_>) -> Option<Decoded> {
        match raw {
            Raw::Method { protocol, channel, payload } => {
                decode::method(from, protocol, channel, &decoding.bytes[payload], decoding)
            }
            Raw::Content(content) => decode::message(from, content, decoding).map(Decoded::Message),
        }
    }

    fn message(decoded: &Decoded) -> Option<&Message> {
        if let Decoded::Message(message) = decoded { Some(message) } else { None }
    }

    fn message_mut(decoded: &mut Decoded) -> Option<&mut Message> {
        if let Decoded::Message(message) = decoded { Some(message) } else { None }
    }

    fn session(tls: tls::Facts, consumers: Vec<ListedConsumer>) -> session::Session {
        session::Session::new(tls, consumers)
    }

    fn blank_secrets(frame: &mut Frame) {
        decode::blank_secrets(&mut frame.bytes);
    }

    fn scrub(protocol: Protocol, start: Offset, is_in_step: bool, scrubber: &mut Scrubber<'_, '_>) {
        scrub::scrub(protocol, start, is_in_step, scrubber);
    }

    fn dissect(frame: &Frame, bodies: Bodies, object: &mut Object<'_>) {
        wireshark::dissect(frame, bodies, object);
    }
}

/// Reads any bytes as the start of a frame, and as a login.
#[cfg(feature = "internals")]
pub(crate) fn fuzz(bytes: &[u8]) {
    frame::probe(bytes, Protocol::V091);
    frame::probe(bytes, Protocol::V08);
    for mechanism in [&b"PLAIN"[..], b"AMQPLAIN"] {
        super::sasl::login(mechanism, bytes, &["sub".into()]);
    }
}
