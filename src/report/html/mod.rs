//! `--html`: one offline page. Its data is JSON, which the scripts turn into elements as text, never as markup.
//!
//! The page holds exact counts of all messages, a sample of the messages themselves, and the rows of the views.

mod counts;
mod embedding;
mod sample;
mod way;

use serde_json::{Value, json};

use self::counts::Counts;
use self::embedding::embedded;
use self::sample::Sample;
use super::findings::Finding;
use super::options::Options;
use super::queues::{Lost, Queues};
use super::views::consumers::Consumers;
use super::views::federation::Audit;
use super::views::journeys::{Cast, Journey, OpenJourneys};
use super::views::queues::QueueRows;
use super::views::{Scope, View};
use crate::filter::{Filter, Subject};
use crate::model::{Form, Health, Kind, Message, Record, local_time};
use crate::outcome::Observer;

/// The counts, the four lists and the scripts leave the messages at least 2.5 MB of these.
const PAGE_BYTES: usize = 9_500_000;
const COUNT_BYTES: usize = 4_500_000;
const LIST_BYTES: usize = 500_000;
const MESSAGE_BYTES: usize = 6_000_000;
const MOST_BODY_BYTES: usize = 64 << 10;

const SCRIPTS: [&str; 11] = [
    include_str!("elements.js"),
    include_str!("data.js"),
    include_str!("selection.js"),
    include_str!("commands.js"),
    include_str!("findings.js"),
    include_str!("charts.js"),
    include_str!("flows.js"),
    include_str!("journey.js"),
    include_str!("messages.js"),
    include_str!("views.js"),
    include_str!("report.js"),
];

pub(super) struct Page {
    counts: Counts,
    open: OpenJourneys,
    sample: Sample,
    consumers: Box<Consumers>,
    federation: Box<Audit>,
    payload_bytes: usize,
}

/// Shortens a list to its room, and counts what it loses.
fn cut(list: &mut Value) -> usize {
    let Some(items) = list.as_array_mut() else { return 0 };
    let mut bytes = 0;
    let fitting = items.iter().take_while(|item| {
        bytes += embedded(item).len();
        bytes <= LIST_BYTES
    });
    let len = fitting.count();
    items.drain(len..).count()
}

fn keep(sample: &mut Sample, journey: &Journey) {
    sample.add(journey.id(), journey.cast(), || embedded(&journey.page_json()));
}

/// `--queue` passes no publish, but what that queue has lost belongs to its page.
fn is_wanted(Lost { entry, queue, .. }: &Lost, filter: &Filter) -> bool {
    let message = entry.copy.as_ref().and_then(|record| record.message());
    let subject = Subject {
        user: entry.client.user.as_deref(),
        ip: entry.client.address.ip(),
        vhost: entry.client.vhost.as_deref(),
        queue: queue.as_deref(),
        exchange: message.and_then(Message::exchange),
        routing_key: message.and_then(Message::routing_key),
        period: [entry.stamp.time; 2],
    };
    let is_selected = entry.copy.as_ref().is_some_and(|record| record.selected);
    filter.admits_subject(&subject) && (is_selected || !filter.picks_messages())
}

fn is_accused(cast: &Cast, findings: &[Finding]) -> bool {
    findings.iter().map(Finding::subject).any(|subject| match subject.queue {
        Some(queue) => cast.queues.iter().any(|own| **own == *queue),
        None => cast.parties.iter().any(|party| party.ip == subject.ip && party.user.as_deref() == subject.user),
    })
}

/// The page only counts the messages that the audit lists by their ids.
fn counted_link(mut link: Value) -> Value {
    for key in ["lost", "duplicated", "reordered", "in_flight"] {
        link[key] = link[key].as_array().map_or(0, Vec::len).into();
    }
    link
}

impl Page {
    pub(super) fn new(options: &Options, payload_bytes: usize) -> Page {
        let payload_bytes = payload_bytes.min(MOST_BODY_BYTES);
        Page {
            counts: Counts::new(),
            open: OpenJourneys::new(options.limits, payload_bytes),
            sample: Sample::default(),
            consumers: Box::new(Consumers::new(options.limits, false, options.listing.clone())),
            federation: Box::new(Audit::new(options.limits)),
            payload_bytes,
        }
    }

