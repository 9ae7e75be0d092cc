//! The table of protocols. The rest of the program reaches a protocol's folder only through what is made here.
//!
//! Every match is made from the table and has no catch-all arm, so a [`Protocol`] without a line does not compile.

use super::decoding::Decoding;
use super::dialect::Dialect;
use super::framer::{Framer as _, Origin, OutOfStep, Output};
use super::item::Items;
use super::probe::{Greeting, Probe};
use super::scrubbing::{Policy, Scrubber};
use super::session::{ConnectionState, Session as _};
use super::{amqp10, amqp091, mqtt, stomp, stream};
use crate::json::Object;
use crate::model::{Close, Fields, Frame, Message, Peer, Protocol};
use crate::outcome::Recorder;
use crate::protocol::Bodies;
use crate::topology::ListedConsumer;
use crate::transport::spool::{Editor, Offset};
use crate::transport::tcp::Gap;
use crate::transport::tls;

pub(crate) type RawBatch = Items<Raw>;

/// Makes an enum for each type of a [`Dialect`], and passes each call on to the dialect in hand.
macro_rules! protocols {
    ($($name:ident: $versions:pat => $dialect:ty,)*) => {
        /// These versions are looked for in a connection whose start was not captured.
        pub(super) const USUAL_VERSIONS: &[Protocol] = &[$(<$dialect>::USUAL_VERSION),*];

        pub(super) fn greeting(start: &[u8]) -> Option<Greeting> {
            None$(.or_else(|| <$dialect>::greeting(start)))*
        }

        pub(super) fn probe(protocol: Protocol, bytes: &[u8]) -> Probe {
            match protocol {
                $($versions => <$dialect>::probe(protocol, bytes),)*
            }
        }

        pub(super) fn is_symmetric(protocol: Protocol) -> bool {
            match protocol {
                $($versions => <$dialect>::IS_SYMMETRIC,)*
            }
        }

        pub(super) fn has_markers(protocol: Protocol) -> bool {
            match protocol {
                $($versions => <$dialect>::HAS_MARKERS,)*
            }
        }

        pub(super) fn ports(protocol: Protocol) -> &'static [u16] {
            match protocol {
                $($versions => <$dialect>::PORTS,)*
            }
        }

        pub(super) fn blank_secrets(frame: &mut Frame) {
            match frame.protocol {
                $($versions => <$dialect>::blank_secrets(frame),)*
            }
        }

        /// Scrubs one side's stream, and gives the number of bytes that were understood. See [`Dialect::scrub`].
        pub(crate) fn scrub(
            protocol: Protocol,
            editor: Editor<'_>,
            start: Offset,
            is_in_step: bool,
            policy: &mut Policy<'_>,
        ) -> std::io::Result<u64> {
            let mut scrubber = Scrubber { editor, policy, scrub_sections: amqp10::scrub_sections };
            match protocol {
                $($versions => <$dialect>::scrub(protocol, start, is_in_step, &mut scrubber),)*
            }
            scrubber.editor.finish()
        }

        pub(crate) fn dissect(frame: &Frame, bodies: Bodies, object: &mut Object<'_>) {
            match frame.protocol {
                $($versions => <$dialect>::dissect(frame, bodies, object),)*
            }
        }

        #[derive(Debug)]
        pub(crate) enum Raw {
            $($name(<$dialect as Dialect>::Raw),)*
        }

        $(impl From<<$dialect as Dialect>::Raw> for Raw {
            fn from(raw: <$dialect as Dialect>::Raw) -> Raw {
                Raw::$name(raw)
            }
        })*

        impl Raw {
            #[inline(always)]
            pub(super) fn decode(self, from: Peer, decoding: &mut Decoding<'_>) -> Option<Decoded> {
                match self {
                    $(Raw::$name(raw) => <$dialect>::decode(from, raw, decoding).map(Decoded::$name),)*
                }
            }
        }

        #[derive(Debug)]
        pub(crate) enum Decoded {
            $($name(<$dialect as Dialect>::Decoded),)*
        }

        impl Decoded {
            #[inline(always)]
            pub(crate) fn message(&self) -> Option<&Message> {
                match self {
                    $(Decoded::$name(decoded) => <$dialect>::message(decoded),)*
                }
            }

            #[inline(always)]
            pub(super) fn message_mut(&mut self) -> Option<&mut Message> {
                match self {
                    $(Decoded::$name(decoded) => <$dialect>::message_mut(decoded),)*
                }
            }
        }

        pub(super) enum Framer {
            $($name(<$dialect as Dialect>::Framer),)*
        }

        impl Framer {
            pub(super) fn pair(protocol: Protocol) -> [Framer; 2] {
                match protocol {
                    $($versions => <$dialect>::framers(protocol).map(Framer::$name),)*
                }
            }

            #[inline(always)]
            pub(super) fn feed(
                &mut self,
                data: &[u8],
                origin: Origin<'_>,
                batch: &mut RawBatch,
            ) -> Result<(), OutOfStep> {
                match self {
                    $(Framer::$name(framer) => framer.feed(data, &mut Output { origin, batch }),)*
                }
            }

            pub(super) fn gap(&mut self, gap: Gap, origin: Origin<'_>, batch: &mut RawBatch) -> bool {
                match self {
                    $(Framer::$name(framer) => framer.gap(gap, &mut Output { origin, batch }),)*
                }
            }

            pub(super) fn abandon(&mut self, origin: Origin<'_>, batch: &mut RawBatch) {
                match self {
                    $(Framer::$name(framer) => framer.abandon(&mut Output { origin, batch }),)*
                }
            }

            pub(super) fn due_after(&self, gap: u64) -> u64 {
                match self {
                    $(Framer::$name(framer) => framer.due_after(gap),)*
                }
            }

            pub(super) fn resume(&mut self) {
                match self {
                    $(Framer::$name(framer) => framer.resume(),)*
                }
            }

            pub(super) fn shortfall(&self) -> usize {
                match self {
                    $(Framer::$name(framer) => framer.shortfall(),)*
                }
            }

            #[inline(always)]
            pub(super) fn buffered_bytes(&self) -> usize {
                match self {
                    $(Framer::$name(framer) => framer.buffered_bytes(),)*
                }
            }
        }

        pub(super) enum Session {
            $($name(Box<<$dialect as Dialect>::Session>),)*
        }

        impl Session {
            pub(super) fn new(protocol: Protocol, tls: tls::Facts, consumers: Vec<ListedConsumer>) -> Session {
                match protocol {
                    $($versions => Session::$name(Box::new(<$dialect>::session(tls, consumers))),)*
                }
            }

            #[inline(always)]
            pub(super) fn handle(
                &mut self,
                from: Peer,
                decoded: Decoded,
                state: &mut ConnectionState,
                recorder: &mut Recorder<'_>,
            ) {
                match decoded {
                    $(Decoded::$name(decoded) => {
                        debug_assert!(matches!(self, Session::$name(_)), "a connection keeps its protocol");
                        if let Session::$name(session) = self {
                            session.handle(from, decoded, state, recorder);
                        }
                    })*
                }
            }

            pub(super) fn hang_up(
                &mut self,
                close: Close,
                fields: Fields,
                state: &ConnectionState,
                recorder: &mut Recorder<'_>,
            ) {
                match self {
                    $(Session::$name(session) => session.hang_up(close, fields, state, recorder),)*
                }
            }

            pub(super) fn lose_frames(&mut self, from: Peer, recorder: &mut Recorder<'_>) {
                match self {
                    $(Session::$name(session) => session.lose_frames(from, recorder),)*
                }
            }

            pub(super) fn hear_both(&mut self, recorder: &mut Recorder<'_>) {
                match self {
                    $(Session::$name(session) => session.hear_both(recorder),)*
                }
            }

            pub(super) fn wake(&mut self, channel: u16, recorder: &mut Recorder<'_>) {
                match self {
                    $(Session::$name(session) => session.wake(channel, recorder),)*
                }
            }

            pub(super) fn finish(&mut self, state: &ConnectionState, recorder: &mut Recorder<'_>) {
                match self {
                    $(Session::$name(session) => session.finish(state, recorder),)*
                }
            }

            pub(super) fn weight(&self) -> usize {
                match self {
                    $(Session::$name(session) => session.weight(),)*
                }
            }

            pub(super) fn shed(&mut self, state: &ConnectionState, recorder: &mut Recorder<'_>) {
                match self {
                    $(Session::$name(session) => session.shed(state, recorder),)*
                }
            }

            pub(super) fn was_used(&self) -> bool {
                match self {
                    $(Session::$name(session) => session.was_used(),)*
                }
            }
        }
    };
}

protocols! {
    Amqp091: Protocol::V08 | Protocol::V091 => amqp091::Amqp091,
    Amqp10: Protocol::V10 => amqp10::Amqp10,
    Mqtt: Protocol::Mqtt => mqtt::Mqtt,
    Stomp: Protocol::Stomp => stomp::Stomp,
    Stream: Protocol::Stream => stream::Stream,
}
