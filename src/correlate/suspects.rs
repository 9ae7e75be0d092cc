//! Gathers the publishes that a delivery may be, and says no more than they have in common.

use std::net::IpAddr;

use super::index::Publish;
use super::twins::Class;
use crate::model::{Candidates, Link, Moment, Name, Publisher, Unlinked};

/// A link that was made for an earlier delivery of the same message.
#[derive(Clone, Debug)]
pub(super) struct Past {
    pub(super) link: Link,
    pub(super) at: Moment,
}

pub(super) struct Suspects {
    now: Moment,
    all: Candidates,
    is_empty: bool,
    first: Option<Publisher>,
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

impl Suspects {
    pub(super) fn new(now: Moment) -> Suspects {
        Suspects { now, all: Candidates::default(), is_empty: true, first: None }
    }

    fn agree(&mut self, user: Option<&Name>, ip: Option<IpAddr>) {
        if std::mem::take(&mut self.is_empty) {
            (self.all.user, self.all.ip) = (user.cloned(), ip);
        }
        self.all.user.take_if(|own| Some(&*own) != user);
        self.all.ip.take_if(|own| Some(*own) != ip);
    }

    fn list(&mut self, id: u64) {
        if self.all.ids.is_empty() {
            self.all.ids.reserve(Link::LISTED_CANDIDATES);
        }
        match self.all.ids.binary_search(&id) {
            Ok(_) => {}
            Err(_) if self.all.ids.len() == Link::LISTED_CANDIDATES => self.all.more = true,
            Err(place) => self.all.ids.insert(place, id),
        }
    }

    /// `None` is one that the index has forgotten.
    pub(super) fn add(&mut self, publish: Option<&Publish>) {
        let Some(publish) = publish else { return self.add_stranger() };
        if self.is_empty {
            self.first = Some(publish.publisher(self.now));
        }
        self.agree(publish.client.user.as_ref(), Some(publish.client.address.ip()));
        self.list(publish.id);
    }

    pub(super) fn add_past(&mut self, past: &Past) {
        match past.link_at(self.now) {
            Link::Missing(_) => self.add_stranger(),
            Link::Unique(publisher) | Link::Order(publisher) => {
                self.agree(publisher.client.user.as_ref(), Some(publisher.client.address.ip()));
                self.list(publisher.id);
                self.first.get_or_insert(publisher);
            }
            Link::Ambiguous(candidates) => {
                self.agree(candidates.user.as_ref(), candidates.ip);
                candidates.ids.iter().for_each(|&id| self.list(id));
                self.all.more |= candidates.more;
                self.all.or_uncaptured |= candidates.or_uncaptured;
            }
        }
    }

    /// Others of this class, which are not listed.
    pub(super) fn add_rest_of(&mut self, class: &Class) {
        let client = &class.first_client;
        self.agree(
            client.user.as_ref().filter(|_| class.has_one_user),
            class.has_one_address.then(|| client.address.ip()),
        );
        self.all.more = true;
    }

    /// Others, of which nothing is known.
    pub(super) fn add_rest(&mut self) {
        self.agree(None, None);
        self.all.more = true;
    }

    /// A message whose publish was not captured.
    pub(super) fn add_stranger(&mut self) {
        self.agree(None, None);
        self.all.or_uncaptured = true;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.ids.is_empty()
    }

    /// `sole` makes the link if only one is left.
    pub(super) fn verdict(self, sole: fn(Publisher) -> Link) -> Link {
        match (self.all.ids.len(), self.first) {
            (0, _) => Link::Missing(Unlinked::NotCaptured),
            (1, Some(publisher)) if !self.all.more && !self.all.or_uncaptured => sole(publisher),
            _ => Link::Ambiguous(Box::new(self.all)),
        }
    }
}
