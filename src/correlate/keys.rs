//! Hashes of routing keys, which are all that MQTT shows of a route.

use twox_hash::XxHash3_64;

use crate::model::rabbitmq::key_of_topic;
use crate::model::{Message, Protocol};

const KEPT_ROUTES: usize = 1024;

/// The keys of recent routes, as most publishes repeat one.
pub(super) struct Keys(Box<[(u64, u32); KEPT_ROUTES]>);

impl Keys {
    pub(super) fn new() -> Keys {
        Keys(Box::new([(0, 0); KEPT_ROUTES]))
    }

    /// Gives the same as [`key_of`], for a message whose route is known.
    #[inline(always)]
    pub(super) fn of(&mut self, message: &Message, protocol: Protocol) -> u32 {
        let (route, key) = &mut self.0[(message.route >> 32) as usize % KEPT_ROUTES];
        if *route != message.route {
            (*route, *key) = (message.route, key_of(message, protocol));
        }
        *key
    }
}

pub(super) fn hash_key(routing_key: &[u8]) -> u32 {
    XxHash3_64::oneshot(&key_of_topic(routing_key)) as u32 | 1
}

/// Hashes the routing key or, for another broker than RabbitMQ, the topic or the destination.
pub(super) fn key_of(message: &Message, protocol: Protocol) -> u32 {
    let address = || {
        let address = message.address.as_deref()?;
        match protocol {
            Protocol::Mqtt => Some(address),
            Protocol::Stomp => address.strip_prefix(b"/topic/").or(address.strip_prefix(b"/queue/")).or(Some(address)),
            _ => None,
        }
    };
    message.routing_key().or_else(address).map_or(0, hash_key)
}
