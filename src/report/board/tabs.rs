//! The four tables of `top`.

use std::cmp::Reverse;

use super::history::Counts;
use super::{Board, Sources};
use crate::export::words::{duration, or_unknown};
use crate::filter::Subject;
use crate::model::rabbitmq::exchange_label;
use crate::model::{HashMap, Nanos, Outcome, SECOND, Timestamp};
use crate::report::flows::Flow;
use crate::report::latencies::Latencies;
use crate::report::party::Party;
use crate::report::queues::Queue;
use crate::report::queues::losses::{LostByQueue, lost_by_queue};
use crate::report::rows::hash;
use crate::report::views::connections::ConnectionRow;
use crate::report::views::consumers::Consumer;
use crate::report::views::journeys::Topic;

/// Only the busiest rows that fit the search are put into words.
const MOST_LINES: usize = 1000;
/// On a live source, a consumer that has gone is shown for this long.
const LINGER: Nanos = 60 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tab {
    Queues,
    Publishers,
    Consumers,
    Connections,
}

impl Tab {
    pub(crate) const ALL: [Tab; 4] = [Tab::Queues, Tab::Publishers, Tab::Consumers, Tab::Connections];

    pub(crate) fn name(self) -> &'static str {
        ["Queues", "Publishers", "Consumers", "Connections"][self as usize]
    }

    /// The last column is the chart.
    pub(crate) fn columns(self) -> &'static [&'static str] {
        match self {
            Tab::Queues => &["QUEUE", "IN/s", "OUT/s", "GROWTH", "WAIT", "UNACKED", "CONSUMERS", "CHART"],
            Tab::Publishers => &["CLIENT", "EXCHANGE", "SENT/s", "SENT", "CONFIRM", "FAILED", "CHART"],
            Tab::Consumers => &["CLIENT", "QUEUE", "GOT/s", "ACK", "UNACKED", "REFUSED", "CHART"],
            Tab::Connections => &["CLIENT", "NAME", "SENT/s", "GOT/s", "STATE", "CHART"],
        }
    }
}

pub(crate) struct Cell {
    pub(crate) text: String,
    /// A cell with a number is sorted by it. An unknown number is the least.
    pub(crate) number: Option<f64>,
}

pub(crate) struct Line {
    pub(crate) key: u64,
    pub(crate) topic: Topic,
    pub(crate) cells: Vec<Cell>,
}

pub(super) struct Entry<'a> {
    pub(super) key: u64,
    pub(super) counts: Counts,
    row: Source<'a>,
}

