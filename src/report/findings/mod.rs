//! What is wrong, who does it, and what to do. `docs/findings.md` lists the thresholds.
//!
//! A false alarm costs more than a miss. Evidence is taken from all records; filters pick among the findings.

mod churn;
mod detector;
mod finding;
mod loops;
mod pace;
mod refusals;
mod stalls;
mod unroutable;

use std::cmp::Reverse;

use self::detector::Detector;
pub(crate) use self::finding::Finding;
use self::finding::FindingKind;
use super::rows::hash;
use crate::filter::Filter;
use crate::model::{HashSet, Health, Limits, Message, Record};
use crate::outcome::Observer;

pub(crate) struct Detectors(Vec<Box<dyn Detector + Send + Sync>>);

impl Detectors {
    pub(crate) fn new(limits: Limits) -> Detectors {
        Detectors(vec![
            Box::new(unroutable::Unroutable::new(limits)),
            Box::new(loops::Loops::new(limits)),
            Box::new(pace::SlowConsumers::new(limits)),
            Box::new(churn::Churn::new(limits)),
            Box::new(refusals::Refusals::new(limits)),
            Box::new(stalls::Stalls::new(limits)),
        ])
    }

    /// Gives the findings so far that pass the filter, worst first.
    pub(crate) fn poll(&self, filter: &Filter, health: &Health) -> Vec<Finding> {
        let mut findings = Vec::new();
        for detector in &self.0 {
            detector.poll(health, &mut findings);
        }
        findings.retain(|finding| filter.admits_subject(&finding.subject()));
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
        self.0
            .iter()
            .filter_map(|detector| detector.unchecked(health))
            .map(|what| format!("Not checked: {what}\n"))
            .collect()
    }

    pub(crate) fn left_out(&self) -> u64 {
        self.0.iter().map(|detector| detector.left_out()).sum()
    }
}

impl Observer for Detectors {
    fn observe(&mut self, record: &Record) {
        for detector in &mut self.0 {
            detector.observe(record);
        }
    }

    fn conclude(&mut self, record: &Record, message: &Message) {
        for detector in &mut self.0 {
            detector.conclude(record, message);
        }
    }
}
