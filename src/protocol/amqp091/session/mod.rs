//! An AMQP 0-9-1 connection: its login, its channels and its close.

mod blame;
mod channel;
mod deliveries;
mod publishes;
mod requests;
mod returns;
mod sent;
mod tuning;

use std::collections::BTreeMap;

use self::channel::Channel;
use self::tuning::Tuning;
use super::decoded::{CloseReason, Decoded, Meaning, MethodFrame, Offer};
use super::wire::spec::Method;
use crate::model::{Action, Close, Fault, Fields, Message, Name, Nanos, Peer, SECOND};
use crate::outcome::Recorder;
use crate::protocol::session;
use crate::protocol::session::{ConnectionState, tls_fields};
use crate::topology::ListedConsumer;
use crate::transport::tls;

pub(crate) struct Session {
    /// The channels are sorted, so that they end in a fixed order.
    channels: BTreeMap<u16, Box<Channel>>,
    login: LoginState,
    /// The `connection.open` record will have these fields.
    open_fields: Fields,
    certificate_user: Option<Name>,
    tuning: Tuning,
    used: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum LoginState {
    Unseen,
    /// The client has sent its credentials, and the broker has not let it in yet.
    Offered,
    Over,
}

impl Session {
    pub(crate) fn new(tls: tls::Facts, consumers: Vec<ListedConsumer>) -> Session {
        let mut channels = BTreeMap::<u16, Box<Channel>>::new();
        for consumer in consumers {
            let number = consumer.channel;
            channels.entry(number).or_insert_with(|| Channel::joined(number)).deliveries.list(consumer);
        }
        let open_fields = tls_fields(&tls);
        let certificate_user = tls.user;
        Session {
            channels,
            login: LoginState::Unseen,
            open_fields,
            certificate_user,
            tuning: Tuning::default(),
            used: false,
        }
    }

    fn channel(&mut self, number: u16) -> &mut Channel {
        self.used = true;
        self.channels.entry(number).or_insert_with(|| Channel::joined(number))
    }

    fn connection_method(
        &mut self,
        from: Peer,
        frame: MethodFrame,
        state: &mut ConnectionState,
        recorder: &mut Recorder<'_>,
    ) {
        let MethodFrame { method, meaning, fields, .. } = frame;
        match meaning {
            Meaning::Start { cluster, product } => {
                recorder.learn(|client| client.cluster = cluster);
                self.open_fields.set("broker", product);
            }
            Meaning::StartOk(offer) => self.offer(offer, recorder),
            Meaning::Tune(tune) => self.tuning.offered = Some(tune),
            Meaning::TuneOk(tune) => {
                self.tuning.chosen = Some(tune);
                if let Some(seconds @ 1..) = tune.heartbeat {
                    state.broker_heartbeat = seconds as Nanos * SECOND;
                }
                self.open_fields.merge(fields);
            }
            Meaning::Open { vhost } => {
                recorder.learn(|client| client.vhost = vhost);
                if state.unheard.is_some() {
                    self.admit(recorder);
                }
            }
            Meaning::OpenOk => self.admit(recorder),
            Meaning::Close(reason) if method == Method::ConnectionClose && !state.ended => {
                state.ended = true;
                let fields = Fields::default().with("by", from.name()).with_all(fields);
                self.close(reason.close(from), Some(&reason), fields, state, recorder);
            }
            Meaning::Announcement(action) => recorder.command(action, None, fields),
            _ => {}
        }
    }

    fn offer(&mut self, offer: Offer, recorder: &mut Recorder<'_>) {
        self.login = LoginState::Offered;
        let by_certificate = self.certificate_user.take().filter(|_| offer.mechanism.as_deref() == Some(b"EXTERNAL"));
        recorder.learn(|client| {
            client.user = by_certificate.or(offer.login.user);
            client.name = offer.connection_name;
            client.library = offer.library.clone();
        });
        if offer.login.by_token || offer.mechanism.as_deref() == Some(b"EXTERNAL") {
            recorder.learn_listed_user();
        }
        self.open_fields.set("client_library", offer.library);
        self.open_fields.set("mechanism", offer.mechanism);
        self.open_fields.set("token", offer.login.by_token);
    }

