//! The link of an earlier delivery of the same message.

use crate::model::{Link, Moment};

#[derive(Clone, Debug)]
pub(super) struct Past {
    pub(super) link: Link,
    pub(super) at: Moment,
}

impl Past {
    pub(super) fn link_at(&self, now: Moment) -> Link {
        let mut link = self.link.clone();
        if let Link::Unique(publisher) | Link::Order(publisher) = &mut link {
            publisher.latency = publisher.latency.saturating_add(now - self.at);
        }
        link
    }
}
