//! The wire format, as pure functions from bytes to borrowed values. Only the frame header may ask for more bytes.
//! Inside a frame, running out of bytes means malformed, so the other parsers are complete ones.

pub(super) mod content;
pub(super) mod frame;
pub(super) mod method;
pub(super) mod spec;
