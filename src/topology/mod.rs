//! What the broker holds: exchanges, queues, bindings and policies, from the wire and from the broker's own lists.

mod definitions;
mod json;
mod lists;
mod matching;
mod policy;
mod roster;
mod routing;

pub(crate) use self::definitions::{Binding, Definitions};
pub(crate) use self::lists::{LARGEST_LIST, ListError, Lists, Topic};
pub(crate) use self::policy::{InForce, Policy};
pub(crate) use self::roster::{ListedConsumer, Roster};
pub(crate) use self::routing::{BUILT_IN, Router};
