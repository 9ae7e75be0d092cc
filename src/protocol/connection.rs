//! What all connections have in common: their client, what the capture lacks of them, and their end.

use std::net::SocketAddr;
use std::sync::Arc;

use super::item::{Attempt, Notice, Obstacle, Opening};
use super::session::ConnectionState;
use super::stalls::{self, Stalls};
use super::table::{Decoded, Session};
use crate::model::{
    Action, Client, Close, Event, Fields, Frame, HangUp, Hint, Moment, Nanos, Peer, Protocol, SECOND, Stall,
    StallCause, Stamp, Timestamp,
};
use crate::outcome::{Journal, Recorder};
use crate::transport::tcp::{Cause, Gap, Slot};

pub(super) struct Connection {
    slot: Slot,
    client: Arc<Client>,
    state: ConnectionState,
    session: Session,
    stalls: Stalls,
    broker_heard: Stamp,
    /// The client has sent more than a protocol header.
    has_spoken: bool,
    has_greeted: bool,
    warned_of_malformed: bool,
}

/// Sets a client's server and proxy. `ends` are those of the connection that a proxy has made for this one.
fn relay(client: &mut Client, ends: Option<[SocketAddr; 2]>) {
    let [near, far] = client.packet_ends;
    client.server = ends.map_or(far, |[_, broker]| broker);
    client.proxy = ends.map(|[proxy, _]| proxy).or((client.address != near).then_some(near));
}

fn client_of(connection: u64, opening: &Opening, first_seen: Timestamp) -> Client {
    let proxied = opening.wrapping.proxied_client;
    // Only STOMP can take its login from the upgrade.
    let http_user = opening
        .wrapping
        .websocket
        .as_ref()
        .filter(|_| opening.protocol == Protocol::Stomp)
        .and_then(|facts| facts.user.clone());
    Client {
        connection,
        protocol: opening.protocol,
        address: proxied.unwrap_or(opening.client),
        server: opening.server,
        proxy: proxied.map(|_| opening.client),
        packet_ends: [opening.client, opening.server],
        tcp_stream: opening.tcp_stream,
        user: http_user,
        vhost: None,
        name: None,
        library: None,
        cluster: None,
        node: None,
        is_websocket: opening.wrapping.websocket.is_some(),
        joined_late: opening.joined_late,
        first_seen,
    }
}

/// Gives the client, unless it can do nothing.
pub(super) fn report_unreadable(
    number: u64,
    opening: Opening,
    obstacle: Obstacle,
    journal: &mut Journal,
) -> Option<Arc<Client>> {
    let (action, fields) = match obstacle {
        Obstacle::Unsupported(name) | Obstacle::OtherProtocol(name) => {
            journal.health.unsupported_connections += 1;
            (Action::Unsupported { reason: name }, Fields::default().with("reason", name))
        }
        Obstacle::Encrypted(why) => {
            journal.health.encrypted_connections += 1;
            let server_name = opening.wrapping.tls.server_name.clone();
            let fields = Fields::default().with("reason", why).with("server_name", server_name.clone());
            (Action::Encrypted { reason: why, server_name }, fields)
        }
    };
    let mut client = Arc::new(client_of(number, &opening, journal.stamp.time));
    let mut recorder = Recorder { client: &mut client, journal, slot: 0 };
    recorder.command(action, None, fields);
    if matches!(obstacle, Obstacle::Unsupported(_)) {
        return None;
    }
    recorder.journal.health.unread_connections += 1;
    recorder.hint(Hint::UnreadBegins);
    Some(client)
}

fn new_state(opening: &Opening, now: Moment) -> ConnectionState {
    ConnectionState {
        unheard: opening.unheard,
        opened_at: now,
        client_heard_at: now,
        broker_heartbeat: Nanos::MAX,
        ended: false,
    }
}

/// Writes the record of a try to connect that was never announced.
pub(super) fn report_attempt(number: u64, attempt: Attempt, journal: &mut Journal) {
    journal.health.amqp_connections += 1;
    let mut client = Arc::new(client_of(number, &attempt.opening, attempt.began.time));
    let state = new_state(&attempt.opening, attempt.began.moment);
    report_failure(attempt, &state, &mut Recorder { client: &mut client, journal, slot: 0 });
}

fn report_failure(attempt: Attempt, state: &ConnectionState, recorder: &mut Recorder<'_>) {
    let Some((by, fault)) = attempt.end else {
        let stall = Stall { peer: Peer::Broker, cause: StallCause::NoAnswer, since: attempt.began };
        stalls::report(Action::Stalled, stall, recorder);
        return;
    };
    let close = Close { fault: Some(Box::new(fault)), ..Close::by(by) };
    state.report_close(close, true, Fields::default().with("by", by.name()), recorder);
}

