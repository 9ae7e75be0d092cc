//! Publishes that share a fingerprint, in classes that no delivery can tell apart.

use std::collections::VecDeque;
use std::sync::Arc;

use super::RACE;
use super::index::{Publish, Serial, Shape, channel_key};
use super::line::{Feed, Line, Slot};
use super::vhosts::UNKNOWN_VHOST;
use crate::model::{Client, HashMap, Moment, Nanos};

/// Per class. More are leftovers of temporary queues.
const MOST_LINES: usize = 1024;

#[derive(Default)]
pub(super) struct Twins {
    pub(super) classes: HashMap<Shape, Class>,
    /// Some class may fit a delivery of another shape, so a lookup by shape is not enough.
    pub(super) has_vague_classes: bool,
    /// By queue: recent deliveries, each with the number of its run of deliveries on one channel.
    traffic: HashMap<u32, Traffic>,
}

pub(super) struct Class {
    pub(super) feed: Feed<Serial>,
    /// By queue, and for dead letters by their number of deaths.
    lines: HashMap<(u32, i64), Watch>,
    /// The longest that one of them took to be placed.
    longest_placing: Nanos,
    /// Lines were dropped then, and with them the knowledge of what had been delivered.
    pub(super) doubt_before: Moment,
    pub(super) first: Serial,
    pub(super) first_client: Arc<Client>,
    pub(super) has_one_user: bool,
    pub(super) has_one_address: bool,
    pub(super) has_bcc: bool,
}

/// A line, and until when publishes that it never saw may have been sent.
pub(super) struct Watch {
    pub(super) line: Line<Serial>,
    pub(super) blind_until: Option<Moment>,
}

#[derive(Default)]
struct Traffic {
    /// Time and run.
    deliveries: VecDeque<(Moment, u64)>,
    /// How many of them have been linked.
    linked: usize,
    last_channel: u64,
    is_accounted: bool,
}

impl Twins {
    pub(super) fn add(&mut self, serial: Serial, publish: &Publish) {
        let Publish { shape, client, sent, placed, .. } = publish;
        self.has_vague_classes |= shape.realm == UNKNOWN_VHOST || shape.route == 0 || shape.is_v10;
        let class = self.classes.entry(shape.class()).or_insert_with(|| Class {
            feed: Feed::default(),
            lines: HashMap::default(),
            longest_placing: 0,
            doubt_before: Moment::EARLIEST,
            first: serial,
            first_client: client.clone(),
            has_one_user: true,
            has_one_address: true,
            has_bcc: false,
        });
        class.has_one_user &= class.first_client.user == client.user;
        class.has_one_address &= class.first_client.address.ip() == client.address.ip();
        class.has_bcc |= publish.has_bcc;
        class.longest_placing = class.longest_placing.max(*placed - *sent);
        let channel = channel_key(client, publish.channel);
        class.feed.push(Slot { item: serial, sent: *sent, placed: *placed, channel, sure_until: publish.expires });
    }

    /// Says whether none is left.
    pub(super) fn forget(&mut self, publish: &Publish) -> bool {
        let key = publish.shape.class();
        if let Some(class) = self.classes.get_mut(&key) {
            class.feed.drop_oldest();
            if class.feed.len() == 0 {
                self.classes.remove(&key);
            }
        }
        self.classes.is_empty()
    }

    /// Notes a delivery ahead of its turn.
    pub(super) fn announce(&mut self, queue: u32, channel: u64, at: Moment) {
        if self.traffic.len() > MOST_LINES {
            self.traffic.retain(|_, traffic| traffic.linked < traffic.deliveries.len());
        }
        let traffic = self.traffic.entry(queue).or_default();
        let is_new_run = std::mem::replace(&mut traffic.last_channel, channel) != channel;
        let (last, run) = traffic.deliveries.back().copied().unwrap_or((at, 0));
        traffic.deliveries.push_back((at.max(last), run + u64::from(is_new_run)));
    }

    /// Notes whether the queue delivers exactly `routed` of them, the last by `until`.
    pub(super) fn account(&mut self, queue: u32, routed: usize, until: Moment) {
        if let Some(Traffic { deliveries, is_accounted, .. }) = self.traffic.get_mut(&queue) {
            *is_accounted = deliveries.len() == routed && deliveries.back().is_some_and(|&(last, _)| last <= until);
        }
    }

    pub(super) fn is_accounted(&self, queue: u32) -> bool {
        self.traffic.get(&queue).is_some_and(|traffic| traffic.is_accounted)
    }

    /// For the next announced delivery: how many just before and after it may have left the queue in another order.
    pub(super) fn rivals(&mut self, queue: u32) -> (usize, usize) {
        let Some(Traffic { deliveries, linked, .. }) = self.traffic.get_mut(&queue) else { return (0, 0) };
        let Some(&(now, run)) = deliveries.get(*linked) else { return (0, 0) };
        while deliveries.front().is_some_and(|(at, _)| *at < now - RACE) {
            deliveries.pop_front();
            *linked -= 1;
        }
        let place = *linked;
        *linked += 1;
        if deliveries[0].1 == deliveries[deliveries.len() - 1].1 {
            return (0, 0);
        }
        let last = deliveries.partition_point(|&(at, _)| at <= now + RACE) - 1;
        (if deliveries[0].1 == run { 0 } else { place }, if deliveries[last].1 == run { 0 } else { last - place })
    }
}

impl Class {
    pub(super) fn watch(
        &mut self,
        key: (u32, i64),
        gone_before: Moment,
        now: Moment,
        forgotten: Option<Moment>,
    ) -> (&mut Watch, &Feed<Serial>) {
        if self.lines.len() == MOST_LINES && !self.lines.contains_key(&key) {
            self.lines.clear();
            self.doubt_before = now;
        }
        let new = || Watch { line: Line::new(&self.feed, gone_before - self.longest_placing), blind_until: forgotten };
        let watch = self.lines.entry(key).or_insert_with(new);
        if forgotten.is_some_and(|until| watch.line.forget(&self.feed, until)) {
            watch.blind_until = forgotten;
        }
        (watch, &self.feed)
    }
}
