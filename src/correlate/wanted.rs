//! What a delivery and its publish must have in common.

use smallvec::SmallVec;

use super::index::{Fate, Publish, Shape};
use super::twins::Twins;
use super::vhosts::UNKNOWN_VHOST;
use crate::model::{Fingerprint, Message, Moment, Trait, deaths};

/// Beyond so many classes with one fingerprint, only the one of the very same shape is looked for.
const MOST_COMPARED_CLASSES: usize = 256;

/// What comes from the header section of AMQP 1.0, which a broker writes anew for each delivery.
const V10_HEADER: [Trait; 3] = [Trait::Priority, Trait::Expiration, Trait::Structure];

/// The delivery in hand.
pub(super) struct Wanted<'a> {
    pub(super) message: &'a Message,
    /// The id of the queue that the message names.
    pub(super) queue: Option<u32>,
    pub(super) fingerprint: Fingerprint,
    pub(super) shape: Shape,
    pub(super) now: Moment,
    /// Its publish was sent by then, on the run's clock.
    pub(super) until: Moment,
    /// It came from another broker, which may have changed all but the fingerprint.
    pub(super) has_crossed: bool,
    /// For a dead letter, the route by which it was published.
    pub(super) first_route: Option<u64>,
    pub(super) rivals: (usize, usize),
}

impl Wanted<'_> {
    fn fits(&self, published: &Shape, is_class: bool) -> bool {
        let (own, marks) = (if is_class { self.shape.class() } else { self.shape }, self.message.marks);
        if self.has_crossed {
            return true;
        }
        let died_since = own.has_died && !published.has_died;
        let route = if died_since { self.first_route.unwrap_or(0) } else { own.route };
        let may_differ = |place: usize| {
            own.is_v10 != published.is_v10
                || (own.is_v10 && V10_HEADER.iter().any(|&own| own as usize == place))
                || (own.has_died && (place == Trait::Expiration as usize || place == Trait::CarbonCopies as usize))
                || (marks.from_stream && (place == Trait::Structure as usize || place == Trait::CarbonCopies as usize))
                || (marks.restamped && place == Trait::Timestamp as usize)
        };
        (own.realm == published.realm || own.realm == UNKNOWN_VHOST || published.realm == UNKNOWN_VHOST)
            && (route == published.route
                || route == 0
                || published.route == 0
                || (own.has_died && !died_since && self.died_by(published.route)))
            && (own.traits == published.traits
                || (0..own.traits.0.len())
                    .all(|place| own.traits.0[place] == published.traits.0[place] || may_differ(place)))
    }

    fn died_by(&self, route: u64) -> bool {
        deaths(self.message).any(|death| death.route() == Some(route))
    }

    pub(super) fn accepts(&self, publish: &Publish) -> bool {
        publish.fingerprint == self.fingerprint && publish.fate != Fate::Refused && self.fits(&publish.shape, false)
    }

    /// Whether it comes straight from its publish, for the first time.
    pub(super) fn is_fresh(&self) -> bool {
        !self.has_crossed
            && !self.shape.has_died
            && self.message.redelivered != Some(true)
            && !self.message.marks.from_stream
    }

    pub(super) fn fitting_classes(&self, twins: &Twins) -> (SmallVec<[Shape; 2]>, bool) {
        let marks = self.message.marks;
        let is_vague =
            self.shape.realm == UNKNOWN_VHOST || self.shape.route == 0 || self.shape.is_v10 || twins.has_vague_classes;
        let is_changed = self.has_crossed || self.shape.has_died || marks.restamped || marks.from_stream;
        let has_begun = |shape: &Shape| {
            twins.classes.get(shape).is_some_and(|class| class.feed.nth_sent_by(0, self.until).is_some())
        };
        if (is_vague || is_changed) && twins.classes.len() <= MOST_COMPARED_CLASSES {
            let mut shapes: SmallVec<[Shape; 2]> =
                twins.classes.keys().copied().filter(|shape| self.fits(shape, true)).filter(has_begun).collect();
            shapes.sort_by_key(|shape| twins.classes[shape].first);
            return (shapes, false);
        }
        let route = self.first_route.unwrap_or(self.shape.route);
        let same = Shape { route, has_died: false, ..self.shape.class() };
        (
            Some(same).into_iter().filter(has_begun).collect(),
            self.has_crossed || (is_vague && twins.has_vague_classes && same.route == 0),
        )
    }
}
