//! How records refer to each other.

/// Records are numbered from 1, in capture order.
pub(crate) type Id = u64;
