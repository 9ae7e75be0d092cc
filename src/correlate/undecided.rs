//! A delivery that is not acked at once, until it is known what became of it.

use super::basis::Basis;
use super::past::Past;
use super::publish::{Serial, Stop};
use super::wanted::Wanted;
use crate::model::{Assumptions, Link};

pub(super) struct Undecided {
    /// Its twins are found by this.
    pub(super) key: u64,
    pub(super) basis: Basis,
    /// This is its publish, if no other fits.
    pub(super) sole: Option<Serial>,
    pub(super) has_id: bool,
    /// It was delivered from here, if that can be followed.
    pub(super) stop: Option<Stop>,
    pub(super) likeness: u64,
    pub(super) past: Past,
    pub(super) channel: u64,
    pub(super) attempts: i64,
    /// It may be a stranger from one of these sources.
    pub(super) sources: Assumptions,
}

impl Undecided {
    pub(super) fn new(
        wanted: &Wanted<'_>,
        channel: u64,
        link: &Link,
        sole: Option<Serial>,
        stop: Option<Stop>,
    ) -> Undecided {
        let assumed = link.assumes().without(Assumptions::NO_POLICY | Assumptions::NO_UNSEEN_BINDING);
        let sources = match link {
            Link::Missing(_) => Assumptions::NO_BACKLOG,
            Link::Ambiguous(candidates) if candidates.or_uncaptured && assumed.is_empty() => Assumptions::NO_BACKLOG,
            _ => assumed,
        };
        Undecided {
            key: wanted.key,
            basis: wanted.basis,
            sole,
            has_id: wanted.message.marks.has_id,
            stop,
            likeness: wanted.likeness(),
            past: Past { link: link.clone(), at: wanted.now },
            channel,
            attempts: wanted.attempts().unwrap_or(0),
            sources,
        }
    }
}
