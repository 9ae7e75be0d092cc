//! What the reports give while a run goes on: findings as they come, metrics, and the rows of `top`.

use super::board::{JOURNEYS_A_SECOND, Line, Sources, Tab};
use super::findings::{Announcement, Finding};
use super::views::journeys::Topic;
use super::{Observers, Reports};
use crate::export::words::counted;
use crate::filter::Filter;
use crate::model::{Health, Limit, Moment, Nanos, SECOND, Stamp};

/// An answer to a publish without confirms comes within this time, or hardly at all.
const ANSWER_TIME: Nanos = SECOND;

const KEPT_AFTER_END: Nanos = 120 * SECOND;

impl Observers {
    pub(super) fn sample(&mut self, now: Moment, filter: &Filter) {
        if let Some(board) = &mut self.board {
            self.flows.catch_up();
            board.sample(now, &Sources { queues: &self.detectors.queues, flows: &self.flows, filter });
        }
    }
}

impl Reports {
    pub(crate) fn is_live(&self) -> bool {
        self.options.is_live
    }

    /// Looks at all that has come, and gives the findings that are new, worse or over. Time has run until `passed`.
    pub(crate) fn watch(&mut self, mut health: Health, passed: Option<Stamp>) -> Vec<Announcement> {
        let queues = &mut self.observers.detectors.queues;
        if let Some(passed) = passed
            .filter(|passed| self.options.is_live && (queues.began.is_none() || passed.moment > queues.now.moment))
        {
            queues.now = Stamp { packet: queues.now.packet, ..passed };
        }
        let now = queues.now;
        // Only the page lists the consumers of the whole run from here.
        if self.options.is_live && self.options.html.is_none() {
            queues.consumers.drop_finished(now.moment - KEPT_AFTER_END);
        }
        if self.options.is_live {
            self.revisions.conclude_sent(now.moment - ANSWER_TIME, &mut self.observers);
            if self.observers.board.as_ref().is_some_and(|board| passed.is_some() && board.is_due(now.moment)) {
                self.observers.sample(now.moment, &self.options.filter);
            }
        }
        let Observers { detectors, flows, metrics, .. } = &self.observers;
        let findings = detectors.poll(&self.options.filter, &health);
        health.reached(Limit::LateOutcomes, self.revisions.missed);
        health.reached(Limit::ReportRows, flows.rows.left_out + detectors.left_out());
        let news = self.announcer.update(findings, now);
        if let Some(metrics) = metrics {
            metrics.refresh(&health, &self.announcer);
        }
        self.health_so_far = health;
        news
    }

    /// Notes that a file has been read to its end, and is still being looked at.
    pub(crate) fn end_input(&mut self, health: Health) {
        self.revisions.finish(&mut self.observers);
        self.observers.sample(self.observers.detectors.queues.now.moment, &self.options.filter);
        self.watch(health, None);
        self.has_ended = true;
    }

    pub(crate) fn board_lines(&mut self, tab: Tab, search: &str, bars: usize) -> (Vec<Line>, usize) {
        let Observers { board, detectors, flows, .. } = &mut self.observers;
        flows.catch_up();
        let sources = Sources { queues: &detectors.queues, flows, filter: &self.options.filter };
        board.as_ref().map(|board| board.lines(tab, &sources, search, bars)).unwrap_or_default()
    }

    pub(crate) fn board_journeys(&mut self, topic: &Topic) -> Vec<(String, String)> {
        let Observers { board, detectors, .. } = &mut self.observers;
        board.as_mut().map(|board| board.journeys(topic, &detectors.queues)).unwrap_or_default()
    }

    /// Gives the number of journeys a second that a flow is held to, once that has left any out.
    pub(crate) fn board_quota(&self) -> Option<u32> {
        self.observers.board.as_ref().filter(|board| board.has_skipped_journeys()).map(|_| JOURNEYS_A_SECOND)
    }

    /// Gives a line and the whole text of each finding. Those of a live source go when they have ended.
    pub(crate) fn open_findings(&self) -> Vec<(String, String)> {
        let texts = |finding: &Finding| (finding.headline(), finding.text(&self.options.command));
        self.announcer.findings(self.options.is_live).into_iter().map(texts).collect()
    }

    /// Gives the time that has been reached, and what the capture lacks.
    pub(crate) fn status(&self) -> String {
        let health = &self.health_so_far;
        let queues = &self.observers.detectors.queues;
        let time = if queues.now == Stamp::default() { String::new() } else { queues.now.time.clock() };
        let state = match (self.options.is_live, self.has_ended) {
            (true, _) => time,
            (false, false) => format!("reading, at {time}"),
            (false, true) => format!("whole, to {time}"),
        };
        let losses = [
            (health.dropped_packets + health.untraced_reads, "dropped packet"),
            (health.gaps, "gap"),
            (health.unread_connections, "unread connection"),
            (health.limits.len() as u64, "full table"),
        ];
        let losses = losses.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(count, noun));
        [state, counted(health.packets, "packet")].into_iter().chain(losses).collect::<Vec<_>>().join(", ")
    }
}
