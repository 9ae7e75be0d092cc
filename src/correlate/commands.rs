//! What a command shows of the messages in queues.
//!
//! A doubt is noted as soon as the command is seen, so that the deliveries just before it on the wire have it too.
//! A fact is noted in its turn.

use super::broker::Broker;
use super::history::home;
use super::publish::{Stop, channel_key};
use super::timing::{PLACING, SERVING, SETTLING};
use super::unseen::Blockage;
use crate::model::{Action, Assumptions, Client, Command, Counts, Hint, Moment, Peer, Protocol, Seen};
use crate::topology::{UNKNOWN_VHOST, VhostId};

/// Gives the moment by which the broker had carried a command out, if it did.
fn done_by(command: &Command, counts: Counts, now: Moment) -> Moment {
    match (command.seen, counts.messages) {
        (Seen::RequestOnly, _) => now + PLACING,
        (_, None) => now + SETTLING,
        (_, Some(_)) => now,
    }
}

impl Broker {
    pub(super) fn note_doubts(&mut self, client: &Client, command: &Command, vhost: VhostId, now: Moment) {
        let mut deleted = Vec::new();
        self.vhosts.declare(client, command, now, &mut deleted);
        for queue in deleted {
            self.contents.entry(home(vhost, queue)).or_default().doubt.add(now + SETTLING, command.asked);
        }
        match &command.action {
            Action::QueuePurge(counts) | Action::QueueDelete(counts) => {
                self.doubt_queue(command, vhost, done_by(command, *counts, now))
            }
            // The answer to a get is missing.
            Action::GetEmpty if command.seen == Seen::RequestOnly => self.doubt_queue(command, vhost, now + PLACING),
            Action::Consume(_) => self.begin_consumer(client, command, vhost, now),

            Action::ConnectionClose(close) => {
                self.unseen.unblock(client.connection, Blockage::Alarm, now);
                self.unseen.unblock(client.connection, Blockage::FullWindow, now);
                self.unseen.stall(client.connection, false, now);
                if close.by == Peer::Broker {
                    self.expect_restart(now);
                }
            }
            // In AMQP 1.0 nothing tells what such a client gives back.
            Action::ConnectionJoined if client.protocol == Protocol::V10 => {
                self.unseen.expect_stranger(Assumptions::NO_BACKLOG, Moment::NEVER)
            }
            // Its transaction may have begun before the capture.
            Action::TxCommit
                if client.joined_late
                    && self.unseen.is_first_commit(channel_key(client, command.channel.unwrap_or(0))) =>
            {
                self.unseen.miss_publish(None, now)
            }
            Action::Blocked { .. } => self.unseen.block(client.connection, Blockage::Alarm, now),
            Action::Unblocked => self.unseen.unblock(client.connection, Blockage::Alarm, now),
            Action::Gap { from, hides_frames: true } | Action::Hint(Hint::FramesLost { from }) => match from {
                Peer::Client => self.unseen.miss_client_frames(now),
                Peer::Broker => self.unseen.miss_deliveries(now),
            },
            Action::Hint(hint) => self.take_hint(*hint, client.connection, now),
            _ => {}
        }
        if client.joined_late
            && matches!(command.action, Action::ChannelClose(_) | Action::ConnectionClose(_) | Action::Recover)
        {
            self.unseen.expect_stranger(Assumptions::NO_BACKLOG, now);
        }
        let may_end_consumer =
            matches!(command.action, Action::Cancel { .. } | Action::ChannelClose(_) | Action::ConnectionClose(_));
        if may_end_consumer && (client.joined_late || self.consumed.by(client.connection, None).next().is_some()) {
            self.unseen.consumer_ended_at = Some(now);
        }
        let changes_bindings = matches!(
            command.action,
            Action::QueueBind(_)
                | Action::QueueUnbind(_)
                | Action::ExchangeBind(_)
                | Action::ExchangeUnbind(_)
                | Action::QueueDelete(_)
                | Action::ExchangeDelete
        );
        if changes_bindings && (vhost == UNKNOWN_VHOST || command.seen == Seen::AnswerOnly) {
            self.rebind_anywhere(command, now);
        }
    }

    fn take_hint(&mut self, hint: Hint, connection: u64, now: Moment) {
        match hint {
            Hint::Window { peer: Peer::Broker, is_closed: true } => {
                self.unseen.block(connection, Blockage::FullWindow, now)
            }
            Hint::Window { peer: Peer::Broker, is_closed: false } => {
                self.unseen.unblock(connection, Blockage::FullWindow, now)
            }
            Hint::Window { peer: Peer::Client, is_closed } => self.unseen.stall(connection, is_closed, now),
            Hint::UnreadBegins => self.unseen.begin_unread(),
            Hint::UnreadEnds => self.unseen.end_unread(now),
            Hint::OldDeliveryGivenUp => self.unseen.expect_stranger(Assumptions::NO_BACKLOG, now),
            Hint::FramesLost { .. } => {}
        }
    }

