//! Chooses a delivery's publish: first by what the two must have in common, then by queue order.

use super::Blindness;
use super::comebacks::Comebacks;
use super::index::{Index, Publishes, Serial};
use super::suspects::Suspects;
use super::twins::Class;
use super::vhost::Vhost;
use super::wanted::Wanted;
use crate::model::{Link, Nanos, Unlinked};

pub(super) struct Choice<'a> {
    pub(super) wanted: Wanted<'a>,
    pub(super) realm: &'a mut Vhost,
    pub(super) comebacks: &'a mut Comebacks,
    pub(super) blindness: &'a Blindness,
    /// How far apart two files' clocks may still be.
    pub(super) blur: Nanos,
    /// The queue has delivered just as many of these twins as the capture shows entering it.
    pub(super) is_accounted: bool,
}

impl Choice<'_> {
    /// Also gives the publish, if it is known which.
    pub(super) fn make(&mut self, index: &mut Index) -> (Link, Option<Serial>) {
        let key = self.wanted.fingerprint.key();
        let Some(twins) = index.twins.get_mut(&key) else {
            return match index.single(key) {
                Some(serial) => self.sole(serial, &mut index.publishes),
                None => (Link::Missing(Unlinked::NotCaptured), None),
            };
        };
        let (publishes, forgotten_until) = (&mut index.publishes, index.forgotten_until);
        self.is_accounted = self.account(twins, publishes);
        let (shapes, may_be_more) = self.wanted.fitting_classes(twins);
        if let ([shape], false) = (&shapes[..], may_be_more)
            && let Some(class) = twins.classes.get_mut(shape)
        {
            if let [Some(&serial), None] = [0, 1].map(|place| class.feed.nth_sent_by(place, self.wanted.until))
                && publishes.get(class.first).is_some()
            {
                return self.sole(serial, publishes);
            }
            if let Some(chosen) = self.by_order(class, publishes, forgotten_until) {
                return chosen;
            }
        }
        let mut suspects = Suspects::new(self.wanted.now);
        for shape in &shapes {
            self.add_class(&twins.classes[shape], publishes, &mut suspects);
        }
        if may_be_more {
            suspects.add_rest();
        }
        if let Some(queue) = self.wanted.queue.filter(|_| !self.wanted.has_crossed) {
            let is_clean = !self.turn(queue).has_strangers;
            // Whichever it was, the lines of this queue have not seen it leave.
            self.realm.queues[queue].doubt(self.wanted.until);
            if is_clean && shapes.len() > 1 {
                return (suspects.verdict(Link::Unique), None);
            }
        }
        if !self.wanted.has_crossed {
            suspects.add_stranger();
        }
        (suspects.verdict(Link::Unique), None)
    }

    fn add_class(&self, class: &Class, publishes: &Publishes, suspects: &mut Suspects) {
        let sent = class.feed.sent_by(self.wanted.until);
        if sent.len() > Link::LISTED_CANDIDATES {
            suspects.add_rest_of(class);
        }
        let latest = sent.rev().take(Link::LISTED_CANDIDATES).map(|&serial| publishes.get(serial));
        latest
            .filter(|publish| publish.is_none_or(|publish| self.wanted.accepts(publish)))
            .for_each(|publish| suspects.add(publish));
    }

    /// One captured publish fits. It is the one, unless the queue shows that it cannot be.
    fn sole(&mut self, serial: Serial, publishes: &mut Publishes) -> (Link, Option<Serial>) {
        let Wanted { message, now, until, .. } = self.wanted;
        let left_behind = message.message_count.map(u64::from).filter(|&count| count > 0);
        let hides_backlog = left_behind.is_some_and(|count| count > publishes.count_after(serial, until));
        let Some(publish) =
            publishes.get_mut(serial).filter(|publish| publish.sent <= until && self.wanted.accepts(publish))
        else {
            return (Link::Missing(Unlinked::NotCaptured), None);
        };
        if let Some((name, queue)) = message.queue.as_ref().zip(self.wanted.queue).filter(|_| self.wanted.is_fresh()) {
            let keeps_order = !self.realm.has_priorities && message.exchange() != Some(name);
            let queue = &mut self.realm.queues[queue];
            let is_behind = queue.backlog.is_some_and(|(_, counted_at)| publish.sent > counted_at);
            if publish.takers.contains(&queue.id) || is_behind || (hides_backlog && queue.empty_at.is_none()) {
                let mut suspects = Suspects::new(now);
                suspects.add(Some(publish));
                suspects.add_stranger();
                return (suspects.verdict(Link::Unique), None);
            }
            publish.note_taker(queue.id);
            let routing = publish.routing.as_deref();
            if keeps_order && routing.is_none_or(|routing| !routing.erratic) {
                queue.overtake(publish.sent - self.blur, now);
            }
            if routing.is_some_and(|routing| routing.complete && routing.queues.binary_search(name).is_err())
                && !queue.rebindings.during(publish.sent, now)
            {
                queue.is_misjudged = true;
                self.realm.router.distrust(message.exchange().unwrap_or_default());
            }
        }
        (Link::Unique(publish.publisher(now)), Some(serial))
    }
}
