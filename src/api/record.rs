//! One event of a capture.

use std::fmt;
use std::net::SocketAddr;
use std::time::SystemTime;

use super::properties::Properties;
use super::publisher::Publisher;
use crate::model;

/// One event. The commonest keys have methods, and [`Record::json`] has all. Names are bytes, as on the wire.
/// `None` means that the capture does not show the value, or that this kind of event has none.
#[non_exhaustive]
pub struct Record {
    pub(super) inner: model::Record,
    pub(super) json: String,
}

impl Record {
    /// The same in every run on the same captures. `outcome` records have none.
    pub fn id(&self) -> Option<u64> {
        Some(self.inner.id).filter(|&id| id > 0)
    }

    /// `publish`, `deliver`, `get`, `return`, `outcome`, or a dotted name such as `queue.bind`.
    pub fn event(&self) -> &'static str {
        self.inner.event_name()
    }

    /// When its last byte was captured, by the clock of the capturing machine.
    pub fn time(&self) -> SystemTime {
        self.inner.stamp.time.system_time()
    }

    /// The packet that completed it, counted from 1 in its file as Wireshark does.
    pub fn packet(&self) -> Option<u64> {
        Some(self.inner.stamp.packet).filter(|&packet| packet > 0)
    }

    /// The true client, also behind a proxy.
    pub fn client(&self) -> SocketAddr {
        self.inner.client.address
    }

    /// Who logged in on this connection.
    pub fn user(&self) -> Option<&[u8]> {
        self.inner.client.user.as_deref()
    }

    /// The virtual host of this connection.
    pub fn vhost(&self) -> Option<&[u8]> {
        self.inner.client.vhost.as_deref()
    }

    /// The properties and headers of a message.
    pub fn properties(&self) -> Option<Properties<'_>> {
        self.inner.message()?.known_properties().map(Properties)
    }

    /// Empty for the default exchange.
    pub fn exchange(&self) -> Option<&[u8]> {
        self.inner.message()?.exchange()
    }

    /// As published, or as the broker changed it for a dead letter.
    pub fn routing_key(&self) -> Option<&[u8]> {
        self.inner.message()?.routing_key()
    }

    /// The queue that a delivery came from.
    pub fn queue(&self) -> Option<&[u8]> {
        self.inner.message()?.queue.as_deref()
    }

    /// The start of the body, up to [`Analysis::payload_bytes`].
    pub fn body(&self) -> Option<&[u8]> {
        Some(self.inner.message()?.kept_body())
    }

    /// Such as `confirmed` or `acked`. After `pending`, an `outcome` record follows.
    pub fn outcome(&self) -> Option<&'static str> {
        match &self.inner.event {
            model::Event::Outcome(settled) => settled.outcome.known(),
            _ => self.inner.message()?.outcome.known(),
        }
    }

    /// The [`Record::id`] of the publish that a delivery or return came from, if it is known which.
    pub fn publish_id(&self) -> Option<u64> {
        Some(self.inner.message()?.link.publisher()?.id)
    }

    /// Who published a delivery or a return, and how sure that is.
    pub fn publisher(&self) -> Option<Publisher<'_>> {
        Publisher::of(&self.inner.message()?.link)
    }

    /// For an `outcome` record, the [`Record::id`] of the message whose outcome it gives.
    pub fn completes(&self) -> Option<u64> {
        match &self.inner.event {
            model::Event::Outcome(settled) => Some(settled.of),
            _ => None,
        }
    }

    /// Whether the outcome rests on numbers that were worked out after a gap or a late start.
    pub fn is_outcome_inferred(&self) -> bool {
        match &self.inner.event {
            model::Event::Outcome(settled) => settled.inferred,
            _ => self.inner.message().is_some_and(|message| message.outcome_inferred),
        }
    }

    /// The broker's words for an outcome that is a failure.
    pub fn reason(&self) -> Option<&[u8]> {
        match &self.inner.event {
            model::Event::Outcome(settled) => settled.reason.as_deref(),
            _ => self.inner.message()?.reason.as_deref(),
        }
    }

    /// The whole record, as `--format jsonl` writes it.
    pub fn json(&self) -> &str {
        &self.json
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.json)
    }
}
