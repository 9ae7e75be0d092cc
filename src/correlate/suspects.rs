//! Gathers the publishes that a delivery may be, and says no more than they have in common.

use std::net::IpAddr;

use super::past::Past;
use super::publish::Publish;
use super::twins::Class;
use crate::model::{Assumptions, Candidates, Link, Moment, Name, Publisher, Unlinked};

pub(super) struct Suspects {
    now: Moment,
    all: Candidates,
    is_empty: bool,
    first: Option<Publisher>,
}

impl Suspects {
    pub(super) fn new(now: Moment) -> Suspects {
        Suspects { now, all: Candidates::default(), is_empty: true, first: None }
    }

    fn agree(&mut self, user: Option<&Name>, ip: Option<IpAddr>) {
        if std::mem::take(&mut self.is_empty) {
            self.all.user = user.cloned();
            self.all.ip = ip;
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

    pub(super) fn assume(&mut self, assumes: Assumptions) {
        self.all.assumes |= assumes;
    }

    pub(super) fn add(&mut self, publish: &Publish) {
        if self.first.is_none() {
            self.first = Some(publish.publisher(self.now, Assumptions::NONE));
        }
        self.agree(publish.client.user.as_ref(), Some(publish.client.address.ip()));
        self.list(publish.id);
    }

    pub(super) fn add_past(&mut self, past: &Past) {
        self.assume(past.link.assumes());
        match past.link_at(self.now) {
            Link::Missing(_) => self.add_stranger(),
            Link::Unique(publisher) | Link::Order(publisher) => {
                self.agree(publisher.client.user.as_ref(), Some(publisher.client.address.ip()));
                self.list(publisher.id);
                self.first.get_or_insert(publisher);
            }
            Link::Ambiguous(candidates) => {
                self.agree(candidates.user.as_ref(), candidates.ip);
                for &id in &candidates.ids {
                    self.list(id);
                }
                self.all.more |= candidates.more;
                self.all.or_uncaptured |= candidates.or_uncaptured;
            }
        }
    }

    /// Adds others of this class, which are not listed.
    pub(super) fn add_rest_of(&mut self, class: &Class) {
        let client = &class.first_client;
        self.agree(
            client.user.as_ref().filter(|_| class.has_one_user),
            class.has_one_address.then(|| client.address.ip()),
        );
        self.all.more = true;
    }

    /// Adds others, of which nothing is known.
    pub(super) fn add_rest(&mut self) {
        self.agree(None, None);
        self.all.more = true;
    }

    /// Adds a message whose publish was not captured.
    pub(super) fn add_stranger(&mut self) {
        self.agree(None, None);
        self.all.or_uncaptured = true;
    }

    /// `sole` makes the link if only one is left.
    pub(super) fn verdict(self, sole: fn(Publisher) -> Link) -> Link {
        match (self.all.ids.len(), self.first) {
            (0, _) if !self.all.more => Link::Missing(Unlinked::NotCaptured),
            (1, Some(publisher)) if !self.all.more && !self.all.or_uncaptured => {
                sole(Publisher { assumes: self.all.assumes, ..publisher })
            }
            _ => Link::Ambiguous(Box::new(self.all)),
        }
    }
}
