//! Over AMQP 1.0, RabbitMQ takes declarations as HTTP-like requests to `/management`. They become the
//! same records as those of 0-9-1.

use std::collections::VecDeque;

use crate::model::{Action, Command, Field, Fields, Kind, Name, Property, Table, Value};
use crate::outcome::Recorder;
use crate::protocol::amqp10::decoded::{Control, Transfer};
use crate::protocol::amqp10::wire::address::unescape;

const MOST_OPEN: usize = 256;

/// Requests that await their reply, by message id.
#[derive(Default)]
pub(super) struct Management(VecDeque<(Name, Command)>);

fn with_options(mut fields: Fields, body: Table<'_>, flags: &[&'static str]) -> Fields {
    flags.iter().for_each(|flag| fields.set(flag, body.get(flag.as_bytes()) == Some(Value::Bool(true))));
    let arguments = body.get(b"arguments").and_then(Value::table).unwrap_or_default();
    fields.with("arguments", Field::Table(arguments.0.into()))
}

fn binding(is_bind: bool, [source, queue, exchange, key]: [Option<Name>; 4]) -> (Action, Fields) {
    let fields = Fields::default().with("routing_key", key);
    match (queue, is_bind) {
        (Some(queue), _) => (
            if is_bind { Action::QueueBind } else { Action::QueueUnbind },
            fields.with("queue", queue).with("exchange", source),
        ),
        (None, true) => (Action::ExchangeBind, fields.with("source", source).with("destination", exchange)),
        (None, false) => (Action::ExchangeUnbind, fields.with("source", source).with("destination", exchange)),
    }
}

fn request(verb: &[u8], path: &[u8], body: Table<'_>) -> (Action, Fields) {
    let parts: Vec<&[u8]> = path.splitn(5, |&byte| byte == b'/').skip(1).collect();
    let named = |key, name: &[u8]| Fields::default().with(key, unescape(name));
    let text = |key: &str| body.text(key.as_bytes()).map(Name::from);
    match (verb, &parts[..]) {
        (b"PUT", [b"queues", name]) => {
            (Action::QueueDeclare, with_options(named("queue", name), body, &["durable", "exclusive", "auto_delete"]))
        }
        (b"GET", [b"queues", name]) => (Action::QueueDeclare, named("queue", name).with("passive", true)),
        (b"DELETE", [b"queues", name]) => (Action::QueueDelete, named("queue", name)),
        (b"DELETE", [b"queues", name, b"messages"]) => (Action::QueuePurge, named("queue", name)),
        (b"PUT", [b"exchanges", name]) => {
            let fields = named("exchange", name).with("type", text("type"));
            (Action::ExchangeDeclare, with_options(fields, body, &["durable", "auto_delete", "internal"]))
        }
        (b"DELETE", [b"exchanges", name]) => (Action::ExchangeDelete, named("exchange", name)),
        (b"POST", [b"bindings"]) => {
            let (action, fields) =
                binding(true, ["source", "destination_queue", "destination_exchange", "binding_key"].map(text));
            (action, with_options(fields, body, &[]))
        }
        (b"DELETE", [b"bindings", name]) => {
            let part = |key: &str| {
                name.split(|&byte| byte == b';').find_map(|part| part.strip_prefix(key.as_bytes())).map(unescape)
            };
            let (action, fields) = binding(false, ["src=", "dstq=", "dste=", "key="].map(part));
            // Arguments are named by a hash, so which binding goes is then unknown.
            (action, fields.with("arguments_hash", part("args=").filter(|hash| !hash.is_empty())))
        }
        (b"PUT", [b"auth", b"tokens"]) => (Action::UpdateSecret, Fields::default()),
        _ => (Action::Management, Fields::default().with("method", Name::from(verb)).with("path", Name::from(path))),
    }
}

impl Management {
    pub(super) fn transfer(&mut self, Transfer { message, control, .. }: &Transfer, recorder: &mut Recorder<'_>) {
        let body = if let Some(Control::Map(entries)) = control { Table(entries) } else { Table::default() };
        let extra = |key: &[u8]| message.extras().text(key).unwrap_or_default();
        let id = |property: Property| message.properties().text(property).unwrap_or(extra(property.name().as_bytes()));
        if message.kind == Kind::Publish {
            self.give_up(MOST_OPEN - 1, recorder);
            let (action, fields) = request(extra(b"subject"), extra(b"to"), body);
            let command =
                Command { action, channel: Some(message.channel), asked: recorder.moment(), trouble: false, fields };
            return self.0.push_back((id(Property::MessageId).into(), command));
        }
        let place = self.0.iter().position(|(own, _)| **own == *id(Property::CorrelationId));
        let Some((_, mut command)) = place.and_then(|place| self.0.remove(place)) else { return };
        let status = str::from_utf8(extra(b"subject")).ok().and_then(|status| status.parse::<u64>().ok());
        command.fields.set("status", status);
        if status.is_some_and(|status| status < 300) {
            // The broker names a queue that has no name.
            body.text(b"name").into_iter().for_each(|name| command.fields.set("queue", Name::from(name)));
            for key in ["message_count", "consumer_count"] {
                body.integer(key.as_bytes()).into_iter().for_each(|count| command.fields.set(key, count as u64));
            }
        } else {
            let request = Fields::default().with("request", command.action.name_in(recorder.client.protocol));
            command.trouble = !command.fields.flag("passive");
            (command.action, command.fields) = (Action::Management, request.with_all(command.fields));
        }
        recorder.report(command);
    }

    /// Writes the oldest requests as unanswered, until `left` remain.
    pub(super) fn give_up(&mut self, left: usize, recorder: &mut Recorder<'_>) {
        for (_, mut command) in self.0.drain(..self.0.len().saturating_sub(left)) {
            command.fields.set("unanswered", true);
            recorder.report(command);
        }
    }
}
