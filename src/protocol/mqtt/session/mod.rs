//! An MQTT connection: its login, its messages and its end.

mod aliases;
mod subscriptions;
mod unanswered;
mod wills;

use twox_hash::XxHash3_64;

use self::aliases::Aliases;
use self::subscriptions::{Expiry, Queues, Subscriptions};
use self::unanswered::Unanswered;
use super::decoded::{ConnAck, Connect, Decoded, Publish, Will};
use super::wire::fixed::Version;
use super::wire::reasons;
use crate::model::{Close, ErrorCode, Fields, Hint, Moment, Name, Outcome, Peer, Stamp};
use crate::outcome::{Ending, Recorder};
use crate::protocol::admission::Admission;
use crate::protocol::session;
use crate::protocol::session::ConnectionState;
use crate::protocol::vendor::Vendor;
use crate::transport::tls;

pub(crate) struct Session {
    admission: Admission,
    vendor: Vendor,
    /// The CONNECT waits here for its answer, with the stamp of its packet.
    connect: Option<(Box<Connect>, Stamp)>,
    expiry: Expiry,
    will: Option<Will>,
    /// The client's last packets lie in a gap, and one may be a DISCONNECT.
    may_have_left: bool,
    /// The aliases and the unanswered messages are indexed by the peer that sends them.
    aliases: [Aliases; 2],
    unanswered: [Unanswered; 2],
    subscriptions: Subscriptions,
    /// Since this moment the client has had no delivery, and has done nothing that could set one off.
    quiet_since: Option<Moment>,
}

/// Hashes what names a client from one connection to the next.
fn owner(recorder: &Recorder<'_>) -> u64 {
    let [vhost, id] = [&recorder.client.vhost, &recorder.client.name].map(|name| name.as_deref().unwrap_or_default());
    XxHash3_64::oneshot_with_seed(XxHash3_64::oneshot(vhost), id)
}

impl Session {
    pub(super) fn new(tls: tls::Facts) -> Session {
        Session {
            admission: Admission::new(tls),
            vendor: Vendor::Assumed,
            connect: None,
            expiry: Expiry::Unknown,
            will: None,
            may_have_left: false,
            aliases: Default::default(),
            unanswered: Default::default(),
            subscriptions: Subscriptions::default(),
            quiet_since: None,
        }
    }

    /// Names the client as the broker does, which depends on what broker that is.
    fn identify(&self, connect: &Connect, recorder: &mut Recorder<'_>) {
        let (vhost, login) = match &connect.split_login {
            Some((vhost, login)) if self.vendor.routes_as_rabbitmq() => (Some(vhost.clone()), login),
            _ => (self.vendor.routes_as_rabbitmq().then(|| "/".into()), &connect.login),
        };
        let by_certificate = self.admission.certificate_user.clone().filter(|_| !login.by_token);
        recorder.learn(|client| {
            client.user = login.user.clone().or(by_certificate);
            client.vhost = vhost;
            client.name = Some(connect.client_id.clone()).filter(|id| !id.is_empty());
        });
    }

    fn connect(&mut self, mut connect: Box<Connect>, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        let unless_known = if connect.split_login.is_some() { Vendor::Assumed } else { Vendor::Unknown };
        self.vendor = Vendor::of_server(unless_known, recorder);
        self.identify(&connect, recorder);
        self.admission.heartbeat = Some(connect.keep_alive.into());
        self.will = connect.will.take();
        self.expiry = match connect.version {
            Version::V5 => Expiry::Seconds(connect.session_expiry.unwrap_or(0)),
            Version::V3 if connect.is_clean => Expiry::Seconds(0),
            Version::V3 => Expiry::Unknown,
        };
        let version = match connect.level {
            3 => "3.1",
            4 => "3.1.1",
            _ => "5",
        };
        let fields = Fields::default().with("version", version).with("clean_start", connect.is_clean);
        if connect.login.by_token {
            recorder.learn_listed_user();
        }
        self.admission.ask(fields.with("will", self.will.is_some()).with("token", connect.login.by_token));
        self.connect = Some((connect, recorder.journal.stamp));
        if state.unheard.is_some() {
            self.admission.admit(recorder);
        }
    }

