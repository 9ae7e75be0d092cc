//! What is wrong, who does it, and what to do. `docs/findings.md` lists the thresholds.
//!
//! A false alarm costs more than a miss. Evidence is taken from all records; filters pick among the findings.

mod announcer;
mod backlogs;
mod churn;
mod connecting;
mod detector;
mod finding;
mod idle;
mod kind;
mod loops;
mod network;
mod pace;
mod refusals;
mod requests;
mod shutdown;
mod stalls;
mod unroutable;

use std::sync::Arc;

pub(crate) use self::announcer::{Announcement, Announcer};
use self::detector::{Context, Detector};
pub(crate) use self::finding::Finding;
pub(crate) use self::kind::FindingKind;
use super::listing::Listing;
use super::queues::{Detail, Queues};
use super::rows::hash;
use crate::filter::Filter;
use crate::model::{HashSet, Health, Limits, Message, Record};
use crate::outcome::Observer;

/// Lists the detectors. Each sees every record, so it is called directly rather than through a pointer.
macro_rules! detectors {
    ($($name:ident: $detector:ty,)*) => {
        pub(crate) struct Detectors {
            $($name: $detector,)*
            pub(super) queues: Queues,
        }

        impl Detectors {
            pub(crate) fn new(limits: Limits, detail: Detail, listing: Arc<Listing>) -> Detectors {
                Detectors { $($name: <$detector>::new(limits),)* queues: Queues::new(limits, detail, listing) }
            }

            fn all(&self) -> impl Iterator<Item = &dyn Detector> {
                [$(&self.$name as &dyn Detector),*].into_iter()
            }
        }

        impl Observer for Detectors {
            fn observe(&mut self, record: &Record) {
                self.queues.observe(record);
                $(self.$name.observe(record);)*
            }

            fn conclude(&mut self, record: &Record, message: &Message) {
                self.queues.conclude(record, message);
                $(self.$name.conclude(record, message);)*
            }
        }
    };
}

detectors! {
    unroutable: unroutable::Unroutable,
    loops: loops::Loops,
    churn: churn::Churn,
    refusals: refusals::Refusals,
    stalls: stalls::Stalls,
    faults: connecting::Faults,
    network: network::Network,
    idle_timeouts: idle::IdleTimeouts,
    requests: requests::Requests,
}

impl Detectors {
    /// Gives the findings so far that pass the filter, worst first.
    pub(crate) fn poll(&self, filter: &Filter, health: &Health) -> Vec<Finding> {
        let mut findings: Vec<Finding> = self.queues.outages.all.iter().map(shutdown::finding).collect();
        backlogs::poll(&self.queues, &mut findings);
        pace::poll(&self.queues.consumers, self.queues.now.moment, &mut findings);
        let context = Context { health, outages: &self.queues.outages, now: self.queues.now };
        for detector in self.all() {
            detector.poll(&context, &mut findings);
        }
        findings.retain(|finding| finding.subjects().any(|subject| filter.admits_subject(&subject)));
        findings.sort_by_key(Finding::rank);
        // A client's several connections to one queue make one finding: the worst.
        let mut seen = HashSet::default();
        findings.retain(|own| {
            let is_about_pace = matches!(own.kind, FindingKind::SlowConsumer | FindingKind::UnackedBacklog);
            !is_about_pace || seen.insert(hash((own.kind, &own.evidence.party, &own.evidence.vhost, &own.queue)))
        });
        findings
    }

    /// Gives a line for each check that could not be made.
    pub(crate) fn unchecked(&self, health: &Health) -> String {
        self.all()
            .filter_map(|detector| detector.unchecked(health))
            .chain(backlogs::unchecked(&self.queues))
            .map(|what| format!("Not checked: {what}\n"))
            .collect()
    }

    pub(crate) fn left_out(&self) -> u64 {
        self.all().map(|detector| detector.left_out()).sum::<u64>() + self.queues.left_out()
    }
}