    /// Writes the record of the connection's end. There is no `reason` if a peer has just hung up.
    fn close(
        &mut self,
        mut close: Close,
        reason: Option<&CloseReason>,
        fields: Fields,
        state: &ConnectionState,
        recorder: &mut Recorder<'_>,
    ) {
        let by_broker = reason.filter(|_| close.by == Peer::Broker);
        let suspected = by_broker.map_or(0, |reason| {
            self.channels.values().filter(|channel| channel.publishes.is_suspected(reason, recorder)).count()
        });
        for channel in self.channels.values_mut() {
            close.unacked += channel.hang_up(by_broker, suspected <= 1, state, recorder);
        }
        close.heartbeat = self.tuning.chosen.and_then(|tune| tune.heartbeat);
        let is_refusal = close.by == Peer::Broker && self.login == LoginState::Offered && !self.used;
        let fault =
            if is_refusal { self.tuning.refusal(&close) } else { self.tuning.header_fault(&close, recorder.moment()) };
        close.fault = fault.map(Box::new);
        state.report_close(close, is_refusal, fields, recorder);
    }

    #[cold]
    fn note_oversize(&mut self, from: Peer, message: &Message, (size, frame_max): (u64, u64), recorder: &Recorder<'_>) {
        let queue = self.channel(message.channel).deliveries.queue_of(message);
        self.tuning.note_oversize(Fault::HeaderTooLarge { from, size, frame_max, queue }, recorder.moment());
    }

    fn admit(&mut self, recorder: &mut Recorder<'_>) {
        if std::mem::replace(&mut self.login, LoginState::Over) != LoginState::Over {
            self.used = true;
            recorder.command(Action::ConnectionOpen, None, std::mem::take(&mut self.open_fields));
        }
    }
}

impl session::Session for Session {
    type Decoded = Decoded;

    fn handle(&mut self, from: Peer, decoded: Decoded, state: &mut ConnectionState, recorder: &mut Recorder<'_>) {
        match decoded {
            Decoded::Message(message) => {
                recorder.journal.health.incomplete_messages += u64::from(message.is_incomplete());
                if let Some(sizes) = self.tuning.excess(&message) {
                    self.note_oversize(from, &message, sizes, recorder);
                }
                self.channel(message.channel).message(message, state, recorder);
            }
            Decoded::Settle { channel, settlement } => self.channel(channel).settle(from, settlement, recorder),
            Decoded::Method(request) if request.channel == 0 => self.connection_method(from, *request, state, recorder),
            Decoded::Method(request) => {
                let number = request.channel;
                if self.channel(number).method(from, *request, state, recorder).is_break() {
                    self.channels.remove(&number);
                }
            }
        }
    }

    fn hang_up(&mut self, close: Close, fields: Fields, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        self.close(close, None, fields, state, recorder);
    }

    fn lose_frames(&mut self, from: Peer, recorder: &mut Recorder<'_>) {
        if self.login == LoginState::Offered && from == Peer::Broker {
            // The broker's yes may have been in the gap, so a later close is not known to be a refusal.
            self.login = LoginState::Unseen;
        }
        for channel in self.channels.values_mut() {
            channel.lose_frames(from, recorder);
        }
    }

    fn hear_both(&mut self, recorder: &mut Recorder<'_>) {
        for channel in self.channels.values_mut() {
            channel.publishes.hear_broker(recorder);
        }
    }

    fn wake(&mut self, channel: u16, recorder: &mut Recorder<'_>) {
        if let Some(channel) = self.channels.get_mut(&channel) {
            channel.publishes.conclude_guess(recorder);
        }
    }

    fn finish(&mut self, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        for channel in std::mem::take(&mut self.channels).values_mut() {
            channel.end(state, recorder);
        }
    }

    fn weight(&self) -> usize {
        self.channels.values().map(|channel| channel.weight()).sum()
    }

    fn shed(&mut self, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        self.finish(state, recorder);
    }

    fn was_used(&self) -> bool {
        self.used
    }
}
