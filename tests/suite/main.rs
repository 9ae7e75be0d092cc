//! The tests that need no server. They share one binary, because each is linked separately.

mod run;
mod talk;
mod tunnel;

mod amqp10;
mod command_line;
mod docs;
mod dumps;
mod formats;
mod incidents;
mod invariants;
mod known_faults;
mod late_outcomes;
mod layers;
mod library;
mod oracle;
mod oracle10;
mod outcomes;
mod rules;
mod simulated_broker;
mod spans;
mod wrapping;
