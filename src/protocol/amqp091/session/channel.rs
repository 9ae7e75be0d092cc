//! One channel: hands its frames to its publishes, deliveries and requests.

use std::ops::ControlFlow;

use super::deliveries::Deliveries;
use super::publishes::{Mode, Publishes};
use super::requests::{Open, Requests};
use super::{is_error, requests};
use crate::model::{Action, Command, Fields, Kind, Message, Moment, Name, Outcome, Peer};
use crate::outcome::Recorder;
use crate::protocol::amqp091::decoded::Request;
use crate::protocol::amqp091::wire::method::Settlement;
use crate::protocol::amqp091::wire::spec::Method;
use crate::protocol::session::Transport;

pub(super) struct Channel {
    number: u16,
    pub(super) publishes: Publishes,
    pub(super) deliveries: Deliveries,
    requests: Requests,
    /// For each new consumer, and for all together. Both hold; 0 is no limit.
    prefetch: Option<u64>,
    shared_prefetch: Option<u64>,
    /// What an empty queue name stands for.
    last_declared: Option<Name>,
    /// A consume that was written without an answer, as the broker had not been heard yet.
    early_consume: Option<Fields>,
    closing: bool,
    /// A gap in the broker's frames came while a request was open, so its answer may be gone.
    answer_in_doubt: bool,
    /// The client's frames had a gap since its last request, so an answer may be to another.
    request_in_doubt: bool,
}

impl Channel {
    /// One whose opening was not seen.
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

    pub(super) fn message(&mut self, mut message: Box<Message>, transport: &Transport, recorder: &mut Recorder<'_>) {
        match message.kind {
            Kind::Publish => self.publishes.publish(message, transport, recorder),
            Kind::Return => self.publishes.take_back(message, recorder),
            Kind::Deliver => self.deliveries.deliver(message, transport, recorder),
            Kind::Get => {
                let request = self.answered(Action::GetEmpty, recorder);
                message.queue = request.as_ref().and_then(|request| request.fields.text("queue").cloned());
                self.deliveries.get(message, request.map(|request| request.fields.flag("no_ack")), transport, recorder);
            }
        }
    }

    pub(super) fn settle(&mut self, from: Peer, settlement: Settlement, recorder: &mut Recorder<'_>) {
        match from {
            Peer::Broker => self.publishes.confirm(settlement, self.number, recorder),
            Peer::Client => self.deliveries.settle(settlement, self.publishes.mode(), recorder),
        }
    }

    /// Breaks when the channel is gone.
    pub(super) fn method(
        &mut self,
        from: Peer,
        request: Request,
        transport: &Transport,
        recorder: &mut Recorder<'_>,
    ) -> ControlFlow<()> {
        let Request { method, fields, .. } = request;
        match method {
            Method::ChannelClose => self.close(from, fields, transport, recorder),
            Method::ChannelCloseOk => {
                self.end(transport, recorder);
                return ControlFlow::Break(());
            }
            Method::BasicCancel | Method::ChannelFlow if from == Peer::Broker => {
                let action = requests::asked_by(method).unwrap_or(Action::Cancel);
                let fields = Fields::default().with("by", from.name()).with_all(fields);
                let open = Open { action, fields, asked: recorder.moment(), published: 0 };
                self.conclude(open, action == Action::Cancel, recorder);
            }
            _ if from == Peer::Client => self.ask(method, fields, transport, recorder),
            _ => self.answer(method, fields, transport, recorder),
        }
        ControlFlow::Continue(())
    }

    fn reopen(&mut self, mode: Mode, transport: &Transport, recorder: &mut Recorder<'_>) {
        self.end(transport, recorder);
        *self = *Channel::joined(self.number);
        self.publishes = Publishes::new(mode);
    }

    fn ask(&mut self, method: Method, mut fields: Fields, transport: &Transport, recorder: &mut Recorder<'_>) {
        let Some(action) = requests::asked_by(method) else { return };
        if std::mem::take(&mut self.answer_in_doubt) {
            self.requests.give_up(usize::MAX, self.number, recorder);
        }
        self.request_in_doubt = false;
        if action != Action::QueueDeclare && fields.text("queue").is_some_and(|queue| queue.is_empty()) {
            if action == Action::QueueBind && fields.text("routing_key").is_some_and(|key| key.is_empty()) {
                fields.set("routing_key", self.last_declared.clone());
            }
            fields.set("queue", self.last_declared.clone());
        }
        match action {
            Action::ChannelOpen => self.reopen(Mode::Plain, transport, recorder),
            Action::ConfirmSelect => self.publishes.select_confirms(recorder),
            Action::TxSelect | Action::TxCommit | Action::TxRollback => {
                self.publishes.select_transactions(recorder);
                self.deliveries.close_transaction(action, recorder);
            }
            Action::Recover => self.deliveries.recover(recorder),
            Action::QueueDeclare => self.last_declared = fields.text("queue").filter(|name| !name.is_empty()).cloned(),
            // Its answer may be lost, and deliveries would then have no queue.
            Action::Consume => self.deliveries.consume(&fields, recorder.moment()),
            _ => {}
        }
        let waits = !fields.flag("nowait") && method != Method::BasicRecoverAsync && transport.unheard.is_none();
        let open = Open { action, fields, asked: recorder.moment(), published: self.publishes.count() };
        if waits || (action == Action::GetEmpty) {
            self.requests.ask(open, self.number, recorder);
        } else if matches!(action, Action::TxCommit | Action::TxRollback) {
            self.finish_transaction(None, open.published, open.asked, recorder);
            recorder.report(open.into_command(self.number));
        } else {
            self.early_consume =
                (action == Action::Consume && !open.fields.flag("nowait")).then(|| open.fields.clone());
            self.conclude(open, false, recorder);
        }
    }

