//! One vhost of one broker, kept up to date by the commands on the wire.

use std::sync::Arc;

use super::definitions::{Binding, Definitions};
use super::periods::Periods;
use super::policy::{InForce, Policy};
use super::queue::Queue;
use super::queues::Queues;
use super::routing::{BUILT_IN, Router};
use crate::model::{
    Action, BindingArguments, Command, Coverage, HashMap, HashSet, Message, Moment, Name, Outcome, Routing, Seen, Table,
};

/// An index into the list of vhosts. A message stays in its vhost unless federation or a shovel carries it.
pub(crate) type VhostId = u32;

/// This stands for the vhost of a connection whose login was not captured. It may be any.
pub(crate) const UNKNOWN_VHOST: VhostId = 0;

#[derive(Debug, Default)]
pub(crate) struct Vhost {
    pub(crate) id: VhostId,
    pub(super) cluster: Option<Name>,
    pub(crate) router: Router,
    pub(crate) queues: Queues,
    /// The bindings of any of its queues may have changed in these periods.
    pub(crate) rebindings: Periods,
    pub(crate) has_bounded_queues: bool,
    has_expiring_queues: bool,
    /// A message with a priority has been published to it.
    pub(crate) has_priorities: bool,
    /// The user has given its definitions, so it has no policies but these.
    pub(crate) knows_policies: bool,
    policies: Vec<Policy>,
    default_queue_type: Option<Name>,
    /// Queues send their dead letters straight to these, or by way of an exchange to any.
    dead_letter_queues: HashSet<Name>,
    routes_dead_letters: bool,
    /// These queues go away with a connection, or with one of its consumers.
    tenancies: HashMap<u64, Vec<Tenancy>>,
    /// These are the ids of the queues that have gone with their owner or their last consumer.
    pub(super) deleted: Vec<u32>,
}

#[derive(Debug)]
struct Tenancy {
    queue: Name,
    /// A consumer has a channel and a tag. The owner of an exclusive queue has neither.
    consumer: Option<(Option<u16>, Option<Name>)>,
}

impl Vhost {
    pub(crate) fn new(id: VhostId, cluster: Option<Name>) -> Vhost {
        Vhost { id, cluster, ..Vhost::default() }
    }

    pub(crate) fn clear(&mut self) {
        *self = Vhost { queues: self.queues.successor(), ..Vhost::new(self.id, self.cluster.take()) };
    }

    pub(crate) fn entries(&self) -> usize {
        self.router.entries() + 2 * self.queues.len() + self.tenancies.len()
    }

    pub(crate) fn queue(&mut self, name: &Name) -> &mut Queue {
        self.queues.get_or_add(name)
    }

    pub(crate) fn define(&mut self, definitions: &Definitions, vhost: &Name) {
        let is_here = |own: &Option<Name>| own.as_ref().is_none_or(|own| own == vhost);
        self.policies
            .extend(definitions.policies.iter().filter(|(own, _)| is_here(own)).map(|(_, policy)| policy.clone()));
        let default_type = definitions.default_queue_types.iter().find(|(own, _)| is_here(own));
        self.default_queue_type = default_type.map(|(_, kind)| kind.clone()).or(self.default_queue_type.take());
        // An export that does not name its vhost proves nothing absent.
        if definitions.queues.iter().chain(&definitions.exchanges).any(|entry| entry.vhost.as_ref() == Some(vhost)) {
            let coverage = if definitions.has_all_bindings { Coverage::Whole } else { Coverage::Export };
            self.router.coverage = self.router.coverage.max(coverage);
            self.knows_policies = true;
        }
        for (name, kind) in BUILT_IN {
            self.declare_exchange(&name.into(), kind.as_bytes(), Table::default(), false);
        }
        for exchange in definitions.exchanges.iter().filter(|exchange| is_here(&exchange.vhost)) {
            self.declare_exchange(&exchange.name, &exchange.kind, Table(&exchange.arguments), exchange.auto_delete);
        }
        for queue in definitions.queues.iter().filter(|queue| is_here(&queue.vhost)) {
            self.declare_queue(&queue.name, Table(&queue.arguments), false, Moment::EARLIEST);
        }
        for (_, binding) in definitions.bindings.iter().filter(|(own, _)| is_here(own)) {
            self.router.bind(binding.clone());
        }
    }

    fn declare_exchange(&mut self, name: &Name, kind: &[u8], arguments: Table<'_>, auto_delete: bool) {
        const ALTERNATE: &str = "alternate-exchange";
        let (own, policies) = (arguments.text(ALTERNATE.as_bytes()), InForce::of(&self.policies, name, b"exchanges"));
        let is_in_doubt = own.is_none() && policies.is_in_doubt(ALTERNATE);
        let alternate = own.or(policies.text(ALTERNATE)).map(Name::from);
        self.router.declare_exchange(name, if is_in_doubt { b"" } else { kind }, alternate, auto_delete);
    }

