//! Who published a message.

use std::net::IpAddr;

use crate::model;
use crate::model::{Candidates, Link};

/// What the capture shows of the publish that a delivery came from.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Publisher<'a>(Known<'a>);

#[derive(Clone, Copy, Debug)]
enum Known<'a> {
    One(&'a model::Publisher, Match),
    OneOf(&'a Candidates),
}

/// How a delivery is tied to its publish.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Match {
    /// Only one captured publish fits.
    Unique,
    /// Several fit, and the order of the queue picks this one.
    Order,
    /// The wire cannot tell the [candidates](Publisher::candidates) apart.
    Ambiguous,
}

impl<'a> Publisher<'a> {
    pub(super) fn of(link: &'a Link) -> Option<Publisher<'a>> {
        Some(Publisher(match link {
            Link::Missing(_) => return None,
            Link::Unique(publisher) => Known::One(publisher, Match::Unique),
            Link::Order(publisher) => Known::One(publisher, Match::Order),
            Link::Ambiguous(candidates) => Known::OneOf(candidates),
        }))
    }

    /// How sure the link is.
    pub fn certainty(&self) -> Match {
        match self.0 {
            Known::One(_, certainty) => certainty,
            Known::OneOf(_) => Match::Ambiguous,
        }
    }

    /// The id of the publish's record, unless the link is ambiguous.
    pub fn id(&self) -> Option<u64> {
        match self.0 {
            Known::One(publisher, _) => Some(publisher.id),
            Known::OneOf(_) => None,
        }
    }

    /// The publisher's user. An ambiguous link has one only if all candidates agree.
    pub fn user(&self) -> Option<&'a [u8]> {
        match self.0 {
            Known::One(publisher, _) => publisher.client.user.as_deref(),
            Known::OneOf(candidates) => candidates.user.as_deref(),
        }
    }

    /// The publisher's true address. An ambiguous link has one only if all candidates agree.
    pub fn ip(&self) -> Option<IpAddr> {
        match self.0 {
            Known::One(publisher, _) => Some(publisher.client.address.ip()),
            Known::OneOf(candidates) => candidates.ip,
        }
    }

    /// The publisher's port, unless the link is ambiguous.
    pub fn port(&self) -> Option<u16> {
        match self.0 {
            Known::One(publisher, _) => Some(publisher.client.address.port()),
            Known::OneOf(_) => None,
        }
    }

    /// The ids of publishes that an ambiguous delivery may have come from. Other links have none.
    pub fn candidates(&self) -> &'a [u64] {
        match self.0 {
            Known::One(..) => &[],
            Known::OneOf(candidates) => &candidates.ids,
        }
    }

    /// What the link takes for granted, such as `no-backlog`, in the words of `publish.assumes`. A link that assumes
    /// nothing is never wrong, unless an uncaptured publisher sent the very same message.
    pub fn assumes(&self) -> Vec<&'static str> {
        match self.0 {
            Known::One(publisher, _) => publisher.assumes.names().collect(),
            Known::OneOf(candidates) => candidates.assumes.names().collect(),
        }
    }

    /// Whether an ambiguous delivery may have come from a publish that is not among the candidates: one that was
    /// not captured, or one for which the list had no room.
    pub fn may_be_another(&self) -> bool {
        matches!(self.0, Known::OneOf(candidates) if candidates.more || candidates.or_uncaptured)
    }
}
