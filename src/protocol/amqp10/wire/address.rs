//! RabbitMQ's addresses: those of version 4, and the older ones that it still takes.

use percent_encoding::percent_decode;

use crate::model::Name;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Node {
    Queue(Name),
    /// Without a key, each message's subject is the key.
    Exchange(Name, Option<Name>),
}

pub(crate) fn unescape(part: &[u8]) -> Name {
    percent_decode(part).collect::<Vec<u8>>()[..].into()
}

/// Parses an address. The older forms include any bare name, so they are read only if the broker is RabbitMQ.
pub(crate) fn node(address: &[u8], is_rabbitmq: bool) -> Option<Node> {
    let parts: Vec<&[u8]> = address.splitn(5, |&byte| byte == b'/').collect();
    let exchange = |name: &[u8], key: Option<&[u8]>| {
        Node::Exchange(if name == b"amq.default" { Name::default() } else { unescape(name) }, key.map(unescape))
    };
    Some(match parts[..] {
        [b"", b"queues", queue] => Node::Queue(unescape(queue)),
        [b"", b"exchanges", name] => exchange(name, Some(b"")),
        [b"", b"exchanges", name, key] => exchange(name, Some(key)),
        _ if !is_rabbitmq => return None,
        [b"", b"exchange", name] => exchange(name, None),
        [b"", b"exchange", name, key] => exchange(name, Some(key)),
        [b"", b"topic", key] => exchange(b"amq.topic", Some(key)),
        [b"", b"queue"] => exchange(b"", None),
        [b"", b"queue", queue] | [b"", b"amq", b"queue", queue] | [queue @ [_, ..]] => Node::Queue(unescape(queue)),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_split_before_it_is_unescaped() {
        let expected = Node::Exchange("a/b".into(), Some("c d".into()));
        assert_eq!(node(b"/exchanges/a%2Fb/c%20d", false), Some(expected));
    }

    #[test]
    fn a_bare_name_is_a_queue_only_on_rabbitmq() {
        assert_eq!(node(b"orders", true), Some(Node::Queue("orders".into())));
        assert_eq!(node(b"orders", false), None);
    }
}
