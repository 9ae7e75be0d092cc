//! Each publish that no consumer got or will get, once for each queue that has lost it.

use serde_json::{Value, json};

use super::view::{Scope, View};
use crate::export::words::{counted, or_unknown, route};
use crate::export::{self, Format, Jsonl};
use crate::model::{Body, Message, Property, Record, Timestamp, printable};
use crate::outcome::Observer;
use crate::report::party::Party;
use crate::report::queues::losses::{self, Losses};
use crate::report::queues::{Fate, Loss, Lost};
use crate::report::rows::Rows;
use crate::report::sheet::Sheet;

const SHOWN_BODY_BYTES: usize = 20;
const MOST_NOTES: usize = 12;
const HEADER: [&str; 5] = ["PUBLISHED", "CAUSE", "CLIENT", "QUEUE", "MESSAGE"];
/// A longer name shifts only its own line.
const WIDEST_COLUMN: usize = 48;

pub(crate) struct LostRows {
    /// It is `None` if text is written.
    jsonl: Option<Jsonl>,
    payload_bytes: usize,
    /// These lines of text wait until their columns have been measured.
    lines: Vec<[String; 5]>,
    /// The columns only grow. They are 0 until the header has been written.
    widths: [usize; 5],
    totals: Rows<Losses>,
}

impl Observer for LostRows {}

impl Loss {
    pub(in crate::report) fn certainty(&self) -> &'static str {
        if self.is_certain { "certain" } else { "likely" }
    }

    pub(in crate::report) fn words(&self) -> String {
        format!("{}{}", self.cause.name(), if self.is_certain { "" } else { " (likely)" })
    }

    pub(in crate::report) fn evidence_json(&self) -> Value {
        json!({"text": self.evidence, "time": self.stamp.time.rfc3339(), "packet": self.stamp.packet, "by": self.by.as_ref().map(Party::json)})
    }
}

impl LostRows {
    pub(crate) fn new(output: &export::Options, capacity: usize) -> LostRows {
        let jsonl = (output.format != Format::Text).then(|| Jsonl::new(output));
        LostRows {
            jsonl,
            payload_bytes: output.payload_bytes,
            lines: Vec::new(),
            widths: [0; 5],
            totals: Rows::new(capacity),
        }
    }

    /// Names a message by its id, or else by the start of its body.
    fn label(&self, record: &Record, message: &Message) -> String {
        let properties = message.properties();
        let own = properties.text(Property::MessageId).or(properties.text(Property::CorrelationId)).map(printable);
        let start = || match message.body(self.payload_bytes.min(SHOWN_BODY_BYTES)) {
            (Body::Text(text), is_cut) if !text.is_empty() => {
                format!("{}{}", printable(text.as_bytes()), if is_cut { "..." } else { "" }).into()
            }
            _ => "".into(),
        };
        format!("#{} {}", record.id, own.unwrap_or_else(start))
    }

    fn write(&mut self, lost: &Lost, scope: &Scope<'_>, sheet: &mut Sheet) {
        let Lost { entry, queue, loss, .. } = lost;
        let Some(record) = entry.copy.as_deref().filter(|record| record.selected) else { return };
        let Some(message) = record.message().filter(|_| scope.filter.queues.admits(queue.as_deref())) else { return };
        losses::add(&mut self.totals, lost);
        if let Some(jsonl) = &mut self.jsonl {
            let mut row: Value = serde_json::from_str(&jsonl.line(record)).unwrap_or_else(|_| json!({"id": record.id}));
            row["event"] = "lost".into();
            row["queue"] = json!(queue);
            row["cause"] = loss.cause.name().into();
            row["certainty"] = loss.certainty().into();
            row["evidence"] = loss.evidence_json();
            sheet.rows.push(row);
            return;
        }
        let place = queue
            .as_ref()
            .map_or_else(|| format!("({})", route(message.exchange(), message.key_or_address())), ToString::to_string);
        let party = Party::of(&record.client).to_string();
        self.lines.push([record.stamp.time.time_of_day(), loss.words(), party, place, self.label(record, message)]);
    }

