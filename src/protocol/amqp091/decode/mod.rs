//! 0-9-1 frames into messages, settlements and methods.

mod meaning;

use self::meaning::Values;
use super::decoded::{Decoded, MethodFrame};
use super::raw::Content;
use super::wire::content::ContentHeader;
use super::wire::method::{Argument, Arguments};
use super::wire::spec::{Domain, Method};
use super::wire::{frame, method};
use crate::correlate::fingerprint;
use crate::model::{Field, Fields, Kind, Message, Name, Peer, Properties, Protocol, Span};
use crate::protocol::decoding::Decoding;

/// The specification keeps these arguments only for their place.
const RESERVED: [&str; 7] =
    ["ticket", "capabilities", "insist", "known_hosts", "out_of_band", "channel_id", "cluster_id"];
const BAD_ARGUMENTS: &str = "its arguments do not fit its method";

pub(super) fn method(
    from: Peer,
    protocol: Protocol,
    channel: u16,
    payload: &[u8],
    decoding: &mut Decoding<'_>,
) -> Option<Decoded> {
    let Some((method, encoded)) = method::identify(payload, protocol) else {
        return decoding.unreadable("its method is unknown");
    };
    if method.sender() == Some(from.other()) {
        return decoding.unreadable("its method is one that only the other peer sends");
    }
    if matches!(method, Method::BasicAck | Method::BasicNack | Method::BasicReject) {
        let Some(settlement) = method::settlement(method, encoded) else { return decoding.unreadable(BAD_ARGUMENTS) };
        return Some(Decoded::Settle { channel, settlement });
    }
    let mut fields = Fields::default();
    let mut values = Values::default();
    let mut arguments = Arguments::new(method, encoded);
    for (name, argument) in arguments.by_ref() {
        values.push(argument);
        match argument {
            _ if RESERVED.contains(&name) => {}
            Argument::Flag(flag) => fields.set(name, flag),
            Argument::Number(number) => fields.set(name, number),
            Argument::Text(text) => fields.set(name, Name::from(text)),
            Argument::Table(table) => fields.set(name, Field::Table(table.0.into())),
            Argument::Secret(_) => {}
        }
    }
    if !arguments.is_exhausted() && !arguments.is_complete() {
        return decoding.unreadable(BAD_ARGUMENTS);
    }
    let meaning = meaning::of(from, method, &values, decoding.user_claims);
    Some(Decoded::Method(Box::new(MethodFrame { channel, method, meaning, fields })))
}

pub(super) fn message(from: Peer, content: Content, decoding: &mut Decoding<'_>) -> Option<Box<Message>> {
    let Content { channel, bytes, method_len, header_len, body_hash } = content;
    let (method_frame, rest) = bytes.split_at(method_len as usize);
    let (method, arguments) = method::identify(method_frame, Protocol::V091).unwrap_or((Method::BasicPublish, &[]));
    if method.sender() != Some(from) {
        decoding.malformed("its method is one that only the other peer sends");
        return None;
    }
    let kind = match method {
        Method::BasicDeliver => Kind::Deliver,
        Method::BasicGetOk => Kind::Get,
        Method::BasicReturn => Kind::Return,
        _ => Kind::Publish,
    };
    let mut message = Box::new(Message::new(kind, channel, Vec::new()));

    let span = |part: Option<&[u8]>| part.map_or(Span::ABSENT, |part| Span::within(&bytes, part));
    match method::envelope(method, arguments) {
        Some(envelope) => {
            message.exchange = span(Some(envelope.exchange));
            message.routing_key = span(Some(envelope.routing_key));
            message.route = Message::route_of(envelope.exchange, envelope.routing_key);
            message.consumer_tag = span(envelope.consumer_tag);
            message.delivery_tag = envelope.delivery_tag;
            message.redelivered = envelope.redelivered;
            message.mandatory = envelope.mandatory;
            message.message_count = envelope.message_count;
            message.reply_code = envelope.reply.map(|(code, _)| code);
            message.reply_text = span(envelope.reply.map(|(_, text)| text));
        }
        None if method_len > 0 => decoding.malformed(BAD_ARGUMENTS),
        None => message.lacks_method = true,
    }
    if let Some(header) = ContentHeader::parse(&rest[..header_len as usize]) {
        let (identity, marks, well_formed) =
            fingerprint::identify(body_hash.unwrap_or(0), Properties::new(header.properties), &mut decoding.scratch);
        message.body_size = Some(header.body_size);
        message.identity = body_hash.map(|_| identity);
        message.marks = marks;
        if well_formed && header.properties.len() >= 2 {
            message.properties = span(Some(header.properties));
        } else if body_hash.is_some() {
            decoding.malformed("its properties do not match their flags");
        }
    }
    message.body_start = method_len + header_len;
    message.bytes = bytes;
    Some(message)
}

/// Overwrites the password or token in a frame. If it cannot be found, all of the arguments are overwritten.
pub(super) fn blank_secrets(frame: &mut [u8]) {
    if frame.first() != Some(&(frame::Kind::Method as u8)) {
        return;
    }
    let Some((method, encoded)) = method::identify(&frame[frame::HEADER_LEN..], Protocol::V091) else { return };
    if method.arguments().iter().all(|&(_, domain)| domain != Domain::Secret) {
        return;
    }
    let secret = Arguments::new(method, encoded).find_map(|(_, argument)| match argument {
        Argument::Secret(secret) => Some(secret),
        _ => None,
    });
    let secret = secret.unwrap_or(encoded);
    let start = secret.as_ptr().addr() - frame.as_ptr().addr();
    let end = start + secret.len();
    frame[start..end].fill(0);
}
