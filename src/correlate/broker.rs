//! All that the linker knows of the broker.

use super::contents::AllContents;
use super::crossings::Crossings;
use super::index::Index;
use super::publish::Stop;
use super::undecided::Undecided;
use super::unseen::Unseen;
use crate::model::{HashMap, Id, Nanos};
use crate::topology::Vhosts;

pub(super) struct Broker {
    pub(super) index: Index,
    pub(super) vhosts: Vhosts,
    pub(super) contents: AllContents,
    /// The contents may grow by this many bytes, for long queues and streams.
    pub(super) room: usize,
    pub(super) unseen: Unseen,
    pub(super) crossings: Crossings,
    /// These are the deliveries whose outcome is still to come, by their ids.
    pub(super) undecided: HashMap<Id, Undecided>,
    pub(super) most_undecided: usize,
    /// For each connection, these are its channels with the queues that they consume from.
    pub(super) consumed: HashMap<u64, Vec<(u16, Stop)>>,
    /// The clocks of two files may be this far apart.
    pub(super) blur: Nanos,
}
