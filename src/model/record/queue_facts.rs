//! What is known of a queue that a publish reaches.

use crate::model::time::Nanos;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct QueueFacts {
    pub(crate) is_classic: bool,
    pub(crate) is_stream: bool,
    /// It is exclusive or not durable, so a restart takes it away.
    pub(crate) is_temporary: bool,
    pub(crate) time_to_live: Option<Nanos>,
    /// It drops its oldest message when it is full.
    pub(crate) drops_head: bool,
    /// It is full with this many messages.
    pub(crate) head_limit: Option<usize>,
    pub(crate) has_dead_letter_route: bool,
    /// No policy can change any of this unseen.
    pub(crate) knows_policies: bool,
}

impl QueueFacts {
    /// Says whether it passes messages on by itself, as a queue for delays does.
    pub(crate) fn has_dead_letter_timer(&self) -> bool {
        self.has_dead_letter_route && (self.time_to_live.is_some() || self.drops_head)
    }
}
