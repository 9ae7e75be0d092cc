//! The vhosts of all brokers in the capture, kept up to date by the commands on the wire.

use std::net::SocketAddr;
use std::sync::Arc;

use super::queue::{Queue, Rebindings};
use super::routing::Router;
use crate::amqp::rabbitmq::DIRECT_REPLY_TO;
use crate::amqp::v091::Table;
use crate::base::{HashMap, Moment, Name};
use crate::dumps::{Binding, Definitions, Policy};
use crate::record::{Action, Client, Command, Fields};

/// An index into [`Realms`]. A message stays in its realm unless federation or a shovel carries it.
pub(super) type RealmId = u32;
/// That of connections whose vhost is unknown. It may be any.
pub(super) const UNKNOWN_REALM: RealmId = 0;
const RECENT_CONNECTIONS: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct Realm {
    cluster: Option<Name>,
    pub(super) router: Router,
    pub(super) queues: HashMap<Name, Queue>,
    /// Between exchanges.
    pub(super) rebindings: Rebindings,
    pub(super) has_bounded_queues: bool,
    pub(super) has_priorities: bool,
    policies: Vec<Policy>,
    /// By connection: the queues that go away with it, or with one of its consumers.
    tenancies: HashMap<u64, Vec<Tenancy>>,
    last_queue_id: u32,
}

#[derive(Debug)]
struct Tenancy {
    queue: Name,
    /// Channel and tag; `None` for an exclusive queue's owner.
    consumer: Option<(Option<u16>, Option<Name>)>,
}

pub(super) struct Realms {
    realms: Vec<Realm>,
    by_vhost: HashMap<Name, Vec<RealmId>>,
    clusters: HashMap<SocketAddr, Name>,
    /// A connection stays in its realm.
    recent: Vec<(u64, RealmId)>,
    definitions: Arc<[Definitions]>,
    pub(super) entries: usize,
}

/// A default name is a node's own, and differs between the nodes of one cluster.
fn chosen(cluster: Option<&Name>) -> Option<&Name> {
    cluster.filter(|name| !name.contains(&b'@'))
}

impl Realms {
    pub(super) fn new(definitions: Arc<[Definitions]>) -> Realms {
        Realms {
            realms: vec![Realm::default()],
            by_vhost: HashMap::default(),
            clusters: HashMap::default(),
            recent: vec![(0, UNKNOWN_REALM); RECENT_CONNECTIONS],
            definitions,
            entries: 0,
        }
    }

    pub(super) fn of(&mut self, client: &Client) -> RealmId {
        let Some(vhost) = &client.vhost else { return UNKNOWN_REALM };
        let place = client.connection as usize % RECENT_CONNECTIONS;
        if self.recent[place].0 != client.connection {
            self.recent[place] = (client.connection, self.find(client, vhost));
        }
        self.recent[place].1
    }

    fn find(&mut self, client: &Client, vhost: &Name) -> RealmId {
        let cluster = chosen(client.cluster.as_ref()).or_else(|| self.clusters.get(&client.server));
        for &id in self.by_vhost.get(vhost).into_iter().flatten() {
            let known = &mut self.realms[id as usize].cluster;
            if cluster.is_none_or(|cluster| known.get_or_insert_with(|| cluster.clone()) == cluster) {
                return id;
            }
        }
        let mut realm = Realm { cluster: cluster.cloned(), ..Realm::default() };
        for definitions in self.definitions.iter() {
            if chosen(definitions.cluster.as_ref()).zip(cluster).is_none_or(|(theirs, ours)| theirs == ours) {
                realm.define(definitions, vhost);
            }
        }
        self.realms.push(realm);
        self.by_vhost.entry(vhost.clone()).or_default().push(self.realms.len() as RealmId - 1);
        self.realms.len() as RealmId - 1
    }

    pub(super) fn get(&mut self, id: RealmId) -> &mut Realm {
        &mut self.realms[id as usize]
    }

    pub(super) fn find_queue(&self, id: RealmId, name: &Name) -> Option<&Queue> {
        self.realms[id as usize].queues.get(name)
    }

