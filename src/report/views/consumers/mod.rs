//! Who consumes from which queue, and how well it keeps up.

mod render;

use std::sync::Arc;

use crate::model::{
    Action, Client, Command, Event, HashMap, Kind, Limits, MILLISECOND, Message, Moment, Name, Nanos, Outcome, Record,
    Seen, Stamp,
};
use crate::outcome::{Ledger, Observer};
use crate::report::latencies::Latencies;
use crate::report::listing::Listing;
use crate::report::outcomes::Outcomes;
use crate::report::rows::{Row, RowKey, Rows};

const NOTABLE_TIME: Nanos = 10 * MILLISECOND;

pub(crate) struct Consumers {
    pub(crate) rows: Rows<Consumer>,
    /// Findings need every delivery; the view counts those that pass the filters.
    counts_all: bool,
    /// The open subscriptions are kept by connection.
    subscriptions: HashMap<u64, Vec<Subscription>>,
    /// Whoever counts all deliveries takes these after each record.
    pub(crate) changes: Vec<(Option<Name>, Change)>,
    listing: Arc<Listing>,
}

/// What has happened to a subscription.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    Begun,
    /// It is older than the capture, and has had its first delivery.
    Found,
    Ended,
}

struct Subscription {
    channel: Option<u16>,
    tag: Option<Name>,
    row: RowKey,
}

/// All consumers of one queue on one connection.
pub(crate) struct Consumer {
    pub(crate) client: Arc<Client>,
    pub(crate) queue: Option<Name>,
    /// A prefetch of 0 means no limit.
    pub(crate) prefetch: Option<u64>,
    auto_ack: bool,
    pub(crate) delivered: u64,
    /// These count the deliveries whose outcome is final.
    pub(crate) outcomes: Outcomes,
    /// These deliveries wait for their answer, since these moments.
    pub(crate) open: Ledger<Moment>,
    /// The times run from delivery to ack or refusal.
    pub(crate) settle_times: Latencies,
    /// These times leave out what a delivery spent in the client's buffer, behind earlier ones.
    pub(crate) work_times: Latencies,
    pub(crate) reads_stream: bool,
    /// The deliveries that were never settled were held for these times.
    pub(crate) hold_times: Latencies,
    /// The consumer has answered this often. One ack of many deliveries counts once.
    pub(crate) answers: u64,
    /// The consumer's earliest answer came at this moment.
    first_answer: Moment,
    last_answer: Moment,
    pub(crate) first: Stamp,
    pub(crate) last: Stamp,
    /// The start is `None` if it lay before the capture, or if the consumer only uses `basic.get`.
    began: Option<Stamp>,
    ended: Option<Stamp>,
    subscriptions: usize,
    pub(crate) only_gets: bool,
    is_selected: bool,
    /// One of its deliveries passes the filters.
    pub(crate) has_selected: bool,
}

impl Row for Consumer {
    fn records(&self) -> u64 {
        self.outcomes.total()
    }

    /// Those that are still subscribed come first, and then those that left something unacked.
    fn worth(&self) -> u64 {
        let rank = u64::from(self.subscriptions > 0) << 1 | u64::from(self.outcomes.of(Outcome::Unacked) > 0);
        rank << 62 | self.outcomes.total()
    }
}

impl Consumer {
    fn count(&mut self, stamp: Stamp, message: &Message) {
        let is_first = self.outcomes.total() == 0;
        if is_first || (stamp.moment, stamp.packet) < (self.first.moment, self.first.packet) {
            self.first = stamp;
        }
        if (stamp.moment, stamp.packet) > (self.last.moment, self.last.packet) {
            self.last = stamp;
        }
        self.is_selected = true;
        self.auto_ack = message.outcome == Outcome::AutoAcked && (self.auto_ack || is_first);
        self.reads_stream |= message.marks.from_stream;
        self.outcomes.add(message.outcome);
        let answered = message.outcome_after.map(|after| stamp.moment + after);
        self.settle(message.outcome, stamp.moment, answered.or(message.settled_at).filter(|_| !stamp.is_untimed));
    }

    fn settle(&mut self, outcome: Outcome, delivered: Moment, ended: Option<Moment>) {
        match (outcome, ended) {
            (Outcome::Unacked, Some(at)) => self.hold_times.add(at - delivered),
            (Outcome::Acked | Outcome::Requeued | Outcome::Rejected, Some(at)) => {
                self.settle_times.add(at - delivered);
                // A quick answer is no sign of slowness wherever its time went, so it is not measured twice.
                if at - delivered >= NOTABLE_TIME {
                    self.work_times.add(at - delivered.max(self.last_answer.min(at)));
                }
                self.answers += u64::from(at != self.last_answer);
                self.first_answer = self.first_answer.min(at);
                self.last_answer = at;
            }
            _ => {}
        }
    }

    pub(crate) fn held(&self) -> u64 {
        // One that has ended as pending was unacked for so long that there was no room to follow it.
        self.open.len() as u64 + self.outcomes.of(Outcome::Unacked) + self.outcomes.of(Outcome::Pending)
    }

    pub(crate) fn is_subscribed(&self) -> bool {
        self.subscriptions > 0
    }

    /// Returns the mean time from one of the consumer's answers to the next.
    pub(crate) fn pace(&self) -> Option<Nanos> {
        (self.last_answer - self.first_answer).checked_div(self.answers.checked_sub(1)? as Nanos)
    }
}

