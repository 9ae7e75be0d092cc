//! Where connections write their records and, later, the outcomes.

use std::collections::VecDeque;
use std::sync::Arc;

use super::hold::{Hold, Ticket};
use crate::base::{Health, Limit, Limits, MILLISECOND, Moment, Name, Nanos, SECOND, Stamp};
use crate::dumps::Roster;
use crate::record::{Action, Client, Command, Event, Fields, Id, Message, Outcome, Record, Settled};
use crate::tcp::Slot;

/// How long a broker may take to return or refuse a publish that it will not confirm.
pub(super) const REFUSAL_TIME: Nanos = 2 * SECOND;
const ALARM_DELAY: Nanos = 500 * MILLISECOND;

pub(super) struct Journal {
    pub(super) hold: Hold,
    /// Of the item in hand.
    pub(super) stamp: Stamp,
    /// The latest moment so far. An item that waited behind a hole is older.
    pub(super) now: Moment,
    pub(super) health: Health,
    /// Channels to call back, in order of time.
    pub(super) alarms: VecDeque<(Moment, Slot, u16)>,
    pub(super) roster: Roster,
    patience: Nanos,
    last_id: Id,
    unsettled: usize,
    limits: Limits,
}

/// What is kept of a message until it is settled. Every stub ends in [`Pen::settle`] or [`Pen::forget`].
#[derive(Debug)]
pub(super) struct Stub {
    ticket: Ticket,
    pub(super) id: Id,
    pub(super) at: Moment,
    /// What its record says unless more is learned.
    pub(super) provisional: Outcome,
}

#[derive(Clone, Debug)]
pub(super) struct Ending {
    pub(super) outcome: Outcome,
    /// When the peer answered, if it did.
    pub(super) at: Option<Moment>,
    pub(super) inferred: bool,
    pub(super) reason: Option<Name>,
}

impl Ending {
    pub(super) fn answered(outcome: Outcome, at: Moment) -> Ending {
        Ending { at: Some(at), ..Ending::unanswered(outcome) }
    }

    pub(super) fn unanswered(outcome: Outcome) -> Ending {
        Ending { outcome, at: None, inferred: false, reason: None }
    }
}

impl Journal {
    pub(super) fn new(limits: Limits, patience: Nanos, roster: Roster) -> Journal {
        Journal {
            hold: Hold::new(limits.waiting_bytes()),
            stamp: Stamp::default(),
            now: Moment::EARLIEST,
            health: Health::default(),
            alarms: VecDeque::new(),
            roster,
            patience,
            last_id: 0,
            unsettled: 0,
            limits,
        }
    }
}

/// The journal, as one connection writes in it.
pub(super) struct Pen<'a> {
    pub(super) journal: &'a mut Journal,
    pub(super) client: &'a mut Arc<Client>,
    pub(super) slot: Slot,
}

impl Pen<'_> {
    pub(super) fn moment(&self) -> Moment {
        self.journal.stamp.moment
    }

    pub(super) fn micros_since(&self, earlier: Moment) -> u64 {
        (self.moment() - earlier).max(0) as u64 / 1000
    }

    /// Changes what later records say of the client.
    pub(super) fn learn(&mut self, change: impl FnOnce(&mut Client)) {
        change(Arc::make_mut(self.client));
    }

    #[inline(always)]
    pub(super) fn write(&mut self, event: Event, until: Moment) -> Ticket {
        let is_numbered = matches!(event, Event::Message(_) | Event::Command(_));
        self.journal.last_id += Id::from(is_numbered);
        let id = if is_numbered { self.journal.last_id } else { 0 };
        let record = Record { id, stamp: self.journal.stamp, client: self.client.clone(), event, selected: true };
        self.journal.hold.push(record, until)
    }

    pub(super) fn command(&mut self, action: Action, channel: Option<u16>, fields: Fields) {
        self.report(Command { action, channel, asked: self.moment(), trouble: false, fields });
    }

    pub(super) fn report(&mut self, command: Command) {
        self.write(Event::Command(Box::new(command)), Moment::EARLIEST);
    }

    /// Writes a message whose outcome is already final.
    pub(super) fn finished(&mut self, mut message: Box<Message>, outcome: Outcome) {
        message.outcome = outcome;
        self.write(Event::Message(message), Moment::EARLIEST);
    }

    #[inline(always)]
    pub(super) fn unfinished(&mut self, mut message: Box<Message>, provisional: Outcome) -> Stub {
        message.outcome = provisional;
        let wait = if provisional == Outcome::Sent { REFUSAL_TIME } else { Nanos::MAX };
        let ticket = self.write(Event::Message(message), self.moment() + wait.min(self.journal.patience));
        self.journal.unsettled += 1;
        Stub { ticket, id: self.journal.last_id, at: self.moment(), provisional }
    }

    /// The message, if its record has not left yet.
    pub(super) fn peek(&mut self, stub: &Stub) -> Option<&mut Message> {
        self.journal.hold.get(stub.ticket).map(|(message, _)| message)
    }

    /// Changes the provisional outcome, if that is still possible.
    pub(super) fn revise(&mut self, stub: &mut Stub, provisional: Outcome) {
        if let Some((message, until)) = self.journal.hold.get(stub.ticket) {
            (message.outcome, stub.provisional) = (provisional, provisional);
            if provisional == Outcome::Pending {
                *until = stub.at + self.journal.patience;
            }
        }
    }

    #[inline(always)]
    pub(super) fn settle(&mut self, stub: Stub, ending: Ending) {
        self.journal.unsettled -= 1;
        let Ending { outcome, at, inferred, reason } = ending;
        let after = at.map(|at| (at - stub.at).max(0));
        let now = self.moment();
        if let Some((message, until)) = self.journal.hold.get(stub.ticket) {
            (message.outcome, message.outcome_after, message.outcome_inferred) = (outcome, after, inferred);
            (message.reason, message.settled_at) = (reason, Some(now));
            *until = Moment::EARLIEST;
        // "Sent" was true when it was written, and doubt that came later does not undo it.
        } else if outcome != stub.provisional && (stub.provisional, outcome) != (Outcome::Sent, Outcome::Unknown) {
            self.write(Event::Outcome(Settled { of: stub.id, outcome, after }), Moment::EARLIEST);
        }
    }

    /// Stops following a message.
    pub(super) fn forget(&mut self, stub: Stub) {
        if stub.provisional == Outcome::Pending {
            self.journal.health.reached(Limit::UnsettledMessages, 1);
            return self.settle(stub, Ending::unanswered(Outcome::Unknown));
        }
        self.journal.unsettled -= 1;
    }

    /// Whether a ledger of this size has to give up an entry. Small ones are spared.
    pub(super) fn is_crowded(&self, ledger_len: usize) -> bool {
        self.journal.unsettled > self.journal.limits.unsettled_messages() && ledger_len > 2
    }

    pub(super) fn set_alarm(&mut self, channel: u16) {
        self.journal.alarms.push_back((
            self.journal.now + ALARM_DELAY.min(self.journal.patience / 2),
            self.slot,
            channel,
        ));
    }
}
