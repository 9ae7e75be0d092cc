//! Pairs the two legs of a TCP proxy, so that what passes through it is traced once, on the client's leg.
//!
//! A back leg repeats what the client has just sent on the front leg, and gets each answer before the front leg
//! does. Two clients with one library and user send the same bytes too, but do not keep to that order turn
//! after turn. So a possible back leg is held until it either breaks the pattern or has kept it for long.

use std::collections::VecDeque;
use std::net::SocketAddr;

use super::stored::StoredChunk;
use super::tcp::{Chunk, Slot};
use crate::model::{HashMap, Moment, Nanos, Peer, SECOND};

/// A pair is proved after this many turns, which are changes of speaker. A login has six.
const TURNS_TO_PROVE: u32 = 16;
const TURNS_TO_NAME: u32 = 4;
/// This many turns are enough when a gap, a limit or the end of a leg forces the decision.
const TURNS_IF_FORCED: u32 = 3;
const MOST_BYTES: usize = 256 << 10;
const MOST_UNANSWERED: usize = 256;
/// A proxy reaches its broker within this time, or gives up.
const DIALLING: Nanos = 10 * SECOND;

pub(crate) enum Verdict {
    /// The connection repeats no other. These chunks of it were held back.
    Own(Vec<StoredChunk>),
    Repeat,
    /// This front leg's back leg has these two ends. `None` takes an earlier verdict back.
    Relayed(Option<[SocketAddr; 2]>),
}

/// A connection that is young enough to be paired.
struct Leg {
    ends: [SocketAddr; 2],
    is_redirected: bool,
    began: Moment,
    /// The bytes so far are indexed by the [`Peer`] that sent them.
    said: [Vec<u8>; 2],
    turns: u32,
    /// This leg may repeat those in `fronts`, and those in `backs` may repeat it.
    fronts: Vec<Slot>,
    backs: Vec<Slot>,
    held: Vec<StoredChunk>,
    weight: usize,
    is_named: bool,
}

pub(crate) struct Legs {
    legs: HashMap<Slot, Leg>,
    /// The clients of these legs have spoken, and have had no answer yet.
    unanswered: VecDeque<Slot>,
    weight: usize,
    budget: usize,
    pub(crate) verdicts: Vec<(Slot, Verdict)>,
    pub(crate) paired: u64,
}

impl Legs {
    pub(crate) fn new(budget: usize) -> Legs {
        Legs {
            legs: HashMap::default(),
            unanswered: VecDeque::new(),
            weight: 0,
            budget,
            verdicts: Vec::new(),
            paired: 0,
        }
    }

    /// Starts to follow a connection. It is called before the client's first bytes.
    pub(crate) fn begin(
        &mut self,
        slot: Slot,
        ends: [SocketAddr; 2],
        is_redirected: bool,
        proxied_client: Option<SocketAddr>,
        now: Moment,
    ) {
        let may_lead = |front: &Leg| {
            // Only a sidecar has the same server on both of its legs.
            let may_be_sidecar = front.is_redirected
                || (ends[0].ip().is_loopback() && !ends[1].ip().is_loopback() && !front.ends[0].ip().is_loopback());
            (front.ends[1] != ends[1] || may_be_sidecar)
                && !is_redirected
                && now - front.began < DIALLING
                && proxied_client.is_none_or(|client| client == front.ends[0])
        };
        let fronts: Vec<Slot> =
            self.unanswered.iter().copied().filter(|front| self.legs.get(front).is_some_and(may_lead)).collect();
        for front in &fronts {
            if let Some(front) = self.legs.get_mut(front) {
                front.backs.push(slot);
            }
        }
        let leg = Leg {
            ends,
            is_redirected,
            began: now,
            said: Default::default(),
            turns: 0,
            fronts,
            backs: Vec::new(),
            held: Vec::new(),
            weight: 0,
            is_named: false,
        };
        self.legs.insert(slot, leg);
        self.unanswered.push_back(slot);
        if self.unanswered.len() > MOST_UNANSWERED
            && let Some(&oldest) = self.unanswered.front()
        {
            self.decide(oldest);
        }
    }

    /// Says whether the chunk is held back as a possible repeat. Gives `None` if the connection is no longer followed.
    pub(crate) fn see(&mut self, slot: Slot, from: Peer, held: impl FnOnce() -> StoredChunk) -> Option<bool> {
        let leg = self.legs.get_mut(&slot)?;
        let held = held();
        let is_taken = !leg.fronts.is_empty();
        let start = leg.said[from as usize].len();
        let is_gap = match held.chunk() {
            Chunk::Bytes { data, .. } => {
                leg.said[from as usize].extend_from_slice(data);
                false
            }
            Chunk::Gap(_) => true,
        };
        leg.turns += u32::from(leg.turns % 2 == from as u32);
        leg.weight += 2 * held.weight();
        self.weight += 2 * held.weight();
        if is_taken {
            leg.held.push(held);
        }
        let is_forced = is_gap || leg.weight > 2 * MOST_BYTES || self.weight > self.budget;
        if from == Peer::Broker && start == 0 {
            self.unanswered.retain(|&other| other != slot);
        }
        self.compare(slot, from, start);
        if is_forced {
            self.decide(slot)
        } else {
            self.review(slot)
        }
        Some(is_taken)
    }

