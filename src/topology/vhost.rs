//! One vhost of one broker, kept up to date by the commands on the wire.

use std::sync::Arc;

use super::definitions::{Binding, Definitions};
use super::exchange::BUILT_IN;
use super::periods::Periods;
use super::policy::{InForce, Policy};
use super::queue::Queue;
use super::queues::Queues;
use super::routing::Router;
use super::tenancies::{Ending, Tenancies};
use crate::model::rabbitmq::TOPIC_EXCHANGE;
use crate::model::{
    Action, BindingArguments, Command, Coverage, HashSet, Message, Moment, Name, Outcome, Routing, Seen, Table,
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
    pub(super) policies: Vec<Policy>,
    pub(super) default_queue_type: Option<Name>,
    /// Definitions that have no time cover this much.
    pub(super) given_coverage: Coverage,
    /// Its latest snapshot has been in use since the first of these moments, and was made by the second.
    pub(super) snapshot_taken_up: Option<Moment>,
    pub(super) snapshot_ended: Option<Moment>,
    /// These queues of that snapshot go away with a connection or a consumer from before the capture.
    pub(super) fleeting_queues: Vec<Name>,
    /// Queues send their dead letters straight to these, or by way of an exchange to any.
    dead_letter_queues: HashSet<Name>,
    routes_dead_letters: bool,
    /// Queues send their dead letters to `amq.topic` with these keys, or with their own.
    dead_letter_topics: HashSet<Option<Name>>,
    tenancies: Tenancies,
    /// So many of its entries have been added to the total of all vhosts, or came with the definitions.
    pub(super) counted_entries: usize,
    /// These are the ids of the queues that have gone with their owner or their last consumer.
    pub(super) deleted: Vec<u32>,
    /// These are their names, for the record of the command that has ended them.
    pub(crate) abandoned: Vec<Name>,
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

    /// Forgets the queues that are deleted, and those of which only the name is known, unless one `is_read`.
    pub(crate) fn sweep(&mut self, is_read: impl Fn(&Queue) -> bool) {
        self.queues.retain(|queue| {
            let is_in_use = !queue.is_deleted && (queue.is_declared() || is_read(queue));
            is_in_use || queue.consumers > 0 || self.router.is_bound(&queue.name)
        });
        self.router.retain_queues(|name| self.queues.get(name).is_some());
        let to_topic =
            self.queues.iter().filter(|(_, queue)| queue.dead_letter_exchange.as_deref() == Some(TOPIC_EXCHANGE));
        self.dead_letter_topics = to_topic.map(|(_, queue)| queue.dead_letter_key.clone()).collect();
        let targets = self.queues.iter().filter_map(|(_, queue)| queue.dead_letter_key.as_ref());
        self.dead_letter_queues = targets.filter(|key| self.dead_letter_queues.contains(*key)).cloned().collect();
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
            self.given_coverage = self.router.coverage;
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

    pub(super) fn declare_exchange(&mut self, name: &Name, kind: &[u8], arguments: Table<'_>, auto_delete: bool) {
        const ALTERNATE: &str = "alternate-exchange";
        let (own, policies) = (arguments.text(ALTERNATE.as_bytes()), InForce::of(&self.policies, name, b"exchanges"));
        let is_in_doubt = own.is_none() && policies.is_in_doubt(ALTERNATE);
        let alternate = own.or(policies.text(ALTERNATE)).map(Name::from);
        self.router.declare_exchange(name, if is_in_doubt { b"" } else { kind }, alternate, auto_delete);
    }

    /// Only a queue that is durable and not exclusive `takes_default_type` of its vhost.
    pub(super) fn declare_queue(&mut self, name: &Name, arguments: Table<'_>, takes_default_type: bool, at: Moment) {
        let default = self.default_queue_type.clone().filter(|kind| takes_default_type && **kind != *b"undefined");
        let kind = arguments.text(b"x-queue-type").map(Name::from).or(self.queue(name).kind.take()).or(default);
        let policies = match self.queue(name).effective_policy.clone() {
            Some(definition) => InForce::exactly(definition),
            None => InForce::of(&self.policies, name, kind.as_deref().unwrap_or(b"classic")),
        };
        self.router.declare_queue(name);
        let queue = self.queue(name);
        queue.kind = kind;
        queue.is_deleted = false;
        queue.declared_at = queue.declared_at.min(at);
        queue.configure(arguments, &policies);
        let id = queue.id;
        let queue = &self.queues[id];
        self.has_bounded_queues |= queue.head_limit.is_some();
        self.has_expiring_queues |= queue.expires.is_some();
        if queue.dead_letter_exchange.as_deref() == Some(TOPIC_EXCHANGE) {
            self.dead_letter_topics.insert(queue.dead_letter_key.clone());
        }
        match (&queue.dead_letter_exchange, &queue.dead_letter_key) {
            (None, _) => {}
            (Some(exchange), Some(key)) if exchange.is_empty() => {
                self.dead_letter_queues.insert(key.clone());
            }
            (Some(_), _) => self.routes_dead_letters = true,
        }
    }

    /// Says whether a message of `amq.topic` with this key may be a dead letter, and whether it may have had another.
    pub(crate) fn may_dead_letter_to_topic(&self, key: Option<&[u8]>) -> (bool, bool) {
        if self.dead_letter_topics.is_empty() {
            return (false, false);
        }
        let is_new_key = key.is_none_or(|key| self.dead_letter_topics.contains(&Some(key.into())));
        (is_new_key || self.dead_letter_topics.contains(&None), is_new_key)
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
        let doubted_from = self.doubted_from(*asked);
        match (action, queue, &names.exchange) {
            (Action::ExchangeDeclare(_) | Action::QueueDeclare(..), ..) if *seen == Seen::RequestOnly => {}
            (Action::ExchangeDeclare(declaration), _, Some(name)) if !declaration.passive => {
                let kind = declaration.exchange_type.as_deref().unwrap_or_default();
                self.declare_exchange(name, kind, Table(&declaration.arguments), declaration.auto_delete);
            }
            (Action::ExchangeDelete, _, Some(name)) => {
                self.router.delete(name, true);
                self.rebindings.add(doubted_from, at);
            }
            (Action::QueueDeclare(declaration, _), Some(name), _)
                if declaration.passive || *seen == Seen::AnswerOnly =>
            {
                self.router.declare_queue(name);
                let queue = self.queue(name);
                queue.is_deleted = false;
                queue.note_use(at);
            }
            (Action::QueueDeclare(declaration, counts), Some(name), _) => {
                let takes_default_type = declaration.durable && !declaration.exclusive;
                self.declare_queue(name, Table(&declaration.arguments), takes_default_type, *asked);
                let queue = self.queue(name);
                if doubted_from < *asked && counts.messages == Some(0) && counts.consumers == Some(0) {
                    // It may be new, although the snapshot has had it all along.
                    queue.rebindings.add(doubted_from, at);
                }
                // Consumers from before the capture keep it alive, and their end may not show.
                let has_other_consumers = counts.consumers > Some(queue.consumers as u64);
                queue.auto_delete = declaration.auto_delete && !has_other_consumers;
                queue.is_durable = takes_default_type;
                queue.used_at = (!has_other_consumers).then_some(at);
                if declaration.exclusive {
                    if let Some(earlier) = queue.owner.replace(connection) {
                        self.tenancies.disown(earlier, name);
                    }
                    self.tenancies.own(connection, name);
                }
            }
            (Action::QueueDelete(_), Some(name), _) => self.delete_queue(name, doubted_from, at),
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
                self.tenancies.consume(connection, *channel, consume.tag.clone(), name);
            }
            (Action::GetEmpty, Some(name), _) => self.queue(name).note_use(at),
            (Action::Cancel { tag, .. }, ..) => self.end_consumers(connection, Ending::Consumer(*channel, tag), at),
            (Action::ChannelClose(_), ..) => self.end_consumers(connection, Ending::Channel(*channel), at),
            (Action::ConnectionClose(_), ..) => {
                self.end_consumers(connection, Ending::All, at);
                for name in self.tenancies.owned_by(connection) {
                    self.delete_abandoned(&name, at);
                }
            }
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
        queue.effective_policy = None;
        queue.is_deleted = true;
        if let Some(owner) = queue.owner.take() {
            self.tenancies.disown(owner, name);
        }
    }

    fn rebind(&mut self, command: &Command, arguments: &BindingArguments, at: Moment) -> Option<()> {
        let Command { action, names, asked, seen, .. } = command;
        let to_exchange = matches!(action, Action::ExchangeBind(_) | Action::ExchangeUnbind(_));
        let (source, destination) =
            if to_exchange { (&names.source, &names.destination) } else { (&names.exchange, &names.queue) };
        let (source, destination, key) = (source.clone()?, destination.clone()?, names.routing_key.clone()?);
        let doubted_from = self.doubted_from(*asked);
        let rebindings = if to_exchange { &mut self.rebindings } else { &mut self.queue(&destination).rebindings };
        rebindings.add(doubted_from, at);
        let (BindingArguments::Given(arguments), false) = (arguments, *seen == Seen::RequestOnly) else {
            self.router.distrust(&source);
            return Some(());
        };
        let binding = Binding { source, destination, to_exchange, key, arguments: arguments.clone(), is_vague: false };
        match action {
            Action::QueueBind(_) | Action::ExchangeBind(_) => self.router.bind(binding),
            _ => self.router.unbind(binding),
        }
        Some(())
    }

    fn end_consumers(&mut self, connection: u64, ending: Ending<'_>, at: Moment) {
        for name in self.tenancies.end(connection, ending) {
            let queue = self.queue(&name);
            queue.consumers = queue.consumers.saturating_sub(1);
            queue.note_use(at);
            if queue.auto_delete && queue.consumers == 0 {
                self.delete_abandoned(&name, at);
            }
        }
    }

    fn delete_abandoned(&mut self, name: &Name, at: Moment) {
        let queue = self.queue(name);
        queue.note_use(at);
        let id = queue.id;
        self.deleted.push(id);
        self.abandoned.push(name.clone());
        self.delete_queue(name, at, at);
    }
}
