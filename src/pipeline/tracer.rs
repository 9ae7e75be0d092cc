//! The stateful middle of the pipeline: outcomes, links and filters.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Plan;
use crate::base::Health;
use crate::broker::Broker;
use crate::decode::Events;
use crate::filter::Filter;
use crate::link::Linker;
use crate::output;
use crate::record::{Event, Record};

pub(super) struct Tracer {
    broker: Broker,
    linker: Linker,
    selection: Selection,
    is_live: bool,
    settled: Vec<Record>,
}

struct Selection {
    filter: Filter,
    output: Option<output::Options>,
    left: Option<u64>,
    stop: Arc<AtomicBool>,
    /// Records that have to be rendered together with the next ones.
    unfinished: Vec<Record>,
}

impl Selection {
    fn select(&mut self, records: &mut [Record]) {
        for record in records {
            self.filter.select(record);
            if let Some(left) = &mut self.left {
                record.selected &= *left > 0;
                *left -= u64::from(record.selected && matches!(record.event, Event::Message(_)));
                self.stop.fetch_or(*left == 0, Ordering::Relaxed);
            }
        }
    }
}

impl Tracer {
    pub(super) fn new(plan: &Plan) -> Tracer {
        let (filter, output, stop) = (plan.filter.clone(), plan.output.clone(), plan.stop.clone());
        Tracer {
            broker: Broker::new(plan.broker.clone()),
            linker: Linker::new(plan.linking.clone()),
            selection: Selection { filter, output, left: plan.count, stop, unfinished: Vec::new() },
            is_live: plan.linking.is_live,
            settled: Vec::new(),
        }
    }

    pub(super) fn process(&mut self, events: Events) -> Vec<Record> {
        let mut records = std::mem::take(&mut self.selection.unfinished);
        let start = records.len();
        self.broker.process(events, &mut self.settled);
        records.reserve(self.settled.len());
        self.settled.drain(..).for_each(|record| self.linker.push(record, &mut records));
        if self.is_live {
            self.linker.release(self.broker.horizon(), &mut records);
        }
        self.selection.select(&mut records[start..]);
        if let Some(output) = self.selection.output.as_ref().filter(|_| records.len() > start || !self.is_live) {
            self.selection.unfinished = records.split_off(records.len() - output.unfinished(&records));
        }
        records
    }

    pub(super) fn finish(mut self, records: &mut Vec<Record>) -> Health {
        records.append(&mut self.selection.unfinished);
        let start = records.len();
        let mut health = self.broker.finish(&mut self.settled);
        self.settled.into_iter().for_each(|record| self.linker.push(record, records));
        health.absorb(self.linker.finish(records));
        self.selection.select(&mut records[start..]);
        health
    }
}
