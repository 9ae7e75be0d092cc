//! Work that takes effect when its transaction is discharged (part 4 of the standard).

use std::collections::BTreeMap;

use crate::model::{Action, Command, Fields, Moment, Name, Outcome};
use crate::outcome::{Ending, Receipt, Recorder};

/// So many discharges may await their answer. Clients have one at a time.
const MOST_OPEN: usize = 256;

enum Work {
    Publish(Receipt),
    /// The client has settled a delivery, with this ending.
    Answer(Receipt, Ending),
}

pub(super) struct Discharge {
    pub(super) transaction: Name,
    pub(super) fail: bool,
    pub(super) asked: Moment,
}

#[derive(Default)]
pub(super) struct Transactions {
    work: BTreeMap<Name, Vec<Work>>,
    /// All transactions together have this many pieces of work.
    len: usize,
    /// The discharges that await their answer are kept by the client's channel and delivery id.
    discharges: BTreeMap<(u16, u64), Discharge>,
}

impl Transactions {
    pub(super) fn publish(&mut self, transaction: Name, receipt: Receipt, recorder: &mut Recorder<'_>) {
        self.add(transaction, Work::Publish(receipt), recorder);
    }

    pub(super) fn answer(&mut self, transaction: Name, receipt: Receipt, ending: Ending, recorder: &mut Recorder<'_>) {
        self.add(transaction, Work::Answer(receipt, ending), recorder);
    }

    fn add(&mut self, transaction: Name, work: Work, recorder: &mut Recorder<'_>) {
        match work {
            Work::Publish(receipt) | Work::Answer(receipt, _) if recorder.is_crowded(self.len) => {
                recorder.forget(receipt)
            }
            work => {
                self.work.entry(transaction).or_default().push(work);
                self.len += 1;
            }
        }
    }

    pub(super) fn ask(&mut self, channel: u16, id: u64, discharge: Discharge) {
        if self.discharges.len() == MOST_OPEN {
            self.discharges.pop_first();
        }
        self.discharges.insert((channel, id), discharge);
    }

    /// Ends the transactions whose discharges the broker answers in this range of ids. A refused discharge rolls back.
    pub(super) fn conclude(
        &mut self,
        channel: u16,
        (first, last): (u64, u64),
        is_accepted: bool,
        recorder: &mut Recorder<'_>,
    ) {
        while let Some((&key, _)) = self.discharges.range((channel, first)..=(channel, last)).next()
            && let Some(Discharge { transaction, fail, asked }) = self.discharges.remove(&key)
        {
            let is_committed = is_accepted && !fail;
            let mut publishes = 0u64;
            let mut acks = 0u64;
            for work in self.work.remove(&transaction).unwrap_or_default() {
                self.len -= 1;
                match work {
                    Work::Publish(_) => publishes += 1,
                    Work::Answer(..) => acks += 1,
                }
                match work {
                    Work::Publish(receipt) => {
                        if let Some(message) = recorder.peek(&receipt) {
                            message.committed_from = Some(asked);
                        }
                        let outcome = if is_committed { Outcome::Committed } else { Outcome::RolledBack };
                        recorder.settle(receipt, Ending::answered(outcome, recorder.moment()));
                    }
                    Work::Answer(receipt, ending) if is_committed => recorder.settle(receipt, ending),
                    // Brokers differ in whether it goes back to its queue or stays with the client.
                    Work::Answer(receipt, _) => recorder.settle(receipt, Ending::unanswered(Outcome::Unknown)),
                }
            }
            debug_assert_eq!(self.len == 0, self.work.is_empty(), "`len` counts all work");
            let action = if fail { Action::TxRollback } else { Action::TxCommit };
            let fields = Fields::default().with("publishes", publishes).with("acks", acks);
            recorder.report(Command { trouble: !is_accepted, ..Command::new(action, Some(channel), asked, fields) });
        }
    }

    /// Ends all work with an unknown outcome, as the capture does not show its discharge.
    pub(super) fn finish(&mut self, recorder: &mut Recorder<'_>) {
        for Work::Publish(receipt) | Work::Answer(receipt, _) in std::mem::take(self).work.into_values().flatten() {
            recorder.settle(receipt, Ending::unanswered(Outcome::Unknown));
        }
    }
}
