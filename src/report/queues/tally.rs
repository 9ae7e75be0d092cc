//! What has gone into a queue and out of it.

use std::cmp::Reverse;

use crate::model::Client;
use crate::report::party::Party;
use crate::report::rows::Rows;

const MOST_PUBLISHERS: usize = 32;

pub(crate) struct Tally {
    pub(crate) published: u64,
    pub(crate) delivered: u64,
    pub(crate) redelivered: u64,
    pub(crate) unacked: u64,
    publishers: Rows<(Party, u64)>,
    /// The latest publisher has this [naming](Client::naming), and this place among the publishers.
    latest: (u64, usize),
}

impl Default for Tally {
    fn default() -> Tally {
        Tally {
            published: 0,
            delivered: 0,
            redelivered: 0,
            unacked: 0,
            publishers: Rows::new(MOST_PUBLISHERS),
            latest: (0, 0),
        }
    }
}

impl Tally {
    pub(crate) fn publish(&mut self, client: &Client) {
        self.published += 1;
        if self.latest.0 != client.naming() {
            let (key, _) = self.publishers.entry(Party::key(client), || (Party::of(client), 0));
            self.latest = (client.naming(), self.publishers.place(key).unwrap_or(0));
        }
        self.publishers.all[self.latest.1].1 += 1;
    }

    /// Gives the publishers, busiest first.
    pub(in crate::report) fn publishers(&self) -> Vec<&(Party, u64)> {
        let mut publishers: Vec<_> = self.publishers.all.iter().collect();
        publishers.sort_by_key(|(_, count)| Reverse(*count));
        publishers
    }
}
