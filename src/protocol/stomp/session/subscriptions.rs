//! A client's subscriptions, and the queues that RabbitMQ has behind them.

use crate::model::{Action, Close, Command, Consume, Counts, Declaration, Fields, HashMap, Moment, Name, Outlet, Peer};
use crate::outcome::Recorder;
use crate::protocol::implied::Implied;
use crate::protocol::stomp::decoded::{AckMode, Delivered, Key, Subscribe};
use crate::protocol::stomp::wire::destination::Destination;
use crate::protocol::vendor::Vendor;
use crate::topology::ListedConsumer;

/// A connection remembers this many subscriptions. Any more are leftovers whose end was not captured.
const MOST_SUBSCRIPTIONS: usize = 4096;

/// This stands for a queue whose name the broker makes up and does not tell.
const UNNAMED_QUEUE: &str = "stomp-subscription-*";

struct Subscription {
    queue: Option<Name>,
    mode: Option<AckMode>,
    outlet: Outlet,
    asked: Moment,
    /// The request is kept until the broker shows that it has carried it out.
    unconfirmed: Option<Box<Subscribe>>,
}

#[derive(Default)]
pub(super) struct Subscriptions(HashMap<Key, Subscription>);

/// Notes the declaration that a destination of the form `/queue/NAME` stands for.
pub(super) fn declare(implied: &Implied<'_>, declaration: Declaration, recorder: &mut Recorder<'_>) {
    if declaration.arguments.is_empty() && !declaration.auto_delete && !declaration.exclusive {
        implied.exists(recorder);
    } else {
        implied.declare(declaration, Counts::default(), recorder);
    }
}

impl Subscriptions {
    pub(super) fn weight(&self) -> usize {
        let request = |own: &Subscribe| {
            size_of::<Subscribe>() + own.id.len() + own.destination.len() + own.declaration.arguments.len()
        };
        let weight = |own: &Subscription| {
            2 * size_of::<Subscription>()
                + own.queue.as_ref().map_or(0, |name| name.len())
                + own.unconfirmed.as_deref().map_or(0, request)
        };
        self.0.values().map(weight).sum()
    }

    pub(super) fn list(&mut self, listed: ListedConsumer) {
        let Some(id) = listed.tag.strip_prefix(b"T_").or(listed.tag.strip_prefix(b"Q_")) else { return };
        let mode = listed.auto_ack.filter(|&is_auto| is_auto).map(|_| AckMode::Auto);
        let queue = Some(listed.queue);
        let subscription =
            Subscription { queue, mode, outlet: Outlet::Queue, asked: Moment::EARLIEST, unconfirmed: None };
        self.0.insert(Key::of(id), subscription);
    }

    pub(super) fn begin(&mut self, request: Subscribe, vendor: Vendor, recorder: &mut Recorder<'_>) {
        let destination =
            Destination::parse(Peer::Client, &request.destination).filter(|_| vendor.routes_as_rabbitmq());
        let (queue, outlet) = match (&destination, &request.queue_name) {
            (Some(Destination::Queue(queue) | Destination::ExistingQueue(queue)), _) => {
                (Some(Name::from(&**queue)), Outlet::Queue)
            }
            (Some(_), Some(queue)) => (Some(queue.clone()), Outlet::Queue),
            (Some(_), None) => (None, Outlet::OwnQueue),
            (None, _) => (None, Outlet::Subscription),
        };
        let is_rabbitmq = destination.is_some();
        let auto_ack = request.mode == AckMode::Auto;
        let prefetch = request.prefetch.or(Some(0).filter(|_| is_rabbitmq && self.0.is_empty()));
        let consume = Consume { tag: Some(request.id.clone()), auto_ack, prefetch };
        let ack = match request.mode {
            AckMode::Auto => "auto",
            AckMode::Client => "client",
            AckMode::Individual => "client-individual",
        };
        let fields = Fields::default()
            .with("destination", request.destination.clone())
            .with("consumer_tag", request.id.clone())
            .with("ack", ack)
            .with("prefetch_count", request.prefetch);
        let asked = recorder.moment();
        let mut command = Command::new(Action::Consume(consume), Some(0), asked, fields);
        command.set_queue(queue.clone());
        recorder.report(command);
        if self.0.len() == MOST_SUBSCRIPTIONS {
            self.0.clear();
        }
        let (key, mode) = (Key::of(&request.id), Some(request.mode));
        let unconfirmed = is_rabbitmq.then(|| Box::new(request));
        self.0.insert(key, Subscription { queue, mode, outlet, asked, unconfirmed });
    }

    /// Notes that the broker has carried a SUBSCRIBE out, as a receipt or a delivery shows.
    pub(super) fn confirm(&mut self, key: Key, recorder: &mut Recorder<'_>) {
        let Some(subscription) = self.0.get_mut(&key) else { return };
        let Some(request) = subscription.unconfirmed.take() else { return };
        let queue = subscription.queue.clone().unwrap_or(UNNAMED_QUEUE.into());
        let implied = Implied { queue: &queue, asked: subscription.asked };
        match Destination::parse(Peer::Client, &request.destination) {
            Some(Destination::Exchange(exchange, key)) => {
                if subscription.queue.is_some() {
                    implied.declare(request.declaration, Counts::default(), recorder);
                }
                implied.bind(&exchange, &key, subscription.queue.is_some(), recorder);
            }
            Some(Destination::Queue(_)) => declare(&implied, request.declaration, recorder),
            _ => implied.exists(recorder),
        }
    }

    pub(super) fn end(&mut self, id: Name, close: Close, recorder: &mut Recorder<'_>) {
        let queue = self.0.remove(&Key::of(&id)).and_then(|subscription| subscription.queue);
        let fields = Fields::default().with("consumer_tag", id.clone()).with("by", close.by.name());
        let trouble = close.by == Peer::Broker;
        let mut command = Command::new(Action::Cancel { tag: Some(id), close }, Some(0), recorder.moment(), fields);
        command.set_queue(queue);
        recorder.report(Command { trouble, ..command });
    }

    /// Says in a delivery where it is from, and gives its subscription's mode.
    pub(super) fn label(
        &mut self,
        delivered: &mut Delivered,
        vendor: Vendor,
        recorder: &mut Recorder<'_>,
    ) -> Option<AckMode> {
        let message = &mut delivered.message;
        let Some(subscription) = self.0.get(&delivered.subscription) else {
            message.marks.outlet = match vendor {
                _ if delivered.is_reply => Outlet::OwnQueue,
                Vendor::RabbitMq => Outlet::Queue,
                _ => Outlet::Subscription,
            };
            return delivered.is_reply.then_some(AckMode::Auto);
        };
        message.queue.clone_from(&subscription.queue);
        message.asked = subscription.asked;
        message.marks.outlet = subscription.outlet;
        let mode = subscription.mode;
        if subscription.unconfirmed.is_some() {
            self.confirm(delivered.subscription, recorder);
        }
        mode
    }
}
