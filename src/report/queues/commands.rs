//! What commands show of queues and of their consumers.

use super::Queues;
use super::entry::Clearing;
use crate::model::{Action, Command, Counts, Name, Nanos, Peer, Record, SECOND, Seen};
use crate::report::party::Party;
use crate::report::views::consumers::Change;

/// A hole in a stream is given up after this long at the latest.
const LONGEST_HOLE: Nanos = 120 * SECOND;

impl Queues {
    pub(super) fn command(&mut self, record: &Record, command: &Command) {
        let client = &record.client;
        if self.outages.observe(record, &command.action) {
            for queue in &mut self.rows.all {
                queue.mark_gone();
                self.missed += std::mem::take(&mut queue.unfollowed);
            }
        }
        self.cuts.observe(record, &command.action);
        for name in &command.abandoned {
            self.clear(record, command, name, None);
        }
        let name = command.names.queue.as_ref().filter(|_| command.seen == Seen::Whole);
        match (&command.action, name) {
            (Action::ConnectionOpen | Action::ConnectionJoined, _)
                if self.servers.len() < self.limits.report_rows() =>
            {
                self.servers.insert((record.vhost_id, client.server));
            }
            (Action::QueueDeclare(_, Counts { messages: Some(ready), consumers }), Some(_)) => {
                self.update(record, name, |queue| {
                    queue.is_deleted = false;
                    queue.depth = Some((*ready, record.stamp));
                    queue.strangers = consumers.map(|count| count.saturating_sub(queue.consumers));
                    if *ready == 0 {
                        queue.empty = Some((command.asked, record.stamp));
                    }
                })
            }
            (Action::GetEmpty, Some(_)) => {
                self.has_gets = true;
                self.update(record, name, |queue| {
                    queue.empty = Some((command.asked, record.stamp));
                    queue.unread = None;
                });
            }
            (Action::QueuePurge(counts) | Action::QueueDelete(counts), Some(name)) => {
                self.clear(record, command, name, counts.messages)
            }
            (Action::Consume(_), _) => self.watch_link(record, name),
            (Action::Gap { from: Peer::Broker, hides_frames: true } | Action::Malformed, _)
                if client.joined_late || self.has_gets || self.consumers.is_consuming(client.connection) =>
            {
                // A gap is noticed only with the next packet, which may come much later than those that it hides.
                self.blind.add(record.stamp.moment - LONGEST_HOLE, record.stamp.moment);
            }
            (Action::Encrypted { .. } | Action::Unsupported { .. }, _) => self.has_unread_clients = true,
            _ => {}
        }
    }

    fn clear(&mut self, record: &Record, command: &Command, name: &Name, count: Option<u64>) {
        let is_automatic = !matches!(command.action, Action::QueuePurge(_) | Action::QueueDelete(_));
        let is_deletion = !matches!(command.action, Action::QueuePurge(_));
        let clearing = Clearing { is_deletion, is_automatic, stamp: record.stamp, by: Party::of(&record.client) };
        let channel = command.channel.map(|channel| (record.client.connection, channel));
        self.missed += self.update(record, Some(name), |queue| {
            queue.clear(clearing, command.asked, channel, count);
            queue.is_deleted = is_deletion;
            std::mem::take(&mut queue.unfollowed)
        });
    }

    /// Takes the consumers that have begun or ended with a record.
    #[inline]
    pub(super) fn count_consumers(&mut self, record: &Record) {
        while let Some((name, change)) = self.consumers.changes.pop() {
            self.update(record, name.as_ref(), |queue| {
                if change == Change::Ended {
                    queue.consumers = queue.consumers.saturating_sub(1);
                    return;
                }
                queue.consumers += 1;
                queue.unread = None;
                if change == Change::Found {
                    queue.strangers = queue.strangers.map(|count| count.saturating_sub(1));
                }
            });
        }
    }
}
