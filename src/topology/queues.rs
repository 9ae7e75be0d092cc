//! The queues of one vhost, by name and by id.

use std::ops::{Index, IndexMut};

use super::queue::Queue;
use crate::model::{HashMap, Name};

#[derive(Debug, Default)]
pub(crate) struct Queues {
    ids: HashMap<Name, u32>,
    /// These have outlived a sweep.
    kept: HashMap<u32, Queue>,
    /// These have come since, in the order of their ids.
    all: Vec<Queue>,
    first_id: u32,
}

impl Queues {
    pub(crate) fn len(&self) -> usize {
        self.ids.len()
    }

    /// Makes an empty set that gives none of this one's ids again.
    pub(crate) fn successor(&self) -> Queues {
        Queues { first_id: self.next_id(), ..Queues::default() }
    }

    /// The ids of the others are not given again.
    pub(crate) fn retain(&mut self, is_kept: impl Fn(&Queue) -> bool) {
        self.first_id = self.next_id();
        self.kept.retain(|_, queue| is_kept(queue));
        self.kept.extend(std::mem::take(&mut self.all).into_iter().filter(is_kept).map(|queue| (queue.id, queue)));
        self.ids = self.kept.values().map(|queue| (queue.name.clone(), queue.id)).collect();
    }

    fn next_id(&self) -> u32 {
        self.first_id.wrapping_add(self.all.len() as u32)
    }

    pub(crate) fn get(&self, name: &Name) -> Option<&Queue> {
        self.ids.get(name).map(|&id| &self[id])
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Name, &Queue)> {
        self.ids.iter().map(|(name, &id)| (name, &self[id]))
    }

    pub(crate) fn get_or_add(&mut self, name: &Name) -> &mut Queue {
        let id = self.ids.get(name).copied().unwrap_or_else(|| self.add(name));
        &mut self[id]
    }

    #[cold]
    fn add(&mut self, name: &Name) -> u32 {
        let id = self.next_id();
        self.all.push(Queue::new(id, name.clone()));

        self.ids.insert(name.clone(), id);
        id
    }
}

/// The id must be from this set.
impl Index<u32> for Queues {
    type Output = Queue;

    fn index(&self, id: u32) -> &Queue {
        self.all.get(id.wrapping_sub(self.first_id) as usize).unwrap_or_else(|| &self.kept[&id])
    }
}

impl IndexMut<u32> for Queues {
    fn index_mut(&mut self, id: u32) -> &mut Queue {
        let recent = self.all.get_mut(id.wrapping_sub(self.first_id) as usize);
        recent.or_else(|| self.kept.get_mut(&id)).expect("the id is from this set")
    }
}
