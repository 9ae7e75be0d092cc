//! Counts every message by its way and its interval of time, so that the page can add up any selection exactly.
//!
//! Intervals widen as the capture goes on. If there are too many ways, the quietest give up fields, and no count is lost.

use std::collections::BTreeMap;

use serde_json::Value;

use super::embedding::embedded;
use super::way::{Blur, Way};
use crate::model::{HashMap, MILLISECOND, Message, Nanos, Outcome, Record, Timestamp};
use crate::report::queues::Lost;

const MOST_INTERVALS: i64 = 240;
const LEAST_INTERVALS: i64 = 20;
const LEAST_PER_INTERVAL: i64 = 4;
const MOST_WAYS: usize = 12_000;
const MOST_CELLS: usize = 120_000;
/// Each width, in milliseconds, divides the next, so that intervals merge whole. After a day they double.
const WIDTHS: [i64; 16] =
    [1, 5, 10, 50, 100, 500, 1000, 5000, 10_000, 30_000, 60_000, 300_000, 600_000, 1_800_000, 3_600_000, 21_600_000];
/// Messages without a time are counted in this interval.
const UNTIMED: i64 = i64::MIN;

/// What one way did in one interval.
#[derive(Clone, Copy, Default)]
struct Cell {
    count: i64,
    /// The change is the deliveries that began to be unacked, less those that ceased to be.
    unacked_change: i64,
    /// So many deliveries have a known wait. The times are in microseconds.
    waits: i64,
    total_wait: i64,
    longest_wait: i64,
}

impl Cell {
    fn absorb(&mut self, other: Cell) {
        self.count += other.count;
        self.unacked_change += other.unacked_change;
        self.waits += other.waits;
        self.total_wait = self.total_wait.saturating_add(other.total_wait);
        self.longest_wait = self.longest_wait.max(other.longest_wait);
    }
}

/// The key is the number of the interval, counted from 1970.
type Cells = BTreeMap<i64, Cell>;

pub(super) struct Counts {
    ways: HashMap<Way, Cells>,
    cell_count: usize,
    pub(super) width: Nanos,
    pub(super) period: Option<[Timestamp; 2]>,
}

impl Counts {
    pub(super) fn new() -> Counts {
        Counts { ways: HashMap::default(), cell_count: 0, width: MILLISECOND, period: None }
    }

    fn interval(&self, time: Timestamp) -> i64 {
        time.known().map_or(UNTIMED, |time| time.0.div_euclid(self.width))
    }

    /// Makes the intervals reach to a time.
    pub(super) fn cover(&mut self, time: Timestamp) {
        let Some(time) = time.known() else { return };
        let [first, last] = self.period.map_or([time; 2], |[first, last]| [first.min(time), last.max(time)]);
        self.period = Some([first, last]);
        while self.interval(last) - self.interval(first) >= MOST_INTERVALS {
            self.widen();
        }
    }

    /// Gives the factor by which the intervals widen next.
    fn factor(&self) -> i64 {
        let wider = WIDTHS.iter().map(|width| width * MILLISECOND).find(|&width| width > self.width);
        wider.map_or(2, |wider| wider / self.width)
    }

    fn widen(&mut self) {
        let factor = self.factor();
        self.width *= factor;
        for cells in self.ways.values_mut() {
            for (interval, cell) in std::mem::take(cells) {
                let wide = if interval == UNTIMED { UNTIMED } else { interval.div_euclid(factor) };
                cells.entry(wide).or_default().absorb(cell);
            }
        }
        self.cell_count = self.ways.values().map(Cells::len).sum();
    }

    /// Widens intervals that hold so few messages that a chart of them would be noise.
    pub(super) fn smooth(&mut self) {
        let Some([first, last]) = self.period else { return };
        let messages: i64 = self.ways.values().flat_map(Cells::values).map(|cell| cell.count).sum();
        loop {
            let intervals = self.interval(last) - self.interval(first) + 1;
            if messages >= intervals * LEAST_PER_INTERVAL || intervals / self.factor() < LEAST_INTERVALS {
                return;
            }
            self.widen();
        }
    }

    /// Adds a cell, and counts its delivery as no longer unacked from `settled` on.
    fn add(&mut self, way: Way, time: Timestamp, cell: Cell, settled: Option<Timestamp>) {
        self.cover(time);
        self.cover(settled.unwrap_or(time));
        let (interval, settled) = (self.interval(time), settled.map(|time| self.interval(time)));
        let cells = self.ways.entry(way).or_default();
        let before = cells.len();
        cells.entry(interval).or_default().absorb(cell);
        if let Some(settled) = settled {
            cells.entry(settled).or_default().unacked_change -= 1;
        }
        self.cell_count += cells.len() - before;
        if self.ways.len() > MOST_WAYS || self.cell_count > MOST_CELLS {
            self.shrink();
        }
    }

