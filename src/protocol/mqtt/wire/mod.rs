//! The wire format, as in the OASIS standards for 3.1.1 and 5.

pub(super) mod fixed;
pub(super) mod packet;
pub(super) mod probe;
pub(super) mod properties;
pub(super) mod reasons;
