//! The stages on threads of their own, with decoding and rendering on rayon.
//!
//! Order comes from tickets: a stage spawns a job and passes on the receiver of its result, and the next
//! stage waits for those in turn. The channels are bounded, so a slow reader of the output slows the source.

use std::io;
use std::sync::Arc;

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use rayon::ThreadPool;

use super::tracer::Tracer;
use super::{Plan, Rendered, render};
use crate::base::Health;
use crate::capture::Source;
use crate::decode::decode;
use crate::record::Record;
use crate::stream::Framing;

/// A burst of released records is cut into jobs of this many, to spread it and to bound the buffers.
const RECORDS_PER_JOB: usize = 2048;
/// More batches in flight than this cost memory and gain nothing, as two stages are serial.
const MOST_IN_FLIGHT: usize = 8;

struct Dispatcher<T> {
    pool: Arc<ThreadPool>,
    plan: Arc<Plan>,
    tickets: SyncSender<Receiver<T>>,
}

impl<T: Send + 'static> Dispatcher<T> {
    /// False once the next stage has gone.
    fn spawn(&self, job: impl FnOnce(&Plan) -> T + Send + 'static) -> bool {
        let ((result, ticket), plan) = (sync_channel(1), self.plan.clone());
        self.pool.spawn_fifo(move || _ = result.send(job(&plan)));
        self.tickets.send(ticket).is_ok()
    }

    /// For a result that takes no work, and is not worth waking a thread for.
    fn pass(&self, ready: T) -> bool {
        let (result, ticket) = sync_channel(1);
        result.send(ready).is_ok() && self.tickets.send(ticket).is_ok()
    }
}

fn stage(name: &str, work: impl FnOnce() -> Health + Send + 'static) -> io::Result<JoinHandle<Health>> {
    thread::Builder::new().name(name.into()).spawn(work)
}

pub(super) fn run(
    mut source: Box<dyn Source>,
    plan: Plan,
    threads: usize,
    write: impl FnMut(Rendered) -> io::Result<()>,
) -> io::Result<Health> {
    let pool = Arc::new(rayon::ThreadPoolBuilder::new().num_threads(threads).build().map_err(io::Error::other)?);
    let (plan, depth) = (Arc::new(plan), (2 * threads).min(MOST_IN_FLIGHT));
    let ((batch_sender, batches), (spent_sender, spent)) = (sync_channel(depth), sync_channel(depth));
    let (tickets, decoded) = sync_channel(depth);
    let decoder = Dispatcher { pool: pool.clone(), plan: plan.clone(), tickets };
    let (tickets, rendered) = sync_channel(depth);
    let renderer = Dispatcher { pool, plan: plan.clone(), tickets };
    let reading = stage("read", move || {
        while plan.read(&mut *source).is_some_and(|batch| batch_sender.send(batch).is_ok()) {
            spent.try_recv().into_iter().for_each(|bytes| source.recycle(bytes));
        }
        source.finish()
    })?;
    let framing = stage("frame", move || {
        let mut framing = Framing::new(decoder.plan.framing.clone());
        let submit = |items| decoder.spawn(|plan| decode(items, &plan.decoding));
        batches.into_iter().all(|batch| {
            let items = framing.process(&batch);
            let _ = spent_sender.try_send(batch.bytes);
            submit(items)
        });
        let (items, health) = framing.finish();
        submit(items);
        health
    })?;
    let tracing = stage("trace", move || {
        let mut tracer = Tracer::new(&renderer.plan);
        decoded.into_iter().flatten().all(|events| submit_records(&renderer, tracer.process(events)));
        let mut records = Vec::new();
        let health = tracer.finish(&mut records);
        submit_records(&renderer, records);
        health
    })?;
    // On failure the stages are not waited for: the source may be blocked on a quiet pipe.
    rendered.into_iter().flatten().try_for_each(write)?;
    let mut health = Health::default();
    for stage in [reading, framing, tracing] {
        health.absorb(stage.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
    }
    Ok(health)
}

fn submit_records(renderer: &Dispatcher<Rendered>, records: Vec<Record>) -> bool {
    if renderer.plan.output.is_none() {
        return renderer.pass(render(records, None));
    }
    let submit = |records| renderer.spawn(|plan| render(records, plan.output.as_ref()));
    if records.len() <= RECORDS_PER_JOB {
        return submit(records);
    }
    let (mut rest, mut job) = (records.into_iter(), Vec::new());
    while rest.len() > 0 {
        job.extend(rest.by_ref().take(RECORDS_PER_JOB));
        let unfinished =
            renderer.plan.output.as_ref().filter(|_| rest.len() > 0).map_or(0, |output| output.unfinished(&job));
        let next = job.split_off(job.len() - unfinished);
        if !submit(std::mem::replace(&mut job, next)) {
            return false;
        }
    }
    true
}
