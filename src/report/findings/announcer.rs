//! Tells of each finding once while a run goes on, and again when it has ended or grown much worse.

use std::collections::BTreeMap;

use serde_json::Value;

use super::finding::Finding;
use super::kind::FindingKind;
use crate::model::{HashMap, Nanos, SECOND, Stamp};
use crate::report::rows::hash;

/// A finding has grown much worse when its count is this many times what was last told.
const WORSE: u64 = 10;
/// Trouble that consists of single events has ended when none has come for this long.
const QUIET: Nanos = 60 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    New,
    Worse,
    Ended,
}

impl Turn {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Turn::New => "new",
            Turn::Worse => "worse",
            Turn::Ended => "ended",
        }
    }
}

pub(crate) struct Announcement {
    pub(crate) turn: Turn,
    pub(crate) finding: Finding,
}

impl Announcement {
    pub(crate) fn is_new(&self) -> bool {
        self.turn == Turn::New
    }

    pub(crate) fn json(&self, command: &str) -> Value {
        let mut row = self.finding.json(command);
        row["state"] = self.turn.name().into();
        row["ended"] = (self.turn == Turn::Ended).into();
        row
    }

    pub(crate) fn headline(&self) -> String {
        format!("{}: {}", self.turn.name(), self.finding.headline())
    }

    pub(crate) fn text(&self, command: &str) -> String {
        if self.turn == Turn::New { format!("new: {}\n", self.finding.text(command)) } else { self.headline() + "\n" }
    }
}

struct Known {
    finding: Finding,
    told_count: u64,
    has_ended: bool,
}

/// It holds only what the detectors still report, so it is as bounded as they are.
#[derive(Default)]
pub(crate) struct Announcer(BTreeMap<u64, Known>);

impl Finding {
    /// Gives what stays the same while the finding grows.
    fn identity(&self) -> u64 {
        let party = match self.kind {
            FindingKind::BrokerShutdown => return hash((self.kind, self.evidence.first.moment)),
            // Its busiest publisher may change.
            FindingKind::MessagesLost | FindingKind::QueueGrowing | FindingKind::NoConsumer => None,
            _ => Some(&self.evidence.party),
        };
        // The first sentence of the advice follows from the cause, and the rest from the certainty.
        let cause = self.advice.split('.').next().filter(|_| self.kind != FindingKind::QueueGrowing);
        hash((self.kind, party, &self.evidence.vhost, &self.queue, &self.exchange, cause))
    }

    fn has_ended(&self, now: Stamp) -> bool {
        // These are states, which last until the capture shows their end.
        let is_lasting = matches!(
            self.kind,
            FindingKind::BrokerShutdown
                | FindingKind::QueueGrowing
                | FindingKind::NoConsumer
                | FindingKind::PeerUnreachable
                | FindingKind::BrokerSilent
                | FindingKind::Blocked
                | FindingKind::NotReading
                | FindingKind::ConsumerCancelled
                | FindingKind::UnackedBacklog
        );
        self.is_over || (!is_lasting && now.moment - self.evidence.last.moment > QUIET)
    }
}

impl Announcer {
    /// Takes all findings as they are now, and gives what has changed.
    pub(crate) fn update(&mut self, findings: Vec<Finding>, now: Stamp) -> Vec<Announcement> {
        let mut earlier = std::mem::take(&mut self.0);
        let mut news = Vec::new();
        for finding in findings {
            let identity = finding.identity();
            if self.0.contains_key(&identity) {
                continue;
            }
            let count = finding.evidence.count;
            let has_ended = finding.has_ended(now);
            let known = earlier.remove(&identity);
            let turn = match &known {
                None => Some(Turn::New),
                Some(known) if known.has_ended => (!has_ended || count > known.told_count).then_some(Turn::New),
                Some(_) if has_ended => Some(Turn::Ended),
                Some(known) => (count >= known.told_count.saturating_mul(WORSE)).then_some(Turn::Worse),
            };
            news.extend(turn.map(|turn| Announcement { turn, finding: finding.clone() }));
            let told_count = known.filter(|_| turn.is_none()).map_or(count.max(1), |known| known.told_count);
            // One that is over when it is first told has its end told next time.
            self.0.insert(identity, Known { finding, told_count, has_ended: has_ended && turn != Some(Turn::New) });
        }
        let gone = earlier.into_values().filter(|known| !known.has_ended);
        news.extend(gone.map(|known| Announcement { turn: Turn::Ended, finding: known.finding }));
        news
    }

    /// Gives all findings, or only those that have not ended, worst first.
    pub(crate) fn findings(&self, only_open: bool) -> Vec<&Finding> {
        let mut open: Vec<&Finding> =
            self.0.values().filter(|known| !(only_open && known.has_ended)).map(|known| &known.finding).collect();
        open.sort_by_key(|finding| finding.rank());
        open
    }

    pub(crate) fn open_counts(&self) -> HashMap<FindingKind, i64> {
        let mut counts = HashMap::default();
        for finding in self.findings(true) {
            *counts.entry(finding.kind).or_default() += 1;
        }
        counts
    }
}
