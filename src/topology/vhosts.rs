//! Finds the vhost of each connection. Brokers with different cluster names have different vhosts.

use std::net::SocketAddr;
use std::sync::Arc;

use super::definitions::Definitions;
use super::vhost::{UNKNOWN_VHOST, Vhost, VhostId};
use crate::model::{Action, Client, Command, HashMap, Moment, Name};

const RECENT_CONNECTIONS: usize = 4096;

pub(crate) struct Vhosts {
    all: Vec<Vhost>,
    by_vhost: HashMap<Name, Vec<VhostId>>,
    clusters: HashMap<SocketAddr, Name>,
    /// A connection stays in its vhost.
    recent: Vec<(u64, VhostId)>,
    definitions: Arc<[Definitions]>,
    pub(crate) entries: usize,
}

/// A default name is a node's own, and differs between the nodes of one cluster.
fn chosen(cluster: Option<&Name>) -> Option<&Name> {
    cluster.filter(|name| !name.contains(&b'@'))
}

impl Vhosts {
    pub(crate) fn new(definitions: Arc<[Definitions]>) -> Vhosts {
        Vhosts {
            all: vec![Vhost::new(UNKNOWN_VHOST, None)],
            by_vhost: HashMap::default(),
            clusters: HashMap::default(),
            recent: vec![(0, UNKNOWN_VHOST); RECENT_CONNECTIONS],
            definitions,
            entries: 0,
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
        let cluster = chosen(client.cluster.as_ref()).or_else(|| self.clusters.get(&client.server));
        for &id in self.by_vhost.get(vhost).into_iter().flatten() {
            let known = &mut self.all[id as usize].cluster;
            if cluster.is_none_or(|cluster| known.get_or_insert_with(|| cluster.clone()) == cluster) {
                return id;
            }
        }
        let mut known = Vhost::new(self.all.len() as VhostId, cluster.cloned());
        for definitions in self.definitions.iter() {
            if chosen(definitions.cluster.as_ref()).zip(cluster).is_none_or(|(theirs, ours)| theirs == ours) {
                known.define(definitions, vhost);
            }
        }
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
        if let (Action::ConnectionOpen, Some(cluster)) = (&command.action, chosen(client.cluster.as_ref())) {
            self.clusters.insert(client.server, cluster.clone());
        }
        if client.vhost.is_some() && !matches!(command.action, Action::ConnectionRefused(_)) {
            let id = self.of(client);
            let known = &mut self.all[id as usize];
            let before = known.entries();
            known.declare(client.connection, command, at);
            deleted.append(&mut known.deleted);
            self.entries = (self.entries + known.entries()).saturating_sub(before);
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
