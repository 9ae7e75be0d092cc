//! What all detectors have in common.

use super::finding::Finding;
use crate::model::{Health, Stamp};
use crate::outcome::Observer;
use crate::report::outages::Outages;

/// What is known of the run as a whole.
pub(super) struct Context<'a> {
    pub(super) health: &'a Health,
    pub(super) outages: &'a Outages,
    /// The latest record has this stamp.
    pub(super) now: Stamp,
}

/// Looks for some kinds of finding, in all records and whatever the filters.
pub(super) trait Detector: Observer {
    /// Adds what it has found so far. This changes nothing, so it can be asked at any time during a run.
    fn poll(&self, context: &Context<'_>, findings: &mut Vec<Finding>);

    /// Says which of its checks the capture did not allow, if any.
    fn unchecked(&self, _health: &Health) -> Option<String> {
        None
    }

    /// Counts the records that it had no room for.
    fn left_out(&self) -> u64;
}
