//! The stretches of a stream that have been read in order, each with a line of its own.

use smallvec::SmallVec;

use super::basis::Basis;
use super::publish::Stop;
use crate::model::{Assumptions, Message, Moment, Protocol, Value};

/// A stream has at most so many runs at a time, and so many in all, as each keeps lines.
const MOST_AT_ONCE: usize = 8;
const MOST_IN_ALL: u32 = 64;

#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    basis: Basis,
    start: i64,
    /// It has been read up to this offset.
    pub(super) next: i64,
    consumer: u64,
    pub(super) stop: Stop,
    /// A message that was sent by then may lie at an offset that the run has not been told of.
    pub(super) doubt: Option<Moment>,
    /// What entered the stream before this moment lies at earlier offsets, as far as these assumptions hold.
    pub(super) gone: Option<Moment>,
    pub(super) assumes: Assumptions,
}

#[derive(Debug, Default)]
pub(super) struct Runs {
    /// These are sorted by their start.
    all: SmallVec<[Run; 1]>,
    begun: u32,
}

pub(super) fn offset(message: &Message, protocol: Protocol) -> Option<i64> {
    if protocol == Protocol::Stream {
        return message.delivery_tag?.try_into().ok();
    }
    match message.properties().headers().get(b"x-stream-offset")? {
        Value::Text(digits) => str::from_utf8(digits).ok()?.parse().ok(),
        value => value.integer(),
    }
}

/// A delivery from a stream.
pub(super) struct Reading {
    pub(super) basis: Basis,
    pub(super) offset: i64,
    /// So many offsets before it are known to hold no message.
    pub(super) empty_offsets: u8,
    pub(super) consumer: u64,
    /// All that was sent later lies at this offset or after it.
    pub(super) since: Moment,
}

impl Runs {
    /// Gives the run that a delivery goes on with or begins, unless it reads again what a run has passed.
    pub(super) fn find(&mut self, reading: &Reading, home: Stop) -> Option<Run> {
        let &Reading { basis, offset, consumer, since, .. } = reading;
        let own = || self.all.iter().filter(move |run| run.basis == basis);
        let follows = |run: &&Run| (offset.saturating_sub(reading.empty_offsets.into())..=offset).contains(&run.next);
        if let Some(run) = own().find(follows) {
            return Some(Run { consumer, ..*run });
        }
        if offset > 0 && own().any(|run| (run.start..run.next).contains(&offset)) {
            return None;
        }
        if let Some(run) = own().find(|run| run.consumer == consumer && run.next < offset) {
            return Some(Run { doubt: run.doubt.max(Some(since)), ..*run });
        }
        if offset < 0 || self.begun >= MOST_IN_ALL || own().any(|run| run.start == offset) {
            return None;
        }
        self.begun += u32::from(offset > 0);
        let stop = if offset == 0 { home } else { home.wrapping_add(self.begun.wrapping_mul(0x85EB_CA6B)) };
        let doubt = (offset > 0).then_some(since);
        Some(Run { basis, start: offset, next: offset, consumer, stop, doubt, gone: None, assumes: Assumptions::NONE })
    }

    /// Takes a run back that has moved on. Of two that have met, the longer goes on.
    pub(super) fn put(&mut self, run: Run) {
        match self.all.iter_mut().find(|own| own.basis == run.basis && own.start == run.start) {
            Some(own) => *own = run,
            None => {
                self.all.truncate(MOST_AT_ONCE - 1);
                self.all.insert(self.all.partition_point(|own| own.start <= run.start), run);
            }
        }
        self.all.retain(|own| own.basis != run.basis || own.next != run.next || own.start <= run.start);
    }

    pub(super) fn clear(&mut self) {
        self.all.clear();
    }
}
