//! Which records are written, and how much of each. It comes after linking, so a delivery still names its publisher.

mod collector;
mod criteria;
mod hiding;
mod inspect;
pub(crate) mod rules;
mod schema;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use self::collector::Collector;
pub(crate) use self::criteria::{Filter, Subject, When};
pub(crate) use self::hiding::Visibility;
pub(crate) use self::inspect::Inspection;
use self::rules::RuleBook;
use crate::model::{Category, Event, Health, Limits, Name, Newest, Record};

const MOST_EXCEPTIONS: usize = 1 << 20;

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) limits: Limits,
    pub(crate) filter: Filter,
    pub(crate) rules: Option<RuleBook>,
    pub(crate) visibility: Visibility,
    /// The queue whose span lists are passed on.
    pub(crate) span_queue: Option<Name>,
    /// Stop after so many selected messages.
    pub(crate) count: Option<u64>,
}

pub(crate) struct Selection {
    options: Options,
    /// A late outcome is shown if its message was. These are the messages that went against the usual choice.
    exceptions: Newest<()>,
    collector: Option<Collector>,
    stop: Arc<AtomicBool>,
    health: Health,
}

impl Selection {
    /// `stop` is set when the count is reached.
    pub(crate) fn new(options: Options, stop: Arc<AtomicBool>) -> Selection {
        let collector = options.span_queue.clone().map(|queue| Collector::new(queue, options.limits));
        Selection { exceptions: Newest::new(MOST_EXCEPTIONS), options, collector, stop, health: Health::default() }
    }

    pub(crate) fn finish(mut self) -> Health {
        self.health.remarks.extend(self.options.rules.and_then(|rules| rules.current().remark()));
        if let Some(queue) = self.options.span_queue.filter(|_| self.health.collected_spans == 0) {
            self.health.remarks.push(format!("No spans were collected from the queue {queue}."));
        }
        self.health
    }

    pub(crate) fn select(&mut self, records: &mut [Record]) {
        let rules = self.options.rules.as_ref().map(RuleBook::current);
        let (filter, is_narrow) = (&self.options.filter, self.options.filter.is_narrow());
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
                *left -= u64::from(record.selected && matches!(record.event, Event::Message(_)));
                self.stop.fetch_or(*left == 0, Ordering::Relaxed);
            }
        }
    }
}
