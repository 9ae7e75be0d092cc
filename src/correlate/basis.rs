//! What a delivery finds its candidates by.

use crate::model::Identity;

/// AMQP and streams keep all that the fingerprint covers. Into MQTT and STOMP only the body surely survives.
///
/// The index has a shelf for each basis, and each has its own lines. So a line is not told of the deliveries on the
/// other basis, and takes them for ones that it has missed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Basis {
    #[default]
    Fingerprint,
    Body,
}

impl Basis {
    pub(super) fn other(self) -> Basis {
        match self {
            Basis::Fingerprint => Basis::Body,
            Basis::Body => Basis::Fingerprint,
        }
    }

    #[inline]
    pub(super) fn key(self, identity: &Identity) -> u64 {
        match self {
            Basis::Fingerprint => identity.fingerprint.key(),
            Basis::Body => identity.body.key(),
        }
    }
}
