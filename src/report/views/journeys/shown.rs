//! A journey as text and as JSON.

use std::fmt::Write;

use serde_json::{Value, json};

use super::journey::{Act, Journey, Start, Step};
use crate::export::words::{Source, counted, duration, or_unknown, route};
use crate::model::{Link, Outcome, printable};
use crate::report::party::Party;

const SHOWN_BODY_CHARACTERS: usize = 110;

impl Act {
    fn result(&self) -> String {
        let after = self.after.map(|after| format!(" after {}", duration(after))).unwrap_or_default();
        let doubt = if self.is_inferred { " (inferred)" } else { "" };
        let reason = self.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        match self.outcome {
            Outcome::Unknown => "outcome unknown".into(),
            outcome if outcome.is_failure() || outcome == Outcome::Unacked => {
                format!("{}{after}{doubt} (packet {}){reason}", outcome.name().to_uppercase(), self.stamp.packet)
            }
            outcome => format!("{}{after}{doubt}", outcome.name()),
        }
    }

    fn json(&self) -> Value {
        let mut act = json!({
            "id": self.id,
            "time": self.stamp.time.rfc3339(),
            "packet": self.stamp.packet,
            "client_ip": self.client.address.ip(),
            "client_port": self.client.address.port(),
            "user": self.client.user,
            "outcome": self.outcome.known(),
            "outcome_us": self.after.map(|after| after / 1000),
        });
        if self.is_inferred {
            act["outcome_inferred"] = true.into();
        }
        if let Some(reason) = &self.reason {
            act["reason"] = json!(reason);
        }
        act
    }
}

impl Step {
    fn text(&self) -> String {
        let latency = self.latency.map_or("?".into(), |latency| format!("+{}", duration(latency.max(0))));
        let mut line = format!("  {latency:<7} ");
        self.via.iter().for_each(|role| _ = write!(line, "via {}: ", role.name()));
        self.death.iter().for_each(|(reason, queue)| _ = write!(line, "dead-lettered ({reason} in {queue}): "));
        let again = if self.is_redelivery { " again" } else { "" };
        let times = if self.times > 1 { format!(" x{}", self.times) } else { String::new() };
        let doubt = if self.is_by_order { " (tied by order)" } else { "" };
        let (queue, consumer) = (or_unknown(self.queue.as_deref()), Party::of(&self.act.client));
        format!("{line}{queue} -> {consumer}{again}{times}, {}{doubt}\n", self.act.result())
    }

    fn json(&self) -> Value {
        let mut step = self.act.json();
        step["queue"] = json!(self.queue);
        step["latency_us"] = json!(self.latency.map(|latency| latency / 1000));
        let marks = [
            ("by_order", self.is_by_order.then(|| json!(true))),
            ("redelivered", self.is_redelivery.then(|| json!(true))),
            ("times", (self.times > 1).then(|| json!(self.times))),
            ("dead_lettered", self.death.as_ref().map(|(reason, queue)| json!({"reason": reason, "queue": queue}))),
            ("via", (!self.via.is_empty()).then(|| self.via.iter().map(|role| role.name()).collect())),
        ];
        marks.into_iter().filter_map(|(key, value)| Some((key, value?))).for_each(|(key, value)| step[key] = value);
        step
    }
}

impl Journey {
    /// The queues that it is known to have reached, and that were not seen to deliver it.
    fn silent_queues(&self) -> Vec<String> {
        let Start::Publish(act, Some(routing)) = &self.start else { return Vec::new() };
        let has_left = |queue| {
            self.steps.iter().any(|step| {
                step.queue.as_ref() == Some(queue) || step.death.as_ref().is_some_and(|own| own.1 == *queue)
            })
        };
        let is_relevant = !act.outcome.is_failure() && self.unlisted_steps == 0 && !routing.presumed;
        routing.queues.iter().filter(|queue| is_relevant && !has_left(queue)).map(ToString::to_string).collect()
    }

    pub(super) fn text(&self) -> String {
        let (time, route) =
            (self.first.time.time_of_day(), route(self.exchange.as_deref(), self.routing_key.as_deref()));
        let mut text = match &self.start {
            Start::Publish(act, _) => {
                format!("{time} {} published {route}, {}\n", Party::of(&act.client), act.result())
            }
            Start::Elsewhere(Link::Missing(_)) => format!("{time} {route}, its publish is not in the capture\n"),
            Start::Elsewhere(link) => format!("{time} {route}, published earlier by {}\n", Source(link)),
        };
        if let Some(body) = self.body.as_ref().filter(|body| !body.is_empty()) {
            let body = printable(body.as_bytes());
            let more = if body.chars().count() > SHOWN_BODY_CHARACTERS { "..." } else { "" };
            let _ = writeln!(text, "  body    {body:.SHOWN_BODY_CHARACTERS$}{more}");
        }
        self.steps.iter().for_each(|step| text += &step.text());
        if self.unlisted_steps > 0 {
            let _ = writeln!(text, "  and {} more", counted(self.unlisted_steps, "delivery"));
        }
        match self.silent_queues() {
            queues if !queues.is_empty() => {
                _ = writeln!(text, "  routed to {}: no delivery tied to it", queues.join(", "))
            }
            _ if self.steps.is_empty() => text += "  no delivery tied to it\n",
            _ => {}
        }
        text
    }

    pub(in crate::report) fn json(&self) -> Value {
        let (client, publish) = match &self.start {
            Start::Publish(act, _) => (Some(&act.client), act.json()),
            Start::Elsewhere(Link::Missing(_)) => (None, Value::Null),
            Start::Elsewhere(Link::Unique(earlier) | Link::Order(earlier)) => {
                let (address, user) = (earlier.client.address, &earlier.client.user);
                (
                    None,
                    json!({"id": earlier.id, "client_ip": address.ip(), "client_port": address.port(), "user": user}),
                )
            }
            Start::Elsewhere(Link::Ambiguous(any)) => {
                (None, json!({"id": null, "client_ip": any.ip, "user": any.user, "candidates": any.ids}))
            }
        };
        let client = client.or(self.steps.first().map(|step| &step.act.client));
        let mut journey = json!({
            "event": "journey",
            "time": self.first.time.rfc3339(),
            "vhost": client.map(|client| &client.vhost),
            "exchange": self.exchange,
            "routing_key": self.exchange.as_ref().and(self.routing_key.as_ref()),
            "body_size": self.body_size,
            "publish": publish,
            "deliveries": self.steps.iter().map(Step::json).collect::<Value>(),
        });
        let extras = [
            ("address", json!(self.routing_key.as_ref().filter(|_| self.exchange.is_none()))),
            ("message_id", json!(self.message_id)),
            ("correlation_id", json!(self.correlation_id)),
            ("body", json!(self.body)),
            ("silent_queues", json!(Some(self.silent_queues()).filter(|queues| !queues.is_empty()))),
            ("unlisted_deliveries", json!(Some(self.unlisted_steps).filter(|&count| count > 0))),
        ];
        extras.into_iter().filter(|(_, value)| !value.is_null()).for_each(|(key, value)| journey[key] = value);
        journey
    }
}
