//! What the queues that a dead letter has died in do to the order of its twins.

use super::contents::AllContents;
use super::history::{History, Reason, home};
use super::timing::SERVING;
use crate::model::{Moment, Nanos};
use crate::topology::{Overflow, Vhost};

/// What holds for all the twins that have come the same way as a delivery.
#[derive(Clone, Copy, Debug)]
pub(super) struct Passage {
    /// They arrive in the order in which they set out.
    pub(super) keeps_order: bool,
    /// One that set out by then may have gone another way. All later ones arrive if the next of them does.
    pub(super) doubt: Option<Moment>,
    /// They take at most this long, if that is known.
    pub(super) longest_delay: Option<Nanos>,
    /// They were pushed out of a full queue, which one with a lifetime of its own may not have lived to see.
    pub(super) has_overflowed: bool,
    /// By then each queue that they passed had been seen to begin empty.
    pub(super) began_empty: Option<Moment>,
}

impl Passage {
    /// A message that has not died takes this way.
    pub(super) const DIRECT: Passage = Passage {
        keeps_order: true,
        doubt: None,
        longest_delay: Some(0),
        has_overflowed: false,
        began_empty: Some(Moment::EARLIEST),
    };

    pub(super) fn of(history: &History, vhost: &Vhost, all: &mut AllContents, until: Moment) -> Passage {
        let mut passage = Passage::DIRECT;
        if history.deaths().any(|death| vhost.queues[death.queue].retries_dead_letters) {
            passage.keeps_order = false;
            passage.longest_delay = None;
        }
        for death in &history.passed {
            let queue = &vhost.queues[death.queue];
            let contents = all.entry(home(vhost.id, death.queue)).or_default();
            let is_overflow = death.reason == Reason::Overflow;
            // A quorum queue reverses the messages that die together, and a refused publish dies ahead of all others.
            passage.keeps_order &= queue.is_classic()
                && contents.read_since.is_none()
                && (!is_overflow || queue.overflow == Overflow::DropHead);
            let has_other_exit = if is_overflow {
                queue.time_to_live.is_some() || queue.leaks
            } else {
                queue.overflow != Overflow::Never
            };
            let doubt =
                if has_other_exit || contents.is_leaking { Some(Moment::NEVER) } else { contents.doubt.at(until) };
            passage.doubt = passage.doubt.max(doubt).max(queue.rebindings.end());
            // A consumer can hold a message for any time, and only the head of a queue expires, which may be urgent.
            let stay = queue
                .time_to_live
                .filter(|_| contents.handovers.end().is_none() && !vhost.has_priorities)
                .map(|life| life.saturating_add(SERVING));
            passage.longest_delay = passage.longest_delay.zip(stay).map(|(sum, stay)| sum.saturating_add(stay));
            passage.has_overflowed |= is_overflow;
            passage.began_empty =
                passage.began_empty.zip(contents.began_empty).map(|(first, second)| first.max(second));
        }
        if !passage.keeps_order {
            passage.doubt = Some(Moment::NEVER);
        }
        passage
    }
}
