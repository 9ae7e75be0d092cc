//! `--by`: counts, bytes and latencies by any record keys.

use std::cmp::Reverse;

use serde_json::{Value, json};

use crate::export;
use crate::export::words::size;
use crate::export::{Columns, Picked};
use crate::model::{Event, Limits, Nanos, Newest, Record};
use crate::report::latencies::Latencies;
use crate::report::rows::Rows;
use crate::report::sheet::table;
use crate::report::{Sheet, View};

pub(crate) struct Groups {
    /// `event` is among them, or a message would count once as published and once as delivered.
    columns: Columns,
    rows: Rows<Group>,
    /// Records whose outcome may still come.
    waiting: Newest<Member>,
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

struct Member {
    values: Values,
    bytes: u64,
    wait: Option<Nanos>,
    outcome_after: Option<Nanos>,
}

#[derive(Default)]
struct Group {
    values: Values,
    count: u64,
    bytes: u64,
    waits: Latencies,
    outcome_times: Latencies,
}

impl Groups {
    pub(crate) fn new(mut keys: Vec<String>, output: &export::Options, limits: Limits) -> Groups {
        if keys.iter().all(|key| key != "event") {
            keys.insert(0, "event".into());
        }
        let (rows, waiting) = (Rows::new(limits.report_rows()), Newest::new(limits.followed_messages()));
        Groups { columns: Columns::new(keys, output), rows, waiting }
    }

    fn count(&mut self, member: Member) {
        let new = || Group { values: member.values.clone(), ..Group::default() };
        let Some((_, group)) = self.rows.entry(&member.values, new) else { return };
        (group.count, group.bytes) = (group.count + 1, group.bytes.saturating_add(member.bytes));
        member.wait.into_iter().for_each(|wait| group.waits.add(wait));
        member.outcome_after.into_iter().for_each(|after| group.outcome_times.add(after));
    }
}

impl View for Groups {
    fn observe(&mut self, record: &Record) {
        if let Event::Outcome(settled) = &record.event {
            let Some(member) = self.waiting.remove(settled.of) else { return };
            let outcome = json!(settled.outcome.known()).to_string();
            let values = self.columns.paths.iter().zip(member.values.iter());
            let values =
                Values::new(values.map(|(key, value)| if key == "outcome" { Picked(&outcome) } else { value }));
            return self.count(Member { values, outcome_after: settled.after, ..member });
        }
        if !record.selected {
            return;
        }
        let message = record.message();
        let member = Member {
            values: Values::new(self.columns.of(record).iter().copied()),
            bytes: message.and_then(|message| message.body_size).unwrap_or(0),
            wait: message.and_then(|message| Some(message.link.publisher()?.latency)),
            outcome_after: message.and_then(|message| message.outcome_after),
        };
        if !message.is_some_and(|message| message.awaits_outcome()) {
            return self.count(member);
        }
        if let Some((_, oldest)) = self.waiting.insert(record.id, member) {
            self.count(oldest);
        }
    }

    fn finish(mut self: Box<Self>) -> Sheet {
        self.waiting.take_all().for_each(|member| self.count(member));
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
