//! All TCP connections, within the memory that their unfinished parts may take.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::FramingOptions;
use super::context::Context;
use super::reader::{Reader, Shared};
use crate::model::{Health, Limit, Moment, Recent, Stamp};
use crate::protocol::item::{Item, Notice, What};
use crate::protocol::table::RawBatch;
use crate::topology::Snapshot;
use crate::transport::legs::Legs;
use crate::transport::tcp::{Arrival, Cause, Event, Interest, Slot};
use crate::transport::tls::Vault;

pub(super) struct Readers {
    by_slot: Vec<Option<Box<Reader>>>,
    /// These connections wait for keys, which may yet appear in a key log that is being written.
    keyless: BTreeSet<Slot>,
    buffered_bytes: usize,
    options: FramingOptions,
    shared: Shared,
    pub(super) items: RawBatch,
    /// The frame-by-frame export leaves so many connections out.
    uncopied: usize,
    health: Health,
}

impl Readers {
    pub(super) fn new(mut options: FramingOptions) -> Readers {
        let limits = options.limits;
        let shared = Shared {
            vault: Vault::new(std::mem::take(&mut options.keys), options.naming, limits),
            legs: Legs::new(limits.pairing_bytes()),
            tls_brokers: Recent::new(limits.connections()),
            brokers: Recent::new(limits.connections()),
            other_tls_connections: 0,
        };
        Readers {
            by_slot: Vec::new(),
            keyless: BTreeSet::new(),
            buffered_bytes: 0,
            options,
            shared,
            items: RawBatch::default(),
            uncopied: 0,
            health: Health::default(),
        }
    }

    pub(super) fn learn_snapshots(&mut self, snapshots: Vec<Arc<Snapshot>>) {
        for snapshot in &snapshots {
            self.shared.vault.add(snapshot.keys.as_deref(), &snapshot.tls_ports, snapshot.began);
        }
        self.items.snapshots = snapshots;
    }

    /// Takes the `embedded` keys and those that were logged meanwhile, and opens what waited for them.
    pub(super) fn learn_keys(&mut self, embedded: &[u8], moment: Moment) {
        self.shared.vault.log.add(embedded);
        self.shared.vault.log.catch_up();
        let now = Arrival { stamp: Stamp { moment, ..Stamp::default() }, wire_len: 0 };
        for slot in std::mem::take(&mut self.keyless) {
            self.update(slot, |reader, shared, context| reader.retry(&now, shared, context));
        }
        self.apply_verdicts();
    }

    #[inline(always)]
    pub(super) fn handle(&mut self, slot: Slot, arrival: &Arrival, event: Event<'_>) -> Interest {
        let is_last = matches!(event, Event::Forgotten);
        match event {
            Event::Opened(flow) => {
                self.by_slot.resize_with(self.by_slot.len().max(slot + 1), || None);
                self.by_slot[slot] = Some(Box::new(Reader::new(flow)));
            }
            // A short connection can be over before its key has been read.
            Event::Closed(_) | Event::Forgotten if self.keyless.contains(&slot) => {
                self.learn_keys(&[], arrival.stamp.moment);
            }
            _ => {}
        }
        let limit = self.options.limits.unfinished_bytes();
        let connections = self.options.limits.connections();
        let outcome = self.update(slot, |reader, shared, context| reader.handle(event, arrival, shared, context));
        let Some((interest, own_bytes)) = outcome else { return Interest::Ignore };
        if is_last {
            self.buffered_bytes -= own_bytes;
            self.by_slot[slot] = None;
            self.keyless.remove(&slot);
        } else if self.buffered_bytes > limit && own_bytes > limit / connections {
            // Whoever holds more than an equal share pays, so that ordinary connections go on.
            self.update(slot, |reader, shared, context| reader.cut_short(Cause::Limit, arrival, shared, context));
            self.health.reached(Limit::UnfinishedBytes, 1);
        }
        if !self.shared.legs.verdicts.is_empty() {
            self.apply_verdicts();
        }
        interest
    }

    pub(super) fn take_items(&mut self) -> RawBatch {
        if self.options.copy_frames {
            let is_uncopied =
                |item: &&Item<_>| matches!(&item.what, What::Notice(Notice::Opened(own)) if !own.protocol.is_amqp());
            self.uncopied += self.items.items.iter().filter(is_uncopied).count();
        }
        std::mem::take(&mut self.items)
    }

    pub(super) fn health(&self) -> &Health {
        &self.health
    }

    pub(super) fn finish(mut self) -> (RawBatch, Health) {
        let items = self.take_items();
        if self.uncopied > 0 {
            let count = self.uncopied;
            self.health.remarks.push(format!(
                "The Wireshark format holds only AMQP. Connections of MQTT, STOMP or streams left out: {count}."
            ));
        }
        let Shared { other_tls_connections, legs, .. } = self.shared;
        (items, Health { other_tls_connections, paired_legs: legs.paired, ..self.health })
    }

    fn apply_verdicts(&mut self) {
        for (slot, verdict) in std::mem::take(&mut self.shared.legs.verdicts) {
            self.update(slot, |reader, _, context| reader.accept(verdict, context));
        }
    }

    /// Changes a reader, and also returns how many bytes it then holds. Every change goes through here to be counted.
    #[inline]
    fn update<T>(
        &mut self,
        slot: Slot,
        change: impl FnOnce(&mut Reader, &mut Shared, &mut Context<'_>) -> T,
    ) -> Option<(T, usize)> {
        let reader = self.by_slot[slot].as_mut()?;
        let result =
            change(reader, &mut self.shared, &mut Context { slot, options: &self.options, items: &mut self.items });
        let own = reader.buffered_bytes();
        debug_assert!(reader.accounted_bytes <= self.buffered_bytes, "the total includes every reader's bytes");
        self.buffered_bytes = self.buffered_bytes + own - reader.accounted_bytes;
        reader.accounted_bytes = own;
        if reader.awaits_key() {
            self.keyless.insert(slot);
        }
        Some((result, own))
    }
}
