//! The layers of one TCP connection, outermost first: its wrapping, its part in a proxy, and its protocol.

use std::net::SocketAddr;

use super::cleartext::{Cleartext, Pairing};
use super::context::{Context, is_amqp_port};
use super::conversation::begins_with_frame;
use super::old_tls;
use super::{answers, ports};
use crate::model::rabbitmq::AMQPS_PORT;
use crate::model::{Fault, Peer, Recent};
use crate::protocol::item::{Attempt, Notice, Obstacle};
use crate::transport::legs::{Legs, Verdict};
use crate::transport::tcp::{Arrival, Cause, Chunk, Event, Flow, Interest, Side};
use crate::transport::tls;
use crate::transport::tls::Vault;
use crate::transport::wrapping::Stack;

/// What readers have in common.
pub(super) struct Shared {
    pub(super) vault: Vault,
    pub(super) legs: Legs,
    /// These servers are known to speak AMQP inside TLS.
    pub(super) tls_brokers: Recent<SocketAddr, ()>,
    /// These servers have spoken to a client as brokers, with TLS or without.
    pub(super) brokers: Recent<SocketAddr, ()>,
    pub(super) other_tls_connections: u64,
}

impl Shared {
    fn is_tls_broker(&self, server: SocketAddr) -> bool {
        server.port() == AMQPS_PORT || self.vault.is_listener(server.port()) || self.tls_brokers.get(&server).is_some()
    }

    fn is_broker(&self, server: SocketAddr) -> bool {
        is_amqp_port(server.port()) || self.brokers.get(&server).is_some()
    }
}

pub(super) struct Reader {
    wrappings: Stack,
    cleartext: Cleartext,
    pub(super) accounted_bytes: usize,
}

impl Reader {
    pub(super) fn new(flow: Flow) -> Reader {
        Reader { wrappings: Stack::default(), cleartext: Cleartext::new(flow), accounted_bytes: 0 }
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        self.wrappings.buffered_bytes() + self.cleartext.conversation.buffered_bytes()
    }

    pub(super) fn awaits_key(&self) -> bool {
        self.wrappings.awaits_key()
    }

    pub(super) fn accept(&mut self, verdict: Verdict, context: &mut Context<'_>) {
        self.cleartext.accept(verdict, context);
    }

    pub(super) fn handle(
        &mut self,
        event: Event<'_>,
        arrival: &Arrival,
        shared: &mut Shared,
        context: &mut Context<'_>,
    ) -> Interest {
        let is_direct = self.wrappings.is_bare() && self.cleartext.pairing == Pairing::Settled;
        let conversation = &mut self.cleartext.conversation;
        if let Event::Data(side, Chunk::Bytes { data, pushed }) = event
            && is_direct
            && conversation.feed_in_step(side, data, pushed, arrival, context)
        {
            return Interest::Keep;
        }
        let announced = conversation.is_announced();
        let has_ended = matches!(event, Event::Closed(_) | Event::Forgotten);
        match event {
            Event::Data(side, chunk) if announced => self.feed(side, chunk, arrival, shared, context),
            Event::Data(side, chunk) => self.feed_unknown(side, chunk, arrival, shared, context),
            Event::Translated { ends, is_redirected } if !announced => {
                conversation.flow.ends = ends;
                conversation.flow.is_redirected |= is_redirected;
            }
            Event::TwoWay => {
                conversation.two_way = true;
                if announced {
                    context.notice(arrival, Notice::TwoWay);
                }
            }
            Event::Window { side, closed } if announced => {
                context.notice(arrival, Notice::Window { peer: conversation.peer(side), closed });
            }
            Event::Unacknowledged(side, since) if announced => {
                context.notice(arrival, Notice::Unreachable(conversation.peer(side.other()), since));
            }
            Event::Unanswered(began) if shared.is_broker(conversation.opening().server) => {
                let attempt = Attempt { opening: *conversation.opening(), began: *began, end: None };
                context.notice(arrival, Notice::Failed(Box::new(attempt)));
            }
            Event::Closed(close) if close.is_refusal && shared.is_broker(conversation.opening().server) => {
                conversation.fail(Peer::Broker, Fault::PortClosed, arrival, context);
            }
            Event::Closed(close) => {
                self.check_keys(true, arrival, shared, context);
                self.cleartext.settle(&mut shared.legs, context);
                self.cleartext.conversation.close(*close, arrival, context);
            }
            Event::Forgotten => {
                self.check_keys(true, arrival, shared, context);
                self.cut_short(Cause::Ended, arrival, shared, context);
                if self.cleartext.conversation.is_announced() {
                    context.notice(arrival, Notice::Forgotten);
                }
            }
            Event::Opened(_)
            | Event::Translated { .. }
            | Event::Window { .. }
            | Event::Unacknowledged(..)
            | Event::Unanswered(_) => {}
        }
        if has_ended && std::mem::take(&mut self.cleartext.conversation.is_unread) {
            context.notice(arrival, Notice::Forgotten);
        }
        if self.cleartext.conversation.foreign { Interest::Ignore } else { Interest::Keep }
    }

