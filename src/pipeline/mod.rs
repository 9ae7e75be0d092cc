//! Runs the stages: read, frame, decode, trace, render, write.
//!
//! Framing and tracing hold all the state and see batches in order. Decoding and rendering are pure
//! functions of a batch. So one thread and many give the same bytes.

mod captures;
mod census;
mod parallel;
mod plan;
mod rendered;
mod scheduler;
mod skew;
mod tracer;

use std::io;

pub(crate) use self::captures::Captures;
#[cfg(feature = "live")]
pub(crate) use self::census::Census;
pub(crate) use self::plan::{Pace, Plan};
use self::rendered::render;
pub(crate) use self::rendered::{Consumer, Rendered};
use self::tracer::Tracer;
use crate::capture::{BATCH_BYTES, Files, Input, OpenError, Source, prefaced};
use crate::model::Health;
use crate::protocol::{Framing, RawBatch, decode};

/// Opens files as one source, on one clock.
pub(crate) fn open_files(inputs: Vec<Input>, plan: &mut Plan, remarks: &mut Vec<String>) -> Result<Files, OpenError> {
    let paths: Vec<_> = inputs.iter().map(|input| input.regular_file().map(|(path, _)| path)).collect();
    let mut skews = skew::estimate(&paths, &inputs.iter().map(Input::name).collect::<Vec<_>>(), plan);
    plan.linking.clock_error = skews.error;
    remarks.append(&mut skews.remarks);
    Files::open(inputs.into_iter().zip(skews.ahead).collect(), BATCH_BYTES)
}

/// Runs all stages on the caller's thread.
pub(crate) struct Serial {
    /// The stages are gone once the source has ended.
    stages: Option<(Box<dyn Source>, Framing, Tracer)>,
    plan: Plan,
    pub(crate) health: Health,
}

impl Serial {
    pub(crate) fn new(source: Box<dyn Source>, plan: Plan) -> Serial {
        let stages = Some((prefaced(source, &plan.snapshots), Framing::new(plan.framing.clone()), Tracer::new(&plan)));
        Serial { stages, plan, health: Health::default() }
    }
}

impl Iterator for Serial {
    type Item = Rendered;

    fn next(&mut self) -> Option<Rendered> {
        let (source, framing, tracer) = self.stages.as_mut()?;
        let trace = |tracer: &mut Tracer, items: RawBatch| tracer.process(decode(items, &self.plan.decoding));
        let records = match self.plan.read(&mut **source) {
            Some(batch) => {
                let items = framing.process(&batch);
                source.recycle(batch.bytes);
                trace(tracer, items)
            }
            None => {
                let (source, framing, mut tracer) = self.stages.take()?;
                let (items, health) = framing.finish();
                let mut records = trace(&mut tracer, items);
                self.health.absorb(source.finish());
                self.health.absorb(health);
                self.health.absorb(tracer.finish(&mut records));
                records
            }
        };
        Some(render(records, self.plan.output.as_ref()))
    }
}

/// Runs the pipeline to the end of the source. If the consumer fails, the run ends early with its error.
pub(crate) fn run<C: Consumer>(
    source: Box<dyn Source>,
    plan: Plan,
    threads: usize,
    mut consumer: C,
) -> io::Result<(Health, C)> {
    // How far a file has been read when the count is reached must not depend on the threads.
    let stops_early = plan.selection.count.is_some() && !plan.linking.is_live;
    if threads > 1 && !stops_early {
        return parallel::run(prefaced(source, &plan.snapshots), plan, threads, consumer);
    }
    let mut serial = Serial::new(source, plan);
    for rendered in &mut serial {
        consumer.take(rendered)?;
    }
    Ok((serial.health, consumer))
}
