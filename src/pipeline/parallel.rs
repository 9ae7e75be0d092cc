//! The stages on rayon's threads. Decoding and rendering run on any number of them at once, and each other
//! stage on one at a time.

use std::io;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::board::{Board, Task, Thread};
use super::plan::Plan;
use super::rendered::{Consumer, Rendered, render};
use super::tracer::Tracer;
use crate::capture::{Batch, Source};
use crate::export;
use crate::model::{Health, Record};
use crate::protocol::{DecodedBatch, Framing, decode};

/// A burst of released records is cut into jobs of this many, to spread it and to bound the buffers.
const RECORDS_PER_JOB: usize = 2048;
/// More batches in flight than this cost memory and gain nothing, as two stages are serial.
const MOST_IN_FLIGHT: usize = 8;

struct Run<C> {
    plan: Plan,
    board: Mutex<Board<C>>,
    has_task: Condvar,
    result: Sender<io::Result<(Health, C)>>,
}

struct Worker<C> {
    run: Arc<Run<C>>,
    thread: Thread,
    /// The bytes of its last batch, which its core still has at hand.
    spare: Vec<u8>,
}

/// It takes two threads at least, as one may block on the source while output is due.
pub(super) fn run<C: Consumer>(
    source: Box<dyn Source>,
    plan: Plan,
    threads: usize,
    consumer: C,
) -> io::Result<(Health, C)> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().map_err(io::Error::other)?;
    let (framing, tracer) = (Framing::new(plan.framing.clone()), Tracer::new(&plan));
    let board = Board::new(source, framing, tracer, consumer, (2 * threads).min(MOST_IN_FLIGHT) as u64);
    let (result, ended) = channel();
    let run = Arc::new(Run { plan, board: board.into(), has_task: Condvar::new(), result });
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
                    self.board().rendered.park(number, self.thread, rendered);
                }
                Task::Write(consumer, rendered) => self.write(consumer, rendered),
            }
        }
    }

    fn board(&self) -> MutexGuard<'_, Board<C>> {
        self.run.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` when the run is over.
    fn next_task(&self) -> Option<Task<C>> {
        let waited = self.run.has_task.wait_while(self.board(), |board| !board.is_over && !board.has_task());
        let mut board = waited.unwrap_or_else(PoisonError::into_inner);
        let task = if board.is_over { None } else { board.take_task(self.thread) };
        self.call_for_help(&board);
        task
    }

    fn call_for_help(&self, board: &Board<C>) {
        if board.is_over || board.has_task() {
            self.run.has_task.notify_one();
        }
    }

    fn read(&mut self, mut source: Box<dyn Source>) {
        source.recycle(std::mem::take(&mut self.spare));
        let batch = self.run.plan.read(&mut *source);
        let mut board = self.board();
        if batch.is_some() {
            board.source = Some(source)
        } else {
            board.health.absorb(source.finish())
        }
        board.batches.append(self.thread, batch);
    }

    fn frame(&mut self, mut framing: Box<Framing>, number: u64, batch: Option<Batch>) {
        let is_last = batch.is_none();
        let items = if let Some(batch) = batch {
            let items = framing.process(&batch);
            self.spare = batch.bytes;
            let mut board = self.board();
            board.framing = Some(framing);
            self.call_for_help(&board);
            items
        } else {
            let (items, health) = framing.finish();
            self.board().health.absorb(health);
            items
        };
        let events = decode(items, &self.run.plan.decoding);
        self.board().events.park(number, self.thread, (events, is_last));
    }

    fn trace(&self, mut tracer: Box<Tracer>, (events, is_last): (DecodedBatch, bool)) {
        let mut records = tracer.process(events);
        let (tracer, health) =
            if is_last { (None, tracer.finish(&mut records)) } else { (Some(tracer), Health::default()) };
        let jobs = jobs(records, self.run.plan.output.as_ref());
        let mut board = self.board();
        jobs.into_iter().for_each(|job| board.records.append(self.thread, job));
        (board.tracer, board.has_traced_all) = (tracer, is_last);
        board.health.absorb(health);
    }

    fn write(&self, mut consumer: Box<C>, rendered: Rendered) {
        let written = consumer.take(rendered);
        let mut board = self.board();
        if written.is_ok() && !board.has_written_all() {
            board.consumer = Some(consumer);
        } else {
            board.is_over = true;
            let _ = self.run.result.send(written.map(|()| (std::mem::take(&mut board.health), *consumer)));
        }
    }
}

/// One at least.
fn jobs(records: Vec<Record>, output: Option<&export::Options>) -> Vec<Vec<Record>> {
    let Some(output) = output.filter(|_| records.len() > RECORDS_PER_JOB) else { return vec![records] };
    let (mut rest, mut job, mut jobs) = (records.into_iter(), Vec::new(), Vec::new());
    while rest.len() > 0 {
        job.extend(rest.by_ref().take(RECORDS_PER_JOB));
        let next = job.split_off(job.len() - if rest.len() > 0 { output.unfinished(&job) } else { 0 });
        jobs.push(std::mem::replace(&mut job, next));
    }
    jobs
}
