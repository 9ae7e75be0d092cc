//! A journey as JSON.

use serde_json::{Value, json};

use super::journey::{Journey, MessageEvent, Start, Step};
use crate::model::{Link, Name, Routing, Unlinked};
use crate::report::queues::Fate;

impl MessageEvent {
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
    fn unlinked(&self) -> Option<Unlinked> {
        if let Start::Elsewhere(Link::Missing(reason)) = self.start { Some(reason) } else { None }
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
