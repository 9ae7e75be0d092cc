//! A journey as text and as JSON.

use std::fmt::Write;

use serde_json::{Value, json};

use super::journey::{Journey, MessageEvent, Start, Step};
use crate::export::words::{PublishedBy, assuming, counted, duration, or_unknown, route};
use crate::model::{Link, Name, Outcome, Routing, Unlinked, printable};
use crate::report::party::Party;
use crate::report::queues::Fate;

const SHOWN_BODY_CHARACTERS: usize = 110;

impl MessageEvent {
    fn result(&self) -> String {
        let after = self.after.map(|after| format!(" after {}", duration(after))).unwrap_or_default();
        let doubt = if self.is_inferred { " (inferred)" } else { "" };
        let reason = self.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        match self.outcome {
            Outcome::Unknown => "outcome unknown".into(),
            _ if self.is_still_open => "still open when the capture ends".into(),
            outcome if outcome.is_failure() || outcome == Outcome::Unacked => {
                format!("{}{after}{doubt} (packet {}){reason}", outcome.name().to_uppercase(), self.stamp.packet)
            }
            outcome => format!("{}{after}{doubt}", outcome.name()),
        }
    }

    fn json(&self) -> Value {
        let mut event = json!({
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
            event["outcome_inferred"] = true.into();
        }
        if self.is_still_open {
            event["still_open"] = true.into();
        }
        if let Some(reason) = &self.reason {
            event["reason"] = json!(reason);
        }
        event
    }
}

impl Step {
    fn text(&self) -> String {
        let latency = self.latency.map_or("?".into(), |latency| format!("+{}", duration(latency.max(0))));
        let mut line = format!("  {latency:<7} ");
        for role in &self.via {
            let _ = write!(line, "via {}: ", role.name());
        }
        if let Some((reason, queue)) = &self.death {
            let _ = write!(line, "dead-lettered ({reason} in {queue}): ");
        }
        let again = if self.is_redelivery { " again" } else { "" };
        let times = if self.times > 1 { format!(" x{}", self.times) } else { String::new() };
        let doubt = if self.is_by_order { " (tied by order)" } else { "" };
        let queue = or_unknown(self.queue.as_deref());
        let consumer = Party::of(&self.event.client);
        format!("{line}{queue} -> {consumer}{again}{times}, {}{doubt}{}\n", self.event.result(), assuming(self.assumes))
    }