    fn accept(&mut self, answer: ConnAck, recorder: &mut Recorder<'_>) {
        match answer.is_like_rabbitmq {
            Some(false) => self.vendor.disprove(recorder),
            Some(true) if self.vendor == Vendor::Unknown => self.vendor = Vendor::Assumed,
            _ => {}
        }
        self.admission.heartbeat = answer.keep_alive.map(u64::from).or(self.admission.heartbeat);
        self.expiry = answer.session_expiry.map_or(self.expiry, Expiry::Seconds);
        if let Some((mut connect, asked)) = self.connect.take() {
            connect.client_id = answer.client_id.unwrap_or(connect.client_id);
            self.identify(&connect, recorder);
            // 3.1 has no flag for a session that is resumed.
            let is_resumed = answer.is_resumed || (connect.level == 3 && !connect.is_clean);
            let is_default = self.vendor.routes_as_rabbitmq() && connect.split_login.is_none();
            self.admission.note(Fields::default().with("resumed", answer.is_resumed).with("vhost_assumed", is_default));
            self.begin(&connect.client_id, is_resumed, asked, recorder);
        }
        self.admission.admit(recorder);
    }

    fn begin(&mut self, client_id: &Name, is_resumed: bool, asked: Stamp, recorder: &mut Recorder<'_>) {
        if !is_resumed {
            self.subscriptions.begin();
        }
        // The broker makes up an id for a client that has none, and in 3.1.1 does not tell it.
        if client_id.is_empty() {
            return;
        }
        let owner = owner(recorder);
        wills::come_back(owner, is_resumed, asked, recorder);
        if !self.vendor.routes_as_rabbitmq() {
            return;
        }
        let queues = Queues::new(client_id, is_resumed, self.expiry);
        if !is_resumed && recorder.journal.servers.lasting_sessions.get(&owner).is_some() {
            queues.delete(asked.moment, recorder);
        }
        let lasting = &mut recorder.journal.servers.lasting_sessions;
        if self.expiry == Expiry::Seconds(0) {
            lasting.remove(&owner)
        } else {
            lasting.insert(owner, ())
        }
        self.subscriptions.queues = Some(queues);
    }

    fn refuse(&mut self, answer: &ConnAck, state: &mut ConnectionState, recorder: &mut Recorder<'_>) {
        self.will = None;
        self.admission.ask(Fields::default());
        // Other brokers say this of a wrong password too.
        let lacks_access =
            reasons::of_refusal(answer.code) == reasons::NOT_AUTHORIZED && self.vendor.routes_as_rabbitmq();
        let error = if lacks_access { ErrorCode::NotAllowed } else { ErrorCode::Other(answer.code.into()) };
        self.close(
            Close { error: Some(error), ..Close::by(Peer::Broker) },
            answer.code,
            &answer.words,
            state,
            recorder,
        );
    }

    fn close(
        &mut self,
        mut close: Close,
        code: u8,
        words: &Name,
        state: &mut ConnectionState,
        recorder: &mut Recorder<'_>,
    ) {
        let mut fields = Fields::default().with("by", close.by.name());
        if code != 0 {
            fields = fields.with("reply_code", u64::from(code)).with("reply_text", words.clone());
            close.reason = Some(words.clone());
        }
        if !std::mem::replace(&mut state.ended, true) {
            session::Session::hang_up(self, close, fields, state, recorder);
        }
    }

    fn publish(&mut self, from: Peer, publish: Publish, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        let Publish { mut message, qos, id, alias } = publish;
        self.admission.used = true;
        if let Some(alias) = alias {
            self.aliases[from as usize].apply(alias, &mut message);
        }
        self.vendor.update(recorder);
        if from == Peer::Broker {
            if qos == 2
                || (self.vendor == Vendor::Assumed
                    && message.routing_key().is_some_and(|key| key.starts_with(b"$SYS.")))
            {
                self.vendor.disprove(recorder);
            }
            let is_rabbitmq = self.vendor == Vendor::RabbitMq || self.subscriptions.queues.is_some();
            self.subscriptions.label(&mut message, qos, is_rabbitmq);
            let quiet_since = self.quiet_since.replace(recorder.moment());
            message.quiet_since = quiet_since.filter(|_| state.unheard.is_none()).unwrap_or(Moment::NEVER);
        }
        self.vendor.qualify(&mut message, b"topic");
        recorder.journal.health.incomplete_messages += u64::from(message.is_incomplete());
        match id {
            Some(id) => self.unanswered[from as usize].add(id, message, state, recorder),
            None if from == Peer::Client => recorder.finished(message, Outcome::Sent),
            None => recorder.finished(message, Outcome::AutoAcked),
        }
    }

