//! What the broker holds: exchanges, queues, bindings and policies, from the wire and from the broker's own lists.

mod bindings;
mod definitions;
mod exchange;
mod json;
mod listed;
mod lists;
mod matching;
mod periods;
mod policy;
mod queue;
mod queues;
mod redefining;
mod roster;
mod routing;
mod servers;
pub(crate) mod snapshot;
mod tenancies;
mod trie;
mod vhost;
mod vhosts;
mod walk;

pub(crate) use self::definitions::Definitions;
pub(crate) use self::listed::ListedQueue;
pub(crate) use self::listed::{ListedConsumer, socket_address};
pub(crate) use self::lists::{LARGEST_LIST, ListError, Lists, Topic};
pub(crate) use self::periods::Periods;
pub(crate) use self::queue::{Overflow, Queue};
pub(crate) use self::roster::{MOST_SNAPSHOTS, Roster};
pub(crate) use self::servers::Servers;
pub(crate) use self::snapshot::Snapshot;
pub(crate) use self::vhost::{UNKNOWN_VHOST, Vhost, VhostId};
pub(crate) use self::vhosts::Vhosts;
