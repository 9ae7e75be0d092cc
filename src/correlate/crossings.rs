//! Messages that a federation link or a shovel has taken from one broker for another.
//!
//! The link's own deliveries are on the wire; its publishes downstream mostly are not.

use std::sync::Arc;

use smallvec::SmallVec;

use super::past::Past;
use super::suspects::Suspects;
use crate::model::{Crossing, Fingerprint, HashMap, Hop, Id, Link, Message, Moment, Newest, Record, Role};
use crate::topology::VhostId;

const MOST_ALIKE: usize = 32;
const MOST_HOPS: usize = 16;

struct Carried {
    origin: Past,
    hops: Vec<Hop>,
    from: VhostId,
}

#[derive(Default)]
struct Alike {
    latest: SmallVec<[Carried; 1]>,
    has_more: bool,
}

/// Messages are kept by fingerprint in two generations, of which the older is dropped whole.
pub(super) struct Crossings {
    generations: [HashMap<Fingerprint, Alike>; 2],
    /// These are a shovel's publishes, by their ids.
    republished: Newest<(Moment, Arc<Crossing>)>,
    has_republished: bool,
    len: usize,
    capacity: usize,
    pub(super) forgotten: u64,
}

impl Crossings {
    pub(super) fn new(capacity: usize) -> Crossings {
        Crossings {
            generations: Default::default(),
            republished: Newest::new(capacity),
            has_republished: false,
            len: 0,
            capacity,
            forgotten: 0,
        }
    }

    /// A link has been given this message.
    pub(super) fn carry(&mut self, record: &Record, message: &Message, role: Role, from: VhostId) {
        let Some(identity) = message.identity else { return };
        if self.len >= self.capacity / 2 {
            self.generations.swap(0, 1);
            self.forgotten += std::mem::take(&mut self.generations[0]).len() as u64;
            self.len = 0;
        }
        let (link, mut hops) = match &message.crossing {
            Some(earlier) => (earlier.origin.clone(), earlier.hops.iter().take(MOST_HOPS).cloned().collect()),
            None => (message.link.clone(), Vec::new()),
        };
        let (carrier, queue) = (Some(record.client.clone()), message.queue.clone());
        hops.push(Hop { role, carrier, record: Some(record.id), queue });
        let [young, old] = &mut self.generations;
        let alike =
            young.entry(identity.fingerprint).or_insert_with(|| old.remove(&identity.fingerprint).unwrap_or_default());
        if alike.latest.len() == MOST_ALIKE {
            alike.latest.remove(0);
            alike.has_more = true;
        }
        alike.latest.push(Carried { origin: Past { link, at: record.stamp.moment }, hops, from });
        self.len += 1;
    }

    pub(super) fn republish(&mut self, id: Id, crossing: Arc<Crossing>, now: Moment) {
        self.has_republished = true;
        self.republished.insert(id, (now, crossing));
    }

    /// Says whether a shovel has published over the wire.
    pub(super) fn has_republished(&self) -> bool {
        self.has_republished
    }

    /// Gives the way of a message up to its publish with this id, if a shovel made that.
    pub(super) fn republished(&self, id: Id, now: Moment) -> Option<Arc<Crossing>> {
        let (at, crossing) = self.republished.get(&id)?;
        let origin = Past { link: crossing.origin.clone(), at: *at }.link_at(now);
        Some(Arc::new(Crossing { origin, hops: crossing.hops.clone() }))
    }

    /// Says how this message got here, if a link carried one like it from a vhost that `is_source` accepts.
    pub(super) fn find(
        &self,
        fingerprint: Fingerprint,
        now: Moment,
        is_source: impl Fn(VhostId) -> bool,
    ) -> Option<Arc<Crossing>> {
        let alike = self.generations.iter().filter(|all| !all.is_empty()).find_map(|all| all.get(&fingerprint))?;
        let fitting: SmallVec<[&Carried; 4]> = alike.latest.iter().filter(|carried| is_source(carried.from)).collect();
        let last = fitting.last()?;
        let mut suspects = Suspects::new(now);
        for carried in &fitting {
            suspects.add_past(&carried.origin);
        }
        if alike.has_more {
            suspects.add_rest();
        }
        let origin =
            suspects.verdict(if matches!(last.origin.link, Link::Unique(_)) { Link::Unique } else { Link::Order });
        let mut hops = last.hops.clone();
        // After a failover the link has had it twice, and nothing shows which copy this is.
        if let (Some(hop), 2..) = (hops.last_mut(), fitting.len()) {
            hop.record = None;
            let connection = |hop: &Hop| hop.carrier.as_ref().map(|carrier| carrier.connection);
            if fitting.iter().any(|other| other.hops.last().and_then(connection) != connection(hop)) {
                hop.carrier = None;
            }
        }
        Some(Arc::new(Crossing { origin, hops }))
    }
}