    fn answer(&mut self, from: Peer, id: u16, code: u8, reason: Option<Name>, recorder: &mut Recorder<'_>) {
        let outcome = match (from, code) {
            (Peer::Broker, reasons::NO_SUBSCRIBERS) => Outcome::Returned,
            (Peer::Broker, reasons::FIRST_FAILURE..) => Outcome::Nacked,
            (Peer::Broker, _) => Outcome::Confirmed,
            (Peer::Client, reasons::FIRST_FAILURE..) => Outcome::Rejected,
            (Peer::Client, _) => Outcome::Acked,
        };
        let ending = Ending { reason, ..Ending::answered(outcome, recorder.moment()) };
        self.unanswered[from.other() as usize].answer(id, ending, recorder);
    }
}

impl session::Session for Session {
    type Decoded = Decoded;

    fn handle(&mut self, from: Peer, decoded: Decoded, state: &mut ConnectionState, recorder: &mut Recorder<'_>) {
        self.may_have_left &= from == Peer::Broker;
        let may_set_off_delivery = match decoded {
            Decoded::Publish(_) => false,
            Decoded::Answer { .. } => from == Peer::Client,
            _ => true,
        };
        if may_set_off_delivery {
            self.quiet_since = Some(recorder.moment());
        }
        match decoded {
            Decoded::Publish(publish) => self.publish(from, publish, state, recorder),
            Decoded::Answer { id, code, is_received, words } => {
                if is_received && from == Peer::Broker {
                    self.vendor.disprove(recorder);
                }
                self.answer(from, id, code, words, recorder);
            }
            // The broker takes a second login for an error.
            Decoded::Connect(_) if self.admission.heartbeat.is_some() => {}
            Decoded::Connect(connect) => self.connect(connect, state, recorder),
            Decoded::ConnAck(answer) if answer.code == 0 => self.accept(*answer, recorder),
            Decoded::ConnAck(answer) => self.refuse(&answer, state, recorder),
            Decoded::Request(request) => {
                self.admission.used = true;
                self.subscriptions.ask(*request, recorder);
            }
            Decoded::Codes { id, codes } => {
                if codes.contains(&2) {
                    self.vendor.disprove(recorder);
                    self.subscriptions.queues = None;
                }
                self.subscriptions.answer(id, &codes, recorder);
            }
            Decoded::Disconnect { code, words, session_expiry } => {
                self.will.take_if(|_| from == Peer::Client && code == 0);
                // The client is back already. Whether that has set a delayed will off, only its new connection shows.
                if self
                    .will
                    .take_if(|will| code == reasons::TAKEN_OVER && will.delay > 0 && self.expiry != Expiry::Seconds(0))
                    .is_some()
                {
                    recorder.hint(Hint::FramesLost { from: Peer::Client });
                }
                self.expiry = session_expiry.map_or(self.expiry, Expiry::Seconds);
                let error = match code {
                    ..reasons::FIRST_FAILURE => None,
                    reasons::NOT_AUTHORIZED => Some(ErrorCode::AccessRefused),
                    _ => Some(ErrorCode::Other(code.into())),
                };
                self.close(Close { error, ..Close::by(from) }, code, &words, state, recorder);
            }
            Decoded::Other => {}
        }
    }

    fn hang_up(&mut self, mut close: Close, fields: Fields, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        let is_sure = !self.may_have_left && !self.admission.is_waiting();
        if let Some(mut will) = self.will.take().filter(|_| is_sure) {
            self.vendor.qualify(&mut will.message, b"topic");
            wills::fire(will, close.by, self.expiry, owner(recorder), recorder);
        }
        close.unacked = self.unanswered[Peer::Broker as usize].abandon(Outcome::Unacked, state, recorder);
        self.subscriptions.give_up(recorder);
        self.admission.end(close, fields, state, recorder);
    }

    fn lose_frames(&mut self, from: Peer, _: &mut Recorder<'_>) {
        self.admission.lose_frames(from);
        self.may_have_left |= from == Peer::Client;
        self.quiet_since = None;
        // The gap may have given an alias another topic.
        self.aliases[from as usize] = Aliases::default();
        self.unanswered[from as usize].lose_messages();
        self.unanswered[from.other() as usize].lose_answers();
    }

    fn finish(&mut self, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        self.unanswered[Peer::Broker as usize].abandon(Outcome::Unacked, state, recorder);
        self.unanswered[Peer::Client as usize].abandon(Outcome::Sent, state, recorder);
        self.subscriptions.give_up(recorder);
    }

    fn weight(&self) -> usize {
        let will = self.will.as_ref().map_or(0, |will| will.message.bytes.len());
        will + self.subscriptions.weight() + self.aliases.iter().map(Aliases::weight).sum::<usize>()
    }

    fn shed(&mut self, _: &ConnectionState, recorder: &mut Recorder<'_>) {
        self.will = None;
        self.subscriptions.shed(recorder);
    }

    fn was_used(&self) -> bool {
        self.admission.used
    }
}
