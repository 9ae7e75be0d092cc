//! The stages on rayon's threads. Decoding and rendering run on any number of them at once, and each other
//! stage on one at a time.

use std::io;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::plan::Plan;
use super::rendered::{Consumer, Rendered, render};
use super::scheduler::{Scheduler, Task, Thread};
use super::tracer::Tracer;
use crate::capture::{Batch, Source};
use crate::export;
use crate::model::{Health, Record};
use crate::protocol::{DecodedBatch, Framing, decode};

/// A burst of released records is cut into jobs of this many, to spread it and to bound the buffers.
const RECORDS_PER_JOB: usize = 2048;
/// More batches in flight than this cost memory and gain nothing, as two stages are serial.
const MOST_IN_FLIGHT: usize = 8;
/// A batch of small commands takes about this much once it is decoded.
const DECODED_BATCH_BYTES: usize = 8 << 20;

struct SharedRun<C> {
    plan: Plan,
    scheduler: Mutex<Scheduler<C>>,
    has_task: Condvar,
    result: Sender<io::Result<(Health, C)>>,
}

struct Worker<C> {
    run: Arc<SharedRun<C>>,
    thread: Thread,
    /// The thread keeps the buffer of its last batch, which its core still has at hand.
    spare: Vec<u8>,
}

/// Runs the stages on a pool. That needs two threads at least, as one may block on the source while output is due.
pub(super) fn run<C: Consumer>(
    source: Box<dyn Source>,
    plan: Plan,
    threads: usize,
    consumer: C,
) -> io::Result<(Health, C)> {
    debug_assert!(threads >= 2);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().map_err(io::Error::other)?;
    let framing = Framing::new(plan.framing.clone());
    let tracer = Tracer::new(&plan);
    let in_flight = (2 * threads).min(MOST_IN_FLIGHT).min(plan.framing.limits.memory() / DECODED_BATCH_BYTES);
    let scheduler = Scheduler::new(source, framing, tracer, consumer, in_flight as u64);
    let (result, ended) = channel();
    let run = Arc::new(SharedRun { plan, scheduler: scheduler.into(), has_task: Condvar::new(), result });
    pool.spawn_broadcast(move |context| Worker { run: run.clone(), thread: context.index(), spare: Vec::new() }.work());
    // On failure the pool is not waited for: the source may be blocked on a quiet pipe.
    ended.recv().map_err(io::Error::other)?
}

impl<C: Consumer> Worker<C> {
    fn work(mut self) {
        while let Some(task) = self.next_task() {
            match task {
                Task::Read(source) => self.read(source),
                Task::Frame(framing, number, batch) => self.frame(framing, number, batch),
                Task::Trace(tracer, events) => self.trace(tracer, *events),
                Task::Render(number, records) => {
                    let rendered = render(records, self.run.plan.output.as_ref());
                    self.scheduler().rendered.park(number, self.thread, rendered);
                }
                Task::Write(consumer, rendered) => self.write(consumer, rendered),
            }
        }
    }

    fn scheduler(&self) -> MutexGuard<'_, Scheduler<C>> {
        self.run.scheduler.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for a task. Gives `None` when the run is over.
    fn next_task(&self) -> Option<Task<C>> {
        let waited =
            self.run.has_task.wait_while(self.scheduler(), |scheduler| !scheduler.is_over && !scheduler.has_task());
        let mut scheduler = waited.unwrap_or_else(PoisonError::into_inner);
        let task = if scheduler.is_over { None } else { scheduler.take_task(self.thread) };
        self.wake_another_thread(&scheduler);
        task
    }

    fn wake_another_thread(&self, scheduler: &Scheduler<C>) {
        if scheduler.is_over || scheduler.has_task() {
            self.run.has_task.notify_one();
        }
    }

    fn read(&mut self, mut source: Box<dyn Source>) {
        source.recycle(std::mem::take(&mut self.spare));
        let batch = self.run.plan.read(&mut *source);
        let mut scheduler = self.scheduler();
        if batch.is_some() {
            scheduler.source = Some(source)
        } else {
            scheduler.health.absorb(source.finish())
        }
        scheduler.batches.append(self.thread, batch);
    }

    fn frame(&mut self, mut framing: Box<Framing>, number: u64, batch: Option<Batch>) {
        let is_last = batch.is_none();
        let items = if let Some(batch) = batch {
            let items = framing.process(&batch);
            self.spare = batch.bytes;
            let mut scheduler = self.scheduler();
            scheduler.framing = Some(framing);
            self.wake_another_thread(&scheduler);
            items
        } else {
            let (items, health) = framing.finish();
            self.scheduler().health.absorb(health);
            items
        };
        let events = decode(items, &self.run.plan.decoding);
        self.scheduler().events.park(number, self.thread, (events, is_last));
    }

    fn trace(&self, mut tracer: Box<Tracer>, (events, is_last): (DecodedBatch, bool)) {
        let mut records = tracer.process(events);
        let (tracer, health) =
            if is_last { (None, tracer.finish(&mut records)) } else { (Some(tracer), Health::default()) };
        let jobs = split_into_jobs(records, self.run.plan.output.as_ref());
        let mut scheduler = self.scheduler();
        debug_assert!(!jobs.is_empty(), "only a write can end the run");
        for job in jobs {
            scheduler.records.append(self.thread, job);
        }
        scheduler.tracer = tracer;
        scheduler.has_traced_all = is_last;
        scheduler.health.absorb(health);
    }

    fn write(&self, mut consumer: Box<C>, rendered: Rendered) {
        let written = consumer.take(rendered);
        let mut scheduler = self.scheduler();
        if written.is_ok() && !scheduler.has_written_all() {
            scheduler.consumer = Some(consumer);
        } else {
            scheduler.is_over = true;
            let _ = self.run.result.send(written.map(|()| (std::mem::take(&mut scheduler.health), *consumer)));
        }
    }
}

/// Cuts records into jobs for rendering. There is always at least one job, even for no records.
fn split_into_jobs(records: Vec<Record>, output: Option<&export::Options>) -> Vec<Vec<Record>> {
    let Some(output) = output.filter(|_| records.len() > RECORDS_PER_JOB) else { return vec![records] };
    let mut rest = records.into_iter();
    let mut job = Vec::new();
    let mut jobs = Vec::new();
    while rest.len() > 0 {
        job.extend(rest.by_ref().take(RECORDS_PER_JOB));
        let carried_over = if rest.len() > 0 { output.unfinished(&job) } else { 0 };
        let next = job.split_off(job.len() - carried_over);
        jobs.push(std::mem::replace(&mut job, next));
    }
    jobs
}
