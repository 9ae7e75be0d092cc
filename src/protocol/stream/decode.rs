//! Frames of the stream protocol into messages and commands.

use super::decoded::{Command, Decoded, Request, Response, Software, Subscribe};
use super::raw::Place;
use super::wire::command::{self as wire, Pairs};
use super::wire::frame::{Header, PEER_PROPERTIES, RESPONSE};
use crate::model::{Name, Peer, Value};
use crate::protocol::amqp10::{self, Transferred};
use crate::protocol::decoding::Decoding;
use crate::protocol::sasl;
use crate::protocol::session::product;

pub(super) fn message(from: Peer, place: Place, encoded: Transferred, decoding: &mut Decoding<'_>) -> Decoded {
    let mut extras = Vec::with_capacity(64);
    let name: &[u8] = if from == Peer::Client { b"publishing_id" } else { b"offset" };
    match i64::try_from(place.number) {
        Ok(number) => Value::from(number).write_entry(name, &mut extras),
        Err(_) => Value::Text(place.number.to_string().as_bytes()).write_entry(name, &mut extras),
    }
    if let Some(packing) = place.packing {
        Value::Text(packing.name().as_bytes()).write_entry(b"sub_entry", &mut extras);
    }
    if let Some(value) = &place.filter_value {
        Value::Text(value).write_entry(b"filter_value", &mut extras);
    }
    let mut message = amqp10::stored_message(from, encoded, &extras, decoding);
    message.channel = place.owner.into();
    if from == Peer::Broker {
        message.delivery_tag = Some(place.number);
        message.redelivered = Some(false);
        message.marks.from_stream = true;
    }
    Decoded::Message { message, number: place.number, begins_entry: place.begins_entry }
}

fn get<'a>(pairs: &Pairs<'a>, wanted: &str) -> Option<&'a [u8]> {
    pairs.iter().find(|(name, _)| *name == wanted.as_bytes()).map(|(_, value)| *value)
}

fn software(properties: &Pairs<'_>) -> Software {
    Software {
        product: product(get(properties, "product"), get(properties, "version")),
        connection_name: get(properties, "connection_name").filter(|name| !name.is_empty()).map(Name::from),
        cluster: get(properties, "cluster_name").map(Name::from),
    }
}

fn request(correlation: u32, request: wire::Request<'_>, claims: &[String]) -> Command {
    let request = match request {
        wire::Request::PeerProperties(properties) => return Command::Introduce(software(&properties)),
        wire::Request::Authenticate { mechanism, response } => {
            Request::Authenticate { mechanism: mechanism.into(), login: sasl::login(mechanism, response, claims) }
        }
        wire::Request::Open { vhost } => Request::Open { vhost: vhost.into() },
        wire::Request::DeclarePublisher { publisher, reference, stream } => {
            Request::DeclarePublisher { publisher, reference: reference.into(), stream: stream.into() }
        }
        wire::Request::QuerySequence { reference, stream } => {
            Request::QuerySequence { reference: reference.into(), stream: stream.into() }
        }
        wire::Request::DeletePublisher { publisher } => Request::DeletePublisher { publisher },
        wire::Request::Subscribe { subscription, stream, start, properties } => Request::Subscribe(Subscribe {
            subscription,
            stream: stream.into(),
            start,
            name: get(&properties, "name").map(Name::from),
            is_selective: properties
                .iter()
                .any(|(name, _)| name.starts_with(b"filter.") || *name == b"single-active-consumer"),
        }),
        wire::Request::Unsubscribe { subscription } => Request::Unsubscribe { subscription },
        wire::Request::Create { stream } => Request::Create { stream: stream.into() },
        wire::Request::Delete { stream } => Request::Delete { stream: stream.into() },
        wire::Request::CreateSuperStream { name, partitions, keys } => {
            let partitions =
                partitions.into_iter().zip(keys).map(|(stream, key)| (stream.into(), key.into())).collect();
            Request::CreateSuperStream { name: name.into(), partitions }
        }
        wire::Request::DeleteSuperStream { name } => Request::DeleteSuperStream { name: name.into() },
    };
    Command::Request(correlation, request)
}

pub(super) fn command(frame: &[u8], decoding: &mut Decoding<'_>) -> Option<Decoded> {
    let header = Header::parse(frame).ok()??;
    let Some(command) = wire::Command::parse(header, frame, false) else {
        return decoding.unreadable("its fields do not fit its key");
    };
    let key = header.key & !RESPONSE;
    let command = match command {
        wire::Command::Answers { publisher, answers } => {
            return Some(Decoded::Answers { publisher, answers: answers.into() });
        }
        wire::Command::Heartbeat | wire::Command::Other => return Some(Decoded::Other),
        wire::Command::Request(correlation, own) => request(correlation, own, decoding.user_claims),
        wire::Command::Response { rest, .. } if key == PEER_PROPERTIES => {
            Command::Introduce(software(&wire::pairs(rest).map(|(_, pairs)| pairs).unwrap_or_default()))
        }
        wire::Command::Response { correlation, code, rest } => Command::Response(Response {
            key,
            correlation,
            code,
            number: rest.first_chunk().copied().map(u64::from_be_bytes),
        }),
        wire::Command::StoreOffset { reference, stream, offset } => {
            Command::StoreOffset { reference: reference.into(), stream: stream.into(), offset }
        }
        wire::Command::Unavailable { code, stream } => Command::Unavailable { code, stream: stream.into() },
        wire::Command::Tune { frame_max, heartbeat } => Command::Tune { frame_max, heartbeat },
        wire::Command::Close { code, reason } => Command::Close { code, reason: reason.into() },
    };
    Some(Decoded::Command(Box::new(command)))
}
