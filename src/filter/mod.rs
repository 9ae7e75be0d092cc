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
use self::hiding::Hiding;
pub(crate) use self::hiding::Visibility;
pub(crate) use self::inspect::Inspection;
use self::rules::RuleBook;
use crate::model::{Event, Health, Limits, Name, Newest, Record};

/// Messages that are remembered, so that a late outcome is shown or left out as they were.
const MOST_AWAITED: usize = 1 << 20;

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
    awaited: Newest<()>,
    hiding: Hiding,
    collector: Option<Collector>,
    stop: Arc<AtomicBool>,
    health: Health,
}

impl Selection {
    /// `stop` is set when the count is reached.
    pub(crate) fn new(options: Options, stop: Arc<AtomicBool>) -> Selection {
        let collector = options.span_queue.clone().map(|queue| Collector::new(queue, options.limits));
        Selection {
            awaited: Newest::new(MOST_AWAITED),
            hiding: Hiding::new(options.visibility),
            options,
            collector,
            stop,
            health: Health::default(),
        }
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
        for record in records {
            if is_narrow {
                filter.select(record, &mut self.awaited);
            } else {
                record.selected = filter.admits_category(record);
            }
            self.hiding.apply(record, rules.as_deref(), &mut self.health);
            if let Some(collector) = &mut self.collector {
                collector.apply(record, &mut self.health);
            }
            if let Some(left) = &mut self.options.count {
                record.selected &= *left > 0;
                *left -= u64::from(record.selected && matches!(record.event, Event::Message(_)));
                self.stop.fetch_or(*left == 0, Ordering::Relaxed);
            }
        }
    }
}
