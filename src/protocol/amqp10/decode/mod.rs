//! AMQP 1.0 frames into messages, dispositions and performatives.

mod message;
mod properties;
mod tables;

pub(crate) use self::message::stored_message;
pub(super) use self::message::transfer;
use self::tables::name;
use super::decoded::{Attach, Decoded, Disposition, Error, Open, Performative, Terminus};
use super::wire::frame;
use super::wire::frame::Header;
use super::wire::spec::Composite;
use super::wire::value::Item;
use crate::model::{Name, Peer};
use crate::protocol::decoding::Decoding;
use crate::protocol::sasl;
use crate::protocol::session::product;

/// Formats an error as `condition: description`.
fn reason(error: Item<'_>) -> Option<Name> {
    let [condition, description] = error.fields();
    let both =
        description.text().map(|description| [condition.text().unwrap_or_default(), description].join(&b": "[..]));
    both.map(|both| both[..].into()).or(name(condition))
}

fn error(item: Item<'_>) -> Option<Error> {
    let [condition] = item.fields();
    Some(Error { condition: name(condition)?, text: reason(item) })
}

fn disposition(channel: u16, item: Item<'_>) -> Option<Disposition> {
    let [role, first, last, settled, mut state] = item.fields();
    let mut transaction = None;
    if state.composite() == Some(Composite::TransactionalState) {
        let [id, outcome] = state.fields();
        transaction = name(id);
        state = outcome;
    }
    let first = first.number()? as u32;
    let kind = state.composite();
    let reason = state.items().next().filter(|_| kind == Some(Composite::Rejected)).and_then(reason);
    let by_receiver = role.is_true();
    let last = last.number().map_or(first, |last| last as u32);
    let is_undeliverable =
        kind == Some(Composite::Modified) && state.items().nth(1).is_some_and(|field| field.is_true());
    // Ids are serial numbers (RFC 1982), so a range of more than half of them runs backwards.
    (last.wrapping_sub(first) as i32 >= 0).then(|| Disposition {
        channel,
        by_receiver,
        first,
        last,
        settled: settled.is_true(),
        state: kind,
        is_undeliverable,
        transaction,
        reason,
    })
}

fn open(item: Item<'_>) -> Open {
    let [container, hostname, frame_max, _channel_max, idle_time_out, .., properties] = item.fields::<10>();
    let software = properties.get(b"product").text();
    Open {
        container_id: name(container),
        hostname: name(hostname),
        frame_max: frame_max.number(),
        idle_millis: idle_time_out.number(),
        product: product(software, properties.get(b"version").text()),
        is_rabbitmq: software == Some(b"RabbitMQ"),
        connection_name: name(properties.get(b"connection_name")),
        cluster: name(properties.get(b"cluster_name")),
        node: name(properties.get(b"node")),
    }
}

fn attach(item: Item<'_>) -> Attach {
    const SETTLED: u64 = 1;
    let [link, handle, role, settle_mode, _, source, target] = item.fields();
    let terminus = |item: Item<'_>| {
        let [address] = item.fields();
        let has_address = item.composite() != Some(Composite::Coordinator);
        (!item.is_null()).then(|| Terminus { address: name(address).filter(|_| has_address) })
    };
    Attach {
        name: name(link),
        handle: handle.number().map(|handle| handle as u32),
        receives: role.is_true(),
        presettled: settle_mode.number() == Some(SETTLED),
        is_coordinator: target.composite() == Some(Composite::Coordinator),
        source: terminus(source),
        target: terminus(target),
    }
}

pub(super) fn performative(from: Peer, channel: u16, bytes: &[u8], decoding: &mut Decoding<'_>) -> Option<Decoded> {
    const MALFORMED: &str = "its fields do not fit its performative";
    let Some((item, kind)) = frame::performative(bytes).and_then(|item| Some((item, item.composite()?))) else {
        return decoding.unreadable(MALFORMED);
    };
    if kind.sender() == Some(from.other()) {
        return Some(Decoded::Other);
    }
    if kind == Composite::Disposition {
        let Some(disposition) = disposition(channel, item) else { return decoding.unreadable(MALFORMED) };
        return Some(Decoded::Disposition(Box::new(disposition)));
    }
    let [first, second, third] = item.fields();
    let login = |mechanism: &[u8], response: Item<'_>| {
        sasl::login(mechanism, response.text().unwrap_or_default(), decoding.user_claims)
    };
    let performative = match kind {
        Composite::Open => Performative::Open(open(item)),
        Composite::Begin => Performative::Begin { remote_channel: first.number().map(|channel| channel as u16) },
        Composite::Attach => Performative::Attach(attach(item)),
        Composite::Detach => {
            Performative::Detach { handle: first.number().map(|handle| handle as u32), error: error(third) }
        }
        Composite::End => Performative::End(error(first)),
        Composite::Close => Performative::Close(error(first)),
        Composite::SaslInit => {
            Performative::SaslOffer { mechanism: name(first), login: login(first.text().unwrap_or_default(), second) }
        }
        Composite::SaslResponse => Performative::SaslOffer { mechanism: None, login: login(b"PLAIN", first) },
        Composite::SaslOutcome => Performative::SaslOutcome { code: first.number() },
        _ => return Some(Decoded::Other),
    };
    Some(Decoded::Performative { channel, performative: Box::new(performative) })
}

/// Overwrites SASL's challenges and responses in a frame. If the frame cannot be read, all of it after the header is
/// overwritten.
pub(super) fn blank_secrets(bytes: &mut [u8]) {
    let header = Header::parse(bytes).filter(|header| header.kind == frame::SASL && header.len == bytes.len());
    let Some(body) = header.and_then(|header| bytes.get(header.offset..)) else { return };
    let secret = frame::performative(body).map_or(Some(body), |item| match item.composite()? {
        Composite::SaslInit | Composite::SaslOutcome => item.items().nth(1)?.text(),
        Composite::SaslChallenge | Composite::SaslResponse => item.items().next()?.text(),
        _ => None,
    });
    if let Some(secret) = secret {
        let start = secret.as_ptr().addr() - bytes.as_ptr().addr();
        let end = start + secret.len();
        bytes[start..end].fill(0);
    }
}
