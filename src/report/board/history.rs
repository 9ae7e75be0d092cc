//! Samples of the counts that the reports keep, from which `top` has its rates and charts.

use crate::model::{HashMap, Moment, Nanos, SECOND};
use crate::report::sheet::sparkline;

const MOST_SAMPLES: usize = 24;
/// On a live source, a rate is the mean over this many samples.
const RATE_SAMPLES: usize = 5;

/// A row has two counts: what went in, and what came out.
pub(super) type Counts = [u64; 2];

pub(super) struct History {
    /// All rows have a sample for each of these moments.
    moments: Vec<Moment>,
    rows: HashMap<u64, Vec<Counts>>,
    interval: Nanos,
    /// A file is shown as a whole, so its samples are thinned out and not dropped.
    spans_all: bool,
}

impl History {
    pub(super) fn new(spans_all: bool) -> History {
        History { moments: Vec::new(), rows: HashMap::default(), interval: SECOND, spans_all }
    }

    pub(super) fn spans_all(&self) -> bool {
        self.spans_all
    }

    pub(super) fn is_due(&self, now: Moment) -> bool {
        self.moments.last().is_none_or(|&last| now - last >= self.interval)
    }

    /// Adds a sample of every row, and forgets the rows that are gone.
    pub(super) fn sample(&mut self, now: Moment, counts: impl Iterator<Item = (u64, Counts)>) {
        let mut earlier = std::mem::take(&mut self.rows);
        for (key, counts) in counts {
            let mut samples = earlier.remove(&key).unwrap_or_else(|| vec![[0; 2]; self.moments.len()]);
            samples.push(counts);
            self.rows.insert(key, samples);
        }
        self.moments.push(now);
        if self.moments.len() <= MOST_SAMPLES {
            return;
        }
        let is_kept = |place: usize| if self.spans_all { place.is_multiple_of(2) } else { place > 0 };
        fn thin<T>(samples: &mut Vec<T>, is_kept: impl Fn(usize) -> bool) {
            let mut places = 0..;
            samples.retain(|_| places.next().is_some_and(&is_kept));
        }
        thin(&mut self.moments, is_kept);
        for samples in self.rows.values_mut() {
            thin(samples, is_kept);
        }
        if self.spans_all {
            self.interval *= 2;
        }
    }

    /// Gives one of a row's counts for each second.
    pub(super) fn rate(&self, key: u64, which: usize) -> Option<f64> {
        let last = self.moments.len().checked_sub(1)?;
        let first = if self.spans_all { 0 } else { last.saturating_sub(RATE_SAMPLES) };
        let span = Some(self.moments[last] - self.moments[first]).filter(|&span| span > 0)?;
        let samples = self.rows.get(&key)?;
        Some(samples[last][which].saturating_sub(samples[first][which]) as f64 * SECOND as f64 / span as f64)
    }

    /// Draws one of a row's counts, in at most so many bars.
    pub(super) fn chart(&self, key: u64, which: usize, bars: usize) -> String {
        let Some(samples) = self.rows.get(&key) else { return String::new() };
        let steps = samples.len() - 1;
        let stride = if self.spans_all { steps.div_ceil(bars).max(1) } else { 1 };
        let first = if self.spans_all { 0 } else { steps.saturating_sub(bars) };
        // Samples are not evenly spaced where a capture has a pause, so each bar is a rate.
        let rate = |from: usize| {
            let to = (from + stride).min(steps);
            let count = samples[to][which].saturating_sub(samples[from][which]);
            (count as f64 * 1e12 / (self.moments[to] - self.moments[from]).max(1) as f64).ceil() as u64
        };
        sparkline(&(first..steps).step_by(stride).map(rate).collect::<Vec<_>>())
    }
}
