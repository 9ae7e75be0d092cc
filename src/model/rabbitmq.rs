//! RabbitMQ's own names and words, which are the same in both protocols.

use memchr::memmem;

pub(crate) const DIRECT_REPLY_TO: &[u8] = b"amq.rabbitmq.reply-to";

/// The default exchange's name is empty; RabbitMQ's messages and permissions call it this.
pub(crate) fn exchange_label(name: &[u8]) -> &[u8] {
    if name.is_empty() { b"amq.default" } else { name }
}

/// For a name that the broker makes up for one client or call, a glob for all such.
pub(crate) fn generated_family(name: &[u8]) -> Option<&'static [u8]> {
    let families: [&[u8]; 2] = [b"amq.gen-*", b"amq.rabbitmq.reply-to.*"];
    families.into_iter().find(|glob| name.starts_with(&glob[..glob.len() - 1]))
}

/// The part of a reply text between `before` and the next `after`.
pub(crate) fn between<'a>(text: &'a [u8], before: &[u8], after: &[u8]) -> Option<&'a [u8]> {
    let rest = &text[memmem::find(text, before)? + before.len()..];
    Some(&rest[..memmem::find(rest, after)?])
}

/// The name in a reply text's `exchange 'orders' in vhost`, or the like for another noun.
pub(crate) fn named<'a>(text: &'a [u8], noun: &str) -> Option<&'a [u8]> {
    between(text, format!("{noun} '").as_bytes(), b"' in vhost")
}

pub(crate) const AMQP_PORT: u16 = 5672;

pub(crate) const AMQPS_PORT: u16 = 5671;
