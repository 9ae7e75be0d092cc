//! All that the linker knows of the broker.

use super::consumed::Consumed;
use super::contents::AllContents;
use super::crossings::Crossings;
use super::history::home;
use super::index::Index;
use super::publish::Stop;
use super::undecided::Undecided;
use super::unseen::Unseen;
use crate::model::{HashMap, HashSet, Id, Limit, Limits, Moment, Nanos};
use crate::topology::Vhosts;

pub(super) struct Broker {
    pub(super) index: Index,
    pub(super) vhosts: Vhosts,
    pub(super) contents: AllContents,
    /// The contents may grow by this many bytes, for long queues and streams.
    pub(super) room: usize,
    pub(super) unseen: Unseen,
    pub(super) crossings: Crossings,
    /// These are the deliveries whose outcome is still to come, by their ids.
    pub(super) undecided: HashMap<Id, Undecided>,
    pub(super) most_undecided: usize,
    pub(super) consumed: Consumed,
    /// A client speaks MQTT or STOMP, so it is worth noting what those can carry of each publish.
    pub(super) is_mixed: bool,
    /// An MQTT client has sent correlation data.
    pub(super) has_mqtt_correlation: bool,
    /// The clocks of two files may be this far apart.
    pub(super) blur: Nanos,
}

impl Broker {
    /// Gives the size of what is known of exchanges, bindings and queues.
    #[inline]
    pub(super) fn entries(&self) -> usize {
        self.vhosts.entries.max(2 * self.contents.len()).max(self.consumed.len())
    }

    /// Forgets the queues that are of no more use, and everything if that frees too little. Says which it was.
    #[cold]
    pub(super) fn make_room(&mut self, limits: Limits, now: Moment) -> Limit {
        self.unseen.miss_deliveries(now);
        self.vhosts.sweep(|vhost, queue| {
            self.contents.get(&home(vhost, queue.id)).is_some_and(|contents| !contents.readers.is_empty())
        });
        let mut homes = HashSet::<Stop>::default();
        for vhost in self.vhosts.iter_mut() {
            homes.extend(vhost.queues.iter().map(|(_, queue)| home(vhost.id, queue.id)));
        }
        self.contents.retain(|home, _| homes.contains(home));
        self.consumed.retain(|home| homes.contains(&home));
        let is_enough = self.entries() <= limits.topology_entries() / 4 * 3;
        if !is_enough {
            self.vhosts.clear();
            self.contents.clear();
            self.consumed = Consumed::default();
        }
        let taken = self.contents.values().map(|contents| contents.room_taken()).sum();
        self.room = limits.queue_history_bytes().saturating_sub(taken);
        if is_enough { Limit::IdleQueues } else { Limit::Topology }
    }
}
