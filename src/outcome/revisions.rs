//! Gives every view and detector the final outcome of each message, however late it comes.
//!
//! A record that cannot wait leaves with a provisional outcome, and an outcome record may follow. A copy of it
//! waits here for that, so that no reader has to.

use super::ledger::Ledger;
use crate::model::{Event, Id, Limits, Message, Moment, Outcome, Record, Settled};

/// Reads the records of a run.
pub(crate) trait Observer {
    /// Takes every record, in capture order. The outcome of a message may be provisional here, and a message that is
    /// selected only by its final outcome is not selected yet.
    fn observe(&mut self, _record: &Record) {}

    /// Takes each message once more, when its outcome is final: at once for most, and later if it
    /// [left early](Message::left_early). Whatever depends on outcomes or on filters is counted here.
    fn conclude(&mut self, _record: &Record, _message: &Message) {}
}

pub(crate) struct Revisions {
    /// An outcome record will come for each of these.
    pending: Copies,
    /// One may come for these, as for a `sent` publish that is returned. They are many, so they have less room.
    others: Copies,
    /// On a live source, `sent` publishes wait here instead, and only briefly.
    sent: Option<Copies>,
    /// The filter asks for these outcomes.
    wanted: Vec<Outcome>,
    keeps_bodies: bool,
    /// This many outcome records came after their message had been given up for lack of room.
    pub(crate) missed: u64,
}

/// Records by their id, within a budget.
struct Copies {
    records: Ledger<Record>,
    bytes: usize,
    budget: usize,
}

fn weight(record: &Record) -> usize {
    size_of::<Record>() + size_of::<Message>() + record.message().map_or(0, |message| message.bytes.len())
}

impl Copies {
    fn new(budget: usize) -> Copies {
        Copies { records: Ledger::default(), bytes: 0, budget }
    }

    fn insert(&mut self, record: Record) {
        self.bytes += weight(&record);
        let replaced = self.records.insert(record.id, record);
        debug_assert!(replaced.is_none(), "a record comes once");
    }

    fn take(&mut self, id: Id) -> Option<Record> {
        let record = self.records.take(id)?;
        self.bytes -= weight(&record);
        Some(record)
    }

    /// Takes the oldest, if there are more than `room` bytes.
    fn take_beyond(&mut self, room: usize) -> Option<Record> {
        let (oldest, _) = self.records.first().filter(|_| self.bytes > room)?;
        self.take(oldest)
    }
}

impl Revisions {
    pub(crate) fn new(limits: Limits, wanted: Vec<Outcome>, keeps_bodies: bool) -> Revisions {
        let pending = Copies::new(limits.pending_bytes());
        let others = Copies::new(limits.revisable_bytes());
        Revisions { pending, others, sent: None, wanted, keeps_bodies, missed: 0 }
    }

    #[inline]
    pub(crate) fn pass(&mut self, record: &Record, observer: &mut impl Observer) {
        match &record.event {
            Event::Message(message) if message.left_early => self.keep(record, message, observer),
            Event::Message(message) => {
                observer.observe(record);
                observer.conclude(record, message);
            }
            Event::Outcome(settled) => self.revise(settled, record.stamp.moment, observer),
            Event::Command(_) | Event::Frame(_) => observer.observe(record),
        }
    }

    fn keep(&mut self, record: &Record, message: &Message, observer: &mut impl Observer) {
        let mut copy = Record {
            client: record.client.clone(),
            event: Event::Message(Box::new(message.clone())),
            selected: record.selected && !record.selection_awaits_outcome,
            ..*record
        };
        observer.observe(&copy);
        if let Event::Message(message) = &mut copy.event
            && !self.keeps_bodies
        {
            message.cut_body(0);
        }
        let copies = match (message.outcome, &mut self.sent) {
            (Outcome::Pending, _) => &mut self.pending,
            (Outcome::Sent, Some(sent)) => sent,
            _ => &mut self.others,
        };
        copies.insert(copy);
        while let Some(oldest) = copies.take_beyond(copies.budget) {
            conclude(oldest, &self.wanted, observer);
        }
    }

    fn revise(&mut self, settled: &Settled, at: Moment, observer: &mut impl Observer) {
        let found = self.pending.take(settled.of).or_else(|| self.others.take(settled.of));
        let Some(mut record) = found.or_else(|| self.sent.as_mut()?.take(settled.of)) else {
            self.missed += 1;
            return;
        };
        if let Event::Message(message) = &mut record.event {
            message.outcome = settled.outcome;
            message.outcome_after = settled.after;
            message.outcome_inferred = settled.inferred;
            message.is_still_open = settled.is_still_open;
            message.reason = settled.reason.clone();
            message.settled_at = Some(at);
        }
        conclude(record, &self.wanted, observer);
    }

    /// Takes `sent` as final for the publishes from before a moment, so that those who watch need not wait for them.
    pub(crate) fn conclude_sent(&mut self, before: Moment, observer: &mut impl Observer) {
        let sent = self.sent.get_or_insert_with(|| Copies::new(self.others.budget));
        while let Some((id, _)) = sent.records.first().filter(|(_, record)| record.stamp.moment < before)
            && let Some(oldest) = sent.take(id)
        {
            conclude(oldest, &self.wanted, observer);
        }
    }

    /// Concludes all that is left. No more records will come, so every outcome is final.
    pub(crate) fn finish(&mut self, observer: &mut impl Observer) {
        for copies in [&mut self.pending, &mut self.others].into_iter().chain(&mut self.sent) {
            while let Some(oldest) = copies.take_beyond(0) {
                conclude(oldest, &self.wanted, observer);
            }
        }
    }
}

fn conclude(mut record: Record, wanted: &[Outcome], observer: &mut impl Observer) {
    let Event::Message(message) = &record.event else { return };
    if record.selection_awaits_outcome {
        record.selected = wanted.contains(&message.outcome);
    }
    observer.conclude(&record, message);
}
