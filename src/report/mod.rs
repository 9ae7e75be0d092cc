//! Summaries, views and findings. Each reads the records once, in bounded memory.

mod board;
mod columns;
mod findings;
mod flows;
mod html;
mod inventory;
mod latencies;
mod listing;
mod metrics;
mod options;
mod outages;
mod outcomes;
mod party;
mod queues;
mod rows;
mod sheet;
mod trust;
pub(crate) mod unmatched;
mod views;
mod watching;

use serde_json::{Value, json};

use self::board::Board;
pub(crate) use self::board::{Line, Tab};
use self::findings::Announcer;
pub(crate) use self::findings::{Announcement, Detectors, Finding};
use self::flows::Flows;
use self::inventory::Inventory;
pub(crate) use self::listing::Listing;
pub(crate) use self::metrics::Metrics;
pub(crate) use self::options::{Options, Show};
pub(crate) use self::queues::{Detail, Lost, Queues};
pub(crate) use self::sheet::Sheet;
pub(crate) use self::trust::Trust;
use self::views::journeys::{Journeys, OpenJourneys};
use self::views::{Scope, View};
use crate::export::Format;
use crate::model::{Health, Limit, Message, Record, Timestamp};
use crate::outcome::{Observer, Revisions};

/// The summary lists only this many findings, as it has to fit one screen.
const SUMMARISED_FINDINGS: usize = 7;

pub(crate) struct Reports {
    options: Options,
    revisions: Revisions,
    observers: Observers,
    left_out: u64,
    has_rows: bool,
    announcer: Announcer,
    health_so_far: Health,
    has_ended: bool,
}

struct Observers {
    trust: Trust,
    flows: Flows,
    detectors: Detectors,
    /// The inventory is kept only until something passes the filters.
    inventory: Option<Inventory>,
    view: Option<Box<dyn View>>,
    page: Option<html::Page>,
    metrics: Option<Metrics>,
    board: Option<Board>,
}

impl Observer for Observers {
    fn observe(&mut self, record: &Record) {
        self.trust.observe(record);
        self.detectors.observe(record);
        if let Some(view) = &mut self.view {
            view.observe(record);
            view.make_room(&self.detectors.queues);
        }
        if let Some(page) = &mut self.page {
            page.observe(record);
            page.make_room(&self.detectors.queues);
        }
        if let Some(metrics) = &mut self.metrics {
            metrics.observe(record);
        }
        if let Some(board) = &mut self.board {
            board.observe(record, &self.detectors.queues);
        }
    }

    fn conclude(&mut self, record: &Record, message: &Message) {
        self.flows.conclude(record, message);
        self.detectors.conclude(record, message);
        if let Some(inventory) = &mut self.inventory {
            inventory.add(record, message);
            if record.selected {
                self.inventory = None;
            }
        }
        if let Some(view) = &mut self.view {
            view.conclude(record, message);
        }
        if let Some(page) = &mut self.page {
            page.conclude(record, message);
        }
        if let Some(metrics) = &mut self.metrics {
            metrics.conclude(record, message);
        }
        if let Some(board) = &mut self.board {
            board.conclude(record, message);
        }
    }
}

pub(crate) struct Conclusion {
    /// The sheet has the rest of what `--show` asked for.
    pub(crate) sheet: Sheet,
    /// The closing text goes to standard error.
    pub(crate) closing: String,
    pub(crate) html: Option<String>,
    pub(crate) has_findings: bool,
}

fn view(options: &Options) -> Option<Box<dyn View>> {
    let Options { show, by, every, limits, output, listing, .. } = options;
    Some(match show {
        _ if options.is_grouped() => Box::new(views::groups::Groups::new(by, *every, output, *limits)),
        Show::Messages | Show::Summary | Show::Findings | Show::Board => return None,
        Show::Queues => Box::new(views::queues::QueueRows),
        Show::Lost => Box::new(views::lost::LostRows::new(output, limits.report_rows())),
        Show::Journeys => {
            Box::new(Journeys::new(OpenJourneys::new(*limits, output.payload_bytes), output.format != Format::Text))
        }
        Show::Consumers => Box::new(views::consumers::Consumers::new(*limits, false, listing.clone())),
        Show::Connections => Box::new(views::connections::ConnectionRows::new(*limits)),
        Show::Rpc => Box::new(views::rpc::Calls::new(*limits)),
        Show::Federation => Box::new(views::federation::Audit::new(*limits)),
    })
}

