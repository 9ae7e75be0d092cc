//! Reads `x-death`, the broker's account of a dead letter's way.

use super::Message;
use crate::model::{Table, Value};

/// One entry of the `x-death` header.
#[derive(Clone, Copy)]
pub(crate) struct Death<'a>(Table<'a>);

/// Gives a message's deaths, newest first. Deaths in one queue for one reason share an entry.
pub(crate) fn deaths(message: &Message) -> impl Iterator<Item = Death<'_>> {
    let headers = if message.marks.dead_lettered { message.properties().headers() } else { Table::default() };
    headers.items(b"x-death").filter_map(Value::table).map(Death)
}

/// Finds the death in the queue that the message was published to.
pub(crate) fn first_death(message: &Message) -> Option<Death<'_>> {
    if !message.marks.dead_lettered {
        return None;
    }
    let headers = message.properties().headers();
    let first = (headers.text(b"x-first-death-queue"), headers.text(b"x-first-death-reason"));
    deaths(message).find(|death| (Some(death.queue()), Some(death.reason())) == first).or(deaths(message).last())
}

impl<'a> Death<'a> {
    pub(crate) fn queue(self) -> &'a [u8] {
        self.0.text(b"queue").unwrap_or_default()
    }

    pub(crate) fn reason(self) -> &'a [u8] {
        self.0.text(b"reason").unwrap_or_default()
    }

    pub(crate) fn count(self) -> i64 {
        self.0.integer(b"count").unwrap_or(1)
    }

    pub(crate) fn routing_key(self) -> Option<&'a [u8]> {
        self.0.items(b"routing-keys").next()?.text()
    }

    /// Gives the route by which the message had reached that queue.
    pub(crate) fn route(self) -> Option<u64> {
        Some(Message::route_of(self.0.text(b"exchange")?, self.routing_key()?))
    }
}
