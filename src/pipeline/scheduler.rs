//! The work that waits between stages, and which of it a thread takes next.
//!
//! A thread takes its own batch on through all stages where it can: on large processors, reading what another
//! core has written costs as much as the work itself. It starts a new batch before it takes over another's.

use std::collections::BTreeMap;

use super::rendered::{Consumer, Rendered};
use super::tracer::Tracer;
use crate::capture::{Batch, Source};
use crate::model::{Health, Record};
use crate::protocol::{DecodedBatch, Framing};

/// An index into the pool.
pub(super) type Thread = usize;

/// A queue of numbered items, which come in any order and leave in the order of their numbers.
pub(super) struct OrderedQueue<T> {
    parked: BTreeMap<u64, (Thread, T)>,
    /// This many items have left, so the next to leave has this number.
    next: u64,
}

/// Holds the work that waits, and each stage with state while no thread runs it.
pub(super) struct Scheduler<C> {
    pub(super) source: Option<Box<dyn Source>>,
    /// `None` follows the last batch.
    pub(super) batches: OrderedQueue<Option<Batch>>,
    pub(super) framing: Option<Box<Framing>>,
    /// Each decoded batch comes with whether it is the last.
    pub(super) events: OrderedQueue<(DecodedBatch, bool)>,
    pub(super) tracer: Option<Box<Tracer>>,
    pub(super) records: OrderedQueue<Vec<Record>>,
    pub(super) rendered: OrderedQueue<Rendered>,
    pub(super) consumer: Option<Box<C>>,
    /// The stages that have ended add their accounts here.
    pub(super) health: Health,
    pub(super) has_traced_all: bool,
    pub(super) is_over: bool,
    /// Reading may run this far ahead of tracing, and tracing and rendering this far ahead of writing. So a slow reader
    /// of the output slows the source.
    depth: u64,
}

pub(super) enum Task<C> {
    Read(Box<dyn Source>),
    /// The thread that frames a batch goes on to decode it.
    Frame(Box<Framing>, u64, Option<Batch>),
    Trace(Box<Tracer>, Box<(DecodedBatch, bool)>),
    Render(u64, Vec<Record>),
    Write(Box<C>, Rendered),
}

#[derive(Clone, Copy)]
enum Stage {
    Read,
    Frame,
    Trace,
    Render,
    Write,
}

impl<T> OrderedQueue<T> {
    fn new() -> OrderedQueue<T> {
        OrderedQueue { parked: BTreeMap::new(), next: 0 }
    }

    pub(super) fn park(&mut self, number: u64, owner: Thread, item: T) {
        debug_assert!(number >= self.next && !self.parked.contains_key(&number), "each number comes once");
        self.parked.insert(number, (owner, item));
    }

    /// Parks an item under the next free number, in a queue whose items come in order.
    pub(super) fn append(&mut self, owner: Thread, item: T) {
        self.park(self.total(), owner, item);
    }

    fn total(&self) -> u64 {
        self.next + self.parked.len() as u64
    }

    fn next_owner(&self) -> Option<Thread> {
        self.parked.get(&self.next).map(|&(owner, _)| owner)
    }

    fn take(&mut self) -> Option<(u64, T)> {
        let (number, (_, item)) = self.parked.remove_entry(&self.next)?;
        self.next += 1;
        Some((number, item))
    }
}

impl<C: Consumer> Scheduler<C> {
    pub(super) fn new(
        source: Box<dyn Source>,
        framing: Framing,
        tracer: Tracer,
        consumer: C,
        depth: u64,
    ) -> Scheduler<C> {
        Scheduler {
            source: Some(source),
            batches: OrderedQueue::new(),
            framing: Some(Box::new(framing)),
            events: OrderedQueue::new(),
            tracer: Some(Box::new(tracer)),
            records: OrderedQueue::new(),
            rendered: OrderedQueue::new(),
            consumer: Some(Box::new(consumer)),
            health: Health::default(),
            has_traced_all: false,
            is_over: false,
            depth,
        }
    }

    /// Gives the stages that can run, last first, each with the thread that has its input at hand.
    fn ready(&self) -> impl Iterator<Item = (Stage, Thread)> + Clone {
        let has_room = |records: u64| records - self.rendered.next < self.depth;
        let stages = [
            (Stage::Write, self.rendered.next_owner().filter(|_| self.consumer.is_some())),
            (Stage::Render, self.records.next_owner().filter(|_| has_room(self.records.next))),
            (
                Stage::Trace,
                self.events.next_owner().filter(|_| self.tracer.is_some() && has_room(self.records.total())),
            ),
            (Stage::Frame, self.batches.next_owner().filter(|_| self.framing.is_some())),
        ];
        stages.into_iter().filter_map(|(stage, owner)| Some((stage, owner?)))
    }

    fn may_read(&self) -> bool {
        self.source.is_some() && self.batches.total() - self.events.next < self.depth
    }

    pub(super) fn has_task(&self) -> bool {
        self.may_read() || self.ready().next().is_some()
    }

    pub(super) fn take_task(&mut self, thread: Thread) -> Option<Task<C>> {
        let own = self.ready().find(|&(_, owner)| owner == thread).map(|(stage, _)| stage);
        let any = self.ready().next().map(|(stage, _)| stage);
        Some(match own.or(self.may_read().then_some(Stage::Read)).or(any)? {
            Stage::Read => Task::Read(self.source.take()?),
            Stage::Frame => {
                let (number, batch) = self.batches.take()?;
                Task::Frame(self.framing.take()?, number, batch)
            }
            Stage::Trace => Task::Trace(self.tracer.take()?, Box::new(self.events.take()?.1)),
            Stage::Render => self.records.take().map(|(number, records)| Task::Render(number, records))?,
            Stage::Write => Task::Write(self.consumer.take()?, self.rendered.take()?.1),
        })
    }

    pub(super) fn has_written_all(&self) -> bool {
        self.has_traced_all && self.rendered.next == self.records.total()
    }
}
