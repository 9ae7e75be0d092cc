//! Gives types to the arguments that code reads. They are taken by their place, as [`Method::arguments`] lists them.

use smallvec::SmallVec;

use crate::model::{Action, BindingArguments, Close, Consume, Counts, Declaration, Name, Names, Peer, Table};
use crate::protocol::amqp091::decoded::{Answer, CloseReason, Meaning, Offer, Request, Tune};
use crate::protocol::amqp091::wire::method::Argument;
use crate::protocol::amqp091::wire::spec::Method;
use crate::protocol::sasl;
use crate::protocol::session::product;

/// A method's arguments in wire order.
#[derive(Default)]
pub(super) struct Values<'a>(SmallVec<[Argument<'a>; 9]>);

/// One argument. It is absent where a frame ends early, as those of 0-8 do.
#[derive(Clone, Copy)]
struct Given<'a>(Option<Argument<'a>>);

impl<'a> Values<'a> {
    pub(super) fn push(&mut self, argument: Argument<'a>) {
        self.0.push(argument);
    }

    fn first<const COUNT: usize>(&self) -> [Given<'a>; COUNT] {
        std::array::from_fn(|place| Given(self.0.get(place).copied()))
    }
}

impl<'a> Given<'a> {
    fn flag(self) -> bool {
        debug_assert!(matches!(self.0, None | Some(Argument::Flag(_))), "the place of a flag is wrong");
        self.0 == Some(Argument::Flag(true))
    }

    fn number(self) -> Option<u64> {
        debug_assert!(matches!(self.0, None | Some(Argument::Number(_))), "the place of a number is wrong");
        if let Argument::Number(number) = self.0? { Some(number) } else { None }
    }

    fn bytes(self) -> Option<&'a [u8]> {
        debug_assert!(
            matches!(self.0, None | Some(Argument::Text(_) | Argument::Secret(_))),
            "the place of a string is wrong"
        );
        if let Argument::Text(bytes) | Argument::Secret(bytes) = self.0? { Some(bytes) } else { None }
    }

    fn name(self) -> Option<Name> {
        self.bytes().map(Name::from)
    }

    fn table(self) -> Table<'a> {
        debug_assert!(matches!(self.0, None | Some(Argument::Table(_))), "the place of a table is wrong");
        if let Some(Argument::Table(table)) = self.0 { table } else { Table::default() }
    }
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

fn product_of(properties: Table<'_>) -> Option<Name> {
    product(properties.text(b"product"), properties.text(b"version").or(properties.text(b"product_version")))
}

pub(super) fn of(from: Peer, method: Method, values: &Values<'_>, user_claims: &[String]) -> Meaning {
    let [first, second, third, fourth] = values.first();
    match method {
        Method::ConnectionStart => {
            let properties = third.table();
            Meaning::Start {
                cluster: properties.text(b"cluster_name").map(Name::from),
                product: product_of(properties),
            }
        }
        Method::ConnectionStartOk => {
            let properties = first.table();
            let mechanism = second;
            let response = third;
            Meaning::StartOk(Offer {
                mechanism: mechanism.name(),
                login: sasl::login(
                    mechanism.bytes().unwrap_or_default(),
                    response.bytes().unwrap_or_default(),
                    user_claims,
                ),
                connection_name: properties.text(b"connection_name").map(Name::from),
                library: product_of(properties),
            })
        }
        Method::ConnectionTune | Method::ConnectionTuneOk => {
            let tune = Tune { channel_max: first.number(), frame_max: second.number(), heartbeat: third.number() };
            if method == Method::ConnectionTune { Meaning::Tune(tune) } else { Meaning::TuneOk(tune) }
        }
        Method::ConnectionOpen => Meaning::Open { vhost: first.name() },
        Method::ConnectionOpenOk => Meaning::OpenOk,
        Method::ConnectionClose | Method::ChannelClose => {
            let ids = third.number().zip(fourth.number());
            let method = ids.and_then(|(class, id)| Method::from_ids(class as u16, id as u16));
            Meaning::Close(CloseReason { code: first.number(), text: second.name(), method })
        }
        Method::ChannelCloseOk => Meaning::CloseOk,
        Method::ConnectionBlocked => Meaning::Announcement(Action::Blocked { reason: first.name() }),
        Method::ConnectionUnblocked => Meaning::Announcement(Action::Unblocked),
        Method::ConnectionUpdateSecret => Meaning::Announcement(Action::UpdateSecret),
        _ => match request(from, method, values) {
            Some(request) => Meaning::Request(request),
            None => answer(method, values).map_or(Meaning::Other, Meaning::Answer),
        },
    }
}

