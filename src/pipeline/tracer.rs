//! The stateful middle of the pipeline: outcomes, links and filters.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::census::Counter;
use super::plan::Plan;
use crate::correlate::Linker;
use crate::export;
use crate::filter::Selection;
use crate::model::{Health, Kind, Progress, Record};
use crate::protocol::{Connections, DecodedBatch};

pub(super) struct Tracer {
    connections: Connections,
    linker: Linker,
    selection: Selection,
    output: Option<export::Options>,
    /// These records have to be rendered together with the next ones.
    unfinished: Vec<Record>,
    is_live: bool,
    progress: Option<Progress>,
    settled: Vec<Record>,
    has_met_unknown: Option<Arc<AtomicBool>>,
    counter: Option<Counter>,
}

/// Says whether a record lacks a user, a queue or a route that the broker could name.
fn lacks_name(record: &Record) -> bool {
    record.message().is_some_and(|message| match message.kind {
        _ if record.client.user.is_none() => true,
        Kind::Deliver => message.queue.is_none(),
        Kind::Publish => message.routing.is_none(),
        _ => false,
    })
}

impl Tracer {
    pub(super) fn new(plan: &Plan) -> Tracer {
        Tracer {
            connections: Connections::new(plan.connections.clone()),
            linker: Linker::new(plan.linking.clone()),
            selection: Selection::new(plan.selection.clone(), plan.stop.clone()),
            output: plan.output.clone(),
            unfinished: Vec::new(),
            is_live: plan.linking.is_live,
            progress: plan.framing.progress.clone(),
            settled: Vec::new(),
            has_met_unknown: plan.has_met_unknown.clone(),
            counter: plan.census.clone().map(|census| Counter::new(census, plan.framing.limits)),
        }
    }

    pub(super) fn process(&mut self, events: DecodedBatch) -> Vec<Record> {
        let mut records = std::mem::take(&mut self.unfinished);
        let start = records.len();
        for snapshot in &events.snapshots {
            self.linker.add_snapshot(snapshot.clone());
        }
        self.connections.process(events, &mut self.settled);
        if let Some(counter) = &mut self.counter {
            counter.observe(&self.settled, self.connections.horizon());
        }
        self.linker.extend(&mut self.settled, &mut records);
        if self.is_live {
            self.linker.release(self.connections.horizon(), &mut records);
        }
        if let Some(flag) = self.has_met_unknown.as_ref().filter(|_| records[start..].iter().any(lacks_name)) {
            flag.store(true, Ordering::Relaxed);
        }
        self.selection.select(&mut records[start..]);
        if let Some(progress) = &self.progress {
            let mut health = self.connections.health_so_far();
            health.absorb(self.linker.health_so_far());
            progress.post_tracing(health, self.connections.passed());
        }
        if let Some(output) = self.output.as_ref().filter(|_| records.len() > start || !self.is_live) {
            self.unfinished = records.split_off(records.len() - output.unfinished(&records));
        }
        records
    }

    pub(super) fn finish(mut self, records: &mut Vec<Record>) -> Health {
        records.append(&mut self.unfinished);
        let start = records.len();
        let mut health = self.connections.finish(&mut self.settled);
        self.linker.extend(&mut self.settled, records);
        health.absorb(self.linker.finish(records));
        self.selection.select(&mut records[start..]);
        health.absorb(self.selection.finish());
        health
    }
}
