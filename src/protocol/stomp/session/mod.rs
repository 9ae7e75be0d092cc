//! A STOMP connection: its login, its messages and its end.

mod deliveries;
mod requests;
mod subscriptions;
mod transactions;

use self::deliveries::Deliveries;
use self::requests::{Request, Requests};
use self::subscriptions::Subscriptions;
use self::transactions::Transactions;
use super::decoded::{Control, Decoded, Delivered, Error, Key, Sent, Settlement};
use crate::model::{Action, Close, Command, Declaration, ErrorCode, Fields, Moment, Name, Outcome, Peer, Recent};
use crate::outcome::{Ending, Recorder};
use crate::protocol::admission::Admission;
use crate::protocol::implied::Implied;
use crate::protocol::session;
use crate::protocol::session::ConnectionState;
use crate::protocol::vendor::Vendor;
use crate::topology::ListedConsumer;
use crate::transport::tls;

const MOST_DECLARED: usize = 1024;

pub(crate) struct Session {
    admission: Admission,
    vendor: Vendor,
    /// The login has named this host, which RabbitMQ takes for the vhost.
    host: Option<Name>,
    subscriptions: Subscriptions,
    deliveries: Deliveries,
    transactions: Transactions,
    requests: Requests,
    /// The broker declares a queue at the first SEND to it. These are the routes of the latest.
    declared: Recent<u64, ()>,
    /// Since this moment the client has had no delivery, and has done nothing that could set one off.
    quiet_since: Option<Moment>,
}

impl Session {
    pub(super) fn new(tls: tls::Facts, consumers: Vec<ListedConsumer>) -> Session {
        let mut subscriptions = Subscriptions::default();
        consumers.into_iter().for_each(|listed| subscriptions.list(listed));
        Session {
            admission: Admission::new(tls),
            vendor: Vendor::Assumed,
            host: None,
            subscriptions,
            deliveries: Deliveries::default(),
            transactions: Transactions::default(),
            requests: Requests::default(),
            declared: Recent::new(MOST_DECLARED),
            quiet_since: None,
        }
    }

    fn send(&mut self, sent: Sent, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        let Sent { mut message, receipt, transaction, declares } = sent;
        self.vendor.qualify(&mut message, b"destination");
        if let Some(arguments) = declares
            && self.declared.get(&message.route).is_none()
            && let Some(queue) = message.routing_key()
        {
            self.declared.insert(message.route, ());
            let declaration = Declaration { durable: true, arguments: arguments[..].into(), ..Declaration::default() };
            subscriptions::declare(&Implied { queue: &queue.into(), asked: recorder.moment() }, declaration, recorder);
        }
        recorder.journal.health.incomplete_messages += u64::from(message.is_incomplete());
        match (transaction, receipt) {
            (Some(name), _) => self.transactions.publish(name, message, recorder),
            (None, Some(receipt)) => {
                let provisional = if state.unheard.is_some() { Outcome::Unknown } else { Outcome::Pending };
                self.requests.add(receipt, Request::Send(recorder.unfinished(message, provisional)), recorder);
            }
            (None, None) => self.requests.add_unanswerable(message, recorder),
        }
    }

    fn deliver(&mut self, mut delivered: Delivered, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        // Only RabbitMQ puts a delivery tag into the id.
        match (self.vendor, delivered.message.delivery_tag) {
            (Vendor::Assumed, Some(_)) => self.vendor = Vendor::RabbitMq,
            (Vendor::Assumed, None) => self.vendor.disprove(recorder),
            _ => {}
        }
        let mode = self.subscriptions.label(&mut delivered, self.vendor, recorder);
        let message = &mut delivered.message;
        self.vendor.qualify(message, b"destination");
        let quiet_since = self.quiet_since.replace(recorder.moment());
        message.quiet_since = quiet_since.filter(|_| state.unheard.is_none()).unwrap_or(Moment::NEVER);
        recorder.journal.health.incomplete_messages += u64::from(message.is_incomplete());
        self.deliveries.add(delivered, mode, state, recorder);
    }

