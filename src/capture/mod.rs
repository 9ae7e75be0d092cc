//! Sources of packets. Each gives batches, in the order in which they are to be analysed.

mod batch;
mod detached;
mod entry;
mod file;
#[cfg(feature = "live")]
mod live;
mod merge;
mod pcap;
mod pcapng;
mod pcapng_writer;
mod relay;
#[cfg(feature = "live")]
mod savefile;

pub(crate) use self::batch::{BATCH_BYTES, Batch, Packet, Source};
pub(crate) use self::file::{Input, OpenError};
#[cfg(feature = "live")]
pub(crate) use self::live::Interface;
#[cfg(feature = "live")]
pub(crate) use self::live::LiveError;
pub(crate) use self::merge::Files;
pub(crate) use self::pcapng_writer::PcapngWriter;
pub(crate) use self::relay::{Relay, Server};

pub(crate) use self::detached::Detached;
