//! `--by` and `--every`: counts, bytes and latencies by any record keys, and by intervals of time.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::view::{Scope, View};
use crate::export;
use crate::export::words::{duration, size};
use crate::export::{Columns, Picked};
use crate::json::ToJson;
use crate::model::{Limits, Message, Nanos, Record, SECOND, Timestamp};
use crate::outcome::Observer;
use crate::report::latencies::Latencies;
use crate::report::rows::{Row, Rows};
use crate::report::sheet::{Sheet, sparkline, table};

/// A publish counts once for each queue under this key.
const LIST_KEY: &str = "routed_queues";
const CHART_COLUMNS: i64 = 40;
const CHARTED_GROUPS: usize = 20;
/// On a live source, an interval is written this long after its end, as records wait for their outcome.
const GRACE: Nanos = 3 * SECOND / 2;

pub(crate) struct Groups {
    /// `event` is always a column, or a message would count once as published and once as delivered.
    columns: Columns,
    every: Option<Nanos>,
    rows: Rows<Group>,
    /// The intervals before this time have been written.
    written_until: Timestamp,
}

/// The JSON of a record's values, one a line.
#[derive(Clone, Default, Hash, PartialEq, Eq, PartialOrd, Ord)]
struct Values(String);

impl Values {
    fn new<'a>(values: impl Iterator<Item = Picked<'a>>) -> Values {
        let mut lines = Vec::with_capacity(64);
        for value in values {
            value.write(&mut lines);
            lines.push(b'\n');
        }
        Values(String::from_utf8(lines).unwrap_or_default())
    }

    fn iter(&self) -> impl Iterator<Item = Picked<'_>> {
        self.0.lines().map(Picked::Json)
    }

    fn trees(&self) -> impl Iterator<Item = Value> {
        self.iter().map(Picked::tree)
    }
}

#[derive(Default)]
struct Group {
    /// This is the start of its interval.
    time: Option<Timestamp>,
    values: Values,
    count: u64,
    bytes: u64,
    waits: Latencies,
    outcome_times: Latencies,
}

impl Row for Group {
    fn records(&self) -> u64 {
        self.count
    }
}

impl Group {
    fn add(&mut self, record: &Record) {
        self.count += 1;
        let Some(message) = record.message() else { return };
        self.bytes = self.bytes.saturating_add(message.body_size.unwrap_or(0));
        if let Some(publisher) = message.link.publisher().filter(|_| !record.stamp.is_untimed) {
            self.waits.add(publisher.latency);
        }
        if let Some(after) = message.outcome_after {
            self.outcome_times.add(after);
        }
    }
}

/// Gives the keys that records are grouped by.
pub(crate) fn keys(by: &[String]) -> Vec<String> {
    let event = by.iter().all(|key| key != "event").then(|| "event".to_string());
    event.into_iter().chain(by.iter().cloned()).collect()
}

impl Groups {
    pub(crate) fn new(by: &[String], every: Option<Nanos>, output: &export::Options, limits: Limits) -> Groups {
        let columns = Columns::new(keys(by), output);
        Groups { columns, every, rows: Rows::new(limits.report_rows()), written_until: Timestamp(i64::MIN) }
    }

    fn count(&mut self, record: &Record) {
        let time = self.every.and_then(|every| Some(record.stamp.time.known()?.floor(every)));
        let list_place = self.columns.paths.iter().position(|path| path == LIST_KEY);
        let row = self.columns.of(record);
        let mut add = |values: Values| {
            let (_, group) =
                self.rows.entry((time, &values), || Group { time, values: values.clone(), ..Group::default() });
            group.add(record);
        };
        let items = list_place.map(|place| row[place].items()).unwrap_or_default();
        for &item in &items {
            add(Values::new(
                row.iter().enumerate().map(|(place, &value)| if Some(place) == list_place { item } else { value }),
            ));
        }
        if items.is_empty() {
            add(Values::new(row.iter().copied()));
        }
    }

    fn labels(&self, values: &Values) -> impl Iterator<Item = String> {
        self.columns.paths.iter().zip(values.iter()).map(|(key, value)| match (&**key, value.plain()) {
            ("exchange", label) if label.is_empty() => "amq.default".into(),
            (_, label) if label.is_empty() => "\"\"".into(),
            (_, label) => label.into(),
        })
    }