    /// A restart loses some messages, and flags others as redelivered. The wire shows it only as closed connections.
    fn expect_restart(&mut self, now: Moment) {
        if self.unseen.untracked_until.is_none_or(|until| until < now) {
            for vhost in self.vhosts.iter_mut() {
                vhost.distrust_transient_queues();
            }
            self.unseen.miss_deliveries(now + SETTLING);
        }
    }

    /// Anything that had entered the command's queue by `until` may be gone.
    fn doubt_queue(&mut self, command: &Command, own: VhostId, until: Moment) {
        let Some(name) = &command.names.queue else {
            self.unseen.doubt.add(until, command.asked - SERVING);
            return;
        };
        for vhost in self
            .vhosts
            .iter_mut()
            .filter(|vhost| vhost.id != UNKNOWN_VHOST && (vhost.id == own || own == UNKNOWN_VHOST))
        {
            let queue = vhost.queue(name).id;
            self.contents.entry(home(vhost.id, queue)).or_default().doubt.add(until, command.asked);
        }
    }

    /// Bindings have changed, and it is not known which, or in which vhost.
    fn rebind_anywhere(&mut self, command: &Command, now: Moment) {
        self.unseen.rebindings.add(command.asked, now);
        for vhost in self.vhosts.iter_mut() {
            if let Some(exchange) = command.names.exchange.as_ref().or(command.names.source.as_ref()) {
                vhost.router.distrust(exchange);
            }
            if let (Action::QueueDelete(_), Some(queue)) = (&command.action, &command.names.queue) {
                vhost.router.distrust_queue(queue);
            }
        }
    }

    fn home_of(&mut self, command: &Command, vhost: VhostId) -> Option<Stop> {
        let name = command.names.queue.as_ref().filter(|_| vhost != UNKNOWN_VHOST)?;
        Some(home(vhost, self.vhosts.get(vhost).queue(name).id))
    }

    fn begin_consumer(&mut self, client: &Client, command: &Command, vhost: VhostId, now: Moment) {
        let (Some(home), Some(channel)) = (self.home_of(command, vhost), command.channel) else { return };
        self.contents.entry(home).or_default().note_reader(channel_key(client, channel), now, now);
        self.consumed.insert(client.connection, channel, home);
    }

    /// Notes the end of a consumer, or of all on a channel or a connection.
    fn end_consumers(&mut self, client: &Client, command: &Command, vhost: VhostId, now: Moment) {
        let cancelled =
            if matches!(command.action, Action::Cancel { .. }) { self.home_of(command, vhost) } else { None };

        if let (Some(home), Some(channel)) = (cancelled, command.channel) {
            self.contents.entry(home).or_default().end_consumer(channel_key(client, channel), now);
            return;
        }
        for (channel, home) in self.consumed.by(client.connection, command.channel) {
            self.contents.entry(home).or_default().end_consumer(channel_key(client, channel), now);
        }
    }

    /// Forgets the consumers of a channel or a connection that has closed.
    fn forget_consumers(&mut self, client: &Client, closed: Option<u16>) {
        for (channel, home) in self.consumed.take(client.connection, closed) {
            if let Some(contents) = self.contents.get_mut(&home) {
                contents.readers.retain(|(own, _)| *own != channel_key(client, channel));
            }
        }
    }

    pub(super) fn note_facts(&mut self, client: &Client, command: &Command, vhost_id: VhostId, now: Moment) {
        if let Action::Cancel { .. } | Action::ChannelClose(_) | Action::ConnectionClose(_) = command.action {
            self.end_consumers(client, command, vhost_id, now);
            if !matches!(command.action, Action::Cancel { .. }) {
                self.forget_consumers(client, command.channel);
            }
        }
        let Some(name) =
            command.names.queue.as_ref().filter(|_| command.seen == Seen::Whole && vhost_id != UNKNOWN_VHOST)
        else {
            return;
        };
        let vhost = self.vhosts.get(vhost_id);
        let has_priorities = vhost.has_priorities;
        let queue = vhost.queue(name);
        let contents = self.contents.entry(home(vhost_id, queue.id)).or_default();
        let (asked, answered) = (command.asked - self.blur, now + self.blur);
        match command.action {
            Action::GetEmpty => contents.empty(asked, answered, None),
            Action::QueuePurge(counts) => contents.empty(asked, done_by(command, counts, answered), None),
            Action::QueueDelete(counts) => {
                contents.empty(asked, done_by(command, counts, answered), None);
                contents.delete();
            }
            Action::QueueDeclare(_, Counts { messages: Some(ready), consumers }) => {
                if !queue.is_stream() {
                    contents.count(ready, asked, answered, queue, has_priorities);
                }
                contents.declare(ready, consumers != Some(0), asked, answered);
            }
            _ => {}
        }
    }
}
