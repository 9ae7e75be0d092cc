//! Finds the realm of each connection: a vhost of one broker or cluster.

use std::net::SocketAddr;
use std::sync::Arc;

use super::queue::Queue;
use super::vhost::Vhost;
use crate::model::{Action, Client, Command, HashMap, Moment, Name};
use crate::topology::Definitions;

/// An index into [`Vhosts`]. A message stays in its realm unless federation or a shovel carries it.
pub(super) type VhostId = u32;

/// That of connections whose vhost is unknown. It may be any.
pub(super) const UNKNOWN_VHOST: VhostId = 0;

const RECENT_CONNECTIONS: usize = 4096;

pub(super) struct Vhosts {
    realms: Vec<Vhost>,
    by_vhost: HashMap<Name, Vec<VhostId>>,
    clusters: HashMap<SocketAddr, Name>,
    /// A connection stays in its realm.
    recent: Vec<(u64, VhostId)>,
    definitions: Arc<[Definitions]>,
    pub(super) entries: usize,
}

/// A default name is a node's own, and differs between the nodes of one cluster.
fn chosen(cluster: Option<&Name>) -> Option<&Name> {
    cluster.filter(|name| !name.contains(&b'@'))
}

impl Vhosts {
    pub(super) fn new(definitions: Arc<[Definitions]>) -> Vhosts {
        Vhosts {
            realms: vec![Vhost::default()],
            by_vhost: HashMap::default(),
            clusters: HashMap::default(),
            recent: vec![(0, UNKNOWN_VHOST); RECENT_CONNECTIONS],
            definitions,
            entries: 0,
        }
    }

    pub(super) fn of(&mut self, client: &Client) -> VhostId {
        let Some(vhost) = &client.vhost else { return UNKNOWN_VHOST };
        let place = client.connection as usize % RECENT_CONNECTIONS;
        if self.recent[place].0 != client.connection {
            self.recent[place] = (client.connection, self.find(client, vhost));
        }
        self.recent[place].1
    }

    fn find(&mut self, client: &Client, vhost: &Name) -> VhostId {
        let cluster = chosen(client.cluster.as_ref()).or_else(|| self.clusters.get(&client.server));
        for &id in self.by_vhost.get(vhost).into_iter().flatten() {
            let known = &mut self.realms[id as usize].cluster;
            if cluster.is_none_or(|cluster| known.get_or_insert_with(|| cluster.clone()) == cluster) {
                return id;
            }
        }
        let mut realm = Vhost::new(cluster.cloned());
        for definitions in self.definitions.iter() {
            if chosen(definitions.cluster.as_ref()).zip(cluster).is_none_or(|(theirs, ours)| theirs == ours) {
                realm.define(definitions, vhost);
            }
        }
        self.realms.push(realm);
        self.by_vhost.entry(vhost.clone()).or_default().push(self.realms.len() as VhostId - 1);
        self.realms.len() as VhostId - 1
    }

    pub(super) fn get(&mut self, id: VhostId) -> &mut Vhost {
        &mut self.realms[id as usize]
    }

    pub(super) fn find_queue(&self, id: VhostId, name: &Name) -> Option<&Queue> {
        self.realms[id as usize].queues.get(name)
    }

    /// Applies what a command changes about routing.
    pub(super) fn declare(&mut self, client: &Client, command: &Command, at: Moment) {
        if let (Action::ConnectionOpen, Some(cluster)) = (&command.action, chosen(client.cluster.as_ref())) {
            self.clusters.insert(client.server, cluster.clone());
        }
        if client.vhost.is_some() && !matches!(command.action, Action::ConnectionRefused(_)) {
            let id = self.of(client);
            let realm = &mut self.realms[id as usize];
            let before = realm.entries();
            realm.declare(client.connection, command, at);
            self.entries = (self.entries + realm.entries()).saturating_sub(before);
        }
    }

    /// Forgets every exchange, queue and binding.
    pub(super) fn clear(&mut self) {
        self.realms.iter_mut().for_each(Vhost::clear);
        self.entries = 0;
    }
}
