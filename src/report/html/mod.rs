//! `--html`: one offline page. Its data is JSON, which `report.js` turns into elements as text, never as markup.

mod timeline;

use serde_json::{Value, json};

use self::timeline::Timeline;
use super::flows::Flows;
use super::queues::Queues;
use super::views::journeys::{Journey, OpenJourneys};
use crate::model::{Limits, Message, Record};
use crate::outcome::Observer;

/// Ordinary journeys get this many bytes, and those with trouble as many again, so that the page stays under 10 MB.
const JOURNEY_BYTES: usize = 3_500_000;
const MOST_FLOWS: usize = 2000;
const MOST_FINDINGS: usize = 200;

pub(super) struct Page {
    timeline: Timeline,
    open: OpenJourneys,
    kept: EmbeddedJourneys,
    has_bodies: bool,
}

#[derive(Default)]
struct EmbeddedJourneys {
    journeys: Vec<String>,
    /// Both arrays have the figure for ordinary journeys first, and then that for journeys with trouble.
    bytes: [usize; 2],
    left_out: [u64; 2],
}

/// Returns JSON that cannot end the script element that holds it.
fn embedded(value: &Value) -> String {
    value.to_string().replace('<', "\\u003c")
}

impl EmbeddedJourneys {
    fn add(&mut self, journey: &Journey) {
        let class = usize::from(journey.has_trouble());
        let room = JOURNEY_BYTES - self.bytes[class];
        if self.left_out[class] == 0 {
            let json = embedded(&journey.json());
            if json.len() <= room {
                self.bytes[class] += json.len();
                self.journeys.push(json);
                return;
            }
        }
        self.left_out[class] += 1;
    }
}

/// Shortens a list, and counts what it loses.
fn cut(list: &mut Value, len: usize) -> usize {
    list.as_array_mut().map_or(0, |items| items.drain(len.min(items.len())..).count())
}

impl Page {
    pub(super) fn new(limits: Limits, payload_bytes: usize) -> Page {
        let timeline = Timeline::new();
        let open = OpenJourneys::new(limits, payload_bytes);
        Page { timeline, open, kept: EmbeddedJourneys::default(), has_bodies: payload_bytes > 0 }
    }

    pub(super) fn make_room(&mut self, account: &Queues) {
        self.open.make_room(account, &mut |journey| self.kept.add(&journey));
    }

    pub(super) fn finish(mut self, mut data: Value, flows: &Flows, account: &Queues, command: &str) -> String {
        data["flows"] = flows.coarse();
        self.open.release(|_| true, account, &mut |journey| self.kept.add(&journey));
        data["left_out"] = json!({
            "flows": cut(&mut data["flows"], MOST_FLOWS),
            "findings": cut(&mut data["findings"], MOST_FINDINGS),
            "ordinary_journeys": self.kept.left_out[0],
            "troubled_journeys": self.kept.left_out[1],
            "bodies": !self.has_bodies,
        });
        data["command"] = command.into();
        data["version"] = env!("CARGO_PKG_VERSION").into();
        data["timeline"] = self.timeline.json();
        let script = [
            include_str!("elements.js"),
            include_str!("charts.js"),
            include_str!("flows.js"),
            include_str!("messages.js"),
            include_str!("report.js"),
        ];
        format!(
            include_str!("report.html"),
            style = include_str!("report.css"),
            summary = embedded(&data),
            journeys = self.kept.journeys.join(",\n"),
            script = script.concat(),
        )
    }
}

impl Observer for Page {
    fn observe(&mut self, record: &Record) {
        self.timeline.observe(record);
        self.open.observe(record);
    }

    fn conclude(&mut self, record: &Record, message: &Message) {
        self.timeline.conclude(record, message);
        self.open.conclude(record, message);
    }
}
