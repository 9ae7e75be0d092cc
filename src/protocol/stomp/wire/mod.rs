//! The wire format.

pub(super) mod destination;
pub(super) mod frame;
