//! Publishes that a broker makes for a client that has gone, unless it comes back in time: MQTT's delayed wills.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{Client, HashMap, Message, Moment, Stamp};

pub(crate) struct PostponedPublish {
    pub(crate) stamp: Stamp,
    pub(crate) client: Arc<Client>,
    pub(crate) message: Box<Message>,
}

/// Each publish has an owner, which is a hash of what names the client from one connection to the next.
#[derive(Default)]
pub(crate) struct Postponed {
    by_time: BTreeMap<(Moment, u64), PostponedPublish>,
    by_owner: HashMap<u64, Moment>,
    bytes: usize,
}

fn weight(publish: &PostponedPublish) -> usize {
    1024 + publish.message.bytes.len()
}

impl Postponed {
    /// Says whether there was room for it among so many bytes.
    pub(crate) fn add(&mut self, owner: u64, publish: PostponedPublish, room: usize) -> bool {
        self.take(owner);
        if self.bytes + weight(&publish) > room {
            return false;
        }
        self.bytes += weight(&publish);
        self.by_owner.insert(owner, publish.stamp.moment);
        self.by_time.insert((publish.stamp.moment, owner), publish);
        true
    }

    pub(crate) fn take(&mut self, owner: u64) -> Option<PostponedPublish> {
        let due = self.by_owner.remove(&owner)?;
        self.by_time.remove(&(due, owner)).inspect(|publish| self.bytes -= weight(publish))
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    pub(crate) fn take_due(&mut self, now: Moment) -> Option<PostponedPublish> {
        let (_, owner) = *self.by_time.keys().next().filter(|(due, _)| *due <= now)?;
        self.take(owner)
    }
}