    /// Parts the pairs that new bytes disprove. They must have been seen before on the leg that is nearer to the
    /// speaker.
    fn compare(&mut self, slot: Slot, from: Peer, start: usize) {
        let Some(leg) = self.legs.get(&slot) else { return };
        let new = &leg.said[from as usize][start..];
        let agrees = |other: &Leg| other.said[from as usize].get(start..).is_some_and(|own| own.starts_with(new));
        let nearer = if from == Peer::Client { &leg.fronts } else { &leg.backs };
        let broken: Vec<Slot> =
            nearer.iter().copied().filter(|other| !self.legs.get(other).is_some_and(agrees)).collect();
        for other in broken {
            if from == Peer::Client { self.part(other, slot) } else { self.part(slot, other) }
        }
    }

    fn review(&mut self, slot: Slot) {
        let Some(leg) = self.legs.get(&slot) else { return };
        if leg.turns >= TURNS_TO_PROVE {
            self.decide(slot);
            return;
        }
        if leg.turns >= TURNS_TO_NAME {
            self.name(slot);
        }
        self.forget_if_idle(slot);
    }

    /// Tells a front leg of its back leg, if only one can be that.
    fn name(&mut self, front: Slot) {
        let Some(Leg { backs, is_named: false, .. }) = self.legs.get(&front) else { return };
        let [back] = backs[..] else { return };
        let Some(back) = self.legs.get(&back) else { return };
        if back.fronts.len() == 1 {
            self.verdicts.push((front, Verdict::Relayed(Some(back.ends))));
            if let Some(leg) = self.legs.get_mut(&front) {
                leg.is_named = true;
            }
        }
    }

    fn part(&mut self, front: Slot, back: Slot) {
        if let Some(leg) = self.legs.get_mut(&front) {
            leg.backs.retain(|&other| other != back);
            if leg.is_named {
                leg.is_named = false;
                self.verdicts.push((front, Verdict::Relayed(None)));
            }
        }
        if let Some(leg) = self.legs.get_mut(&back) {
            leg.fronts.retain(|&other| other != front);
            if leg.fronts.is_empty() {
                self.verdicts.push((back, Verdict::Own(std::mem::take(&mut leg.held))));
            }
        }
        self.forget_if_idle(front);
        self.forget_if_idle(back);
    }

    fn forget_if_idle(&mut self, slot: Slot) {
        let is_idle =
            |leg: &Leg| leg.fronts.is_empty() && leg.backs.is_empty() && !leg.said[Peer::Broker as usize].is_empty();
        if self.legs.get(&slot).is_some_and(is_idle) {
            self.forget(slot);
        }
    }

    fn forget(&mut self, slot: Slot) -> Option<Leg> {
        self.unanswered.retain(|&other| other != slot);
        let leg = self.legs.remove(&slot)?;
        self.weight -= leg.weight;
        Some(leg)
    }

    /// Settles all pairs of this leg by what has been seen.
    pub(crate) fn decide(&mut self, slot: Slot) {
        let Some(leg) = self.legs.get(&slot) else { return };
        let as_front = leg.backs.iter().map(|&back| (slot, back));
        for (front, back) in leg.fronts.iter().map(|&front| (front, slot)).chain(as_front).collect::<Vec<_>>() {
            match [front, back].map(|own| self.legs.get(&own).map(|leg| leg.turns)) {
                [Some(TURNS_IF_FORCED..), Some(TURNS_IF_FORCED..)] => self.pair(front, back),
                [Some(_), Some(_)] => self.part(front, back),
                _ => {}
            }
        }
        self.forget(slot);
    }

    fn pair(&mut self, front: Slot, back: Slot) {
        self.name(front);
        self.verdicts.push((back, Verdict::Repeat));
        self.paired += 1;
        let Some(leg) = self.forget(back) else { return };
        for other in leg.fronts {
            if let Some(leg) = self.legs.get_mut(&other) {
                leg.backs.retain(|&slot| slot != back);
            }
            self.forget_if_idle(other);
        }
        // In a chain of proxies, the legs further back also repeat the first.
        for further in leg.backs {
            if self.legs.get(&further).is_some_and(|own| own.fronts.contains(&front)) {
                self.pair(front, further);
            } else {
                self.part(back, further);
            }
        }
    }
}
