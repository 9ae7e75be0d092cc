//! What a channel keeps of a publish until its outcome is final.

use crate::model::{Message, Trait};
use crate::outcome::Receipt;

pub(super) struct Sent {
    pub(super) receipt: Receipt,
    pub(super) digest: u64,
    pub(super) exchange_bit: u8,
    pub(super) returnable: bool,
    /// A return was of this publish or of an identical one.
    pub(super) may_be_returned: bool,
}

/// Hashes what a publish and its return have in common. It is 0 for an incomplete message.
pub(super) fn digest(message: &Message) -> u64 {
    let Some(identity) = message.identity else { return 0 };
    let kept = [Trait::Priority, Trait::Expiration, Trait::CarbonCopies];
    let traits = kept.iter().fold(0, |all, &own| (all | u64::from(identity.traits.0[own as usize])) << 16);
    (identity.fingerprint.key() ^ message.route ^ traits) | 1
}