fn summarised(findings: &[Finding]) -> String {
    // Where not all fit, each kind is named before any has a second line.
    let is_repeat = |place: usize| place > 0 && findings[place - 1].kind == findings[place].kind;
    let mut places: Vec<usize> = (0..findings.len()).collect();
    places.sort_by_key(|&place| is_repeat(place));
    places.truncate(SUMMARISED_FINDINGS);
    places.sort_unstable();
    let listed: String = places.into_iter().map(|place| findings[place].headline()).collect();
    match findings.len() {
        0 => String::new(),
        1..=SUMMARISED_FINDINGS => format!("\n{listed}--show findings gives the evidence and the fix.\n"),
        count => format!("\n{listed}--show findings gives all {count}, with the evidence and the fix.\n"),
    }
}

impl Reports {
    pub(crate) fn new(options: Options) -> Reports {
        let detail = match options.show {
            _ if options.html.is_some() => Detail::All,
            Show::Queues | Show::Board => Detail::Shown,
            Show::Lost => Detail::Copies,
            _ => Detail::None,
        };
        let observers = Observers {
            trust: Trust::new(options.has_lists),
            flows: Flows::new(options.limits),
            detectors: Detectors::new(options.limits, detail, options.listing.clone()),
            inventory: options.filter.is_narrow().then(Inventory::new),
            metrics: None,
            board: (options.show == Show::Board)
                .then(|| Board::new(options.limits, options.output.payload_bytes, options.is_live)),
            view: view(&options),
            page: options.html.map(|payload_bytes| html::Page::new(&options, payload_bytes)),
        };
        // Only groups, lost messages, and journeys that the filter picks by their outcome, read a body after its record has passed.
        let keeps_bodies = options.is_grouped() || detail.keeps_copies() || !options.filter.outcomes.is_empty();
        let revisions = Revisions::new(options.limits, options.filter.outcomes.clone(), keeps_bodies);
        Reports {
            options,
            revisions,
            observers,
            left_out: 0,
            has_rows: false,
            announcer: Announcer::default(),
            health_so_far: Health::default(),
            has_ended: false,
        }
    }

    pub(crate) fn add_metrics(&mut self, metrics: Metrics) {
        self.observers.metrics = Some(metrics);
    }

    pub(crate) fn observe(&mut self, record: &Record) {
        // A live source is sampled by the clock, and a file by its records.
        if !self.options.is_live && self.observers.board.as_ref().is_some_and(|board| board.is_due(record.stamp.moment))
        {
            self.revisions.conclude_sent(record.stamp.moment, &mut self.observers);
            self.observers.sample(record.stamp.moment, &self.options.filter);
        }
        self.revisions.pass(record, &mut self.observers);
    }

    /// Takes the rows of the view that can be written already. A live source gives the time.
    pub(crate) fn take_ready(&mut self, now: Option<Timestamp>) -> Sheet {
        let Observers { view, detectors, page, .. } = &mut self.observers;
        let scope = Scope { queues: &detectors.queues, filter: &self.options.filter, width: self.options.output.width };
        let sheet = view.as_mut().map(|view| view.take_ready(now, &scope)).unwrap_or_default();
        if let Some(page) = page {
            page.take_evicted(&scope);
        }
        detectors.queues.evicted.clear();
        self.left_out += sheet.left_out;
        self.has_rows |= !sheet.text.is_empty() || !sheet.rows.is_empty();
        sheet
    }

