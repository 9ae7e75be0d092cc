//! Takes up what each snapshot of the broker proves, at the time for which it does.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::broker::Broker;
use super::history::home;
use crate::model::{HashMap, Moment, Name, Stamp, Timestamp};
use crate::topology::snapshot::REACH;
use crate::topology::{MOST_SNAPSHOTS, Snapshot, VhostId};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    /// It is near enough to serve, if no earlier one does.
    Nears,
    Begins,
    Ends,
    /// It is too old to show what there is not.
    Expires,
}

#[derive(Default)]
pub(super) struct Snapshots {
    /// Each snapshot has one step to come. The number keeps those of one time in order.
    steps: BTreeMap<(Timestamp, u64), (Step, Arc<Snapshot>)>,
    added: u64,
    /// Each vhost has its definitions from the snapshot with this number.
    defined_by: HashMap<Name, Vec<(VhostId, u64)>>,
    /// These have ended among the records that have entered the linker. Their counts wait for those that leave it.
    counted: Vec<(Arc<Snapshot>, [Moment; 2])>,
}

/// Gives the moment at which the clock of this packet showed that time.
fn moment_of(time: Timestamp, stamp: Stamp) -> Moment {
    stamp.moment + time.0.saturating_sub(stamp.time.0)
}

impl Snapshots {
    pub(super) fn add(&mut self, snapshot: Arc<Snapshot>) {
        if snapshot.definitions.is_empty() {
            return;
        }
        if self.steps.len() >= MOST_SNAPSHOTS {
            self.steps.pop_first();
        }
        self.added += 1;
        let nears = Timestamp(snapshot.began.0.saturating_sub(REACH));
        self.steps.insert((nears, self.added), (Step::Nears, snapshot));
    }

    /// Takes the steps that are due before a record enters the linker.
    #[inline]
    pub(super) fn enter(&mut self, stamp: Stamp, broker: &mut Broker) {
        while let Some(first) = self.steps.first_entry().filter(|first| first.key().0 <= stamp.time) {
            let ((_, number), (step, snapshot)) = first.remove_entry();
            self.take(step, snapshot, number, stamp, broker);
        }
    }

    #[cold]
    fn take(&mut self, step: Step, snapshot: Arc<Snapshot>, number: u64, stamp: Stamp, broker: &mut Broker) {
        let [began, ended] = [snapshot.began, snapshot.ended].map(|time| moment_of(time, stamp));
        let expires = Timestamp(snapshot.ended.0.saturating_add(REACH));
        for (name, definitions) in &snapshot.definitions {
            let defined = self.defined_by.entry(name.clone()).or_default();
            let own = defined.iter().find(|(_, by)| *by == number).map(|(id, _)| *id);
            match (step, own) {
                (Step::Nears, _) if !defined.is_empty() => {}
                (Step::Nears | Step::Begins, _) if stamp.time <= expires => {
                    if let Some(id) = broker.vhosts.redefine(name, definitions, stamp.moment, ended) {
                        defined.retain(|(other, _)| *other != id);
                        defined.push((id, number));
                    }
                }
                (Step::Ends, Some(id)) if snapshot.is_in_capture => {
                    broker.vhosts.get(id).confirm_snapshot(definitions.has_all_bindings);
                }
                (Step::Expires, Some(id)) => {
                    broker.vhosts.get(id).outlive_snapshot();
                    defined.retain(|(other, _)| *other != id);
                }
                _ => {}
            }
            if defined.is_empty() {
                self.defined_by.remove(name);
            }
        }
        let (next, due) = match step {
            Step::Nears => (Step::Begins, snapshot.began),
            Step::Begins => {
                self.forget_replaced();
                (Step::Ends, snapshot.ended)
            }
            Step::Ends => (Step::Expires, expires),
            Step::Expires => return,
        };
        if step == Step::Ends && snapshot.is_in_capture {
            self.counted.push((snapshot.clone(), [began, ended]));
        }
        self.steps.insert((due, number), (next, snapshot));
    }

    /// A snapshot that no vhost goes by any more need not expire, and would only take memory.
    fn forget_replaced(&mut self) {
        let is_in_use = |number: u64| self.defined_by.values().flatten().any(|(_, by)| *by == number);
        self.steps.retain(|(_, number), (step, _)| *step != Step::Expires || is_in_use(*number));
    }

    /// Notes the queues that a snapshot found empty, before the first record from after it leaves the linker.
    #[inline]
    pub(super) fn leave(&mut self, now: Moment, most_queues: usize, broker: &mut Broker) {
        while self.counted.first().is_some_and(|(_, [_, ended])| *ended <= now) {
            let (snapshot, [began, ended]) = self.counted.remove(0);
            note_empty_queues(&snapshot, began - broker.blur, ended + broker.blur, most_queues, broker);
        }
    }
}

#[cold]
fn note_empty_queues(snapshot: &Snapshot, began: Moment, ended: Moment, most: usize, broker: &mut Broker) {
    for listed in snapshot.queues.iter().filter(|queue| queue.is_exact && queue.depth == Some(0)).take(most) {
        let Some((name, definitions)) = listed.vhost.as_ref().and_then(|own| snapshot.definitions.get_key_value(own))
        else {
            continue;
        };
        let Some(vhost) = broker.vhosts.named(name, definitions) else { continue };
        let queue = broker.vhosts.get(vhost).queue(&listed.name).id;
        let may_be_held = listed.unacked != Some(0) || listed.consumers != Some(0);
        broker.contents.entry(home(vhost, queue)).or_default().declare(0, may_be_held, began, ended);
    }
}
