//! Follows each connection as the broker does: who is logged in, what is consumed from where, and what
//! becomes of each message. Records leave in capture order, once their outcome is known.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::connection;
use super::connection::Connection;
use super::decode::DecodedBatch;
use super::item::{Notice, What};
use crate::model::{Client, HashMap, Health, Hint, Limit, Limits, Moment, Nanos, Record, Stamp};
use crate::outcome::{Journal, Recorder};
use crate::topology::Roster;
use crate::transport::tcp::Slot;

const WEIGHING_INTERVAL: usize = 4096;
/// Weighing takes a step for each channel, so the next one waits an item for each so many bytes.
const BYTES_PER_STEP: usize = 2048;

#[derive(Clone, Debug)]
pub(crate) struct ConnectionOptions {
    pub(crate) limits: Limits,
    /// A record waits this long for its outcome.
    pub(crate) patience: Nanos,
    pub(crate) roster: Roster,
}

pub(crate) struct Connections {
    by_slot: Vec<Option<Box<Connection>>>,
    /// The clients of these connections cannot be read, and are still there.
    unread: HashMap<Slot, Arc<Client>>,
    /// A window of each of these connections has closed, and is to be checked at this moment.
    closed_windows: BTreeSet<(Moment, Slot)>,
    opened: u64,
    /// The sessions are weighed after this many more items.
    until_weighing: usize,
    most_weight: usize,
    journal: Journal,
}

impl Connections {
    pub(crate) fn new(options: ConnectionOptions) -> Connections {
        Connections {
            by_slot: Vec::new(),
            unread: HashMap::default(),
            closed_windows: BTreeSet::new(),
            opened: 0,
            until_weighing: WEIGHING_INTERVAL,
            most_weight: options.limits.session_bytes(),
            journal: Journal::new(options.limits, options.patience, options.roster),
        }
    }

    /// Returns the moment before which all records have left.
    pub(crate) fn horizon(&self) -> Moment {
        self.journal.hold.oldest().unwrap_or(self.journal.now)
    }

    /// Gives the stamp of the horizon, once there has been an item.
    pub(crate) fn passed(&self) -> Option<Stamp> {
        let stamp = self.journal.stamp;
        (self.journal.now > Moment::EARLIEST).then(|| stamp.earlier((stamp.moment - self.horizon()).max(0)))
    }

    pub(crate) fn health_so_far(&self) -> Health {
        let mut health = self.journal.health.clone();
        health.reached(Limit::WaitingRecords, self.journal.hold.hurried);
        health
    }

    pub(crate) fn process(&mut self, events: DecodedBatch, out: &mut Vec<Record>) {
        self.journal.health.absorb(events.health);
        for snapshot in events.snapshots {
            self.journal.roster.add_snapshot(snapshot, self.journal.stamp.time);
            for connection in self.by_slot.iter_mut().flatten() {
                connection.identify_late(&mut self.journal);
            }
        }
        for item in events.items {
            if !matches!(item.what, What::Notice(Notice::Relayed(_))) {
                self.journal.stamp = item.stamp;
            }
            self.journal.now = self.journal.now.max(self.journal.stamp.moment);
            self.ring_alarms();
            if !self.journal.postponed.is_empty() {
                self.journal.publish_due();
            }
            match (item.what, self.by_slot.get_mut(item.slot)) {
                (What::Frame(from, decoded), Some(Some(connection))) => {
                    connection.frame(from, decoded, &mut self.journal)
                }
                (What::Heartbeat(from), Some(Some(connection))) => connection.hear(from, &mut self.journal),
                (What::Copy(frame), Some(Some(connection))) => connection.copy(frame, &mut self.journal),
                (What::Frame(..) | What::Heartbeat(_) | What::Copy(_), _) => {}
                (What::Notice(notice), _) => self.notice(item.slot, notice),
            }
            self.until_weighing -= 1;
            if self.until_weighing == 0 {
                self.weigh();
            }
            self.journal.hold.release(self.journal.now, out);
        }
    }

    /// Frees a quarter of the budget if the sessions are over it, from the connections that hold most.
    #[cold]
    fn weigh(&mut self) {
        let slots = self.by_slot.len();
        let mut weighed: Vec<(usize, &mut Connection)> =
            self.by_slot.iter_mut().flatten().map(|connection| (connection.weight(), &mut **connection)).collect();
        let mut total: usize = weighed.iter().map(|(weight, _)| weight).sum();
        if total > self.most_weight {
            weighed.sort_by_key(|&(weight, _)| weight);
            while total > self.most_weight / 4 * 3
                && let Some((weight, connection)) = weighed.pop()
            {
                connection.shed(&mut self.journal);
                self.journal.health.reached(Limit::Sessions, 1);
                total -= weight;
            }
        }
        self.until_weighing = WEIGHING_INTERVAL + 8 * slots + total / BYTES_PER_STEP;
    }

    fn ring_alarms(&mut self) {
        while let Some(&(due, slot, channel)) = self.journal.alarms.front()
            && due <= self.journal.now
        {
            self.journal.alarms.pop_front();
            if let Some(connection) = &mut self.by_slot[slot] {
                connection.wake(channel, &mut self.journal);
            }
        }
        while let Some(&(due, slot)) = self.closed_windows.first()
            && due <= self.journal.now
        {
            self.closed_windows.pop_first();
            let again = self.by_slot[slot].as_mut().and_then(|connection| connection.check_windows(&mut self.journal));
            self.closed_windows.extend(again.map(|due| (due, slot)));
        }
    }

    fn notice(&mut self, slot: Slot, notice: Notice) {
        let journal = &mut self.journal;
        match notice {
            Notice::Tick => {}
            Notice::Opened(opening) => {
                self.opened += 1;
                self.by_slot.resize_with(self.by_slot.len().max(slot + 1), || None);
                self.by_slot[slot] = Some(Box::new(Connection::open(self.opened, slot, *opening, journal)));
            }
            Notice::Unreadable(opening, obstacle) => {
                self.opened += 1;
                if let Some(client) = connection::report_unreadable(self.opened, *opening, obstacle, journal) {
                    self.unread.insert(slot, client);
                }
            }
            Notice::Failed(attempt) if !matches!(self.by_slot.get(slot), Some(Some(_))) => {
                self.opened += 1;
                connection::report_attempt(self.opened, *attempt, journal);
            }
            Notice::Window { peer, closed } => {
                if let Some(Some(connection)) = self.by_slot.get_mut(slot) {
                    self.closed_windows.extend(connection.window(peer, closed, journal).map(|due| (due, slot)));
                }
            }
            Notice::Forgotten => {
                if let Some(client) = &mut self.unread.remove(&slot) {
                    Recorder { client, journal, slot }.hint(Hint::UnreadEnds);
                }
                if let Some(connection) = self.by_slot.get_mut(slot).and_then(Option::take) {
                    connection.forget(journal);
                }
            }
            notice => {
                if let Some(Some(connection)) = self.by_slot.get_mut(slot) {
                    connection.notice(notice, journal);
                }
            }
        }
    }

    pub(crate) fn finish(mut self, out: &mut Vec<Record>) -> Health {
        for connection in self.by_slot.into_iter().flatten() {
            connection.forget(&mut self.journal);
        }
        self.journal.health.presumed_connections = self.journal.roster.presumed;
        self.journal.hold.release(Moment::NEVER, out);
        self.journal.health.reached(Limit::WaitingRecords, self.journal.hold.hurried);
        self.journal.health
    }
}
