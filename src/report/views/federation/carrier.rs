//! What the audit knows of one link, and of the publishes upstream.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::{Client, Id, Name, Nanos, Role, Stamp};
use crate::report::latencies::Latencies;

pub(super) struct Publish {
    pub(super) stamp: Stamp,
    pub(super) route: u64,
    pub(super) client: Arc<Client>,
    pub(super) channel: u16,
    /// The broker has answered it by then.
    pub(super) placed: Option<Nanos>,
    pub(super) queues: Option<Arc<crate::model::Routing>>,
}

/// One link: whoever consumes its upstream queue.
pub(super) struct Carrier {
    pub(super) role: Role,
    pub(super) queue: Name,
    pub(super) vhost: Option<Name>,
    pub(super) exchange: Option<Name>,
    /// Of the messages that it was given.
    pub(super) routes: BTreeSet<u64>,
    pub(super) spells: Vec<Spell>,
    /// Publishes that it was given, and whether it has finished with them.
    pub(super) taken: BTreeMap<Id, bool>,
    /// Publishes in order of arrival, by downstream queue.
    pub(super) arrivals: BTreeMap<Option<Name>, Vec<Id>>,
    pub(super) len: usize,
    /// Messages that cannot be tied to one publish.
    pub(super) unattributed: u64,
}

/// The time on one connection.
pub(super) struct Spell {
    pub(super) client: Arc<Client>,
    pub(super) began: Stamp,
    pub(super) last_active: Stamp,
    pub(super) messages: u64,
    pub(super) lag: Latencies,
}
