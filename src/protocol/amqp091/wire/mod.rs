//! The wire format, as pure functions from bytes to borrowed values. Inside a frame, running out of bytes means
//! malformed, so every parser here is a complete one.

pub(super) mod content;
pub(super) mod frame;
pub(super) mod method;
pub(super) mod spec;
