//! The messages of one direction that wait for their PUBACK or PUBREC.

use std::collections::BTreeMap;

use crate::model::{Message, Outcome};
use crate::outcome::{Ending, Receipt, Recorder};
use crate::protocol::session::ConnectionState;

/// The gaps in the messages and in their answers are counted, so that a message can tell whether any came after it.
#[derive(Clone, Copy, Default)]
struct Gaps {
    in_messages: u64,
    in_answers: u64,
}

#[derive(Default)]
pub(super) struct Unanswered {
    by_id: BTreeMap<u16, (Receipt, Gaps)>,
    gaps: Gaps,
}

impl Unanswered {
    pub(super) fn add(&mut self, id: u16, message: Box<Message>, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        if recorder.is_crowded(self.by_id.len())
            && let Some((_, (other, _))) = self.by_id.pop_first()
        {
            recorder.forget(other);
        }
        let provisional = if state.unheard.is_some() { Outcome::Unknown } else { Outcome::Pending };
        if let Some((earlier, _)) = self.by_id.insert(id, (recorder.unfinished(message, provisional), self.gaps)) {
            recorder.settle(earlier, Ending::unanswered(Outcome::Unknown));
        }
    }

    pub(super) fn answer(&mut self, id: u16, ending: Ending, recorder: &mut Recorder<'_>) {
        let Some((receipt, before)) = self.by_id.remove(&id) else { return };
        // With gaps on both sides, the id may have been answered and used again unseen.
        let inferred = before.in_messages < self.gaps.in_messages && before.in_answers < self.gaps.in_answers;
        recorder.settle(receipt, Ending { inferred, ..ending });
    }

    pub(super) fn lose_messages(&mut self) {
        self.gaps.in_messages += 1;
    }

    pub(super) fn lose_answers(&mut self) {
        self.gaps.in_answers += 1;
    }

    /// Ends all messages, and returns how many are known to have had no answer. Those get the outcome `silence`.
    pub(super) fn abandon(&mut self, silence: Outcome, state: &ConnectionState, recorder: &mut Recorder<'_>) -> u64 {
        let mut count = 0;
        for (receipt, before) in std::mem::take(&mut self.by_id).into_values() {
            let is_sure = before.in_answers == self.gaps.in_answers && state.unheard.is_none();
            count += u64::from(is_sure);
            recorder.settle(receipt, Ending::unanswered(if is_sure { silence } else { Outcome::Unknown }));
        }
        count
    }
}
