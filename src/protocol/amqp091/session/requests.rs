//! Pairs a channel's requests with their answers. The two make one record.

use std::collections::VecDeque;

use crate::model::{Action, Command, Fields, Moment};
use crate::outcome::Recorder;
use crate::protocol::amqp091::wire::spec::Method;

/// Clients wait for each answer; the few that do not stay well below this.
const MOST_OPEN: usize = 256;

const EXCHANGES: [(Method, Method, Action); 21] = [
    (Method::BasicGet, Method::BasicGetEmpty, Action::GetEmpty),
    (Method::TxCommit, Method::TxCommitOk, Action::TxCommit),
    (Method::TxRollback, Method::TxRollbackOk, Action::TxRollback),
    (Method::TxSelect, Method::TxSelectOk, Action::TxSelect),
    (Method::ChannelOpen, Method::ChannelOpenOk, Action::ChannelOpen),
    (Method::ChannelFlow, Method::ChannelFlowOk, Action::ChannelFlow),
    (Method::AccessRequest, Method::AccessRequestOk, Action::AccessRequest),
    (Method::ExchangeDeclare, Method::ExchangeDeclareOk, Action::ExchangeDeclare),
    (Method::ExchangeDelete, Method::ExchangeDeleteOk, Action::ExchangeDelete),
    (Method::ExchangeBind, Method::ExchangeBindOk, Action::ExchangeBind),
    (Method::ExchangeUnbind, Method::ExchangeUnbindOk, Action::ExchangeUnbind),
    (Method::QueueDeclare, Method::QueueDeclareOk, Action::QueueDeclare),
    (Method::QueueBind, Method::QueueBindOk, Action::QueueBind),
    (Method::QueueUnbind, Method::QueueUnbindOk, Action::QueueUnbind),
    (Method::QueuePurge, Method::QueuePurgeOk, Action::QueuePurge),
    (Method::QueueDelete, Method::QueueDeleteOk, Action::QueueDelete),
    (Method::BasicQos, Method::BasicQosOk, Action::Qos),
    (Method::BasicConsume, Method::BasicConsumeOk, Action::Consume),
    (Method::BasicCancel, Method::BasicCancelOk, Action::Cancel),
    (Method::BasicRecover, Method::BasicRecoverOk, Action::Recover),
    (Method::ConfirmSelect, Method::ConfirmSelectOk, Action::ConfirmSelect),
];

pub(super) fn asked_by(method: Method) -> Option<Action> {
    let method = if method == Method::BasicRecoverAsync { Method::BasicRecover } else { method };
    EXCHANGES.iter().find(|(request, ..)| *request == method).map(|&(.., action)| action)
}

pub(super) fn answered_by(method: Method) -> Option<Action> {
    EXCHANGES.iter().find(|(_, answer, _)| *answer == method).map(|&(.., action)| action)
}

pub(super) struct Open {
    pub(super) action: Action,
    pub(super) fields: Fields,
    pub(super) asked: Moment,
    /// How many publishes the channel had sent by then.
    pub(super) published: u64,
}

impl Open {
    pub(super) fn into_command(self, channel: u16) -> Command {
        Command { action: self.action, channel: Some(channel), asked: self.asked, trouble: false, fields: self.fields }
    }
}

#[derive(Default)]
pub(super) struct Requests(VecDeque<Open>);

impl Requests {
    pub(super) fn ask(&mut self, request: Open, channel: u16, recorder: &mut Recorder<'_>) {
        if self.0.len() == MOST_OPEN {
            self.give_up(1, channel, recorder);
        }
        self.0.push_back(request);
    }

    /// Answers come in order, so the requests before this one will get none.
    pub(super) fn answer(&mut self, action: Action, channel: u16, recorder: &mut Recorder<'_>) -> Option<Open> {
        let place = self.0.iter().position(|open| open.action == action)?;
        self.give_up(place, channel, recorder);
        self.0.pop_front()
    }

    /// The request that the broker closes the channel over.
    pub(super) fn take_refused(&mut self, class: u64, method: u64) -> Option<Open> {
        let action = asked_by(Method::from_ids(class as u16, method as u16)?)?;
        self.0.pop_front_if(|open| open.action == action)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Open> {
        self.0.iter()
    }

    pub(super) fn give_up(&mut self, count: usize, channel: u16, recorder: &mut Recorder<'_>) {
        // A get that has no answer is not known to have been empty.
        for mut open in self.0.drain(..count.min(self.0.len())).filter(|open| open.action != Action::GetEmpty) {
            open.fields.set("unanswered", true);
            recorder.report(open.into_command(channel));
        }
    }
}
