//! What the audit knows of one link, and of the publishes upstream.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::{Client, Id, Name, Nanos, Role, Routing, Stamp};
use crate::report::latencies::Latencies;
use crate::report::rows::Row;

pub(super) struct Publish {
    pub(super) stamp: Stamp,
    pub(super) route: u64,
    pub(super) client: Arc<Client>,
    pub(super) channel: u16,
    /// The broker answered the publish after this long, so it was in its queues by then.
    pub(super) placed: Option<Nanos>,
    pub(super) routing: Option<Arc<Routing>>,
}

/// One federation link or shovel: whoever consumes its upstream queue.
pub(super) struct FederationLink {
    /// Some record of it passes the filters.
    pub(super) is_selected: bool,
    pub(super) role: Role,
    pub(super) queue: Name,
    pub(super) vhost: Option<Name>,
    pub(super) exchange: Option<Name>,
    /// The messages that the link was given came by these routes.
    pub(super) routes: BTreeSet<u64>,
    pub(super) connections: Vec<LinkConnection>,
    /// The link was given these publishes. The flag says whether it has finished with each.
    pub(super) taken: BTreeMap<Id, bool>,
    /// Each downstream queue has its publishes here, in order of arrival.
    pub(super) arrivals: BTreeMap<Option<Name>, Vec<Id>>,
    /// So many deliveries and arrivals have been noted, which the audit limits.
    pub(super) len: usize,
    /// So many messages cannot be tied to one publish.
    pub(super) unattributed: u64,
}

impl Row for FederationLink {
    fn records(&self) -> u64 {
        self.len as u64
    }
}

/// The time that a link spent on one connection.
pub(super) struct LinkConnection {
    pub(super) client: Arc<Client>,
    pub(super) began: Stamp,
    pub(super) last_active: Stamp,
    pub(super) messages: u64,
    pub(super) lag: Latencies,
}
