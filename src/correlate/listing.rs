//! Names twins without regard to their order, where that is not known.

use std::ops::RangeInclusive;

use super::publish::{Publish, Publishes, Serial};
use super::suspects::Suspects;
use super::twins::Twins;
use super::wanted::{Classes, Wanted};
use crate::model::Moment;

/// This many publishes of a class are looked at. Beyond that the answer is "and more".
const MOST_LISTED: usize = 32;

pub(super) struct Listing<'a> {
    pub(super) wanted: &'a Wanted<'a>,
    pub(super) classes: &'a Classes,
    pub(super) twins: &'a Twins,
    pub(super) publishes: &'a Publishes,
}

impl Listing<'_> {
    /// Gives the publish that fits the delivery, if there is exactly one.
    pub(super) fn only(&self) -> Option<Serial> {
        let mut only = None;
        for shape in &self.classes.shapes {
            let sent = self.twins.classes[shape]
                .feed
                .items()
                .iter()
                .filter_map(|&serial| Some((serial, self.publishes.get(serial)?)));
            for (place, (serial, publish)) in
                sent.take_while(|(_, publish)| publish.seen <= self.wanted.until).enumerate()
            {
                if place == MOST_LISTED || (self.wanted.accepts(publish) && only.replace(serial).is_some()) {
                    return None;
                }
            }
        }
        only.filter(|_| !self.classes.has_more)
    }

    /// Hands over the latest publishes that fit. Gives the moment by which all that it has not looked at were placed.
    pub(super) fn latest(&self, take: &mut impl FnMut(Serial)) -> Option<Moment> {
        let mut rest = self.classes.has_more.then_some(Moment::NEVER);
        for class in self.classes.shapes.iter().map(|shape| &self.twins.classes[shape]) {
            let serials = class.feed.items();
            let is_sent =
                |&serial: &Serial| self.publishes.get(serial).is_none_or(|publish| publish.seen <= self.wanted.until);
            for (place, &serial) in serials.range(..serials.partition_point(is_sent)).rev().enumerate() {
                let Some(publish) = self.publishes.get(serial) else { break };
                if place == MOST_LISTED {
                    rest = rest.max(Some(publish.seen + class.placing()(serial)));
                    break;
                }
                if self.wanted.accepts(publish) {
                    take(serial);
                }
            }
        }
        rest
    }

    pub(super) fn add_all(&self, suspects: &mut Suspects) {
        self.add(Moment::EARLIEST..=self.wanted.until, |_| true, suspects);
        if self.classes.has_more {
            suspects.add_rest();
        }
    }

    /// Adds the fitting publishes that may have entered a queue in this period. Says whether there are any.
    pub(super) fn add(
        &self,
        period: RangeInclusive<Moment>,
        is_wanted: impl Fn(&Publish) -> bool,
        suspects: &mut Suspects,
    ) -> bool {
        let mut has_any = false;
        for shape in &self.classes.shapes {
            let class = &self.twins.classes[shape];
            let serials = class.feed.items();
            let end = serials.partition_point(|&serial| {
                self.publishes.get(serial).is_none_or(|publish| publish.seen <= *period.end())
            });
            let latest_first =
                serials.range(..end).rev().filter_map(|&serial| Some((serial, self.publishes.get(serial)?)));
            let placing = class.placing();
            let in_period =
                latest_first.take_while(|(serial, publish)| publish.seen + placing(*serial) >= *period.start());
            for (place, (_, publish)) in in_period.enumerate() {
                if place == MOST_LISTED {
                    suspects.add_rest_of(class);
                    has_any = true;
                    break;
                }
                if publish.latest >= *period.start() && self.wanted.accepts(publish) && is_wanted(publish) {
                    suspects.add(publish);
                    has_any = true;
                }
            }
        }
        has_any
    }
}
