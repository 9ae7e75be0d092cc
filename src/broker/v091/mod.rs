//! An AMQP 0-9-1 connection: its login, its channels and its close.

mod blame;
mod channel;
mod deliveries;
mod publishes;
mod requests;

use std::collections::BTreeMap;

use self::channel::Channel;
use super::connection::{self, Dialect, Line, tls_fields};
use super::journal::Pen;
use crate::amqp::v091::Table;
use crate::amqp::v091::spec::Method;
use crate::base::{Name, Peer};
use crate::decode::{Decoded, Request};
use crate::dumps::ListedConsumer;
use crate::record::{Action, Command, Fields};
use crate::tls;

const REPLY_SUCCESS: u64 = 200;

pub(super) struct Session {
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
    connection::product(properties.text(b"product"), properties.text(b"version"))
}

impl Session {
    pub(super) fn new(tls: tls::Facts, consumers: Vec<ListedConsumer>) -> Session {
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

    fn connection_method(&mut self, from: Peer, request: Request, line: &mut Line, pen: &mut Pen<'_>) {
        let Request { method, fields, .. } = request;
        match method {
            Method::ConnectionStart => {
                let properties = fields.table("server_properties");
                pen.learn(|client| client.cluster = properties.text(b"cluster_name").map(Name::from));
                self.greeting.set("broker", product(properties));
            }
            Method::ConnectionStartOk => self.offer(&fields, pen),
            Method::ConnectionTuneOk => {
                self.heartbeat = fields.number("heartbeat");
                self.greeting.merge(fields);
            }
            Method::ConnectionOpen => {
                pen.learn(|client| client.vhost = fields.text("virtual_host").cloned());
                if line.unheard.is_some() {
                    self.admit(pen);
                }
            }
            Method::ConnectionOpenOk => self.admit(pen),
            Method::ConnectionClose if !line.ended => {
                line.ended = true;
                let fields = Fields::default().with("by", from.name()).with_all(fields);
                let (action, trouble) = (Action::ConnectionClose, is_error(&fields));
                self.hang_up(Command { action, channel: None, asked: pen.moment(), trouble, fields }, line, pen);
            }
            Method::ConnectionBlocked => pen.command(Action::Blocked, None, fields),
            Method::ConnectionUnblocked => pen.command(Action::Unblocked, None, fields),
            Method::ConnectionUpdateSecret => pen.command(Action::UpdateSecret, None, fields),
            _ => {}
        }
    }

    fn offer(&mut self, fields: &Fields, pen: &mut Pen<'_>) {
        self.login = Login::Offered;
        let (properties, mechanism) = (fields.table("client_properties"), fields.text("mechanism"));
        let by_certificate = self.certificate_user.take().filter(|_| mechanism.is_some_and(|m| **m == *b"EXTERNAL"));
        pen.learn(|client| {
            client.user = by_certificate.or(fields.text("user").cloned());
            client.name = properties.text(b"connection_name").map(Name::from);
            client.library = product(properties);
        });
        self.greeting.set("client_library", pen.client.library.clone());
        self.greeting.set("mechanism", mechanism.cloned());
        self.greeting.set("token", fields.flag("token"));
    }

    fn admit(&mut self, pen: &mut Pen<'_>) {
        if std::mem::replace(&mut self.login, Login::Over) != Login::Over {
            self.used = true;
            pen.command(Action::ConnectionOpen, None, std::mem::take(&mut self.greeting));
        }
    }
}

impl Dialect for Session {
    fn handle(&mut self, from: Peer, decoded: Decoded, line: &mut Line, pen: &mut Pen<'_>) {
        match decoded {
            Decoded::Message(message) => self.channel(message.channel).message(message, line, pen),
            Decoded::Settle { channel, settlement } => self.channel(channel).settle(from, settlement, pen),
            Decoded::Method(request) if request.channel == 0 => self.connection_method(from, *request, line, pen),
            Decoded::Method(request) => {
                let number = request.channel;
                if self.channel(number).method(from, *request, line, pen).is_break() {
                    self.channels.remove(&number);
                }
            }
            _ => {}
        }
    }

    fn hang_up(&mut self, mut close: Command, line: &Line, pen: &mut Pen<'_>) {
        let by_broker = close.fields.is("by", Peer::Broker.name());
        if by_broker && self.login == Login::Offered && !self.used {
            close.action = Action::ConnectionRefused;
        }
        close.fields.set("heartbeat", self.heartbeat);
        close.fields.set("open_us", line.open_micros(pen));
        let mut unacked = 0;
        let suspected = self.channels.values().filter(|own| own.publishes.is_suspected(&close.fields, pen)).count();
        for channel in self.channels.values_mut() {
            unacked += channel.hang_up(by_broker.then_some(&close.fields), suspected <= 1, line, pen);
        }
        close.fields.set("unacked", unacked);
        pen.report(close);
    }

    fn lose_frames(&mut self, from: Peer, pen: &mut Pen<'_>) {
        if self.login == Login::Offered && from == Peer::Broker {
            // The broker's yes may have been in the gap, so a later close is not known to be a refusal.
            self.login = Login::Unseen;
        }
        self.channels.values_mut().for_each(|channel| channel.lose_frames(from, pen));
    }

    fn hear_both(&mut self, pen: &mut Pen<'_>) {
        self.channels.values_mut().for_each(|channel| channel.publishes.hear_broker(pen));
    }

    fn wake(&mut self, channel: u16, pen: &mut Pen<'_>) {
        if let Some(channel) = self.channels.get_mut(&channel) {
            channel.publishes.conclude_guess(pen);
        }
    }

    fn finish(&mut self, line: &Line, pen: &mut Pen<'_>) {
        std::mem::take(&mut self.channels).values_mut().for_each(|channel| channel.end(line, pen));
    }

    fn was_used(&self) -> bool {
        self.used
    }
}
