//! Consumers that fall behind, or never acknowledge.

use super::finding::{Evidence, Finding, flag};
use super::kind::FindingKind;
use crate::export::words::{counted, duration, or_unknown};
use crate::model::{HashMap, Moment, Nanos, SECOND};
use crate::report::party::Party;
use crate::report::views::consumers::{Consumer, Consumers};

/// A median of fewer samples than this says little.
const LEAST_SAMPLES: u64 = 5;
const SLOW: Nanos = SECOND;
const SLOW_WORK: Nanos = SECOND / 20;
const TIMES_PEERS: Nanos = 20;
/// A backlog is more than a client's own buffer explains, held for longer than one that acks in batches waits.
const BACKLOG: u64 = 20;
const STALE: Nanos = 5 * SECOND;
/// A few held messages may be long jobs, so they count only after this long.
const STUCK: Nanos = 300 * SECOND;

impl Consumer {
    fn longest_hold(&self, now: Moment) -> Nanos {
        let open = self.open.first().map_or(0, |(_, &since)| now - since);
        self.hold_times.percentile(100).unwrap_or(0).max(open)
    }

    fn typical_time(&self) -> Option<Nanos> {
        self.settle_times.percentile(50).filter(|_| self.settle_times.len >= LEAST_SAMPLES)
    }

    fn prefetch_text(&self) -> String {
        match self.prefetch {
            Some(0) => " It has no prefetch limit.".into(),
            known => known.map(|count| format!(" Its prefetch is {count}.")).unwrap_or_default(),
        }
    }

    fn finding(&self, kind: FindingKind, text: String, advice: &'static str) -> Finding {
        let mut evidence = Evidence::new(&self.client, self.first);
        evidence.add(self.first);
        evidence.add(self.last);
        evidence.count = self.delivered;
        let text = format!(
            "{} on {} {text}{}",
            Party::of(&self.client),
            or_unknown(self.queue.as_deref()),
            self.prefetch_text()
        );
        Finding {
            is_over: !self.is_subscribed() && !self.only_gets,
            queue: self.queue.clone(),
            next: flag("--queue", self.queue.as_deref()) + " --show consumers",
            ..Finding::new(kind, evidence, text, advice)
        }
    }

    fn never_acks(&self, now: Moment) -> Option<Finding> {
        let is_full = self.prefetch.is_some_and(|limit| limit > 0 && self.held() >= limit);
        let is_backlog =
            (self.held() >= BACKLOG && self.longest_hold(now) >= STALE) || (is_full && self.longest_hold(now) >= STUCK);
        if !is_backlog || self.held() != self.delivered {
            return None;
        }
        let held = counted(self.held(), "delivery");
        let oldest = duration(self.longest_hold(now));
        let text = format!("got {held} and acknowledged none; it held the oldest for {oldest}.");
        let advice = "Acknowledge each message once it is processed, and set a prefetch limit.";
        Some(Finding { is_certain: false, ..self.finding(FindingKind::UnackedBacklog, text, advice) })
    }

    /// Gives the time that it usually spends on a message. For one that acks in bursts, that is next to nothing.
    fn typical_work(&self) -> Option<Nanos> {
        let all = self.typical_time()?;
        // Only answers that took a while have a time of work.
        let is_measured = self.work_times.len * 2 > self.settle_times.len;
        if is_measured { self.work_times.percentile(50) } else { Some(all) }
    }

    /// Returns a finding if the consumer is slow. `fastest` is the typical work of the quickest other consumer of its queue.
    fn too_slow(&self, fastest: Option<Nanos>, now: Moment) -> Option<Finding> {
        // One that acks in batches is late by design.
        let own = self.typical_time().filter(|&own| own >= SLOW && self.answers * 2 > self.settle_times.len)?;
        // Each reader of a stream gets every message, so none holds up another.
        let work = self.typical_work().filter(|&work| work >= SLOW_WORK && !self.reads_stream)?;
        let peer = fastest.filter(|&fastest| work >= fastest.saturating_mul(TIMES_PEERS));
        let falls_behind =
            self.held() >= BACKLOG && self.held() * 2 >= self.delivered && self.longest_hold(now) >= STALE;
        let has_equals = fastest.is_some_and(|fastest| work < fastest.saturating_mul(2));
        if peer.is_none() && (!falls_behind || has_equals) {
            return None;
        }
        let pace = self.pace().map(|pace| format!(", one every {}", duration(pace))).unwrap_or_default();
        let comparison =
            peer.map(|peer| format!(" The quickest of its peers takes {}.", duration(peer))).unwrap_or_default();
        let held = self.held();
        let total = counted(self.delivered, "delivery");
        let own = duration(own);
        let text = format!("holds {held} of {total}, and answers after {own}{pace}.{comparison}");
        let advice = "Lower its prefetch so that others get the work, then find what slows it.";
        Some(Finding { is_certain: peer.is_some(), ..self.finding(FindingKind::SlowConsumer, text, advice) })
    }
}

pub(super) fn poll(consumers: &Consumers, now: Moment, findings: &mut Vec<Finding>) {
    // For each queue, these are the two shortest times, as a consumer is not its own peer.
    let mut fastest = HashMap::<_, [Nanos; 2]>::default();
    for own in &consumers.rows.all {
        if let Some((queue, work)) = own.queue.as_ref().zip(own.typical_work()) {
            let [first, second] = fastest.entry((&own.client.vhost, queue)).or_insert([Nanos::MAX; 2]);
            *second = work.max(*first).min(*second);
            *first = work.min(*first);
        }
    }
    for own in &consumers.rows.all {
        let times = own.queue.as_ref().and_then(|queue| fastest.get(&(&own.client.vhost, queue)));
        let other = times.map(|&[first, second]| if own.typical_work() == Some(first) { second } else { first });
        let fastest = other.filter(|&time| time != Nanos::MAX);

        if let Some(finding) = own.never_acks(now).or_else(|| own.too_slow(fastest, now)) {
            findings.push(finding);
        }
    }
}
