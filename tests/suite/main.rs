//! The tests that need no server. They share one binary, because each is linked separately.

mod run;
mod talk;

mod command_line;
mod docs;
mod dumps;
mod formats;
mod incidents;
mod invariants;
mod known_faults;
mod oracle;
mod outcomes;
mod simulated_broker;