    fn json(&self, group: &Group) -> Value {
        let mut by: Value = self.columns.paths.iter().zip(group.values.trees()).collect();
        if self.every.is_some() {
            by["time"] = json!(group.time.map(Timestamp::rfc3339));
        }
        json!({
            "event": "group",
            "by": by,
            "count": group.count,
            "bytes": group.bytes,
            "wait_p50_us": group.waits.micros(50),
            "wait_p99_us": group.waits.micros(99),
            "outcome_p50_us": group.outcome_times.micros(50),
            "outcome_p99_us": group.outcome_times.micros(99),
        })
    }

    fn names(&self) -> Vec<String> {
        self.columns.paths.iter().map(|key| key.to_uppercase()).collect()
    }

    fn sheet(&self, groups: &mut [Group], width: Option<usize>) -> Sheet {
        groups.sort_by_cached_key(|group| {
            (group.time, Reverse(group.count), group.values.trees().collect::<Value>().to_string())
        });
        let cells = |group: &Group| {
            let time = self.every.map(|_| group.time.map_or("?".into(), Timestamp::clock));
            let times =
                [&group.waits, &group.outcome_times].into_iter().flat_map(|times| [times.shown(50), times.shown(99)]);
            time.into_iter()
                .chain(self.labels(&group.values))
                .chain([group.count.to_string(), size(group.bytes)])
                .chain(times)
                .collect()
        };
        let names = self.names();
        let measures = ["COUNT", "BYTES", "WAIT p50", "p99", "OUTCOME p50", "p99"];
        let header: Vec<&str> =
            self.every.map(|_| "TIME").into_iter().chain(names.iter().map(String::as_str)).chain(measures).collect();
        Sheet {
            text: table(width, &header, groups.iter().map(cells)),
            rows: groups.iter().map(|group| self.json(group)).collect(),
            ..Sheet::default()
        }
    }

    /// Draws the busiest groups over time, one under the other.
    fn chart(&self, groups: &[Group], width: Option<usize>) -> Option<String> {
        let every = self.every?;
        let times = || groups.iter().filter_map(|group| group.time);
        let (first, last) = times().min().zip(times().max()).filter(|(first, last)| first < last)?;
        let intervals = last.0.saturating_sub(first.0) / every + 1;
        let step = ((intervals - 1) / CHART_COLUMNS + 1).saturating_mul(every);
        let columns = (last.0.saturating_sub(first.0) / step + 1) as usize;
        let mut series = BTreeMap::<&Values, Vec<u64>>::new();
        for (group, time) in groups.iter().filter_map(|group| Some((group, group.time?))) {
            series.entry(&group.values).or_insert_with(|| vec![0; columns])
                [(time.0.saturating_sub(first.0) / step) as usize] += group.count;
        }
        let mut series: Vec<_> = series.into_iter().collect();
        series.sort_by_key(|(_, counts)| Reverse(counts.iter().sum::<u64>()));
        let names = self.names();
        let header: Vec<&str> = names.iter().map(String::as_str).chain(["COUNT", "OVER TIME"]).collect();
        let cells = |(values, counts): &(&Values, Vec<u64>)| {
            self.labels(values).chain([counts.iter().sum::<u64>().to_string(), sparkline(counts)]).collect()
        };
        let rest = if series.len() > CHARTED_GROUPS {
            format!(" The busiest {CHARTED_GROUPS} of {} are drawn.", series.len())
        } else {
            String::new()
        };
        let chart = table(width, &header, series.iter().take(CHARTED_GROUPS).map(cells));
        Some(format!("\n{chart}From {}, {} a bar; each line has its own scale.{rest}\n", first.clock(), duration(step)))
    }
}

impl Observer for Groups {
    fn observe(&mut self, record: &Record) {
        if record.selected && record.message().is_none() {
            self.count(record);
        }
    }

    fn conclude(&mut self, record: &Record, _: &Message) {
        if record.selected {
            self.count(record);
        }
    }
}

impl View for Groups {
    fn take_ready(&mut self, now: Option<Timestamp>, scope: &Scope<'_>) -> Sheet {
        let due = now.zip(self.every).map(|(now, every)| Timestamp(now.0 - GRACE).floor(every));
        let Some(until) = due.filter(|&until| until > self.written_until) else { return Sheet::default() };
        self.written_until = until;
        let mut ended = self.rows.take_if(|group| group.time.is_some_and(|time| time < until));
        self.sheet(&mut ended, scope.width)
    }

    fn finish(mut self: Box<Self>, scope: &Scope<'_>) -> Sheet {
        let mut groups = self.rows.take_if(|_| true);
        let mut sheet = self.sheet(&mut groups, scope.width);
        sheet.text.extend(self.chart(&groups, scope.width));
        Sheet { left_out: self.rows.left_out, ..sheet }
    }
}
