//! Where connections write their records and, later, the outcomes.

use std::collections::VecDeque;
use std::sync::Arc;

use super::hold::{HoldQueue, Ticket};
use super::postponed::{Postponed, PostponedPublish};
use crate::model::{
    Action, Client, Command, Event, Fields, Health, Hint, Id, Limit, Limits, MILLISECOND, Message, Moment, Name, Nanos,
    Outcome, Peer, Record, SECOND, Settled, Stamp,
};
use crate::topology::{Roster, Servers};
use crate::transport::tcp::Slot;

/// A broker may take this long to return or refuse a publish that it will not confirm.
pub(crate) const REFUSAL_TIME: Nanos = 2 * SECOND;
const ALARM_DELAY: Nanos = 500 * MILLISECOND;

pub(crate) struct Journal {
    pub(crate) hold: HoldQueue,
    /// The item that is being processed has this stamp.
    pub(crate) stamp: Stamp,
    /// No item so far was later than this. One that waited behind a hole is older.
    pub(crate) now: Moment,
    pub(crate) health: Health,
    /// These channels are to be called back, in order of time.
    pub(crate) alarms: VecDeque<(Moment, Slot, u16)>,
    pub(crate) roster: Roster,
    pub(crate) servers: Servers,
    pub(crate) postponed: Postponed,
    /// A binding, a queue or an exchange may last have gone at this moment.
    pub(crate) unbound_at: Moment,
    /// The broker may have left publishes unread until this moment.
    pub(crate) blocked_until: Moment,
    /// The connection in hand is given up while it is still open.
    pub(crate) is_cutting_off: bool,
    patience: Nanos,
    last_id: Id,
    unsettled: usize,
    limits: Limits,
}

/// What is kept of a message until it is settled. Every receipt ends in [`Recorder::settle`] or [`Recorder::forget`].
#[derive(Debug)]
pub(crate) struct Receipt {
    ticket: Ticket,
    pub(crate) id: Id,
    pub(crate) at: Moment,
    /// The message's record says this unless more is learned.
    pub(crate) provisional: Outcome,
}

#[derive(Clone, Debug)]
pub(crate) struct Ending {
    pub(crate) outcome: Outcome,
    /// The peer answered at this moment, if it did.
    pub(crate) at: Option<Moment>,
    pub(crate) inferred: bool,
    pub(crate) reason: Option<Name>,
}

impl Ending {
    pub(crate) fn answered(outcome: Outcome, at: Moment) -> Ending {
        Ending { at: Some(at), ..Ending::unanswered(outcome) }
    }

    pub(crate) fn unanswered(outcome: Outcome) -> Ending {
        Ending { outcome, at: None, inferred: false, reason: None }
    }
}

impl Journal {
    pub(crate) fn new(limits: Limits, patience: Nanos, roster: Roster) -> Journal {
        Journal {
            hold: HoldQueue::new(limits.waiting_bytes()),
            stamp: Stamp::default(),
            now: Moment::EARLIEST,
            health: Health::default(),
            alarms: VecDeque::new(),
            roster,
            servers: Servers::default(),
            postponed: Postponed::default(),
            unbound_at: Moment::EARLIEST,
            blocked_until: Moment::EARLIEST,
            is_cutting_off: false,
            patience,
            last_id: 0,
            unsettled: 0,
            limits,
        }
    }

    /// Says whether there was room for it.
    pub(crate) fn postpone(&mut self, owner: u64, publish: PostponedPublish) -> bool {
        self.postponed.add(owner, publish, self.limits.will_bytes())
    }

    /// Writes a publish that the broker makes in a client's name.
    pub(crate) fn publish_for(&mut self, PostponedPublish { stamp, mut client, message }: PostponedPublish) {
        let own = std::mem::replace(&mut self.stamp, stamp);
        Recorder { journal: self, client: &mut client, slot: 0 }.finished(message, Outcome::Sent);
        self.stamp = own;
    }

    #[cold]
    pub(crate) fn publish_due(&mut self) {
        while let Some(publish) = self.postponed.take_due(self.now) {
            self.publish_for(publish);
        }
    }
}

/// The journal, as one connection writes in it.
pub(crate) struct Recorder<'a> {
    pub(crate) journal: &'a mut Journal,
    pub(crate) client: &'a mut Arc<Client>,
    pub(crate) slot: Slot,
}

