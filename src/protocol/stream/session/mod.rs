//! A stream connection: its login, its requests and its end.

mod publishers;
mod requests;
mod subscriptions;

use std::collections::BTreeMap;

use self::publishers::Publishers;
use self::subscriptions::Subscriptions;
use super::decoded::{Command, Decoded, Request, Response, Software};
use super::wire::command::{OK, SASL_CHALLENGE, STREAM_EXISTS};
use super::wire::frame;
use crate::model::{self, Action, Close, Fields, Moment, Name, Outcome, Peer};
use crate::outcome::Recorder;
use crate::protocol::admission::Admission;
use crate::protocol::session;
use crate::protocol::session::ConnectionState;
use crate::transport::tls;

const MOST_REQUESTS: usize = 1024;

pub(crate) struct Session {
    admission: Admission,
    publishers: Publishers,
    subscriptions: Subscriptions,
    /// The requests that await their response are kept by correlation id.
    requests: BTreeMap<u32, (Request, Moment)>,
}

impl Session {
    pub(super) fn new(tls: tls::Facts) -> Session {
        Session {
            admission: Admission::new(tls),
            publishers: Publishers::default(),
            subscriptions: Subscriptions::default(),
            requests: BTreeMap::new(),
        }
    }

    fn introduce(&mut self, from: Peer, software: Software, recorder: &mut Recorder<'_>) {
        if from == Peer::Broker {
            recorder.learn(|client| client.cluster = software.cluster);
            self.admission.note(Fields::default().with("broker", software.product));
            return;
        }
        self.admission.note(Fields::default().with("client_library", software.product.clone()));
        recorder.learn(|client| {
            client.name = software.connection_name;
            client.library = software.product;
        });
    }

    /// A client may use a publisher before the broker has answered, so a request counts at once.
    fn ask(&mut self, correlation: u32, request: Request, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        match &request {
            Request::Authenticate { .. } if self.admission.used => {
                recorder.command(Action::UpdateSecret, None, Fields::default())
            }
            Request::Authenticate { mechanism, login } => {
                let by_certificate = self.admission.certificate_user.take().filter(|_| **mechanism == *b"EXTERNAL");
                recorder.learn(|client| client.user = by_certificate.or(login.user.clone()));
                if login.by_token {
                    recorder.learn_listed_user();
                }
                self.admission
                    .ask(Fields::default().with("mechanism", mechanism.clone()).with("token", login.by_token));
            }
            Request::Open { vhost } => {
                recorder.learn(|client| client.vhost = Some(vhost.clone()));
                if state.unheard.is_some() {
                    self.admission.admit(recorder);
                }
            }
            Request::DeclarePublisher { publisher, reference, stream } => {
                self.publishers.declare(*publisher, reference, stream)
            }
            Request::Subscribe(own) => self.subscriptions.begin(own),
            _ => {}
        }
        self.admission.used |= !matches!(request, Request::Authenticate { .. } | Request::Open { .. });
        if self.requests.len() == MOST_REQUESTS || self.requests.contains_key(&correlation) {
            self.give_up(recorder);
        }
        self.requests.insert(correlation, (request, recorder.moment()));
    }

    fn respond(&mut self, response: &Response, state: &mut ConnectionState, recorder: &mut Recorder<'_>) {
        let Response { key, correlation, code, number } = *response;
        match (key, code) {
            (frame::OPEN, OK) => self.admission.admit(recorder),
            (frame::SASL_AUTHENTICATE, OK | SASL_CHALLENGE) => {}
            (frame::OPEN | frame::SASL_AUTHENTICATE, _) if !self.admission.used => {
                let (close, fields) = requests::failure(Peer::Broker, code, None);
                self.close(close, fields, state, recorder);
            }
            // The broker numbers its own requests.
            (frame::CLOSE | frame::CONSUMER_UPDATE, _) => return,
            _ => {}
        }
        let Some((request, asked)) = self.requests.remove(&correlation) else {
            // An id may have been given to another stream unseen.
            match key {
                frame::DECLARE_PUBLISHER => self.publishers.forget(None),
                frame::SUBSCRIBE => self.subscriptions = Subscriptions::default(),
                _ => {}
            }
            return;
        };
        let ended = match (&request, code) {
            (Request::DeletePublisher { publisher }, OK) => self.publishers.delete(*publisher),
            (Request::Unsubscribe { subscription }, OK) => self.subscriptions.end(*subscription),
            (Request::Subscribe(own), OK) => {
                self.subscriptions.confirm(own, recorder.moment());
                None
            }
            (Request::QuerySequence { reference, stream }, OK) => {
                if let Some(highest) = number {
                    self.publishers.learn_highest(reference.clone(), stream.clone(), highest);
                }
                None
            }
            (_, OK) => None,
            (Request::DeclarePublisher { publisher, .. }, _) => self.publishers.delete(*publisher),
            (Request::Subscribe(own), _) => self.subscriptions.end(own.subscription),
            _ => None,
        };
        let Some(mut command) = requests::command(&request, ended, asked) else { return };
        match code {
            OK => {}
            STREAM_EXISTS => command.fields.set("existed", true),
            _ => {
                let (close, fields) = requests::failure(Peer::Broker, code, None);
                let request = Fields::default().with("request", command.action.name_in(recorder.client.protocol));
                command.fields = request.with_all(command.fields).with_all(fields);
                command.action = Action::Refusal(close);
                command.trouble = true;
            }
        }
        recorder.report(command);
        if code == OK {
            requests::imply(&request, asked, recorder);
        }
    }

