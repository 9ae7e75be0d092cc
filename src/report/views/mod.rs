//! The views of `--show` and `--by`.

pub(super) mod connections;
pub(super) mod consumers;
pub(super) mod federation;
pub(super) mod groups;
pub(super) mod journeys;
pub(super) mod lost;
pub(super) mod queues;
pub(super) mod rpc;
mod view;
pub(crate) use self::view::{Scope, View};
