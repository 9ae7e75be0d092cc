//! The latest journeys of each flow, so that a quiet one is not crowded out by busy ones.

use std::collections::VecDeque;

use super::quota::Quota;
use crate::model::{Limits, Message, Record};
use crate::report::queues::Queues;
use crate::report::rows::{Row, Rows};
use crate::report::views::journeys::{Journey, OpenJourneys, Topic, Words};

const JOURNEYS_OF_A_FLOW: usize = 16;
const MOST_LISTED: usize = 200;

pub(super) struct Recent {
    open: OpenJourneys,
    flows: Rows<Kept>,
    /// A file has no quota.
    quota: Option<Quota>,
    pub(super) has_skipped: bool,
}

#[derive(Default)]
struct Kept(VecDeque<Journey>);

impl Row for Kept {
    fn records(&self) -> u64 {
        0
    }
}

impl Recent {
    pub(super) fn new(limits: Limits, payload_bytes: usize, is_live: bool) -> Recent {
        Recent {
            open: OpenJourneys::new(limits, payload_bytes),
            flows: Rows::new(limits.report_rows() / 32),
            quota: is_live.then(Quota::default),
            has_skipped: false,
        }
    }

    pub(super) fn observe(&mut self, record: &Record, account: &Queues) {
        let Some(message) = record.message() else { return };
        let is_admitted = self.quota.as_mut().is_none_or(|quota| quota.admits(record, message));
        if !is_admitted && !self.open.needs(record, message) {
            self.has_skipped = true;
            return;
        }
        self.open.observe(record);
        self.open.make_room(account, &mut |journey| {
            let (_, Kept(kept)) = self.flows.entry(journey.flow(), Kept::default);
            if kept.len() == JOURNEYS_OF_A_FLOW {
                kept.pop_front();
            }
            kept.push_back(journey);
        });
    }

    pub(super) fn conclude(&mut self, record: &Record, message: &Message) {
        self.open.conclude(record, message);
    }

    /// Gives a line and the whole text for the latest journeys of a topic, newest first.
    pub(super) fn list(&mut self, topic: &Topic, account: &Queues) -> Vec<(String, String)> {
        let is_wanted = |journey: &&mut Journey| journey.is_about(topic);
        let kept = self.flows.all.iter_mut().flat_map(|Kept(kept)| kept).filter(is_wanted);
        let mut found: Vec<&mut Journey> = self.open.newest().filter(is_wanted).take(MOST_LISTED).chain(kept).collect();
        found.sort_by_key(|journey| std::cmp::Reverse(journey.began()));
        let texts = |journey: &mut Journey| {
            journey.learn_fates(account);
            let mut text = String::new();
            journey.push_text(&mut Words::default(), &mut text);
            (journey.line(), text)
        };
        found.into_iter().take(MOST_LISTED).map(texts).collect()
    }
}
