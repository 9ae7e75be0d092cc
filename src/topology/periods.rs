//! The times at which something was going on.

use std::collections::VecDeque;

use crate::model::Moment;

/// With more than this many, the oldest two become one.
const MOST_PERIODS: usize = 32;

/// The periods are sorted and do not overlap.
#[derive(Debug, Default)]
pub(crate) struct Periods(VecDeque<(Moment, Moment)>);

impl Periods {
    pub(crate) fn add(&mut self, mut from: Moment, mut to: Moment) {
        while let Some(&(last_from, last_to)) = self.0.back().filter(|(_, last_to)| *last_to >= from) {
            from = from.min(last_from);
            to = to.max(last_to);
            self.0.pop_back();
        }
        self.0.push_back((from, to));
        if self.0.len() > MOST_PERIODS
            && let Some((first_from, _)) = self.0.pop_front()
        {
            self.0[0].0 = first_from;
        }
    }

    /// Gives the end of the last period that overlaps this one.
    #[inline]
    pub(crate) fn end_of_overlap(&self, from: Moment, to: Moment) -> Option<Moment> {
        let mut recent = self.0.iter().rev().take_while(|&&(_, end)| end >= from);
        recent.find(|&&(start, _)| start <= to).map(|&(_, end)| end)
    }

    /// Gives the start of the first period and the end of the last, among those that end at `moment` or later.
    pub(crate) fn span_since(&self, moment: Moment) -> Option<(Moment, Moment)> {
        let (from, _) = self.0.iter().find(|&&(_, end)| end >= moment)?;
        Some((*from, self.end()?))
    }

    pub(crate) fn end(&self) -> Option<Moment> {
        self.0.back().map(|&(_, end)| end)
    }

    #[inline]
    pub(crate) fn overlap(&self, from: Moment, to: Moment) -> bool {
        self.end_of_overlap(from, to).is_some()
    }
}
