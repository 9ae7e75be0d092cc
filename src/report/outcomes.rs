//! Counts messages by their outcome.

use std::fmt;

use crate::model::Outcome;

#[derive(Clone, Debug, Default)]
pub(super) struct Outcomes([u64; Outcome::ALL.len()]);

impl Outcomes {
    pub(super) fn add(&mut self, outcome: Outcome) {
        self.0[outcome as usize] += 1;
    }

    pub(super) fn of(&self, outcome: Outcome) -> u64 {
        self.0[outcome as usize]
    }

    pub(super) fn failures(&self) -> u64 {
        Outcome::ALL.into_iter().filter(|(outcome, _)| outcome.is_failure()).map(|(outcome, _)| self.of(outcome)).sum()
    }

    pub(super) fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    fn named(&self) -> impl Iterator<Item = (&'static str, u64)> {
        Outcome::ALL.into_iter().map(|(outcome, name)| (name, self.of(outcome))).filter(|&(_, count)| count > 0)
    }

    pub(super) fn json(&self) -> serde_json::Value {
        self.named().collect()
    }
}

impl fmt::Display for Outcomes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.named().map(|(name, count)| format!("{count} {name}")).collect::<Vec<_>>().join(", "))
    }
}
