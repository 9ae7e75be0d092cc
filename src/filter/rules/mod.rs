//! Trace rules: what is traced, how much of its body, and what is blacked out. `docs/rules.md` has the format.

mod book;
mod file;
mod redaction;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) use self::book::RuleBook;
#[cfg(feature = "internals")]
pub(crate) use self::file::parse;
pub(crate) use self::redaction::REDACTED;
use self::redaction::Redaction;
use crate::model::{Event, Form, Globs, Kind, Record, Withholding};

#[derive(Debug, Default)]
pub(crate) struct Rules {
    /// The rules are sorted by rank, so the last that matches decides.
    rules: Vec<Rule>,
    pub(crate) redaction: Redaction,
}

#[derive(Debug, Default)]
struct Rule {
    /// Rules are numbered from 1 as in the file, and the settings at its top are 0.
    number: usize,
    has_matched: AtomicBool,
    user: Globs,
    queue: Globs,
    exchange: Globs,
    vhost: Globs,
    trace: Option<bool>,
    payload_bytes: Option<usize>,
}

impl Rule {
    /// Ranks a rule by what it names, so that a consumer's rule overrides its queue's.
    fn rank(&self) -> [bool; 4] {
        [&self.user, &self.queue, &self.exchange, &self.vhost].map(Globs::is_set)
    }
}

impl Rules {
    /// Gives the most that any rule keeps of a body.
    pub(crate) fn largest_payload(&self) -> usize {
        self.rules.iter().filter_map(|rule| rule.payload_bytes).max().unwrap_or(0)
    }

    /// Names the rules that have matched nothing, as a misspelt name would.
    pub(crate) fn remark(&self) -> Option<String> {
        let unused = self.rules.iter().filter(|rule| rule.number > 0 && !rule.has_matched.load(Ordering::Relaxed));
        let numbers: BTreeSet<usize> = unused.map(|rule| rule.number).collect();
        let patterns = self.redaction.unused().map(|pattern| format!("redact {pattern:?}"));
        let all: Vec<String> = numbers.iter().map(|number| format!("rule {number}")).chain(patterns).collect();
        (!all.is_empty())
            .then(|| format!("In --rules, these fitted nothing; check their spelling: {}.", all.join(", ")))
    }

    /// Cuts the body and blacks out headers. Says whether the record is to be traced.
    pub(crate) fn apply(&self, record: &mut Record) -> bool {
        let (exchange, queue) = match &record.event {
            Event::Message(message) => {
                (message.exchange(), message.queue.as_deref().filter(|_| message.kind != Kind::Publish))
            }
            Event::Command(command) => (command.names.exchange.as_deref(), command.names.queue.as_deref()),
            _ => (None, None),
        };
        let client = &record.client;
        let mut trace = None;
        let mut payload_bytes = None;
        for rule in &self.rules {
            let is_party = rule.user.admits(client.user.as_deref()) && rule.vhost.admits(client.vhost.as_deref());
            if is_party && rule.queue.admits(queue) && rule.exchange.admits_exchange(exchange) {
                rule.has_matched.store(true, Ordering::Relaxed);
                trace = rule.trace.or(trace);
                payload_bytes = rule.payload_bytes.or(payload_bytes);
            }
        }
        let trace = trace.unwrap_or(true);
        if let Event::Message(message) = &mut record.event {
            self.redaction.headers(message);
            match (message.form, payload_bytes.unwrap_or(0)) {
                _ if !trace => message.withhold(Withholding::ByRules),
                (Form::Schema, 1..) | (Form::Withheld(_) | Form::Spans, _) => {}
                (_, 0) => message.withhold(Withholding::ByRules),
                (_, len) => message.cut_body(len),
            }
        }
        trace
    }
}