    /// Writes the requests that have no answer.
    fn give_up(&mut self, recorder: &mut Recorder<'_>) {
        for (request, asked) in std::mem::take(&mut self.requests).into_values() {
            if let Some(mut command) = requests::command(&request, None, asked) {
                command.mark_unanswered();
                recorder.report(command);
            }
        }
    }

    fn lose_stream(&mut self, code: u16, stream: &Name, recorder: &mut Recorder<'_>) {
        self.publishers.forget(Some(stream));
        for id in self.subscriptions.of_stream(stream) {
            let (close, fields) = requests::failure(Peer::Broker, code, None);
            let mut command =
                model::Command::new(Action::Cancel { tag: None, close }, Some(id.into()), recorder.moment(), fields);
            command.set_queue(self.subscriptions.end(id));
            recorder.report(model::Command { trouble: true, ..command });
        }
    }

    fn close(&mut self, close: Close, fields: Fields, state: &mut ConnectionState, recorder: &mut Recorder<'_>) {
        if !std::mem::replace(&mut state.ended, true) {
            self.admission.end(close, fields, state, recorder);
        }
    }

    fn command(&mut self, from: Peer, command: Command, state: &mut ConnectionState, recorder: &mut Recorder<'_>) {
        match command {
            Command::Introduce(software) => self.introduce(from, software, recorder),
            Command::Request(correlation, request) => self.ask(correlation, request, state, recorder),
            Command::Response(response) => self.respond(&response, state, recorder),
            Command::StoreOffset { reference, stream, offset } => {
                let fields = Fields::default().with("reference", reference).with("offset", offset);
                let mut command = model::Command::new(Action::StoreOffset, None, recorder.moment(), fields);
                command.set_queue(Some(stream));
                recorder.report(command);
            }
            Command::Unavailable { code, stream } => self.lose_stream(code, &stream, recorder),
            Command::Tune { frame_max, heartbeat } => {
                self.admission.heartbeat = Some(heartbeat.into());
                self.admission.note(Fields::default().with("frame_max", u64::from(frame_max)));
            }
            Command::Close { code: 0 | OK, .. } => {
                self.close(Close::by(from), Fields::default().with("by", from.name()), state, recorder);
            }
            Command::Close { code, reason } => {
                let (close, fields) = requests::failure(from, code, Some(reason).filter(|reason| !reason.is_empty()));
                self.close(close, fields, state, recorder);
            }
        }
    }
}

impl session::Session for Session {
    type Decoded = Decoded;

    fn handle(&mut self, from: Peer, decoded: Decoded, state: &mut ConnectionState, recorder: &mut Recorder<'_>) {
        match decoded {
            Decoded::Message { mut message, number, begins_entry } => {
                self.admission.used = true;
                recorder.journal.health.incomplete_messages += u64::from(message.is_incomplete());
                if from == Peer::Client {
                    self.publishers.publish(message, number, begins_entry, state, recorder);
                } else {
                    self.subscriptions.label(&mut message, number);
                    recorder.finished(message, Outcome::AutoAcked);
                }
            }
            Decoded::Answers { publisher, answers } => {
                for (publishing_id, code) in answers {
                    self.publishers.answer(publisher, publishing_id, code, recorder);
                }
            }
            Decoded::Command(command) => self.command(from, *command, state, recorder),
            Decoded::Other => {}
        }
    }

    fn hang_up(&mut self, close: Close, fields: Fields, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        self.admission.end(close, fields, state, recorder);
    }

    fn lose_frames(&mut self, from: Peer, _: &mut Recorder<'_>) {
        self.admission.lose_frames(from);
        match from {
            Peer::Client => self.publishers.lose_publishes(),
            Peer::Broker => {
                self.publishers.lose_answers();
                self.subscriptions.lose_deliveries();
            }
        }
    }

    fn finish(&mut self, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        self.publishers.abandon(state, recorder);
        self.give_up(recorder);
    }

    fn weight(&self) -> usize {
        let requests: usize = self.requests.values().map(|(request, _)| request.weight()).sum();
        requests + self.publishers.weight() + self.subscriptions.weight()
    }

    fn shed(&mut self, _: &ConnectionState, recorder: &mut Recorder<'_>) {
        self.give_up(recorder);
        self.publishers.forget(None);
        self.subscriptions = Subscriptions::default();
    }

    fn was_used(&self) -> bool {
        self.admission.used
    }
}
