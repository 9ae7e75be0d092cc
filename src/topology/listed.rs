//! Consumers and queues, as the broker has listed them.

use std::net::SocketAddr;

use serde_json::Value;

use super::json::{address, count, ends, name, whole};
use crate::model::{Name, Timestamp};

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

impl ListedConsumer {
    pub(super) fn parse(row: &Value) -> Option<ListedConsumer> {
        let details = &row["channel_details"];
        let channel = whole(&details["number"]).and_then(|number| number.try_into().ok());
        let client =
            address(details, "peer_host", "peer_port").or(ends(&details["connection_name"]).map(|ends| ends.0));
        Some(ListedConsumer {
            client: client.filter(|_| channel.is_some()),
            channel: channel.unwrap_or(0),
            user: name(&details["user"]),
            vhost: name(&row["queue"]["vhost"]),
            tag: name(&row["consumer_tag"])?,
            queue: name(&row["queue"]["name"]).or(name(&row["queue_name"]))?,
            auto_ack: row["ack_required"].as_bool().map(|required| !required),
            prefetch: count(&row["prefetch_count"]),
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
