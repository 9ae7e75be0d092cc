//! Leaves out what the rules say not to trace, and the traffic that is about other traffic.

use super::rules::Rules;
use crate::model::{Category, Health, OWN_NAME, Record};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Visibility {
    /// What the broker publishes to its trace, log and event exchanges is shown.
    pub(crate) broker: bool,
    /// What this tool publishes is shown. If that were traced into the same broker, it would never end.
    pub(crate) own: bool,
}

impl Visibility {
    fn hides(self, record: &Record) -> bool {
        let marks = record.message().map(|message| message.marks).unwrap_or_default();
        let is_own = marks.is_own || record.client.name.as_deref() == Some(OWN_NAME.as_bytes());
        (marks.is_brokers && !self.broker) || (is_own && !self.own)
    }
}

pub(super) fn apply(record: &mut Record, visibility: Visibility, rules: Option<&Rules>, health: &mut Health) {
    // Views show parts of messages that are not selected, so the rules go over all.
    let is_traced = rules.is_none_or(|rules| rules.apply(record)) || record.category() == Category::Problem;
    if is_traced && !visibility.hides(record) {
        return;
    }
    if record.selected && record.message().is_some() {
        if is_traced {
            health.system_messages += 1;
        } else {
            health.untraced_messages += 1;
        }
    }
    record.deselect();
}