    fn answered(&mut self, action: Action, recorder: &mut Recorder<'_>) -> Option<Open> {
        if self.answer_in_doubt && self.request_in_doubt {
            self.requests.give_up(usize::MAX, self.number, recorder);
        }
        self.answer_in_doubt = false;
        self.requests.answer(action, self.number, recorder)
    }

    fn answer(&mut self, method: Method, fields: Fields, transport: &Transport, recorder: &mut Recorder<'_>) {
        let Some(action) = requests::answered_by(method) else { return };
        if let Some(asked) = self.early_consume.take().filter(|_| action == Action::Consume) {
            return self.deliveries.consume(&asked.with_all(fields), recorder.moment());
        }
        let mut open = self.answered(action, recorder).unwrap_or_else(|| {
            let fields = Fields::default().with("unasked", true);
            Open { action, fields, asked: recorder.moment(), published: self.publishes.count() }
        });
        open.fields.merge(fields);
        match action {
            Action::ChannelOpen if open.fields.flag("unasked") => self.reopen(Mode::Unknown, transport, recorder),
            Action::TxSelect => self.publishes.select_transactions(recorder),
            Action::TxCommit | Action::TxRollback => {
                if open.fields.flag("unasked") {
                    self.publishes.select_transactions(recorder);
                    self.deliveries.close_transaction(action, recorder);
                }
                let known = !open.fields.flag("unasked");
                let (publishes, acks) =
                    self.finish_transaction(known.then_some(action), open.published, open.asked, recorder);
                open.fields = open.fields.with("publishes", publishes).with("acks", acks);
            }
            _ => {}
        }
        self.conclude(open, false, recorder);
    }

    /// `action` is `None` if the capture does not show how it ended. Counts its publishes and acks.
    fn finish_transaction(
        &mut self,
        action: Option<Action>,
        published: u64,
        asked: Moment,
        recorder: &mut Recorder<'_>,
    ) -> (u64, u64) {
        let outcome = match action {
            Some(Action::TxCommit) => Outcome::Committed,
            Some(_) => Outcome::RolledBack,
            None => Outcome::Unknown,
        };
        (
            self.publishes.finish_transaction(outcome, published, asked, recorder),
            self.deliveries.finish_transaction(outcome, recorder),
        )
    }

    fn conclude(&mut self, mut open: Open, trouble: bool, recorder: &mut Recorder<'_>) {
        match open.action {
            Action::QueueDeclare => self.last_declared = open.fields.text("queue").cloned(),
            Action::Qos if open.fields.flag("global") => self.shared_prefetch = open.fields.number("prefetch_count"),
            Action::Qos => self.prefetch = open.fields.number("prefetch_count"),
            Action::Consume => {
                self.deliveries.consume(&open.fields, recorder.moment());
                let own = self.prefetch.or(self.publishes.seen_from_open().then_some(0));
                let lowest =
                    |own: u64| [own, self.shared_prefetch.unwrap_or(0)].into_iter().filter(|&limit| limit > 0).min();
                open.fields.set("prefetch", own.map(|own| lowest(own).unwrap_or(0)));
            }
            Action::Cancel => {
                let queue = open.fields.text("consumer_tag").and_then(|tag| self.deliveries.cancel(tag));
                open.fields.set("queue", queue);
            }
            _ => {}
        }
        recorder.report(Command { trouble, ..open.into_command(self.number) });
    }

    fn close(&mut self, by: Peer, close: Fields, transport: &Transport, recorder: &mut Recorder<'_>) {
        if std::mem::replace(&mut self.closing, true) {
            return;
        }
        let mut fields = Fields::default().with("by", by.name()).with_all(close);
        let ids = fields.number("class_id").zip(fields.number("method_id"));
        if let Some(method) = ids.and_then(|(class, id)| Method::from_ids(class as u16, id as u16)) {
            fields.set("method", method.name());
        }
        if let Some(refused) = ids.and_then(|(class, id)| self.requests.take_refused(class, id)) {
            for key in ["queue", "exchange", "routing_key"] {
                refused.fields.text(key).into_iter().for_each(|name| fields.set(key, name.clone()));
            }
        }
        let unacked = self.hang_up((by == Peer::Broker).then_some(&fields), true, transport, recorder);
        let (channel, trouble) = (Some(self.number), is_error(&fields));
        let fields = fields.with("unacked", unacked);
        recorder.report(Command { action: Action::ChannelClose, channel, asked: recorder.moment(), trouble, fields });
    }

    /// The channel or its connection is closing; `by_broker` is the broker's close, and `is_alone` says
    /// that it can be about no other channel. Counts unacked deliveries.
    pub(super) fn hang_up(
        &mut self,
        by_broker: Option<&Fields>,
        is_alone: bool,
        transport: &Transport,
        recorder: &mut Recorder<'_>,
    ) -> u64 {
        if let Some(close) = by_broker.filter(|close| is_error(close)) {
            self.publishes.refuse(close, is_alone, recorder);
            self.deliveries.heed_close(close);
        }
        self.deliveries.abandon(transport, recorder)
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
                let ends_transaction = |open: &&Open| matches!(open.action, Action::TxCommit | Action::TxRollback);
                if let Some(published) = self.requests.iter().filter(ends_transaction).map(|open| open.published).max()
                {
                    self.finish_transaction(None, published, recorder.moment(), recorder);
                }
            }
        }
    }

    pub(super) fn end(&mut self, transport: &Transport, recorder: &mut Recorder<'_>) {
        self.requests.give_up(usize::MAX, self.number, recorder);
        self.publishes.end(transport, recorder);
        self.deliveries.abandon(transport, recorder);
    }
}
