//! What all connections have in common: their client, what the capture lacks of them, and their end.

use std::net::SocketAddr;
use std::sync::Arc;

use super::journal::{Journal, Pen};
use super::{v10, v091};
use crate::base::{Moment, Name, Peer, Protocol, Timestamp};
use crate::decode::Decoded;
use crate::record::{Action, Client, Command, Event, Fields};
use crate::stream::item::{Notice, Obstacle, Opening};
use crate::tcp::{Cause, Gap, Slot};
use crate::tls;

pub(super) struct Connection {
    slot: Slot,
    client: Arc<Client>,
    line: Line,
    state: Box<dyn Dialect>,
    /// The client has sent more than a protocol header.
    has_spoken: bool,
    has_greeted: bool,
    warned_of_malformed: bool,
}

/// The state of a connection in one version of AMQP.
pub(super) trait Dialect: Send {
    fn handle(&mut self, from: Peer, decoded: Decoded, line: &mut Line, pen: &mut Pen<'_>);

    /// Writes the record of the connection's end. Messages stay open: answers may still be on their way.
    fn hang_up(&mut self, close: Command, line: &Line, pen: &mut Pen<'_>);

    fn lose_frames(&mut self, from: Peer, pen: &mut Pen<'_>);

    /// The capture has both directions after all.
    fn hear_both(&mut self, _pen: &mut Pen<'_>) {}

    /// An alarm that a channel has set is due.
    fn wake(&mut self, _channel: u16, _pen: &mut Pen<'_>) {}

    fn finish(&mut self, line: &Line, pen: &mut Pen<'_>);

    /// Whether it got as far as doing something that a user would answer for.
    fn was_used(&self) -> bool;
}

/// What is known of the transport, for the protocol's state to go by.
#[derive(Debug)]
pub(super) struct Line {
    /// The direction that the capture lacks.
    pub(super) unheard: Option<Peer>,
    /// The client has at some time stopped reading.
    pub(super) client_stalled: bool,
    pub(super) opened_at: Moment,
    pub(super) client_heard_at: Moment,
    /// A `connection.close` or `connection.refused` record has been written.
    pub(super) ended: bool,
}

impl Line {
    /// How long the connection has been open, if it was seen to begin.
    pub(super) fn open_micros(&self, pen: &Pen<'_>) -> Option<u64> {
        (!pen.client.joined_late).then(|| pen.micros_since(self.opened_at))
    }
}

/// A program's name, with its version if it gives one.
pub(super) fn product(name: Option<&[u8]>, version: Option<&[u8]>) -> Option<Name> {
    let name = name?;
    Some(version.map_or(name.into(), |version| [name, b" ", version].concat()[..].into()))
}

/// What a `connection.open` record says of TLS.
pub(super) fn tls_fields(facts: &tls::Facts) -> Fields {
    let fields = facts
        .version
        .map(|version| Fields::default().with("tls", version).with("server_name", facts.server_name.clone()));
    fields.unwrap_or_default()
}

/// `ends` are those of the connection that a proxy has made for this one.
fn relay(client: &mut Client, ends: Option<[SocketAddr; 2]>) {
    let [near, far] = client.packet_ends;
    client.server = ends.map_or(far, |[_, broker]| broker);
    client.proxy = ends.map(|[proxy, _]| proxy).or((client.address != near).then_some(near));
}

fn client_of(connection: u64, opening: &Opening, first_seen: Timestamp) -> Client {
    let proxied = opening.wrapping.proxied_client;
    Client {
        connection,
        protocol: opening.protocol,
        address: proxied.unwrap_or(opening.client),
        server: opening.server,
        proxy: proxied.map(|_| opening.client),
        packet_ends: [opening.client, opening.server],
        tcp_stream: opening.tcp_stream,
        user: None,
        vhost: None,
        name: None,
        library: None,
        cluster: None,
        node: None,
        joined_late: opening.joined_late,
        first_seen,
    }
}

pub(super) fn report_unreadable(number: u64, opening: Opening, obstacle: Obstacle, journal: &mut Journal) {
    let (action, fields, count) = match obstacle {
        Obstacle::Unsupported(name) => {
            (Action::Unsupported, Fields::default().with("reason", name), &mut journal.health.unsupported_connections)
        }
        Obstacle::Encrypted(why) => {
            let fields =
                Fields::default().with("reason", why).with("server_name", opening.wrapping.tls.server_name.clone());
            (Action::Encrypted, fields, &mut journal.health.encrypted_connections)
        }
    };
    *count += 1;
    Pen { client: &mut Arc::new(client_of(number, &opening, journal.stamp.time)), journal, slot: 0 }
        .command(action, None, fields);
}

impl Connection {
    pub(super) fn open(number: u64, slot: Slot, opening: Opening, journal: &mut Journal) -> Self {
        let mut client = client_of(number, &opening, journal.stamp.time);
        let consumers = journal.roster.identify(&mut client, journal.stamp.time);
        let (mut client, now) = (Arc::new(client), journal.stamp.moment);
        if opening.joined_late {
            let fields = Fields::default().with("connection_name", client.name.clone());
            Pen { journal, client: &mut client, slot }.command(Action::ConnectionJoined, None, fields);
        }
        Connection {
            slot,
            client,
            line: Line {
                unheard: opening.unheard,
                client_stalled: false,
                opened_at: now,
                client_heard_at: now,
                ended: false,
            },
            state: match opening.protocol {
                Protocol::V10 => Box::new(v10::Session::new(opening.wrapping.tls)),
                _ => Box::new(v091::Session::new(opening.wrapping.tls, consumers)),
            },
            has_spoken: opening.joined_late,
            has_greeted: opening.client_greeted,
            warned_of_malformed: false,
        }
    }

    #[inline(always)]
    pub(super) fn frame(&mut self, from: Peer, decoded: Decoded, journal: &mut Journal) {
        if let Decoded::Copy(frame) = decoded {
            Pen { journal, client: &mut self.client, slot: self.slot }.write(Event::Frame(frame), Moment::EARLIEST);
            return;
        }
        self.hear(from, journal);
        match &decoded {
            Decoded::Malformed(reason) => self.report_malformed(from, reason, journal),
            Decoded::Message(message) => journal.health.incomplete_messages += u64::from(message.is_incomplete()),
            _ => {}
        }
        let pen = &mut Pen { journal, client: &mut self.client, slot: self.slot };
        match decoded {
            Decoded::Heartbeat => {}
            Decoded::Malformed(_) => self.state.lose_frames(from, pen),
            decoded => self.state.handle(from, decoded, &mut self.line, pen),
        }
    }

    fn hear(&mut self, from: Peer, journal: &Journal) {
        if from == Peer::Client {
            (self.line.client_heard_at, self.has_spoken) = (journal.stamp.moment, true);
        }
    }

    /// All are counted, and a connection's first gets a record.
    fn report_malformed(&mut self, from: Peer, reason: &'static str, journal: &mut Journal) {
        journal.health.malformed_frames += 1;
        if !std::mem::replace(&mut self.warned_of_malformed, true) {
            let fields = Fields::default().with("from", from.name()).with("reason", reason);
            Pen { journal, client: &mut self.client, slot: self.slot }.command(Action::Malformed, None, fields);
        }
    }

    pub(super) fn notice(&mut self, notice: Notice, journal: &mut Journal) {
        if let Notice::Gap { from, .. } | Notice::Malformed { from, .. } = notice {
            self.hear(from, journal);
        }
        let Connection { slot, client, line, state, has_spoken, has_greeted, .. } = self;
        let pen = &mut Pen { journal, client, slot: *slot };
        match notice {
            Notice::Malformed { from, reason } => self.report_malformed(from, reason, journal),
            Notice::Gap { from, gap, hides_frames } => {
                report_gap(from, gap, pen);
                if hides_frames && gap.cause != Cause::Ended {
                    state.lose_frames(from, pen);
                }
            }
            Notice::TwoWay => {
                line.unheard = None;
                state.hear_both(pen);
            }
            Notice::Window { peer, closed } => line.client_stalled |= closed && peer == Peer::Client,
            Notice::Relayed(ends) => pen.learn(|client| relay(client, ends.map(|ends| *ends))),
            // A health check. A client that the broker turns away after its greeting is none.
            Notice::Closed { by, .. }
                if !line.ended && !*has_spoken && line.unheard.is_none() && (by == Peer::Client || !*has_greeted) =>
            {
                line.ended = true;
            }
            Notice::Closed { by, reset } if !line.ended => {
                (*has_spoken, line.ended) = (true, true);
                let fields = Fields::default()
                    .with("by", by.name())
                    .with("transport", if reset { "reset" } else { "closed" })
                    .with("client_silent_us", pen.micros_since(line.client_heard_at));
                let (action, trouble) = (Action::ConnectionClose, by == Peer::Broker);
                state.hang_up(Command { action, channel: None, asked: pen.moment(), trouble, fields }, line, pen);
            }
            _ => {}
        }
    }

    pub(super) fn wake(&mut self, channel: u16, journal: &mut Journal) {
        self.state.wake(channel, &mut Pen { journal, client: &mut self.client, slot: self.slot });
    }

    pub(super) fn forget(mut self, journal: &mut Journal) {
        let pen = &mut Pen { journal, client: &mut self.client, slot: self.slot };
        self.state.finish(&self.line, pen);
        let health = &mut journal.health;
        if self.line.ended && !self.has_spoken && !self.state.was_used() {
            return health.health_checks += 1;
        }
        health.amqp_connections += 1;
        health.joined_late += u64::from(self.client.joined_late);
        health.unnamed_connections += u64::from(self.client.user.is_none() && self.state.was_used());
        health.one_way_connections += u64::from(self.line.unheard.is_some());
    }
}

fn report_gap(from: Peer, gap: Gap, pen: &mut Pen<'_>) {
    let cause = match gap.cause {
        // The rest of a frame that began before the capture is no loss.
        Cause::Joining => return,
        Cause::Lost => "lost",
        Cause::SnapLength => "snap-length",
        Cause::Unreadable => "unreadable",
        Cause::Ended => "ended",
        Cause::Limit => "limit",
    };
    pen.journal.health.gaps += 1;
    pen.journal.health.gap_bytes = pen.journal.health.gap_bytes.saturating_add(gap.len);
    let fields = Fields::default().with("from", from.name()).with("bytes", gap.len).with("cause", cause);
    pen.command(Action::Gap, None, fields);
}
