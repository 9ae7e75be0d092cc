//! `--collect-spans`: picks up the span lists that applications send to Zipkin's queue.

use serde_json::Value;
use twox_hash::XxHash3_128;

use super::rules::REDACTED;
use crate::model::{Event, Form, Health, Kind, Limits, Message, Name, Recent, Record, Withholding};

pub(super) struct SpanCollector {
    queue: Name,
    /// Spans and skipped messages are remembered by their hashes, as each passes the wire at least twice.
    seen: Recent<u128, ()>,
}

fn is_span(span: &Value) -> bool {
    let is_id = |key: &str, longest| {
        span[key]
            .as_str()
            .is_some_and(|id| (1..=longest).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    is_id("traceId", 32) && is_id("id", 16) && span.get("binaryAnnotations").is_none()
}

/// Removes redacted fields, as a collector refuses a whole list over text in place of a number or an object. Tags are
/// text anyway.
fn drop_redacted(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                drop_redacted(item);
            }
        }
        Value::Object(entries) => {
            entries.retain(|key, value| *value != REDACTED || ["name", "serviceName", "value"].contains(&&**key));
            for (key, value) in entries {
                if key != "tags" {
                    drop_redacted(value);
                }
            }
        }
        _ => {}
    }
}

impl SpanCollector {
    pub(super) fn new(queue: Name, limits: Limits) -> SpanCollector {
        SpanCollector { queue, seen: Recent::new(limits.unsettled_messages()) }
    }

    fn is_on_queue(&self, message: &Message) -> bool {
        let is_routed = message.routing.as_ref().is_some_and(|routing| routing.queues.contains(&self.queue));
        let is_addressed = message.exchange() == Some(b"") && message.routing_key() == Some(&self.queue);
        if message.kind == Kind::Publish {
            is_routed || is_addressed
        } else {
            message.queue.as_ref() == Some(&self.queue)
        }
    }

    fn is_new(&mut self, hash: u128) -> bool {
        let is_new = self.seen.get(&hash).is_none();
        self.seen.insert(hash, ());
        is_new
    }

    /// Selects a list of spans whatever the filters say. Its message makes no span of its own.
    pub(super) fn apply(&mut self, record: &mut Record, health: &mut Health) {
        let Event::Message(message) = &mut record.event else { return };
        if !self.is_on_queue(message) {
            if message.form == Form::Spans {
                message.withhold(Withholding::NoSpanList);
            }
            return;
        }
        record.selected = false;
        record.selection_awaits_outcome = false;
        if message.marks.is_own || message.form == Form::Withheld(Withholding::ByRules) {
            return;
        }
        let mut list = message.json_body();
        if let Some(list) = &mut list {
            drop_redacted(list);
        }
        let Some(list) = list.as_ref().and_then(Value::as_array).filter(|list| list.iter().all(is_span)) else {
            let is_new = message.identity.is_none_or(|identity| self.is_new(identity.fingerprint.bits()));
            if is_new {
                health.foreign_span_bodies += 1;
            }
            return;
        };
        let lines = list.iter().map(|span| format!("{span}\n"));
        let new: Vec<String> = lines.filter(|line| self.is_new(XxHash3_128::oneshot(line.as_bytes()))).collect();
        health.collected_spans += new.len() as u64;
        message.rewrite_body(Form::Spans, new.concat().as_bytes());
        record.selected = true;
    }
}
