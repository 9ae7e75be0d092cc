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

/// Of all escapes, the older addresses have only that of the slash (`rabbit_routing_parser:unescape/1`).
fn unescape_old(mut part: &[u8]) -> Name {
    let mut name = Vec::new();
    while let Some(place) = memchr::memmem::find(part, b"%2F") {
        name.extend_from_slice(&part[..place]);
        name.push(b'/');
        part = &part[place + 3..];
    }
    [&name, part].concat()[..].into()
}

/// Parses an address. The older forms include any bare name, so they are read only if the broker is RabbitMQ.
pub(crate) fn node(address: &[u8], is_rabbitmq: bool) -> Option<Node> {
    let parts: Vec<&[u8]> = address.splitn(5, |&byte| byte == b'/').collect();
    let exchange = |name: Name, key: Option<Name>| {
        Node::Exchange(if *name == *b"amq.default" { Name::default() } else { name }, key)
    };
    Some(match parts[..] {
        [b"", b"queues", queue] => Node::Queue(unescape(queue)),
        [b"", b"exchanges", name] => exchange(unescape(name), Some(Name::default())),
        [b"", b"exchanges", name, key] => exchange(unescape(name), Some(unescape(key))),
        _ if !is_rabbitmq => return None,
        [b"", b"exchange", name] | [b"", b"exchange", name, b""] => exchange(unescape_old(name), None),
        [b"", b"exchange", name, key] => exchange(unescape_old(name), Some(unescape_old(key))),
        [b"", b"topic", key] => exchange("amq.topic".into(), Some(unescape_old(key))),
        [b"", b"queue"] => exchange(Name::default(), None),
        [b"", b"queue", queue] | [b"", b"amq", b"queue", queue] | [queue @ [_, ..]] => Node::Queue(unescape_old(queue)),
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
    fn an_old_address_has_only_the_slash_unescaped() {
        assert_eq!(node(b"/queue/a%20b%2Fc%2f", true), Some(Node::Queue("a%20b/c%2f".into())));
    }

    #[test]
    fn a_bare_name_is_a_queue_only_on_rabbitmq() {
        assert_eq!(node(b"orders", true), Some(Node::Queue("orders".into())));
        assert_eq!(node(b"orders", false), None);
    }
}