    fn lay_out(&mut self, text: &mut String) {
        if self.widths[0] == 0 && !self.lines.is_empty() {
            self.lines.insert(0, HEADER.map(String::from));
        }
        for line in &self.lines {
            for (width, cell) in self.widths.iter_mut().zip(line) {
                *width = cell.chars().count().min(WIDEST_COLUMN).max(*width);
            }
        }
        for line in self.lines.drain(..) {
            let cells: Vec<String> =
                line.iter().zip(self.widths).map(|(cell, width)| format!("{cell:<width$}")).collect();
            text.push_str(cells.join("  ").trim_end());
            text.push('\n');
        }
    }
}

fn note(Losses { loss, queue, count, certain, .. }: &Losses) -> String {
    let place = queue.as_ref().map(|queue| format!(" from {}", or_unknown(Some(queue)))).unwrap_or_default();
    let doubt = match count - certain {
        0 => String::new(),
        likely if likely == *count => " (likely)".into(),
        likely => format!(" ({likely} only likely)"),
    };
    let by = loss.by.as_ref().map(|party| format!(", {party}")).unwrap_or_default();
    let (time, packet) = (loss.stamp.time.clock(), loss.stamp.packet);
    format!(
        "{} lost{place}{doubt}. The first: {} ({time}, packet {packet}{by}).",
        counted(*count, "message"),
        loss.evidence
    )
}

impl View for LostRows {
    fn take_ready(&mut self, _: Option<Timestamp>, scope: &Scope<'_>) -> Sheet {
        let mut sheet = Sheet::default();
        for lost in &scope.queues.evicted {
            self.write(lost, scope, &mut sheet);
        }
        self.lay_out(&mut sheet.text);
        sheet
    }

    fn finish(mut self: Box<Self>, scope: &Scope<'_>) -> Sheet {
        let account = scope.queues;
        let mut sheet = self.take_ready(None, scope);
        let mut lost: Vec<Lost> = account.lost().collect();
        lost.sort_by_key(|lost| lost.id);
        for lost in &lost {
            self.write(lost, scope, &mut sheet);
        }
        self.lay_out(&mut sheet.text);
        self.totals.all.sort_by_key(|losses| std::cmp::Reverse(losses.count));
        sheet.notes = self.totals.all.iter().take(MOST_NOTES).map(note).collect();
        if self.totals.all.is_empty() {
            sheet.notes.push("Nothing in the capture shows a lost message.".into());
        }
        let (mut waiting, mut unknown) = (0, 0);
        for queue in account
            .rows
            .all
            .iter()
            .filter(|queue| queue.name.is_some() && scope.filter.queues.admits(queue.name.as_deref()))
        {
            for (_, _, fate) in
                account.fates(queue).filter(|(_, entry, _)| entry.copy.as_ref().is_some_and(|copy| copy.selected))
            {
                waiting += u64::from(matches!(fate, Fate::Waiting));
                unknown += u64::from(matches!(fate, Fate::Unknown));
            }
        }
        if waiting > 0 {
            sheet.notes.push(format!(
                "Not listed: {} that may still wait, unless purged outside AMQP; see --show queues.",
                counted(waiting, "message")
            ));
        }
        if unknown > 0 {
            sheet.notes.push(format!(
                "Not listed: {} whose end the capture does not show. A consumer elsewhere, a policy, a purge \
                 by rabbitmqctl or the management page, a gap or an identical message may account for each.",
                counted(unknown, "message")
            ));
        }
        if account.unrouted_publishes > 0 {
            let count = counted(account.unrouted_publishes, "publish");
            let advice = account.listing.advice_on_bindings();
            sheet.notes.push(format!("The queues of {count} are not all known, so more may be lost. {advice}"));
        }
        sheet
    }
}
