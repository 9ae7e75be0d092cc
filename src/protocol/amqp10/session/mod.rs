//! An AMQP 1.0 connection: its login, its sessions and its close.

mod endpoints;
mod links;
mod management;
mod traffic;
mod transactions;

use self::traffic::Traffic;
use super::decoded::{Decoded, Open, Performative, close_of};
use crate::model::{Action, Close, ErrorCode, Fields, Name, Peer};
use crate::outcome::Recorder;
use crate::protocol::sasl::Login;
use crate::protocol::session;
use crate::protocol::session::{ConnectionState, tls_fields};
use crate::transport::tls;

pub(crate) struct Session {
    traffic: Traffic,
    /// The `connection.open` record will have these fields. They are `None` once it is written.
    open_fields: Option<Fields>,
    certificate_user: Option<Name>,
    mechanism: Option<Name>,
    /// The client has asked to be let in, and nothing that the broker has said since is missing.
    is_waiting: bool,
    /// Each flag says, by peer, whether its `open` has come.
    has_opened: [bool; 2],
    heartbeat: Option<u64>,
    used: bool,
}

impl Session {
    pub(crate) fn new(tls: tls::Facts) -> Session {
        Session {
            traffic: Traffic::default(),
            open_fields: Some(tls_fields(&tls)),
            certificate_user: tls.user,
            mechanism: None,
            is_waiting: false,
            has_opened: [false; 2],
            heartbeat: None,
            used: false,
        }
    }

    fn add_open_fields(&mut self, fields: Fields) {
        if let Some(open_fields) = &mut self.open_fields {
            open_fields.merge(fields);
        }
    }

    fn offer(&mut self, mechanism: Option<Name>, login: Login, recorder: &mut Recorder<'_>) {
        let earlier = self.mechanism.clone().filter(|earlier| **earlier == *b"PLAIN" && self.open_fields.is_some());
        let Some(mechanism) = mechanism.or(earlier) else { return };
        let by_certificate = self.certificate_user.take().filter(|_| *mechanism == *b"EXTERNAL");
        recorder.learn(|client| client.user = by_certificate.or(login.user));
        if login.by_token || *mechanism == *b"EXTERNAL" {
            recorder.learn_listed_user();
        }
        self.add_open_fields(Fields::default().with("mechanism", mechanism.clone()).with("token", login.by_token));
        self.mechanism = Some(mechanism);
        self.is_waiting = true;
    }

    fn open(&mut self, from: Peer, open: Open, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        self.has_opened[from as usize] = true;
        if from == Peer::Client {
            recorder.learn(|client| {
                client.vhost = open.hostname.as_ref().and_then(|host| host.strip_prefix(b"vhost:")).map(Name::from);
                client.name = open.connection_name;
                client.library = open.product.clone();
            });
            let fields = Fields::default().with("client_library", open.product).with("container_id", open.container_id);
            self.add_open_fields(fields.with("hostname", open.hostname).with("frame_max", open.frame_max));
            self.is_waiting = true;
        } else {
            self.traffic.is_rabbitmq = open.is_rabbitmq;
            if open.is_rabbitmq {
                recorder.journal.servers.note_rabbitmq(recorder.client.server);
            }
            self.heartbeat = open.idle_millis.map(|millis| millis / 1000);
            recorder.learn(|client| {
                client.cluster = open.cluster;
                client.node = open.node.or(client.node.take());
            });
            self.add_open_fields(Fields::default().with("broker", open.product));
        }
        if self.has_opened == [true; 2] || state.unheard.is_some() {
            if self.traffic.is_rabbitmq && self.has_opened[Peer::Client as usize] {
                recorder.learn(|client| {
                    client.vhost.get_or_insert("/".into());
                });
            }
            if let Some(fields) = self.open_fields.take() {
                recorder.command(Action::ConnectionOpen, None, fields);
            }
        }
    }

    fn close(&mut self, close: Close, fields: Fields, state: &mut ConnectionState, recorder: &mut Recorder<'_>) {
        if !std::mem::replace(&mut state.ended, true) {
            session::Session::hang_up(self, close, fields, state, recorder);
        }
    }

    fn perform(
        &mut self,
        from: Peer,
        channel: u16,
        performative: Performative,
        state: &mut ConnectionState,
        recorder: &mut Recorder<'_>,
    ) {
        match performative {
            Performative::SaslOffer { .. } | Performative::SaslOutcome { .. } if self.used => {}
            Performative::SaslOffer { mechanism, login } => self.offer(mechanism, login, recorder),
            Performative::SaslOutcome { code: None | Some(0) } => {}
            Performative::SaslOutcome { code: Some(code) } => {
                let why = if code == 1 { "SASL refuses the credentials" } else { "SASL fails with a system error" };
                let fields = Fields::default().with("by", from.name()).with("sasl_code", code).with("reply_text", why);
                let close = Close { error: Some(ErrorCode::Other(code)), reason: Some(why.into()), ..Close::by(from) };
                self.close(close, fields, state, recorder);
            }
            Performative::Open(open) => self.open(from, open, state, recorder),
            Performative::Close(error) => {
                let (close, fields) = close_of(from, error);
                self.close(close, fields, state, recorder);
            }
            Performative::Begin { remote_channel } => {
                self.traffic(from, state).begin(from, channel, remote_channel, state, recorder)
            }
            Performative::Attach(attach) => self.traffic(from, state).attach(from, channel, attach, state, recorder),
            Performative::Detach { handle, error } => {
                self.traffic(from, state).detach(from, channel, handle, error, state, recorder)
            }
            Performative::End(error) => self.traffic(from, state).end(from, channel, error, state, recorder),
        }
    }

    /// Gives the sessions for a frame from this peer. The connection counts as used once the broker takes part.
    fn traffic(&mut self, from: Peer, state: &ConnectionState) -> &mut Traffic {
        self.used |= from == Peer::Broker || state.unheard.is_some();
        &mut self.traffic
    }
}

impl session::Session for Session {
    type Decoded = Decoded;

    fn handle(&mut self, from: Peer, decoded: Decoded, state: &mut ConnectionState, recorder: &mut Recorder<'_>) {
        match decoded {
            Decoded::Transfer(transfer) => {
                self.used = true;
                self.traffic.transfer(from, *transfer, state, recorder);
            }
            Decoded::Disposition(disposition) => self.traffic.dispose(from, &disposition, recorder),
            Decoded::Performative { channel, performative } => {
                self.perform(from, channel, *performative, state, recorder)
            }
            Decoded::Other => {}
        }
    }

    fn hang_up(&mut self, mut close: Close, fields: Fields, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        // A broker that refuses a connection opens it first, only to close it.
        let was_kept_out = self.is_waiting && !self.used && (self.open_fields.is_some() || close.error.is_some());
        let is_refusal = was_kept_out && close.by == Peer::Broker;
        close.heartbeat = self.heartbeat;
        close.unacked = self.traffic.abandon_deliveries(state, recorder);
        state.report_close(close, is_refusal, fields, recorder);
    }

    fn lose_frames(&mut self, from: Peer, _: &mut Recorder<'_>) {
        self.is_waiting &= from == Peer::Client;
        self.traffic.lose_frames(from);
    }

    fn finish(&mut self, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        self.traffic.finish(state, recorder);
    }

    fn weight(&self) -> usize {
        self.traffic.weight()
    }

    fn shed(&mut self, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        self.traffic.shed(state, recorder);
    }

    fn was_used(&self) -> bool {
        self.used
    }
}