    /// Applies what a command changes about routing.
    pub(super) fn declare(&mut self, client: &Client, command: &Command, at: Moment) {
        if let (Action::ConnectionOpen, Some(cluster)) = (command.action, chosen(client.cluster.as_ref())) {
            self.clusters.insert(client.server, cluster.clone());
        }
        if client.vhost.is_some() && command.action != Action::ConnectionRefused {
            let id = self.of(client);
            let realm = &mut self.realms[id as usize];
            let before = realm.entries();
            realm.declare(client.connection, command, at);
            self.entries = (self.entries + realm.entries()).saturating_sub(before);
        }
    }

    /// Forgets every exchange, queue and binding.
    pub(super) fn clear(&mut self) {
        for realm in &mut self.realms {
            *realm = Realm { cluster: realm.cluster.take(), last_queue_id: realm.last_queue_id, ..Realm::default() };
        }
        self.entries = 0;
    }
}

impl Realm {
    fn entries(&self) -> usize {
        self.router.entries() + 2 * self.queues.len() + self.tenancies.len()
    }

    pub(super) fn queue(&mut self, name: &Name) -> &mut Queue {
        self.queues.entry_ref(name).or_insert_with(|| {
            self.last_queue_id = self.last_queue_id.wrapping_add(1);
            let mut queue = Queue::new(self.last_queue_id);
            if **name == *DIRECT_REPLY_TO {
                // One name for many queues, none of which holds anything.
                (queue.is_plain, queue.empty_at) = (false, Some(Moment::EARLIEST));
            }
            queue
        })
    }

    fn define(&mut self, definitions: &Definitions, vhost: &Name) {
        let is_here = |own: &Option<Name>| own.as_ref().is_none_or(|own| own == vhost);
        self.policies
            .extend(definitions.policies.iter().filter(|(own, _)| is_here(own)).map(|(_, policy)| policy.clone()));
        // An export of one vhost does not say of which, so it proves nothing absent.
        self.router.exported |=
            definitions.queues.iter().chain(&definitions.exchanges).any(|entry| entry.vhost.as_ref() == Some(vhost));
        for exchange in definitions.exchanges.iter().filter(|exchange| is_here(&exchange.vhost)) {
            self.declare_exchange(&exchange.name, &exchange.kind, Table(&exchange.arguments));
        }
        for queue in definitions.queues.iter().filter(|queue| is_here(&queue.vhost)) {
            self.declare_queue(&queue.name, Table(&queue.arguments), Moment::EARLIEST);
        }
        for (_, binding) in definitions.bindings.iter().filter(|(own, _)| is_here(own)) {
            self.router.bind(binding.clone());
        }
    }

    fn policy(&self, name: &[u8], kind: &[u8]) -> Option<&Policy> {
        self.policies.iter().filter(|policy| policy.covers(name, kind)).max_by_key(|policy| policy.priority)
    }

    fn declare_exchange(&mut self, name: &Name, kind: &[u8], arguments: Table<'_>) {
        let policy = self.policy(name, b"exchanges");
        let by_policy = policy.and_then(|policy| policy.definition().text(b"alternate-exchange"));
        let is_vague = by_policy.is_some() && policy.is_some_and(Policy::is_vague);
        let alternate = arguments.text(b"alternate-exchange").or(by_policy).map(Name::from);
        self.router.declare_exchange(name, if is_vague { b"" } else { kind }, alternate);
    }

    fn declare_queue(&mut self, name: &Name, arguments: Table<'_>, at: Moment) {
        let policy = self.policy(name, arguments.text(b"x-queue-type").unwrap_or(b"classic")).cloned();
        self.router.declare_queue(name);
        let queue = self.queue(name);
        queue.configure(arguments, policy.as_ref());
        queue.declared_at = queue.declared_at.min(at);
        self.has_bounded_queues |= queue.is_bounded();
    }

