//! What is wrong, who does it, and what to do. `docs/findings.md` lists the thresholds.
//!
//! A false alarm costs more than a miss. Evidence is taken from all records; filters pick among the findings.

mod churn;
mod connecting;
mod detector;
mod finding;
mod idle;
mod loops;
mod network;
mod pace;
mod refusals;
mod requests;
mod shutdown;
mod stalls;
mod unroutable;

use std::cmp::Reverse;

use self::detector::{Context, Detector};
pub(crate) use self::finding::Finding;
use self::finding::FindingKind;
use super::outages::Outages;
use super::rows::hash;
use crate::filter::Filter;
use crate::model::{HashSet, Health, Limits, Message, Record, Stamp};
use crate::outcome::Observer;

/// Lists the detectors. Each sees every record, so it is called directly rather than through a pointer.
macro_rules! detectors {
    ($($name:ident: $detector:ty,)*) => {
        pub(crate) struct Detectors {
            $($name: $detector,)*
            outages: Outages,
            now: Stamp,
        }

        impl Detectors {
            pub(crate) fn new(limits: Limits) -> Detectors {
                Detectors { $($name: <$detector>::new(limits),)* outages: Outages::default(), now: Stamp::default() }
            }

            fn all(&self) -> impl Iterator<Item = &dyn Detector> {
                [$(&self.$name as &dyn Detector),*].into_iter()
            }
        }

        impl Observer for Detectors {
            fn observe(&mut self, record: &Record) {
                self.now = record.stamp;
                if let Some(command) = record.command() {
                    self.outages.observe(record, &command.action);
                }
                $(self.$name.observe(record);)*
            }

            fn conclude(&mut self, record: &Record, message: &Message) {
                $(self.$name.conclude(record, message);)*
            }
        }
    };
}

detectors! {
    unroutable: unroutable::Unroutable,
    loops: loops::Loops,
    slow_consumers: pace::SlowConsumers,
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
        let mut findings: Vec<Finding> = self.outages.all.iter().map(shutdown::finding).collect();
        let context = Context { health, outages: &self.outages, now: self.now };
        for detector in self.all() {
            detector.poll(&context, &mut findings);
        }
        findings.retain(|finding| finding.subjects().any(|subject| filter.admits_subject(&subject)));
        findings.sort_by_key(|own| (own.kind, !own.is_certain, Reverse(own.evidence.count), own.evidence.first.moment));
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
            .map(|what| format!("Not checked: {what}\n"))
            .collect()
    }

    pub(crate) fn left_out(&self) -> u64 {
        self.all().map(|detector| detector.left_out()).sum()
    }
}
