//! One vhost of one broker, kept up to date by the commands on the wire.

use std::sync::Arc;

use super::queue::{Queue, Rebindings};
use super::queues::Queues;
use crate::model::{
    Action, BindingArguments, Command, Coverage, HashMap, Message, Moment, Name, Outcome, Routing, Seen, Table,
};
use crate::topology::{BUILT_IN, Binding, Definitions, InForce, Policy, Router};

#[derive(Debug, Default)]
pub(super) struct Vhost {
    pub(super) cluster: Option<Name>,
    pub(super) router: Router,
    pub(super) queues: Queues,
    /// Between exchanges.
    pub(super) rebindings: Rebindings,
    pub(super) has_bounded_queues: bool,
    has_expiring_queues: bool,
    pub(super) has_priorities: bool,
    policies: Vec<Policy>,
    default_queue_type: Option<Name>,
    /// By connection: the queues that go away with it, or with one of its consumers.
    tenancies: HashMap<u64, Vec<Tenancy>>,
}

#[derive(Debug)]
struct Tenancy {
    queue: Name,
    /// Channel and tag; `None` for an exclusive queue's owner.
    consumer: Option<(Option<u16>, Option<Name>)>,
}

impl Vhost {
    pub(super) fn new(cluster: Option<Name>) -> Vhost {
        Vhost { cluster, ..Vhost::default() }
    }

    pub(super) fn clear(&mut self) {
        *self = Vhost { queues: self.queues.successor(), ..Vhost::new(self.cluster.take()) };
    }

    pub(super) fn entries(&self) -> usize {
        self.router.entries() + 2 * self.queues.len() + self.tenancies.len()
    }

    pub(super) fn queue(&mut self, name: &Name) -> &mut Queue {
        self.queues.get_or_add(name)
    }

    pub(super) fn define(&mut self, definitions: &Definitions, vhost: &Name) {
        let is_here = |own: &Option<Name>| own.as_ref().is_none_or(|own| own == vhost);
        self.policies
            .extend(definitions.policies.iter().filter(|(own, _)| is_here(own)).map(|(_, policy)| policy.clone()));
        let default_type = definitions.default_queue_types.iter().find(|(own, _)| is_here(own));
        self.default_queue_type = default_type.map(|(_, kind)| kind.clone()).or(self.default_queue_type.take());
        // An export that does not name its vhost proves nothing absent.
        if definitions.queues.iter().chain(&definitions.exchanges).any(|entry| entry.vhost.as_ref() == Some(vhost)) {
            let coverage = if definitions.has_all_bindings { Coverage::Whole } else { Coverage::Export };
            self.router.coverage = self.router.coverage.max(coverage);
        }
        for (name, kind) in BUILT_IN {
            self.declare_exchange(&name.into(), kind.as_bytes(), Table::default());
        }
        for exchange in definitions.exchanges.iter().filter(|exchange| is_here(&exchange.vhost)) {
            self.declare_exchange(&exchange.name, &exchange.kind, Table(&exchange.arguments));
        }
        for queue in definitions.queues.iter().filter(|queue| is_here(&queue.vhost)) {
            self.declare_queue(&queue.name, Table(&queue.arguments), false, Moment::EARLIEST);
        }
        for (_, binding) in definitions.bindings.iter().filter(|(own, _)| is_here(own)) {
            self.router.bind(binding.clone());
        }
    }

    fn declare_exchange(&mut self, name: &Name, kind: &[u8], arguments: Table<'_>) {
        const ALTERNATE: &str = "alternate-exchange";
        let (own, policies) = (arguments.text(ALTERNATE.as_bytes()), InForce::of(&self.policies, name, b"exchanges"));
        let is_in_doubt = own.is_none() && policies.is_in_doubt(ALTERNATE);
        let alternate = own.or(policies.text(ALTERNATE)).map(Name::from);
        self.router.declare_exchange(name, if is_in_doubt { b"" } else { kind }, alternate);
    }

