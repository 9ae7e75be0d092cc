//! A publish in one queue, from which it has not been seen to leave.

use std::sync::Arc;

use crate::correlate::{lifetime, placing};
use crate::model::{Client, Event, Id, Message, Moment, Nanos, Outcome, Record, Stamp, Trait};
use crate::report::party::Party;

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) stamp: Stamp,
    pub(crate) client: Arc<Client>,
    pub(super) channel: u16,
    /// A queue keeps the order only among messages with the same value here.
    pub(super) priority: u16,
    pub(crate) outcome: Outcome,
    pub(super) is_transient: bool,
    /// The message was in the queue by this moment.
    pub(super) placed: Moment,
    pub(super) lifetime: Option<Nanos>,
    /// Only the body is the same in every protocol.
    pub(super) body: u64,
    pub(super) mark: Mark,
    /// The whole record is kept only for a view that writes it.
    pub(crate) copy: Option<Arc<Record>>,
}

/// What has happened to a queue while an entry was in it.
#[derive(Clone, Default)]
pub(super) enum Mark {
    #[default]
    None,
    /// It had gone before a restart, in a way that the capture does not show.
    Gone(Stamp),
    Unmatched {
        route: u64,
        is_certain: bool,
    },
    Returned,
    Cleared {
        clearing: Arc<Clearing>,
        is_certain: bool,
    },
    /// This later publish found the queue full.
    PushedOut(Stamp),
}

/// A purge or a deletion.
pub(super) struct Clearing {
    pub(super) is_deletion: bool,
    /// The queue has gone with its owner or its last consumer.
    pub(super) is_automatic: bool,
    pub(super) stamp: Stamp,
    pub(super) by: Party,
}

pub(super) fn copy(record: &Record, message: &Message) -> Arc<Record> {
    Arc::new(Record { client: record.client.clone(), event: Event::Message(Box::new(message.clone())), ..*record })
}

impl Entry {
    /// Gives `None` for a message that was not captured whole, as no delivery can be tied to it.
    pub(super) fn of(record: &Record, message: &Message, keeps_copy: bool) -> Option<Entry> {
        let identity = message.identity?;
        let mut entry = Entry {
            stamp: record.stamp,
            client: record.client.clone(),
            channel: message.channel,
            priority: identity.traits.0[Trait::Priority as usize],
            outcome: message.outcome,
            is_transient: !message.marks.is_persistent,
            placed: Moment::NEVER,
            lifetime: lifetime(message, identity),
            body: identity.body.key(),
            mark: Mark::None,
            copy: keeps_copy.then(|| copy(record, message)),
        };
        entry.settle(message);
        Some(entry)
    }

    pub(super) fn settle(&mut self, message: &Message) {
        self.outcome = message.outcome;
        (_, self.placed) = placing(message, self.client.protocol, self.stamp.moment);
    }

    pub(crate) fn is_confirmed(&self) -> bool {
        matches!(self.outcome, Outcome::Confirmed | Outcome::Committed)
    }

    /// Messages of one line leave a queue in the order of their publishes.
    pub(super) fn line(&self) -> (u64, u16, u16) {
        (self.client.connection, self.channel, self.priority)
    }

    /// Gives its cost in bytes. Each queue is charged for a shared copy in full.
    pub(super) fn weight(&self) -> usize {
        2 * size_of::<(Id, Entry)>() + self.copy.as_ref().map_or(0, |copy| copy.weight())
    }
}
