//! The queues of one realm, by name and, with no hashing, by id.

use std::ops::{Index, IndexMut};

use super::queue::Queue;
use crate::model::rabbitmq::DIRECT_REPLY_TO;
use crate::model::{HashMap, Moment, Name};

#[derive(Debug, Default)]
pub(super) struct Queues {
    ids: HashMap<Name, u32>,
    /// In the order of their ids.
    all: Vec<Queue>,
    first_id: u32,
}

impl Queues {
    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    /// An empty set that gives none of this one's ids again.
    pub(super) fn successor(&self) -> Queues {
        Queues { first_id: self.next_id(), ..Queues::default() }
    }

    fn next_id(&self) -> u32 {
        self.first_id.wrapping_add(self.all.len() as u32)
    }

    pub(super) fn get(&self, name: &Name) -> Option<&Queue> {
        self.ids.get(name).map(|&id| &self[id])
    }

    pub(super) fn get_mut(&mut self, name: &Name) -> Option<&mut Queue> {
        self.ids.get(name).copied().map(|id| &mut self[id])
    }

    pub(super) fn get_or_add(&mut self, name: &Name) -> &mut Queue {
        let id = self.ids.get(name).copied().unwrap_or_else(|| self.add(name));
        &mut self[id]
    }

    #[cold]
    fn add(&mut self, name: &Name) -> u32 {
        let id = self.next_id();
        self.all.push(Queue::new(id));
        let queue = &mut self[id];
        if **name == *DIRECT_REPLY_TO {
            // One name for many queues, none of which holds anything.
            (queue.is_plain, queue.empty_at) = (false, Some(Moment::EARLIEST));
        }
        self.ids.insert(name.clone(), id);
        id
    }
}

/// The id must be from this set.
impl Index<u32> for Queues {
    type Output = Queue;

    fn index(&self, id: u32) -> &Queue {
        &self.all[id.wrapping_sub(self.first_id) as usize]
    }
}

impl IndexMut<u32> for Queues {
    fn index_mut(&mut self, id: u32) -> &mut Queue {
        &mut self.all[id.wrapping_sub(self.first_id) as usize]
    }
}
