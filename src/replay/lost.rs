//! Picks the messages that `--show lost` lists, each for the queue that has lost it.

use std::io;

use super::picks::{Picks, Target};
use crate::export::words::counted;
use crate::model::{Globs, Message, Record};
use crate::outcome::Observer;
use crate::report::{self, Detail, Lost, Queues};

pub(crate) struct LostChoice {
    account: Queues,
    picker: Picker,
}

struct Picker {
    picks: Picks,
    error: Option<io::Error>,
    queues: Globs,
    takes_likely: bool,
    likely: u64,
}

impl Picker {
    fn pick(&mut self, Lost { entry, queue, loss, .. }: Lost) {
        let Some(record) = entry.copy.as_deref().filter(|record| record.selected) else { return };
        let Some(message) = record.message().filter(|_| self.queues.admits(queue.as_deref())) else { return };
        self.likely += u64::from(!loss.is_certain);
        if self.error.is_none() && (loss.is_certain || self.takes_likely) {
            // One that has reached no queue takes its own route again.
            let target = queue.map_or(Target::AsSent, Target::Queue);
            self.error = self.picks.add(record.id, message.identity.map(|identity| identity.fingerprint), target).err();
        }
    }
}

impl LostChoice {
    pub(crate) fn new(picks: Picks, options: &report::Options, takes_likely: bool) -> LostChoice {
        LostChoice {
            account: Queues::new(options.limits, Detail::Copies, options.listing.clone()),
            picker: Picker { picks, error: None, queues: options.filter.queues.clone(), takes_likely, likely: 0 },
        }
    }

    fn take_evicted(&mut self) {
        for lost in self.account.evicted.drain(..) {
            self.picker.pick(lost);
        }
    }

    /// Also gives a sentence for each kind of message that may be lost, and is not picked or is in doubt.
    pub(crate) fn finish(self) -> io::Result<(Picks, Vec<String>)> {
        let LostChoice { account, mut picker } = self;
        for lost in account.lost() {
            picker.pick(lost);
        }
        let of_likely = if picker.takes_likely {
            "only likely lost, and picked all the same. A consumer may get them twice."
        } else {
            "only likely lost, and left out; --likely picks them."
        };
        let doubts = [
            (picker.likely, "message", of_likely),
            (account.unrouted_publishes, "publish", "not checked, as the known bindings do not give all their queues."),
            (account.left_out(), "message", "no longer followed, and perhaps lost. Raise --memory."),
        ];
        let sentence = |(count, noun, rest)| (count > 0).then(|| format!("{} {rest}", counted(count, noun)));
        picker.error.map_or_else(|| Ok((picker.picks, doubts.into_iter().filter_map(sentence).collect())), Err)
    }
}

impl Observer for LostChoice {
    fn observe(&mut self, record: &Record) {
        self.account.observe(record);
        self.take_evicted();
    }

    fn conclude(&mut self, record: &Record, message: &Message) {
        self.account.conclude(record, message);
        self.take_evicted();
    }
}
