//! A running analysis.

use std::collections::VecDeque;
use std::sync::Arc;

use super::finding::Finding;
use super::record::Record;
use crate::export::Jsonl;
use crate::filter::Filter;
use crate::model::{Limit, Limits};
use crate::outcome::Revisions;
use crate::pipeline::Serial;
use crate::report::{Detail, Detectors, Trust};

/// The records of every kind of event, in capture order. Damage to a capture is no error:
/// it shows as `capture.*` records and in [`Records::notes`].
#[non_exhaustive]
pub struct Records {
    batches: Serial,
    jsonl: Jsonl,
    ready: VecDeque<Record>,
    trust: Trust,
    revisions: Revisions,
    detectors: Detectors,
    has_ended: bool,
}

impl Records {
    pub(super) fn new(batches: Serial, jsonl: Jsonl) -> Records {
        let limits = Limits::default();
        Records {
            batches,
            jsonl,
            ready: VecDeque::new(),
            trust: Trust::default(),
            revisions: Revisions::new(limits, Vec::new(), false),
            detectors: Detectors::new(limits, Detail::None, Arc::default()),
            has_ended: false,
        }
    }

    /// After the last record: how far to trust the capture, in sentences.
    pub fn notes(&self) -> Vec<String> {
        self.trust.sentences(&self.batches.health)
    }

    /// What is wrong in the part that has been read, worst first. After the last record they are those of
    /// `--show findings`. Before that, later traffic can still add to a finding or refute it.
    pub fn findings(&self) -> Vec<Finding> {
        self.detectors.poll(&Filter::default(), &self.batches.health).into_iter().map(Finding).collect()
    }

    fn end(&mut self) {
        if !std::mem::replace(&mut self.has_ended, true) {
            self.revisions.finish(&mut self.detectors);
            self.batches.health.reached(Limit::LateOutcomes, self.revisions.missed);
            self.batches.health.reached(Limit::ReportRows, self.detectors.left_out());
        }
    }
}

impl Iterator for Records {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        while self.ready.is_empty() {
            let Some(batch) = self.batches.next() else {
                self.end();
                return None;
            };
            for inner in batch.records {
                self.trust.observe(&inner);
                self.revisions.pass(&inner, &mut self.detectors);
                self.ready.push_back(Record { json: self.jsonl.line(&inner), inner });
            }
        }
        self.ready.pop_front()
    }
}
