//! The form in which a message is sent again. Whatever is not named here stays byte for byte as it was.

use super::picks::Target;
use crate::model::rabbitmq::DIRECT_REPLY_TO;
use crate::model::{Form, Message, Name, Properties, Property, Protocol, Record, Table, Value};
use crate::protocol::client::{LONGEST_NAME, encode_properties, long};
use crate::report::unmatched;

pub(super) const MARK: &str = "x-replayed";

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) exchange: Option<Name>,
    pub(crate) routing_key: Option<Name>,
    pub(crate) marks: bool,
    /// The broker refuses any other `user_id` than this, unless the user may impersonate.
    pub(crate) user: Name,
    pub(crate) keeps_user_id: bool,
    pub(crate) converts: bool,
}

/// Why a message that was picked cannot be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Obstacle {
    Incomplete,
    TooLarge,
    OtherProtocol,
    NoBytes,
    NoRoute,
}

/// What the user should know of a message that is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Remark {
    ToQueue,
    MayPushOut,
    Unroutable,
    LosesCopies,
    LosesUserId,
    LosesReplyTo,
    Expires,
    HasDied,
    Converted,
    AsDelivered,
}

pub(super) struct Prepared {
    pub(super) exchange: Name,
    pub(super) routing_key: Name,
    pub(super) properties: Vec<u8>,
    pub(super) remarks: Vec<Remark>,
}

impl Obstacle {
    /// The words follow a count of messages.
    pub(super) fn words(self) -> &'static str {
        match self {
            Obstacle::Incomplete => "cannot be sent: captured only in part.",
            Obstacle::TooLarge => "cannot be sent: a body may take a quarter of --memory.",
            Obstacle::OtherProtocol => {
                "cannot be sent as captured, as a replay speaks only AMQP 0-9-1. --convert sends them in that protocol."
            }
            Obstacle::NoBytes => "cannot be sent: the body is a token, or no plain bytes.",
            Obstacle::NoRoute => "cannot be sent: the route is unknown. Give --exchange-to and --routing-key-to.",
        }
    }
}

impl Remark {
    /// The words follow a count of messages.
    pub(super) fn words(self) -> &'static str {
        match self {
            Remark::ToQueue => "for one queue alone: through the default exchange, with the queue's name as the key.",
            Remark::MayPushOut => "for a queue with a length limit. If it is still full, they push out older ones.",
            Remark::Unroutable => "by a route that reached no queue. Bind one first, or give --routing-key-to.",
            Remark::LosesCopies => "without CC and BCC, which would reach other queues.",
            Remark::LosesUserId => {
                "without user_id, which the broker would refuse; --keep-user-id is for a user with the impersonator tag."
            }
            Remark::LosesReplyTo => "without reply_to, as direct reply-to needs the caller's own connection.",
            Remark::Expires => "with an expiration, which counts anew from now.",
            Remark::HasDied => "with the x-death headers of a dead letter, unchanged.",
            Remark::Converted => "converted from another protocol, without what AMQP 0-9-1 has no place for.",
            Remark::AsDelivered => "as delivered, with any headers that the broker added, as the publish is not known.",
        }
    }
}

fn check(record: &Record, message: &Message, options: &Options) -> Result<(), Obstacle> {
    let is_own_protocol = record.client.protocol.usual_version() == Protocol::V091;
    let is_value = message.extras().get(b"body_section").is_some();
    if message.is_incomplete() || message.known_properties().is_none() {
        Err(Obstacle::Incomplete)
    } else if message.form != Form::AsSent || message.decoded_size.is_some() || is_value {
        Err(Obstacle::NoBytes)
    } else if message.body_size != Some(message.kept_body().len() as u64) {
        Err(Obstacle::TooLarge)
    } else if !is_own_protocol && !options.converts {
        Err(Obstacle::OtherProtocol)
    } else {
        Ok(())
    }
}

