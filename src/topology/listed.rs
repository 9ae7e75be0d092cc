//! Connections, consumers and queues, as the broker has listed them.

use std::net::SocketAddr;

use serde_json::Value;

use super::json::{address, count, ends, name, whole};
use crate::model::{MILLISECOND, Name, Timestamp};

#[derive(Clone, Debug)]
pub(super) struct ListedConnection {
    pub(super) client: SocketAddr,
    /// The broker's socket leads to this proxy, which has named the client in a PROXY header.
    pub(super) proxy: Option<SocketAddr>,
    pub(super) server: Option<SocketAddr>,
    pub(super) connected_at: Option<Timestamp>,
    pub(super) user: Option<Name>,
    pub(super) vhost: Option<Name>,
    pub(super) name: Option<Name>,
    pub(super) library: Option<Name>,
    pub(super) node: Option<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ListedConsumer {
    /// `rabbitmqctl list_consumers` does not say whose a consumer is. Then it has no client, and its channel is 0.
    pub(crate) client: Option<SocketAddr>,
    pub(crate) channel: u16,
    pub(crate) user: Option<Name>,
    pub(crate) vhost: Option<Name>,
    pub(crate) tag: Name,
    pub(crate) queue: Name,
    pub(crate) auto_ack: Option<bool>,
    /// The consumer is held to this limit. It is 0 if there is none.
    pub(crate) prefetch: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ListedQueue {
    pub(crate) vhost: Option<Name>,
    pub(crate) name: Name,
    /// This many messages were ready for delivery. Those that were `unacked` are not among them.
    pub(crate) depth: Option<u64>,
    pub(crate) unacked: Option<u64>,
    pub(crate) consumers: Option<u64>,
    /// The queue itself gave these counts when it was asked. The management API's are some seconds old.
    pub(crate) is_exact: bool,
    pub(crate) listed_at: Option<Timestamp>,
}

/// Gives the client's address from the entry of a connection, or of a consumer's channel.
pub(crate) fn socket_address(row: &Value) -> Option<SocketAddr> {
    let by_name = || ends(&row["name"]).filter(|_| row["number"].is_null()).or(ends(&row["connection_name"]));
    address(row, "peer_host", "peer_port").or_else(|| Some(by_name()?.0))
}

fn library(properties: &Value) -> Option<Name> {
    let product = properties["product"].as_str()?;
    let version = properties["version"].as_str().or(properties["product_version"].as_str());
    Some(version.map_or(product.into(), |version| format!("{product} {version}").into()))
}

impl ListedConnection {
    pub(super) fn parse(row: &Value) -> Option<ListedConnection> {
        let client = socket_address(row)?;
        Some(ListedConnection {
            client,
            proxy: address(row, "socket_peer_host", "socket_peer_port").filter(|socket| *socket != client),
            server: address(row, "host", "port").or(ends(&row["name"]).map(|ends| ends.1)),
            connected_at: whole(&row["connected_at"]).map(|millis| Timestamp(millis.saturating_mul(MILLISECOND))),
            user: name(&row["user"]),
            vhost: name(&row["vhost"]),
            name: name(&row["user_provided_name"]).or(name(&row["client_properties"]["connection_name"])),
            library: library(&row["client_properties"]),
            node: name(&row["node"]),
        })
    }
}

impl ListedConsumer {
    pub(super) fn parse(row: &Value) -> Option<ListedConsumer> {
        let details = &row["channel_details"];
        let channel = whole(&details["number"]).and_then(|number| number.try_into().ok());
        let limits = [&row["prefetch_count"], &details["global_prefetch_count"]].map(count);
        Some(ListedConsumer {
            client: socket_address(details).filter(|_| channel.is_some()),
            channel: channel.unwrap_or(0),
            user: name(&details["user"]),
            vhost: name(&row["queue"]["vhost"]),
            tag: name(&row["consumer_tag"])?,
            queue: name(&row["queue"]["name"]).or(name(&row["queue_name"]))?,
            auto_ack: row["ack_required"].as_bool().map(|required| !required),
            prefetch: limits.into_iter().flatten().filter(|&limit| limit > 0).min().or(limits[0]),
        })
    }
}

impl ListedQueue {
    pub(super) fn parse(row: &Value, listed_at: Option<Timestamp>) -> Option<ListedQueue> {
        Some(ListedQueue {
            vhost: name(&row["vhost"]),
            name: name(&row["name"])?,
            depth: count(&row["messages_ready"]),
            unacked: count(&row["messages_unacknowledged"]),
            consumers: count(&row["consumers"]),
            is_exact: row["exact"] == true,
            listed_at,
        })
    }
}
