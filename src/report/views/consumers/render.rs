//! The consumers as text and as JSON.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::{Consumer, Consumers};
use crate::export::words::{or_unknown, user_at};
use crate::filter::Filter;
use crate::model::{HashSet, Outcome, Stamp};
use crate::report::sheet::{Sheet, identity, table};
use crate::report::views::view::{Scope, View};
use crate::topology::ListedConsumer;

fn prefetch_text(prefetch: Option<u64>, auto_ack: bool) -> String {
    match prefetch {
        _ if auto_ack => "auto-ack".into(),
        Some(0) => "no limit".into(),
        known => known.map_or("?".into(), |count| count.to_string()),
    }
}

impl Consumer {
    /// Says what became of the deliveries that were not simply acked, and when it consumed unless that was throughout.
    fn state(&self) -> String {
        let period = match (self.began, self.ended) {
            _ if self.only_gets => Some("by basic.get".into()),
            (None, None) => None,
            (Some(began), None) => Some(format!("from {}", began.time.clock())),
            (None, Some(ended)) => Some(format!("gone {}", ended.time.clock())),
            (Some(began), Some(ended)) => Some(format!("{} to {}", began.time.clock(), ended.time.clock())),
        };
        let unusual = [Outcome::Requeued, Outcome::Rejected, Outcome::Unacked, Outcome::Pending, Outcome::Unknown];
        let counts = unusual.into_iter().filter(|&outcome| self.outcomes.of(outcome) > 0);
        let counts = counts.map(|outcome| format!("{} {}", self.outcomes.of(outcome), outcome.name()));
        counts.chain(period).collect::<Vec<_>>().join(", ")
    }

    fn cells(&self) -> Vec<String> {
        let prefetch =
            if self.only_gets && !self.auto_ack { "-".into() } else { prefetch_text(self.prefetch, self.auto_ack) };
        let delivered = self.outcomes.total().to_string();
        let mut cells = vec![or_unknown(self.queue.as_deref()).into(), self.client.to_string(), prefetch, delivered];
        cells.extend([self.settle_times.shown(50), self.state()]);
        cells
    }

    fn json(&self) -> Value {
        let time = |stamp: Option<Stamp>| stamp.map(|stamp| stamp.time.rfc3339());
        identity(
            "consumer",
            &self.client,
            json!({
                "queue": self.queue,
                "prefetch": self.prefetch,
                "delivered": self.outcomes.total(),
                "outcomes": self.outcomes.json(),
                "ack_p50_us": self.settle_times.micros(50),
                "ack_p99_us": self.settle_times.micros(99),
                "began": time(self.began),
                "ended": time(self.ended),
            }),
        )
    }
}

impl Consumers {
    /// Gives the consumers that the broker has listed, and that receive nothing in the capture.
    fn idle(&self, filter: &Filter) -> Vec<&ListedConsumer> {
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

fn idle_cells(listed: &ListedConsumer) -> Vec<String> {
    let client = user_at(listed.user.as_deref(), listed.client.map_or("?".into(), |client| client.to_string()));
    let prefetch = prefetch_text(listed.prefetch, listed.auto_ack == Some(true));
    vec![listed.queue.to_string(), client, prefetch, "0".into(), "-".into(), "only in the broker's list".into()]
}

fn idle_json(listed: &ListedConsumer) -> Value {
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

impl View for Consumers {
    fn finish(self: Box<Self>, scope: &Scope<'_>) -> Sheet {
        let mut consumers: Vec<&Consumer> = self.rows.all.iter().filter(|consumer| consumer.is_selected).collect();
        consumers.sort_by_key(|consumer| (&consumer.queue, Reverse(consumer.outcomes.total())));
        let idle = self.idle(scope.filter);
        let header = ["QUEUE", "CLIENT", "PREFETCH", "DELIVERED", "ACK p50", "NOT ACKED, AND WHEN"];
        let cells = consumers.iter().map(|consumer| consumer.cells()).chain(idle.iter().copied().map(idle_cells));
        Sheet {
            text: table(scope.width, &header, cells),
            rows: consumers.iter().map(|consumer| consumer.json()).chain(idle.iter().copied().map(idle_json)).collect(),
            left_out: self.rows.left_out,
            ..Sheet::default()
        }
    }
}
