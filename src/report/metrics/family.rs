//! The metrics of publishes, or those of deliveries, for a bounded number of label sets.

use prometheus::local::LocalHistogram;
use prometheus::{HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts, Registry};

use crate::model::{HashMap, Moment, Nanos, Outcome, SECOND};

/// Each label set has up to 45 series, so the two families have at most 45,000.
const MOST_LABEL_SETS: usize = 500;
const MOST_SHORTCUTS: usize = 1 << 14;
/// A label set that has been idle for this long makes room for a new one.
const IDLE: Nanos = 600 * SECOND;
const OTHER: &str = "(other)";
const BUCKETS: [f64; 12] = [0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0, 30.0, 120.0, 600.0];

/// These are a vhost, an exchange or a queue, and a user.
pub(super) type Labels = [String; 3];

pub(super) struct Family {
    counts: IntCounterVec,
    bytes: IntCounterVec,
    outcomes: IntCounterVec,
    times: Vec<HistogramVec>,
    sets: Vec<Series>,
    places: HashMap<Labels, usize>,
    /// A set is also found by a hash of a connection and a route or queue, which spares making its labels.
    shortcuts: HashMap<u64, usize>,
}

pub(super) struct Series {
    labels: Labels,
    used_at: Moment,
    pub(super) count: IntCounter,
    pub(super) bytes: IntCounter,
    outcomes: [Option<IntCounter>; Outcome::ALL.len()],
    /// These are in the order in which the family was given them.
    times: Vec<LocalHistogram>,
}

/// The name and the help of a metric.
pub(super) type Title = (&'static str, &'static str);

impl Series {
    pub(super) fn time(&self, histogram: usize, nanos: Nanos) {
        self.times[histogram].observe(nanos.max(0) as f64 / SECOND as f64);
    }
}

impl Family {
    /// `titles` are those of the count, the bytes and the outcomes. `place` is `exchange` or `queue`.
    pub(super) fn new(
        registry: &Registry,
        place: &str,
        titles: [Title; 3],
        times: &[Title],
    ) -> prometheus::Result<Family> {
        let counter = |(name, help): Title, labels: &[&str]| {
            let counter = IntCounterVec::new(Opts::new(name, help), labels)?;
            registry.register(Box::new(counter.clone())).map(|()| counter)
        };
        let labels = ["vhost", place, "user"];
        let histogram = |&(name, help): &Title| {
            let histogram = HistogramVec::new(HistogramOpts::new(name, help).buckets(BUCKETS.into()), &labels)?;
            registry.register(Box::new(histogram.clone())).map(|()| histogram)
        };
        Ok(Family {
            counts: counter(titles[0], &labels)?,
            bytes: counter(titles[1], &labels)?,
            outcomes: counter(titles[2], &["vhost", place, "user", "outcome"])?,
            times: times.iter().map(histogram).collect::<Result<_, _>>()?,
            sets: Vec::new(),
            places: HashMap::default(),
            shortcuts: HashMap::default(),
        })
    }

    #[inline]
    pub(super) fn place(&mut self, shortcut: u64, now: Moment, labels: impl FnOnce() -> Labels) -> usize {
        let place = self.shortcuts.get(&shortcut).copied().unwrap_or_else(|| self.find(shortcut, now, labels()));
        self.sets[place].used_at = now;
        place
    }

    pub(super) fn series(&self, place: usize) -> &Series {
        &self.sets[place]
    }

    #[cold]
    fn find(&mut self, shortcut: u64, now: Moment, labels: Labels) -> usize {
        let is_full = |family: &Family| family.sets.len() >= MOST_LABEL_SETS && !family.places.contains_key(&labels);
        if is_full(self) {
            self.drop_idle(now);
        }
        let labels = if is_full(self) { [OTHER; 3].map(String::from) } else { labels };
        let place = *self.places.entry(labels.clone()).or_insert(self.sets.len());
        if place == self.sets.len() {
            self.sets.push(Series {
                used_at: now,
                count: self.counts.with_label_values(&labels),
                bytes: self.bytes.with_label_values(&labels),
                outcomes: Default::default(),
                times: self.times.iter().map(|times| times.with_label_values(&labels).local()).collect(),
                labels,
            });
        }
        if self.shortcuts.len() == MOST_SHORTCUTS {
            self.shortcuts.clear();
        }
        self.shortcuts.insert(shortcut, place);
        place
    }

    fn drop_idle(&mut self, now: Moment) {
        let idle: Vec<Series> = self.sets.extract_if(.., |set| now - set.used_at > IDLE).collect();
        if idle.is_empty() {
            return;
        }
        for Series { labels, .. } in idle {
            // Only a series that does not exist cannot be removed.
            let _ = self.counts.remove_label_values(&labels);
            let _ = self.bytes.remove_label_values(&labels);
            for times in &self.times {
                let _ = times.remove_label_values(&labels);
            }
            for (_, outcome) in Outcome::ALL {
                let _ = self.outcomes.remove_label_values(&[labels[0].as_str(), &labels[1], &labels[2], outcome]);
            }
        }
        self.shortcuts.clear();
        self.places = self.sets.iter().enumerate().map(|(place, set)| (set.labels.clone(), place)).collect();
    }

    pub(super) fn count_outcome(&mut self, place: usize, outcome: Outcome) {
        let Series { labels: [vhost, name, user], outcomes, .. } = &mut self.sets[place];
        let new = || self.outcomes.with_label_values(&[vhost.as_str(), name, user, outcome.name()]);
        outcomes[outcome as usize].get_or_insert_with(new).inc();
    }

    /// Lets a scrape see the times that were counted since the last call.
    pub(super) fn flush(&self) {
        for times in self.sets.iter().flat_map(|set| &set.times) {
            times.flush();
        }
    }
}
