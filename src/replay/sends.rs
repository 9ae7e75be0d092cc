//! Reads the capture again, and gives each picked message with its body, in the order of the capture.

use std::io;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering;

use super::form::{self, Obstacle, Options, Prepared};
use super::picks::{CHANGED, Picks};
use crate::filter::Inspection;
use crate::model::{Message, Record};
use crate::pipeline::{Captures, Plan, Serial};
use crate::protocol::client::Outgoing;

/// A message on its way to one target.
pub(crate) struct Send<'a> {
    /// The sends of a replay are numbered from 0.
    pub(crate) number: u64,
    pub(crate) record: &'a Record,
    pub(crate) message: &'a Message,
    pub(super) prepared: Prepared,
}

pub(crate) struct Sends<'a> {
    captures: &'a Captures,
    plan: Plan,
    picks: Picks,
    pub(super) options: Options,
}

impl Send<'_> {
    pub(crate) fn outgoing(&self) -> Outgoing<'_> {
        let Prepared { exchange, routing_key, properties, .. } = &self.prepared;
        Outgoing { exchange, routing_key, properties, body: self.message.kept_body() }
    }
}

impl<'a> Sends<'a> {
    /// `picking` is the plan by which the picks were made. It must have kept whole bodies while it framed them, or a
    /// limit could give this pass other records.
    pub(crate) fn new(captures: &'a Captures, picking: &Plan, picks: Picks, options: Options) -> Sends<'a> {
        let mut plan = picking.clone();
        plan.decoding.inspection =
            Inspection { preview_bytes: usize::MAX, limits: plan.framing.limits, ..Inspection::default() };
        // The outcomes are known, and bodies would pile up in waiting for them.
        plan.connections.patience = 0;
        plan.linking.is_live = true;
        Sends { captures, plan, picks, options }
    }

    pub(crate) fn each(&mut self, mut take: impl FnMut(&Send<'_>) -> ControlFlow<()>) -> io::Result<()> {
        self.each_or_obstacle(|send| send.map_or(ControlFlow::Continue(()), &mut take))
    }

    pub(super) fn each_or_obstacle(
        &mut self,
        mut take: impl FnMut(Result<&Send<'_>, Obstacle>) -> ControlFlow<()>,
    ) -> io::Result<()> {
        let source = Box::new(self.captures.open().map_err(io::Error::other)?);
        let mut number = 0;
        let mut found = 0;
        for record in Serial::new(source, self.plan.clone()).flat_map(|rendered| rendered.records) {
            let Some(message) = record.message() else { continue };
            let mut targets = self.picks.get(record.id, message.identity.map(|identity| identity.fingerprint))?;
            found += u64::from(!targets.is_empty());
            // With a new route, all its targets are one.
            if self.options.exchange.is_some() || self.options.routing_key.is_some() {
                targets.truncate(1);
            }
            for target in &targets {
                let prepared = form::prepare(&record, message, target, &self.options);
                let send = prepared.map(|prepared| Send { number, record: &record, message, prepared });
                number += u64::from(send.is_ok());
                if take(send.as_ref().map_err(|&obstacle| obstacle)).is_break() {
                    return Ok(());
                }
            }
        }
        let is_whole = found == self.picks.len || self.plan.stop.load(Ordering::Relaxed);
        if is_whole { Ok(()) } else { Err(io::Error::other(CHANGED)) }
    }
}
