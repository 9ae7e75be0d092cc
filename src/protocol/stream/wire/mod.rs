//! The wire format, as in RabbitMQ's `PROTOCOL.adoc` and the chunks of its log, Osiris.

pub(super) mod command;
pub(super) mod entry;
pub(super) mod frame;
pub(super) mod probe;
