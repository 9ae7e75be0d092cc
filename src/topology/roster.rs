//! Names the connections and consumers that began before the capture.

use std::net::SocketAddr;
use std::sync::Arc;

use serde_json::Value;

use super::listed::{ListedConnection, ListedConsumer};
use super::snapshot::Snapshot;
use crate::model::{Client, HashMap, Name, Nanos, Recent, SECOND, Timestamp};

/// How far the broker's clock may be from the capture's.
const CLOCK_TOLERANCE: Nanos = 2 * SECOND;

/// Of the snapshots of one node that are past, this many are kept. The latest lacks a connection that has just closed.
const PAST_SNAPSHOTS: usize = 2;
/// No more snapshots than this are kept in all.
pub(crate) const MOST_SNAPSHOTS: usize = 64;
const REMEMBERED_ADDRESSES: usize = 1 << 17;

#[derive(Clone, Debug, Default)]
pub(crate) struct Roster {
    connections: HashMap<SocketAddr, Vec<ListedConnection>>,
    consumers: HashMap<SocketAddr, Vec<ListedConsumer>>,
    /// `rabbitmqctl` does not say whose these are, so only random tags are kept. One that is listed twice has `None`.
    consumers_by_tag: HashMap<Name, Option<ListedConsumer>>,
    nodes: HashMap<SocketAddr, Name>,
    snapshots: Vec<Arc<Snapshot>>,
    /// A connection from each of these addresses has been seen, the latest from this time on.
    seen: Option<Recent<SocketAddr, Timestamp>>,
    /// This many connections have their user from a snapshot that is older than the capture.
    pub(crate) presumed: u64,
}

/// Says whether the broker made a tag up, or a client did from a UUID. Any other may be in use in many vhosts.
fn is_random(tag: &[u8]) -> bool {
    let hex_digits = |run: &[u8]| run.iter().filter(|byte| byte.is_ascii_hexdigit()).count();
    tag.starts_with(b"amq.ctag-")
        || tag.split(|&byte| !byte.is_ascii_hexdigit() && byte != b'-').any(|run| hex_digits(run) >= 32)
}

impl Roster {
    pub(super) fn add_connections(&mut self, rows: &[&Value]) -> Result<(), String> {
        let mut usable = 0;
        for listed in rows.iter().filter_map(|row| ListedConnection::parse(row)) {
            self.nodes.extend(listed.server.zip(listed.node.clone()));
            self.connections.entry(listed.client).or_default().push(listed);
            usable += 1;
        }
        if usable == 0 && !rows.is_empty() {
            return Err("no entry has peer_host and peer_port; it should be what /api/connections gives".into());
        }
        Ok(())
    }

    /// Gives the number of consumers that are left out, as their tag may be anyone's.
    pub(super) fn add_consumers(&mut self, consumers: &[ListedConsumer]) -> u64 {
        let mut chosen_tags = 0;
        for listed in consumers {
            match listed.client {
                Some(client) => self.consumers.entry(client).or_default().push(listed.clone()),
                None if !is_random(&listed.tag) => chosen_tags += 1,
                None => {
                    let known = self.consumers_by_tag.entry(listed.tag.clone()).or_insert(Some(listed.clone()));
                    known.take_if(|known| known != listed);
                }
            }
        }
        chosen_tags
    }

    /// Fills in what the lists say of a connection first seen at `seen`, and gives its consumers.
    /// An entry serves once: a later connection from the same port is someone else.
    pub(crate) fn identify(&mut self, client: &mut Client, seen: Timestamp) -> Vec<ListedConsumer> {
        client.node = self.nodes.get(&client.server).cloned();
        if !self.snapshots.is_empty() {
            let seen_before = self.seen.get_or_insert_with(|| Recent::new(REMEMBERED_ADDRESSES));
            let is_reused = seen_before.get(&client.address).is_some_and(|earlier| *earlier != seen);
            seen_before.insert(client.address, seen);
            if client.joined_late
                && let Some(consumers) = self.identify_by_snapshot(client, is_reused)
            {
                return consumers;
            }
        }
        if !client.joined_late {
            // Whoever was listed before this connection began has given up the port.
            let is_later = |listed: &ListedConnection| {
                listed.connected_at.is_some_and(|at| at.0 > seen.0.saturating_add(CLOCK_TOLERANCE))
            };
            self.connections.get_mut(&client.address).into_iter().for_each(|listed| listed.retain(is_later));
            self.consumers.remove(&client.address);
            return Vec::new();
        }
        if let Some(listed) = self.connections.get_mut(&client.address) {
            let began_before = |listed: &ListedConnection| {
                listed.connected_at.is_none_or(|at| at.0 <= seen.0.saturating_add(CLOCK_TOLERANCE))
            };
            // Behind NAT the broker knows itself by another address, but then by none that the capture has.
            let is_here = |listed: &ListedConnection| listed.server == Some(client.server) || client.node.is_none();
            let fitting = listed.iter().enumerate().filter(|(_, listed)| began_before(listed) && is_here(listed));
            let Some((place, _)) = fitting.max_by_key(|(_, listed)| listed.connected_at) else { return Vec::new() };
            let ListedConnection { user, vhost, name, library, node, .. } = listed.swap_remove(place);
            (client.user, client.vhost, client.name, client.node) = (user, vhost, name, node);
            client.library = library;
        }
        let consumers = self.consumers.remove(&client.address).unwrap_or_default();
        if let Some(consumer) = consumers.first() {
            client.user = client.user.take().or(consumer.user.clone());
            client.vhost = client.vhost.take().or(consumer.vhost.clone());
        }
        consumers
    }

