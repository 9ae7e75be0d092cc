//! Records wait here, in capture order, for their outcomes.

use std::collections::VecDeque;

use crate::model::{Event, Message, Moment, Record};

/// A record's place in the queue, valid even after it has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticket(u64);

struct WaitingRecord {
    record: Record,
    /// The record leaves at this moment, with whatever outcome it has.
    until: Moment,
    weight: usize,
}

pub(crate) struct HoldQueue {
    queue: VecDeque<WaitingRecord>,
    first: u64,
    bytes: usize,
    budget: usize,
    /// The budget pushed this many records out before their time.
    pub(crate) hurried: u64,
}

impl HoldQueue {
    pub(crate) fn new(budget: usize) -> HoldQueue {
        HoldQueue { queue: VecDeque::new(), first: 0, bytes: 0, budget, hurried: 0 }
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, record: Record, until: Moment) -> Ticket {
        let weight = record.weight();
        self.bytes += weight;
        self.queue.push_back(WaitingRecord { record, until, weight });
        Ticket(self.first + self.queue.len() as u64 - 1)
    }

    /// Gives the message and its time of leaving, if it still waits.
    pub(crate) fn get(&mut self, ticket: Ticket) -> Option<(&mut Message, &mut Moment)> {
        match self.queue.get_mut(ticket.0.checked_sub(self.first)? as usize)? {
            WaitingRecord { record: Record { event: Event::Message(message), .. }, until, .. } => {
                Some((message, until))
            }
            _ => None,
        }
    }

    pub(crate) fn oldest(&self) -> Option<Moment> {
        self.queue.front().map(|head| head.record.stamp.moment)
    }

    pub(crate) fn release(&mut self, now: Moment, out: &mut Vec<Record>) {
        while let Some(head) = self.queue.front() {
            if head.until > now {
                if self.bytes <= self.budget {
                    break;
                }
                self.hurried += 1;
            }
            self.bytes -= head.weight;
            self.first += 1;
            if let Some(waiting) = self.queue.pop_front() {
                out.push(waiting.record);
            }
        }
        debug_assert!(!self.queue.is_empty() || self.bytes == 0);
    }
}
