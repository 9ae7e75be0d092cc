//! What a delivery and its publish must have in common.

use smallvec::SmallVec;
use twox_hash::XxHash3_64;

use super::basis::Basis;
use super::carried::Carried;
use super::keys::{hash_key, key_of};
use super::publish::{Fate, Publish, Serial, Shape};
use super::twins::Twins;
use crate::model::{Fingerprint, Message, Moment, Outlet, Protocol, Trait, deaths, first_death};
use crate::topology::{UNKNOWN_VHOST, Vhost};

/// Beyond this many classes with one fingerprint, only the one of the very same shape is looked for.
const MOST_COMPARED_CLASSES: usize = 256;
/// Up to this many classes, comparing all is quicker than sorting them by their key.
const FEW_CLASSES: usize = 8;

/// These come from the header section of AMQP 1.0, which a broker writes anew for each delivery.
const V10_HEADER: [Trait; 3] = [Trait::Priority, Trait::Expiration, Trait::Structure];

/// The delivery in hand.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub(super) message: &'a Message,
    pub(super) fingerprint: Fingerprint,
    pub(super) basis: Basis,
    /// It is looked for in the index by `key`, which may be that of its `body`.
    pub(super) key: u64,
    pub(super) body: u64,
    /// This is of use only on the basis of the body.
    pub(super) carried: Carried,
    /// This is a hash of the routing key that it was published with, or 0 if that is unknown or not needed.
    pub(super) routing_key: u32,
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

/// MQTT does not show a priority. This stands for any, where the vhost has some.
const UNKNOWN_PRIORITY: u16 = u16::MAX;

