//! What the stages know so far, for those who watch a run while it goes on.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::health::Health;
use super::time::Stamp;

#[derive(Clone, Debug, Default)]
pub(crate) struct Progress(Arc<Mutex<Posted>>);

#[derive(Debug, Default)]
struct Posted {
    framing: Health,
    tracing: Health,
    passed: Option<Stamp>,
}

impl Progress {
    fn lock(&self) -> MutexGuard<'_, Posted> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn post_framing(&self, health: Health) {
        self.lock().framing = health;
    }

    /// All records from before `passed` have been traced.
    pub(crate) fn post_tracing(&self, health: Health, passed: Option<Stamp>) {
        let mut posted = self.lock();
        posted.tracing = health;
        posted.passed = passed;
    }

    pub(crate) fn read(&self) -> (Health, Option<Stamp>) {
        let posted = self.lock();
        let mut health = posted.framing.clone();
        health.absorb(posted.tracing.clone());
        (health, posted.passed)
    }
}
