//! An AMQP 1.0 connection: its login, its sessions and its close.

mod links;
mod management;
mod sessions;
mod traffic;
mod transactions;

use self::traffic::Traffic;
use super::decoded::{Decoded, Open, Performative, close_of};
use crate::model::{Action, Close, ErrorCode, Fields, Name, Peer};
use crate::outcome::Recorder;
use crate::protocol::sasl::Login;
use crate::protocol::session;
use crate::protocol::session::{Transport, tls_fields};
use crate::transport::tls;

pub(crate) struct Session {
    traffic: Traffic,
    /// What the `connection.open` record will say; `None` once it is written.
    greeting: Option<Fields>,
    certificate_user: Option<Name>,
    mechanism: Option<Name>,
    /// The client has asked to be let in, and nothing that the broker has said since is missing.
    is_waiting: bool,
    /// The client's open has come, and the broker's.
    has_opened: [bool; 2],
    heartbeat: Option<u64>,
    used: bool,
}

impl Session {
    pub(crate) fn new(tls: tls::Facts) -> Session {
        Session {
            traffic: Traffic::default(),
            greeting: Some(tls_fields(&tls)),
            certificate_user: tls.user,
            mechanism: None,
            is_waiting: false,
            has_opened: [false; 2],
            heartbeat: None,
            used: false,
        }
    }

    fn greet(&mut self, fields: Fields) {
        if let Some(greeting) = &mut self.greeting {
            greeting.merge(fields);
        }
    }

    fn offer(&mut self, mechanism: Option<Name>, login: Login, recorder: &mut Recorder<'_>) {
        let earlier = self.mechanism.clone().filter(|earlier| **earlier == *b"PLAIN" && self.greeting.is_some());
        let Some(mechanism) = mechanism.or(earlier) else { return };
        let by_certificate = self.certificate_user.take().filter(|_| *mechanism == *b"EXTERNAL");
        recorder.learn(|client| client.user = by_certificate.or(login.user));
        self.greet(Fields::default().with("mechanism", mechanism.clone()).with("token", login.by_token));
        self.mechanism = Some(mechanism);
        self.is_waiting = true;
    }

    fn open(&mut self, from: Peer, open: Open, transport: &Transport, recorder: &mut Recorder<'_>) {
        self.has_opened[from as usize] = true;
        if from == Peer::Client {
            recorder.learn(|client| {
                client.vhost = open.hostname.as_ref().and_then(|host| host.strip_prefix(b"vhost:")).map(Name::from);
                client.name = open.connection_name;
                client.library = open.product.clone();
            });
            let fields = Fields::default().with("client_library", open.product).with("container_id", open.container_id);
            self.greet(fields.with("hostname", open.hostname).with("frame_max", open.frame_max));
            self.is_waiting = true;
        } else {
            self.traffic.is_rabbitmq = open.is_rabbitmq;
            self.heartbeat = open.idle_millis.map(|millis| millis / 1000);
            recorder.learn(|client| {
                client.cluster = open.cluster;
                client.node = open.node.or(client.node.take());
            });
            self.greet(Fields::default().with("broker", open.product));
        }
        if self.has_opened == [true; 2] || transport.unheard.is_some() {
            if self.traffic.is_rabbitmq && self.has_opened[Peer::Client as usize] {
                recorder.learn(|client| _ = client.vhost.get_or_insert("/".into()));
            }
            self.greeting
                .take()
                .into_iter()
                .for_each(|greeting| recorder.command(Action::ConnectionOpen, None, greeting));
        }
    }

    fn close(&mut self, close: Close, fields: Fields, transport: &mut Transport, recorder: &mut Recorder<'_>) {
        if !std::mem::replace(&mut transport.ended, true) {
            session::Session::hang_up(self, close, fields, transport, recorder);
        }
    }

    fn perform(
        &mut self,
        from: Peer,
        channel: u16,
        performative: Performative,
        transport: &mut Transport,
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
                self.close(close, fields, transport, recorder);
            }
            Performative::Open(open) => self.open(from, open, transport, recorder),
            Performative::Close(error) => {
                let (close, fields) = close_of(from, error);
                self.close(close, fields, transport, recorder);
            }
            Performative::Begin { remote_channel } => {
                self.traffic(from, transport).begin(from, channel, remote_channel, transport, recorder)
            }
            Performative::Attach(attach) => {
                self.traffic(from, transport).attach(from, channel, attach, transport, recorder)
            }
            Performative::Detach { handle, error } => {
                self.traffic(from, transport).detach(from, channel, handle, error, transport, recorder)
            }
            Performative::End(error) => self.traffic(from, transport).end(from, channel, error, transport, recorder),
        }
    }

    /// Gives the sessions for a frame from this peer. The connection counts as used once the broker takes part.
    fn traffic(&mut self, from: Peer, transport: &Transport) -> &mut Traffic {
        self.used |= from == Peer::Broker || transport.unheard.is_some();
        &mut self.traffic
    }
}

impl session::Session for Session {
    type Decoded = Decoded;

    fn handle(&mut self, from: Peer, decoded: Decoded, transport: &mut Transport, recorder: &mut Recorder<'_>) {
        match decoded {
            Decoded::Transfer(transfer) => {
                self.used = true;
                self.traffic.transfer(from, *transfer, transport, recorder);
            }
            Decoded::Disposition(disposition) => self.traffic.dispose(from, &disposition, recorder),
            Decoded::Performative { channel, performative } => {
                self.perform(from, channel, *performative, transport, recorder)
            }
            Decoded::Other => {}
        }
    }

    fn hang_up(&mut self, mut close: Close, fields: Fields, transport: &Transport, recorder: &mut Recorder<'_>) {
        // A broker that refuses a connection opens it first, only to close it.
        let was_kept_out = self.is_waiting && !self.used && (self.greeting.is_some() || close.error.is_some());
        let is_refusal = was_kept_out && close.by == Peer::Broker;
        close.heartbeat = self.heartbeat;
        close.unacked = self.traffic.abandon_deliveries(transport, recorder);
        transport.report_close(close, is_refusal, fields, recorder);
    }

    fn lose_frames(&mut self, from: Peer, _: &mut Recorder<'_>) {
        self.is_waiting &= from == Peer::Client;
        self.traffic.lose_frames(from);
    }

    fn finish(&mut self, transport: &Transport, recorder: &mut Recorder<'_>) {
        self.traffic.finish(transport, recorder);
    }

    fn was_used(&self) -> bool {
        self.used
    }
}
