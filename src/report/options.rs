//! Which reports a run makes.

use std::sync::Arc;

use super::listing::Listing;
use crate::export;
use crate::filter::Filter;
use crate::model::{Limits, Nanos};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Show {
    #[default]
    Messages,
    Summary,
    Findings,
    Queues,
    Lost,
    Journeys,
    Consumers,
    Connections,
    Rpc,
    Federation,
    /// `top` shows the reports as they stand, and ends with the summary.
    Board,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) show: Show,
    /// If any record keys are given, records are grouped by them in place of `show`.
    pub(crate) by: Vec<String>,
    /// If this is set, records are grouped by intervals of this length too.
    pub(crate) every: Option<Nanos>,
    pub(crate) listing: Arc<Listing>,
    pub(crate) limits: Limits,
    pub(crate) filter: Filter,
    pub(crate) output: export::Options,
    /// If this is set, the HTML report is made, with so many bytes of each body.
    pub(crate) html: Option<usize>,
    /// The user ran this command. Its flags are left out.
    pub(crate) command: String,
    /// These of its flags decide what a report holds. Each has its long name and one value.
    pub(crate) shaping_flags: Vec<(String, Option<String>)>,
    /// The user gave lists of the broker's connections or consumers.
    pub(crate) has_lists: bool,
    pub(crate) is_live: bool,
    /// Standard error has this many columns, if it is a terminal.
    pub(crate) closing_width: Option<usize>,
}

impl Options {
    pub(super) fn is_grouped(&self) -> bool {
        !self.by.is_empty() || self.every.is_some()
    }
}
