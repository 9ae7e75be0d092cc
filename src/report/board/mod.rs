//! What `top` shows: the rows of the reports as they stand, with rates and charts.

mod history;
mod quota;
mod recent;
mod tabs;

use self::history::History;
pub(super) use self::quota::JOURNEYS_A_SECOND;
use self::recent::Recent;
pub(crate) use self::tabs::{Line, Tab};
use super::flows::Flows;
use super::queues::Queues;
use super::views::connections::ConnectionRows;
use super::views::journeys::Topic;
use crate::filter::Filter;
use crate::model::{Limits, Message, Moment, Record};
use crate::outcome::Observer;

pub(super) struct Board {
    connections: ConnectionRows,
    history: History,
    recent: Recent,
}

/// The reports that the board reads.
pub(super) struct Sources<'a> {
    pub(super) queues: &'a Queues,
    pub(super) flows: &'a Flows,
    pub(super) filter: &'a Filter,
}

impl Board {
    pub(super) fn new(limits: Limits, payload_bytes: usize, is_live: bool) -> Board {
        Board {
            connections: ConnectionRows::keeping_ended(limits),
            history: History::new(!is_live),
            recent: Recent::new(limits, payload_bytes, is_live),
        }
    }

    pub(super) fn observe(&mut self, record: &Record, account: &Queues) {
        self.connections.observe(record);
        self.recent.observe(record, account);
    }

    pub(super) fn conclude(&mut self, record: &Record, message: &Message) {
        self.connections.conclude(record, message);
        self.recent.conclude(record, message);
    }

    pub(super) fn is_due(&self, now: Moment) -> bool {
        self.history.is_due(now)
    }

    pub(super) fn sample(&mut self, now: Moment, sources: &Sources<'_>) {
        let counts: Vec<_> = Tab::ALL
            .iter()
            .flat_map(|&tab| self.entries(tab, sources))
            .map(|entry| (entry.key, entry.counts))
            .collect();
        self.history.sample(now, counts.into_iter());
    }

    pub(super) fn has_skipped_journeys(&self) -> bool {
        self.recent.has_skipped
    }

    pub(super) fn journeys(&mut self, topic: &Topic, account: &Queues) -> Vec<(String, String)> {
        self.recent.list(topic, account)
    }
}