impl Wanted<'_> {
    /// Adds what only matters once there are clients of MQTT or STOMP.
    pub(super) fn look_across_protocols(&mut self, vhost: &Vhost) {
        let Wanted { message, shape, .. } = *self;
        self.routing_key = match first_death(message) {
            // A delayed will waits in a queue of its own, and comes out by the route that it was meant for.
            Some(death) if death.queue().starts_with(b"mqtt-will-") => {
                self.first_route = Some(message.route);
                key_of(message, shape.protocol)
            }
            Some(death) => death.routing_key().map_or(0, hash_key),
            None if shape.has_died => 0,
            None => key_of(message, shape.protocol),
        };
        if self.basis == Basis::Fingerprint {
            return;
        }
        self.carried = Carried::of_delivery(message, shape.protocol);
        // These two protocols have no room for `x-death`.
        let (may_have_died, may_have_new_key) = match shape.protocol {
            Protocol::Stomp => [message.properties().headers().get(b"x-first-death-queue").is_some(); 2].into(),
            Protocol::Mqtt => vhost.may_dead_letter_to_topic(message.routing_key()),
            _ => (false, false),
        };
        self.shape.has_died |= may_have_died && message.marks.outlet != Outlet::Retained;
        if may_have_new_key {
            self.routing_key = 0;
        }
        if shape.protocol == Protocol::Mqtt && vhost.has_priorities {
            self.shape.traits.0[Trait::Priority as usize] = UNKNOWN_PRIORITY;
        }
    }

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
        // The exchange of MQTT is a setting of the broker, and a delivery does not show by which it came.
        let is_by_key = own.protocol == Protocol::Mqtt || published.protocol == Protocol::Mqtt;
        let has_key = self.routing_key == 0 || [0, self.routing_key].contains(&published.key) || published.has_died;
        let has_vhost = own.vhost == published.vhost || own.vhost == UNKNOWN_VHOST || published.vhost == UNKNOWN_VHOST;
        let has_trait =
            |place: usize| own.traits.0[place] == published.traits.0[place] || self.may_differ(place, published);
        has_vhost && has_key && (has_route || is_by_key) && (0..own.traits.0.len()).all(has_trait)
    }

    /// Says whether the broker may have changed the trait at this place.
    fn may_differ(&self, place: usize, published: &Shape) -> bool {
        let marks = self.message.marks;
        let is_among = |traits: &[Trait]| traits.iter().any(|&own| own as usize == place);
        self.shape.protocol != published.protocol
            || self.basis == Basis::Body
            || (self.shape.protocol == Protocol::V10 && is_among(&V10_HEADER))
            || (self.shape.has_died && is_among(&[Trait::Expiration, Trait::CarbonCopies]))
            || (marks.from_stream && is_among(&[Trait::Structure, Trait::CarbonCopies]))
            || (self.may_be_modified && is_among(&[Trait::Extensions]))
            || (marks.restamped && is_among(&[Trait::Timestamp]))
    }

    #[inline(always)]
    pub(super) fn accepts(&self, publish: &Publish) -> bool {
        let is_alike = match self.basis {
            Basis::Fingerprint => publish.fingerprint == self.fingerprint && publish.fate != Fate::Stored,
            Basis::Body => {
                let is_available =
                    if self.message.marks.is_retained { publish.is_retained } else { publish.fate != Fate::Stored };
                publish.body == self.body && is_available && self.carried.may_be(&publish.carried)
            }
        };
        is_alike
            && publish.fate != Fate::Refused
            && publish.earliest <= self.until
            && self.fits(&self.shape, &publish.shape)
    }

    /// Says whether the delivery and a publish that it accepts are known to have the same id.
    #[inline]
    pub(super) fn has_id_of(&self, publish: &Publish) -> bool {
        self.message.marks.has_id && (self.basis == Basis::Fingerprint || self.carried.has_id_of(&publish.carried))
    }

    pub(super) fn is_redelivered(&self) -> bool {
        self.message.redelivered != Some(false)
    }

    /// Says whether it comes straight from its publish, for the first time.
    pub(super) fn is_fresh(&self) -> bool {
        let marks = &self.message.marks;
        !self.has_crossed
            && !self.shape.has_died
            && !self.is_redelivered()
            && !marks.from_stream
            && marks.outlet != Outlet::Retained
    }

    /// Gives a quorum queue's count of earlier deliveries.
    pub(super) fn attempts(&self) -> Option<i64> {
        let headers = self.is_redelivered().then(|| self.message.properties().headers())?;
        headers.integer(b"x-acquired-count").or(headers.integer(b"x-delivery-count")).filter(|&count| count > 0)
    }

    /// Hashes what the message shows at every stop of its way.
    pub(super) fn likeness(&self) -> u64 {
        if self.basis == Basis::Body {
            return self.fingerprint.key() ^ u64::from(self.routing_key);
        }
        let mut traits = self.shape.class(self.basis).traits;
        traits.0[Trait::CarbonCopies as usize] = 0;
        XxHash3_64::oneshot_with_seed(
            self.first_route.unwrap_or(self.shape.route),
            traits.0.map(u16::to_le_bytes).as_flattened(),
        )
    }

    /// Gives the classes that have its routing key or none, unless they are too many to compare.
    fn classes_by_key(&self, twins: &mut Twins) -> Option<Classes> {
        if self.routing_key == 0 || twins.classes.len() <= FEW_CLASSES || self.has_crossed || twins.has_dead_classes {
            return None;
        }
        twins.sort_by_key();
        let by_key = twins.by_key.as_ref()?;
        let own = self.shape.class(self.basis);
        let near = [self.routing_key, 0].into_iter().flat_map(|key| by_key.range((key, 0)..=(key, Serial::MAX)));
        if near.clone().nth(MOST_COMPARED_CLASSES).is_some() {
            return None;
        }
        let mut shapes: SmallVec<[Shape; 2]> =
            near.map(|(_, shape)| *shape).filter(|shape| self.fits(&own, shape)).collect();
        shapes.sort_by_key(|shape| twins.classes[shape].first);
        Some(Classes { shapes, has_more: false })
    }

    pub(super) fn classes(&self, twins: &mut Twins) -> Classes {
        if let Some(classes) = self.classes_by_key(twins) {
            return classes;
        }
        let marks = self.message.marks;
        let own = self.shape.class(self.basis);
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
