//! For each queue: what went in and out, how long it waited, who consumes, and who feeds it.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::view::{Scope, View};
use crate::export::words::{counted, or_unknown};
use crate::model::{HashMap, HashSet, Name, SECOND, Timestamp};
use crate::outcome::Observer;
use crate::report::latencies::Latencies;
use crate::report::queues::losses::lost_by_queue;
use crate::report::queues::{Queue, Queues, Tally};
use crate::report::sheet::{Sheet, table};

/// It only writes what the account of queues has counted.
pub(crate) struct QueueRows;

impl Observer for QueueRows {}

struct QueueRow<'a> {
    vhost: Option<&'a Name>,
    name: Option<&'a Name>,
    tally: &'a Tally,
    waits: &'a Latencies,
    growth: Option<i64>,
    lost: u64,
    consumers: Option<u64>,
    unacked: u64,
    depth: Option<(u64, Option<Timestamp>)>,
}

impl<'a> QueueRow<'a> {
    fn of(queue: &'a Queue, (tally, waits): &'a (Tally, Latencies), lost: u64, account: &Queues) -> QueueRow<'a> {
        let (vhost, name) = (queue.vhost.as_ref(), queue.name.as_ref());
        let listed = name.and_then(|name| account.listing.queue(vhost, name));
        let listed_depth = listed.and_then(|listed| Some((listed.depth?, listed.listed_at)));

        QueueRow {
            vhost,
            name,
            tally,
            waits,
            growth: queue.growth(lost),
            lost,
            consumers: account.consumer_count(queue),
            unacked: tally.unacked,
            depth: listed_depth,
        }
    }

    fn cells(&self, seconds: Option<f64>, has_depths: bool, needs_vhost: bool) -> Vec<String> {
        let rate = |count: u64| seconds.map_or("?".into(), |seconds| format!("{:.1}", count as f64 / seconds));
        let known = |count: Option<u64>| count.map_or("?".into(), |count| count.to_string());
        let name = or_unknown(self.name.map(|name| &**name));
        let mut cells = vec![
            if needs_vhost { format!("{name} ({})", or_unknown(self.vhost.map(|name| &**name))) } else { name.into() },
            self.tally.published.to_string(),
            self.tally.delivered.to_string(),
            format!("{}/{}", rate(self.tally.published), rate(self.tally.delivered)),
            self.growth.map_or("-".into(), |growth| if growth == 0 { "0".into() } else { format!("{growth:+}") }),
        ];
        cells.extend(has_depths.then(|| known(self.depth.map(|(depth, _)| depth))));
        let publishers = self.tally.publishers();
        let feeder = match publishers[..] {
            [] => "-".into(),
            [(party, _)] => party.to_string(),
            [(party, count), ..] => format!("{party} {}%", count * 100 / self.tally.published),
        };
        cells.extend([self.waits.shown(50), known(self.consumers), self.unacked.to_string(), feeder]);
        cells
    }

    fn json(&self, seconds: Option<f64>) -> Value {
        let rate = |count: u64| seconds.map(|seconds| (count as f64 / seconds * 1000.0).round() / 1000.0);
        let publishers = self.tally.publishers().into_iter();
        json!({
            "event": "queue",
            "vhost": self.vhost,
            "queue": self.name,
            "published": self.tally.published,
            "delivered": self.tally.delivered,
            "redelivered": self.tally.redelivered,
            "published_per_second": rate(self.tally.published),
            "delivered_per_second": rate(self.tally.delivered),
            "growth": self.growth,
            "lost": self.lost,
            "depth": self.depth.map(|(depth, _)| depth),
            "depth_time": self.depth.and_then(|(_, time)| time).map(Timestamp::rfc3339),
            "wait_p50_us": self.waits.micros(50),
            "wait_p99_us": self.waits.micros(99),
            "consumers": self.consumers,
            "unacked": self.unacked,
            "publishers": publishers.map(|(party, count)| json!({"user": party.user, "client_ip": party.ip, "count": count})).collect::<Value>(),
        })
    }
}

