//! AMQP 1.0 frames into messages, dispositions and performatives.

mod message;
mod properties;
mod tables;

pub(super) use self::message::transfer;
use self::tables::name;
use super::decoded::{Decoded, Disposition, Performative};
use super::wire::frame;
use super::wire::frame::Header;
use super::wire::spec::Composite;
use super::wire::value::Item;
use crate::model::{Fields, Name};
use crate::protocol::decoding::Decoding;
use crate::protocol::sasl;

/// As `condition: description`.
fn reason(error: Item<'_>) -> Option<Name> {
    let [condition, description] = error.fields();
    let both =
        description.text().map(|description| [condition.text().unwrap_or_default(), description].join(&b": "[..]));
    both.map(|both| both[..].into()).or(name(condition))
}

fn failure(error: Item<'_>) -> Fields {
    match error.fields() {
        [condition] if !condition.is_null() => {
            Fields::default().with("condition", name(condition)).with("reply_text", reason(error))
        }
        _ => Fields::default(),
    }
}

fn disposition(channel: u16, item: Item<'_>) -> Option<Disposition> {
    let [role, first, last, settled, mut state] = item.fields();
    let mut transaction = None;
    if state.composite() == Some(Composite::TransactionalState) {
        let [id, outcome] = state.fields();
        (transaction, state) = (name(id), outcome);
    }
    let (first, kind) = (first.number()? as u32, state.composite());
    let reason = state.items().next().filter(|_| kind == Some(Composite::Rejected)).and_then(reason);
    let (by_receiver, last) = (role.is_true(), last.number().map_or(first, |last| last as u32));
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

fn open(item: Item<'_>) -> Fields {
    let [container, hostname, frame_max, channel_max, idle_time_out, .., properties] = item.fields::<10>();
    let property = |key: &[u8]| name(properties.get(key));
    Fields::default()
        .with("container_id", name(container))
        .with("hostname", name(hostname))
        .with("frame_max", frame_max.number())
        .with("channel_max", channel_max.number())
        .with("idle_time_out", idle_time_out.number())
        .with("product", property(b"product"))
        .with("version", property(b"version"))
        .with("connection_name", property(b"connection_name"))
        .with("cluster_name", property(b"cluster_name"))
        .with("node", property(b"node"))
}

fn attach(item: Item<'_>) -> Fields {
    const SETTLED: u64 = 1;
    let [link, handle, role, settle_mode, _, source, target] = item.fields();
    let is_coordinator = target.composite() == Some(Composite::Coordinator);
    let address = |terminus: Item<'_>| terminus.items().next().and_then(name);
    Fields::default()
        .with("link", name(link))
        .with("handle", handle.number())
        .with("receives", role.is_true())
        .with("presettled", settle_mode.number() == Some(SETTLED))
        .with("has_source", !source.is_null())
        .with("has_target", !target.is_null())
        .with("is_coordinator", is_coordinator)
        .with("source", address(source))
        .with("target", address(target).filter(|_| !is_coordinator))
}

pub(super) fn performative(channel: u16, bytes: &[u8], decoding: &mut Decoding<'_>) -> Option<Decoded> {
    const MALFORMED: &str = "its fields do not fit its performative";
    let Some((item, kind)) = frame::performative(bytes).and_then(|item| Some((item, item.composite()?))) else {
        return decoding.unreadable(MALFORMED);
    };
    let [first, second, third] = item.fields();
    let login = |mechanism: &[u8], response: Item<'_>| {
        let login = sasl::login(mechanism, response.text().unwrap_or_default(), decoding.user_claims);
        Fields::default().with("user", login.user).with("token", login.by_token)
    };
    let fields = match kind {
        Composite::Disposition => {
            let Some(disposition) = disposition(channel, item) else { return decoding.unreadable(MALFORMED) };
            return Some(Decoded::Disposition(Box::new(disposition)));
        }
        Composite::Open => open(item),
        Composite::Begin => Fields::default().with("remote_channel", first.number()),
        Composite::Attach => attach(item),
        Composite::Detach => failure(third).with("handle", first.number()),
        Composite::End | Composite::Close => failure(first),
        Composite::SaslInit => login(first.text().unwrap_or_default(), second).with("mechanism", name(first)),
        // It counts only if the mechanism turns out to be this one.
        Composite::SaslResponse => login(b"PLAIN", first),
        Composite::SaslOutcome => Fields::default().with("sasl_code", first.number()),
        _ => return Some(Decoded::Flow),
    };
    Some(Decoded::Performative(Box::new(Performative { channel, kind, fields })))
}

/// Overwrites the challenges and responses of SASL in a frame. What cannot be told from them goes too.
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
