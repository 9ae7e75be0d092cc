//! Which records are written, and how much of each. It comes after linking, so a delivery still names its publisher.

mod collector;
mod criteria;
mod hiding;
mod inspect;
pub(crate) mod rules;
mod schema;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use self::collector::SpanCollector;
pub(crate) use self::criteria::{Filter, Subject, When};
pub(crate) use self::hiding::Visibility;
pub(crate) use self::inspect::Inspection;
use self::rules::RuleBook;
use crate::model::{Category, Event, Health, Limits, Name, Newest, Record};

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) limits: Limits,
    pub(crate) filter: Filter,
    pub(crate) rules: Option<RuleBook>,
    pub(crate) visibility: Visibility,
    /// The span lists on this queue are passed on.
    pub(crate) span_queue: Option<Name>,
    /// The run stops after this many selected messages.
    pub(crate) count: Option<u64>,
}

pub(crate) struct Selection {
    options: Options,
    /// A late outcome is shown if its message was. To tell, only the messages that went against the usual choice are
    /// kept.
    exceptions: Newest<()>,
    collector: Option<SpanCollector>,
    stop: Arc<AtomicBool>,
    health: Health,
}

impl Selection {
    /// `stop` is set when the count is reached.
    pub(crate) fn new(options: Options, stop: Arc<AtomicBool>) -> Selection {
        let collector = options.span_queue.clone().map(|queue| SpanCollector::new(queue, options.limits));
        // Some of those messages never get an outcome record, so there is room for more than can be unsettled.
        let exceptions = Newest::new(2 * options.limits.unsettled_messages());
        Selection { exceptions, options, collector, stop, health: Health::default() }
    }

    pub(crate) fn finish(mut self) -> Health {
        if let Some(remark) = self.options.rules.and_then(|rules| rules.current().remark()) {
            self.health.remarks.push(remark);
        }
        if let Some(queue) = self.options.span_queue.filter(|_| self.health.collected_spans == 0) {
            self.health.remarks.push(format!("No spans were collected from the queue {queue}."));
        }
        self.health
    }

    pub(crate) fn select(&mut self, records: &mut [Record]) {
        let rules = self.options.rules.as_ref().map(RuleBook::current);
        let filter = &self.options.filter;
        let is_narrow = filter.is_narrow();
        let shows_most = !is_narrow && filter.categories.contains(&Category::Message);
        for record in records {
            if let Event::Outcome(settled) = &record.event {
                record.selected = shows_most != self.exceptions.remove(settled.of).is_some();
            } else {
                if is_narrow {
                    filter.select(record);
                } else {
                    record.selected = filter.admits_category(record);
                }
                hiding::apply(record, self.options.visibility, rules.as_deref(), &mut self.health);
                if record.selected != shows_most && record.message().is_some_and(|message| message.left_early) {
                    self.exceptions.insert(record.id, ());
                }
            }
            if let Some(collector) = &mut self.collector {
                collector.apply(record, &mut self.health);
            }
            if let Some(left) = &mut self.options.count {
                if *left == 0 {
                    record.deselect();
                }
                if record.selected && matches!(record.event, Event::Message(_)) {
                    *left -= 1;
                }
                if *left == 0 {
                    self.stop.store(true, Ordering::Relaxed);
                }
            }
        }
    }
}
