//! The wire format. Its parsers are streaming ones, so that a framer can tell "not yet" from "never".

pub(super) mod address;
pub(super) mod frame;
mod json;
pub(super) mod spec;
pub(super) mod value;
