//! One channel: hands its frames to its publishes, deliveries and requests.

use std::ops::ControlFlow;

use super::deliveries::Deliveries;
use super::publishes::{Mode, Publishes};
use super::requests::{OpenRequest, Requests};
use crate::model::{Action, Close, Command, Consume, Fields, Kind, Message, Moment, Name, Names, Outcome, Peer, Seen};
use crate::outcome::Recorder;
use crate::protocol::amqp091::decoded::{Answer, CloseReason, Meaning, MethodFrame, Request};
use crate::protocol::amqp091::wire::method::Settlement;
use crate::protocol::amqp091::wire::spec::Method;
use crate::protocol::session::ConnectionState;

pub(super) struct Channel {
    number: u16,
    pub(super) publishes: Publishes,
    pub(super) deliveries: Deliveries,
    requests: Requests,
    /// One limit is for each new consumer, and one for all together. Both apply, and 0 means no limit.
    prefetch: Option<u64>,
    shared_prefetch: Option<u64>,
    /// An empty queue name stands for this queue.
    last_declared: Option<Name>,
    /// This consume was written without its answer, as the broker had not been heard yet.
    early_consume: Option<Command>,
    closing: bool,
    /// A gap in the broker's frames came while a request was open, so its answer may be gone.
    answer_in_doubt: bool,
    /// The client's frames had a gap since its last request, so an answer may be to another.
    request_in_doubt: bool,
}

/// Adds to a request what only its answer tells.
fn complete(command: &mut Command, answer: &Answer) {
    command.set_counts(answer.counts);
    if answer.queue.is_some() {
        command.names.queue = answer.queue.clone();
    }
    if let Action::Consume(Consume { tag, .. }) | Action::Cancel { tag, .. } = &mut command.action
        && answer.consumer_tag.is_some()
    {
        *tag = answer.consumer_tag.clone();
    }
}

impl Channel {
    /// Makes a channel whose opening was not seen.
    pub(super) fn joined(number: u16) -> Box<Channel> {
        Box::new(Channel {
            number,
            publishes: Publishes::new(Mode::Unknown),
            deliveries: Deliveries::default(),
            requests: Requests::default(),
            prefetch: None,
            shared_prefetch: None,
            last_declared: None,
            early_consume: None,
            closing: false,
            answer_in_doubt: false,
            request_in_doubt: false,
        })
    }

    /// Leaves out the unsettled messages, which have a limit of their own.
    pub(super) fn weight(&self) -> usize {
        size_of::<Channel>() + self.deliveries.weight() + self.requests.weight()
    }

    pub(super) fn message(&mut self, mut message: Box<Message>, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        match message.kind {
            Kind::Publish => self.publishes.publish(message, state, recorder),
            Kind::Return => self.publishes.handle_return(message, recorder),
            Kind::Deliver => self.deliveries.deliver(message, state, recorder),
            Kind::Get => {
                let request = self.answered(Method::BasicGet, recorder);
                message.queue = request.as_ref().and_then(|request| request.command.names.queue.clone());
                message.asked = request.as_ref().map_or(Moment::EARLIEST, |request| request.command.asked);
                self.deliveries.get(message, request.map(|request| request.no_ack), state, recorder);
            }
        }
    }

    pub(super) fn settle(&mut self, from: Peer, settlement: Settlement, recorder: &mut Recorder<'_>) {
        match from {
            Peer::Broker => self.publishes.confirm(settlement, self.number, recorder),
            Peer::Client => self.deliveries.settle(settlement, self.publishes.mode(), recorder),
        }
    }

