//! The consumers that the broker has listed, and that receive nothing in the capture.

use serde_json::{Value, json};

use super::{Consumers, prefetch_text};
use crate::export::words::user_at;
use crate::filter::Filter;
use crate::model::HashSet;
use crate::topology::ListedConsumer;

impl Consumers {
    pub(super) fn idle(&self, filter: &Filter) -> Vec<&ListedConsumer> {
        let seen = self.rows.all.iter().filter_map(|own| Some((own.client.address, own.queue.as_ref()?)));
        // A list that does not name its clients can be matched only by the queue.
        let seen: HashSet<_> = seen.flat_map(|(client, queue)| [(Some(client), queue), (None, queue)]).collect();
        let is_wanted = |listed: &&ListedConsumer| {
            !seen.contains(&(listed.client, &listed.queue))
                && !filter.picks_messages()
                && filter.exchanges.admits_exchange(None)
                && filter.routing_keys.admits(None)
                && filter.queues.admits(Some(&listed.queue))
                && filter.users.admits(listed.user.as_deref())
                && filter.vhosts.admits(listed.vhost.as_deref())
                && (filter.clients.is_empty()
                    || listed.client.is_some_and(|own| filter.clients.iter().any(|net| net.contains(&own.ip()))))
        };
        self.listing.consumers.iter().filter(is_wanted).collect()
    }
}

pub(super) fn cells(listed: &ListedConsumer) -> Vec<String> {
    let client = user_at(listed.user.as_deref(), listed.client.map_or("?".into(), |client| client.to_string()));
    let prefetch = prefetch_text(listed.prefetch, listed.auto_ack == Some(true));
    vec![listed.queue.to_string(), client, prefetch, "0".into(), "-".into(), "only in the broker's list".into()]
}

pub(super) fn json(listed: &ListedConsumer) -> Value {
    json!({
        "event": "consumer",
        "connection": null,
        "client_ip": listed.client.map(|client| client.ip()),
        "client_port": listed.client.map(|client| client.port()),
        "user": listed.user,
        "vhost": listed.vhost,
        "connection_name": null,
        "queue": listed.queue,
        "prefetch": listed.prefetch,
        "delivered": 0,
        "outcomes": {},
        "ack_p50_us": null,
        "ack_p99_us": null,
        "began": null,
        "ended": null,
        "only_listed": true,
    })
}
