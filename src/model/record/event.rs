//! A record: when and on which connection something happened, and what.

use std::sync::Arc;

use super::action::Category;
use super::client::Client;
use super::command::Command;
use super::id::Id;
use super::message::Message;
use super::outcome::Outcome;
use crate::model::name::Name;
use crate::model::prefetch::{claim, prefetch};
use crate::model::protocol::{Peer, Protocol};
use crate::model::time::{Nanos, Stamp};

#[derive(Debug)]
pub(crate) struct Record {
    /// The id is given before any filter. It is 0 for outcomes and frames, so that they renumber nothing.
    pub(crate) id: Id,
    pub(crate) stamp: Stamp,
    pub(crate) client: Arc<Client>,
    /// The linker tells vhosts apart by this number, as two brokers may each have one of the same name.
    pub(crate) vhost_id: u32,
    pub(crate) event: Event,
    /// The record passes the user's filters.
    pub(crate) selected: bool,
    /// The record is a message that passes all filters but the one on outcomes, and its outcome may still change.
    pub(crate) selection_awaits_outcome: bool,
}

#[derive(Debug)]
pub(crate) enum Event {
    Message(Box<Message>),
    Outcome(Box<Settled>),
    Command(Box<Command>),
    Frame(Box<Frame>),
}

/// What became of a message whose own record could not wait for it.
#[derive(Clone, Debug)]
pub(crate) struct Settled {
    pub(crate) of: Id,
    pub(crate) outcome: Outcome,
    pub(crate) after: Option<Nanos>,
    /// See [`Message::outcome_inferred`].
    pub(crate) inferred: bool,
    /// See [`Message::is_still_open`].
    pub(crate) is_still_open: bool,
    pub(crate) reason: Option<Name>,
}

/// A whole frame, for the frame-by-frame export. Decoding blanks any secret in it.
#[derive(Debug)]
pub(crate) struct Frame {
    pub(crate) from: Peer,
    pub(crate) protocol: Protocol,
    /// A message starts in this frame. Later frames of it can look the same.
    pub(crate) begins_message: bool,
    pub(crate) bytes: Box<[u8]>,
    /// The packet that completed the frame had this length on the wire.
    pub(crate) wire_len: u32,
}

impl Record {
    #[inline(always)]
    pub(crate) fn prefetch(&self) {
        if let Some(message) = self.message() {
            prefetch(message);
        }
    }

    /// Works as [`Record::prefetch`], for a stage that writes to the message.
    #[inline(always)]
    pub(crate) fn claim(&self) {
        if let Some(message) = self.message() {
            claim(message);
        }
    }

    pub(crate) fn may_be_selected(&self) -> bool {
        self.selected || self.selection_awaits_outcome
    }

    /// Leaves the record out, whatever its outcome turns out to be.
    pub(crate) fn deselect(&mut self) {
        self.selected = false;
        self.selection_awaits_outcome = false;
    }

    pub(crate) fn message(&self) -> Option<&Message> {
        match &self.event {
            Event::Message(message) => Some(message),
            _ => None,
        }
    }

    pub(crate) fn command(&self) -> Option<&Command> {
        match &self.event {
            Event::Command(command) => Some(command),
            _ => None,
        }
    }

    pub(crate) fn event_name(&self) -> &'static str {
        match &self.event {
            Event::Message(message) => message.kind.name(),
            Event::Outcome(_) => "outcome",
            Event::Command(command) => command.action.name_in(self.client.protocol),
            Event::Frame(_) => "frame",
        }
    }

    pub(crate) fn category(&self) -> Category {
        match &self.event {
            Event::Command(command) => command.category(),
            _ => Category::Message,
        }
    }

    /// Gives the cost of keeping the record, in logical bytes.
    pub(crate) fn weight(&self) -> usize {
        size_of::<Record>()
            + match &self.event {
                Event::Message(message) => size_of::<Message>() + message.bytes.len().max(448),
                Event::Outcome(_) => 0,
                Event::Command(command) => size_of::<Command>() + command.fields.weight(),
                Event::Frame(frame) => size_of::<Frame>() + frame.bytes.len(),
            }
    }
}
