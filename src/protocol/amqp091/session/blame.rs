//! Finds which publish the broker means when it closes a channel. It gives no number, only a reply text.

use memchr::memmem;

use crate::model::rabbitmq::{between, exchange_label, named};
use crate::model::{Kind, Message, Property};
use crate::protocol::amqp091::decoded::CloseReason;
use crate::protocol::amqp091::wire::spec::Method;

/// The broker closes with this reply code when another frame comes where a publish's content is due.
const UNEXPECTED_FRAME: u64 = 505;

/// The broker closes with this reply code when a frame is larger than was agreed.
const FRAME_ERROR: u64 = 501;
/// A content header has this many bytes before its properties.
const HEADER_START: u64 = 12;

/// The ways in which a close can be about a publish.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CloseCause {
    Publish,
    Unfinished,
    Commit,
}

impl CloseCause {
    pub(super) fn of(close: &CloseReason) -> Option<CloseCause> {
        match (close.code, close.method) {
            (Some(UNEXPECTED_FRAME), _) => Some(CloseCause::Unfinished),
            (Some(FRAME_ERROR), _) if close.text.as_deref().and_then(oversized_content).is_some() => {
                Some(CloseCause::Publish)
            }
            (_, Some(Method::BasicPublish)) => Some(CloseCause::Publish),
            (_, Some(Method::TxSelect | Method::TxCommit | Method::TxRollback)) => Some(CloseCause::Commit),
            _ => None,
        }
    }
}

/// Reads `type 2, all octets = <<>>: {frame_too_large,9235,8184}`. Says whether the frame was a content header
/// rather than a body, and gives its size.
fn oversized_content(text: &[u8]) -> Option<(bool, u64)> {
    let kind = between(text, b"type ", b",").filter(|kind| matches!(*kind, b"2" | b"3"))?;
    let size = str::from_utf8(between(text, b"{frame_too_large,", b",")?).ok()?.parse().ok()?;
    Some((kind == b"2", size))
}

/// Says whether the reply text names the exchange and nothing that tells its publishes apart.
pub(super) fn names_only_exchange(text: &[u8]) -> bool {
    named(text, "exchange").is_some() && memmem::find(text, b"topic '").is_none()
}

/// Says whether the reply text names anything that [`fits`] can check.
pub(super) fn has_clue(text: &[u8]) -> bool {
    fits(text, &Message::new(Kind::Publish, 0, Vec::new())).is_none()
}

/// Says whether a publish fits the reply text. Returns `None` if the text names a part that was not captured.
pub(super) fn fits(text: &[u8], message: &Message) -> Option<bool> {
    match oversized_content(text) {
        Some((true, size)) => return message.encoded_properties().map(|own| HEADER_START + own.len() as u64 == size),
        Some((false, size)) => return message.body_size.map(|own| own >= size),
        None => {}
    }
    let size = message.body_size.map(|size| size.to_string());
    let property = |wanted| message.known_properties().map(|known| known.text(wanted));
    let clues = [
        (named(text, "exchange"), message.exchange().map(exchange_label).map(Some)),
        (between(text, b"topic '", b"' in exchange"), message.routing_key().map(Some)),
        (between(text, b"user_id property set to '", b"' but"), property(Property::UserId)),
        (between(text, b"invalid expiration '", b"':"), property(Property::Expiration)),
        (between(text, b"message size ", b" is larger"), size.as_ref().map(String::as_bytes).map(Some)),
    ];
    let matches = clues.map(|(named, own)| if named.is_some() { own.map(|own| own == named) } else { Some(true) });
    if matches.contains(&Some(false)) {
        return Some(false);
    }
    matches.iter().all(Option::is_some).then_some(true)
}