fn notes(account: &Queues, rows: &[QueueRow<'_>], is_filtered: bool) -> Vec<String> {
    let mut notes = Vec::new();
    if is_filtered && rows.iter().any(|row| row.growth.is_some()) {
        notes.push("The growth is that of the whole capture, whatever the filters.".into());
    }
    if let Some(time) = rows.iter().filter_map(|row| row.depth?.1).max() {
        notes
            .push(format!("The depth is what the broker listed at {}, and does not follow the traffic.", time.clock()));
    }
    let lost: u64 = rows.iter().map(|row| row.lost).sum();
    if lost > 0 {
        notes.push(format!("The growth leaves out {}; --show lost lists them.", counted(lost, "lost message")));
    }
    if account.unrouted_publishes > 0 {
        let count = counted(account.unrouted_publishes, "publish");
        let advice = account.listing.advice_on_bindings();
        notes.push(format!("The queues of {count} are not all known, so more may have come in. {advice}"));
    }
    if account.unnamed_deliveries > 0 {
        let count = counted(account.unnamed_deliveries, "delivery");
        notes.push(format!(
            "The queue of {count} is not known (?). Add --rabbitmqctl, --management URL or --consumers FILE."
        ));
    }
    notes
}

impl View for QueueRows {
    fn finish(self: Box<Self>, Scope { queues: account, filter, width }: &Scope<'_>) -> Sheet {
        let lost = lost_by_queue(account.losses());
        let nothing = (Tally::default(), Latencies::default());
        let shows_idle = filter.picks_only_queues();
        let is_wanted = |vhost: Option<&Name>, name: Option<&Name>| {
            filter.queues.admits(name.map(|name| &**name)) && filter.vhosts.admits(vhost.map(|name| &**name))
        };
        let mut rows = Vec::new();
        let mut named = HashSet::default();
        for queue in account.rows.all.iter().filter(|queue| is_wanted(queue.vhost.as_ref(), queue.name.as_ref())) {
            let is_idle = queue.name.is_some() && !queue.is_deleted && shows_idle;
            if let Some(shown) = queue.shown.as_deref().or(is_idle.then_some(&nothing)) {
                let lost = lost.get(&(queue.vhost.clone(), queue.name.clone())).copied().unwrap_or(0);
                rows.push(QueueRow::of(queue, shown, lost, account));
                named.extend([(queue.vhost.as_ref(), queue.name.as_ref()), (None, queue.name.as_ref())]);
            }
        }
        for listed in account.listing.queues.iter().filter(|_| shows_idle) {
            let (vhost, name) = (listed.vhost.as_ref(), Some(&listed.name));
            if is_wanted(vhost, name) && !named.contains(&(vhost, name)) {
                let depth = listed.depth.map(|depth| (depth, listed.listed_at));
                let (tally, waits) = (&nothing.0, &nothing.1);
                rows.push(QueueRow {
                    vhost,
                    name,
                    tally,
                    waits,
                    growth: None,
                    lost: 0,
                    consumers: listed.consumers,
                    unacked: 0,
                    depth,
                });
            }
        }
        for row in &mut rows {
            // What a consumer got before the capture is known only from the list.
            let listed = row.name.and_then(|name| account.listing.queue(row.vhost, name)?.unacked);
            row.unacked = listed.filter(|_| row.tally.delivered == 0).unwrap_or(row.unacked);
        }
        rows.sort_by_key(|row| {
            (Reverse(row.growth.unwrap_or(0).max(0)), Reverse(row.tally.published + row.tally.delivered), row.name)
        });

        let span = account.began.and_then(|began| account.now.measured(account.now.moment - began.moment));
        let seconds = span
            .map(|span| filter.covered(span, account.now.time) as f64 / SECOND as f64)
            .filter(|&seconds| seconds > 0.0);
        let has_depths = rows.iter().any(|row| row.depth.is_some());
        let mut namesakes = HashMap::<_, usize>::default();
        for row in &rows {
            *namesakes.entry(row.name).or_default() += 1;
        }
        let mut header = vec!["QUEUE", "IN", "OUT", "PER SECOND", "GROWTH"];
        header.extend(has_depths.then_some("DEPTH"));
        header.extend(["WAIT", "CONSUMERS", "UNACKED", "FED BY"]);
        Sheet {
            text: table(
                *width,
                &header,
                rows.iter().map(|row| row.cells(seconds, has_depths, namesakes[&row.name] > 1)),
            ),
            rows: rows.iter().map(|row| row.json(seconds)).collect(),
            left_out: account.rows.left_out,
            notes: notes(account, &rows, !shows_idle),
        }
    }
}