impl Consumers {
    pub(crate) fn new(limits: Limits, counts_all: bool, listing: Arc<Listing>) -> Consumers {
        Consumers {
            rows: Rows::new(limits.report_rows()),
            counts_all,
            subscriptions: HashMap::default(),
            changes: Vec::new(),
            listing,
        }
    }

    /// Forgets the consumers that were gone by this moment, unless one was slow or has left something unacked.
    pub(crate) fn drop_finished(&mut self, before: Moment) {
        let is_finished = |own: &Consumer| {
            let is_gone = own.ended.is_some_and(|ended| ended.moment < before);
            is_gone && own.held() == 0 && own.work_times.len * 2 <= own.settle_times.len
        };
        if self.rows.all.iter().any(is_finished) {
            self.rows.take_if(is_finished);
        }
    }

    pub(crate) fn is_consuming(&self, connection: u64) -> bool {
        self.subscriptions.contains_key(&connection)
    }

    fn row(&mut self, record: &Record, queue: Option<&Name>) -> (RowKey, &mut Consumer) {
        self.rows.entry((record.client.connection, queue), || Consumer {
            client: record.client.clone(),
            queue: queue.cloned(),
            prefetch: queue
                .filter(|_| record.client.joined_late)
                .and_then(|queue| self.listing.consumer(record.client.address, queue)?.prefetch),
            auto_ack: false,
            delivered: 0,
            outcomes: Outcomes::default(),
            open: Ledger::default(),
            settle_times: Latencies::default(),
            work_times: Latencies::default(),
            reads_stream: false,
            hold_times: Latencies::default(),
            answers: 0,
            first_answer: Moment::NEVER,
            last_answer: Moment::EARLIEST,
            first: record.stamp,
            last: record.stamp,
            began: None,
            ended: None,
            subscriptions: 0,
            only_gets: true,
            is_selected: false,
            has_selected: false,
        })
    }

    fn subscribe(&mut self, connection: u64, subscription: Subscription, change: Change) {
        let Some(consumer) = self.rows.get(subscription.row) else { return };
        self.changes.extend(self.counts_all.then(|| (consumer.queue.clone(), change)));
        consumer.subscriptions += 1;
        consumer.ended = None;
        consumer.only_gets = false;
        self.subscriptions.entry(connection).or_default().push(subscription);
    }

    /// Finds the row of a delivery. A consumer from before the capture is first seen by that.
    fn row_of_delivery(&mut self, record: &Record, message: &Message) -> Option<&mut Consumer> {
        let (row, consumer) = self.row(record, message.queue.as_ref());
        if consumer.only_gets && message.kind == Kind::Deliver {
            let tag = message.consumer_tag().map(Name::from);
            self.subscribe(
                record.client.connection,
                Subscription { channel: Some(message.channel), tag, row },
                Change::Found,
            );
        }
        self.rows.get(row)
    }

    fn command(&mut self, record: &Record, command: &Command) {
        let connection = record.client.connection;
        let channel = command.channel;
        match &command.action {
            Action::Consume(consume) if command.seen != Seen::RequestOnly => {
                let (row, consumer) = self.row(record, command.names.queue.as_ref());
                consumer.prefetch = consume.prefetch;
                consumer.auto_ack = consume.auto_ack;
                if consumer.began.is_none() && consumer.only_gets {
                    consumer.began = Some(record.stamp);
                }
                consumer.is_selected |= record.selected;
                self.subscribe(connection, Subscription { channel, tag: consume.tag.clone(), row }, Change::Begun);
            }
            Action::Cancel { tag, .. } => self.unsubscribe(record, |own| own.channel == channel && own.tag == *tag),
            Action::ChannelClose(_) => self.unsubscribe(record, |own| own.channel == channel),
            Action::ConnectionClose(_) => self.unsubscribe(record, |_| true),
            _ => {}
        }
    }

    fn unsubscribe(&mut self, record: &Record, ends: impl FnMut(&mut Subscription) -> bool) {
        let Some(subscriptions) = self.subscriptions.get_mut(&record.client.connection) else { return };
        for Subscription { row, .. } in subscriptions.extract_if(.., ends) {
            let Some(consumer) = self.rows.get(row) else { continue };
            self.changes.extend(self.counts_all.then(|| (consumer.queue.clone(), Change::Ended)));
            consumer.subscriptions = consumer.subscriptions.saturating_sub(1);
            consumer.ended = (consumer.subscriptions == 0).then_some(record.stamp);
        }
        if subscriptions.is_empty() {
            self.subscriptions.remove(&record.client.connection);
        }
    }
}

impl Observer for Consumers {
    fn observe(&mut self, record: &Record) {
        match &record.event {
            // Its connection may be gone by the time that its outcome is known.
            Event::Message(message)
                if message.left_early
                    && message.kind.is_delivery()
                    && (self.counts_all || record.may_be_selected()) =>
            {
                if let Some(consumer) = self.row_of_delivery(record, message) {
                    consumer.delivered += 1;
                    consumer.last = record.stamp;
                    if message.outcome == Outcome::Pending {
                        consumer.open.insert(record.id, record.stamp.moment);
                    }
                }
            }
            Event::Command(command) => self.command(record, command),
            _ => {}
        }
    }

    fn conclude(&mut self, record: &Record, message: &Message) {
        if message.kind.is_delivery()
            && (record.selected || self.counts_all)
            && let Some(consumer) = self.row_of_delivery(record, message)
        {
            consumer.has_selected |= record.selected;
            if message.left_early {
                consumer.open.take(record.id);
            } else {
                consumer.delivered += 1;
            }
            consumer.count(record.stamp, message);
        }
    }
}
