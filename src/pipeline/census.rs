//! Follows which connections and consumers are open, and writes them down as a snapshot when it is asked to.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};

use crate::model::{Action, Client, Event, Kind, Limits, MILLISECOND, Moment, Name, Outcome, Record, Seen, Timestamp};
use crate::protocol::masked_urls;
use crate::topology::snapshot::{document, packed};

#[derive(Debug, Default)]
struct Desk {
    asked: VecDeque<Timestamp>,
    answers: VecDeque<(Timestamp, Arc<[u8]>)>,
}

/// Lets a source ask the trace what was open at some time.
#[derive(Clone, Debug, Default)]
pub(crate) struct Census(Arc<Mutex<Desk>>);

#[cfg_attr(not(feature = "live"), expect(dead_code, reason = "only `live` asks"))]
impl Census {
    /// The time must be that of a packet that the trace has yet to get.
    pub(crate) fn ask(&self, time: Timestamp) {
        self.desk().asked.push_back(time);
    }

    /// Gives the answer for this time, if it has come. Those for earlier times are no longer waited for.
    pub(crate) fn answer(&self, time: Timestamp) -> Option<Arc<[u8]>> {
        let answers = &mut self.desk().answers;
        let place = answers.iter().position(|(own, _)| *own == time)?;
        answers.drain(..=place).next_back().map(|(_, answer)| answer)
    }

    fn desk(&self) -> MutexGuard<'_, Desk> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Consumer {
    queue: Name,
    acks: Option<bool>,
    prefetch: Option<u64>,
}

pub(super) struct Counter {
    census: Census,
    clients: BTreeMap<u64, Arc<Client>>,
    /// A consumer has a connection, a channel and a tag.
    consumers: BTreeMap<(u64, u16, Name), Consumer>,
    limits: Limits,
}

impl Counter {
    pub(super) fn new(census: Census, limits: Limits) -> Counter {
        Counter { census, clients: BTreeMap::new(), consumers: BTreeMap::new(), limits }
    }

    /// Takes the next records. All that are older than `horizon` have come with them.
    pub(super) fn observe(&mut self, mut records: &[Record], horizon: Moment) {
        loop {
            let asked = self.census.desk().asked.front().copied();
            let later = asked.and_then(|asked| records.iter().position(|record| record.stamp.time >= asked));
            let (before, after) = records.split_at(later.unwrap_or(records.len()));
            for record in before {
                self.count(record);
            }
            let Some(asked) = asked.filter(|asked| later.is_some() || horizon.0 >= asked.0) else { return };
            let answer = self.snapshot(asked);
            let mut desk = self.census.desk();
            desk.asked.pop_front();
            desk.answers.push_back((asked, answer));
            records = after;
        }
    }

    fn count(&mut self, record: &Record) {
        let connection = record.client.connection;
        match &record.event {
            Event::Command(command) => {
                let channel = command.channel.unwrap_or(0);
                match (&command.action, &command.names.queue) {
                    (Action::ConnectionOpen | Action::ConnectionJoined, _) => self.add_client(&record.client),
                    (Action::ConnectionClose(_), _) => self.remove_client(connection),
                    (Action::ChannelClose(_), _) => self.remove_consumers(connection, channel, channel),
                    (Action::Cancel { tag: Some(tag), .. }, _) => {
                        drop(self.consumers.remove(&(connection, channel, tag.clone())))
                    }
                    (Action::Consume(consume), Some(queue)) => {
                        let acks = (command.seen != Seen::AnswerOnly).then_some(!consume.auto_ack);
                        let consumer = Consumer { queue: queue.clone(), acks, prefetch: consume.prefetch };
                        if let Some(tag) = &consume.tag {
                            self.add_consumer((connection, channel, tag.clone()), consumer);
                        }
                    }
                    _ => {}
                }
            }
            // Only the broker's lists have named this one.
            Event::Message(message) if record.client.joined_late && message.kind == Kind::Deliver => {
                if let (Some(tag), Some(queue)) = (message.consumer_tag(), &message.queue) {
                    let acks = (message.outcome != Outcome::Unknown).then_some(message.outcome != Outcome::AutoAcked);
                    let key = (connection, message.channel, tag.into());
                    if !self.consumers.contains_key(&key) {
                        self.add_consumer(key, Consumer { queue: queue.clone(), acks, prefetch: None });
                    }
                }
            }
            _ => {}
        }
    }

    /// A connection that has vanished is never closed, so the oldest give way.
    fn add_client(&mut self, client: &Arc<Client>) {
        if let Some((&oldest, _)) =
            self.clients.first_key_value().filter(|_| self.clients.len() >= self.limits.connections())
        {
            self.remove_client(oldest);
        }
        self.clients.insert(client.connection, client.clone());
    }

    fn add_consumer(&mut self, key: (u64, u16, Name), consumer: Consumer) {
        if self.consumers.len() < self.limits.connections() && self.clients.contains_key(&key.0) {
            self.consumers.insert(key, consumer);
        }
    }

    fn remove_client(&mut self, connection: u64) {
        self.clients.remove(&connection);
        self.remove_consumers(connection, 0, u16::MAX);
    }

    fn remove_consumers(&mut self, connection: u64, first_channel: u16, last_channel: u16) {
        let later = self.consumers.range((connection, first_channel, Name::default())..).map(|(key, _)| key);
        let ended: Vec<_> = later.take_while(|key| (key.0, key.1) <= (connection, last_channel)).cloned().collect();
        for key in ended {
            self.consumers.remove(&key);
        }
    }

    fn snapshot(&self, time: Timestamp) -> Arc<[u8]> {
        let connection = |client: &Arc<Client>| {
            let [socket, server] = client.packet_ends;
            json!({
                "name": format!("{} -> {server}", client.address),
                "socket_peer_host": socket.ip(),
                "socket_peer_port": socket.port(),
                "connected_at": (!client.joined_late).then_some(client.first_seen.0 / MILLISECOND),
                "user": client.user,
                "vhost": client.vhost,
                "user_provided_name": client.name.as_deref().map(|name| Name::from(&masked_urls(name)[..])),
                "node": client.node,
            })
        };
        let consumer = |((connection, channel, tag), own): (&(u64, u16, Name), &Consumer)| {
            let client = self.clients.get(connection)?;
            Some(json!({
                "consumer_tag": tag,
                "ack_required": own.acks,
                "prefetch_count": own.prefetch,
                "queue": {"name": own.queue, "vhost": client.vhost},
                "channel_details": {
                    "peer_host": client.address.ip(), "peer_port": client.address.port(), "number": channel, "user": client.user,
                },
            }))
        };
        let lists = json!({
            "connections": self.clients.values().map(connection).collect::<Value>(),
            "consumers": self.consumers.iter().filter_map(consumer).collect::<Value>(),
        });
        packed(&document(time, time, lists))
    }
}