fn request(from: Peer, method: Method, values: &Values<'_>) -> Option<Request> {
    let absent = Given(None);
    let mut names = Names::default();
    let (action, nowait) = match method {
        Method::ExchangeDeclare => {
            let [_, exchange, kind, passive, durable, auto_delete, _internal, nowait, arguments] = values.first();
            names.exchange = exchange.name();
            let declaration = Declaration {
                passive: passive.flag(),
                durable: durable.flag(),
                exclusive: false,
                auto_delete: auto_delete.flag(),
                exchange_type: kind.name(),
                arguments: arguments.table().0.into(),
            };
            (Action::ExchangeDeclare(declaration), nowait)
        }
        Method::ExchangeDelete => {
            let [_, exchange, _if_unused, nowait] = values.first();
            names.exchange = exchange.name();
            (Action::ExchangeDelete, nowait)
        }
        Method::ExchangeBind | Method::ExchangeUnbind => {
            let [_, destination, source, routing_key, nowait, arguments] = values.first();
            names.destination = destination.name();
            names.source = source.name();
            names.routing_key = routing_key.name();
            let action = if method == Method::ExchangeBind { Action::ExchangeBind } else { Action::ExchangeUnbind };
            (action(BindingArguments::Given(arguments.table().0.into())), nowait)
        }
        Method::QueueDeclare => {
            let [_, queue, passive, durable, exclusive, auto_delete, nowait, arguments] = values.first();
            names.queue = queue.name();
            let declaration = Declaration {
                passive: passive.flag(),
                durable: durable.flag(),
                exclusive: exclusive.flag(),
                auto_delete: auto_delete.flag(),
                exchange_type: None,
                arguments: arguments.table().0.into(),
            };
            (Action::QueueDeclare(declaration, Counts::default()), nowait)
        }
        Method::QueueBind | Method::QueueUnbind => {
            let [_, queue, exchange, routing_key, fifth, sixth] = values.first();
            names.queue = queue.name();
            names.exchange = exchange.name();
            names.routing_key = routing_key.name();
            // Only a bind has a `nowait` before its arguments.
            if method == Method::QueueBind {
                (Action::QueueBind(BindingArguments::Given(sixth.table().0.into())), fifth)
            } else {
                (Action::QueueUnbind(BindingArguments::Given(fifth.table().0.into())), absent)
            }
        }
        Method::QueuePurge => {
            let [_, queue, nowait] = values.first();
            names.queue = queue.name();
            (Action::QueuePurge(Counts::default()), nowait)
        }
        Method::QueueDelete => {
            let [_, queue, _if_unused, _if_empty, nowait] = values.first();
            names.queue = queue.name();
            (Action::QueueDelete(Counts::default()), nowait)
        }
        Method::BasicQos => {
            let [_prefetch_size, prefetch_count, global] = values.first();
            (Action::Qos { prefetch: prefetch_count.number(), is_global: global.flag() }, absent)
        }
        Method::BasicConsume => {
            let [_, queue, tag, _no_local, no_ack, _exclusive, nowait] = values.first();
            names.queue = queue.name();
            (Action::Consume(Consume { tag: tag.name(), auto_ack: no_ack.flag(), prefetch: None }), nowait)
        }
        Method::BasicCancel => {
            let [tag, nowait] = values.first();
            (Action::Cancel { tag: tag.name(), close: Close::by(from) }, nowait)
        }
        Method::BasicGet => {
            let [_, queue, no_ack] = values.first();
            names.queue = queue.name();
            return Some(Request { action: Action::GetEmpty, names, nowait: false, no_ack: no_ack.flag() });
        }
        Method::BasicRecover => (Action::Recover, absent),
        Method::BasicRecoverAsync => {
            return Some(Request { action: Action::Recover, names, nowait: true, no_ack: false });
        }
        Method::ConfirmSelect => {
            let [nowait] = values.first();
            (Action::ConfirmSelect, nowait)
        }
        Method::ChannelOpen => (Action::ChannelOpen, absent),
        Method::ChannelFlow => (Action::ChannelFlow, absent),
        Method::AccessRequest => (Action::AccessRequest, absent),
        Method::TxSelect => (Action::TxSelect, absent),
        Method::TxCommit => (Action::TxCommit, absent),
        Method::TxRollback => (Action::TxRollback, absent),
        _ => return None,
    };
    // The broker strips line ends from the names in a declaration, a deletion or a binding.
    if !matches!(action, Action::Consume(_) | Action::QueuePurge(_)) {
        let Names { queue, exchange, source, destination, .. } = &mut names;
        for name in
            [queue, exchange, source, destination].into_iter().flatten().filter(|name| name.iter().any(is_line_end))
        {
            *name = name.iter().copied().filter(|byte| !is_line_end(byte)).collect::<Vec<u8>>()[..].into();
        }
    }
    Some(Request { action, names, nowait: nowait.flag(), no_ack: false })
}

fn answer(method: Method, values: &Values<'_>) -> Option<Answer> {
    let asked_by = method.request()?;
    let action = request(Peer::Client, asked_by, &Values::default())?.action;
    let mut answer = Answer { request: asked_by, action, queue: None, consumer_tag: None, counts: Counts::default() };
    let [first, second, third] = values.first();
    match method {
        Method::QueueDeclareOk => {
            answer.queue = first.name();
            answer.counts = Counts { messages: second.number(), consumers: third.number() };
        }
        Method::QueuePurgeOk | Method::QueueDeleteOk => answer.counts.messages = first.number(),
        Method::BasicConsumeOk | Method::BasicCancelOk => answer.consumer_tag = first.name(),
        _ => {}
    }
    Some(answer)
}
