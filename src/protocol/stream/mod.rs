//! RabbitMQ's stream protocol. Its messages are encoded as those of AMQP 1.0.

mod decode;
mod decoded;
mod framer;
mod raw;
mod session;
mod wire;

use self::decoded::Decoded;
use self::raw::Raw;
use super::decoding::Decoding;
use super::dialect::Dialect;
use super::probe::{Greeting, Probe};
use crate::model::{Message, Peer, Protocol};
use crate::topology::ListedConsumer;
use crate::transport::tls;

pub(crate) struct Stream;

impl Dialect for Stream {
    type Raw = Raw;
    type Decoded = Decoded;
    type Framer = framer::Framer;
    type Session = session::Session;

    const USUAL_VERSION: Protocol = Protocol::Stream;
    const IS_SYMMETRIC: bool = false;
    const HAS_MARKERS: bool = true;
    const PORTS: &[u16] = &[5552, 5551];

    fn greeting(start: &[u8]) -> Option<Greeting> {
        wire::frame::greeting(start)
    }

    #[inline]
    fn probe(_: Protocol, bytes: &[u8]) -> Probe {
        wire::probe::probe(bytes)
    }

    fn framers(_: Protocol) -> [framer::Framer; 2] {
        Default::default()
    }

    fn decode(from: Peer, raw: Raw, decoding: &mut Decoding<'_>) -> Option<Decoded> {
        match raw {
            Raw::Command(bytes) => decode::command(&decoding.bytes[bytes], decoding),
            Raw::Message(place, encoded) => Some(decode::message(from, *place, *encoded, decoding)),
        }
    }

    fn message(decoded: &Decoded) -> Option<&Message> {
        if let Decoded::Message { message, .. } = decoded { Some(message) } else { None }
    }

    fn message_mut(decoded: &mut Decoded) -> Option<&mut Message> {
        if let Decoded::Message { message, .. } = decoded { Some(message) } else { None }
    }

    fn session(tls: tls::Facts, _: Vec<ListedConsumer>) -> session::Session {
        session::Session::new(tls)
    }
}
