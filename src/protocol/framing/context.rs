//! The settings of the framing stage, and where one connection's items go.

use crate::model::rabbitmq::{AMQP_PORT, AMQPS_PORT};
use crate::model::{Limits, Peer, Progress};
use crate::protocol::framer::Origin;
use crate::protocol::item::{Item, Notice, What};
use crate::protocol::table::RawBatch;
use crate::transport::tcp::{Arrival, Gap, Slot};
use crate::transport::tls::{KeyLog, Naming};

#[derive(Clone, Debug, Default)]
pub(crate) struct FramingOptions {
    pub(crate) limits: Limits,
    pub(crate) progress: Option<Progress>,
    pub(crate) kept_body_bytes: usize,
    /// Every frame is also passed on whole, for the frame-by-frame export.
    pub(crate) copy_frames: bool,
    pub(crate) keys: KeyLog,
    pub(crate) naming: Naming,
}

/// Says whether a port is AMQP's. That is a hint for telling client from broker, and for which unreadable connections
/// to report.
pub(super) fn is_amqp_port(port: u16) -> bool {
    matches!(port, AMQP_PORT | AMQPS_PORT)
}

pub(super) struct Context<'a> {
    pub(super) slot: Slot,
    pub(super) options: &'a FramingOptions,
    pub(super) items: &'a mut RawBatch,
}

impl Context<'_> {
    pub(super) fn notice(&mut self, arrival: &Arrival, notice: Notice) {
        self.items.items.push(Item { slot: self.slot, stamp: arrival.stamp, what: What::Notice(notice) });
    }

    /// Reports a gap that may hide any frames.
    pub(super) fn gap(&mut self, from: Peer, gap: Gap, arrival: &Arrival) {
        self.notice(arrival, Notice::Gap { from, gap, hides_frames: true });
    }

    pub(super) fn origin<'a>(&self, from: Peer, arrival: &'a Arrival) -> Origin<'a> {
        let FramingOptions { kept_body_bytes, copy_frames, .. } = *self.options;
        Origin { slot: self.slot, from, arrival, kept_body_bytes, copies_frames: copy_frames }
    }
}
