//! What one side has sent and its peer has not acknowledged.

use std::collections::VecDeque;

use crate::model::{MILLISECOND, Nanos, SECOND, Stamp};

/// Only the oldest segments in flight are remembered. Without one, a later segment stands for the first in flight.
const MOST_SEGMENTS: usize = 32;
/// A lost segment or two is normal. Linux sends a segment for the fourth time after 1.4 s at the earliest.
const LEAST_RESENDS: u8 = 3;
const LEAST_WAIT: Nanos = 2 * SECOND;
/// Copies that follow each other sooner than any retransmission timer were captured on two interfaces.
const SHORTEST_TIMEOUT: Nanos = 100 * MILLISECOND;

#[derive(Default)]
pub(super) struct Flight {
    /// Each segment has the offset of its first byte.
    segments: VecDeque<(i64, Stamp)>,
    acknowledged: i64,
    resends: u8,
    last_resend: Option<Stamp>,
    pub(super) is_stalled: bool,
}

impl Flight {
    #[inline]
    pub(super) fn send(&mut self, at: i64, stamp: Stamp) {
        if self.segments.len() < MOST_SEGMENTS {
            self.segments.push_back((at, stamp));
        }
    }

    /// Notes the peer's acknowledgement, and says whether it ends a stall.
    #[inline]
    pub(super) fn acknowledge(&mut self, until: i64) -> bool {
        if until <= self.acknowledged {
            return false;
        }
        self.acknowledged = until;
        self.resends = 0;
        while self.segments.front().is_some_and(|&(at, _)| at < until) {
            self.segments.pop_front();
        }
        std::mem::take(&mut self.is_stalled)
    }

    /// Notes bytes that were sent before. If that makes a stall, it gives the packet with which the stall began.
    pub(super) fn resend(&mut self, at: i64, end: i64, stamp: Stamp) -> Option<Stamp> {
        if !(at..end).contains(&self.acknowledged) {
            return None;
        }
        if self.segments.is_empty() {
            self.segments.push_back((self.acknowledged, stamp));
        }
        let since = self.oldest()?;
        let previous = self.last_resend.filter(|_| self.resends > 0).unwrap_or(since);
        if stamp.moment - previous.moment < SHORTEST_TIMEOUT {
            return None;
        }
        self.last_resend = Some(stamp);
        self.resends = self.resends.saturating_add(1);
        let is_stalled = self.resends >= LEAST_RESENDS && stamp.moment - since.moment >= LEAST_WAIT;
        (is_stalled && !std::mem::replace(&mut self.is_stalled, true)).then_some(since)
    }

    /// Gives a packet from which on nothing has been acknowledged.
    pub(super) fn oldest(&self) -> Option<Stamp> {
        self.segments.front().map(|&(_, stamp)| stamp)
    }
}
