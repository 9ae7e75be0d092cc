//! `--by`: counts, bytes and latencies by any record keys.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::view::View;
use crate::export;
use crate::export::words::size;
use crate::export::{Columns, Picked};
use crate::model::{Limits, Message, Record};
use crate::outcome::Observer;
use crate::report::latencies::Latencies;
use crate::report::rows::{Row, Rows};
use crate::report::sheet::{Sheet, table};

pub(crate) struct Groups {
    /// `event` is always a column, or a message would count once as published and once as delivered.
    columns: Columns,
    rows: Rows<Group>,
}

/// The JSON of a record's values, one a line.
#[derive(Clone, Default, Hash)]
struct Values(String);

impl Values {
    fn new<'a>(values: impl Iterator<Item = Picked<'a>>) -> Values {
        let mut lines = String::with_capacity(64);
        lines.extend(values.flat_map(|value| [value.0, "\n"]));
        Values(lines)
    }

    fn iter(&self) -> impl Iterator<Item = Picked<'_>> {
        self.0.lines().map(Picked)
    }

    fn trees(&self) -> impl Iterator<Item = Value> {
        self.iter().map(|value| serde_json::from_str(value.0).unwrap_or_default())
    }
}

#[derive(Default)]
struct Group {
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

impl Groups {
    pub(crate) fn new(mut keys: Vec<String>, output: &export::Options, limits: Limits) -> Groups {
        if keys.iter().all(|key| key != "event") {
            keys.insert(0, "event".into());
        }
        Groups { columns: Columns::new(keys, output), rows: Rows::new(limits.report_rows()) }
    }

    fn count(&mut self, record: &Record) {
        let values = Values::new(self.columns.of(record).iter().copied());
        let new = || Group { values: values.clone(), ..Group::default() };
        let (_, group) = self.rows.entry(&values, new);
        group.count += 1;
        let Some(message) = record.message() else { return };
        group.bytes = group.bytes.saturating_add(message.body_size.unwrap_or(0));
        if let Some(publisher) = message.link.publisher().filter(|_| !record.stamp.is_untimed) {
            group.waits.add(publisher.latency);
        }
        if let Some(after) = message.outcome_after {
            group.outcome_times.add(after);
        }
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
    fn finish(mut self: Box<Self>) -> Sheet {
        let groups = &mut self.rows.all;
        groups.sort_by_cached_key(|group| (Reverse(group.count), group.values.trees().collect::<Value>().to_string()));
        let cells = |group: &Group| {
            let times =
                [&group.waits, &group.outcome_times].into_iter().flat_map(|times| [times.shown(50), times.shown(99)]);
            group
                .values
                .iter()
                .map(Picked::plain)
                .chain([group.count.to_string(), size(group.bytes)])
                .chain(times)
                .collect()
        };
        let json = |group: &Group| {
            json!({
                "event": "group",
                "by": self.columns.paths.iter().zip(group.values.trees()).collect::<Value>(),
                "count": group.count,
                "bytes": group.bytes,
                "wait_p50_us": group.waits.micros(50),
                "wait_p99_us": group.waits.micros(99),
                "outcome_p50_us": group.outcome_times.micros(50),
                "outcome_p99_us": group.outcome_times.micros(99),
            })
        };
        let names: Vec<String> = self.columns.paths.iter().map(|key| key.to_uppercase()).collect();
        let measures = ["COUNT", "BYTES", "WAIT p50", "p99", "OUTCOME p50", "p99"];
        let header: Vec<&str> = names.iter().map(String::as_str).chain(measures).collect();
        Sheet {
            text: table(&header, groups.iter().map(cells)),
            rows: groups.iter().map(json).collect(),
            left_out: self.rows.left_out,
        }
    }
}