impl Recorder<'_> {
    pub(crate) fn moment(&self) -> Moment {
        self.journal.stamp.moment
    }

    pub(crate) fn micros_since(&self, earlier: Moment) -> Option<u64> {
        self.journal.stamp.measured((self.moment() - earlier).max(0) as u64 / 1000)
    }

    /// Takes the broker's own name for the user, where the login leaves that to the broker's settings.
    pub(crate) fn learn_listed_user(&mut self) {
        if let Some(user) = self.journal.roster.user_of(self.client) {
            self.learn(|client| client.user = Some(user));
        }
    }

    /// Changes what later records say of the client.
    pub(crate) fn learn(&mut self, change: impl FnOnce(&mut Client)) {
        change(Arc::make_mut(self.client));
    }

    #[inline(always)]
    pub(crate) fn write(&mut self, event: Event, until: Moment) -> Ticket {
        let is_numbered = match &event {
            Event::Message(_) => true,
            Event::Command(command) => !matches!(command.action, Action::Hint(_)) && !command.is_implied,
            Event::Outcome(_) | Event::Frame(_) => false,
        };
        self.journal.last_id += Id::from(is_numbered);
        let id = if is_numbered { self.journal.last_id } else { 0 };
        let record = Record {
            id,
            stamp: self.journal.stamp,
            client: self.client.clone(),
            event,
            vhost_id: 0,
            selected: true,
            selection_awaits_outcome: false,
        };
        self.journal.hold.push(record, until)
    }

    pub(crate) fn command(&mut self, action: Action, channel: Option<u16>, fields: Fields) {
        self.report(Command::new(action, channel, self.moment(), fields));
    }

    pub(crate) fn hint(&mut self, hint: Hint) {
        self.command(Action::Hint(hint), None, Fields::default());
    }

    pub(crate) fn report(&mut self, command: Command) {
        let now = self.moment();
        match command.action {
            Action::Blocked { .. } => self.journal.blocked_until = Moment::NEVER,
            Action::Unblocked => self.journal.blocked_until = now,
            Action::Hint(Hint::Window { peer: Peer::Broker, .. }) => {
                self.journal.blocked_until = self.journal.blocked_until.max(now)
            }
            ref action if action.may_unbind() => self.journal.unbound_at = now,
            _ => {}
        }
        self.write(Event::Command(Box::new(command)), Moment::EARLIEST);
    }

    /// Writes a message whose outcome is already final.
    pub(crate) fn finished(&mut self, mut message: Box<Message>, outcome: Outcome) {
        message.outcome = outcome;
        self.write(Event::Message(message), Moment::EARLIEST);
    }

    /// Writes a message whose outcome may come at any later time.
    #[inline(always)]
    pub(crate) fn unfinished(&mut self, mut message: Box<Message>, provisional: Outcome) -> Receipt {
        message.left_early = true;
        self.hold(message, provisional)
    }

    /// Writes a publish that the broker will not answer, but for a refusal while its record still waits.
    pub(crate) fn unanswerable(&mut self, message: Box<Message>) -> Receipt {
        self.hold(message, Outcome::Sent)
    }

    #[inline(always)]
    fn hold(&mut self, mut message: Box<Message>, provisional: Outcome) -> Receipt {
        message.outcome = provisional;
        let wait = if provisional == Outcome::Sent { REFUSAL_TIME } else { Nanos::MAX };
        let ticket = self.write(Event::Message(message), self.moment() + wait.min(self.journal.patience));
        self.journal.unsettled += 1;
        Receipt { ticket, id: self.journal.last_id, at: self.moment(), provisional }
    }

    /// Gives the message, if its record has not left yet.
    pub(crate) fn peek(&mut self, receipt: &Receipt) -> Option<&mut Message> {
        self.journal.hold.get(receipt.ticket).map(|(message, _)| message)
    }

    /// Changes the provisional outcome, if that is still possible.
    pub(crate) fn revise(&mut self, receipt: &mut Receipt, provisional: Outcome) {
        if let Some((message, until)) = self.journal.hold.get(receipt.ticket) {
            message.outcome = provisional;
            receipt.provisional = provisional;
            if provisional == Outcome::Pending {
                message.left_early = true;
                *until = receipt.at + self.journal.patience;
            }
        }
    }

    #[inline(always)]
    pub(crate) fn settle(&mut self, receipt: Receipt, ending: Ending) {
        self.journal.unsettled -= 1;
        let Ending { outcome, at, inferred, reason } = ending;
        let after = at.and_then(|at| self.journal.stamp.measured((at - receipt.at).max(0)));
        let now = self.moment();
        let is_still_open = outcome == Outcome::Unacked && self.journal.is_cutting_off;
        if let Some((message, until)) = self.journal.hold.get(receipt.ticket) {
            message.outcome = outcome;
            message.outcome_after = after;
            message.outcome_inferred = inferred;
            message.is_still_open = is_still_open;
            message.reason = reason;
            message.settled_at = Some(now);
            message.left_early = false;
            *until = Moment::EARLIEST;
            return;
        }
        // "Sent" was true when it was written, and doubt that came later does not undo it.
        let is_only_doubt = receipt.provisional == Outcome::Sent && outcome == Outcome::Unknown;
        if outcome != receipt.provisional && !is_only_doubt {
            let settled = Settled { of: receipt.id, outcome, after, inferred, is_still_open, reason };
            self.write(Event::Outcome(Box::new(settled)), Moment::EARLIEST);
        }
    }

    /// Stops following a message.
    pub(crate) fn forget(&mut self, receipt: Receipt) {
        if receipt.provisional == Outcome::Pending {
            self.journal.health.reached(Limit::UnsettledMessages, 1);
            self.settle(receipt, Ending::unanswered(Outcome::Unknown));
            return;
        }
        self.journal.unsettled -= 1;
        if let Some(message) = self.peek(&receipt) {
            message.left_early = false;
        }
    }

    /// Says whether a ledger of this size has to give up an entry. Small ones are spared.
    pub(crate) fn is_crowded(&self, ledger_len: usize) -> bool {
        self.journal.unsettled > self.journal.limits.unsettled_messages() && ledger_len > 2
    }

    pub(crate) fn set_alarm(&mut self, channel: u16) {
        let due = self.journal.now + ALARM_DELAY.min(self.journal.patience / 2);
        debug_assert!(self.journal.alarms.back().is_none_or(|&(last, ..)| last <= due), "alarms are in order of time");
        self.journal.alarms.push_back((due, self.slot, channel));
    }
}
