//! What the sessions of all protocols have in common. A session follows one connection as the broker does.

use crate::model::{Action, Close, Command, Fields, Moment, Name, Peer};
use crate::outcome::Recorder;
use crate::transport::tls;

/// The state of a connection in one protocol.
pub(crate) trait Session {
    type Decoded;

    fn handle(&mut self, from: Peer, decoded: Self::Decoded, transport: &mut Transport, recorder: &mut Recorder<'_>);

    /// Writes the record of a connection that TCP has ended. Messages stay open: answers may still be on their way.
    fn hang_up(&mut self, close: Close, fields: Fields, transport: &Transport, recorder: &mut Recorder<'_>);

    fn lose_frames(&mut self, from: Peer, recorder: &mut Recorder<'_>);

    /// The capture has both directions after all.
    fn hear_both(&mut self, _pen: &mut Recorder<'_>) {}

    /// An alarm that a channel has set is due.
    fn wake(&mut self, _channel: u16, _pen: &mut Recorder<'_>) {}

    fn finish(&mut self, transport: &Transport, recorder: &mut Recorder<'_>);

    /// Whether it got as far as doing something that a user would answer for.
    fn was_used(&self) -> bool;
}

/// What is known of the transport, for the protocol's state to go by.
#[derive(Debug)]
pub(crate) struct Transport {
    /// The direction that the capture lacks.
    pub(super) unheard: Option<Peer>,
    /// The client has at some time stopped reading.
    pub(super) client_stalled: bool,
    pub(super) opened_at: Moment,
    pub(super) client_heard_at: Moment,
    /// A `connection.close` or `connection.refused` record has been written.
    pub(super) ended: bool,
}

impl Transport {
    /// Writes the record of the connection's end. `fields` say who ended it, and how.
    pub(super) fn report_close(&self, close: Close, is_refusal: bool, fields: Fields, recorder: &mut Recorder<'_>) {
        let open_micros = (!recorder.client.joined_late).then(|| recorder.micros_since(self.opened_at));
        let fields =
            fields.with("heartbeat", close.heartbeat).with("open_us", open_micros).with("unacked", close.unacked);
        let trouble = close.error.is_some() || (close.hang_up.is_some() && close.by == Peer::Broker);
        let action = if is_refusal { Action::ConnectionRefused(close) } else { Action::ConnectionClose(close) };
        recorder.report(Command { trouble, ..Command::new(action, None, recorder.moment(), fields) });
    }
}

/// A program's name, with its version if it gives one.
pub(super) fn product(name: Option<&[u8]>, version: Option<&[u8]>) -> Option<Name> {
    let name = name?;
    Some(version.map_or(name.into(), |version| [name, b" ", version].concat()[..].into()))
}

/// What a `connection.open` record says of TLS.
pub(super) fn tls_fields(facts: &tls::Facts) -> Fields {
    let fields = facts
        .version
        .map(|version| Fields::default().with("tls", version).with("server_name", facts.server_name.clone()));
    fields.unwrap_or_default()
}
