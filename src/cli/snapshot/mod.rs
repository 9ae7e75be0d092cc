//! Takes snapshots of the broker: once for a file, or again and again beside a live source.

mod asker;
mod command;
mod from_management;
mod gate;
mod helper;
mod newcomers;
mod pace;
mod rabbitmqctl;

pub(super) use self::asker::{Asker, NodeFlags};
pub(super) use self::command::SnapshotCommand;
#[cfg(feature = "live")]
pub(super) use self::command::key_notice;
pub(super) use self::gate::Gate;
