//! The queues that each channel has consumed from.

use std::collections::BTreeSet;

use super::publish::Stop;

/// Each entry has a connection, a channel and a queue.
#[derive(Default)]
pub(super) struct Consumed(BTreeSet<(u64, u16, Stop)>);

impl Consumed {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn insert(&mut self, connection: u64, channel: u16, home: Stop) {
        self.0.insert((connection, channel, home));
    }

    /// Gives the channels and queues of a connection, or of one of its channels.
    pub(super) fn by(&self, connection: u64, channel: Option<u16>) -> impl Iterator<Item = (u16, Stop)> {
        let first = (connection, channel.unwrap_or(0), 0);
        let last = (connection, channel.unwrap_or(u16::MAX), Stop::MAX);
        self.0.range(first..=last).map(|&(_, channel, home)| (channel, home))
    }

    /// Removes what [`Consumed::by`] gives.
    pub(super) fn take(&mut self, connection: u64, channel: Option<u16>) -> Vec<(u16, Stop)> {
        let taken: Vec<(u16, Stop)> = self.by(connection, channel).collect();
        for &(channel, home) in &taken {
            self.0.remove(&(connection, channel, home));
        }
        taken
    }

    pub(super) fn retain(&mut self, is_kept: impl Fn(Stop) -> bool) {
        self.0.retain(|&(_, _, home)| is_kept(home));
    }
}
