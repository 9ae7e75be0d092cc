//! Reads the snapshots that come with the packets, and relates them to the capture's time.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::capture::Batch;
use crate::model::{Health, Limits, Name, Recent, Timestamp};
use crate::topology::snapshot::REACH;
use crate::topology::{MOST_SNAPSHOTS, Snapshot};

const MOST_REMARKS: usize = 32;

pub(super) struct SnapshotReader {
    most_bytes: usize,
    first_packet: Option<Timestamp>,
    last_packet: Option<Timestamp>,
    /// Of the snapshots with definitions that are not too old, the earliest began at this time.
    earliest: Option<Timestamp>,
    has_definitions: bool,
    remarks: BTreeSet<String>,
    known: Recent<(Option<Name>, Timestamp, Timestamp), ()>,
    count: u64,
}

impl SnapshotReader {
    pub(super) fn new(limits: Limits) -> SnapshotReader {
        SnapshotReader {
            most_bytes: limits.snapshot_bytes(),
            first_packet: None,
            last_packet: None,
            earliest: None,
            has_definitions: false,
            remarks: BTreeSet::new(),
            known: Recent::new(4 * MOST_SNAPSHOTS),
            count: 0,
        }
    }

    pub(super) fn read(&mut self, batch: &Batch) -> Vec<Arc<Snapshot>> {
        self.first_packet = self.first_packet.or(batch.packets.iter().find_map(|packet| packet.time.known()));
        self.last_packet = batch.packets.iter().rev().find_map(|packet| packet.time.known()).or(self.last_packet);
        let mut snapshots = Vec::new();
        for bytes in &batch.snapshots {
            match Snapshot::read(bytes, self.most_bytes) {
                // Each file of a ring repeats the last one of the file before.
                Ok(snapshot) if self.is_repeat(&snapshot) => {}
                Ok(snapshot) => snapshots.push(Arc::new(self.place(snapshot))),
                Err(cause) => self.remark(format!("A snapshot in the capture was left out: {cause}.")),
            }
        }
        snapshots
    }

    fn is_repeat(&mut self, snapshot: &Snapshot) -> bool {
        let name = (snapshot.node.clone(), snapshot.began, snapshot.ended);
        let is_known = snapshot.began < snapshot.ended && self.known.get(&name).is_some();
        self.known.insert(name, ());
        is_known
    }

    fn place(&mut self, mut snapshot: Snapshot) -> Snapshot {
        self.count += 1;
        snapshot.place(self.first_packet);
        for remark in std::mem::take(&mut snapshot.remarks) {
            self.remark(remark);
        }
        let is_too_old = self.first_packet.is_some_and(|first| snapshot.ended.0.saturating_add(REACH) < first.0);
        self.has_definitions |= !snapshot.definitions.is_empty();
        if !snapshot.definitions.is_empty() && !is_too_old {
            self.earliest = Some(self.earliest.map_or(snapshot.began, |earliest| earliest.min(snapshot.began)));
        }
        snapshot
    }

    fn remark(&mut self, sentence: String) {
        if self.remarks.len() < MOST_REMARKS {
            self.remarks.insert(sentence);
        }
    }

    pub(super) fn finish(self) -> Health {
        let mut remarks: Vec<String> = self.remarks.into_iter().collect();
        let is_in_reach = |last: Timestamp| self.earliest.is_some_and(|began| began.0 <= last.0.saturating_add(REACH));
        if self.has_definitions && self.last_packet.is_some_and(|last| !is_in_reach(last)) {
            remarks.push(
                "The snapshot is too far from the traffic, more than 15 minutes, to tell its bindings and policies."
                    .into(),
            );
        }
        Health { snapshots: self.count, remarks, ..Health::default() }
    }
}
