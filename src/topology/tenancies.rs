//! The queues that a connection owns or consumes from, which may go away when it lets go of them.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::Name;

/// A consumer has a connection, a channel and a tag. The last number tells apart those whose tag is not known.
type Consumer = (u64, Option<u16>, Option<Name>, u64);

#[derive(Debug, Default)]
pub(super) struct Tenancies {
    exclusive: BTreeSet<(u64, Name)>,
    consumers: BTreeMap<Consumer, Name>,
    begun: u64,
}

/// Which consumers of a connection end.
pub(super) enum Ending<'a> {
    Consumer(Option<u16>, &'a Option<Name>),
    Channel(Option<u16>),
    All,
}

impl Tenancies {
    pub(super) fn len(&self) -> usize {
        self.exclusive.len() + self.consumers.len()
    }

    pub(super) fn own(&mut self, connection: u64, queue: &Name) {
        self.exclusive.insert((connection, queue.clone()));
    }

    pub(super) fn disown(&mut self, connection: u64, queue: &Name) {
        self.exclusive.remove(&(connection, queue.clone()));
    }

    pub(super) fn owned_by(&self, connection: u64) -> Vec<Name> {
        let owned = self.exclusive.range((connection, Name::default())..(connection + 1, Name::default()));
        owned.map(|(_, queue)| queue.clone()).collect()
    }

    pub(super) fn consume(&mut self, connection: u64, channel: Option<u16>, tag: Option<Name>, queue: &Name) {
        self.begun += 1;
        self.consumers.insert((connection, channel, tag, self.begun), queue.clone());
    }

    /// Gives the queue of each consumer that has ended.
    pub(super) fn end(&mut self, connection: u64, ending: Ending<'_>) -> Vec<Name> {
        let first = match ending {
            Ending::Consumer(channel, tag) => (connection, channel, tag.clone(), 0),
            Ending::Channel(channel) => (connection, channel, None, 0),
            Ending::All => (connection, None, None, 0),
        };
        let ends = |(own, channel, tag, _): &&Consumer| match ending {
            Ending::Consumer(..) => (*own, *channel, tag) == (connection, first.1, &first.2),
            Ending::Channel(_) => (*own, *channel) == (connection, first.1),
            Ending::All => *own == connection,
        };
        let later = self.consumers.range(&first..).map(|(consumer, _)| consumer);
        let ended: Vec<Consumer> = later.take_while(ends).cloned().collect();
        ended.iter().filter_map(|consumer| self.consumers.remove(consumer)).collect()
    }
}
