//! A journey as text. The lines that most journeys have are put together without `write!`, which takes twice as long.

use std::fmt::Write;

use super::journey::{Journey, MessageEvent, Start, Step};
use crate::export::ByClient;
use crate::export::words::{PublishedBy, TimesOfDay, assuming, counted, or_unknown, party, push_duration, route};
use crate::model::{Link, Outcome, Unlinked, printable_text};
use crate::report::queues::Fate;

const SHOWN_BODY_CHARACTERS: usize = 110;
/// What follows the latency of a step begins in this column.
const STEP_COLUMN: usize = 9;

/// What many journeys share is rendered once.
#[derive(Default)]
pub(in crate::report) struct Words {
    times: TimesOfDay,
    parties: ByClient<String>,
}

impl MessageEvent {
    fn push_result(&self, text: &mut String) {
        if self.outcome == Outcome::Unknown {
            return text.push_str("outcome unknown");
        }
        if self.is_still_open {
            return text.push_str("still open when the capture ends");
        }
        let is_trouble = self.outcome.is_failure() || self.outcome == Outcome::Unacked;
        if is_trouble {
            text.push_str(&self.outcome.name().to_uppercase());
        } else {
            text.push_str(self.outcome.name());
        }
        if let Some(after) = self.after {
            text.push_str(" after ");
            push_duration(after, text);
        }
        if self.is_inferred {
            text.push_str(" (inferred)");
        }
        if is_trouble {
            let _ = write!(text, " (packet {})", self.stamp.packet);
            if let Some(reason) = &self.reason {
                let _ = write!(text, ": {reason}");
            }
        }
    }
}

impl Step {
    fn push_text(&self, words: &mut Words, text: &mut String) {
        let start = text.len();
        match self.latency {
            Some(latency) => {
                text.push_str("  +");
                push_duration(latency.max(0), text);
            }
            None => text.push_str("  ?"),
        }
        text.extend(std::iter::repeat_n(' ', STEP_COLUMN.saturating_sub(text.len() - start) + 1));
        for role in &self.via {
            let _ = write!(text, "via {}: ", role.name());
        }
        if let Some((reason, queue)) = &self.death {
            let _ = write!(text, "dead-lettered ({reason} in {queue}): ");
        }
        text.push_str(&or_unknown(self.queue.as_deref()));
        text.push_str(" -> ");
        text.push_str(words.parties.get(&self.event.client, party));
        if self.is_redelivery {
            text.push_str(" again");
        }
        if self.times > 1 {
            let _ = write!(text, " x{}", self.times);
        }
        text.push_str(", ");
        self.event.push_result(text);
        if self.is_by_order {
            text.push_str(" (tied by order)");
        }
        text.push_str(&assuming(self.assumes));
        text.push('\n');
    }
}

fn fate_text(fate: &Fate) -> Option<String> {
    match fate {
        Fate::Waiting => Some("still waiting, as far as the capture shows".into()),
        Fate::Lost(loss) => Some(format!("LOST, {}: {} (packet {})", loss.words(), loss.evidence, loss.stamp.packet)),
        Fate::DeadLettered(cause) => Some(format!("likely dead-lettered ({})", cause.name())),
        Fate::Unknown => None,
    }
}

fn push_body(body: &str, text: &mut String) {
    let body = printable_text(body.into());
    let end = if body.is_ascii() {
        Some(SHOWN_BODY_CHARACTERS).filter(|&end| end < body.len())
    } else {
        body.char_indices().nth(SHOWN_BODY_CHARACTERS).map(|(end, _)| end)
    };
    text.push_str("  body    ");
    text.push_str(&body[..end.unwrap_or(body.len())]);
    text.push_str(if end.is_some() { "...\n" } else { "\n" });
}

impl Journey {
    /// Gives the time, the publisher, the route and the latest outcome.
    pub(in crate::report) fn line(&self) -> String {
        let (publisher, outcome) = match &self.start {
            Start::Publish(event, _) => (party(&event.client), Some(event.outcome)),
            Start::Elsewhere(link) => (PublishedBy(link).to_string(), None),
        };
        let is_lost = self.fates.iter().any(|(_, fate)| matches!(fate, Fate::Lost(_)));
        let outcome = self.steps.last().map(|step| step.event.outcome).or(outcome).map_or("", Outcome::name);
        let route = route(self.exchange.as_deref(), self.routing_key.as_deref());
        let id = self.message_id.as_ref().map(ToString::to_string).unwrap_or_default();
        format!(
            "{} {:<10} {publisher} {route} {id}",
            self.first.time.time_of_day(),
            if is_lost { "LOST" } else { outcome }
        )
    }

    pub(in crate::report) fn push_text(&self, words: &mut Words, text: &mut String) {
        self.push_start(words, text);
        if let Some(body) = self.body.as_ref().filter(|body| !body.is_empty()) {
            push_body(body, text);
        }
        for step in &self.steps {
            step.push_text(words, text);
        }
        self.push_ends(text);
    }

    fn push_start(&self, words: &mut Words, text: &mut String) {
        text.push_str(words.times.of(self.first.time));
        text.push(' ');
        if let Start::Publish(event, _) = &self.start {
            text.push_str(words.parties.get(&event.client, party));
            text.push_str(" published ");
        }
        text.push_str(&route(self.exchange.as_deref(), self.routing_key.as_deref()));
        text.push_str(", ");
        match &self.start {
            Start::Publish(event, _) => event.push_result(text),
            Start::Elsewhere(Link::Missing(reason)) => {
                let why = match reason {
                    Unlinked::NotCaptured => "its publish is not in the capture",
                    Unlinked::MaybeForgotten => "its publish may have been forgotten (raise --memory)",
                    Unlinked::MaybeUnread => "its publish may be in traffic that was not read",
                    Unlinked::Incomplete => "it was captured only in part, so its publish is unknown",
                };
                text.push_str(why);
            }
            Start::Elsewhere(link) => {
                let _ = write!(text, "published earlier by {}", PublishedBy(link));
            }
        }
        text.push('\n');
    }

    /// Says what became of the message where no delivery shows it.
    fn push_ends(&self, text: &mut String) {
        for (step, routing) in self.ends_by_limit() {
            let fate = match routing.known_queues() {
                Some([]) => "dropped it".into(),
                Some(queues) => {
                    format!("sent it to {}", queues.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
                }
                None => "dead-lettered or dropped it".into(),
            };
            let _ = writeln!(text, "  then the delivery limit of {} {fate}", or_unknown(step.queue.as_deref()));
        }
        if self.unlisted_steps > 0 {
            let _ = writeln!(text, "  and {} more", counted(self.unlisted_steps, "delivery"));
        }
        let mut silent = self.silent_queues();
        let mut has_fate = false;
        for (queue, fate) in &self.fates {
            let Some(words) = fate_text(fate) else { continue };
            let name = queue.as_ref().map(ToString::to_string);
            let _ = writeln!(
                text,
                "  {}{words}",
                name.as_ref().map(|name| format!("routed to {name}: ")).unwrap_or_default()
            );
            silent.retain(|own| Some(own) != name.as_ref());
            has_fate = true;
        }
        if !silent.is_empty() {
            let _ = writeln!(text, "  routed to {}: no delivery tied to it", silent.join(", "));
        } else if self.steps.is_empty() && !has_fate {
            text.push_str("  no delivery tied to it\n");
        }
    }
}
