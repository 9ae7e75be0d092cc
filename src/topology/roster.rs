//! Names the connections and consumers that began before the capture.

use std::net::SocketAddr;

use serde_json::Value;

use super::json::{address, ends, name, whole};
use super::listed::ListedConsumer;
use crate::model::{Client, HashMap, MILLISECOND, Name, Nanos, SECOND, Timestamp};

/// How far the broker's clock may be from the capture's.
const CLOCK_TOLERANCE: Nanos = 2 * SECOND;

#[derive(Clone, Debug, Default)]
pub(crate) struct Roster {
    connections: HashMap<SocketAddr, Vec<ListedConnection>>,
    consumers: HashMap<SocketAddr, Vec<ListedConsumer>>,
    /// `rabbitmqctl` does not say whose these are, so only random tags are kept. One that is listed twice has `None`.
    consumers_by_tag: HashMap<Name, Option<ListedConsumer>>,
    nodes: HashMap<SocketAddr, Name>,
}

#[derive(Clone, Debug)]
struct ListedConnection {
    server: Option<SocketAddr>,
    connected_at: Option<Timestamp>,
    user: Option<Name>,
    vhost: Option<Name>,
    name: Option<Name>,
    library: Option<Name>,
    node: Option<Name>,
}

/// Says whether the broker made a tag up, or a client did from a UUID. Any other may be in use in many vhosts.
fn is_random(tag: &[u8]) -> bool {
    let hex_digits = |run: &[u8]| run.iter().filter(|byte| byte.is_ascii_hexdigit()).count();
    tag.starts_with(b"amq.ctag-")
        || tag.split(|&byte| !byte.is_ascii_hexdigit() && byte != b'-').any(|run| hex_digits(run) >= 32)
}

fn library(properties: &Value) -> Option<Name> {
    let product = properties["product"].as_str()?;
    let version = properties["version"].as_str().or(properties["product_version"].as_str());
    Some(version.map_or(product.into(), |version| format!("{product} {version}").into()))
}

impl Roster {
    pub(super) fn add_connections(&mut self, rows: &[&Value]) -> Result<(), String> {
        let mut usable = 0;
        for row in rows {
            let ends = ends(&row["name"]);
            let Some(peer) = address(row, "peer_host", "peer_port").or(ends.map(|ends| ends.0)) else { continue };
            let listed = ListedConnection {
                server: address(row, "host", "port").or(ends.map(|ends| ends.1)),
                connected_at: whole(&row["connected_at"]).map(|millis| Timestamp(millis.saturating_mul(MILLISECOND))),
                user: name(&row["user"]),
                vhost: name(&row["vhost"]),
                name: name(&row["user_provided_name"]).or(name(&row["client_properties"]["connection_name"])),
                library: library(&row["client_properties"]),
                node: name(&row["node"]),
            };
            self.nodes.extend(listed.server.zip(listed.node.clone()));
            self.connections.entry(peer).or_default().push(listed);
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

    pub(crate) fn consumer_by_tag(&self, tag: &[u8]) -> Option<ListedConsumer> {
        self.consumers_by_tag.get(tag)?.clone()
    }
}
