//! Room that decoding a batch works in.

use std::collections::VecDeque;
use std::mem::MaybeUninit;

use crate::base::claim;
use crate::record::{Message, PREFETCH_DISTANCE};

#[derive(Default)]
pub(super) struct Scratch {
    pub(super) bytes: Vec<u8>,
    /// Allocated ahead, so that their memory has arrived when they are filled.
    boxes: VecDeque<Box<MaybeUninit<Message>>>,
}

impl Scratch {
    #[inline(always)]
    pub(super) fn boxed(&mut self, message: Message) -> Box<Message> {
        let new = Box::new_uninit();
        claim(new.as_ptr(), size_of::<Message>());
        self.boxes.push_back(new);
        let due = (self.boxes.len() > PREFETCH_DISTANCE).then(|| self.boxes.pop_front()).flatten();
        Box::write(due.unwrap_or_else(Box::new_uninit), message)
    }
}
