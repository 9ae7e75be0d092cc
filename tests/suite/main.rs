//! The tests that need no server. They share one binary, because each is linked separately.

mod envelopes;
mod recording;
mod run;
mod talk;
mod tunnel;

mod amqp10;
mod capture_files;
mod clocks;
mod command_line;
mod docs;
mod dumps;
mod encapsulation;
mod federation;
mod formats;
mod fragments;
mod incidents;
mod invariants;
mod known_faults;
mod late_outcomes;
mod layers;
mod library;
mod oauth2;
mod oracle;
mod oracle10;
mod outcomes;
mod queue_order;
mod routing;
mod rules;
mod simulated_broker;
mod spans;
mod wrapping;
