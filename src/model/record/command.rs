//! Everything that is not a message: logins, declarations, transactions and trouble.

use super::action::{Action, Category, Counts};
use super::fields::Fields;
use crate::model::name::Name;
use crate::model::time::Moment;

#[derive(Clone, Debug)]
pub(crate) struct Command {
    pub(crate) action: Action,
    pub(crate) names: Names,
    pub(crate) channel: Option<u16>,
    /// The request was sent at this time. It makes one record with its answer, at the time of the answer.
    pub(crate) asked: Moment,
    pub(crate) seen: Seen,
    /// The command failed, or ended something by force.
    pub(crate) trouble: bool,
    pub(crate) fields: Fields,
    /// No frame says this: the broker does it for the client. Its record has no id, and goes no further than the linker.
    pub(crate) is_implied: bool,
    /// These queues go away with it, as it ends their owner or their last consumer.
    pub(crate) abandoned: Vec<Name>,
}

/// What a command is about.
#[derive(Clone, Debug, Default)]
pub(crate) struct Names {
    pub(crate) queue: Option<Name>,
    pub(crate) exchange: Option<Name>,
    pub(crate) routing_key: Option<Name>,
    /// `source` and `destination` are the ends of a binding between exchanges.
    pub(crate) source: Option<Name>,
    pub(crate) destination: Option<Name>,
}

/// How much the capture shows of a request and its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Seen {
    /// Both were captured, or the command needs no answer.
    Whole,
    RequestOnly,
    AnswerOnly,
}

impl Command {
    pub(crate) fn new(action: Action, channel: Option<u16>, asked: Moment, fields: Fields) -> Command {
        Command {
            action,
            names: Names::default(),
            channel,
            asked,
            seen: Seen::Whole,
            trouble: false,
            abandoned: Vec::new(),
            fields,
            is_implied: false,
        }
    }

    pub(crate) fn category(&self) -> Category {
        if self.trouble { Category::Problem } else { self.action.category() }
    }

    pub(crate) fn set_queue(&mut self, queue: Option<Name>) {
        self.fields.set("queue", queue.clone());
        self.names.queue = queue;
    }

    pub(crate) fn set_exchange(&mut self, exchange: Option<Name>) {
        self.fields.set("exchange", exchange.clone());
        self.names.exchange = exchange;
    }

    pub(crate) fn set_routing_key(&mut self, routing_key: Option<Name>) {
        self.fields.set("routing_key", routing_key.clone());
        self.names.routing_key = routing_key;
    }

    pub(crate) fn mark_unanswered(&mut self) {
        self.seen = Seen::RequestOnly;
        self.fields.set("unanswered", true);
    }

    /// Takes the counts from the broker's answer, if the command has any.
    pub(crate) fn set_counts(&mut self, new: Counts) {
        if let Action::QueueDeclare(_, counts) | Action::QueuePurge(counts) | Action::QueueDelete(counts) =
            &mut self.action
        {
            *counts = new;
        }
    }
}