    /// Only a queue that is durable and not exclusive `takes_default_type` of its vhost.
    fn declare_queue(&mut self, name: &Name, arguments: Table<'_>, takes_default_type: bool, at: Moment) {
        let default = self.default_queue_type.clone().filter(|kind| takes_default_type && **kind != *b"undefined");
        let kind = arguments.text(b"x-queue-type").map(Name::from).or(self.queue(name).kind.take()).or(default);
        let policies = InForce::of(&self.policies, name, kind.as_deref().unwrap_or(b"classic"));
        self.router.declare_queue(name);
        let queue = self.queue(name);
        (queue.kind, queue.declared_at) = (kind, queue.declared_at.min(at));
        queue.configure(arguments, &policies);
        let (is_bounded, expires) = (queue.is_bounded(), queue.expires.is_some());
        self.has_bounded_queues |= is_bounded;
        self.has_expiring_queues |= expires;
    }

    /// Also learns from a publish that came back.
    pub(super) fn route(&mut self, message: &Message, now: Moment) -> Option<Arc<Routing>> {
        let routing = self.router.route(message);
        let is_returned = message.outcome == Outcome::Returned && message.route != 0;
        if !is_returned && !self.has_expiring_queues {
            return routing;
        }
        let may_be_gone =
            |name: &&Name| is_returned || self.queues.get(name).is_some_and(|queue| queue.may_have_expired(now));
        let gone: Vec<&Name> = routing.iter().flat_map(|routing| &routing.queues).filter(may_be_gone).collect();
        gone.iter().for_each(|name| self.router.distrust_queue(name));
        if is_returned {
            let nearest = routing.and_then(|routing| routing.nearest.clone());
            return Some(Arc::new(Routing {
                complete: true,
                coverage: Coverage::Whole,
                nearest,
                ..Routing::default()
            }));
        }
        if gone.is_empty() { routing } else { self.router.route(message) }
    }

    pub(super) fn declare(&mut self, connection: u64, command: &Command, at: Moment) {
        let Command { action, names, channel, asked, seen, .. } = command;
        let queue = names.queue.as_ref().filter(|name| !name.is_empty());
        match (action, queue, &names.exchange) {
            (Action::ExchangeDeclare(_) | Action::QueueDeclare(..), ..) if *seen == Seen::RequestOnly => {}
            (Action::ExchangeDeclare(declaration), _, Some(name)) if !declaration.passive => {
                let kind = declaration.exchange_type.as_deref().unwrap_or_default();
                self.declare_exchange(name, kind, Table(&declaration.arguments));
            }
            (Action::ExchangeDelete, _, Some(name)) => {
                self.router.delete(name, true);
                self.rebindings.note(*asked, at);
            }
            (Action::QueueDeclare(declaration, _), Some(name), _)
                if declaration.passive || *seen == Seen::AnswerOnly =>
            {
                self.router.declare_queue(name)
            }
            (Action::QueueDeclare(declaration, counts), Some(name), _) => {
                let takes_default_type = declaration.durable && !declaration.exclusive;
                self.declare_queue(name, Table(&declaration.arguments), takes_default_type, *asked);
                let queue = self.queue(name);
                // Consumers from before the capture keep it alive, and their end may not show.
                let has_other_consumers = counts.consumers > Some(queue.consumers as u64);
                queue.auto_delete = declaration.auto_delete && !has_other_consumers;
                queue.used_at = (!has_other_consumers).then_some(at);
                if declaration.exclusive {
                    self.tenancies.entry(connection).or_default().push(Tenancy { queue: name.clone(), consumer: None });
                }
            }
            (Action::QueueDelete(_), Some(name), _) => self.delete_queue(name, *asked, at),
            (
                Action::QueueBind(arguments)
                | Action::QueueUnbind(arguments)
                | Action::ExchangeBind(arguments)
                | Action::ExchangeUnbind(arguments),
                ..,
            ) => {
                self.rebind(command, arguments, at);
            }
            (Action::Consume(consume), Some(name), _) => {
                self.queue(name).consumers += 1;
                let consumer = Some((*channel, consume.tag.clone()));
                self.tenancies.entry(connection).or_default().push(Tenancy { queue: name.clone(), consumer });
            }
            (Action::Cancel { tag, .. }, ..) => {
                let consumer = Some((*channel, tag.clone()));
                self.vacate(connection, at, |tenancy| tenancy.consumer == consumer);
            }
            (Action::ChannelClose(_), ..) => {
                self.vacate(connection, at, |tenancy| tenancy.consumer.as_ref().is_some_and(|(own, _)| own == channel));
            }
            (Action::ConnectionClose(_), ..) => self.vacate(connection, at, |_| true),
            _ => {}
        }
    }

