//! Picks the messages of a replay by the filters.

use std::io;

use super::picks::{Picks, Target};
use crate::export::words::counted;
use crate::filter::Filter;
use crate::model::{Fingerprint, Id, Kind, Limits, Message, Name, Outcome, Recent, Record};
use crate::outcome::Observer;

pub(crate) struct Choice {
    picks: Picks,
    error: Option<io::Error>,
    /// Most filters pass a publish and its deliveries alike, and then mean the publish.
    takes_deliveries: bool,
    takes_rolled_back: bool,
    /// These deliveries have been picked, as their publish is not known. A redelivery is the same message.
    delivered: Recent<(Fingerprint, Name), ()>,
    passed_deliveries: u64,
    queueless_deliveries: u64,
    rolled_back: u64,
    has_any: bool,
}

impl Choice {
    pub(crate) fn new(picks: Picks, filter: &Filter, limits: Limits) -> Choice {
        let is_of_delivery = |outcome: &Outcome| {
            use Outcome::{Acked, AutoAcked, Rejected, Requeued, Unacked};
            matches!(outcome, Acked | AutoAcked | Rejected | Requeued | Unacked)
        };
        let takes_deliveries = filter.queues.is_set()
            || filter.outcomes.iter().any(is_of_delivery)
            || filter.patterns.iter().any(|pattern| pattern.starts_with("deliver"));
        Choice {
            picks,
            error: None,
            takes_deliveries,
            takes_rolled_back: filter.outcomes.contains(&Outcome::RolledBack),
            delivered: Recent::new(limits.unsettled_messages()),
            passed_deliveries: 0,
            queueless_deliveries: 0,
            rolled_back: 0,
            has_any: false,
        }
    }

    fn pick(&mut self, id: Id, fingerprint: Option<Fingerprint>, target: Target) {
        self.has_any = true;
        if self.error.is_none() {
            self.error = self.picks.add(id, fingerprint, target).err();
        }
    }

    /// A delivery goes back to its queue alone. It is sent as it was published, if the capture shows that.
    fn pick_delivery(&mut self, id: Id, message: &Message, fingerprint: Option<Fingerprint>) {
        let Some(queue) = message.queue.clone() else {
            self.queueless_deliveries += 1;
            return;
        };
        let key = fingerprint.map(|fingerprint| (fingerprint, queue.clone()));
        let is_known = key.as_ref().is_some_and(|key| self.delivered.get(key).is_some());
        match message.link.publisher() {
            Some(publisher) => self.pick(publisher.id, fingerprint, Target::Queue(queue)),
            None if is_known && message.redelivered != Some(false) => {}
            None => self.pick(id, fingerprint, Target::Queue(queue)),
        }
        if let Some(key) = key {
            self.delivered.insert(key, ());
        }
    }

    /// Also gives a sentence for each kind of selected message that is not picked.
    pub(crate) fn finish(self) -> io::Result<(Picks, Vec<String>)> {
        let left_out = [
            (self.rolled_back, "publish", "left out, as the client rolled back; --outcome rolled-back picks them."),
            (self.queueless_deliveries, "delivery", "left out, as the queue is unknown; --consumers can name it."),
            (
                if self.has_any { 0 } else { self.passed_deliveries },
                "delivery",
                "matched, and no publish. -q picks deliveries, to put them back into their queue.",
            ),
        ];
        let sentence = |(count, noun, rest)| (count > 0).then(|| format!("{} {rest}", counted(count, noun)));
        self.error.map_or_else(|| Ok((self.picks, left_out.into_iter().filter_map(sentence).collect())), Err)
    }
}

impl Observer for Choice {
    fn conclude(&mut self, record: &Record, message: &Message) {
        let fingerprint = message.identity.map(|identity| identity.fingerprint);
        match message.kind {
            _ if !record.selected => {}
            Kind::Publish if message.outcome == Outcome::RolledBack && !self.takes_rolled_back => self.rolled_back += 1,
            Kind::Publish => self.pick(record.id, fingerprint, Target::AsSent),
            Kind::Deliver | Kind::Get if self.takes_deliveries => self.pick_delivery(record.id, message, fingerprint),
            Kind::Deliver | Kind::Get => self.passed_deliveries += 1,
            Kind::Return => {}
        }
    }
}
