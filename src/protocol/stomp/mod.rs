//! STOMP 1.0 to 1.2, with RabbitMQ's destinations.

mod decode;
mod decoded;
mod framer;
mod scrub;
mod session;
mod wire;

use self::decoded::Decoded;
use self::framer::Raw;
use self::wire::frame;
use super::decoding::Decoding;
use super::dialect::Dialect;
use super::probe::{Greeting, Probe};
use super::scrubbing::Scrubber;
use crate::model::{Message, Peer, Protocol};
use crate::topology::ListedConsumer;
use crate::transport::spool::Offset;
use crate::transport::tls;

pub(crate) struct Stomp;

impl Dialect for Stomp {
    type Raw = Raw;
    type Decoded = Decoded;
    type Framer = framer::Framer;
    type Session = session::Session;

    const USUAL_VERSION: Protocol = Protocol::Stomp;
    const IS_SYMMETRIC: bool = false;
    const HAS_MARKERS: bool = false;
    const PORTS: &[u16] = &[61613, 61614];

    fn greeting(start: &[u8]) -> Option<Greeting> {
        frame::greeting(start)
    }

    #[inline]
    fn probe(_: Protocol, bytes: &[u8]) -> Probe {
        frame::probe(bytes)
    }

    fn framers(_: Protocol) -> [framer::Framer; 2] {
        Default::default()
    }

    fn decode(_: Peer, raw: Raw, decoding: &mut Decoding<'_>) -> Option<Decoded> {
        decode::frame(&raw, decoding)
    }

    fn message(decoded: &Decoded) -> Option<&Message> {
        match decoded {
            Decoded::Send(sent) => Some(&sent.message),
            Decoded::Message(delivered) => Some(&delivered.message),
            _ => None,
        }
    }

    fn message_mut(decoded: &mut Decoded) -> Option<&mut Message> {
        match decoded {
            Decoded::Send(sent) => Some(&mut sent.message),
            Decoded::Message(delivered) => Some(&mut delivered.message),
            _ => None,
        }
    }

    fn scrub(_: Protocol, start: Offset, is_in_step: bool, scrubber: &mut Scrubber<'_, '_>) {
        scrub::scrub(start, is_in_step, scrubber);
    }

    fn session(tls: tls::Facts, consumers: Vec<ListedConsumer>) -> session::Session {
        session::Session::new(tls, consumers)
    }
}
