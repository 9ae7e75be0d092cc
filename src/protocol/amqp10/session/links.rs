//! What a link's address says about its messages.

use crate::model::rabbitmq::DIRECT_REPLY_TO;
use crate::model::{Command, Message, Name};
use crate::protocol::amqp10::wire::address;
use crate::protocol::amqp10::wire::address::Node;

/// One peer's end of a link.
pub(super) struct Link {
    pub(super) name: Name,
    pub(super) client_sends: bool,
    pub(super) is_coordinator: bool,
    /// The address is that of the broker's terminus. Without one, each message has its own.
    address: Option<Name>,
    node: Option<Node>,
    /// These are the ids of the first and the last delivery that was sent on the link.
    pub(super) deliveries: Option<(u64, u64)>,
    /// The other peer has detached its end.
    pub(super) is_closing: bool,
}

impl Link {
    pub(super) fn new(name: Name, client_sends: bool, address: Option<Name>, is_rabbitmq: bool) -> Link {
        let node = address.as_ref().and_then(|address| address::node(address, is_rabbitmq));
        Link { name, client_sends, is_coordinator: false, address, node, deliveries: None, is_closing: false }
    }

    /// Gives both ends the address that one of them has. Only the broker's end names a dynamic terminus, and only the
    /// client's a refused one.
    pub(super) fn share_address(&mut self, other: &mut Link) {
        let (known, unknown) = if self.address.is_some() { (self, other) } else { (other, self) };
        if unknown.address.is_none() {
            unknown.address = known.address.clone();
            unknown.node = known.node.clone();
        }
    }

    pub(super) fn is_management(&self) -> bool {
        self.address.as_deref() == Some(b"/management")
    }

    /// Returns the source queue. For a source that is an exchange, RabbitMQ makes a queue and does not tell its name.
    fn queue(&self) -> Option<Name> {
        match &self.node {
            Some(Node::Queue(queue)) if queue.starts_with(DIRECT_REPLY_TO) => Some(DIRECT_REPLY_TO.into()),
            Some(Node::Queue(queue)) => Some(queue.clone()),
            Some(Node::Exchange(..)) => None,
            None => self.address.clone(),
        }
    }

    /// Says in a command, such as its attach or detach, which link this is.
    pub(super) fn describe(&self, command: &mut Command) {
        command.fields.set("role", if self.client_sends { "sender" } else { "receiver" });
        command.fields.set("link", self.name.clone());
        command.fields.set("address", self.address.clone());
        match &self.node {
            _ if !self.client_sends => {
                command.set_queue(self.queue());
                command.fields.set("consumer_tag", self.name.clone());
            }
            Some(Node::Exchange(exchange, key)) => {
                command.set_exchange(Some(exchange.clone()));
                command.set_routing_key(key.clone());
            }
            Some(Node::Queue(queue)) => {
                command.set_exchange(Some(Name::default()));
                command.set_routing_key(Some(queue.clone()));
            }
            None => {}
        }
    }

    pub(super) fn label(&self, message: &mut Message, is_rabbitmq: bool) {
        message.address.clone_from(&self.address);
        if !self.client_sends {
            message.queue = self.queue();
            message.consumer_tag = message.store(&self.name);
        } else if self.address.is_some() {
            route(message, self.node.as_ref());
        } else {
            message.address = message.extras().text(b"to").map(Name::from);
            let node = message.address.as_ref().and_then(|to| address::node(to, is_rabbitmq));
            route(message, node.as_ref());
        }
    }
}

fn route(message: &mut Message, node: Option<&Node>) {
    match node {
        Some(Node::Queue(queue)) => message.set_route(b"", queue),
        Some(Node::Exchange(exchange, Some(key))) => message.set_route(exchange, key),
        Some(Node::Exchange(exchange, None)) if message.known_properties().is_some() => {
            let subject = Name::from(message.extras().text(b"subject").unwrap_or_default());
            message.set_route(exchange, &subject);
        }
        _ => {}
    }
}
