//! What shows that a publish has reached no queue.

use crate::model::{Coverage, Message, Outcome};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Proof {
    /// None of the known bindings matches.
    Unmatched(Coverage),
    Returned,
}

impl Proof {
    pub(super) fn is_certain(self) -> bool {
        self >= Proof::Unmatched(Coverage::Whole)
    }
}

pub(crate) fn proof(message: &Message) -> Option<Proof> {
    if message.outcome == Outcome::Returned {
        return (!message.may_pass_despite_return()).then_some(Proof::Returned);
    }
    let routing = message.routing.as_ref().filter(|routing| routing.complete && routing.queues.is_empty())?;
    // With `mandatory`, the lack of a return shows that it was routed.
    let is_silent = message.mandatory == Some(false) && !message.outcome.is_failure();
    (is_silent && (routing.coverage > Coverage::Wire || routing.nearest.is_some()))
        .then_some(Proof::Unmatched(routing.coverage))
}
