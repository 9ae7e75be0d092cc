//! The audit of one link as text and as JSON.

use std::fmt::Write;

use serde_json::{Value, json};

use super::Audit;
use super::link::{FederationLink, LinkConnection};
use super::summary::LinkSummary;
use crate::export::words::{counted, duration};
use crate::model::{Nanos, SECOND};
use crate::report::sheet::Sheet;
use crate::report::views::view::{Scope, View};

const LISTED_IN_TEXT: usize = 20;

impl FederationLink {
    /// Returns each failover with its outage, from the last sign of life on one connection to consuming on the next.
    fn failovers(&self) -> impl Iterator<Item = (&LinkConnection, &LinkConnection, Option<Nanos>)> {
        self.connections.windows(2).map(|pair| {
            (&pair[0], &pair[1], pair[1].began.measured((pair[1].began.moment - pair[0].last_active.moment).max(0)))
        })
    }

    pub(super) fn text(&self, summary: &LinkSummary) -> String {
        let mut text = format!("{} from queue {}\n", self.role.name(), self.queue);
        let _ = writeln!(text, "  {} published, {} delivered downstream", summary.published, summary.delivered);
        let outages = std::iter::once(None).chain(self.failovers().map(|(from, _, outage)| Some((from, outage))));
        for (connection, failover) in self.connections.iter().zip(outages) {
            let time = connection.began.time.time_of_day();
            let server = connection.client.server;
            if let Some((from, outage)) = failover {
                let _ = writeln!(
                    text,
                    "  {time} failover from {} to {server}, {} after its last message there",
                    from.client.server,
                    outage.map_or("an unknown time".into(), duration)
                );
            }
            let rate = connection.rate().map(|rate| format!(", {rate:.1} a second")).unwrap_or_default();
            let _ = writeln!(
                text,
                "  {time} {} on {server}: {}{rate}, lag p50 {}",
                connection.client,
                counted(connection.messages, "message"),
                connection.lag.shown(50)
            );
        }
        let lists = [
            ("lost", summary.lost.iter().collect::<Vec<_>>()),
            ("duplicated", summary.duplicated.iter().collect()),
            ("reordered", summary.reordered.iter().collect()),
            ("not seen downstream, maybe still on their way", summary.in_flight.iter().collect()),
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

    pub(super) fn json(&self, summary: &LinkSummary) -> Value {
        debug_assert!(!self.connections.is_empty(), "a link is made with its first connection");
        let connection = |connection: &LinkConnection| {
            json!({
                "time": connection.began.time.rfc3339(),
                "client_ip": connection.client.address.ip(),
                "user": connection.client.user,
                "server_ip": connection.client.server.ip(),
                "node": connection.client.node,
                "messages": connection.messages,
                "per_second": connection.rate(),
                "lag_p50_us": connection.lag.micros(50),
                "lag_p99_us": connection.lag.micros(99),
            })
        };
        let failover = |(from, to, outage): (&LinkConnection, &LinkConnection, Option<Nanos>)| {
            json!({
                "time": to.began.time.rfc3339(),
                "from": from.client.server,
                "to": to.client.server,
                "outage_us": outage.map(|outage| outage / 1000),
            })
        };
        json!({
            "event": "federation",
            "via": self.role.name(),
            "vhost": self.vhost,
            "exchange": self.exchange,
            "queue": self.queue,
            "published": summary.published,
            "delivered": summary.delivered,
            "lost": summary.lost,
            "duplicated": summary.duplicated,
            "reordered": summary.reordered,
            "in_flight": summary.in_flight,
            "unattributed": self.unattributed,
            "link_reconnects": self.connections.len() - 1,
            "failovers": self.failovers().map(failover).collect::<Value>(),
            "connections": self.connections.iter().map(connection).collect::<Value>(),
        })
    }
}

impl LinkConnection {
    fn rate(&self) -> Option<f64> {
        let span = self.last_active.measured(self.last_active.moment - self.began.moment)?;
        (span > 0).then(|| self.messages as f64 * SECOND as f64 / span as f64)
    }
}

impl View for Audit {
    fn finish(self: Box<Self>, _: &Scope<'_>) -> Sheet {
        let mut sheet = Sheet { left_out: self.forgotten + self.links.left_out, ..Sheet::default() };
        for link in self.links.all.iter().filter(|link| link.is_selected) {
            let summary = link.summarise(&self.publishes);
            sheet.text += &link.text(&summary);
            sheet.rows.push(link.json(&summary));
        }
        sheet
    }
}
