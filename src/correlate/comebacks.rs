//! Delivered messages that come again: requeued to their queue, or rejected into another.

use std::collections::VecDeque;

use super::RACE;
use super::line::{Feed, Line, Slot, Turn};
use super::suspects::{Past, Suspects};
use crate::model::{HashMap, Id, Link, Message, Moment, Outcome};

const SCAN: usize = 64;

/// A message's fingerprint and the queue that delivered it.
pub(super) type Place = (u64, u32);

/// A delivery that was not simply acked.
#[derive(Clone, Debug)]
pub(super) struct Departure {
    pub(super) id: Id,
    pub(super) place: Place,
    pub(super) past: Past,
    pub(super) channel: u64,
    /// How often that queue had it rejected before.
    pub(super) rejections: i64,
    /// How often a quorum queue had delivered it before.
    pub(super) attempts: i64,
}

#[derive(Default)]
struct Pool {
    /// With the earliest time at which each can be back.
    members: VecDeque<(Moment, Departure)>,
    /// Those that a redelivery could not be told from. Any of them may still be here.
    blur: Option<Past>,
}

#[derive(Default)]
struct Graveyard {
    feed: Feed<Past>,
    lines: HashMap<u32, Line<Past>>,
}

pub(super) struct Comebacks {
    pools: HashMap<Place, Pool>,
    graveyards: HashMap<(Place, i64), Graveyard>,
    /// Deliveries whose outcome may yet come, and how many there are in each place.
    undecided: HashMap<Id, Departure>,
    undecided_by_place: HashMap<Place, usize>,
    len: usize,
    capacity: usize,
    /// All was forgotten then, for lack of room.
    pub(super) cleared_at: Option<Moment>,
}

impl Comebacks {
    pub(super) fn new(capacity: usize) -> Comebacks {
        Comebacks {
            pools: HashMap::default(),
            graveyards: HashMap::default(),
            undecided: HashMap::default(),
            undecided_by_place: HashMap::default(),
            len: 0,
            capacity,
            cleared_at: None,
        }
    }

    pub(super) fn depart(&mut self, departure: Departure, outcome: Outcome, settled_at: Moment) {
        if self.len >= self.capacity {
            *self = Comebacks { cleared_at: Some(departure.past.at), ..Comebacks::new(self.capacity) };
        }
        let Departure { id, place, channel, rejections, .. } = departure;
        match outcome {
            // A broker notices a lost connection before the capture is sure of it.
            Outcome::Requeued | Outcome::Unacked => {
                let back_at = if outcome == Outcome::Unacked { settled_at - RACE } else { settled_at };
                self.pools.entry(place).or_default().members.push_back((back_at, departure));
            }
            Outcome::Rejected => {
                let (item, sent, sure_until) = (departure.past, settled_at, Moment::NEVER);
                let graveyard = self.graveyards.entry((place, rejections + 1)).or_default();
                graveyard.feed.push(Slot { item, sent, placed: sent + RACE, channel, sure_until });
            }
            Outcome::Pending | Outcome::Unknown => {
                *self.undecided_by_place.entry(place).or_default() += 1;
                self.undecided.insert(id, departure);
            }
            _ => return,
        }
        self.len += 1;
    }

    /// A late outcome has come.
    pub(super) fn decide(&mut self, id: Id, outcome: Outcome, at: Moment) {
        let Some(departure) = self.undecided.remove(&id) else { return };
        self.len -= 1;
        match self.undecided_by_place.get_mut(&departure.place) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = self.undecided_by_place.remove(&departure.place),
        }
        self.depart(departure, outcome, at);
    }

    /// Whether a delivery from here may have come back without that being known.
    pub(super) fn has_undecided(&self, place: Place) -> bool {
        self.undecided_by_place.contains_key(&place)
    }

    /// A redelivery takes one of the messages that were given back by `until`, after fewer `attempts` if that is said.
    pub(super) fn take_requeued(
        &mut self,
        place: Place,
        attempts: Option<i64>,
        now: Moment,
        until: Moment,
    ) -> Suspects {
        let mut suspects = Suspects::new(now);
        let Some(pool) = self.pools.get_mut(&place) else { return suspects };
        let fits =
            |(at, member): &(Moment, Departure)| *at <= until && attempts.is_none_or(|own| member.attempts < own);
        let mut back = pool.members.iter().take(SCAN).enumerate().filter(|(_, member)| fits(member)).peekable();
        let Some(&(first, _)) = back.peek() else { return suspects };
        back.map(|(_, (_, member))| &member.past).chain(&pool.blur).for_each(|past| suspects.add_past(past));
        if pool.members.len() > SCAN {
            suspects.add_rest();
        }
        let past = Past { link: suspects.verdict(Link::Order), at: now };
        let mut suspects = Suspects::new(now);
        suspects.add_past(&past);
        pool.members.remove(first);
        self.len -= 1;
        let has_rival = pool.members.iter().take(SCAN).any(fits) || pool.members.len() >= SCAN || pool.blur.is_some();
        pool.blur = has_rival.then_some(past);
        if pool.members.is_empty() {
            self.pools.remove(&place);
        }
        suspects
    }

    /// A dead letter in `queue` takes the next message that was rejected in `place` for the `count`-th time.
    pub(super) fn take_rejected(&mut self, place: Place, count: i64, queue: u32, now: Moment, turn: &Turn) -> Suspects {
        let mut suspects = Suspects::new(now);
        let Some(Graveyard { feed, lines }) = self.graveyards.get_mut(&(place, count)) else { return suspects };
        let line = lines.entry(queue).or_insert_with(|| Line::new(feed, Moment::EARLIEST));
        let pick = line.take(feed, turn, |slot| Some(slot.clone()));
        pick.items.iter().for_each(|past| suspects.add_past(past));
        if pick.more {
            suspects.add_rest();
        }
        suspects
    }
}

/// A quorum queue's count of earlier deliveries.
pub(super) fn attempts(message: &Message) -> Option<i64> {
    let headers = (message.redelivered == Some(true)).then(|| message.properties().headers())?;
    headers.integer(b"x-acquired-count").or(headers.integer(b"x-delivery-count")).filter(|&count| count > 0)
}
