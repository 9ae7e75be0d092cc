//! The vocabulary of every stage: time, names, limits and the account of what went wrong.

mod globs;
mod health;
mod limits;
mod name;
mod newest;
mod prefetch;
mod recent;
pub(crate) mod text_file;
mod time;
mod topic;

pub(crate) use globs::Globs;
pub(crate) use health::{Health, Limit};
pub(crate) use limits::{Limits, byte_count, payload_size};
pub(crate) use name::{Name, printable, printable_path, printable_text, steers_terminals, text};
pub(crate) use newest::Newest;
pub(crate) use prefetch::{claim, prefetch, prefetch_start};
pub(crate) use recent::Recent;
pub(crate) use time::{Clock, MILLISECOND, Moment, Nanos, SECOND, Stamp, Timestamp, duration};
pub(crate) use topic::topic_matches;

pub(crate) type HashMap<K, V> = hashbrown::HashMap<K, V>;
pub(crate) type HashSet<K> = foldhash::HashSet<K>;

/// The connection name and the `app_id` under which this tool publishes.
pub(crate) const OWN_NAME: &str = "amqp-pcap";

/// Takes a line for standard error while the run goes on. It must not block.
pub(crate) type Warn = std::sync::Arc<dyn Fn(String) + Send + Sync>;

/// One of the two parties to an AMQP connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Peer {
    Client,
    Broker,
}

impl Peer {
    pub(crate) fn other(self) -> Peer {
        match self {
            Peer::Client => Peer::Broker,
            Peer::Broker => Peer::Client,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Peer::Client => "client",
            Peer::Broker => "broker",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    V08,
    V091,
    V10,
}

impl Protocol {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Protocol::V08 => "0-8",
            Protocol::V091 => "0-9-1",
            Protocol::V10 => "1.0",
        }
    }
}

/// Property tests run the same cases every time.
#[cfg(test)]
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(5672), failure_persistence: None, ..Config::default() }
}
