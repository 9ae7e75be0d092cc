//! A connection's subscriptions.

use std::collections::BTreeMap;

use crate::model::{Message, Moment, Name};
use crate::protocol::stream::decoded::Subscribe;
use crate::protocol::stream::wire::command::Start;

struct Subscription {
    stream: Name,
    is_selective: bool,
    /// It gets only what is stored after it has begun, and has had nothing yet.
    waits_at_end: bool,
    began: Moment,
    /// It has had every message up to the one at this offset.
    last_offset: Option<u64>,
}

#[derive(Default)]
pub(super) struct Subscriptions(BTreeMap<u8, Subscription>);

impl Subscriptions {
    pub(super) fn weight(&self) -> usize {
        self.0.values().map(|own| size_of::<Subscription>() + own.stream.len()).sum()
    }

    pub(super) fn begin(&mut self, request: &Subscribe) {
        let subscription = Subscription {
            stream: request.stream.clone(),
            is_selective: request.is_selective,
            waits_at_end: false,
            began: Moment::EARLIEST,
            last_offset: None,
        };
        self.0.insert(request.subscription, subscription);
    }

    pub(super) fn confirm(&mut self, request: &Subscribe, now: Moment) {
        if let Some(own) = self.0.get_mut(&request.subscription).filter(|own| own.last_offset.is_none()) {
            own.began = now;
            own.waits_at_end = request.start == Start::Next && !request.is_selective;
        }
    }

    /// Forgets a subscription, and gives its stream.
    pub(super) fn end(&mut self, id: u8) -> Option<Name> {
        self.0.remove(&id).map(|subscription| subscription.stream)
    }

    pub(super) fn of_stream(&self, stream: &Name) -> Vec<u8> {
        self.0.iter().filter(|(_, own)| own.stream == *stream).map(|(&id, _)| id).collect()
    }

    pub(super) fn lose_deliveries(&mut self) {
        for subscription in self.0.values_mut() {
            subscription.waits_at_end = false;
            subscription.last_offset = None;
        }
    }

    pub(super) fn label(&mut self, message: &mut Message, offset: u64) {
        let Some(subscription) = self.0.get_mut(&(message.channel as u8)) else { return };
        message.queue = Some(subscription.stream.clone());
        message.asked = subscription.began;
        message.marks.starts_at_end = std::mem::take(&mut subscription.waits_at_end);
        let before = subscription.last_offset.replace(offset).filter(|_| !subscription.is_selective);
        let skipped = before.and_then(|before| offset.checked_sub(before)?.checked_sub(1));
        message.marks.empty_offsets = skipped.and_then(|count| count.try_into().ok()).unwrap_or(0);
        // The broker notes the route in all that comes by way of an exchange.
        if message.route == 0 && message.identity.is_some() {
            message.route = Message::route_of(b"", &subscription.stream);
        }
    }
}
