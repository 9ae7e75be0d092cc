//! Work that takes effect when its transaction is discharged (part 4 of the standard).

use std::collections::BTreeMap;

use crate::model::{Action, Command, Fields, Moment, Name, Outcome};
use crate::outcome::{Ending, Receipt, Recorder};

/// Declares and discharges that await their answer. Clients have one at a time.
const MOST_OPEN: usize = 256;

enum Work {
    Publish(Receipt),
    /// A delivery, and what the client has made of it.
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
    len: usize,
    /// By the client's channel and delivery id.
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

    /// The broker answers these deliveries of the client's. A discharge that it refuses rolls back.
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
            let (is_committed, mut counts) = (is_accepted && !fail, [0u64; 2]);
            for work in self.work.remove(&transaction).unwrap_or_default() {
                self.len -= 1;
                counts[usize::from(matches!(work, Work::Answer(..)))] += 1;
                match work {
                    Work::Publish(receipt) => {
                        recorder.peek(&receipt).into_iter().for_each(|message| message.committed_from = Some(asked));
                        let outcome = if is_committed { Outcome::Committed } else { Outcome::RolledBack };
                        recorder.settle(receipt, Ending::answered(outcome, recorder.moment()));
                    }
                    Work::Answer(receipt, ending) if is_committed => recorder.settle(receipt, ending),
                    // Brokers differ in whether it goes back to its queue or stays with the client.
                    Work::Answer(receipt, _) => recorder.settle(receipt, Ending::unanswered(Outcome::Unknown)),
                }
            }
            let action = if fail { Action::TxRollback } else { Action::TxCommit };
            let fields = Fields::default().with("publishes", counts[0]).with("acks", counts[1]);
            recorder.report(Command { trouble: !is_accepted, ..Command::new(action, Some(channel), asked, fields) });
        }
    }

    /// Without a discharge in view, the capture does not show how they ended.
    pub(super) fn finish(&mut self, recorder: &mut Recorder<'_>) {
        for Work::Publish(receipt) | Work::Answer(receipt, _) in std::mem::take(self).work.into_values().flatten() {
            recorder.settle(receipt, Ending::unanswered(Outcome::Unknown));
        }
    }
}
