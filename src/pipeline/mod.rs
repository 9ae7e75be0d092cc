//! Runs the stages: read, frame, decode, trace, render, write.
//!
//! Framing and tracing hold all the state and see batches in order. Decoding and rendering are pure
//! functions of a batch. So one thread and many give the same bytes.

mod board;
mod parallel;
mod skew;
mod tracer;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use self::tracer::Tracer;
use crate::capture::{BATCH_BYTES, Batch, Files, Input, OpenError, Source};
use crate::filter::{Filter, Inspection, Visibility};
use crate::model::{Category, Health, MILLISECOND, Nanos, Record, SECOND};
use crate::protocol::{ConnectionOptions, DecodeOptions, Framing, FramingOptions, RawBatch, decode};
use crate::topology::Lists;
use crate::{correlate, export, filter};

#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub(crate) framing: FramingOptions,
    pub(crate) decoding: DecodeOptions,
    pub(crate) connections: ConnectionOptions,
    pub(crate) linking: correlate::Options,
    pub(crate) selection: filter::Options,
    /// `None` if only reports read the records.
    pub(crate) output: Option<export::Options>,
    /// Once set, the source is read no further and all that is under way is flushed.
    pub(crate) stop: Arc<AtomicBool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pace {
    Files,
    /// Someone is watching, so records wait only briefly for their outcomes.
    Live,
}

impl Plan {
    pub(crate) const PREVIEW_BYTES: usize = 256;
    /// How long a record waits for its outcome, unless someone is watching.
    pub(crate) const PATIENCE: Nanos = 30 * SECOND;

    /// Selects every record and renders none.
    pub(crate) fn new(inspection: Inspection, lists: Lists, pace: Pace) -> Plan {
        let (limits, is_live) = (inspection.limits, pace == Pace::Live);
        let patience = if is_live { 700 * MILLISECOND } else { Plan::PATIENCE };
        Plan {
            framing: FramingOptions { limits, kept_body_bytes: inspection.needed_bytes(), ..Default::default() },
            decoding: DecodeOptions { inspection, ..DecodeOptions::default() },
            connections: ConnectionOptions { limits, patience, roster: lists.roster },
            linking: correlate::Options { limits, definitions: lists.definitions.into(), clock_error: 0, is_live },
            selection: filter::Options {
                limits,
                filter: Filter { categories: Category::ALL.into(), ..Filter::default() },
                visibility: Visibility { broker: true, own: true },
                ..filter::Options::default()
            },
            output: None,
            stop: Arc::default(),
        }
    }

    fn read(&self, source: &mut dyn Source) -> Option<Batch> {
        if self.stop.load(Ordering::Relaxed) { source.backlog() } else { source.next_batch() }
    }
}

/// Opens files as one source, on one clock.
pub(crate) fn open_files(inputs: Vec<Input>, plan: &mut Plan, remarks: &mut Vec<String>) -> Result<Files, OpenError> {
    let paths: Vec<_> = inputs.iter().map(|input| input.regular_file().map(|(path, _)| path)).collect();
    let mut skews = skew::estimate(&paths, &inputs.iter().map(Input::name).collect::<Vec<_>>(), &plan.framing.keys);
    plan.linking.clock_error = skews.error;
    remarks.append(&mut skews.remarks);
    Files::open(inputs.into_iter().zip(skews.ahead).collect(), BATCH_BYTES)
}

/// Records in capture order, and the selected ones rendered.
pub(crate) struct Rendered {
    pub(crate) records: Vec<Record>,
    pub(crate) parts: Vec<export::Part>,
}

fn render(records: Vec<Record>, output: Option<&export::Options>) -> Rendered {
    Rendered { parts: output.map(|output| output.render_parts(&records)).unwrap_or_default(), records }
}

/// All stages on the caller's thread.
pub(crate) struct Serial {
    /// `None` once the source has ended.
    stages: Option<(Box<dyn Source>, Framing, Tracer)>,
    plan: Plan,
    pub(crate) health: Health,
}

impl Serial {
    pub(crate) fn new(source: Box<dyn Source>, plan: Plan) -> Serial {
        let stages = Some((source, Framing::new(plan.framing.clone()), Tracer::new(&plan)));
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
                [source.finish(), health, tracer.finish(&mut records)]
                    .into_iter()
                    .for_each(|part| self.health.absorb(part));
                records
            }
        };
        Some(render(records, self.plan.output.as_ref()))
    }
}

/// Takes the batches in order, on any thread.
pub(crate) trait Consumer: Send + 'static {
    fn take(&mut self, rendered: Rendered) -> io::Result<()>;
}

/// Ends early, with its error, when the consumer fails.
pub(crate) fn run<C: Consumer>(
    source: Box<dyn Source>,
    plan: Plan,
    threads: usize,
    mut consumer: C,
) -> io::Result<(Health, C)> {
    if threads > 1 {
        return parallel::run(source, plan, threads, consumer);
    }
    let mut serial = Serial::new(source, plan);
    serial.try_for_each(|rendered| consumer.take(rendered))?;
    Ok((serial.health, consumer))
}
