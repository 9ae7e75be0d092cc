//! Leaves out what the rules say not to trace, and the traffic that is about other traffic.

use super::MOST_AWAITED;
use super::rules::Rules;
use crate::model::{Category, Event, Health, Newest, OWN_NAME, Record};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Visibility {
    /// What the broker publishes to its trace, log and event exchanges.
    pub(crate) broker: bool,
    /// What this tool publishes. Traced into the same broker, it would never end.
    pub(crate) own: bool,
}

pub(super) struct Hiding {
    visibility: Visibility,
    /// Hidden messages that may still get a late outcome.
    awaited: Newest<()>,
}

impl Hiding {
    pub(super) fn new(visibility: Visibility) -> Hiding {
        Hiding { visibility, awaited: Newest::new(MOST_AWAITED) }
    }

    fn is_system(&self, record: &Record) -> bool {
        let marks = record.message().map(|message| message.marks).unwrap_or_default();
        let is_own = marks.is_own || record.client.name.as_deref() == Some(OWN_NAME.as_bytes());
        (marks.is_brokers && !self.visibility.broker) || (is_own && !self.visibility.own)
    }

    pub(super) fn apply(&mut self, record: &mut Record, rules: Option<&Rules>, health: &mut Health) {
        if let Event::Outcome(settled) = &record.event {
            return record.selected &= self.awaited.remove(settled.of).is_none();
        }
        // Views show parts of messages that are not selected, so the rules go over all.
        let is_traced = rules.is_none_or(|rules| rules.apply(record)) || record.category() == Category::Problem;
        if !record.selected || (is_traced && !self.is_system(record)) {
            return;
        }
        record.selected = false;
        let Some(message) = record.message() else { return };
        *if is_traced { &mut health.system_messages } else { &mut health.untraced_messages } += 1;
        if message.may_change() {
            self.awaited.insert(record.id, ());
        }
    }
}