enum Source<'a> {
    /// A queue has the number of its consumers, if that is known.
    Queue(&'a Queue, Option<u64>),
    /// These are the flows of one publisher to one exchange.
    Publisher(&'a Party, Vec<&'a Flow>),
    Consumer(&'a Consumer),
    Connection(&'a ConnectionRow),
}

fn words(text: impl Into<String>) -> Cell {
    Cell { text: text.into(), number: None }
}

fn number(value: Option<f64>, text: impl FnOnce(f64) -> String) -> Cell {
    Cell { text: value.map_or("-".into(), text), number: Some(value.unwrap_or(f64::MIN)) }
}

fn count(value: u64) -> Cell {
    number(Some(value as f64), |_| value.to_string())
}

fn median(times: &Latencies) -> Cell {
    number(times.percentile(50).map(|nanos| nanos as f64), |nanos| duration(nanos as i64))
}

impl Source<'_> {
    fn names(&self) -> Vec<String> {
        match self {
            Source::Queue(queue, _) => {
                let name = or_unknown(queue.name.as_deref());
                let vhost = queue.vhost.as_ref().filter(|vhost| ***vhost != *b"/");
                vec![vhost.map_or(name.to_string(), |vhost| format!("{name} ({vhost})"))]
            }
            Source::Publisher(party, flows) => {
                vec![party.to_string(), or_unknown(flows[0].exchange.as_deref().map(exchange_label)).into()]
            }
            Source::Consumer(own) => vec![Party::of(&own.client).to_string(), or_unknown(own.queue.as_deref()).into()],
            Source::Connection(own) => {
                let name = own.client.name.as_ref().or(own.client.library.as_ref());
                vec![own.client.to_string(), name.map(ToString::to_string).unwrap_or_default()]
            }
        }
    }

    fn topic(&self) -> Topic {
        match self {
            Source::Queue(queue, _) => Topic::Queue(queue.vhost_id, queue.name.clone()),
            Source::Publisher(party, flows) => {
                Topic::Publisher(party.user.clone(), party.ip, flows[0].exchange.clone())
            }
            Source::Consumer(own) => Topic::Consumer(own.client.connection, own.queue.clone()),
            Source::Connection(own) => Topic::Connection(own.client.connection),
        }
    }
}

impl Board {
    pub(super) fn entries<'a>(&'a self, tab: Tab, Sources { queues, flows, filter }: &Sources<'a>) -> Vec<Entry<'a>> {
        let entry = |key: u64, counts, row| Entry { key: hash((tab as u8, key)), counts, row };
        match tab {
            Tab::Queues => {
                let shows_idle = filter.picks_only_queues();
                let own = |queue: &'a Queue| {
                    let is_idle = shows_idle && queue.name.is_some();
                    let tally = if is_idle { &queue.all } else { &queue.shown.as_ref()?.0 };
                    let is_wanted =
                        filter.queues.admits(queue.name.as_deref()) && filter.vhosts.admits(queue.vhost.as_deref());
                    let key = hash((queue.vhost_id, &queue.name));
                    is_wanted.then(|| {
                        entry(
                            key,
                            [tally.published, tally.delivered],
                            Source::Queue(queue, queues.consumer_count(queue)),
                        )
                    })
                };
                queues.rows.all.iter().filter_map(own).collect()
            }
            Tab::Publishers => {
                let mut merged = HashMap::<_, Vec<&Flow>>::default();
                for flow in flows.rows.all.iter().filter(|flow| flow.consumer.is_none()) {
                    if let Some(party) = &flow.publisher {
                        merged.entry((party, &flow.exchange)).or_default().push(flow);
                    }
                }
                let own = |(key @ (party, _), flows): (_, Vec<&'a Flow>)| {
                    entry(
                        hash(key),
                        [flows.iter().map(|flow| flow.outcomes.total()).sum(), 0],
                        Source::Publisher(party, flows),
                    )
                };
                merged.into_iter().map(own).collect()
            }
            Tab::Consumers => {
                let is_wanted = |own: &&Consumer| {
                    let client = &own.client;
                    filter.admits_subject(&Subject {
                        user: client.user.as_deref(),
                        ip: client.address.ip(),
                        vhost: client.vhost.as_deref(),
                        queue: own.queue.as_deref(),
                        exchange: None,
                        routing_key: None,
                        period: [own.first.time, Timestamp(i64::MAX)],
                    }) || own.has_selected
                };
                let is_current = |own: &&Consumer| {
                    self.history.spans_all() || own.is_subscribed() || queues.now.moment - own.last.moment < LINGER
                };
                let own = |own: &'a Consumer| {
                    entry(hash((own.client.connection, &own.queue)), [own.delivered, 0], Source::Consumer(own))
                };
                queues.consumers.rows.all.iter().filter(is_current).filter(is_wanted).map(own).collect()
            }
            Tab::Connections => {
                let own = |own: &'a ConnectionRow| {
                    entry(own.client.connection, [own.published + own.received, own.received], Source::Connection(own))
                };
                self.connections.rows().map(own).collect()
            }
        }
    }

    /// Gives the lines whose names hold the text of a search, and how many more there are.
    pub(in crate::report) fn lines(
        &self,
        tab: Tab,
        sources: &Sources<'_>,
        search: &str,
        bars: usize,
    ) -> (Vec<Line>, usize) {
        let mut entries = self.entries(tab, sources);
        // A deleted queue is still sampled, as it may be declared again.
        entries.retain(|entry| {
            self.history.spans_all() || !matches!(entry.row, Source::Queue(queue, _) if queue.is_deleted)
        });
        if !search.is_empty() {
            let search = search.to_lowercase();
            entries.retain(|entry| entry.row.names().iter().any(|name| name.to_lowercase().contains(&search)));
        }
        entries.sort_by_key(|entry| (Reverse(entry.counts[0] + entry.counts[1]), entry.key));
        let more = entries.len().saturating_sub(MOST_LINES);
        let lost = if tab == Tab::Queues { lost_by_queue(sources.queues.losses()) } else { LostByQueue::default() };
        (entries.iter().take(MOST_LINES).map(|entry| self.line(entry, &lost, bars)).collect(), more)
    }

    fn line(&self, Entry { key, counts, row }: &Entry<'_>, lost: &LostByQueue, bars: usize) -> Line {
        let rates = [0, 1].map(|which| self.history.rate(*key, which));
        let rate = |rate: Option<f64>| {
            number(rate, |rate| if rate < 100.0 { format!("{rate:.1}") } else { format!("{rate:.0}") })
        };
        let mut cells: Vec<Cell> = row.names().into_iter().map(words).collect();
        match row {
            Source::Queue(queue, consumers) => {
                let waits = queue.shown.as_ref().map_or(number(None, |_| String::new()), |shown| median(&shown.1));
                let lost = lost.get(&(queue.vhost.clone(), queue.name.clone())).copied().unwrap_or(0);
                let growth = number(queue.growth(lost).map(|growth| growth as f64), |growth| {
                    if growth == 0.0 { "0".into() } else { format!("{growth:+}") }
                });
                cells.extend([
                    rate(rates[0]),
                    rate(rates[1]),
                    growth,
                    waits,
                    count(queue.all.unacked),
                    consumers.map_or_else(|| Cell { text: "?".into(), number: Some(f64::MIN) }, count),
                ]);
            }
            Source::Publisher(_, flows) => {
                let mut confirms = Latencies::default();
                for flow in flows {
                    confirms.absorb(&flow.latencies);
                }
                let failed = flows.iter().map(|flow| flow.outcomes.failures()).sum();
                cells.extend([rate(rates[0]), count(counts[0]), median(&confirms), count(failed)]);
            }
            Source::Consumer(own) => {
                let refused = own.outcomes.of(Outcome::Requeued) + own.outcomes.of(Outcome::Rejected);
                cells.extend([rate(rates[0]), median(&own.settle_times), count(own.held()), count(refused)]);
            }
            Source::Connection(own) => {
                let sent = rates[0].zip(rates[1]).map(|(both, got)| both - got);
                cells.extend([rate(sent), rate(rates[1]), words(own.state())]);
            }
        }
        cells.push(words(self.history.chart(*key, 0, bars)));
        Line { key: *key, topic: row.topic(), cells }
    }
}
