//! What the sessions of all protocols have in common. A session follows one connection as the broker does.

use crate::model::{Action, Close, Command, Fields, Moment, Name, Nanos, Peer};
use crate::outcome::Recorder;
use crate::transport::tls;

/// The state of a connection in one protocol.
pub(crate) trait Session {
    type Decoded;

    fn handle(&mut self, from: Peer, decoded: Self::Decoded, state: &mut ConnectionState, recorder: &mut Recorder<'_>);

    /// Writes the record of a connection that TCP has ended. Messages stay open: answers may still be on their way.
    fn hang_up(&mut self, close: Close, fields: Fields, state: &ConnectionState, recorder: &mut Recorder<'_>);

    fn lose_frames(&mut self, from: Peer, recorder: &mut Recorder<'_>);

    /// Notes that the capture has both directions after all.
    fn hear_both(&mut self, _recorder: &mut Recorder<'_>) {}

    /// Handles an alarm that a channel has set, now that it is due.
    fn wake(&mut self, _channel: u16, _recorder: &mut Recorder<'_>) {}

    fn finish(&mut self, state: &ConnectionState, recorder: &mut Recorder<'_>);

    /// Gives about how many bytes its channels, consumers and links take.
    fn weight(&self) -> usize {
        0
    }

    /// Forgets all that has weight, and goes on as if it had joined the connection late.
    fn shed(&mut self, _state: &ConnectionState, _recorder: &mut Recorder<'_>) {}

    /// Says whether the connection got as far as doing something that a user would answer for.
    fn was_used(&self) -> bool;
}

/// What is known of a connection in any protocol, for its session to go by.
#[derive(Debug)]
pub(crate) struct ConnectionState {
    /// The capture has nothing from this peer.
    pub(super) unheard: Option<Peer>,

    pub(super) opened_at: Moment,
    pub(super) client_heard_at: Moment,
    /// The broker has promised to send something at least this often. It is `Nanos::MAX` without such a promise.
    pub(super) broker_heartbeat: Nanos,
    /// The connection's end has been dealt with: it has its record, or was only a health check.
    pub(super) ended: bool,
}

impl ConnectionState {
    /// Writes the record of the connection's end. `fields` say who ended it, and how.
    pub(super) fn report_close(&self, close: Close, is_refusal: bool, fields: Fields, recorder: &mut Recorder<'_>) {
        let open_micros = recorder.micros_since(self.opened_at).filter(|_| !recorder.client.joined_late);
        let fields =
            fields.with("heartbeat", close.heartbeat).with("open_us", open_micros).with("unacked", close.unacked);
        let fields = match &close.fault {
            Some(fault) => fields.with("reason", Name::from(fault.to_string())),
            None => fields,
        };
        let trouble =
            close.error.is_some() || close.fault.is_some() || (close.hang_up.is_some() && close.by == Peer::Broker);
        let action = if is_refusal { Action::ConnectionRefused(close) } else { Action::ConnectionClose(close) };
        recorder.report(Command { trouble, ..Command::new(action, None, recorder.moment(), fields) });
    }
}

/// Returns a program's name, with its version if it gives one.
pub(super) fn product(name: Option<&[u8]>, version: Option<&[u8]>) -> Option<Name> {
    let name = name?;
    Some(version.map_or(name.into(), |version| [name, b" ", version].concat()[..].into()))
}

/// Returns what a `connection.open` record says of TLS.
pub(super) fn tls_fields(facts: &tls::Facts) -> Fields {
    let Some(version) = facts.version else { return Fields::default() };
    Fields::default().with("tls", version).with("server_name", facts.server_name.clone())
}
