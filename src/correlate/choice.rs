//! What the choice of a delivery's publish goes by, and what the delivery shows of its queue.

use super::contents::Contents;
use super::history::History;
use super::passage::Passage;
use super::publish::{Serial, Stop};
use super::rivals::Leaving;
use super::runs::Run;
use super::timing::SERVING;
use super::unseen::Unseen;
use super::wanted::Wanted;
use crate::model::rabbitmq::DIRECT_REPLY_TO;
use crate::model::{Assumptions, Id, Link, Moment, Nanos, SECOND, Unlinked};
use crate::topology::Vhost;

pub(super) struct Choice<'a> {
    pub(super) wanted: Wanted<'a>,
    pub(super) id: Id,
    pub(super) origin: Origin,
    /// This is `None` if the way of the message cannot be followed.
    pub(super) history: Option<&'a History>,
    pub(super) passage: Passage,
    pub(super) vhost: &'a mut Vhost,
    pub(super) contents: &'a mut Contents,
    pub(super) room: &'a mut usize,
    pub(super) unseen: &'a mut Unseen,
    /// A delivery from a stream goes on with this run, if it has one.
    pub(super) run: Option<Run>,
    /// It is part of a backlog that the broker counted then.
    pub(super) counted_at: Option<Moment>,
    /// It was announced to its twins ahead of its turn.
    pub(super) is_announced: bool,
    /// A shovel may have brought it, and left no mark.
    pub(super) may_have_crossed: bool,
    /// All forgotten publishes had been sent by then.
    pub(super) forgotten_until: Option<Moment>,
    /// The clocks of two files may be this far apart.
    pub(super) blur: Nanos,
}

/// Where a delivery is from.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    /// Its contents are found by this.
    pub(super) home: Stop,
    /// This is the id of its queue, if that and the vhost are known.
    pub(super) queue: Option<u32>,
    /// Its queue is unknown, and may be one that another consumer is known to read.
    pub(super) may_be_any_queue: bool,
    /// The queue hands its messages out once, and in order.
    pub(super) is_plain: bool,
    pub(super) leaving: Leaving,
}

pub(super) struct Chosen {
    pub(super) link: Link,
    /// This is the publish, if it is the only one that fits.
    pub(super) sole: Option<Serial>,
}

impl Chosen {
    pub(super) const NOTHING: Chosen = Chosen { link: Link::Missing(Unlinked::NotCaptured), sole: None };
}

impl Choice<'_> {
    /// Gives the moment before which all messages of this priority have left the queue.
    pub(super) fn gone_before(&self, priority: u16) -> Option<Moment> {
        let Leaving { earliest, consumer, .. } = self.origin.leaving;
        self.contents.gone_before(priority, earliest, Some(consumer))
    }

    /// Names the ways in which an identical message that the capture does not show could have got to the delivery.
    #[inline]
    pub(super) fn unseen_sources(&self, priority: u16) -> Assumptions {
        let is_clear = self.wanted.is_fresh() && self.forgotten_until.is_none() && self.unseen.has_all_publishes();
        if is_clear && self.contents.has_long_been_seen_empty(priority, self.origin.leaving.earliest) {
            return Assumptions::NONE;
        }
        self.find_unseen_sources(priority)
    }

    fn find_unseen_sources(&self, priority: u16) -> Assumptions {
        let size = self.wanted.message.body_size;
        let gone_before = self.gone_before(priority);
        if self.wanted.is_fresh() {
            return self.unseen.assumptions(size, gone_before, self.forgotten_until);
        }
        let is_followed = self.history.is_some() && !self.wanted.has_crossed && !self.wanted.message.marks.from_stream;
        // Whatever set out before this has left the queue again.
        let delay = self.passage.longest_delay.filter(|_| is_followed);
        let since = gone_before.zip(delay).map_or(Moment::EARLIEST, |(gone_before, delay)| gone_before - delay);
        // What was delivered in a gap may have been held ever since.
        let has_gaps = self.unseen.untracked_until.is_some();
        let missed =
            self.unseen.assumptions(size, Some(if has_gaps { Moment::EARLIEST } else { since }), self.forgotten_until);
        // A program declares its queues one after the other, so the first was seen empty a little before the last.
        let was_emptied = self.passage.began_empty.zip(gone_before).is_some_and(|(passed, own)| passed <= own + SECOND);
        if self.wanted.message.marks.from_stream {
            return missed | Assumptions::NO_BACKLOG.when(!was_emptied);
        }
        let may_be_held = has_gaps && (self.contents.began_empty.is_none() || self.wanted.shape.has_died);
        missed
            | self.unseen.given_up_since(since)
            | Assumptions::NO_BACKLOG.when(!was_emptied || may_be_held || !is_followed)
    }

    /// A consumer that has long been free shows that its queue was empty.
    #[inline]
    pub(super) fn note_wait(&mut self) {
        let Wanted { message, now, .. } = self.wanted;
        let has_waited = message.quiet_since <= now - SERVING;
        let holds_nothing = message.queue.as_deref() == Some(DIRECT_REPLY_TO);
        if holds_nothing || (has_waited && self.origin.is_plain && !self.may_have_taken_over()) {
            self.contents.empty(now - 2 * SERVING - self.blur, self.origin.leaving.earliest, None);
            self.counted_at = None;
        }
    }

    /// The answer to a get says how many messages are left.
    #[inline]
    pub(super) fn note_count(&mut self) {
        let Wanted { message, until, .. } = self.wanted;
        let Some(ready) = message.message_count else { return };
        let asked = message.asked;
        if let Some(queue) = self.origin.queue {
            self.contents.count(
                ready.into(),
                asked - self.blur,
                until,
                &self.vhost.queues[queue],
                self.vhost.has_priorities,
            );
        }
        if ready == 0 {
            self.contents.empty(asked - self.blur, until, Some(self.origin.leaving.consumer));
        }
    }

    pub(super) fn why_missing(&mut self) -> Unlinked {
        if self.wanted.is_fresh() {
            self.note_stranger(self.wanted.shape.priority());
        }
        if self.forgotten_until.is_some() {
            Unlinked::MaybeForgotten
        } else if self.unseen.has_had_unread_clients() {
            Unlinked::MaybeUnread
        } else {
            Unlinked::NotCaptured
        }
    }

    /// Says whether the consumer may just have become the single active one, and so have got a backlog after a wait.
    pub(super) fn may_have_taken_over(&self) -> bool {
        let queue = self.origin.queue.map(|queue| &self.vhost.queues[queue]);
        self.unseen.consumer_ended_at.is_some_and(|at| self.wanted.now - at <= SERVING)
            && queue.is_none_or(|queue| queue.is_single_active || !queue.is_declared())
    }

    /// The queue has delivered a message whose publish is not captured.
    pub(super) fn note_stranger(&mut self, priority: u16) {
        let sources = self.unseen_sources(priority);
        self.contents.has_shown_backlog |= sources.has_any(Assumptions::NO_BACKLOG);
        self.contents.is_fed_unseen |= sources.is_empty() && self.counted_at.is_none();
        self.contents.prompt_singles = 0;
    }

    /// The delivery has shown that all of this priority that entered the queue before `earliest` has left it.
    #[inline]
    pub(super) fn overtake(&mut self, priority: u16, earliest: Moment) {
        if self.origin.is_plain && !self.wanted.is_redelivered() {
            self.contents.overtake(priority, earliest, self.wanted.now, self.origin.leaving.consumer);
        }
    }
}