pub(super) fn prepare(
    record: &Record,
    message: &Message,
    target: &Target,
    options: &Options,
) -> Result<Prepared, Obstacle> {
    check(record, message, options)?;
    let is_rerouted = options.exchange.is_some() || options.routing_key.is_some();
    let queue = if let (Target::Queue(queue), false) = (target, is_rerouted) { Some(queue) } else { None };
    let (exchange, routing_key) = match queue {
        Some(queue) => (Some(Name::default()), Some(queue.clone())),
        None => (
            options.exchange.clone().or(message.exchange().map(Name::from)),
            options.routing_key.clone().or(message.routing_key().map(Name::from)),
        ),
    };
    let fits = |name: &Name| name.len() <= LONGEST_NAME;
    let (exchange, routing_key) = exchange.filter(fits).zip(routing_key.filter(fits)).ok_or(Obstacle::NoRoute)?;

    let old = message.properties();
    let loses_copies = queue.is_some() && (message.marks.has_cc || message.marks.has_bcc);
    let loses_user_id = !options.keeps_user_id && old.text(Property::UserId).is_some_and(|own| *own != *options.user);
    let loses_reply_to = old.text(Property::ReplyTo) == Some(DIRECT_REPLY_TO);
    let mut changes = Vec::new();
    changes.extend(loses_user_id.then_some((Property::UserId, None)));
    changes.extend(loses_reply_to.then_some((Property::ReplyTo, None)));
    if options.marks || loses_copies {
        let is_dropped = |name: &[u8]| {
            (options.marks && name == MARK.as_bytes()) || (loses_copies && matches!(name, b"CC" | b"BCC"))
        };
        let mut headers = if options.marks { mark(record, message) } else { Vec::new() };
        headers.splice(..0, without(old.headers(), is_dropped));
        changes.push((Property::Headers, Some(long(&headers))));
    }
    let remarks = [
        (queue.is_some(), Remark::ToQueue),
        (queue.is_some_and(|queue| drops_head(message, queue)), Remark::MayPushOut),
        (!is_rerouted && queue.is_none() && unmatched::proof(message).is_some(), Remark::Unroutable),
        (loses_copies, Remark::LosesCopies),
        (loses_user_id, Remark::LosesUserId),
        (loses_reply_to, Remark::LosesReplyTo),
        (old.get(Property::Expiration).is_some(), Remark::Expires),
        (message.marks.dead_lettered, Remark::HasDied),
        (record.client.protocol.usual_version() != Protocol::V091, Remark::Converted),
        (message.kind.is_delivery(), Remark::AsDelivered),
    ];
    Ok(Prepared {
        exchange,
        routing_key,
        properties: changed(message.encoded_properties().unwrap_or_default(), changes),
        remarks: remarks.into_iter().filter_map(|(holds, remark)| holds.then_some(remark)).collect(),
    })
}

fn drops_head(message: &Message, queue: &Name) -> bool {
    let Some(routing) = &message.routing else { return false };
    let place = routing.queues.iter().position(|name| name == queue);
    routing.facts.get().zip(place).is_some_and(|(facts, place)| facts[place].drops_head)
}

/// Makes the header that says where a message is from.
fn mark(record: &Record, message: &Message) -> Vec<u8> {
    let time = record.stamp.time.known().map(|time| time.rfc3339());
    let facts = [
        ("time", time.as_ref().map(|time| time.as_bytes())),
        ("exchange", message.exchange()),
        ("routing_key", message.routing_key()),
        ("user", record.client.user.as_deref().filter(|_| !message.kind.is_delivery())),
        ("user_id", message.properties().text(Property::UserId)),
    ];
    let mut entries = Vec::new();
    for (name, text) in facts {
        if let Some(text) = text {
            Value::Text(text).write_entry(name.as_bytes(), &mut entries);
        }
    }
    let mut header = Vec::new();
    Value::Table(Table(&entries)).write_entry(MARK.as_bytes(), &mut header);
    header
}

/// Copies a table's bytes, but for some entries.
fn without(mut table: Table<'_>, is_dropped: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    let mut kept = Vec::new();
    let mut before = table.0;
    while let Some((name, _)) = table.next() {
        if !is_dropped(name) {
            kept.extend_from_slice(&before[..before.len() - table.0.len()]);
        }
        before = table.0;
    }
    kept.extend_from_slice(before);
    kept
}

/// Copies encoded properties, with some of them set anew or taken out.
fn changed(encoded: &[u8], mut fields: Vec<(Property, Option<Vec<u8>>)>) -> Vec<u8> {
    if fields.is_empty() {
        return encoded.into();
    }
    let mut old = Properties::new(encoded);
    let mut start = encoded.len() - old.unread();
    while let Some((property, _)) = old.next() {
        let end = encoded.len() - old.unread();
        if fields.iter().all(|(own, _)| *own != property) {
            fields.push((property, Some(encoded[start..end].into())));
        }
        start = end;
    }
    fields.sort_by_key(|&(property, _)| property);
    encode_properties(fields)
}