    fn settle(&mut self, settlement: Settlement, recorder: &mut Recorder<'_>) {
        match settlement.transaction {
            Some(name) if self.transactions.settle(name, settlement, recorder) => {}
            Some(_) => self.deliveries.doubt_all(),
            None => self.deliveries.settle(settlement, self.vendor.routes_as_rabbitmq(), recorder),
        }
    }

    fn commit(&mut self, name: Key, receipt: Option<Key>, recorder: &mut Recorder<'_>) {
        let mut transaction = self.transactions.end(name);
        transaction.ask(recorder);
        for &settlement in transaction.settlements.iter().filter(|_| !transaction.is_doubted) {
            self.deliveries.settle(settlement, self.vendor.routes_as_rabbitmq(), recorder);
        }
        transaction.report(Action::TxCommit, recorder.moment(), recorder);
        transaction.settlements = Vec::new();
        match receipt {
            Some(receipt) => self.requests.add(receipt, Request::Commit(transaction), recorder),
            None => transaction.conclude(&Ending::unanswered(Outcome::Committed), recorder),
        }
    }

    fn take_receipt(&mut self, receipt: Key, recorder: &mut Recorder<'_>) {
        let Some(request) = self.requests.take(receipt) else { return };
        let outcome = if matches!(request, Request::Send(_)) { Outcome::Confirmed } else { Outcome::Committed };
        if let Request::Subscribe(key) = request {
            self.subscriptions.confirm(key, recorder);
        }
        request.end(&Ending::answered(outcome, recorder.moment()), recorder);
    }

    fn take_host(&mut self, recorder: &mut Recorder<'_>) {
        if self.vendor.routes_as_rabbitmq() && self.admission.is_waiting() {
            self.admission.note(Fields::default().with("vhost_assumed", self.host.is_none()));
            recorder.learn(|client| client.vhost = Some(self.host.clone().unwrap_or("/".into())));
        }
    }

    fn admit(&mut self, version: Name, server: Option<Name>, recorder: &mut Recorder<'_>) {
        if server.as_ref().is_some_and(|server| server.starts_with(b"RabbitMQ")) {
            self.vendor = Vendor::RabbitMq;
            recorder.journal.servers.note_rabbitmq(recorder.client.server);
        } else if server.is_some() || self.vendor != Vendor::RabbitMq {
            self.vendor.disprove(recorder);
        }
        self.take_host(recorder);
        self.admission.note(Fields::default().with("version", version).with("broker", server));
        self.admission.admit(recorder);
    }

    fn error(&mut self, error: Error, state: &mut ConnectionState, recorder: &mut Recorder<'_>) {
        let Error { summary, detail, receipt, subscription } = error;
        let code = match &*summary {
            b"access_refused" => ErrorCode::AccessRefused,
            b"not_found" => ErrorCode::NotFound,
            b"Bad CONNECT" if detail.starts_with(b"Virtual host") => ErrorCode::NotAllowed,
            other => ErrorCode::Other(twox_hash::XxHash3_64::oneshot(other)),
        };
        // Where RabbitMQ passes on an error of AMQP, the detail begins with its name.
        let words = match (summary.is_empty() || detail.to_ascii_lowercase().starts_with(&summary), detail.is_empty()) {
            (true, _) => detail,
            (false, true) => summary,
            (false, false) => [&summary, &b": "[..], &detail].concat()[..].into(),
        };
        let close = Close { error: Some(code), reason: Some(words.clone()), ..Close::by(Peer::Broker) };
        let fields = Fields::default().with("by", Peer::Broker.name()).with("reply_text", words.clone());
        if self.admission.is_waiting() {
            if self.vendor == Vendor::RabbitMq {
                self.take_host(recorder);
            }
            self.close(close, fields, state, recorder);
        } else if let Some(id) = subscription {
            self.subscriptions.end(id, close, recorder);
        } else {
            self.requests.blame(receipt, &words, recorder);
            recorder.report(Command {
                trouble: true,
                ..Command::new(Action::Refusal(close), Some(0), recorder.moment(), fields)
            });
        }
    }

    fn close(&mut self, close: Close, fields: Fields, state: &mut ConnectionState, recorder: &mut Recorder<'_>) {
        if !std::mem::replace(&mut state.ended, true) {
            session::Session::hang_up(self, close, fields, state, recorder);
        }
    }

