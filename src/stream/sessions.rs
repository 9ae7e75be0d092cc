//! All TCP connections, within the memory that their unfinished parts may take.

use std::collections::BTreeSet;

use super::item::Items;
use super::legs::Legs;
use super::session::{Session, Shared};
use super::{Context, Options};
use crate::base::{Health, Limit, Moment, Recent, Stamp};
use crate::tcp::{Arrival, Cause, Event, Interest, Slot};
use crate::tls::Vault;

pub(super) struct Sessions {
    by_slot: Vec<Option<Box<Session>>>,
    /// Their keys may yet appear in a key log that is being written.
    keyless: BTreeSet<Slot>,
    buffered_bytes: usize,
    options: Options,
    shared: Shared,
    pub(super) items: Items,
    health: Health,
}

impl Sessions {
    pub(super) fn new(mut options: Options) -> Sessions {
        let limits = options.limits;
        let shared = Shared {
            vault: Vault::new(std::mem::take(&mut options.keys), options.naming, limits),
            legs: Legs::new(limits.pairing_bytes()),
            tls_brokers: Recent::new(limits.connections()),
            other_tls_connections: 0,
        };
        let (by_slot, keyless, items, health) = Default::default();
        Sessions { by_slot, keyless, buffered_bytes: 0, options, shared, items, health }
    }

    /// Takes the `embedded` keys and those that were logged meanwhile, and opens what waited for them.
    pub(super) fn learn_keys(&mut self, embedded: &[u8], moment: Moment) {
        self.shared.vault.log.add(embedded);
        self.shared.vault.log.catch_up();
        let now = Arrival { stamp: Stamp { moment, ..Stamp::default() }, wire_len: 0 };
        for slot in std::mem::take(&mut self.keyless) {
            self.update(slot, |session, shared, context| session.retry(&now, shared, context));
        }
        self.apply_verdicts();
    }

    #[inline(always)]
    pub(super) fn handle(&mut self, slot: Slot, arrival: &Arrival, event: Event<'_>) -> Interest {
        let is_last = matches!(event, Event::Forgotten);
        match event {
            Event::Opened(flow) => {
                self.by_slot.resize_with(self.by_slot.len().max(slot + 1), || None);
                self.by_slot[slot] = Some(Box::new(Session::new(flow)));
            }
            // A short connection can be over before its key has been read.
            Event::Closed(_) | Event::Forgotten if self.keyless.contains(&slot) => {
                self.learn_keys(&[], arrival.stamp.moment);
            }
            _ => {}
        }
        let (limit, connections) = (self.options.limits.unfinished_bytes(), self.options.limits.connections());
        let outcome = self.update(slot, |session, shared, context| session.handle(event, arrival, shared, context));
        let Some((interest, own_bytes)) = outcome else { return Interest::Ignore };
        if is_last {
            self.buffered_bytes -= own_bytes;
            self.by_slot[slot] = None;
            self.keyless.remove(&slot);
        } else if self.buffered_bytes > limit && own_bytes > limit / connections {
            // Whoever holds more than an equal share pays, so that ordinary connections go on.
            self.update(slot, |session, shared, context| session.cut_short(Cause::Limit, arrival, shared, context));
            self.health.reached(Limit::UnfinishedBytes, 1);
        }
        if !self.shared.legs.verdicts.is_empty() {
            self.apply_verdicts();
        }
        interest
    }

    pub(super) fn finish(self) -> (Items, Health) {
        let Shared { other_tls_connections, legs, .. } = self.shared;
        (self.items, Health { other_tls_connections, paired_legs: legs.paired, ..self.health })
    }

    fn apply_verdicts(&mut self) {
        for (slot, verdict) in std::mem::take(&mut self.shared.legs.verdicts) {
            self.update(slot, |session, _, context| session.accept(verdict, context));
        }
    }

    /// Every change to a session goes through here. Also gives the bytes that it then holds.
    #[inline]
    fn update<T>(
        &mut self,
        slot: Slot,
        change: impl FnOnce(&mut Session, &mut Shared, &mut Context<'_>) -> T,
    ) -> Option<(T, usize)> {
        let session = self.by_slot[slot].as_mut()?;
        let result =
            change(session, &mut self.shared, &mut Context { slot, options: &self.options, items: &mut self.items });
        let own = session.buffered_bytes();
        self.buffered_bytes = self.buffered_bytes + own - std::mem::replace(&mut session.accounted_bytes, own);
        if session.awaits_key() {
            self.keyless.insert(slot);
        }
        Some((result, own))
    }
}
