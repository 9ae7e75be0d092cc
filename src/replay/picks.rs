//! The messages that are to be sent, by record id. They may be as many as the capture has, so they lie in a file.

use std::fs::File;
use std::io;

use crate::model::{FileExt, Fingerprint, HashMap, Id, Limits, Name};

/// A record's slot has the number of its list of targets, or 0, and a part of its fingerprint.
const SLOT_LEN: usize = 8;
const PAGE_LEN: usize = 4096;
pub(super) const CHANGED: &str = "the capture has changed while it was read";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Target {
    /// It goes to its own exchange, with its own key.
    AsSent,
    Queue(Name),
}

pub(crate) struct Picks {
    file: File,
    /// This page is in hand, by its place in the file.
    page: (u64, Vec<u8>),
    is_changed: bool,
    /// Each list is an earlier one and one more target. They are numbered from 1.
    lists: Vec<(u32, Target)>,
    numbers: HashMap<(u32, Target), u32>,
    most_lists: usize,
    /// So many messages are picked.
    pub(super) len: u64,
}

fn check_of(fingerprint: Option<Fingerprint>) -> u32 {
    fingerprint.map_or(0, |fingerprint| fingerprint.key() as u32)
}

impl Picks {
    pub(crate) fn new(limits: Limits) -> io::Result<Picks> {
        Ok(Picks {
            file: tempfile::tempfile()?,
            page: (0, vec![0; PAGE_LEN]),
            is_changed: false,
            lists: Vec::new(),
            numbers: HashMap::default(),
            most_lists: limits.topology_entries(),
            len: 0,
        })
    }

    fn slot(&mut self, id: Id) -> io::Result<&mut [u8]> {
        let at = id * SLOT_LEN as u64;
        let start = at - at % PAGE_LEN as u64;
        let (own, page) = &mut self.page;
        if start != *own {
            if std::mem::take(&mut self.is_changed) {
                self.file.write_all_at(page, *own)?;
            }
            *own = start;
            match self.file.read_exact_at(page, start) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => page.fill(0),
                outcome => outcome?,
            }
        }
        Ok(&mut page[(at - start) as usize..][..SLOT_LEN])
    }

    fn read(&mut self, id: Id) -> io::Result<[u32; 2]> {
        let slot = self.slot(id)?;
        Ok([0, 4].map(|at| u32::from_le_bytes([slot[at], slot[at + 1], slot[at + 2], slot[at + 3]])))
    }

    /// Gives the targets of a list, the latest first.
    fn targets(&self, number: u32) -> impl Iterator<Item = &Target> {
        let list = |number: u32| self.lists.get((number as usize).checked_sub(1)?);
        std::iter::successors(list(number), move |&&(earlier, _)| list(earlier)).map(|(_, target)| target)
    }

    /// A message goes to each target once, however often it is picked for it.
    pub(super) fn add(&mut self, id: Id, fingerprint: Option<Fingerprint>, target: Target) -> io::Result<()> {
        let [earlier, _] = self.read(id)?;
        if self.targets(earlier).any(|own| *own == target) {
            return Ok(());
        }
        if self.lists.len() == self.most_lists {
            return Err(io::Error::other("the messages go to too many queues; narrow the filters, or raise --memory"));
        }
        let number = *self.numbers.entry((earlier, target)).or_insert_with_key(|list| {
            self.lists.push(list.clone());
            self.lists.len() as u32
        });
        self.slot(id)?.copy_from_slice([number, check_of(fingerprint)].map(u32::to_le_bytes).as_flattened());
        self.is_changed = true;
        self.len += u64::from(earlier == 0);
        Ok(())
    }

    /// Gives a message's targets in the order in which they were picked.
    pub(super) fn get(&mut self, id: Id, fingerprint: Option<Fingerprint>) -> io::Result<Vec<Target>> {
        let [number, check] = self.read(id)?;
        if number != 0 && check != check_of(fingerprint) {
            return Err(io::Error::other(CHANGED));
        }
        let mut targets: Vec<Target> = self.targets(number).cloned().collect();
        targets.reverse();
        Ok(targets)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn picks_come_in_any_order_and_count_once() {
        let mut picks = Picks::new(Limits::default()).unwrap();
        let queue = |name: &str| Target::Queue(name.into());
        for (id, name) in [(90_000, "a"), (3, "b"), (90_000, "b"), (3, "b"), (90_000, "a")] {
            picks.add(id, None, queue(name)).unwrap();
        }
        let found = [3, 4, 90_000, 200_000].map(|id| picks.get(id, None).unwrap());
        assert_eq!(found, [vec![queue("b")], vec![], vec![queue("a"), queue("b")], vec![]]);
    }
}