    /// Handles a method, and returns `Break` when the channel is gone.
    pub(super) fn method(
        &mut self,
        from: Peer,
        frame: MethodFrame,
        state: &ConnectionState,
        recorder: &mut Recorder<'_>,
    ) -> ControlFlow<()> {
        let MethodFrame { method, meaning, fields, .. } = frame;
        match (meaning, from) {
            (Meaning::Close(reason), _) if method == Method::ChannelClose => {
                self.close(from, &reason, fields, state, recorder)
            }
            (Meaning::CloseOk, _) => {
                self.end(state, recorder);
                return ControlFlow::Break(());
            }
            (Meaning::Request(request), Peer::Client) => self.ask(method, request, fields, state, recorder),
            // The broker cancels a consumer, or stops the flow, and waits for no answer.
            (Meaning::Request(request), Peer::Broker) => {
                let fields = Fields::default().with("by", from.name()).with_all(fields);
                let command = Command::new(request.action, Some(self.number), recorder.moment(), fields);
                self.conclude(Command { trouble: method == Method::BasicCancel, ..command }, recorder);
            }
            (Meaning::Answer(answer), Peer::Broker) => self.answer(answer, fields, state, recorder),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn reopen(&mut self, mode: Mode, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        self.end(state, recorder);
        *self = *Channel::joined(self.number);
        self.publishes = Publishes::new(mode);
    }

    fn ask(
        &mut self,
        method: Method,
        request: Request,
        fields: Fields,
        state: &ConnectionState,
        recorder: &mut Recorder<'_>,
    ) {
        if std::mem::take(&mut self.answer_in_doubt) {
            self.requests.give_up(recorder);
        }
        self.request_in_doubt = false;
        self.deliveries.stir(recorder.moment());
        let Request { action, names, nowait, no_ack } = request;
        let mut command = Command { names, ..Command::new(action, Some(self.number), recorder.moment(), fields) };
        self.fill_in_last_declared(&mut command);
        match command.action {
            Action::ChannelOpen => self.reopen(Mode::Plain, state, recorder),
            Action::ConfirmSelect => self.publishes.select_confirms(recorder),
            Action::TxSelect => self.publishes.select_transactions(recorder),
            Action::TxCommit | Action::TxRollback => self.close_transaction(recorder),
            Action::Recover => self.deliveries.recover(recorder),
            Action::QueueDeclare(..) => {
                self.last_declared = command.names.queue.clone().filter(|name| !name.is_empty())
            }
            // Its answer may be lost, and deliveries would then have no queue.
            Action::Consume(_) => self.deliveries.consume(&command, recorder.moment()),
            _ => {}
        }
        let published = self.publishes.count();
        if (!nowait && state.unheard.is_none()) || method == Method::BasicGet {
            self.requests.ask(OpenRequest { method, command, no_ack, published }, recorder);
        } else if matches!(method, Method::TxCommit | Method::TxRollback) {
            self.finish_transaction(Outcome::Unknown, published, command.asked, recorder);
            recorder.report(command);
        } else {
            self.early_consume = (method == Method::BasicConsume && !nowait).then(|| command.clone());
            self.conclude(command, recorder);
        }
    }

    /// An empty queue name stands for the queue that was declared last, and so does an empty key beside it.
    fn fill_in_last_declared(&self, command: &mut Command) {
        let is_empty = |name: &Option<Name>| name.as_ref().is_some_and(|name| name.is_empty());
        if matches!(command.action, Action::QueueDeclare(..)) || !is_empty(&command.names.queue) {
            return;
        }
        if matches!(command.action, Action::QueueBind(_) | Action::QueueUnbind(_))
            && is_empty(&command.names.routing_key)
        {
            command.set_routing_key(self.last_declared.clone());
        }
        command.set_queue(self.last_declared.clone());
    }

    fn close_transaction(&mut self, recorder: &mut Recorder<'_>) {
        self.publishes.select_transactions(recorder);
        self.deliveries.close_transaction(recorder);
    }

    fn answered(&mut self, request: Method, recorder: &mut Recorder<'_>) -> Option<OpenRequest> {
        if self.answer_in_doubt && self.request_in_doubt {
            self.requests.give_up(recorder);
        }
        self.answer_in_doubt = false;
        self.requests.answer(request, recorder)
    }

    fn answer(&mut self, answer: Answer, fields: Fields, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        if let Some(mut consume) = self.early_consume.take()
            && answer.request == Method::BasicConsume
        {
            complete(&mut consume, &answer);
            self.deliveries.consume(&consume, recorder.moment());
            return;
        }
        let (mut command, published) = match self.answered(answer.request, recorder) {
            Some(open) => (open.command, open.published),
            None => {
                let fields = Fields::default().with("unasked", true);
                let command = Command::new(answer.action.clone(), Some(self.number), recorder.moment(), fields);
                (Command { seen: Seen::AnswerOnly, ..command }, self.publishes.count())
            }
        };
        command.fields.merge(fields);
        complete(&mut command, &answer);
        let is_unasked = command.seen == Seen::AnswerOnly;
        match command.action {
            Action::ChannelOpen if is_unasked => self.reopen(Mode::Unknown, state, recorder),
            Action::TxSelect => self.publishes.select_transactions(recorder),
            Action::TxCommit | Action::TxRollback => {
                let outcome = if is_unasked {
                    self.close_transaction(recorder);
                    Outcome::Unknown
                } else if answer.request == Method::TxCommit {
                    Outcome::Committed
                } else {
                    Outcome::RolledBack
                };
                let (publishes, acks) = self.finish_transaction(outcome, published, command.asked, recorder);
                command.fields.set("publishes", publishes);
                command.fields.set("acks", acks);
            }
            _ => {}
        }
        self.conclude(command, recorder);
    }

    /// Gives the number of the transaction's publishes and that of its acks.
    fn finish_transaction(
        &mut self,
        outcome: Outcome,
        published: u64,
        asked: Moment,
        recorder: &mut Recorder<'_>,
    ) -> (u64, u64) {
        let publishes = self.publishes.finish_transaction(outcome, published, asked, recorder);
        let acks = self.deliveries.finish_transaction(outcome, recorder);
        (publishes, acks)
    }

    /// Applies a command that has taken effect, and writes its record.
    fn conclude(&mut self, mut command: Command, recorder: &mut Recorder<'_>) {
        match &mut command.action {
            Action::QueueDeclare(..) => self.last_declared = command.names.queue.clone(),
            Action::Qos { prefetch, is_global: true } => self.shared_prefetch = *prefetch,
            Action::Qos { prefetch, is_global: false } => self.prefetch = *prefetch,
            Action::Consume(consume) => {
                consume.prefetch = self.lowest_prefetch();
                command.fields.set("prefetch", consume.prefetch);
                self.deliveries.consume(&command, recorder.moment());
            }
            Action::Cancel { tag, .. } => {
                let queue = tag.as_ref().and_then(|tag| self.deliveries.cancel(tag));
                command.set_queue(queue);
            }
            _ => {}
        }
        recorder.report(command);
    }

    /// Gives the limit for a new consumer, which is 0 if there is none.
    fn lowest_prefetch(&self) -> Option<u64> {
        let own = self.prefetch.or(self.publishes.seen_from_open().then_some(0))?;
        let limits = [own, self.shared_prefetch.unwrap_or(0)];
        Some(limits.into_iter().filter(|&limit| limit > 0).min().unwrap_or(0))
    }

    fn close(
        &mut self,
        by: Peer,
        reason: &CloseReason,
        fields: Fields,
        state: &ConnectionState,
        recorder: &mut Recorder<'_>,
    ) {
        if std::mem::replace(&mut self.closing, true) {
            return;
        }
        let mut fields = Fields::default().with("by", by.name()).with_all(fields);
        let mut names = Names::default();
        if let Some(method) = reason.method {
            fields.set("method", method.name());
            if let Some(refused) = self.requests.take_refused(method) {
                names = Names { source: None, destination: None, ..refused.command.names };
            }
        }
        for (key, name) in [("queue", &names.queue), ("exchange", &names.exchange), ("routing_key", &names.routing_key)]
        {
            if name.is_some() {
                fields.set(key, name.clone());
            }
        }
        let unacked = self.hang_up((by == Peer::Broker).then_some(reason), true, state, recorder);
        let action = Action::ChannelClose(Close { unacked, ..reason.close(by) });
        let command = Command::new(action, Some(self.number), recorder.moment(), fields.with("unacked", unacked));
        recorder.report(Command { names, trouble: reason.error().is_some(), ..command });
    }

    /// Handles the close of the channel or its connection, and returns the number of unacked deliveries.
    ///
    /// `by_broker` is the broker's close, and `is_alone` says that it can be about no other channel.
    pub(super) fn hang_up(
        &mut self,
        by_broker: Option<&CloseReason>,
        is_alone: bool,
        state: &ConnectionState,
        recorder: &mut Recorder<'_>,
    ) -> u64 {
        if let Some(close) = by_broker.filter(|close| close.error().is_some()) {
            self.publishes.refuse(close, is_alone, recorder);
            self.deliveries.heed_close(close);
        }
        self.deliveries.abandon(state, recorder)
    }

    pub(super) fn lose_frames(&mut self, from: Peer, recorder: &mut Recorder<'_>) {
        self.publishes.lose_frames(from, recorder);
        self.early_consume = None;
        match from {
            Peer::Client => {
                self.request_in_doubt = true;
                self.last_declared = None;
                self.deliveries.lose_client_frames();
            }
            Peer::Broker => {
                self.answer_in_doubt |= self.requests.iter().next().is_some();
                self.deliveries.lose_broker_frames();
                let ends_transaction =
                    |open: &&OpenRequest| matches!(open.method, Method::TxCommit | Method::TxRollback);
                if let Some(published) = self.requests.iter().filter(ends_transaction).map(|open| open.published).max()
                {
                    self.finish_transaction(Outcome::Unknown, published, recorder.moment(), recorder);
                }
            }
        }
    }

    pub(super) fn end(&mut self, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        self.requests.give_up(recorder);
        self.publishes.end(state, recorder);
        self.deliveries.abandon(state, recorder);
    }
}