    fn feed(
        &mut self,
        side: Side,
        chunk: Chunk<'_>,
        arrival: &Arrival,
        shared: &mut Shared,
        context: &mut Context<'_>,
    ) {
        if let Chunk::Bytes { data, .. } = chunk {
            self.cleartext.conversation.allowance.earn(data.len());
        }
        let inner = &mut self.cleartext.reader(&mut shared.legs, context);
        self.wrappings.feed(side, chunk, arrival, Some(&mut shared.vault), inner);
    }

    /// Feeds a connection before its first frame, while it may still turn out to be TLS that cannot be opened.
    fn feed_unknown(
        &mut self,
        side: Side,
        chunk: Chunk<'_>,
        arrival: &Arrival,
        shared: &mut Shared,
        context: &mut Context<'_>,
    ) {
        self.join_tls(side, chunk, shared);
        let Cleartext { conversation, pairing } = &self.cleartext;
        // Elsewhere, a later segment that looks like TLS may lie inside a message.
        let may_be_tls =
            *pairing == Pairing::Silent || conversation.flow.ends.iter().any(|end| end.port() == AMQPS_PORT);
        if may_be_tls && !self.wrappings.is_tls() && matches!(chunk, Chunk::Bytes { data, .. } if tls::is_traffic(data))
        {
            self.give_up(tls::without_snapshot_keys(tls::NO_HANDSHAKE, &shared.vault), arrival, shared, context);
            return;
        }
        if self.wrappings.is_tls()
            && conversation.peer(side) == Peer::Broker
            && matches!(chunk, Chunk::Bytes { data, .. } if answers::is_amqp_header(data))
        {
            let conversation = &mut self.cleartext.conversation;
            conversation.wrapping = self.wrappings.wrapping();
            conversation.fail(Peer::Broker, Fault::TlsToPlain, arrival, context);
            return;
        }
        self.join_websocket(side, chunk);
        self.feed(side, chunk, arrival, shared, context);
        self.check_websocket(arrival, context);
        if self.cleartext.conversation.is_announced() {
            let server = self.cleartext.conversation.opening().server;
            shared.brokers.insert(server, ());
            if self.wrappings.is_tls() {
                shared.tls_brokers.insert(server, ());
            }
        }
        let flow = &self.cleartext.conversation.flow;
        self.wrappings.place_tls(|client| old_tls::socket(flow, client, |server| shared.is_tls_broker(server)));
        self.check_keys(false, arrival, shared, context);
    }

