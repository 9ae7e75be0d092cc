//! MQTT 3.1, 3.1.1 and 5, with the exchange, keys and queues that RabbitMQ maps it onto.

mod decode;
mod decoded;
mod framer;
mod scrub;
mod session;
mod version;
mod wire;

use self::decoded::Decoded;
use self::framer::Raw;
use self::wire::fixed;
use super::decoding::Decoding;
use super::dialect::Dialect;
use super::probe::{Greeting, Probe};
use super::scrubbing::Scrubber;
use crate::model::{Message, Peer, Protocol};
use crate::topology::ListedConsumer;
use crate::transport::spool::Offset;
use crate::transport::tls;

pub(crate) struct Mqtt;

impl Dialect for Mqtt {
    type Raw = Raw;
    type Decoded = Decoded;
    type Framer = framer::Framer;
    type Session = session::Session;

    const USUAL_VERSION: Protocol = Protocol::Mqtt;
    const IS_SYMMETRIC: bool = true;
    const HAS_MARKERS: bool = false;
    const PORTS: &[u16] = &[1883, 8883];

    fn greeting(start: &[u8]) -> Option<Greeting> {
        fixed::greeting(start)
    }

    #[inline]
    fn probe(_: Protocol, bytes: &[u8]) -> Probe {
        wire::probe::probe(bytes)
    }

    fn framers(_: Protocol) -> [framer::Framer; 2] {
        let version = version::Shared::default();
        [version.clone(), version].map(framer::Framer::new)
    }

    fn decode(from: Peer, raw: Raw, decoding: &mut Decoding<'_>) -> Option<Decoded> {
        match raw {
            Raw::Control(version, bytes) => decode::control(version, &decoding.bytes[bytes], decoding),
            Raw::Publish(version, passed) => decode::publish(from, version, &passed, decoding),
        }
    }

    fn message(decoded: &Decoded) -> Option<&Message> {
        if let Decoded::Publish(publish) = decoded { Some(&publish.message) } else { None }
    }

    fn message_mut(decoded: &mut Decoded) -> Option<&mut Message> {
        match decoded {
            Decoded::Publish(publish) => Some(&mut publish.message),
            Decoded::Connect(connect) => connect.will.as_mut().map(|will| &mut *will.message),
            _ => None,
        }
    }

    fn scrub(_: Protocol, start: Offset, is_in_step: bool, scrubber: &mut Scrubber<'_, '_>) {
        scrub::scrub(start, is_in_step, scrubber);
    }

    fn session(tls: tls::Facts, _: Vec<ListedConsumer>) -> session::Session {
        session::Session::new(tls)
    }
}
