//! Tells Wireshark what it cannot know of a message, in a comment on the packet that completes it.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use crate::export::words::{assuming, or_unknown};
use crate::model::{Assumptions, Client, HashMap, Id, Kind, Limits, Link, Message, Name, Outcome, Record};
use crate::protocol::masked_urls;

/// A packet has a file, and a number in it.
pub(super) type PacketId = (u32, u64);

#[derive(Clone)]
pub(super) struct Comment {
    pub(super) packet: PacketId,
    pub(super) client: Arc<Client>,
    pub(super) outcome: Outcome,
    kind: Kind,
    queue: Option<Name>,
    origin: Origin,
}

#[derive(Clone)]
enum Origin {
    Unknown,
    Several,
    One(Box<(Arc<Client>, Option<PacketId>, Assumptions)>),
}

pub(super) struct Comments {
    by_id: BTreeMap<Id, Comment>,
    capacity: usize,
    pub(super) left_out: u64,
}

/// The comments by packet, while the packets are written.
pub(super) struct Commentary<'a> {
    by_packet: BTreeMap<(PacketId, Id), &'a Comment>,
    /// These packets of publishes have these numbers in the new file.
    numbers: HashMap<PacketId, u64>,
}

impl Comment {
    /// `publish` is the packet of a delivery's publish.
    pub(super) fn of(record: &Record, message: &Message, publish: Option<PacketId>) -> Comment {
        let origin = match &message.link {
            Link::Unique(own) | Link::Order(own) => Origin::One(Box::new((own.client.clone(), publish, own.assumes))),
            Link::Ambiguous(_) => Origin::Several,
            Link::Missing(_) => Origin::Unknown,
        };
        Comment {
            packet: (record.stamp.file, record.stamp.packet),
            client: record.client.clone(),
            outcome: message.outcome,
            kind: message.kind,
            queue: message.queue.clone(),
            origin,
        }
    }
}

impl Comments {
    pub(super) fn new(limits: Limits) -> Comments {
        Comments { by_id: BTreeMap::new(), capacity: limits.packet_comments(), left_out: 0 }
    }

    pub(super) fn add(&mut self, id: Id, comment: Comment) {
        if self.by_id.len() < self.capacity || self.by_id.contains_key(&id) {
            self.by_id.insert(id, comment);
        } else {
            self.left_out += 1;
        }
    }

    /// Adds the publish of a selected delivery, if there is room.
    pub(super) fn add_publish(&mut self, id: Id, comment: Comment) {
        if self.by_id.len() < self.capacity {
            self.by_id.entry(id).or_insert(comment);
        }
    }

    pub(super) fn revise(&mut self, id: Id, outcome: Outcome) {
        if let Some(comment) = self.by_id.get_mut(&id) {
            comment.outcome = outcome;
        }
    }

    pub(super) fn by_packet(&self) -> Commentary<'_> {
        let by_packet = self.by_id.iter().map(|(&id, comment)| ((comment.packet, id), comment)).collect();
        Commentary { by_packet, numbers: HashMap::default() }
    }
}

impl Commentary<'_> {
    /// Gives a line for each message of a packet, which gets this `number` in the new file.
    pub(super) fn on(&mut self, packet: PacketId, number: u64) -> Option<String> {
        let mut lines = Vec::new();
        for (_, comment) in self.by_packet.range((packet, 0)..=(packet, Id::MAX)) {
            if comment.kind == Kind::Publish {
                self.numbers.insert(packet, number);
            }
            lines.push(self.line(comment));
        }
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    fn line(&self, Comment { client, outcome, kind, queue, origin, .. }: &Comment) -> String {
        let name = |name: &Option<Name>| or_unknown(name.as_deref().map(masked_urls).as_deref()).into_owned();
        let mut line = format!("{}: user {}", kind.name(), name(&client.user));
        if kind.is_delivery() {
            let _ = write!(line, ", queue {}", name(queue));
        }
        if *kind != Kind::Return {
            let _ = write!(line, ", outcome {}", outcome.name());
        }
        let _ = match origin {
            _ if !kind.is_delivery() => Ok(()),
            Origin::Unknown => write!(line, ", publish not found"),
            Origin::Several => write!(line, ", publish ambiguous"),
            Origin::One(publish) => {
                let (publisher, packet, assumes) = &**publish;
                let place = packet.and_then(|packet| self.numbers.get(&packet));
                let place = place.map(|number| format!(" in packet {number}")).unwrap_or_default();
                write!(line, ", published by {}{place}{}", name(&publisher.user), assuming(*assumes))
            }
        };
        line
    }
}