impl Connection {
    pub(super) fn open(number: u64, slot: Slot, opening: Opening, journal: &mut Journal) -> Self {
        let mut client = client_of(number, &opening, journal.stamp.time);
        let consumers = journal.roster.identify(&mut client, journal.stamp.time);
        if client.protocol.is_amqp091() || client.protocol == Protocol::Stream {
            journal.servers.note_rabbitmq(client.server);
        }
        let mut client = Arc::new(client);
        let now = journal.stamp.moment;
        if opening.joined_late {
            let fields = Fields::default().with("connection_name", client.name.clone());
            Recorder { journal, client: &mut client, slot }.command(Action::ConnectionJoined, None, fields);
        }
        Connection {
            slot,
            client,
            state: new_state(&opening, now),
            stalls: Stalls::default(),
            broker_heard: journal.stamp,
            session: Session::new(opening.protocol, opening.wrapping.tls, consumers),
            has_spoken: opening.joined_late,
            has_greeted: opening.client_greeted,
            warned_of_malformed: false,
        }
    }

    #[inline(always)]
    pub(super) fn frame(&mut self, from: Peer, decoded: Decoded, journal: &mut Journal) {
        self.hear(from, journal);
        let recorder = &mut Recorder { journal, client: &mut self.client, slot: self.slot };
        self.session.handle(from, decoded, &mut self.state, recorder);
    }

    /// Names the client by a new snapshot, if nothing has so far.
    pub(super) fn identify_late(&mut self, journal: &mut Journal) {
        if self.client.user.is_none() && !self.state.ended {
            journal.roster.identify_late(Arc::make_mut(&mut self.client));
        }
    }

    pub(super) fn copy(&mut self, frame: Box<Frame>, journal: &mut Journal) {
        Recorder { journal, client: &mut self.client, slot: self.slot }.write(Event::Frame(frame), Moment::EARLIEST);
    }

    #[inline]
    pub(super) fn hear(&mut self, from: Peer, journal: &mut Journal) {
        if from == Peer::Client {
            if journal.stamp.moment - self.broker_heard.moment > self.state.broker_heartbeat {
                self.check_broker(journal);
            }
            self.state.client_heard_at = journal.stamp.moment;
            self.has_spoken = true;
        } else {
            self.broker_heard = journal.stamp;
            if !self.stalls.is_empty() {
                let recorder = &mut Recorder { journal, client: &mut self.client, slot: self.slot };
                self.stalls.end(Peer::Broker, StallCause::Silent, recorder);
            }
        }
    }

    /// Reports a broker whose heartbeat is overdue. RabbitMQ looks twice in each interval whether it has sent anything.
    #[cold]
    fn check_broker(&mut self, journal: &mut Journal) {
        let promised = self.state.broker_heartbeat;
        let is_overdue =
            journal.stamp.moment - self.broker_heard.moment > promised.saturating_add(SECOND.max(promised / 4));
        // If the client was as silent, the pause may be one of the capture.
        let is_client_alive = journal.stamp.moment - self.state.client_heard_at <= promised;
        if is_overdue
            && is_client_alive
            && self.state.unheard.is_none()
            && !self.state.ended
            && self.stalls.is_path_clear()
        {
            let stall = Stall { peer: Peer::Broker, cause: StallCause::Silent, since: self.broker_heard };
            self.stalls.begin(stall, &mut Recorder { journal, client: &mut self.client, slot: self.slot });
        }
    }

    /// Gives the moment at which the windows are to be checked, if that is new.
    pub(super) fn window(&mut self, peer: Peer, is_closed: bool, journal: &mut Journal) -> Option<Moment> {
        let recorder = &mut Recorder { journal, client: &mut self.client, slot: self.slot };
        recorder.hint(Hint::Window { peer, is_closed });
        self.stalls.window(peer, is_closed, recorder)
    }

    /// Gives the moment at which they are to be checked again.
    pub(super) fn check_windows(&mut self, journal: &mut Journal) -> Option<Moment> {
        if self.state.ended {
            return None;
        }
        self.stalls.check_windows(&mut Recorder { journal, client: &mut self.client, slot: self.slot })
    }

    /// Counts a malformed frame. Only the first of a connection gets a record.
    fn report_malformed(&mut self, from: Peer, reason: &'static str, journal: &mut Journal) {
        journal.health.malformed_frames += 1;
        if !std::mem::replace(&mut self.warned_of_malformed, true) {
            let fields = Fields::default().with("from", from.name()).with("reason", reason);
            let recorder = &mut Recorder { journal, client: &mut self.client, slot: self.slot };
            recorder.command(Action::Malformed, None, fields);
        }
    }

