//! Over AMQP 1.0, RabbitMQ takes declarations as HTTP-like requests to `/management`. They become the
//! same records as those of 0-9-1.

use std::collections::VecDeque;

use crate::model::{
    Action, BindingArguments, Command, Counts, Declaration, Field, Fields, Kind, Name, Property, Table, Value,
};
use crate::outcome::Recorder;
use crate::protocol::amqp10::decoded::{Control, Transfer};
use crate::protocol::amqp10::wire::address::unescape;

const MOST_OPEN: usize = 256;

/// Requests that await their reply, by message id.
#[derive(Default)]
pub(super) struct Management(VecDeque<(Name, Command)>);

fn arguments(body: Table<'_>) -> Name {
    body.get(b"arguments").and_then(Value::table).unwrap_or_default().0.into()
}

/// Reads the options of a declaration, and prints those that `flags` names.
fn declaration(body: Table<'_>, flags: [&'static str; 3], fields: &mut Fields) -> Declaration {
    let flag = |name: &str| body.get(name.as_bytes()) == Some(Value::Bool(true));
    for name in flags {
        fields.set(name, flag(name));
    }
    fields.set("arguments", Field::Table(arguments(body)));
    Declaration {
        passive: false,
        durable: flag("durable"),
        exclusive: flag("exclusive"),
        auto_delete: flag("auto_delete"),
        exchange_type: body.text(b"type").map(Name::from),
        arguments: arguments(body),
    }
}

/// Names the ends of a binding. It leads to the queue if there is one, and else to the exchange.
fn name_binding(command: &mut Command, [source, queue, exchange, key]: [Option<Name>; 4]) {
    command.set_routing_key(key);
    if queue.is_some() {
        command.set_queue(queue);
        command.set_exchange(source);
    } else {
        command.fields.set("source", source.clone());
        command.fields.set("destination", exchange.clone());
        command.names.source = source;
        command.names.destination = exchange;
    }
}

/// Gives the action of a request, and writes the rest of it into `command`.
fn request(verb: &[u8], path: &[u8], body: Table<'_>, command: &mut Command) -> Action {
    let parts: Vec<&[u8]> = path.splitn(5, |&byte| byte == b'/').skip(1).collect();
    match parts[..] {
        [b"queues", name] if matches!(verb, b"PUT" | b"GET" | b"DELETE") => command.set_queue(Some(unescape(name))),
        [b"queues", name, b"messages"] if verb == b"DELETE" => command.set_queue(Some(unescape(name))),
        [b"exchanges", name] if matches!(verb, b"PUT" | b"DELETE") => command.set_exchange(Some(unescape(name))),
        _ => {}
    }
    let text = |key: &str| body.text(key.as_bytes()).map(Name::from);
    match (verb, &parts[..]) {
        (b"PUT", [b"queues", _]) => {
            let declaration = declaration(body, ["durable", "exclusive", "auto_delete"], &mut command.fields);
            Action::QueueDeclare(declaration, Counts::default())
        }
        (b"GET", [b"queues", _]) => {
            command.fields.set("passive", true);
            Action::QueueDeclare(Declaration { passive: true, ..Declaration::default() }, Counts::default())
        }
        (b"DELETE", [b"queues", _]) => Action::QueueDelete(Counts::default()),
        (b"DELETE", [b"queues", _, b"messages"]) => Action::QueuePurge(Counts::default()),
        (b"PUT", [b"exchanges", _]) => {
            command.fields.set("type", text("type"));
            Action::ExchangeDeclare(declaration(body, ["durable", "auto_delete", "internal"], &mut command.fields))
        }
        (b"DELETE", [b"exchanges", _]) => Action::ExchangeDelete,
        (b"POST", [b"bindings"]) => {
            name_binding(command, ["source", "destination_queue", "destination_exchange", "binding_key"].map(text));
            command.fields.set("arguments", Field::Table(arguments(body)));
            let action = if command.names.queue.is_some() { Action::QueueBind } else { Action::ExchangeBind };
            action(BindingArguments::Given(arguments(body)))
        }
        (b"DELETE", [b"bindings", name]) => {
            let part = |key: &str| {
                name.split(|&byte| byte == b';').find_map(|part| part.strip_prefix(key.as_bytes())).map(unescape)
            };
            name_binding(command, ["src=", "dstq=", "dste=", "key="].map(part));
            let hash = part("args=").filter(|hash| !hash.is_empty());
            command.fields.set("arguments_hash", hash.clone());
            let action = if command.names.queue.is_some() { Action::QueueUnbind } else { Action::ExchangeUnbind };
            action(if hash.is_some() { BindingArguments::Hashed } else { BindingArguments::Given(Name::default()) })
        }
        (b"PUT", [b"auth", b"tokens"]) => Action::UpdateSecret,
        _ => {
            command.fields.set("method", Name::from(verb));
            command.fields.set("path", Name::from(path));
            Action::Management
        }
    }
}

/// Adds to a request what the reply tells. The broker names a queue that has no name.
fn complete(command: &mut Command, reply: Table<'_>) {
    if let Some(name) = reply.text(b"name") {
        command.set_queue(Some(name.into()));
    }
    let [messages, consumers] = ["message_count", "consumer_count"].map(|key| {
        let count = reply.integer(key.as_bytes())? as u64;
        command.fields.set(key, count);
        Some(count)
    });
    command.set_counts(Counts { messages, consumers });
}

impl Management {
    pub(super) fn transfer(&mut self, Transfer { message, control, .. }: &Transfer, recorder: &mut Recorder<'_>) {
        let body = if let Some(Control::Map(entries)) = control { Table(entries) } else { Table::default() };
        let extra = |key: &[u8]| message.extras().text(key).unwrap_or_default();
        let id = |property: Property| message.properties().text(property).unwrap_or(extra(property.name().as_bytes()));
        if message.kind == Kind::Publish {
            self.give_up(MOST_OPEN - 1, recorder);
            let mut command =
                Command::new(Action::Management, Some(message.channel), recorder.moment(), Fields::default());
            command.action = request(extra(b"subject"), extra(b"to"), body, &mut command);
            self.0.push_back((id(Property::MessageId).into(), command));
            return;
        }
        let place = self.0.iter().position(|(own, _)| **own == *id(Property::CorrelationId));
        let Some((_, mut command)) = place.and_then(|place| self.0.remove(place)) else { return };
        let status = str::from_utf8(extra(b"subject")).ok().and_then(|status| status.parse::<u64>().ok());
        command.fields.set("status", status);
        if status.is_some_and(|status| status < 300) {
            complete(&mut command, body);
        } else {
            let request = Fields::default().with("request", command.action.name_in(recorder.client.protocol));
            command.trouble = !matches!(command.action, Action::QueueDeclare(Declaration { passive: true, .. }, _));
            command.action = Action::Management;
            command.fields = request.with_all(command.fields);
        }
        recorder.report(command);
    }

    /// Writes the oldest requests as unanswered, until `left` remain.
    pub(super) fn give_up(&mut self, left: usize, recorder: &mut Recorder<'_>) {
        for (_, mut command) in self.0.drain(..self.0.len().saturating_sub(left)) {
            command.mark_unanswered();
            command.fields.set("waited_us", recorder.micros_since(command.asked));
            recorder.report(command);
        }
    }
}