    pub(super) fn add_message(&mut self, record: &Record, message: &Message) {
        let stamp = record.stamp;
        let mut cell = Cell { count: 1, ..Cell::default() };
        let mut settled = None;
        if message.kind.is_delivery() && stamp.time.known().is_some() {
            if let Some(wait) = message.link.publisher().and_then(|publisher| stamp.measured(publisher.latency)) {
                let micros = wait.max(0) / 1000;
                cell = Cell { waits: 1, total_wait: micros, longest_wait: micros, ..cell };
            }
            if !matches!(message.outcome, Outcome::AutoAcked | Outcome::Unknown) {
                cell.unacked_change = 1;
                let end = message.settled_at.filter(|_| !message.is_still_open);
                settled = end.map(|end| Timestamp(stamp.time.0.saturating_add((end - stamp.moment).max(0))));
            }
        }
        self.add(Way::of(record, message), stamp.time, cell, settled);
    }

    pub(super) fn add_loss(&mut self, lost: &Lost) {
        self.add(Way::of_loss(lost), lost.entry.stamp.time, Cell { count: 1, ..Cell::default() }, None);
    }

    /// Frees a quarter of the ways and cells, if it can. Ways with trouble, and busy ones, keep their fields longest.
    #[cold]
    fn shrink(&mut self) {
        let (most_ways, most_cells) = (self.ways.len() * 3 / 4, self.cell_count * 3 / 4);
        // Each step takes this percentage of the ways, from the quietest on.
        let steps = [
            (Blur::Publisher, 50),
            (Blur::Publisher, 90),
            (Blur::Address, 50),
            (Blur::Names, 50),
            (Blur::Names, 90),
            (Blur::Names, 100),
        ];
        for (blur, percent) in steps {
            let mut ways: Vec<(Way, Cells)> = self.ways.drain().collect();
            // The order of a hash table must not show in the page.
            ways.sort_by(|first, second| first.0.cmp(&second.0));
            ways.sort_by_cached_key(|(way, cells)| {
                (way.is_trouble(), cells.values().map(|cell| cell.count).sum::<i64>())
            });
            let blurred = ways.len() * percent / 100;
            for (place, (way, cells)) in ways.into_iter().enumerate() {
                let merged = self.ways.entry(if place < blurred { way.blurred(blur) } else { way }).or_default();
                for (interval, cell) in cells {
                    merged.entry(interval).or_default().absorb(cell);
                }
            }
            self.cell_count = self.ways.values().map(Cells::len).sum();
            let has_room = self.ways.len() <= MOST_WAYS * 3 / 4 && self.cell_count <= MOST_CELLS * 3 / 4;
            if has_room && (self.ways.len() <= most_ways || self.cell_count <= most_cells) {
                return;
            }
        }
    }

    /// Gives each way with six numbers for each of its cells. The first is the interval's place, or -1 without a time.
    fn json(&self) -> Value {
        let first = self.period.map_or(0, |[first, _]| self.interval(first));
        let numbers = |(&interval, cell): (&i64, &Cell)| {
            let place = if interval == UNTIMED { -1 } else { interval - first };
            [place, cell.count, cell.unacked_change, cell.waits, cell.total_wait, cell.longest_wait]
        };
        let mut ways: Vec<_> = self.ways.iter().collect();
        ways.sort_by_key(|(way, _)| *way);
        ways.into_iter().map(|(way, cells)| way.json(cells.iter().flat_map(numbers).collect())).collect()
    }

    /// Gives the counts as JSON of at most so many bytes, unless ways without any names take more.
    pub(super) fn embedded(&mut self, bytes: usize) -> String {
        loop {
            let (text, before) = (embedded(&self.json()), self.ways.len());
            if text.len() <= bytes {
                return text;
            }
            self.shrink();
            if self.ways.len() == before {
                return text;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::SECOND;

    #[test]
    fn too_many_ways_lose_no_count_and_the_busiest_keeps_its_names() {
        let mut counts = Counts::new();
        for number in 1..=15_000 {
            for own in [number, 0] {
                let time = Timestamp(i64::from(number) * SECOND);
                counts.add(Way::numbered(own), time, Cell { count: 1, ..Cell::default() }, None);
            }
        }
        let total = |cells: &Cells| cells.values().map(|cell| cell.count).sum::<i64>();
        assert!(counts.ways.len() <= MOST_WAYS);
        assert_eq!(counts.ways.values().map(total).sum::<i64>(), 30_000);
        assert_eq!(total(&counts.ways[&Way::numbered(0)]), 15_000);
        assert_eq!(counts.width, 300 * SECOND);
    }
}
