//! The options of every stage.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::census::Census;
use crate::capture::{Batch, Source};
use crate::filter::{Filter, Inspection, Visibility};
use crate::model::{Category, MILLISECOND, Nanos, SECOND};
use crate::protocol::{ConnectionOptions, DecodeOptions, FramingOptions};
use crate::topology::Lists;
use crate::{correlate, export, filter};

#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub(crate) framing: FramingOptions,
    pub(crate) decoding: DecodeOptions,
    pub(crate) connections: ConnectionOptions,
    pub(crate) linking: correlate::Options,
    pub(crate) selection: filter::Options,
    /// There is no output if only reports read the records.
    pub(crate) output: Option<export::Options>,
    /// These snapshots of the broker go before the first packet.
    pub(crate) snapshots: Vec<Arc<[u8]>>,
    /// The trace sets this when it meets something that a new snapshot may name.
    pub(crate) has_met_unknown: Option<Arc<AtomicBool>>,
    /// A ring asks the trace through this which connections are open.
    pub(crate) census: Option<Census>,
    /// Once set, the source is read no further and all that is under way is flushed.
    pub(crate) stop: Arc<AtomicBool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pace {
    Files,
    /// Someone is watching, so records wait only briefly for their outcomes.
    Live,
}

impl Plan {
    pub(crate) const PREVIEW_BYTES: usize = 256;
    /// A record waits this long for its outcome, unless someone is watching.
    pub(crate) const PATIENCE: Nanos = 30 * SECOND;

    /// Makes a plan that selects every record and renders none.
    pub(crate) fn new(inspection: Inspection, mut lists: Lists, pace: Pace) -> Plan {
        let limits = inspection.limits;
        let is_live = pace == Pace::Live;
        // A queue that was bound when a file was captured may have gone by the time that the bindings are fetched.
        for definitions in &mut lists.definitions {
            definitions.has_all_bindings &= is_live;
        }
        let patience = if is_live { 700 * MILLISECOND } else { Plan::PATIENCE };
        Plan {
            framing: FramingOptions { limits, kept_body_bytes: inspection.needed_bytes(), ..Default::default() },
            decoding: DecodeOptions { inspection, ..DecodeOptions::default() },
            connections: ConnectionOptions { limits, patience, roster: lists.roster },
            linking: correlate::Options { limits, definitions: lists.definitions.into(), clock_error: 0, is_live },
            selection: filter::Options {
                limits,
                filter: Filter { categories: Category::ALL.into(), ..Filter::default() },
                visibility: Visibility { broker: true, own: true },
                ..filter::Options::default()
            },
            output: None,
            snapshots: lists.snapshots,
            has_met_unknown: None,
            census: None,
            stop: Arc::default(),
        }
    }

    pub(super) fn read(&self, source: &mut dyn Source) -> Option<Batch> {
        if self.stop.load(Ordering::Relaxed) { source.backlog() } else { source.next_batch() }
    }
}
