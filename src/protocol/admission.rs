//! The login and the end of a connection, where one request and one answer decide whether the client is let in.

use super::session::{ConnectionState, tls_fields};
use crate::model::{Action, Close, Fields, Name, Peer};
use crate::outcome::Recorder;
use crate::transport::tls;

pub(super) struct Admission {
    /// The `connection.open` record will have these fields. They are `None` once it is written.
    fields: Option<Fields>,
    pub(super) certificate_user: Option<Name>,
    /// The client has asked to be let in, and nothing that the broker has said since is missing.
    is_waiting: bool,
    pub(super) heartbeat: Option<u64>,
    pub(super) used: bool,
}

impl Admission {
    pub(super) fn new(tls: tls::Facts) -> Admission {
        let fields = Some(tls_fields(&tls));
        Admission { fields, certificate_user: tls.user, is_waiting: false, heartbeat: None, used: false }
    }

    pub(super) fn note(&mut self, more: Fields) {
        if let Some(fields) = &mut self.fields {
            fields.merge(more);
        }
    }

    pub(super) fn ask(&mut self, fields: Fields) {
        self.note(fields);
        self.is_waiting = self.fields.is_some();
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.is_waiting
    }

    pub(super) fn admit(&mut self, recorder: &mut Recorder<'_>) {
        self.is_waiting = false;
        if let Some(fields) = self.fields.take() {
            recorder.command(Action::ConnectionOpen, None, fields.with("heartbeat", self.heartbeat));
        }
    }

    pub(super) fn lose_frames(&mut self, from: Peer) {
        self.is_waiting &= from == Peer::Client;
    }

    pub(super) fn end(&self, close: Close, fields: Fields, state: &ConnectionState, recorder: &mut Recorder<'_>) {
        let is_refusal = self.is_waiting && close.by == Peer::Broker;
        state.report_close(Close { heartbeat: self.heartbeat, ..close }, is_refusal, fields, recorder);
    }
}
