//! Leaves out what the rules say not to trace, and the traffic that is about other traffic.

use std::collections::BTreeSet;

use super::filter::MOST_REMEMBERED;
use crate::amqp::v091::{Property, Value};
use crate::base::Health;
use crate::record::{Category, Event, Id, Message, Record};
use crate::rules::Rules;

/// The connection name and the `app_id` under which this tool publishes.
pub(crate) const OWN_NAME: &str = "amqp-pcap";
const FIREHOSE: &[u8] = b"amq.rabbitmq.trace";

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
    awaited: BTreeSet<Id>,
}

fn is_own(message: &Message) -> bool {
    let properties = message.properties();
    let traced = || properties.headers().get(b"properties").and_then(Value::table)?.text(b"app_id");
    let app = if message.exchange() == Some(FIREHOSE) { traced() } else { properties.text(Property::AppId) };
    app == Some(OWN_NAME.as_bytes())
}

impl Hiding {
    pub(super) fn new(visibility: Visibility) -> Hiding {
        Hiding { visibility, awaited: BTreeSet::new() }
    }

    fn is_system(&self, record: &Record) -> bool {
        let is_brokers =
            |own: &Message| matches!(own.exchange(), Some(FIREHOSE | b"amq.rabbitmq.log" | b"amq.rabbitmq.event"));
        let is_own =
            || record.client.name.as_deref() == Some(OWN_NAME.as_bytes()) || record.message().is_some_and(is_own);
        (!self.visibility.broker && record.message().is_some_and(is_brokers)) || (!self.visibility.own && is_own())
    }

    pub(super) fn apply(&mut self, record: &mut Record, rules: Option<&Rules>, health: &mut Health) {
        if let Event::Outcome(settled) = &record.event {
            return record.selected &= !self.awaited.remove(&settled.of);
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
            self.awaited.insert(record.id);
            if self.awaited.len() > MOST_REMEMBERED {
                self.awaited.pop_first();
            }
        }
    }
}
