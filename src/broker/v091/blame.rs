//! Which publish the broker means when it closes a channel. It gives no number, only words.

use memchr::memmem;

use crate::amqp::v091::Property;
use crate::record::{Kind, Message};

/// The part of `text` between `before` and the next `after`.
fn between<'a>(text: &'a [u8], before: &[u8], after: &[u8]) -> Option<&'a [u8]> {
    let rest = &text[memmem::find(text, before)? + before.len()..];
    Some(&rest[..memmem::find(rest, after)?])
}

/// Whether the broker's words name the exchange and nothing that tells its publishes apart.
pub(super) fn names_only_exchange(text: &[u8]) -> bool {
    between(text, b"exchange '", b"' in vhost").is_some() && memmem::find(text, b"topic '").is_none()
}

/// Whether the words say anything that [`fits`] can check.
pub(super) fn has_clue(text: &[u8]) -> bool {
    !fits(text, &Message::new(Kind::Publish, 0, Vec::new()))
}

/// Whether nothing in the broker's words rules this publish out.
pub(super) fn fits(text: &[u8], message: &Message) -> bool {
    let size = message.body_size.map(|size| size.to_string());
    let properties = message.properties();
    let clues = [
        (between(text, b"exchange '", b"' in vhost"), message.exchange().map(display_name)),
        (between(text, b"topic '", b"' in exchange"), message.routing_key()),
        (between(text, b"user_id property set to '", b"' but"), properties.text(Property::UserId)),
        (between(text, b"invalid expiration '", b"':"), properties.text(Property::Expiration)),
        (between(text, b"message size ", b" is larger"), size.as_ref().map(String::as_bytes)),
    ];
    clues.into_iter().all(|(named, own)| named.is_none() || named == own)
}

fn display_name(exchange: &[u8]) -> &[u8] {
    if exchange.is_empty() { b"amq.default" } else { exchange }
}
