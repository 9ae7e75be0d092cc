//! AMQP 1.0, with RabbitMQ's addresses and management requests.

mod decode;
mod decoded;
mod framer;
mod raw;
mod scrub;
mod session;
mod wire;
mod wireshark;

pub(super) use self::decode::stored_message;
use self::decoded::Decoded;
pub(super) use self::framer::Sections;
use self::raw::Raw;
pub(super) use self::raw::Transferred;
pub(super) use self::scrub::scrub_sections;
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

pub(crate) struct Amqp10;

impl Dialect for Amqp10 {
    type Raw = Raw;
    type Decoded = Decoded;
    type Framer = framer::Framer;
    type Session = session::Session;

    const USUAL_VERSION: Protocol = Protocol::V10;
    const IS_SYMMETRIC: bool = true;
    const HAS_MARKERS: bool = true;
    const PORTS: &[u16] = &[AMQP_PORT, AMQPS_PORT];

    fn greeting(start: &[u8]) -> Option<Greeting> {
        frame::greeting(start)
    }

    fn probe(_: Protocol, bytes: &[u8]) -> Probe {
        frame::probe(bytes)
    }

    fn framers(_: Protocol) -> [framer::Framer; 2] {
        [(); 2].map(|()| framer::Framer::default())
    }

    #[inline(always)]
    fn decode(from: Peer, raw: Raw, decoding: &mut Decoding<'_>) -> Option<Decoded> {
        match raw {
            Raw::Performative { channel, payload } => {
                decode::performative(from, channel, &decoding.bytes[payload], decoding)
            }
            Raw::Transfer(transferred) => Some(Decoded::Transfer(decode::transfer(from, *transferred, decoding))),
        }
    }

    fn message(decoded: &Decoded) -> Option<&Message> {
        if let Decoded::Transfer(transfer) = decoded { Some(&transfer.message) } else { None }
    }

    fn message_mut(decoded: &mut Decoded) -> Option<&mut Message> {
        if let Decoded::Transfer(transfer) = decoded { Some(&mut transfer.message) } else { None }
    }

    fn session(tls: tls::Facts, _: Vec<ListedConsumer>) -> session::Session {
        session::Session::new(tls)
    }

    fn blank_secrets(frame: &mut Frame) {
        decode::blank_secrets(&mut frame.bytes);
    }

    fn scrub(_: Protocol, start: Offset, is_in_step: bool, scrubber: &mut Scrubber<'_, '_>) {
        scrub::scrub(start, is_in_step, scrubber);
    }

    fn dissect(frame: &Frame, bodies: Bodies, object: &mut Object<'_>) {
        wireshark::dissect(frame, bodies, object);
    }
}

/// Reads any bytes as the start of a frame, as an address and as a value, which it gives as JSON.
#[cfg(feature = "internals")]
pub(crate) fn fuzz(bytes: &[u8]) -> Option<String> {
    frame::probe(bytes);
    wire::address::node(bytes, true);
    serde_json::to_string(&wire::value::Item::parse(bytes)?.0).ok()
}
