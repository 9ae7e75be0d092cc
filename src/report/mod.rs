//! Summaries and views. Each reads the records once, in bounded memory.

mod federation;
mod flows;
mod rows;
mod trust;

use serde_json::{Value, json};

use self::flows::Flows;
pub(crate) use self::trust::Trust;
use crate::base::{Health, Limit, Limits};
use crate::record::Record;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Show {
    /// A record for each event
    #[default]
    Messages,
    /// How far to trust the capture, and the busiest flows
    Summary,
    /// Each federation link or shovel: failovers, and what was lost, duplicated or reordered
    Federation,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) show: Show,
    pub(crate) limits: Limits,
    pub(crate) is_filtered: bool,
}

/// A finished view, for people and for programs.
#[derive(Default)]
pub(crate) struct Sheet {
    pub(crate) text: String,
    pub(crate) rows: Vec<Value>,
    /// Records that it had no room for.
    left_out: u64,
}

trait View {
    fn observe(&mut self, record: &Record);
    fn finish(self: Box<Self>) -> Sheet;
}

pub(crate) struct Reports {
    options: Options,
    trust: Trust,
    flows: Flows,
    view: Option<Box<dyn View>>,
}

pub(crate) struct Conclusion {
    /// What `--show` asked for, unless that was the messages.
    pub(crate) sheet: Option<Sheet>,
    /// For standard error.
    pub(crate) closing: String,
}

impl Reports {
    pub(crate) fn new(options: Options) -> Reports {
        let view: Option<Box<dyn View>> = match options.show {
            Show::Messages | Show::Summary => None,
            Show::Federation => Some(Box::new(federation::Audit::new(options.limits))),
        };
        Reports { trust: Trust::default(), flows: Flows::new(options.limits), view, options }
    }

    pub(crate) fn observe(&mut self, record: &Record) {
        self.trust.observe(record);
        self.flows.observe(record);
        self.view.iter_mut().for_each(|view| view.observe(record));
    }

    pub(crate) fn finish(self, health: &mut Health) -> Conclusion {
        let sheet = self.view.map(|view| view.finish());
        health.reached(Limit::ReportRows, self.flows.rows.left_out + sheet.as_ref().map_or(0, |sheet| sheet.left_out));
        let sentences = self.trust.sentences(health);
        let headline = self.flows.headline(self.options.is_filtered);
        let brief: String = sentences.iter().chain(&headline).map(|line| format!("{line}\n")).collect();
        let summary = format!("{brief}{}", self.flows.text());
        match self.options.show {
            Show::Messages => Conclusion { sheet, closing: summary },
            Show::Summary => {
                let flows: Vec<Value> = self.flows.busiest().into_iter().map(|flow| flow.json()).collect();
                let row = json!({
                    "event": "summary", "packets": health.packets, "connections": health.amqp_connections,
                    "joined_late": health.joined_late, "gaps": health.gaps, "dropped_packets": health.dropped_packets,
                    "damaged": health.is_damaged(), "notes": sentences, "flows": flows,
                });
                Conclusion {
                    sheet: Some(Sheet { text: summary, rows: vec![row], left_out: 0 }),
                    closing: String::new(),
                }
            }
            _ => Conclusion { sheet, closing: brief },
        }
    }
}
