//! The records of requests, and what RabbitMQ declares for them.

use crate::model::{
    Action, Close, Command, Consume, Counts, Declaration, ErrorCode, Fields, Moment, Name, Peer, Value,
};
use crate::outcome::Recorder;
use crate::protocol::implied::{Implied, NEW_QUEUE};
use crate::protocol::stream::decoded::Request;
use crate::protocol::stream::wire::command::{self, Start};

fn stream_declaration() -> Declaration {
    let mut arguments = Vec::new();
    Value::Text(b"stream").write_entry(b"x-queue-type", &mut arguments);
    Declaration { durable: true, arguments: arguments[..].into(), ..Declaration::default() }
}

/// Gives the end that a code stands for, and its keys for printing.
pub(super) fn failure(by: Peer, code: u16, reason: Option<Name>) -> (Close, Fields) {
    let error = match code {
        command::NO_STREAM => ErrorCode::NotFound,
        command::VHOST_REFUSED => ErrorCode::NotAllowed,
        command::ACCESS_REFUSED => ErrorCode::AccessRefused,
        _ => ErrorCode::Other(code.into()),
    };
    let reason = reason.unwrap_or(command::words(code).into());
    let fields =
        Fields::default().with("by", by.name()).with("reply_code", u64::from(code)).with("reply_text", reason.clone());
    (Close { error: Some(error), reason: Some(reason), ..Close::by(by) }, fields)
}

/// Makes the record of a request, if it gets one. `ended` is the stream of the publisher or subscription that it ends.
pub(super) fn command(request: &Request, ended: Option<Name>, asked: Moment) -> Option<Command> {
    let fields = Fields::default();
    let (action, channel, stream, fields) = match request {
        Request::Authenticate { .. } | Request::Open { .. } | Request::QuerySequence { .. } => return None,
        Request::DeclarePublisher { publisher, reference, stream } => {
            let reference = Some(reference.clone()).filter(|name| !name.is_empty());
            (Action::SenderAttach, Some(*publisher), Some(stream.clone()), fields.with("reference", reference))
        }
        Request::DeletePublisher { publisher } => {
            (Action::SenderDetach(Close::by(Peer::Client)), Some(*publisher), ended, fields)
        }
        Request::Subscribe(own) => {
            let fields = match own.start {
                Start::First => fields.with("start", "first"),
                Start::Last => fields.with("start", "last"),
                Start::Next => fields.with("start", "next"),
                Start::Offset(offset) => fields.with("start", "offset").with("offset", offset),
                Start::Time(millis) => fields.with("start", "timestamp").with("timestamp_ms", millis),
            };
            let action = Action::Consume(Consume { auto_ack: true, ..Consume::default() });
            (action, Some(own.subscription), Some(own.stream.clone()), fields.with("name", own.name.clone()))
        }
        Request::Unsubscribe { subscription } => {
            (Action::Cancel { tag: None, close: Close::by(Peer::Client) }, Some(*subscription), ended, fields)
        }
        Request::Create { stream } => {
            (Action::QueueDeclare(stream_declaration(), Counts::default()), None, Some(stream.clone()), fields)
        }
        Request::Delete { stream } => (Action::QueueDelete(Counts::default()), None, Some(stream.clone()), fields),
        Request::CreateSuperStream { name, partitions } => {
            let declaration =
                Declaration { durable: true, exchange_type: Some("direct".into()), ..Declaration::default() };
            let fields = fields.with("partitions", partitions.len() as u64);
            let mut command = Command::new(Action::ExchangeDeclare(declaration), None, asked, fields);
            command.set_exchange(Some(name.clone()));
            return Some(command);
        }
        Request::DeleteSuperStream { name } => {
            let mut command = Command::new(Action::ExchangeDelete, None, asked, fields);
            command.set_exchange(Some(name.clone()));
            return Some(command);
        }
    };
    let mut command = Command::new(action, channel.map(u16::from), asked, fields);
    command.set_queue(stream);
    Some(command)
}

/// Tells the linker what a request that has succeeded shows of the broker.
pub(super) fn imply(request: &Request, asked: Moment, recorder: &mut Recorder<'_>) {
    let create = |queue, recorder: &mut Recorder<'_>| {
        let implied = Implied { queue, asked };
        implied.delete(recorder);
        implied.declare(stream_declaration(), NEW_QUEUE, recorder);
        implied
    };
    match request {
        Request::DeclarePublisher { stream, .. } => Implied { queue: stream, asked }.exists(recorder),
        Request::Subscribe(own) => Implied { queue: &own.stream, asked }.exists(recorder),
        Request::Create { stream } => _ = create(stream, recorder),
        Request::CreateSuperStream { name, partitions } => {
            for (stream, key) in partitions {
                create(stream, recorder).bind(name, key, true, recorder);
            }
        }
        _ => {}
    }
}
