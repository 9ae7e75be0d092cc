//! An AMQP 1.0 connection: its login, its sessions and its close.

mod links;
mod management;
mod sessions;
mod traffic;
mod transactions;

use self::traffic::Traffic;
use super::connection::{self, Dialect, Line, tls_fields};
use super::journal::Pen;
use crate::amqp::v10::Composite;
use crate::base::{Name, Peer};
use crate::decode::Decoded;
use crate::decode::v10::Performative;
use crate::record::{Action, Command, Fields};
use crate::tls;

pub(super) struct Session {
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
    connection::product(name, version)
}

fn is_error(fields: &Fields) -> bool {
    fields.text("condition").is_some()
}

impl Session {
    pub(super) fn new(tls: tls::Facts) -> Session {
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

    fn offer(&mut self, fields: &Fields, pen: &mut Pen<'_>) {
        let earlier = self.greeting.as_ref().and_then(|greeting| greeting.text("mechanism"));
        let mechanism = fields.text("mechanism").or(earlier.filter(|own| ***own == *b"PLAIN")).cloned();
        let Some(mechanism) = mechanism else { return };
        let by_certificate = self.certificate_user.take().filter(|_| *mechanism == *b"EXTERNAL");
        pen.learn(|client| client.user = by_certificate.or(fields.text("user").cloned()));
        self.greet(Fields::default().with("mechanism", mechanism).with("token", fields.flag("token")));
        self.is_waiting = true;
    }

    fn open(&mut self, from: Peer, open: &Fields, line: &Line, pen: &mut Pen<'_>) {
        let text = |key| open.text(key).cloned();
        self.has_opened[from as usize] = true;
        if from == Peer::Client {
            pen.learn(|client| {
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
            pen.learn(|client| {
                (client.cluster, client.node) = (text("cluster_name"), text("node").or(client.node.take()))
            });
            self.greet(Fields::default().with("broker", product(open)));
        }
        if self.has_opened == [true; 2] || line.unheard.is_some() {
            if self.traffic.is_rabbitmq && self.has_opened[Peer::Client as usize] {
                pen.learn(|client| _ = client.vhost.get_or_insert("/".into()));
            }
            self.greeting.take().into_iter().for_each(|greeting| pen.command(Action::ConnectionOpen, None, greeting));
        }
    }

    fn close(&mut self, by: Peer, fields: Fields, trouble: bool, line: &mut Line, pen: &mut Pen<'_>) {
        if !std::mem::replace(&mut line.ended, true) {
            let fields = Fields::default().with("by", by.name()).with_all(fields);
            self.hang_up(
                Command { action: Action::ConnectionClose, channel: None, asked: pen.moment(), trouble, fields },
                line,
                pen,
            );
        }
    }

    fn perform(&mut self, from: Peer, performative: Performative, line: &mut Line, pen: &mut Pen<'_>) {
        let Performative { channel, kind, fields } = performative;
        match kind {
            _ if kind.is_sasl() && (self.used || kind.sender() != Some(from)) => {}
            Composite::SaslInit | Composite::SaslResponse => self.offer(&fields, pen),
            Composite::SaslOutcome => {
                if let Some(code @ 1..) = fields.number("sasl_code") {
                    let why = if code == 1 { "SASL refuses the credentials" } else { "SASL fails with a system error" };
                    self.close(from, fields.with("reply_text", Name::from(why)), true, line, pen);
                }
            }
            Composite::Open => self.open(from, &fields, line, pen),
            Composite::Close => {
                let trouble = is_error(&fields);
                self.close(from, fields, trouble, line, pen);
            }
            _ => {
                self.used |= from == Peer::Broker || line.unheard.is_some();
                self.traffic.perform(from, channel, kind, fields, line, pen);
            }
        }
    }
}

impl Dialect for Session {
    fn handle(&mut self, from: Peer, decoded: Decoded, line: &mut Line, pen: &mut Pen<'_>) {
        match decoded {
            Decoded::Transfer(transfer) => {
                self.used = true;
                self.traffic.transfer(from, *transfer, line, pen);
            }
            Decoded::Disposition(disposition) => self.traffic.dispose(from, &disposition, pen),
            Decoded::Performative(performative) => self.perform(from, *performative, line, pen),
            _ => {}
        }
    }

    fn hang_up(&mut self, mut close: Command, line: &Line, pen: &mut Pen<'_>) {
        // A broker that refuses a connection opens it first, only to close it.
        let is_refusal = self.is_waiting && !self.used && (self.greeting.is_some() || is_error(&close.fields));
        if is_refusal && close.fields.is("by", Peer::Broker.name()) {
            close.action = Action::ConnectionRefused;
        }
        close.fields = close.fields.with("heartbeat", self.heartbeat).with("open_us", line.open_micros(pen));
        close.fields.set("unacked", self.traffic.abandon_deliveries(line, pen));
        pen.report(close);
    }

    fn lose_frames(&mut self, from: Peer, _: &mut Pen<'_>) {
        self.is_waiting &= from == Peer::Client;
        self.traffic.lose_frames(from);
    }

    fn finish(&mut self, line: &Line, pen: &mut Pen<'_>) {
        self.traffic.finish(line, pen);
    }

    fn was_used(&self) -> bool {
        self.used
    }
}
