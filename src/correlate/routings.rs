//! Charges the index for long lists of queues, once for each, however many publishes share it.

use std::sync::Arc;

use super::publish::Publish;
use crate::model::{HashMap, Routing};

/// The charge for a publish covers a list of this many.
const SHORT_LIST: usize = 8;

#[derive(Default)]
pub(super) struct Routings {
    /// This counts the indexed publishes of each routing, by its address.
    users: HashMap<usize, usize>,
    pub(super) bytes: usize,
}

fn long_routing(publish: &Publish) -> Option<&Arc<Routing>> {
    publish.routing.as_ref().filter(|routing| routing.queues.len() > SHORT_LIST)
}

impl Routings {
    #[inline]
    pub(super) fn add(&mut self, publish: &Publish) {
        let Some(routing) = long_routing(publish) else { return };
        let users = self.users.entry(Arc::as_ptr(routing).addr()).or_default();
        if *users == 0 {
            self.bytes += routing.weight();
        }
        *users += 1;
    }

    #[inline]
    pub(super) fn remove(&mut self, publish: &Publish) {
        let Some(routing) = long_routing(publish) else { return };
        let address = Arc::as_ptr(routing).addr();
        if let Some(users @ 2..) = self.users.get_mut(&address) {
            *users -= 1;
        } else if self.users.remove(&address).is_some() {
            self.bytes -= routing.weight();
        }
    }
}