    pub(super) fn notice(&mut self, notice: Notice, journal: &mut Journal) {
        if let Notice::Gap { from, .. } | Notice::Malformed { from, .. } = notice {
            self.hear(from, journal);
        }
        if let Notice::Closed { by: Peer::Client, .. } = notice {
            self.check_broker(journal);
        }
        let Connection { slot, client, state, session, stalls, broker_heard, has_spoken, has_greeted, .. } = self;
        let recorder = &mut Recorder { journal, client, slot: *slot };
        match notice {
            Notice::Malformed { from, reason, hides_frames } => {
                self.report_malformed(from, reason, journal);
                if hides_frames {
                    let recorder = &mut Recorder { journal, client: &mut self.client, slot: self.slot };
                    recorder.hint(Hint::FramesLost { from });
                    self.session.lose_frames(from, recorder);
                }
            }
            Notice::Gap { from, gap, hides_frames } => {
                let hides_frames = hides_frames && gap.cause != Cause::Ended;
                report_gap(from, gap, hides_frames, recorder);
                if hides_frames {
                    session.lose_frames(from, recorder);
                }
            }
            Notice::TwoWay => {
                state.unheard = None;
                session.hear_both(recorder);
            }
            Notice::Unreachable(peer, Some(since)) if !state.ended => {
                stalls.begin(Stall { peer, cause: StallCause::Unreachable, since: *since }, recorder);
            }
            Notice::Unreachable(peer, None) => stalls.end(peer, StallCause::Unreachable, recorder),
            Notice::Failed(attempt) if !state.ended => {
                *has_spoken = true;
                state.ended = true;
                report_failure(*attempt, state, recorder);
            }
            Notice::Relayed(ends) => recorder.learn(|client| relay(client, ends.map(|ends| *ends))),
            // This was a health check. A client that the broker turns away after its greeting is not one.
            Notice::Closed { by, .. }
                if !state.ended && !*has_spoken && state.unheard.is_none() && (by == Peer::Client || !*has_greeted) =>
            {
                state.ended = true;
            }
            Notice::Closed { by, reset, unacknowledged } if !state.ended => {
                *has_spoken = true;
                state.ended = true;
                let fields = Fields::default()
                    .with("by", by.name())
                    .with("transport", if reset { "reset" } else { "closed" })
                    .with("client_silent_us", recorder.micros_since(state.client_heard_at));
                let hang_up = HangUp {
                    is_reset: reset,
                    client_silence: recorder.moment() - state.client_heard_at,
                    broker_silence: recorder.moment() - broker_heard.moment,
                    was_stalled: !stalls.is_empty(),
                    unacknowledged: *unacknowledged,
                };
                session.hang_up(Close { hang_up: Some(hang_up), ..Close::by(by) }, fields, state, recorder);
            }
            _ => {}
        }
    }

    pub(super) fn wake(&mut self, channel: u16, journal: &mut Journal) {
        self.session.wake(channel, &mut Recorder { journal, client: &mut self.client, slot: self.slot });
    }

    pub(super) fn weight(&self) -> usize {
        self.session.weight()
    }

    /// Forgets its channels to make room. What was open on them is then as unknown as after a gap.
    pub(super) fn shed(&mut self, journal: &mut Journal) {
        let recorder = &mut Recorder { journal, client: &mut self.client, slot: self.slot };
        for from in [Peer::Client, Peer::Broker] {
            recorder.hint(Hint::FramesLost { from });
            self.session.lose_frames(from, recorder);
        }
        self.session.shed(&self.state, recorder);
    }

    pub(super) fn forget(mut self, journal: &mut Journal) {
        journal.is_cutting_off = !self.state.ended;
        let recorder = &mut Recorder { journal, client: &mut self.client, slot: self.slot };
        self.session.finish(&self.state, recorder);
        journal.is_cutting_off = false;
        let health = &mut journal.health;
        if self.state.ended && !self.has_spoken && !self.session.was_used() {
            health.health_checks += 1;
            return;
        }
        health.amqp_connections += 1;
        health.joined_late += u64::from(self.client.joined_late);
        health.unnamed_connections += u64::from(self.client.user.is_none() && self.session.was_used());
        health.one_way_connections += u64::from(self.state.unheard.is_some());
    }
}

fn report_gap(from: Peer, gap: Gap, hides_frames: bool, recorder: &mut Recorder<'_>) {
    let cause = match gap.cause {
        // The rest of a frame that began before the capture is no loss.
        Cause::Joining => return,
        Cause::Lost => "lost",
        Cause::SnapLength => "snap-length",
        Cause::Unreadable => "unreadable",
        Cause::Ended => "ended",
        Cause::Limit => "limit",
    };
    recorder.journal.health.gaps += 1;
    recorder.journal.health.gap_bytes = recorder.journal.health.gap_bytes.saturating_add(gap.len);
    let fields = Fields::default().with("from", from.name()).with("bytes", gap.len).with("cause", cause);
    recorder.command(Action::Gap { from, hides_frames }, None, fields);
}
