//! Work that takes effect at its COMMIT. Transactions have names, and may overlap.

use std::collections::BTreeMap;

use crate::model::{Action, Command, Fields, Message, Moment, Outcome};
use crate::outcome::{Ending, Receipt, Recorder};
use crate::protocol::stomp::decoded::{Key, Settlement};

const MOST_OPEN: usize = 1024;
const MOST_SETTLEMENTS: usize = 1 << 16;

pub(super) struct Transaction {
    /// Its publishes keep their order only among themselves, as those of a channel do.
    channel: u16,
    publishes: Vec<Receipt>,
    pub(super) settlements: Vec<Settlement>,
    /// It may have been ended in a gap.
    pub(super) is_doubted: bool,
}

#[derive(Default)]
pub(super) struct Transactions {
    open: BTreeMap<Key, Transaction>,
    last_channel: u16,
    settlements: usize,
}

impl Transaction {
    /// Notes that the client has asked for the commit.
    pub(super) fn ask(&self, recorder: &mut Recorder<'_>) {
        let now = recorder.moment();
        for receipt in &self.publishes {
            if let Some(message) = recorder.peek(receipt).filter(|_| !self.is_doubted) {
                message.committed_from = Some(now);
            }
        }
    }

    pub(super) fn conclude(self, ending: &Ending, recorder: &mut Recorder<'_>) {
        for receipt in self.publishes {
            recorder
                .settle(receipt, if self.is_doubted { Ending::unanswered(Outcome::Unknown) } else { ending.clone() });
        }
    }

    pub(super) fn report(&self, action: Action, asked: Moment, recorder: &mut Recorder<'_>) {
        let fields = Fields::default()
            .with("publishes", self.publishes.len() as u64)
            .with("acks", self.settlements.len() as u64);
        recorder.report(Command::new(action, Some(self.channel), asked, fields));
    }
}

impl Transactions {
    pub(super) fn weight(&self) -> usize {
        self.open.len() * 2 * size_of::<Transaction>() + self.settlements * size_of::<Settlement>()
    }

    pub(super) fn begin(&mut self, name: Key, recorder: &mut Recorder<'_>) {
        if let Some(earlier) = self.take(name) {
            earlier.conclude(&Ending::unanswered(Outcome::Unknown), recorder);
        }
        let channel = self.get(name, recorder).channel;
        recorder.command(Action::TxSelect, Some(channel), Fields::default());
    }

    /// Gives the transaction, which may have begun unseen.
    fn get(&mut self, name: Key, recorder: &mut Recorder<'_>) -> &mut Transaction {
        if self.open.len() == MOST_OPEN && !self.open.contains_key(&name) {
            self.end_all(Outcome::Unknown, recorder);
        }
        self.open.entry(name).or_insert_with(|| {
            self.last_channel = self.last_channel.checked_add(1).unwrap_or(1);
            Transaction {
                channel: self.last_channel,
                publishes: Vec::new(),
                settlements: Vec::new(),
                is_doubted: false,
            }
        })
    }

    pub(super) fn publish(&mut self, name: Key, mut message: Box<Message>, recorder: &mut Recorder<'_>) {
        let transaction = self.get(name, recorder);
        message.transactional = true;
        message.channel = transaction.channel;
        let receipt = recorder.unfinished(message, Outcome::Pending);
        if recorder.is_crowded(transaction.publishes.len()) {
            recorder.forget(receipt);
        } else {
            transaction.publishes.push(receipt);
        }
    }

    /// Says whether there was room for it.
    pub(super) fn settle(&mut self, name: Key, settlement: Settlement, recorder: &mut Recorder<'_>) -> bool {
        if self.settlements == MOST_SETTLEMENTS {
            return false;
        }
        self.get(name, recorder).settlements.push(settlement);
        self.settlements += 1;
        true
    }

    pub(super) fn take(&mut self, name: Key) -> Option<Transaction> {
        self.open.remove(&name).inspect(|transaction| self.settlements -= transaction.settlements.len())
    }

    /// Takes the transaction that a COMMIT or an ABORT names, which is empty if none of it was captured.
    pub(super) fn end(&mut self, name: Key) -> Transaction {
        let unseen = Transaction { channel: 0, publishes: Vec::new(), settlements: Vec::new(), is_doubted: false };
        self.take(name).unwrap_or(unseen)
    }

    pub(super) fn doubt_all(&mut self) {
        for transaction in self.open.values_mut() {
            transaction.is_doubted = true;
        }
    }

    pub(super) fn end_all(&mut self, outcome: Outcome, recorder: &mut Recorder<'_>) {
        self.settlements = 0;
        for transaction in std::mem::take(&mut self.open).into_values() {
            transaction.conclude(&Ending::unanswered(outcome), recorder);
        }
    }
}
