//! The consumers and queues that the broker has listed.

use std::net::SocketAddr;

use crate::model::{HashMap, Name};
use crate::topology::{ListedConsumer, ListedQueue, Lists};

#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub(super) consumers: Vec<ListedConsumer>,
    pub(super) queues: Vec<ListedQueue>,
    has_bindings: bool,
    /// These give places in the two lists.
    by_client: HashMap<(SocketAddr, Name), usize>,
    by_name: HashMap<(Option<Name>, Name), usize>,
    consumer_counts: HashMap<(Option<Name>, Name), u64>,
}

impl Listing {
    pub(crate) fn of(lists: &Lists) -> Listing {
        let mut listing =
            Listing { has_bindings: lists.has_snapshot || !lists.definitions.is_empty(), ..Listing::default() };
        for queue in &lists.queues {
            let place =
                *listing.by_name.entry((queue.vhost.clone(), queue.name.clone())).or_insert(listing.queues.len());

            match listing.queues.get_mut(place) {
                Some(earlier) => earlier.clone_from(queue),
                None => listing.queues.push(queue.clone()),
            }
        }
        for consumer in &lists.consumers {
            let place = listing.consumers.len();
            let key = consumer.client.map(|client| (client, consumer.queue.clone()));
            if key.is_none_or(|key| *listing.by_client.entry(key).or_insert(place) == place) {
                *listing.consumer_counts.entry((consumer.vhost.clone(), consumer.queue.clone())).or_default() += 1;
                listing.consumers.push(consumer.clone());
            }
        }
        listing
    }

    /// Says how the queues of more publishes can be known, or why they are not.
    pub(super) fn advice_on_bindings(&self) -> &'static str {
        if self.has_bindings {
            "Their vhost or exchange is not in the broker's lists, or routes in a way that cannot be followed."
        } else {
            "Add --rabbitmqctl, --management URL or --definitions FILE."
        }
    }

    pub(super) fn consumer(&self, client: SocketAddr, queue: &Name) -> Option<&ListedConsumer> {
        self.consumers.get(*self.by_client.get(&(client, queue.clone()))?)
    }

    /// A list that does not name its vhost is taken to be of any.
    pub(super) fn queue(&self, vhost: Option<&Name>, name: &Name) -> Option<&ListedQueue> {
        let place = |vhost: Option<Name>| self.by_name.get(&(vhost, name.clone()));
        self.queues.get(*place(vhost.cloned()).or_else(|| place(None))?)
    }

    /// Counts the consumers of a queue, if the lists show them.
    pub(super) fn consumer_count(&self, vhost: Option<&Name>, name: &Name) -> Option<u64> {
        let named =
            [vhost.cloned(), None].into_iter().find_map(|vhost| self.consumer_counts.get(&(vhost, name.clone())));
        self.queue(vhost, name).and_then(|queue| queue.consumers).or(named.copied())
    }
}
