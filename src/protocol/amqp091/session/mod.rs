//! An AMQP 0-9-1 connection: its login, its channels and its close.

mod blame;
mod channel;
mod deliveries;
mod publishes;
mod requests;

use std::collections::BTreeMap;

use self::channel::Channel;
use super::decoded::{Decoded, Request};
use super::wire::spec::Method;
use crate::model::{Action, Command, Fields, Name, Peer, Table};
use crate::outcome::Recorder;
use crate::protocol::session;
use crate::protocol::session::{Transport, tls_fields};
use crate::topology::ListedConsumer;
use crate::transport::tls;

const REPLY_SUCCESS: u64 = 200;

pub(crate) struct Session {
    /// Sorted, so that they end in a fixed order.
    channels: BTreeMap<u16, Box<Channel>>,
    login: Login,
    /// What the `connection.open` record will say.
    greeting: Fields,
    certificate_user: Option<Name>,
    heartbeat: Option<u64>,
    used: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Login {
    Unseen,
    /// The client has sent its credentials, and the broker has not let it in yet.
    Offered,
    Over,
}

/// Whether a close is over an error. Some clients say 0 for "none".
fn is_error(close: &Fields) -> bool {
    !matches!(close.number("reply_code"), Some(0 | REPLY_SUCCESS) | None)
}

fn product(properties: Table<'_>) -> Option<Name> {
    session::product(properties.text(b"product"), properties.text(b"version"))
}

impl Session {
    pub(crate) fn new(tls: tls::Facts, consumers: Vec<ListedConsumer>) -> Session {
        let mut channels = BTreeMap::<u16, Box<Channel>>::new();
        for consumer in consumers {
            let number = consumer.channel;
            channels.entry(number).or_insert_with(|| Channel::joined(number)).deliveries.list(consumer);
        }
        let (greeting, certificate_user) = (tls_fields(&tls), tls.user);
        Session { channels, login: Login::Unseen, greeting, certificate_user, heartbeat: None, used: false }
    }

    fn channel(&mut self, number: u16) -> &mut Channel {
        self.used = true;
        self.channels.entry(number).or_insert_with(|| Channel::joined(number))
    }

    fn connection_method(
        &mut self,
        from: Peer,
        request: Request,
        transport: &mut Transport,
        recorder: &mut Recorder<'_>,
    ) {
        let Request { method, fields, .. } = request;
        match method {
            Method::ConnectionStart => {
                let properties = fields.table("server_properties");
                recorder.learn(|client| client.cluster = properties.text(b"cluster_name").map(Name::from));
                self.greeting.set("broker", product(properties));
            }
            Method::ConnectionStartOk => self.offer(&fields, recorder),
            Method::ConnectionTuneOk => {
                self.heartbeat = fields.number("heartbeat");
                self.greeting.merge(fields);
            }
            Method::ConnectionOpen => {
                recorder.learn(|client| client.vhost = fields.text("virtual_host").cloned());
                if transport.unheard.is_some() {
                    self.admit(recorder);
                }
            }
            Method::ConnectionOpenOk => self.admit(recorder),
            Method::ConnectionClose if !transport.ended => {
                transport.ended = true;
                let fields = Fields::default().with("by", from.name()).with_all(fields);
                let (action, trouble) = (Action::ConnectionClose, is_error(&fields));
                session::Session::hang_up(
                    self,
                    Command { action, channel: None, asked: recorder.moment(), trouble, fields },
                    transport,
                    recorder,
                );
            }
            Method::ConnectionBlocked => recorder.command(Action::Blocked, None, fields),
            Method::ConnectionUnblocked => recorder.command(Action::Unblocked, None, fields),
            Method::ConnectionUpdateSecret => recorder.command(Action::UpdateSecret, None, fields),
            _ => {}
        }
    }

    fn offer(&mut self, fields: &Fields, recorder: &mut Recorder<'_>) {
        self.login = Login::Offered;
        let (properties, mechanism) = (fields.table("client_properties"), fields.text("mechanism"));
        let by_certificate = self.certificate_user.take().filter(|_| mechanism.is_some_and(|m| **m == *b"EXTERNAL"));
        recorder.learn(|client| {
            client.user = by_certificate.or(fields.text("user").cloned());
            client.name = properties.text(b"connection_name").map(Name::from);
            client.library = product(properties);
        });
        self.greeting.set("client_library", recorder.client.library.clone());
        self.greeting.set("mechanism", mechanism.cloned());
        self.greeting.set("token", fields.flag("token"));
    }

    fn admit(&mut self, recorder: &mut Recorder<'_>) {
        if std::mem::replace(&mut self.login, Login::Over) != Login::Over {
            self.used = true;
            recorder.command(Action::ConnectionOpen, None, std::mem::take(&mut self.greeting));
        }
    }
}

impl session::Session for Session {
    type Decoded = Decoded;

    fn handle(&mut self, from: Peer, decoded: Decoded, transport: &mut Transport, recorder: &mut Recorder<'_>) {
        match decoded {
            Decoded::Message(message) => {
                recorder.journal.health.incomplete_messages += u64::from(message.is_incomplete());
                self.channel(message.channel).message(message, transport, recorder);
            }
            Decoded::Settle { channel, settlement } => self.channel(channel).settle(from, settlement, recorder),
            Decoded::Method(request) if request.channel == 0 => {
                self.connection_method(from, *request, transport, recorder)
            }
            Decoded::Method(request) => {
                let number = request.channel;
                if self.channel(number).method(from, *request, transport, recorder).is_break() {
                    self.channels.remove(&number);
                }
            }
        }
    }

    fn hang_up(&mut self, mut close: Command, transport: &Transport, recorder: &mut Recorder<'_>) {
        let by_broker = close.fields.is("by", Peer::Broker.name());
        if by_broker && self.login == Login::Offered && !self.used {
            close.action = Action::ConnectionRefused;
        }
        close.fields.set("heartbeat", self.heartbeat);
        close.fields.set("open_us", transport.open_micros(recorder));
        let mut unacked = 0;
        let suspected =
            self.channels.values().filter(|own| own.publishes.is_suspected(&close.fields, recorder)).count();
        for channel in self.channels.values_mut() {
            unacked += channel.hang_up(by_broker.then_some(&close.fields), suspected <= 1, transport, recorder);
        }
        close.fields.set("unacked", unacked);
        recorder.report(close);
    }

    fn lose_frames(&mut self, from: Peer, recorder: &mut Recorder<'_>) {
        if self.login == Login::Offered && from == Peer::Broker {
            // The broker's yes may have been in the gap, so a later close is not known to be a refusal.
            self.login = Login::Unseen;
        }
        self.channels.values_mut().for_each(|channel| channel.lose_frames(from, recorder));
    }

    fn hear_both(&mut self, recorder: &mut Recorder<'_>) {
        self.channels.values_mut().for_each(|channel| channel.publishes.hear_broker(recorder));
    }

    fn wake(&mut self, channel: u16, recorder: &mut Recorder<'_>) {
        if let Some(channel) = self.channels.get_mut(&channel) {
            channel.publishes.conclude_guess(recorder);
        }
    }

    fn finish(&mut self, transport: &Transport, recorder: &mut Recorder<'_>) {
        std::mem::take(&mut self.channels).values_mut().for_each(|channel| channel.end(transport, recorder));
    }

    fn was_used(&self) -> bool {
        self.used
    }
}