    fn declare(&mut self, connection: u64, command: &Command, at: Moment) {
        let Command { action, channel, asked, fields, .. } = command;
        let (queue, exchange) = (fields.text("queue").filter(|name| !name.is_empty()), fields.text("exchange"));
        match (action, queue, exchange) {
            (Action::ExchangeDeclare | Action::QueueDeclare, ..) if fields.flag("unanswered") => {}
            (Action::ExchangeDeclare, _, Some(name)) if !fields.flag("passive") => {
                self.declare_exchange(name, fields.text("type").map_or(&[], |kind| kind), fields.table("arguments"));
            }
            (Action::ExchangeDelete, _, Some(name)) => {
                self.router.delete(name, true);
                self.rebindings.note(*asked, at);
            }
            (Action::QueueDeclare, Some(name), _) if fields.flag("passive") || fields.flag("unasked") => {
                self.router.declare_queue(name)
            }
            (Action::QueueDeclare, Some(name), _) => {
                self.declare_queue(name, fields.table("arguments"), *asked);
                self.queue(name).auto_delete = fields.flag("auto_delete");
                if fields.flag("exclusive") {
                    self.tenancies.entry(connection).or_default().push(Tenancy { queue: name.clone(), consumer: None });
                }
            }
            (Action::QueueDelete, Some(name), _) => self.delete_queue(name, *asked, at),
            (Action::QueueBind | Action::QueueUnbind | Action::ExchangeBind | Action::ExchangeUnbind, ..) => {
                self.rebind(*action, fields, *asked, at);
            }
            (Action::Consume, Some(name), _) => {
                self.queue(name).consumers += 1;
                let consumer = Some((*channel, fields.text("consumer_tag").cloned()));
                self.tenancies.entry(connection).or_default().push(Tenancy { queue: name.clone(), consumer });
            }
            (Action::Cancel, ..) => {
                let consumer = Some((*channel, fields.text("consumer_tag").cloned()));
                self.vacate(connection, at, |tenancy| tenancy.consumer == consumer);
            }
            (Action::ChannelClose, ..) => {
                self.vacate(connection, at, |tenancy| tenancy.consumer.as_ref().is_some_and(|(own, _)| own == channel));
            }
            (Action::ConnectionClose, ..) => self.vacate(connection, at, |_| true),
            _ => {}
        }
    }

    fn delete_queue(&mut self, name: &Name, asked: Moment, at: Moment) {
        self.router.delete(name, false);
        self.queue(name).rebindings.note(asked, at);
    }

    fn rebind(&mut self, action: Action, fields: &Fields, asked: Moment, at: Moment) -> Option<()> {
        let to_exchange = matches!(action, Action::ExchangeBind | Action::ExchangeUnbind);
        let [source, destination] = if to_exchange { ["source", "destination"] } else { ["exchange", "queue"] };
        let binding = Binding {
            source: fields.text(source)?.clone(),
            destination: fields.text(destination)?.clone(),
            to_exchange,
            key: fields.text("routing_key")?.clone(),
            arguments: fields.table("arguments").0.into(),
        };
        if to_exchange { &mut self.rebindings } else { &mut self.queue(&binding.destination).rebindings }
            .note(asked, at);
        match action {
            _ if fields.flag("unanswered") || fields.text("arguments_hash").is_some() => {
                self.router.distrust(&binding.source)
            }
            Action::QueueBind | Action::ExchangeBind => self.router.bind(binding),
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
            if consumer.is_none() || (queue.auto_delete && queue.consumers == 0) {
                queue.doubt(at);
                self.delete_queue(&name, at, at);
            }
        }
    }

    /// Applies what a command shows of a queue's contents.
    pub(super) fn observe(&mut self, command: &Command, at: Moment) {
        let Command { action, asked, fields, .. } = command;
        let Some(name) = fields.text("queue") else { return };
        let queue = self.queue(name);
        if *action == Action::Consume {
            queue.is_unthrottled =
                !queue.has_consumers && (fields.number("prefetch") == Some(0) || fields.flag("no_ack"));
        }
        queue.has_consumers |=
            *action == Action::Consume || fields.number("consumer_count").is_some_and(|count| count > 0);
        match (action, fields.number("message_count")) {
            (Action::QueuePurge | Action::QueueDelete, _) if fields.flag("unanswered") => queue.doubt(at),
            (Action::QueuePurge, _) => queue.empty(*asked, at, true),
            (Action::QueueDelete, _) => {
                queue.has_consumers = false;
                queue.empty(*asked, at, true);
            }
            (Action::GetEmpty, _) | (Action::QueueDeclare, Some(0)) => queue.empty(*asked, at, false),
            (Action::QueueDeclare, Some(count)) if queue.empty_at.is_none() && !queue.has_consumers => {
                queue.backlog = Some((count, at));
            }
            _ => {}
        }
    }
}
