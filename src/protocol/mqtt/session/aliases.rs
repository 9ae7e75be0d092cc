//! The topic aliases of one direction of a connection.

use crate::model::rabbitmq::{TOPIC_EXCHANGE, key_of_topic};
use crate::model::{HashMap, Message, Name, Value};

/// Beyond this, the aliases so far are forgotten.
const MOST_BYTES: usize = 256 << 10;
const ENTRY_BYTES: usize = 48;

#[derive(Default)]
pub(super) struct Aliases {
    topics: HashMap<u16, Name>,
    bytes: usize,
}

impl Aliases {
    pub(super) fn weight(&self) -> usize {
        self.bytes
    }

    /// Learns the alias from a message that has a topic, or gives the topic to one that has none.
    pub(super) fn apply(&mut self, alias: u16, message: &mut Message) {
        if let Some(topic) = message.extras().text(b"topic") {
            if self.bytes > MOST_BYTES {
                *self = Aliases::default();
            }
            self.bytes += ENTRY_BYTES + topic.len();
            self.bytes -= self.topics.insert(alias, topic.into()).map_or(0, |old| ENTRY_BYTES + old.len());
        } else if let Some(topic) = self.topics.get(&alias) {
            message.add_extra(b"topic", Value::Text(topic));
            message.set_route(TOPIC_EXCHANGE, &key_of_topic(topic));
        } else {
            message.add_extra(b"topic", Value::Void);
        }
    }
}
