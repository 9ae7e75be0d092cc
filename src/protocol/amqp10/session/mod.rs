//! An AMQP 1.0 connection: its login, its sessions and its close.

mod links;
mod management;
mod sessions;
mod traffic;
mod transactions;

use self::traffic::Traffic;
use super::decoded::{Decoded, Performative};
use super::wire::spec::Composite;
use crate::model::{Action, Command, Fields, Name, Peer};
use crate::outcome::Recorder;
use crate::protocol::session;
use crate::protocol::session::{Transport, tls_fields};
use crate::transport::tls;

pub(crate) struct Session {
    traffic: Traffic,
    /// What the `connection.open` record will say; `None` once it is written.
    greeting: Option<Fields>,
    certificate_user: Option<Name>,
    /// The client has asked to be let in, and nothing that the broker has said since is missing.
    is_waiting: bool,
    /// The client's open has come, and the broker's.
    has_opened: [bool; 2],
    heartbeat: Option<u64>,
    used: bool,
}

fn product(open: &Fields) -> Option<Name> {
    let [name, version] = ["product", "version"].map(|key| open.text(key).map(|text| &**text));
    session::product(name, version)
}

fn is_error(fields: &Fields) -> bool {
    fields.text("condition").is_some()
}

impl Session {
    pub(crate) fn new(tls: tls::Facts) -> Session {
        Session {
            traffic: Traffic::default(),
            greeting: Some(tls_fields(&tls)),
            certificate_user: tls.user,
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

    fn offer(&mut self, fields: &Fields, recorder: &mut Recorder<'_>) {
        let earlier = self.greeting.as_ref().and_then(|greeting| greeting.text("mechanism"));
        let mechanism = fields.text("mechanism").or(earlier.filter(|own| ***own == *b"PLAIN")).cloned();
        let Some(mechanism) = mechanism else { return };
        let by_certificate = self.certificate_user.take().filter(|_| *mechanism == *b"EXTERNAL");
        recorder.learn(|client| client.user = by_certificate.or(fields.text("user").cloned()));
        self.greet(Fields::default().with("mechanism", mechanism).with("token", fields.flag("token")));
        self.is_waiting = true;
    }

    fn open(&mut self, from: Peer, open: &Fields, transport: &Transport, recorder: &mut Recorder<'_>) {
        let text = |key| open.text(key).cloned();
        self.has_opened[from as usize] = true;
        if from == Peer::Client {
            recorder.learn(|client| {
                client.vhost = open.text("hostname").and_then(|host| host.strip_prefix(b"vhost:")).map(Name::from);
                (client.name, client.library) = (text("connection_name"), product(open));
            });
            let fields =
                Fields::default().with("client_library", product(open)).with("container_id", text("container_id"));
            self.greet(fields.with("hostname", text("hostname")).with("frame_max", open.number("frame_max")));
            self.is_waiting = true;
        } else {
            self.traffic.is_rabbitmq = open.text("product").is_some_and(|product| **product == *b"RabbitMQ");
            self.heartbeat = open.number("idle_time_out").map(|millis| millis / 1000);
            recorder.learn(|client| {
                (client.cluster, client.node) = (text("cluster_name"), text("node").or(client.node.take()))
            });
            self.greet(Fields::default().with("broker", product(open)));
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

    fn close(
        &mut self,
        by: Peer,
        fields: Fields,
        trouble: bool,
        transport: &mut Transport,
        recorder: &mut Recorder<'_>,
    ) {
        if !std::mem::replace(&mut transport.ended, true) {
            let fields = Fields::default().with("by", by.name()).with_all(fields);
            session::Session::hang_up(
                self,
                Command { action: Action::ConnectionClose, channel: None, asked: recorder.moment(), trouble, fields },
                transport,
                recorder,
            );
        }
    }

    fn perform(
        &mut self,
        from: Peer,
        performative: Performative,
        transport: &mut Transport,
        recorder: &mut Recorder<'_>,
    ) {
        let Performative { channel, kind, fields } = performative;
        match kind {
            _ if kind.is_sasl() && (self.used || kind.sender() != Some(from)) => {}
            Composite::SaslInit | Composite::SaslResponse => self.offer(&fields, recorder),
            Composite::SaslOutcome => {
                if let Some(code @ 1..) = fields.number("sasl_code") {
                    let why = if code == 1 { "SASL refuses the credentials" } else { "SASL fails with a system error" };
                    self.close(from, fields.with("reply_text", Name::from(why)), true, transport, recorder);
                }
            }
            Composite::Open => self.open(from, &fields, transport, recorder),
            Composite::Close => {
                let trouble = is_error(&fields);
                self.close(from, fields, trouble, transport, recorder);
            }
            _ => {
                self.used |= from == Peer::Broker || transport.unheard.is_some();
                self.traffic.perform(from, channel, kind, fields, transport, recorder);
            }
        }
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
            Decoded::Performative(performative) => self.perform(from, *performative, transport, recorder),
            Decoded::Flow => {}
        }
    }

    fn hang_up(&mut self, mut close: Command, transport: &Transport, recorder: &mut Recorder<'_>) {
        // A broker that refuses a connection opens it first, only to close it.
        let is_refusal = self.is_waiting && !self.used && (self.greeting.is_some() || is_error(&close.fields));
        if is_refusal && close.fields.is("by", Peer::Broker.name()) {
            close.action = Action::ConnectionRefused;
        }
        close.fields = close.fields.with("heartbeat", self.heartbeat).with("open_us", transport.open_micros(recorder));
        close.fields.set("unacked", self.traffic.abandon_deliveries(transport, recorder));
        recorder.report(close);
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
