//! Which publish the broker means when it closes a channel. It gives no number, only words.

use memchr::memmem;

use crate::model::rabbitmq::{between, exchange_label, named};
use crate::model::{Kind, Message, Property};
use crate::protocol::amqp091::decoded::CloseReason;
use crate::protocol::amqp091::wire::spec::Method;

/// The reply code when another frame comes where a publish's content is due.
const UNEXPECTED_FRAME: u64 = 505;

/// How a close can be about a publish.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fault {
    Publish,
    Unfinished,
    Commit,
}

impl Fault {
    pub(super) fn of(close: &CloseReason) -> Option<Fault> {
        match (close.code, close.method) {
            (Some(UNEXPECTED_FRAME), _) => Some(Fault::Unfinished),
            (_, Some(Method::BasicPublish)) => Some(Fault::Publish),
            (_, Some(Method::TxSelect | Method::TxCommit | Method::TxRollback)) => Some(Fault::Commit),
            _ => None,
        }
    }
}

/// Whether the broker's words name the exchange and nothing that tells its publishes apart.
pub(super) fn names_only_exchange(text: &[u8]) -> bool {
    named(text, "exchange").is_some() && memmem::find(text, b"topic '").is_none()
}

/// Whether the words say anything that [`fits`] can check.
pub(super) fn has_clue(text: &[u8]) -> bool {
    fits(text, &Message::new(Kind::Publish, 0, Vec::new())).is_none()
}

/// Whether this publish is as the broker's words say. `None` if they name a part that was not captured.
pub(super) fn fits(text: &[u8], message: &Message) -> Option<bool> {
    let size = message.body_size.map(|size| size.to_string());
    let property = |wanted| message.known_properties().map(|known| known.text(wanted));
    let clues = [
        (named(text, "exchange"), message.exchange().map(exchange_label).map(Some)),
        (between(text, b"topic '", b"' in exchange"), message.routing_key().map(Some)),
        (between(text, b"user_id property set to '", b"' but"), property(Property::UserId)),
        (between(text, b"invalid expiration '", b"':"), property(Property::Expiration)),
        (between(text, b"message size ", b" is larger"), size.as_ref().map(String::as_bytes).map(Some)),
    ];
    let verdicts = clues.map(|(named, own)| if named.is_some() { own.map(|own| own == named) } else { Some(true) });
    if verdicts.contains(&Some(false)) { Some(false) } else { verdicts.iter().all(Option::is_some).then_some(true) }
}
