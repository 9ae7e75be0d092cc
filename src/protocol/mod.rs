//! From the cleartext of connections to records. Each protocol has a folder, and [`table`] lists them.
//!
//! A batch passes three stages: [`Framing`] cuts it into frames, [`decode`] parses those, and [`Connections`]
//! follows what they mean.

mod admission;
mod allowance;
mod amqp091;
mod amqp10;
mod body;
mod connection;
mod connections;
mod converted;
mod decode;
mod decoding;
mod dialect;
mod framer;
mod framing;
mod gathering;
mod implied;
mod item;
mod mqtt;
mod passing;
mod probe;
mod sasl;
mod scrubbing;
mod session;
mod stalls;
mod stomp;
mod stream;
mod table;
mod vendor;

#[cfg(feature = "internals")]
pub(crate) use self::amqp10::fuzz as fuzz_amqp10;
pub(crate) use self::amqp091::client;
#[cfg(feature = "internals")]
pub(crate) use self::amqp091::fuzz as fuzz_amqp091;
pub(crate) use self::connections::{ConnectionOptions, Connections};
pub(crate) use self::decode::{DecodeOptions, DecodedBatch, decode};
pub(crate) use self::dialect::Bodies;
pub(crate) use self::framing::{Framing, FramingOptions};
pub(crate) use self::item::{Notice, What};
pub(crate) use self::scrubbing::{Policy, Pseudonyms, masked_urls};
pub(crate) use self::table::{RawBatch, dissect, scrub};
