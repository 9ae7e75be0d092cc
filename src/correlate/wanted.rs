//! What a delivery and its publish must have in common.

use smallvec::SmallVec;
use twox_hash::XxHash3_64;

use super::publish::{Fate, Publish, Shape};
use super::twins::Twins;
use crate::model::{Fingerprint, Message, Moment, Protocol, Trait, deaths};
use crate::topology::UNKNOWN_VHOST;

/// Beyond this many classes with one fingerprint, only the one of the very same shape is looked for.
const MOST_COMPARED_CLASSES: usize = 256;

/// These come from the header section of AMQP 1.0, which a broker writes anew for each delivery.
const V10_HEADER: [Trait; 3] = [Trait::Priority, Trait::Expiration, Trait::Structure];

/// The delivery in hand.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub(super) message: &'a Message,
    pub(super) fingerprint: Fingerprint,
    pub(super) shape: Shape,
    pub(super) now: Moment,
    /// Its publish was sent by then, on the run's clock.
    pub(super) until: Moment,
    /// It came from another broker, which may have changed all but the fingerprint.
    pub(super) has_crossed: bool,
    /// A consumer may have changed its `x-` headers when it gave it back.
    pub(super) may_be_modified: bool,
    /// A dead letter was published by this route.
    pub(super) first_route: Option<u64>,
}

/// The classes of twins that a delivery can belong to, the oldest first.
pub(super) struct Classes {
    pub(super) shapes: SmallVec<[Shape; 2]>,
    /// There were too many to compare.
    pub(super) has_more: bool,
}

impl Wanted<'_> {
    #[inline]
    fn fits(&self, own: &Shape, published: &Shape) -> bool {
        if own == published || self.has_crossed {
            return true;
        }
        let died_since = own.has_died && !published.has_died;
        let route = if died_since { self.first_route.unwrap_or(0) } else { own.route };
        let died_by_it = || deaths(self.message).any(|death| death.route() == Some(published.route));
        let has_route = route == published.route
            || route == 0
            || published.route == 0
            || (own.has_died && !died_since && died_by_it());
        let has_vhost = own.vhost == published.vhost || own.vhost == UNKNOWN_VHOST || published.vhost == UNKNOWN_VHOST;
        let has_trait =
            |place: usize| own.traits.0[place] == published.traits.0[place] || self.may_differ(place, published);
        has_vhost && has_route && (0..own.traits.0.len()).all(has_trait)
    }

    /// Says whether the broker may have changed the trait at this place.
    fn may_differ(&self, place: usize, published: &Shape) -> bool {
        let marks = self.message.marks;
        let is_among = |traits: &[Trait]| traits.iter().any(|&own| own as usize == place);
        self.shape.protocol != published.protocol
            || (self.shape.protocol == Protocol::V10 && is_among(&V10_HEADER))
            || (self.shape.has_died && is_among(&[Trait::Expiration, Trait::CarbonCopies]))
            || (marks.from_stream && is_among(&[Trait::Structure, Trait::CarbonCopies]))
            || (self.may_be_modified && is_among(&[Trait::Extensions]))
            || (marks.restamped && is_among(&[Trait::Timestamp]))
    }

    #[inline]
    pub(super) fn accepts(&self, publish: &Publish) -> bool {
        publish.fingerprint == self.fingerprint
            && publish.fate != Fate::Refused
            && publish.earliest <= self.until
            && self.fits(&self.shape, &publish.shape)
    }

    pub(super) fn is_redelivered(&self) -> bool {
        self.message.redelivered != Some(false)
    }

    /// Says whether it comes straight from its publish, for the first time.
    pub(super) fn is_fresh(&self) -> bool {
        !self.has_crossed && !self.shape.has_died && !self.is_redelivered() && !self.message.marks.from_stream
    }

    /// Gives a quorum queue's count of earlier deliveries.
    pub(super) fn attempts(&self) -> Option<i64> {
        let headers = self.is_redelivered().then(|| self.message.properties().headers())?;
        headers.integer(b"x-acquired-count").or(headers.integer(b"x-delivery-count")).filter(|&count| count > 0)
    }

    /// Hashes what the message shows at every stop of its way.
    pub(super) fn likeness(&self) -> u64 {
        let mut traits = self.shape.class().traits;
        traits.0[Trait::CarbonCopies as usize] = 0;
        XxHash3_64::oneshot_with_seed(
            self.first_route.unwrap_or(self.shape.route),
            traits.0.map(u16::to_le_bytes).as_flattened(),
        )
    }

    pub(super) fn classes(&self, twins: &Twins) -> Classes {
        let marks = self.message.marks;
        let own = self.shape.class();
        let is_vague = own.route == 0 || own.protocol != Protocol::V091 || twins.has_vague_classes;
        let is_changed =
            self.has_crossed || self.may_be_modified || own.has_died || marks.restamped || marks.from_stream;
        let compares_all = (is_vague || is_changed) && twins.classes.len() <= MOST_COMPARED_CLASSES;
        let mut shapes: SmallVec<[Shape; 2]> = if compares_all {
            twins.classes.keys().copied().filter(|shape| self.fits(&own, shape)).collect()
        } else {
            let same = Shape { route: self.first_route.unwrap_or(own.route), has_died: false, ..own };
            let vhosts = twins.vhosts.iter().copied().chain((!twins.vhosts.contains(&own.vhost)).then_some(own.vhost));
            vhosts
                .map(|vhost| Shape { vhost, ..same })
                .filter(|shape| self.fits(&own, shape) && twins.classes.contains_key(shape))
                .collect()
        };
        shapes.sort_by_key(|shape| twins.classes[shape].first);
        Classes { shapes, has_more: (is_vague || is_changed) && !compares_all }
    }
}
