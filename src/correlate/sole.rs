//! Links a delivery that only one captured publish fits. That is the usual case, and the quick one.

use super::choice::{Choice, Chosen};
use super::publish::{Publish, Publishes, Serial};
use super::suspects::Suspects;
use super::timing::RACE;
use crate::model::{Assumptions, Kind, Link};

/// A backlog would have to repeat this many publishes, each just after it was sent.
const PROMPT_IN_A_ROW: u32 = 32;

impl Choice<'_> {
    /// The publish is the one, unless the queue shows that it cannot be.
    #[inline]
    pub(super) fn link_to_sole(&mut self, serial: Serial, publishes: &mut Publishes) -> Chosen {
        let message = self.wanted.message;
        let left_behind = message.message_count.map(u64::from).filter(|&count| count > 0);
        let hides_backlog = left_behind.is_some_and(|count| count > publishes.count_after(serial, self.wanted.until));
        let Some(publish) = publishes.get_mut(serial).filter(|publish| self.wanted.accepts(publish)) else {
            return Chosen::NOTHING;
        };
        let priority = publish.shape.priority();
        let is_fresh = self.wanted.is_fresh();
        let has_id = self.wanted.has_id_of(publish);
        if is_fresh {
            let is_behind = self.counted_at.is_some_and(|counted_at| publish.earliest > counted_at);
            let is_taken = publish.taken.is_from(self.origin.home) && self.origin.is_plain;
            if is_taken || (!has_id && (is_behind || (hides_backlog && self.gone_before(priority).is_none()))) {
                // It may still have been this one.
                publish.is_untracked |= !is_taken && !is_behind;
                let mut suspects = Suspects::new(self.wanted.now);
                suspects.add(publish);
                suspects.add_stranger();
                suspects.assume(self.unseen_sources(priority).when(!has_id));
                return Chosen { link: suspects.verdict(Link::Unique), sole: Some(serial) };
            }
        }
        let mut assumes = if has_id { Assumptions::NONE } else { self.unseen_sources(priority) };
        if is_fresh && !assumes.is_empty() && self.shows_no_backlog(publish) {
            self.overtake(priority, publish.earliest - self.blur);
            assumes = self.unseen_sources(priority);
        }
        if assumes.is_empty() {
            self.overtake(priority, publish.earliest - self.blur);
        }
        if is_fresh {
            publish.taken.add(self.origin.home, assumes);
            self.contents.last_single = Some(serial);
            self.check_routing(publish);
        }
        publish.is_untracked |= self.origin.may_be_any_queue;
        Chosen { link: Link::Unique(publish.publisher(self.wanted.now, assumes)), sole: Some(serial) }
    }

    /// Says whether the publish has set the delivery off, so that nothing older can have been waiting.
    fn shows_no_backlog(&mut self, publish: &Publish) -> bool {
        let message = self.wanted.message;
        let is_prompt = message.kind == Kind::Deliver && self.wanted.now - publish.earliest <= RACE;
        self.contents.prompt_singles = if is_prompt { self.contents.prompt_singles.saturating_add(1) } else { 0 };
        let was_waiting = message.quiet_since <= publish.earliest - 2 * RACE;

        is_prompt && ((was_waiting && !self.may_have_taken_over()) || self.contents.prompt_singles >= PROMPT_IN_A_ROW)
    }

    /// A message that the known bindings do not explain shows that there are others.
    #[inline]
    fn check_routing(&mut self, publish: &Publish) {
        let (Some(queue), Some(routing)) = (self.origin.queue, &publish.routing) else { return };
        let queue = &mut self.vhost.queues[queue];
        if routing.complete
            && routing.queues.binary_search(&queue.name).is_err()
            && !queue.rebindings.overlap(publish.seen, self.wanted.now)
        {
            queue.is_misjudged = true;
            self.vhost.router.distrust(self.wanted.message.exchange().unwrap_or_default());
        }
    }
}