    pub(crate) fn add_snapshot(&mut self, snapshot: Arc<Snapshot>, now: Timestamp) {
        let listed = snapshot.connections.values().flatten();
        self.nodes.extend(listed.filter_map(|listed| listed.server.zip(listed.node.clone())));
        let is_past = |own: &Arc<Snapshot>| own.node == snapshot.node && own.ended < now;
        if self.snapshots.iter().filter(|own| is_past(own)).count() >= PAST_SNAPSHOTS
            && let Some(oldest) = self.snapshots.iter().position(is_past)
        {
            self.snapshots.remove(oldest);
        }
        if self.snapshots.len() == MOST_SNAPSHOTS {
            self.snapshots.remove(0);
        }
        self.snapshots.push(snapshot);
    }

    /// Gives the snapshots that list this client, each with its entry.
    fn entries<'a>(&'a self, client: &'a Client) -> impl Iterator<Item = (&'a Arc<Snapshot>, &'a ListedConnection)> {
        let fits = move |listed: &&ListedConnection| {
            let began_before =
                listed.connected_at.is_none_or(|at| at.0 <= client.first_seen.0.saturating_add(CLOCK_TOLERANCE));
            // Behind NAT or a proxy the broker knows itself by another address.
            let is_here = listed.server == Some(client.server)
                || listed.proxy.is_some()
                || !self.nodes.contains_key(&client.server);
            began_before && is_here
        };
        self.snapshots.iter().flat_map(move |snapshot| {
            let listed = snapshot.connections.get(&client.address).into_iter().flatten();
            listed.filter(fits).map(move |listed| (snapshot, listed))
        })
    }

    /// A connection that was open before and after the client was first seen is the client's. One that was listed only
    /// before may have left its port to another, and has if `is_reused`.
    fn identify_by_snapshot(&mut self, client: &mut Client, is_reused: bool) -> Option<Vec<ListedConsumer>> {
        let seen = client.first_seen;
        let entries = self.entries(client).filter(|(snapshot, _)| !is_reused || snapshot.ended >= seen);
        let (snapshot, listed) =
            entries.min_by_key(|(snapshot, _)| (snapshot.ended < seen, snapshot.distance(seen)))?;
        let is_presumed = !snapshot.is_in_capture && snapshot.ended < seen;
        let listed = listed.clone();
        // A consumer that was cancelled early is only in an early snapshot.
        let is_same = |own: &ListedConnection| own.connected_at == listed.connected_at;
        let nearest = self.entries(client).filter(|(_, own)| is_same(own)).min_by_key(|(own, _)| own.distance(seen));
        let consumers = nearest?.0.consumers_of(listed.client).to_vec();
        self.presumed += u64::from(is_presumed);
        if listed.proxy == Some(client.address) {
            client.proxy = listed.proxy;
            client.address = listed.client;
        }
        client.user = listed.user;
        client.vhost = listed.vhost;
        client.name = listed.name;
        client.library = listed.library;
        client.node = listed.node;
        Some(consumers)
    }

    /// Names a client that has no user, if a snapshot that has come since it was first seen lists it.
    pub(crate) fn identify_late(&mut self, client: &mut Client) {
        self.identify_by_snapshot(client, true);
    }

    /// Gives the broker's own name for the user of a login that is captured.
    pub(crate) fn user_of(&self, client: &Client) -> Option<Name> {
        let seen = client.first_seen;
        let distance = |listed: &ListedConnection| listed.connected_at.map_or(u64::MAX, |at| at.0.abs_diff(seen.0));
        let later = self.entries(client).filter(|(snapshot, _)| snapshot.ended >= seen).map(|(_, listed)| listed);
        later
            .min_by_key(|listed| distance(listed))
            .filter(|listed| distance(listed) <= CLOCK_TOLERANCE as u64)?
            .user
            .clone()
    }

    /// Looks for a consumer whose start is not captured.
    pub(crate) fn consumer(&self, client: &Client, channel: u16, tag: &[u8], now: Timestamp) -> Option<ListedConsumer> {
        let is_own = |snapshot: &Snapshot| snapshot.ended >= client.first_seen;
        let listed = self.entries(client).filter(|(snapshot, _)| is_own(snapshot)).filter_map(|(snapshot, listed)| {
            let found =
                snapshot.consumers_of(listed.client).iter().find(|own| own.channel == channel && *own.tag == *tag);
            Some((snapshot.distance(now), found?))
        });
        match listed.min_by_key(|(distance, _)| *distance) {
            Some((_, consumer)) => Some(consumer.clone()),
            None => self.consumers_by_tag.get(tag).filter(|_| client.joined_late)?.clone(),
        }
    }
}
