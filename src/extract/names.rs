//! Makes the snapshot that names the users and queues of connections from before the capture.
//!
//! It is made from what the records say, so it has nothing of the broker's other clients, and no secret.

use std::collections::BTreeMap;
use std::io::{self, Write};

use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::model::{Client, Kind, Limits, Message, Name, Outcome};
use crate::protocol::masked_urls;

pub(super) struct Names {
    /// A consumer has a connection, a channel and a tag. This gives its queue, and whether it acks if that is known.
    consumers: BTreeMap<(u64, u16, Name), (Name, Option<bool>)>,
    capacity: usize,
}

impl Names {
    pub(super) fn new(limits: Limits) -> Names {
        Names { consumers: BTreeMap::new(), capacity: limits.topology_entries() }
    }

    pub(super) fn note(&mut self, client: &Client, message: &Message) {
        if client.joined_late
            && message.kind == Kind::Deliver
            && self.consumers.len() < self.capacity
            && let (Some(tag), Some(queue)) = (message.consumer_tag(), &message.queue)
        {
            let acks = (message.outcome != Outcome::Unknown).then_some(message.outcome != Outcome::AutoAcked);
            self.consumers.entry((client.connection, message.channel, tag.into())).or_insert((queue.clone(), acks));
        }
    }

    /// Gives `None` if the packets say it all.
    pub(super) fn snapshot<'a>(&self, clients: impl Iterator<Item = &'a Client>) -> io::Result<Option<Vec<u8>>> {
        let mut connections = Vec::new();
        let mut consumers = Vec::new();
        let mut times = Vec::new();
        for client in clients.filter(|client| client.joined_late) {
            times.push(client.first_seen);
            let ends = format!("{} -> {}", client.address, client.server);
            let masked = |name: &Option<Name>| name.as_deref().map(|name| Name::from(&masked_urls(name)[..]));
            if client.user.is_some() || client.vhost.is_some() || client.name.is_some() {
                connections.push(json!({
                    "name": ends,
                    "user": client.user,
                    "vhost": client.vhost,
                    "user_provided_name": masked(&client.name),
                    "node": client.node,
                }));
            }
            let first = (client.connection, 0, Name::default());
            let own = self.consumers.range(first..).take_while(|((own, ..), _)| *own == client.connection);
            consumers.extend(own.map(|((_, channel, tag), (queue, acks))| {
                json!({
                    "consumer_tag": tag,
                    "ack_required": acks,
                    "queue": {"name": queue, "vhost": client.vhost},
                    "channel_details": {"connection_name": ends, "number": channel, "user": client.user},
                })
            }));
        }
        if connections.is_empty() && consumers.is_empty() {
            return Ok(None);
        }
        let [began, ended] =
            [times.iter().min(), times.iter().max()].map(|time| time.map(|time| time.civil().to_string()));
        let snapshot = json!({"amqp_pcap_snapshot": 1, "began": began, "ended": ended, "connections": connections, "consumers": consumers});
        pack(&snapshot).map(Some)
    }
}

fn pack(snapshot: &Value) -> io::Result<Vec<u8>> {
    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::default());
    packed.write_all(snapshot.to_string().as_bytes())?;
    packed.finish()
}
