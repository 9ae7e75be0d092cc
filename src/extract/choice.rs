//! Picks the connections that carry the selected messages: theirs, and those of their publishes.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::comments::{Comment, Comments};
use super::names::Names;
use crate::model::{Action, Client, Id, Kind, Limits, Link, Message, Record};
use crate::outcome::Observer;

pub(crate) struct Choice {
    /// These are in the order of their numbers.
    pub(super) connections: BTreeMap<u64, Chosen>,
    pub(super) comments: Comments,
    pub(super) names: Names,
    pub(super) messages: u64,
    /// A link can name only these publishes. They are in the order of their ids.
    publishes: VecDeque<(Id, Comment)>,
    /// A connection is wanted for any record that is selected, and not only for a message.
    takes_any_record: bool,
    /// The capture has some connections under two sets of addresses.
    pub(crate) has_translations: bool,
    /// The capture was scrubbed before.
    pub(crate) is_scrubbed: bool,
    /// There were more connections than there is room for.
    pub(crate) is_overfull: bool,
    limits: Limits,
}

pub(super) struct Chosen {
    pub(super) client: Arc<Client>,
    /// Its protocol is not known, or it is encrypted.
    pub(super) is_unread: bool,
}

impl Choice {
    pub(crate) fn new(takes_any_record: bool, limits: Limits) -> Choice {
        Choice {
            connections: BTreeMap::new(),
            comments: Comments::new(limits),
            names: Names::new(limits),
            messages: 0,
            publishes: VecDeque::new(),
            takes_any_record,
            has_translations: false,
            is_scrubbed: false,
            is_overfull: false,
            limits,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.connections.is_empty()
    }

    fn take(&mut self, client: &Arc<Client>, is_unread: bool) {
        if self.connections.len() < self.limits.extracted_connections() {
            self.connections.entry(client.connection).or_insert_with(|| Chosen { client: client.clone(), is_unread });
        } else {
            self.is_overfull |= !self.connections.contains_key(&client.connection);
        }
    }

    fn publish(&mut self, id: Id) -> Option<&mut Comment> {
        let place = self.publishes.binary_search_by_key(&id, |&(own, _)| own).ok()?;
        Some(&mut self.publishes[place].1)
    }

    /// Takes every candidate too. With one left out, the extract would name another as the only one.
    fn take_publishes(&mut self, link: &Link) {
        let ids = match link {
            Link::Unique(publisher) | Link::Order(publisher) => {
                self.take(&publisher.client, false);
                std::slice::from_ref(&publisher.id)
            }
            Link::Ambiguous(candidates) => &candidates.ids,
            Link::Missing(_) => &[],
        };
        for &id in ids {
            if let Some(comment) = self.publish(id).cloned() {
                self.take(&comment.client, false);
                self.comments.add_publish(id, comment);
            }
        }
    }
}

impl Observer for Choice {
    fn observe(&mut self, record: &Record) {
        match (record.message(), record.command()) {
            (Some(message), _) if message.kind == Kind::Publish => {
                if self.publishes.len() == self.limits.indexed_publishes() {
                    self.publishes.pop_front();
                }
                self.publishes.push_back((record.id, Comment::of(record, message, None)));
            }
            (Some(message), _) => self.names.note(&record.client, message),
            (_, Some(command)) if record.selected && self.takes_any_record => {
                let is_unread = matches!(command.action, Action::Encrypted { .. } | Action::Unsupported { .. });
                self.take(&record.client, is_unread);
            }
            _ => {}
        }
        // A client's user and its proxy are learned as its connection goes on.
        if let Some(chosen) = self.connections.get_mut(&record.client.connection)
            && !Arc::ptr_eq(&chosen.client, &record.client)
        {
            chosen.client = record.client.clone();
        }
    }

    fn conclude(&mut self, record: &Record, message: &Message) {
        if message.kind == Kind::Publish && message.left_early {
            self.comments.revise(record.id, message.outcome);
            if let Some(comment) = self.publish(record.id) {
                comment.outcome = message.outcome;
            }
        }
        if !record.selected {
            return;
        }
        self.messages += 1;
        self.take(&record.client, false);
        if message.kind.is_delivery() {
            self.take_publishes(&message.link);
        }
        if let Some(crossing) = &message.crossing {
            self.take_publishes(&crossing.origin);
            for carrier in crossing.hops.iter().filter_map(|hop| hop.carrier.as_ref()) {
                self.take(carrier, false);
            }
        }
        let publish = message.link.publisher().and_then(|own| Some(self.publish(own.id)?.packet));
        self.comments.add(record.id, Comment::of(record, message, publish));
    }
}
