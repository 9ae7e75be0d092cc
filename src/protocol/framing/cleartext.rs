//! Holds a connection's cleartext back while it may be a proxy's repeat of another connection.

use super::context::Context;
use super::conversation::Conversation;
use crate::protocol::item::Notice;
use crate::protocol::table;
use crate::transport::legs::{Legs, Verdict};
use crate::transport::stored::StoredChunk;
use crate::transport::tcp::{Arrival, Chunk, Flow, Side};
use crate::transport::wrapping::Wrapping;

/// What is left of a connection once its wrappings are off.
pub(super) struct Cleartext {
    pub(super) conversation: Conversation,
    pub(super) pairing: Pairing,
}

/// How far it is known whether a connection is one of a proxy's two legs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pairing {
    /// No cleartext has come yet.
    Silent,
    /// The connection may be either leg of a proxy.
    Open,
    /// Chunks go straight to the conversation.
    Settled,
}

impl Cleartext {
    pub(super) fn new(flow: Flow) -> Cleartext {
        Cleartext { conversation: Conversation::new(flow), pairing: Pairing::Silent }
    }

    /// Returns the function to which the wrappings hand their cleartext.
    pub(super) fn reader<'a>(
        &'a mut self,
        legs: &'a mut Legs,
        context: &'a mut Context<'_>,
    ) -> impl FnMut(Side, Chunk<'_>, &Arrival, Option<Wrapping>) {
        |side: Side, chunk: Chunk<'_>, arrival: &Arrival, wrapping: Option<Wrapping>| {
            if let Some(wrapping) = wrapping {
                self.conversation.wrapping = wrapping;
            }
            if self.pairing == Pairing::Settled || !self.offer(side, chunk, arrival, legs, context) {
                self.conversation.feed(side, chunk, arrival, context);
            }
        }
    }

    /// Says whether the chunk is kept back, as a possible repeat of another connection's.
    fn offer(
        &mut self,
        side: Side,
        chunk: Chunk<'_>,
        arrival: &Arrival,
        legs: &mut Legs,
        context: &mut Context<'_>,
    ) -> bool {
        match (self.pairing, chunk) {
            (_, Chunk::Bytes { data: [], .. }) => return true,
            (Pairing::Silent, Chunk::Bytes { data, .. })
                if self.conversation.flow.caller == Some(side) && table::greeting(data).is_some() =>
            {
                let opening = self.conversation.opening();
                legs.begin(
                    context.slot,
                    [opening.client, opening.server],
                    self.conversation.flow.is_redirected,
                    opening.wrapping.proxied_client,
                    arrival.stamp.moment,
                );
            }
            _ => {}
        }
        let is_held = legs.see(context.slot, self.conversation.peer(side), || StoredChunk::new(side, chunk, arrival));
        self.pairing = if is_held.is_some() { Pairing::Open } else { Pairing::Settled };
        self.accept_own(legs, context);
        is_held == Some(true)
    }

    /// Applies this connection's verdicts. They cannot wait, as its next chunk would overtake those that were held.
    fn accept_own(&mut self, legs: &mut Legs, context: &mut Context<'_>) {
        let own = context.slot;
        for (_, verdict) in legs.verdicts.extract_if(.., |(slot, _)| *slot == own) {
            self.accept(verdict, context);
        }
    }

    pub(super) fn accept(&mut self, verdict: Verdict, context: &mut Context<'_>) {
        match verdict {
            Verdict::Own(held) => {
                for stored in &held {
                    self.conversation.feed(stored.side, stored.chunk(), &stored.arrival, context);
                }
            }
            Verdict::Repeat => self.conversation.foreign = true,
            Verdict::Relayed(ends) => context.notice(&Arrival::default(), Notice::Relayed(ends.map(Box::new))),
        }
    }

    pub(super) fn settle(&mut self, legs: &mut Legs, context: &mut Context<'_>) {
        if std::mem::replace(&mut self.pairing, Pairing::Settled) == Pairing::Open {
            legs.decide(context.slot);
            self.accept_own(legs, context);
        }
    }
}