    /// Only a queue that is durable and not exclusive `takes_default_type` of its vhost.
    fn declare_queue(&mut self, name: &Name, arguments: Table<'_>, takes_default_type: bool, at: Moment) {
        let default = self.default_queue_type.clone().filter(|kind| takes_default_type && **kind != *b"undefined");
        let kind = arguments.text(b"x-queue-type").map(Name::from).or(self.queue(name).kind.take()).or(default);
        let policies = InForce::of(&self.policies, name, kind.as_deref().unwrap_or(b"classic"));
        self.router.declare_queue(name);
        let queue = self.queue(name);
        queue.kind = kind;
        queue.declared_at = queue.declared_at.min(at);
        queue.configure(arguments, &policies);
        let id = queue.id;
        let queue = &self.queues[id];
        self.has_bounded_queues |= queue.head_limit.is_some();
        self.has_expiring_queues |= queue.expires.is_some();
        match (&queue.dead_letter_exchange, &queue.dead_letter_key) {
            (None, _) => {}
            (Some(exchange), Some(key)) if exchange.is_empty() => {
                self.dead_letter_queues.insert(key.clone());
            }
            (Some(_), _) => self.routes_dead_letters = true,
        }
    }

    pub(crate) fn may_get_dead_letters(&self, queue: &Name) -> bool {
        self.routes_dead_letters || self.dead_letter_queues.contains(queue)
    }

    /// The broker may have stopped, and lost the queues that are not durable.
    pub(crate) fn distrust_transient_queues(&mut self) {
        for (name, _) in self.queues.iter().filter(|(_, queue)| !queue.is_durable) {
            self.router.distrust_queue(name);
        }
    }

    /// Routes a publish, and learns from one that came back.
    pub(crate) fn route(&mut self, message: &Message, now: Moment) -> Option<Arc<Routing>> {
        let routing = self.router.route(message);
        let is_returned =
            message.outcome == Outcome::Returned && message.route != 0 && !message.may_pass_despite_return();
        if !is_returned && !self.has_expiring_queues {
            return routing;
        }
        let may_be_gone =
            |name: &&Name| is_returned || self.queues.get(name).is_some_and(|queue| queue.may_have_expired(now));
        let gone: Vec<&Name> = routing.iter().flat_map(|routing| &routing.queues).filter(may_be_gone).collect();
        for name in &gone {
            self.router.distrust_queue(name);
        }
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

    /// Says where a delivery goes if it is given back, where that would exceed its queue's delivery limit.
    pub(crate) fn route_past_limit(&mut self, queue: u32, delivery: &Message) -> Option<Arc<Routing>> {
        let queue = &self.queues[queue];
        let limit = queue.delivery_limit.filter(|_| queue.is_quorum() && !delivery.marks.dead_lettered)?;
        if delivery.properties().headers().integer(b"x-delivery-count").unwrap_or(0) < limit {
            return None;
        }
        let Some(exchange) = &queue.dead_letter_exchange else {
            return Some(Arc::new(Routing {
                complete: self.knows_policies,
                coverage: Coverage::Whole,
                ..Routing::default()
            }));
        };
        let mut dead_letter = delivery.clone();
        dead_letter.set_route(exchange, queue.dead_letter_key.as_deref().or(delivery.routing_key())?);
        Some(self.router.route(&dead_letter).unwrap_or_default())
    }

    pub(crate) fn declare(&mut self, connection: u64, command: &Command, at: Moment) {
        let Command { action, names, channel, asked, seen, .. } = command;
        let queue = names.queue.as_ref().filter(|name| !name.is_empty());
        match (action, queue, &names.exchange) {
            (Action::ExchangeDeclare(_) | Action::QueueDeclare(..), ..) if *seen == Seen::RequestOnly => {}
            (Action::ExchangeDeclare(declaration), _, Some(name)) if !declaration.passive => {
                let kind = declaration.exchange_type.as_deref().unwrap_or_default();
                self.declare_exchange(name, kind, Table(&declaration.arguments), declaration.auto_delete);
            }
            (Action::ExchangeDelete, _, Some(name)) => {
                self.router.delete(name, true);
                self.rebindings.add(*asked, at);
            }
            (Action::QueueDeclare(declaration, _), Some(name), _)
                if declaration.passive || *seen == Seen::AnswerOnly =>
            {
                self.router.declare_queue(name);
                self.queue(name).note_use(at);
            }
            (Action::QueueDeclare(declaration, counts), Some(name), _) => {
                let takes_default_type = declaration.durable && !declaration.exclusive;
                self.declare_queue(name, Table(&declaration.arguments), takes_default_type, *asked);
                let queue = self.queue(name);
                // Consumers from before the capture keep it alive, and their end may not show.
                let has_other_consumers = counts.consumers > Some(queue.consumers as u64);
                queue.auto_delete = declaration.auto_delete && !has_other_consumers;
                queue.is_durable = takes_default_type;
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
            (Action::GetEmpty, Some(name), _) => self.queue(name).note_use(at),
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
        if self.router.delete_emptied() {
            self.rebindings.add(*asked, at);
        }
    }

    fn delete_queue(&mut self, name: &Name, asked: Moment, at: Moment) {
        self.router.delete(name, false);
        let queue = self.queue(name);
        queue.rebindings.add(asked, at);
        queue.kind = None;
    }

    fn rebind(&mut self, command: &Command, arguments: &BindingArguments, at: Moment) -> Option<()> {
        let Command { action, names, asked, seen, .. } = command;
        let to_exchange = matches!(action, Action::ExchangeBind(_) | Action::ExchangeUnbind(_));
        let (source, destination) =
            if to_exchange { (&names.source, &names.destination) } else { (&names.exchange, &names.queue) };
        let (source, destination, key) = (source.clone()?, destination.clone()?, names.routing_key.clone()?);
        let rebindings = if to_exchange { &mut self.rebindings } else { &mut self.queue(&destination).rebindings };
        rebindings.add(*asked, at);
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
                let id = queue.id;
                self.deleted.push(id);
                self.delete_queue(&name, at, at);
            }
        }
    }
}