    /// Looks for TLS whose handshake was not captured, if there are keys that need none.
    fn join_tls(&mut self, side: Side, chunk: Chunk<'_>, shared: &Shared) {
        let Cleartext { conversation, pairing } = &self.cleartext;
        let Chunk::Bytes { data, .. } = chunk else { return };
        if !shared.vault.has_keys_without_handshake() || self.wrappings.is_tls() || conversation.foreign {
            return;
        }
        let likely_client = if conversation.peer(side) == Peer::Client { side } else { side.other() };
        let flow = &conversation.flow;
        let has_other_port = ports::other_client(flow).is_some();
        let is_broker = |server| has_other_port || shared.is_tls_broker(server);
        let is_first = *pairing == Pairing::Silent;
        if let Some(client) = old_tls::find_client(flow, data, is_first, likely_client, &shared.vault, is_broker) {
            let holds_websocket = ports::websocket_client(flow) == Some(client);
            self.wrappings.join_tls(client, old_tls::socket(flow, client, is_broker), holds_websocket);
        }
    }

    /// Looks for a WebSocket whose upgrade was not captured.
    fn join_websocket(&mut self, side: Side, chunk: Chunk<'_>) {
        let conversation = &mut self.cleartext.conversation;
        if let Chunk::Bytes { data, .. } = chunk
            && conversation.is_unknown()
            && ports::other_protocol(&conversation.flow).is_none()
            && !begins_with_frame(data)
            && self.wrappings.join_websocket(side, data, ports::websocket_client(&conversation.flow))
        {
            conversation.wrapping = self.wrappings.wrapping();
        }
    }

    /// Stops reading a WebSocket that has shown no protocol and cannot be read. Only one to a broker gets a record.
    fn check_websocket(&mut self, arrival: &Arrival, context: &mut Context<'_>) {
        let conversation = &mut self.cleartext.conversation;
        let is_open = !conversation.is_announced() && !conversation.foreign;
        let Some((client, why)) = self.wrappings.websocket_obstacle().filter(|_| is_open) else { return };
        conversation.foreign = true;
        if ports::websocket_client(&conversation.flow) == Some(client) {
            conversation.set_client(client);
            conversation.leave_unread(Obstacle::OtherProtocol(why), arrival, context);
        }
    }

    pub(super) fn retry(&mut self, now: &Arrival, shared: &mut Shared, context: &mut Context<'_>) {
        self.wrappings.retry(now, &mut shared.vault, &mut self.cleartext.reader(&mut shared.legs, context));
    }

    fn check_keys(&mut self, has_ended: bool, arrival: &Arrival, shared: &mut Shared, context: &mut Context<'_>) {
        if let Some((client, why)) = self.wrappings.obstacle(has_ended) {
            self.cleartext.conversation.set_client(client);
            self.give_up(why, arrival, shared, context);
        }
    }

    /// Stops reading TLS that cannot be opened. Most TLS is not AMQP, so only that to a broker gets a record.
    fn give_up(&mut self, why: &'static str, arrival: &Arrival, shared: &mut Shared, context: &mut Context<'_>) {
        let conversation = &mut self.cleartext.conversation;
        if std::mem::replace(&mut conversation.foreign, true) {
            return;
        }
        conversation.wrapping = self.wrappings.wrapping();
        let on_other_port = ports::other_client(&conversation.flow).inspect(|&client| conversation.set_client(client));
        let opening = conversation.opening();
        if is_amqp_port(opening.server.port()) || on_other_port.is_some() || shared.is_tls_broker(opening.server) {
            conversation.leave_unread(Obstacle::Encrypted(why), arrival, context);
        } else if !conversation.leave_unread_by_port(b"TLS", arrival, context) {
            shared.other_tls_connections += 1;
        }
    }

    /// Reports every unfinished record, frame and message as cut short.
    pub(super) fn cut_short(
        &mut self,
        cause: Cause,
        arrival: &Arrival,
        shared: &mut Shared,
        context: &mut Context<'_>,
    ) {
        self.wrappings.cut_short(
            cause,
            arrival,
            &mut shared.vault,
            &mut self.cleartext.reader(&mut shared.legs, context),
        );
        self.cleartext.settle(&mut shared.legs, context);
        self.cleartext.conversation.cut_short(cause, arrival, context);
    }
}
