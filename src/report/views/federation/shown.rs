//! The audit of one link as text and as JSON.

use std::fmt::Write;

use serde_json::{Value, json};

use super::carrier::{Carrier, Spell};
use super::verdict::Verdict;
use crate::export::words::{counted, duration};
use crate::model::{Nanos, SECOND};

const LISTED_IN_TEXT: usize = 20;

impl Carrier {
    /// From the last sign of life on one connection to consuming on the next.
    fn failovers(&self) -> impl Iterator<Item = (&Spell, &Spell, Nanos)> {
        self.spells
            .windows(2)
            .map(|pair| (&pair[0], &pair[1], (pair[1].began.moment - pair[0].last_active.moment).max(0)))
    }

    pub(super) fn text(&self, verdict: &Verdict) -> String {
        let mut text = format!("{} from queue {}\n", self.role.name(), self.queue);
        let _ = writeln!(text, "  {} published, {} delivered downstream", verdict.published, verdict.delivered);
        let outages = std::iter::once(None).chain(self.failovers().map(|(from, _, outage)| Some((from, outage))));
        for (spell, failover) in self.spells.iter().zip(outages) {
            let (time, server) = (spell.began.time.time_of_day(), spell.client.server);
            if let Some((from, outage)) = failover {
                let _ = writeln!(
                    text,
                    "  {time} failover from {} to {server}, {} after its last message there",
                    from.client.server,
                    duration(outage)
                );
            }
            let rate = spell.rate().map(|rate| format!(", {rate:.1} a second")).unwrap_or_default();
            let _ = writeln!(
                text,
                "  {time} {} on {server}: {}{rate}, lag p50 {}",
                spell.client,
                counted(spell.messages, "message"),
                spell.lag.shown(50)
            );
        }
        let lists = [
            ("lost", verdict.lost.iter().collect::<Vec<_>>()),
            ("duplicated", verdict.duplicated.iter().collect()),
            ("reordered", verdict.reordered.iter().collect()),
            ("not seen downstream, maybe still on their way", verdict.in_flight.iter().collect()),
        ];
        for (what, ids) in lists.into_iter().filter(|(_, ids)| !ids.is_empty()) {
            let listed: Vec<String> = ids.iter().take(LISTED_IN_TEXT).map(|id| format!("#{id}")).collect();
            let _ = writeln!(
                text,
                "  {} {what}: {}{}",
                ids.len(),
                listed.join(" "),
                if ids.len() > LISTED_IN_TEXT { " ..." } else { "" }
            );
        }
        if self.unattributed > 0 {
            let _ = writeln!(
                text,
                "  {} not tied to one publish, so none is called lost",
                counted(self.unattributed, "message")
            );
        }
        text
    }

    pub(super) fn json(&self, verdict: &Verdict) -> Value {
        let spell = |spell: &Spell| {
            json!({
                "time": spell.began.time.rfc3339(), "client_ip": spell.client.address.ip(), "user": spell.client.user,
                "server_ip": spell.client.server.ip(), "node": spell.client.node, "messages": spell.messages,
                "per_second": spell.rate(), "lag_p50_us": spell.lag.micros(50), "lag_p99_us": spell.lag.micros(99),
            })
        };
        let failover = |(from, to, outage): (&Spell, &Spell, Nanos)| json!({"time": to.began.time.rfc3339(), "from": from.client.server, "to": to.client.server, "outage_us": outage / 1000});
        json!({
            "event": "federation", "via": self.role.name(), "vhost": self.vhost, "exchange": self.exchange, "queue": self.queue,
            "published": verdict.published, "delivered": verdict.delivered, "lost": verdict.lost, "duplicated": verdict.duplicated,
            "reordered": verdict.reordered, "in_flight": verdict.in_flight, "unattributed": self.unattributed,
            "link_reconnects": self.spells.len() - 1, "failovers": self.failovers().map(failover).collect::<Value>(),
            "connections": self.spells.iter().map(spell).collect::<Value>(),
        })
    }
}

impl Spell {
    fn rate(&self) -> Option<f64> {
        let span = self.last_active.moment - self.began.moment;
        (span > 0).then(|| self.messages as f64 * SECOND as f64 / span as f64)
    }
}
