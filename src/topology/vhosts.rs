//! Finds the vhost of each connection. Brokers with different cluster names have different vhosts.

use std::net::SocketAddr;
use std::sync::Arc;

use super::definitions::Definitions;
use super::queue::Queue;
use super::vhost::{UNKNOWN_VHOST, Vhost, VhostId};
use crate::model::{Action, Client, Command, HashMap, Limits, Moment, Name};

const RECENT_CONNECTIONS: usize = 4096;

pub(crate) struct Vhosts {
    all: Vec<Vhost>,
    by_vhost: HashMap<Name, Vec<VhostId>>,
    /// Each is also found by its host with the port 0, for the protocols in which a broker does not tell it.
    clusters: HashMap<SocketAddr, Name>,
    /// A connection stays in its vhost.
    recent: Vec<(u64, VhostId)>,
    definitions: Arc<[Definitions]>,
    limits: Limits,
    pub(crate) entries: usize,
    cached_bytes: usize,
    /// So often a connection's vhost was taken as unknown, as there was no room for another.
    pub(crate) left_out: u64,
}

/// A default name is a node's own, and differs between the nodes of one cluster.
fn chosen(cluster: Option<&Name>) -> Option<&Name> {
    cluster.filter(|name| !name.contains(&b'@'))
}

impl Vhosts {
    pub(crate) fn new(definitions: Arc<[Definitions]>, limits: Limits) -> Vhosts {
        Vhosts {
            all: vec![Vhost::new(UNKNOWN_VHOST, None)],
            by_vhost: HashMap::default(),
            clusters: HashMap::default(),
            recent: vec![(0, UNKNOWN_VHOST); RECENT_CONNECTIONS],
            definitions,
            limits,
            entries: 0,
            cached_bytes: 0,
            left_out: 0,
        }
    }

    pub(crate) fn of(&mut self, client: &Client) -> VhostId {
        let Some(vhost) = &client.vhost else { return UNKNOWN_VHOST };
        let place = client.connection as usize % RECENT_CONNECTIONS;
        if self.recent[place].0 != client.connection {
            self.recent[place] = (client.connection, self.find(client, vhost));
        }
        self.recent[place].1
    }

    fn find(&mut self, client: &Client, vhost: &Name) -> VhostId {
        let server =
            if client.protocol.drops_properties() { SocketAddr::new(client.server.ip(), 0) } else { client.server };
        let cluster = chosen(client.cluster.as_ref()).or_else(|| self.clusters.get(&server)).cloned();
        self.find_in(cluster.as_ref(), vhost)
    }

    /// Takes the definitions of one vhost from a snapshot that was made up to `ended`. Gives its id if there is room.
    pub(crate) fn redefine(
        &mut self,
        name: &Name,
        definitions: &Definitions,
        now: Moment,
        ended: Moment,
    ) -> Option<VhostId> {
        let id = self.named(name, definitions)?;
        let known = &mut self.all[id as usize];
        let before = known.entries();
        known.redefine(definitions, now, ended);
        // The snapshot has a limit of its own.
        known.counted_entries = (known.counted_entries + known.entries()).saturating_sub(before);
        Some(id)
    }

    /// Finds a vhost of the cluster that these definitions are from.
    pub(crate) fn named(&mut self, name: &Name, definitions: &Definitions) -> Option<VhostId> {
        Some(self.find_in(chosen(definitions.cluster.as_ref()), name)).filter(|&id| id != UNKNOWN_VHOST)
    }

    fn find_in(&mut self, cluster: Option<&Name>, vhost: &Name) -> VhostId {
        for &id in self.by_vhost.get(vhost).into_iter().flatten() {
            let known = &mut self.all[id as usize].cluster;
            if cluster.is_none_or(|cluster| known.get_or_insert_with(|| cluster.clone()) == cluster) {
                return id;
            }
        }
        if self.all.len() > self.limits.vhosts() {
            self.left_out += 1;
            return UNKNOWN_VHOST;
        }
        let mut known = Vhost::new(self.all.len() as VhostId, cluster.cloned());
        for definitions in self.definitions.iter() {
            if chosen(definitions.cluster.as_ref()).zip(cluster).is_none_or(|(theirs, ours)| theirs == ours) {
                known.define(definitions, vhost);
            }
        }
        known.counted_entries = known.entries();
        self.all.push(known);
        self.by_vhost.entry(vhost.clone()).or_default().push(self.all.len() as VhostId - 1);
        self.all.len() as VhostId - 1
    }

    pub(crate) fn get(&mut self, id: VhostId) -> &mut Vhost {
        &mut self.all[id as usize]
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Vhost> {
        self.all.iter_mut()
    }

    /// Applies what a command changes about routing. `deleted` gets the ids of the queues that go with it.
    pub(crate) fn declare(&mut self, client: &Client, command: &Command, at: Moment, deleted: &mut Vec<u32>) {
        if let (Action::ConnectionOpen, Some(cluster)) = (&command.action, chosen(client.cluster.as_ref()))
            && self.clusters.len() < self.limits.vhosts()
        {
            self.clusters.insert(client.server, cluster.clone());
            self.clusters.insert(SocketAddr::new(client.server.ip(), 0), cluster.clone());
        }
        let id = self.of(client);
        if id != UNKNOWN_VHOST && !matches!(command.action, Action::ConnectionRefused(_)) {
            let known = &mut self.all[id as usize];
            known.declare(client.connection, command, at);
            if client.joined_late
                && matches!(
                    command.action,
                    Action::Cancel { .. } | Action::ChannelClose(_) | Action::ConnectionClose(_)
                )
            {
                known.distrust_fleeting_queues();
            }
            deleted.append(&mut known.deleted);
        }
    }

    /// Brings the totals up to date with one vhost, and keeps the caches of all within their share.
    #[inline]
    pub(crate) fn recount(&mut self, id: VhostId) {
        let known = &mut self.all[id as usize];
        let entries = known.entries();
        self.entries = (self.entries + entries).saturating_sub(std::mem::replace(&mut known.counted_entries, entries));
        self.cached_bytes += std::mem::take(&mut known.router.newly_cached_bytes);
        if self.cached_bytes > self.limits.cached_route_bytes() {
            self.cached_bytes = 0;
            for vhost in &mut self.all {
                vhost.router.drop_caches();
            }
        }
    }

    /// Forgets the queues that are of no more use. See [`Vhost::sweep`].
    pub(crate) fn sweep(&mut self, is_read: impl Fn(VhostId, &Queue) -> bool) {
        for id in 0..self.all.len() as VhostId {
            self.all[id as usize].sweep(|queue| is_read(id, queue));
            self.recount(id);
        }
    }

    /// Forgets every exchange, queue and binding.
    pub(crate) fn clear(&mut self) {
        for vhost in &mut self.all {
            vhost.clear();
        }
        self.entries = 0;
    }
}