    fn json(&self) -> Value {
        let mut step = self.event.json();
        step["queue"] = json!(self.queue);
        step["latency_us"] = json!(self.latency.map(|latency| latency / 1000));
        if self.is_by_order {
            step["by_order"] = json!(true);
        }
        if !self.assumes.is_empty() {
            step["assumes"] = self.assumes.names().collect();
        }
        if self.is_redelivery {
            step["redelivered"] = json!(true);
        }
        if self.times > 1 {
            step["times"] = json!(self.times);
        }
        if let Some((reason, queue)) = &self.death {
            step["dead_lettered"] = json!({"reason": reason, "queue": queue});
        }
        if !self.via.is_empty() {
            step["via"] = self.via.iter().map(|role| role.name()).collect();
        }
        step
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

fn fate_json((queue, fate): &(Option<Name>, Fate)) -> Value {
    match fate {
        Fate::Waiting => json!({"queue": queue, "fate": "waiting"}),
        Fate::Lost(loss) => {
            json!({"queue": queue, "fate": "lost", "cause": loss.cause.name(), "certainty": loss.certainty(), "evidence": loss.evidence_json()})
        }
        Fate::DeadLettered(cause) => {
            json!({"queue": queue, "fate": "dead-lettered", "cause": cause.name(), "certainty": "likely"})
        }
        Fate::Unknown => json!({"queue": queue, "fate": null}),
    }
}

impl Journey {
    /// Returns the queues that the message is known to have reached, and that were not seen to deliver it.
    fn silent_queues(&self) -> Vec<String> {
        let Start::Publish(event, Some(routing)) = &self.start else { return Vec::new() };
        let has_left = |queue| {
            self.steps.iter().any(|step| {
                step.queue.as_ref() == Some(queue) || step.death.as_ref().is_some_and(|own| own.1 == *queue)
            })
        };
        let is_relevant = !event.outcome.is_failure() && self.unlisted_steps == 0 && !routing.presumed;
        routing.queues.iter().filter(|queue| is_relevant && !has_left(queue)).map(ToString::to_string).collect()
    }

    /// Gives the steps that the delivery limit has ended, with the way that it sent them, unless a later step shows that.
    fn ends_by_limit(&self) -> impl Iterator<Item = (&Step, &Routing)> {
        let is_given_back = |step: &&Step| {
            matches!(step.event.outcome, Outcome::Requeued | Outcome::Unacked) && !step.event.is_still_open
        };
        let has_gone_on = |step: &Step| {
            self.steps.iter().any(|other| {
                other.death.as_ref().map(|death| &death.1) == step.queue.as_ref()
                    || (other.queue == step.queue && other.event.outcome == Outcome::Acked)
            })
        };
        self.steps
            .iter()
            .filter(is_given_back)
            .filter(move |step| !has_gone_on(step))
            .filter_map(|step| Some((step, step.past_limit.as_deref()?)))
    }

    fn unlinked(&self) -> Option<Unlinked> {
        if let Start::Elsewhere(Link::Missing(reason)) = self.start { Some(reason) } else { None }
    }

    /// Gives the time, the publisher, the route and the latest outcome.
    pub(in crate::report) fn line(&self) -> String {
        let (publisher, outcome) = match &self.start {
            Start::Publish(event, _) => (Party::of(&event.client).to_string(), Some(event.outcome)),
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

    pub(in crate::report) fn text(&self) -> String {
        let time = self.first.time.time_of_day();
        let route = route(self.exchange.as_deref(), self.routing_key.as_deref());
        let mut text = match &self.start {
            Start::Publish(event, _) => {
                format!("{time} {} published {route}, {}\n", Party::of(&event.client), event.result())
            }
            Start::Elsewhere(Link::Missing(reason)) => {
                let why = match reason {
                    Unlinked::NotCaptured => "its publish is not in the capture",
                    Unlinked::MaybeForgotten => "its publish may have been forgotten (raise --memory)",
                    Unlinked::MaybeUnread => "its publish may be in traffic that was not read",
                    Unlinked::Incomplete => "it was captured only in part, so its publish is unknown",
                };
                format!("{time} {route}, {why}\n")
            }
            Start::Elsewhere(link) => format!("{time} {route}, published earlier by {}\n", PublishedBy(link)),
        };
        if let Some(body) = self.body.as_ref().filter(|body| !body.is_empty()) {
            let body = printable(body.as_bytes());
            let more = if body.chars().count() > SHOWN_BODY_CHARACTERS { "..." } else { "" };
            let _ = writeln!(text, "  body    {body:.SHOWN_BODY_CHARACTERS$}{more}");
        }
        for step in &self.steps {
            text += &step.text();
        }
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
            text += "  no delivery tied to it\n";
        }
        text
    }

    pub(in crate::report) fn json(&self) -> Value {
        let (client, publish) = match &self.start {
            Start::Publish(event, _) => (Some(&event.client), event.json()),
            Start::Elsewhere(Link::Missing(_)) => (None, Value::Null),
            Start::Elsewhere(Link::Unique(earlier) | Link::Order(earlier)) => {
                let address = earlier.client.address;
                let user = &earlier.client.user;
                (
                    None,
                    json!({"id": earlier.id, "client_ip": address.ip(), "client_port": address.port(), "user": user}),
                )
            }
            Start::Elsewhere(Link::Ambiguous(any)) => {
                let mut publish = json!({"id": null, "client_ip": any.ip, "user": any.user, "candidates": any.ids});
                for (key, holds) in [("more_candidates", any.more), ("or_uncaptured", any.or_uncaptured)] {
                    if holds {
                        publish[key] = true.into();
                    }
                }
                (None, publish)
            }
        };
        let client = client.or(self.steps.first().map(|step| &step.event.client));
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
        let by_limit =
            |(step, routing): (&Step, &Routing)| json!({"queue": step.queue, "routed_queues": routing.known_queues()});
        let limits: Vec<Value> = self.ends_by_limit().map(by_limit).collect();
        let extras = [
            ("delivery_limits", json!(Some(limits).filter(|limits| !limits.is_empty()))),
            ("unlinked", json!(self.unlinked().map(Unlinked::name))),
            ("address", json!(self.routing_key.as_ref().filter(|_| self.exchange.is_none()))),
            ("message_id", json!(self.message_id)),
            ("correlation_id", json!(self.correlation_id)),
            ("body", json!(self.body)),
            ("silent_queues", json!(Some(self.silent_queues()).filter(|queues| !queues.is_empty()))),
            ("fates", if self.fates.is_empty() { Value::Null } else { self.fates.iter().map(fate_json).collect() }),
            ("unlisted_deliveries", json!(Some(self.unlisted_steps).filter(|&count| count > 0))),
        ];
        for (key, value) in extras {
            if !value.is_null() {
                journey[key] = value;
            }
        }
        journey
    }
}
