//! Rates, latency and unacked deliveries over time, in buckets that widen as the capture goes on.

use serde_json::{Value, json};

use crate::model::{Kind, MILLISECOND, Message, Moment, Nanos, Outcome, Record, Stamp};
use crate::outcome::Observer;
use crate::report::latencies::Latencies;

const MOST_BUCKETS: usize = 128;
const NARROWEST: Nanos = 500 * MILLISECOND;

pub(super) struct Timeline {
    start: Option<Stamp>,
    /// The latest message came at this moment.
    end: Moment,
    width: Nanos,
    buckets: Vec<Bucket>,
}

#[derive(Default)]
struct Bucket {
    publishes: u64,
    deliveries: u64,
    waits: Latencies,
    /// The change is the deliveries that began to be unacked, less those that ceased to be.
    unacked_change: i64,
}

impl Timeline {
    pub(super) fn new() -> Timeline {
        Timeline { start: None, end: Moment::EARLIEST, width: NARROWEST, buckets: Vec::new() }
    }

    fn place(&self, at: Moment) -> usize {
        (self.start.map_or(0, |start| at - start.moment).max(0) / self.width) as usize
    }

    fn bucket(&mut self, at: Moment) -> &mut Bucket {
        while self.place(at) >= MOST_BUCKETS {
            self.width *= 2;
            let mut narrow = std::mem::take(&mut self.buckets).into_iter();
            while let Some(mut wide) = narrow.next() {
                let second = narrow.next().unwrap_or_default();
                wide.publishes += second.publishes;
                wide.deliveries += second.deliveries;
                wide.unacked_change += second.unacked_change;
                wide.waits.absorb(&second.waits);
                self.buckets.push(wide);
            }
        }
        let place = self.place(at);
        self.buckets.resize_with(self.buckets.len().max(place + 1), Bucket::default);
        &mut self.buckets[place]
    }

    /// Counts a delivery as no longer unacked. One that is never acked goes back to its queue with the connection, or
    /// outlasts the capture.
    fn settle(&mut self, outcome: Outcome, at: Moment) {
        let at = if outcome == Outcome::Unacked { at + self.width } else { at };
        self.bucket(at).unacked_change -= 1;
    }

    pub(super) fn json(&self) -> Value {
        let shown = || self.buckets.iter().take(self.place(self.end) + 1);
        let unacked = shown().scan(0, |sum, bucket| {
            *sum += bucket.unacked_change;
            Some(*sum)
        });
        json!({
            "start": self.start.map(|start| start.time.rfc3339()),
            "step_us": self.width / 1000,
            "publishes": shown().map(|bucket| bucket.publishes).collect::<Value>(),
            "deliveries": shown().map(|bucket| bucket.deliveries).collect::<Value>(),
            "wait_p50_us": shown().map(|bucket| bucket.waits.micros(50)).collect::<Value>(),
            "wait_p99_us": shown().map(|bucket| bucket.waits.micros(99)).collect::<Value>(),
            "unacked": unacked.collect::<Value>(),
        })
    }
}

impl Observer for Timeline {
    fn observe(&mut self, record: &Record) {
        if record.may_be_selected() && record.message().is_some_and(|message| message.kind != Kind::Return) {
            self.start.get_or_insert(record.stamp);
        }
    }

    fn conclude(&mut self, record: &Record, message: &Message) {
        if !record.selected || message.kind == Kind::Return {
            return;
        }
        self.end = self.end.max(record.stamp.moment);
        let bucket = self.bucket(record.stamp.moment);
        if message.kind == Kind::Publish {
            bucket.publishes += 1;
            return;
        }
        bucket.deliveries += 1;
        if let Some(publisher) = message.link.publisher().filter(|_| !record.stamp.is_untimed) {
            bucket.waits.add(publisher.latency);
        }
        if !matches!(message.outcome, Outcome::AutoAcked | Outcome::Unknown) {
            bucket.unacked_change += 1;
            if let Some(at) = message.settled_at {
                self.settle(message.outcome, at);
            }
        }
    }
}
