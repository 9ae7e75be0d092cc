//! An obviously right model of a queue and its dead-letter queue: it tries everything that the wire does not show.
//!
//! A world is one way in which the broker may have acted so far. Between two things on the wire, each world branches
//! at every step that the broker can take by itself. Each thing on the wire then ends the worlds that it does not fit.

use std::collections::BTreeSet;

pub(crate) const PUBLISHERS: usize = 3;
/// The first of them use confirms.
pub(crate) const CONFIRMING: usize = 2;

// These are the times, in milliseconds, within which `docs/linking.md` expects a broker to act.
const PLACING: u64 = 950;
const SETTLING: u64 = 90;
const EXPIRING: u64 = 450;
const MOST_WORLDS: usize = 600;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) time_to_live: Option<u64>,
    pub(crate) max_length: Option<usize>,
    pub(crate) starts_late: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    /// Captured publishes are counted from 0.
    Publish(usize),
    Backlog,
    Lost,
}

/// The twins have the body 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Look {
    pub(crate) body: usize,
    pub(crate) is_urgent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Death {
    Rejected,
    Expired,
    Overflow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Decision {
    Ack,
    Requeue,
    Reject,
}

/// What the wire shows of a delivery.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Sight {
    pub(crate) look: Look,
    pub(crate) death: Option<Death>,
    pub(crate) is_redelivered: bool,
    pub(crate) left: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Message {
    origin: Origin,
    look: Look,
    death: Option<Death>,
    is_redelivered: bool,
    /// It keeps its place in its queue when it is requeued.
    place: usize,
    sent: u64,
    placed_by: u64,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct World {
    /// This has the origin of each delivery on the wire.
    pub(crate) origins: Vec<Origin>,
    pub(crate) had_backlog: bool,
    pub(crate) had_lost_twin: bool,
    pub(crate) has_dropped: bool,
    unplaced: [Vec<Message>; PUBLISHERS],
    queues: [Vec<Message>; 2],
    places: usize,
    /// Each has its place among the deliveries, unless its delivery was lost.
    held: Vec<(Option<usize>, Message)>,
    /// For each reader, these are its decisions that the broker has not acted on, with their times.
    settling: [Vec<(Message, Decision, u64)>; 2],
}

impl Death {
    pub(crate) fn name(self) -> &'static str {
        ["rejected", "expired", "maxlen"][self as usize]
    }
}

impl World {
    fn enqueue(&mut self, message: Message, settings: Settings) {
        self.places += 1;
        self.insert(Message { place: self.places, ..message }, settings);
    }

    fn insert(&mut self, message: Message, settings: Settings) {
        // Only the first queue has priorities.
        let queue = &mut self.queues[usize::from(message.death.is_some())];
        queue.push(message);
        queue.sort_by_key(|own| (!(own.look.is_urgent && own.death.is_none()), own.place));
        if settings.max_length.is_some_and(|limit| self.queues[0].len() > limit) {
            let head = self.queues[0].remove(0);
            self.kill(head, Death::Overflow, settings);
        }
    }

    fn kill(&mut self, message: Message, death: Death, settings: Settings) {
        self.has_dropped |= death != Death::Rejected;
        if message.death.is_none() {
            self.enqueue(Message { death: Some(death), is_redelivered: false, ..message }, settings);
        }
    }

    /// Gives the worlds that one step of the broker leads to, and says whether it is time that it took one.
    fn steps(&self, now: u64, settings: Settings) -> (Vec<World>, bool) {
        let mut next = Vec::new();
        let mut is_overdue = false;
        for by in (0..PUBLISHERS).filter(|&by| !self.unplaced[by].is_empty()) {
            let mut world = self.clone();
            let message = world.unplaced[by].remove(0);
            is_overdue |= now > message.placed_by;
            world.enqueue(message, settings);
            next.push(world);
        }
        for by in (0..2).filter(|&by| !self.settling[by].is_empty()) {
            let mut world = self.clone();
            let (message, decision, at) = world.settling[by].remove(0);
            is_overdue |= now > at + SETTLING;
            match decision {
                Decision::Requeue => world.insert(Message { is_redelivered: true, ..message }, settings),
                _ => world.kill(message, Death::Rejected, settings),
            }
            next.push(world);
        }
        if let Some((life, head)) =
            settings.time_to_live.zip(self.queues[0].first()).filter(|(life, head)| now >= head.sent + life)
        {
            let mut world = self.clone();
            // The head has been there for at least as long as those of its priority behind it.
            is_overdue |= self.queues[0]
                .iter()
                .any(|own| own.look.is_urgent == head.look.is_urgent && now > own.placed_by + life + EXPIRING);
            world.queues[0].remove(0);
            world.kill(*head, Death::Expired, settings);
            next.push(world);
        }
        (next, is_overdue)
    }

    fn sight(&self, queue: usize, shows_count: bool) -> Option<Sight> {
        let &Message { look, death, is_redelivered, .. } = self.queues[queue].first()?;
        Some(Sight { look, death, is_redelivered, left: if shows_count { self.queues[queue].len() - 1 } else { 0 } })
    }
}

pub(crate) struct Worlds {
    all: BTreeSet<World>,
    settings: Settings,
    pub(crate) now: u64,
}

impl Worlds {
    pub(crate) fn new(settings: Settings) -> Worlds {
        let mut all = BTreeSet::from([World::default()]);
        let look = Look { body: 0, is_urgent: false };
        let old = Message {
            origin: Origin::Backlog,
            look,
            death: None,
            is_redelivered: false,
            place: 0,
            sent: 0,
            placed_by: 0,
        };
        let dead = Message { death: Some(Death::Rejected), ..old };
        let backlogs: [&[Message]; 4] = [&[old], &[old, old], &[Message { is_redelivered: true, ..old }], &[dead]];
        for backlog in backlogs.into_iter().filter(|_| settings.starts_late) {
            let mut world = World { had_backlog: true, ..World::default() };
            for &message in backlog {
                world.enqueue(message, settings);
            }
            all.insert(world);
        }
        Worlds { all, settings, now: 0 }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &World> {
        self.all.iter()
    }

    pub(crate) fn is_crowded(&self) -> bool {
        self.all.len() > MOST_WORLDS
    }

    fn branch(&mut self, change: impl Fn(World) -> Vec<World>) {
        self.all = std::mem::take(&mut self.all).into_iter().flat_map(change).collect();
        assert!(!self.all.is_empty());
    }

    fn change(&mut self, change: impl Fn(&mut World)) {
        self.branch(|mut world| {
            change(&mut world);
            vec![world]
        });
    }

    /// The broker takes any steps, and all that are due.
    pub(crate) fn wait(&mut self, millis: u64) {
        self.now += millis;
        let mut seen = std::mem::take(&mut self.all);
        let mut unexplored: Vec<World> = seen.iter().cloned().collect();
        while let Some(world) = unexplored.pop() {
            let (next, is_overdue) = world.steps(self.now, self.settings);
            unexplored.extend(next.into_iter().filter(|world| seen.insert(world.clone())));
            if !is_overdue {
                self.all.insert(world);
            }
        }
    }

    /// A publish that is lost may have been a twin, or have gone elsewhere.
    pub(crate) fn publish(&mut self, by: usize, origin: Origin, look: Look) {
        let message = Message {
            origin,
            look,
            death: None,
            is_redelivered: false,
            place: 0,
            sent: self.now,
            placed_by: self.now + PLACING,
        };
        self.branch(|unchanged| {
            let mut world = unchanged.clone();
            world.had_lost_twin |= origin == Origin::Lost;
            world.unplaced[by].push(message);
            if origin == Origin::Lost { vec![world, unchanged] } else { vec![world] }
        });
    }

    /// The broker has placed what this publisher had sent by then.
    pub(crate) fn confirm(&mut self, by: usize, sent: u64) {
        let now = self.now;
        self.all.retain(|world| world.unplaced[by].iter().all(|message| message.sent > sent));
        self.change(|world| {
            let held = world.held.iter_mut().map(|(_, message)| message);
            let settling = world.settling.iter_mut().flatten().map(|(message, ..)| message);
            for message in world.queues[0].iter_mut().chain(held).chain(settling).filter(|message| message.sent == sent)
            {
                message.placed_by = message.placed_by.min(now);
            }
        });
    }

    /// Delivers the head of a queue, as one of the worlds has it.
    pub(crate) fn take(&mut self, queue: usize, is_get: bool, is_lost: bool, pick: usize) -> Option<Sight> {
        let sight = self.all.iter().nth(pick % self.all.len())?.sight(queue, is_get);
        if sight.is_none() && !is_get {
            return None;
        }
        self.all.retain(
            |world| if is_lost { !world.queues[queue].is_empty() } else { world.sight(queue, is_get) == sight },
        );
        sight?;
        let now = self.now;
        self.change(|world| {
            let mut message = world.queues[queue].remove(0);
            message.placed_by = message.placed_by.min(now);
            world.held.push(((!is_lost).then_some(world.origins.len()), message));
            world.origins.extend((!is_lost).then_some(message.origin));
        });
        sight
    }

    pub(crate) fn settle(&mut self, by: usize, delivery: usize, decision: Decision) {
        let now = self.now;
        self.change(|world| {
            let place = world.held.iter().position(|(own, _)| *own == Some(delivery)).unwrap();
            let (_, message) = world.held.remove(place);
            world.settling[by].extend((decision != Decision::Ack).then_some((message, decision, now)));
        });
    }

    /// Gives the length of a queue, as one of the worlds has it.
    pub(crate) fn count(&mut self, queue: usize, purges: bool, pick: usize) -> usize {
        let count = self.all.iter().nth(pick % self.all.len()).unwrap().queues[queue].len();
        self.all.retain(|world| world.queues[queue].len() == count);
        if purges {
            self.change(|world| world.queues[queue].clear());
        }
        count
    }

    /// What consumers held comes back. A crash may lose the oldest or all, and flags the rest as redelivered or not.
    pub(crate) fn restart(&mut self, millis: u64) {
        let settings = self.settings;
        self.branch(|mut world| {
            let settling = std::mem::take(&mut world.settling).concat().into_iter().map(|(message, ..)| message);
            for message in std::mem::take(&mut world.held).into_iter().map(|(_, message)| message).chain(settling) {
                world.insert(Message { is_redelivered: true, ..message }, settings);
            }
            world.unplaced = Default::default();
            let mut worlds = vec![world; 4];
            worlds[1].queues = Default::default();
            worlds[2].queues[0] = worlds[2].queues[0].iter().skip(1).copied().collect();
            for message in worlds[3].queues.iter_mut().flatten() {
                message.is_redelivered = true;
            }
            worlds
        });
        self.wait(millis);
    }
}