    pub(crate) fn finish(mut self, health: &mut Health) -> Conclusion {
        self.revisions.finish(&mut self.observers);
        let Observers { trust, mut flows, detectors, inventory, view, page, .. } = self.observers;
        flows.catch_up();
        let Options { show, filter, command, output, .. } = &self.options;
        let scope = Scope { queues: &detectors.queues, filter, width: output.width };
        let mut sheet = view.map(|view| view.finish(&scope)).unwrap_or_default();
        let findings = detectors.poll(filter, health);
        health.reached(Limit::LateOutcomes, self.revisions.missed);
        health.reached(Limit::ReportRows, flows.rows.left_out + detectors.left_out() + self.left_out + sheet.left_out);

        let mut notes = trust.sentences(health);
        notes.extend(flows.assumed());
        let period = detectors
            .queues
            .began
            .and_then(|began| began.time.known())
            .map(|began| Timestamp::period(began, detectors.queues.now.time));
        // In these views, `-q` picks rows and no records.
        let picks_rows = matches!(show, Show::Queues | Show::Lost) && filter.picks_only_queues();
        let headline = flows.headline(filter.is_narrow() && !picks_rows);
        let period = period.filter(|_| matches!(show, Show::Summary));
        let mut brief: String = period.iter().chain(&notes).chain(&headline).map(|line| format!("{line}\n")).collect();
        if let Some(inventory) = inventory {
            brief += &inventory.text();
        }
        // Someone who searches for a message did not ask about the rest.
        let noted = if filter.picks_messages() { String::new() } else { summarised(&findings) };
        let width = if *show == Show::Summary { output.width } else { self.options.closing_width };
        let summary = format!("{brief}{noted}{}", flows.text(width));
        brief.extend(sheet.notes.iter().map(|note| format!("{note}\n")));
        let finding_rows = || findings.iter().map(|finding| finding.json(command)).collect::<Vec<_>>();
        let overview = || {
            json!({
                "event": "summary",
                "packets": health.packets,
                "connections": health.amqp_connections,
                "joined_late": health.joined_late,
                "publishes": flows.matched[0],
                "deliveries": flows.matched[1],
                "linked": flows.linked,
                "assuming": flows.assuming,
                "gaps": health.gaps,
                "dropped_packets": health.dropped_packets,
                "damaged": health.is_damaged(),
                "notes": notes,
                "headline": headline,
                "findings": finding_rows(),
                "flows": flows.busiest().into_iter().map(|flow| flow.json()).collect::<Value>(),
            })
        };
        let html = page.map(|page| page.finish(overview(), &findings, &scope, &self.options, health));
        let closing = match show {
            Show::Messages | Show::Board if !self.options.is_grouped() => summary,
            Show::Summary => {
                sheet.text = summary;
                match output.format {
                    Format::Text => {}
                    Format::Csv => sheet.rows = flows.busiest().into_iter().map(|flow| flow.json()).collect(),
                    _ => sheet.rows.push(overview()),
                }
                if output.format == Format::Csv { brief } else { String::new() }
            }
            Show::Findings => {
                sheet.text = findings.iter().map(|finding| finding.text(command)).collect::<Vec<_>>().join("\n");
                sheet.rows = finding_rows();
                if self.options.is_live && !findings.is_empty() {
                    sheet.text.insert_str(0, "All findings of the run:\n\n");
                    for row in &mut sheet.rows {
                        row["state"] = "final".into();
                    }
                }
                brief + if findings.is_empty() { "No findings.\n" } else { "" } + &detectors.unchecked(health)
            }
            _ if self.has_rows || *show == Show::Lost || !sheet.rows.is_empty() || !sheet.text.is_empty() => brief,
            _ if filter.is_narrow() => brief + "Nothing in this view matches the filters.\n",
            Show::Federation => {
                brief + "No federation link or shovel consumes in this capture. Capture on the upstream nodes.\n"
            }
            Show::Rpc => brief + "No message has a reply_to, so there are no calls to show.\n",
            _ => brief + "Nothing to show in this view.\n",
        };
        Conclusion { sheet, closing, html, has_findings: !findings.is_empty() }
    }
}
