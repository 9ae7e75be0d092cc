//! Traces AMQP messages in packet captures: who published, who consumed, and what became of each.
//!
//! `docs/architecture.md` describes the modules. Each uses only those listed before it.

mod base;

mod capture;

mod net;

mod tcp;

mod amqp;

mod stream;

mod record;

mod decode;

mod dumps;

mod broker;

mod link;

mod filter;

mod output;

mod report;

mod pipeline;

mod cli;

pub use cli::run_command_line;
