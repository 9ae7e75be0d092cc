//! What is wrong in a capture.

use std::fmt;
use std::net::IpAddr;
use std::time::SystemTime;

use crate::report;

/// A fault of a client or the broker, with its evidence. `docs/findings.md` lists the kinds.
#[non_exhaustive]
pub struct Finding(pub(super) report::Finding);

impl Finding {
    /// A name such as `unroutable`. Later releases may add kinds.
    pub fn kind(&self) -> &'static str {
        self.0.kind.name()
    }

    /// Whether the capture proves it. Otherwise it is only likely.
    pub fn is_certain(&self) -> bool {
        self.0.is_certain
    }

    /// What happened, in sentences.
    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// What to do about it.
    pub fn advice(&self) -> &str {
        self.0.advice
    }

    /// The address of the client that it is about.
    pub fn client_ip(&self) -> Option<IpAddr> {
        Some(self.0.subject().ip)
    }

    /// The user of that client.
    pub fn user(&self) -> Option<&[u8]> {
        self.0.subject().user
    }

    /// The virtual host that it happened in.
    pub fn vhost(&self) -> Option<&[u8]> {
        self.0.subject().vhost
    }

    /// The queue that it is about.
    pub fn queue(&self) -> Option<&[u8]> {
        self.0.subject().queue
    }

    /// The exchange that it is about.
    pub fn exchange(&self) -> Option<&[u8]> {
        self.0.subject().exchange
    }

    /// How often it happened.
    pub fn count(&self) -> u64 {
        self.0.evidence.count
    }

    /// When it first happened.
    pub fn first(&self) -> SystemTime {
        self.0.evidence.first.time.system_time()
    }

    /// When it last happened.
    pub fn last(&self) -> SystemTime {
        self.0.evidence.last.time.system_time()
    }

    /// Some of the packets that show it.
    pub fn packets(&self) -> &[u64] {
        &self.0.evidence.packets
    }
}

impl fmt::Debug for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.0.headline().trim_end())
    }
}