    fn delete_queue(&mut self, name: &Name, asked: Moment, at: Moment) {
        self.router.delete(name, false);
        let queue = self.queue(name);
        queue.rebindings.note(asked, at);
        queue.kind = None;
    }

    fn rebind(&mut self, command: &Command, arguments: &BindingArguments, at: Moment) -> Option<()> {
        let Command { action, names, asked, seen, .. } = command;
        let to_exchange = matches!(action, Action::ExchangeBind(_) | Action::ExchangeUnbind(_));
        let (source, destination) =
            if to_exchange { (&names.source, &names.destination) } else { (&names.exchange, &names.queue) };
        let (source, destination, key) = (source.clone()?, destination.clone()?, names.routing_key.clone()?);
        let rebindings = if to_exchange { &mut self.rebindings } else { &mut self.queue(&destination).rebindings };
        rebindings.note(*asked, at);
        let (BindingArguments::Given(arguments), false) = (arguments, *seen == Seen::RequestOnly) else {
            self.router.distrust(&source);
            return Some(());
        };
        let binding = Binding { source, destination, to_exchange, key, arguments: arguments.clone(), is_vague: false };
        match action {
            Action::QueueBind(_) | Action::ExchangeBind(_) => self.router.bind(binding),
            _ => self.router.unbind(&binding),
        }
        Some(())
    }

    fn vacate(&mut self, connection: u64, at: Moment, ends: impl Fn(&Tenancy) -> bool) {
        let Some(tenancies) = self.tenancies.get_mut(&connection) else { return };
        let ended: Vec<Tenancy> = tenancies.extract_if(.., |tenancy| ends(tenancy)).collect();
        if tenancies.is_empty() {
            self.tenancies.remove(&connection);
        }
        for Tenancy { queue: name, consumer } in ended {
            let queue = self.queue(&name);
            queue.consumers = queue.consumers.saturating_sub(usize::from(consumer.is_some()));
            queue.note_use(at);
            if consumer.is_none() || (queue.auto_delete && queue.consumers == 0) {
                queue.doubt(at);
                self.delete_queue(&name, at, at);
            }
        }
    }

    /// Applies what a command shows of a queue's contents.
    pub(super) fn observe(&mut self, command: &Command, at: Moment) {
        let Command { action, names, asked, seen, .. } = command;
        let Some(name) = &names.queue else { return };
        let queue = self.queue(name);
        match action {
            Action::Consume(consume) => {
                queue.is_unthrottled = !queue.has_consumers
                    && (consume.prefetch == Some(0) || (consume.auto_ack && consume.prefetch.is_some()));
                queue.has_consumers = true;
            }
            Action::QueuePurge(_) | Action::QueueDelete(_) if *seen == Seen::RequestOnly => queue.doubt(at),
            Action::QueuePurge(_) => queue.empty(*asked, at, true),
            Action::QueueDelete(_) => {
                queue.has_consumers = false;
                queue.empty(*asked, at, true);
            }
            Action::GetEmpty => {
                queue.note_use(at);
                queue.empty(*asked, at, false);
            }
            Action::QueueDeclare(_, counts) => {
                queue.note_use(at);
                queue.has_consumers |= counts.consumers > Some(0);
                match counts.messages {
                    Some(0) => queue.empty(*asked, at, false),
                    Some(count) if queue.empty_at.is_none() && !queue.has_consumers => {
                        queue.backlog = Some((count, at))
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }
}