    pub(super) fn make_room(&mut self, account: &Queues) {
        self.open.make_room(account, &mut |journey| keep(&mut self.sample, &journey));
    }

    /// Must be called before the account of queues forgets them.
    pub(super) fn take_evicted(&mut self, scope: &Scope<'_>) {
        for lost in &scope.queues.evicted {
            self.add_loss(lost, scope.filter);
        }
    }

    /// A loss may show long after its journey was let go, so it is listed by itself, and the page joins the two.
    fn add_loss(&mut self, lost: &Lost, filter: &Filter) {
        if is_wanted(lost, filter) {
            self.counts.add_loss(lost);
            if let Some(journey) = Journey::of_loss(lost, self.payload_bytes) {
                self.sample.add(lost.id, journey.cast(), || {
                    let mut json = journey.page_json();
                    json["only_loss"] = true.into();
                    embedded(&json)
                });
            }
        }
    }

    /// Writes the page. `data` is the summary.
    pub(super) fn finish(
        mut self,
        mut data: Value,
        findings: &[Finding],
        scope: &Scope<'_>,
        options: &Options,
        health: &Health,
    ) -> String {
        self.open.release(|_| true, scope.queues, &mut |journey| keep(&mut self.sample, &journey));
        self.take_evicted(scope);
        for lost in scope.queues.lost() {
            self.add_loss(&lost, scope.filter);
        }
        for time in health.period.into_iter().flatten() {
            self.counts.cover(time);
        }

        self.counts.smooth();

        let queues = Box::new(QueueRows).finish(scope);
        data["flows"].take();
        data["queues"] = queues.rows.into();
        data["queue_notes"] = queues.notes.into();
        data["consumers"] = self.consumers.finish(scope).rows.into();
        data["federation"] = self.federation.finish(scope).rows.into_iter().map(counted_link).collect();
        data["left_out"] = ["findings", "queues", "consumers", "federation"]
            .into_iter()
            .map(|list| (list, cut(&mut data[list])))
            .collect();
        let period = self.counts.period;
        data["period_us"] = json!(period.map(|period| period.map(|time| time.0.div_euclid(1000))));
        data["step_us"] = (self.counts.width / 1000).into();
        data["offset_s"] = period.map_or(0, |[first, _]| local_time::zone().to_offset(first.civil()).seconds()).into();
        data["command"] = options.command.as_str().into();
        data["flags"] = json!(options.shaping_flags);
        data["filtered"] = scope.filter.is_narrow().into();
        data["payload_bytes"] = self.payload_bytes.into();
        data["version"] = env!("CARGO_PKG_VERSION").into();

        let (counts, script) = (self.counts.embedded(COUNT_BYTES), SCRIPTS.concat());
        let room = PAGE_BYTES.saturating_sub(counts.len() + script.len() + embedded(&data).len());
        let listed = &findings[..data["findings"].as_array().map_or(0, Vec::len)];
        let journeys = self.sample.finish(room.min(MESSAGE_BYTES), |cast| is_accused(cast, listed));
        data["left_out"]["messages"] = self.sample.left_out.into();
        format!(
            include_str!("report.html"),
            style = include_str!("report.css"),
            summary = embedded(&data),
            counts = counts,
            journeys = journeys,
            script = script,
        )
    }
}

impl Observer for Page {
    fn observe(&mut self, record: &Record) {
        self.counts.cover(record.stamp.time);
        self.open.observe(record);
        self.consumers.observe(record);
        self.federation.observe(record);
    }

    fn conclude(&mut self, record: &Record, message: &Message) {
        if record.selected && message.kind != Kind::Return && message.form != Form::Spans {
            self.counts.add_message(record, message);
        }
        self.open.conclude(record, message);
        self.consumers.conclude(record, message);
        self.federation.conclude(record, message);
    }
}
