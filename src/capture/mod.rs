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
mod prefaced;
#[cfg(feature = "live")]
mod private;
mod relay;
#[cfg(feature = "live")]
mod savefile;
mod spool;

pub(crate) use self::batch::{BATCH_BYTES, Batch, Packet, Source};
pub(crate) use self::file::{Input, OpenError};
#[cfg(feature = "live")]
pub(crate) use self::live::Interface;
#[cfg(feature = "live")]
pub(crate) use self::live::LiveError;
pub(crate) use self::merge::Files;
pub(crate) use self::pcapng_writer::PcapngWriter;
pub(crate) use self::prefaced::prefaced;
pub(crate) use self::relay::{Relay, Server, Upstreams};
#[cfg(feature = "live")]
pub(crate) use self::savefile::{Savefile, Saving, is_pcapng};
pub(crate) use self::spool::Spool;

pub(crate) use self::detached::Detached;
pub(crate) use self::pcapng::SCRUBBED;