    fn control(&mut self, control: Control, state: &mut ConnectionState, recorder: &mut Recorder<'_>) {
        match control {
            Control::Connect { .. } if self.admission.used => {}
            Control::Connect { login, host, client_id } => {
                let by_certificate = self.admission.certificate_user.take().filter(|_| !login.by_token);
                recorder.learn(|client| {
                    client.user = login.user.or(client.user.take()).or(by_certificate);
                    client.name = client_id;
                });
                if login.by_token {
                    recorder.learn_listed_user();
                }
                self.admission.ask(Fields::default().with("host", host.clone()).with("token", login.by_token));
                self.host = host;
                if state.unheard.is_some() {
                    self.take_host(recorder);
                    self.admission.admit(recorder);
                }
            }
            Control::Connected { version, server, heartbeat } => {
                self.admission.heartbeat = Some(heartbeat);
                self.admit(version, server, recorder);
            }
            Control::Subscribe(request) => {
                self.admission.used = true;
                if let Some(receipt) = request.receipt {
                    self.requests.add(receipt, Request::Subscribe(Key::of(&request.id)), recorder);
                }
                self.subscriptions.begin(request, self.vendor, recorder);
            }
            Control::Unsubscribe { id } => self.subscriptions.end(id, Close::by(Peer::Client), recorder),
            Control::Begin(name) => self.transactions.begin(name, recorder),
            Control::Commit { transaction, receipt } => self.commit(transaction, receipt, recorder),
            Control::Abort(name) => {
                let transaction = self.transactions.end(name);
                transaction.report(Action::TxRollback, recorder.moment(), recorder);
                transaction.conclude(&Ending::answered(Outcome::RolledBack, recorder.moment()), recorder);
            }
            Control::Disconnect => {
                self.close(Close::by(Peer::Client), Fields::default().with("by", Peer::Client.name()), state, recorder);
            }
            Control::Error(error) => self.error(error, state, recorder),
        }
    }
}

impl session::Session for Session {
    type Decoded = Decoded;

    fn handle(&mut self, from: Peer, decoded: Decoded, state: &mut ConnectionState, recorder: &mut Recorder<'_>) {
        self.vendor.update(recorder);
        if from == Peer::Client && !matches!(decoded, Decoded::Send(_)) {
            self.quiet_since = Some(recorder.moment());
        }
        self.admission.used |= matches!(decoded, Decoded::Send(_) | Decoded::Message(_));
        match decoded {
            Decoded::Send(sent) => self.send(*sent, state, recorder),
            Decoded::Message(delivered) => self.deliver(*delivered, state, recorder),
            Decoded::Settle(settlement) => self.settle(settlement, recorder),
            Decoded::Receipt(receipt) => self.take_receipt(receipt, recorder),
            Decoded::Control(control) => self.control(*control, state, recorder),
        }
    }

    fn hang_up(&mut self, mut close: Close, fields: Fields, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        self.transactions.end_all(Outcome::RolledBack, recorder);
        close.unacked = self.deliveries.abandon(state, recorder);
        self.admission.end(close, fields, state, recorder);
    }

    fn lose_frames(&mut self, from: Peer, _: &mut Recorder<'_>) {
        self.admission.lose_frames(from);
        self.quiet_since = None;
        match from {
            Peer::Client => {
                self.deliveries.doubt_all();
                self.transactions.doubt_all();
            }
            Peer::Broker => self.requests.doubt_all(),
        }
    }

    fn finish(&mut self, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        self.transactions.end_all(Outcome::Unknown, recorder);
        self.deliveries.abandon(state, recorder);
        self.requests.abandon(state, recorder);
    }

    fn weight(&self) -> usize {
        self.subscriptions.weight() + self.transactions.weight()
    }

    fn shed(&mut self, _: &ConnectionState, recorder: &mut Recorder<'_>) {
        self.subscriptions = Subscriptions::default();
        self.transactions.end_all(Outcome::Unknown, recorder);
    }

    fn was_used(&self) -> bool {
        self.admission.used
    }
}
