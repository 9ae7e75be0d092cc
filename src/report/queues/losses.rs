//! Adds lost messages up, by queue and cause.

use super::fate::{Loss, Lost};
use crate::model::{HashMap, Name, Stamp};
use crate::report::party::Party;
use crate::report::rows::{Row, Rows};

const MOST_PUBLISHERS: usize = 32;

#[derive(Clone)]
pub(crate) struct Losses {
    /// This is the first of them.
    pub(crate) loss: Loss,
    pub(crate) vhost: Option<Name>,
    pub(crate) queue: Option<Name>,
    pub(crate) count: u64,
    pub(crate) certain: u64,
    pub(crate) confirmed: u64,
    /// The first and the last of them were published with these packets.
    pub(crate) published: [Stamp; 2],
    pub(crate) last: Stamp,
    pub(in crate::report) publishers: Rows<(Party, u64)>,
}

impl Row for Losses {
    fn records(&self) -> u64 {
        self.count
    }
}

pub(in crate::report) fn add(table: &mut Rows<Losses>, Lost { entry, queue, loss, .. }: &Lost) {
    let client = &entry.client;
    let new = || Losses {
        loss: loss.clone(),
        vhost: client.vhost.clone(),
        queue: queue.clone(),
        count: 0,
        certain: 0,
        confirmed: 0,
        published: [entry.stamp; 2],
        last: loss.stamp,
        publishers: Rows::new(MOST_PUBLISHERS),
    };
    let (_, row) = table.entry((&client.vhost, queue, loss.cause, loss.is_by_design), new);
    row.count += 1;
    row.certain += u64::from(loss.is_certain);
    row.confirmed += u64::from(entry.is_confirmed());
    let by_moment = |stamp: &Stamp| stamp.moment;
    row.published = [
        std::cmp::min_by_key(row.published[0], entry.stamp, by_moment),
        std::cmp::max_by_key(row.published[1], entry.stamp, by_moment),
    ];
    row.last = std::cmp::max_by_key(row.last, loss.stamp, by_moment);
    let (_, (_, count)) = row.publishers.entry(Party::key(client), || (Party::of(client), 0));
    *count += 1;
}

/// The key is a vhost and a queue.
pub(in crate::report) type LostByQueue = HashMap<(Option<Name>, Option<Name>), u64>;

pub(in crate::report) fn lost_by_queue(table: Rows<Losses>) -> LostByQueue {
    let mut lost = LostByQueue::default();
    for losses in table.all.into_iter().filter(|losses| losses.queue.is_some()) {
        *lost.entry((losses.vhost, losses.queue)).or_default() += losses.count;
    }
    lost
}
