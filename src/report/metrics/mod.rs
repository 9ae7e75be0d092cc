//! `--metrics`: counts of the selected messages, open findings and the tool's own losses, for Prometheus.

mod family;
mod labels;

use prometheus::{IntCounter, IntCounterVec, IntGaugeVec, Opts, Registry};

use self::family::{Family, Title};
use self::labels::label;
use super::findings::{Announcer, FindingKind};
use super::rows::hash;
use crate::model::rabbitmq::exchange_label;
use crate::model::{Health, Kind, Message, Record};
use crate::outcome::Observer;

/// These are the places of the histograms in their families.
const OUTCOME_TIME: usize = 0;
const WAIT_TIME: usize = 1;

type Count = fn(&Health) -> u64;

/// Each of these counters follows a count of the run's health.
const OWN_COUNTS: [(Title, Count); 6] = [
    (("packets_total", "Packets that were read."), |health| health.packets),
    (("dropped_packets_total", "Packets that the kernel dropped before they were read."), |health| {
        health.dropped_packets
    }),
    (("untraced_reads_total", "Reads that the proxy relayed without tracing them."), |health| health.untraced_reads),
    (("gaps_total", "Gaps in the connections to brokers."), |health| health.gaps),
    (("malformed_frames_total", "Frames that were skipped as malformed."), |health| health.malformed_frames),
    (("unread_connections_total", "Connections that are encrypted or in an unknown protocol."), |health| {
        health.unread_connections
    }),
];

pub(crate) struct Metrics {
    publishes: Family,
    deliveries: Family,
    open_findings: IntGaugeVec,
    limits: IntCounterVec,
    own: Vec<IntCounter>,
}

fn raise(counter: &IntCounter, total: u64) {
    counter.inc_by(total.saturating_sub(counter.get()));
}

impl Metrics {
    /// Gives the metrics, and the registry from which any thread can read them.
    pub(crate) fn new() -> prometheus::Result<(Metrics, Registry)> {
        let registry = Registry::new_custom(Some("amqp_pcap".into()), None)?;
        let publishes = [
            ("published_total", "Publishes."),
            ("published_bytes_total", "Bytes in the bodies of publishes."),
            ("publish_outcomes_total", "Publishes by their final outcome."),
        ];
        let deliveries = [
            ("delivered_total", "Deliveries and gets, redeliveries too."),
            ("delivered_bytes_total", "Bytes in the bodies of deliveries."),
            ("delivery_outcomes_total", "Deliveries by their final outcome."),
        ];
        let confirm = ("confirm_seconds", "Time from a publish to the broker's answer.");
        let ack = ("ack_seconds", "Time from a delivery to its ack or refusal.");
        let wait = ("wait_seconds", "Time from a publish to its first delivery from a queue.");
        let mut metrics = Metrics {
            publishes: Family::new(&registry, "exchange", publishes, &[confirm])?,
            deliveries: Family::new(&registry, "queue", deliveries, &[ack, wait])?,
            open_findings: IntGaugeVec::new(Opts::new("open_findings", "Findings that have not ended."), &["kind"])?,
            limits: IntCounterVec::new(
                Opts::new("limit_reached_total", "What was left out for lack of memory."),
                &["limit"],
            )?,
            own: Vec::new(),
        };
        for ((name, help), _) in OWN_COUNTS {
            let counter = IntCounter::new(name, help)?;
            registry.register(Box::new(counter.clone()))?;
            metrics.own.push(counter);
        }
        registry.register(Box::new(metrics.open_findings.clone()))?;
        registry.register(Box::new(metrics.limits.clone()))?;
        Ok((metrics, registry))
    }

    /// Brings up to date what is not counted record by record.
    pub(super) fn refresh(&self, health: &Health, announcer: &Announcer) {
        self.publishes.flush();
        self.deliveries.flush();
        let open = announcer.open_counts();
        for (kind, name) in FindingKind::ALL {
            self.open_findings.with_label_values(&[name]).set(open.get(&kind).copied().unwrap_or(0));
        }
        for (counter, (_, count)) in self.own.iter().zip(OWN_COUNTS) {
            raise(counter, count(health));
        }
        for (limit, &count) in &health.limits {
            raise(&self.limits.with_label_values(&[limit.name()]), count);
        }
    }

    fn find(&mut self, record: &Record, message: &Message) -> (&mut Family, usize) {
        let client = &record.client;
        let (family, name) = match message.kind {
            Kind::Publish => (&mut self.publishes, message.exchange().map(exchange_label)),
            _ => (&mut self.deliveries, message.queue.as_deref()),
        };
        let labels = || [client.vhost.as_deref(), name, client.user.as_deref()].map(label);
        let place = family.place(hash((client.naming(), name)), record.stamp.moment, labels);
        (family, place)
    }

    fn count(&mut self, record: &Record, message: &Message) {
        let (family, place) = self.find(record, message);
        let series = family.series(place);
        series.count.inc();
        series.bytes.inc_by(message.body_size.unwrap_or(0));
        if let Some(publisher) =
            message.link.publisher().filter(|_| message.kind.is_delivery() && message.redelivered != Some(true))
        {
            series.time(WAIT_TIME, publisher.latency);
        }
    }
}

impl Observer for Metrics {
    fn observe(&mut self, record: &Record) {
        if let Some(message) = record.message().filter(|message| record.selected && message.kind != Kind::Return) {
            self.count(record, message);
        }
    }

    fn conclude(&mut self, record: &Record, message: &Message) {
        if !record.selected || message.kind == Kind::Return {
            return;
        }
        if record.selection_awaits_outcome {
            self.count(record, message);
        }
        let (family, place) = self.find(record, message);
        family.count_outcome(place, message.outcome);
        if let Some(after) = message.outcome_after {
            family.series(place).time(OUTCOME_TIME, after);
        }
    }
}
