//! WebSocket as a wrapping, under MQTT, STOMP or AMQP 1.0. The first payload tells which, so any subprotocol will do.

mod direction;
mod frame;
mod inflate;
mod upgrade;

use self::direction::Direction;
pub(super) use self::upgrade::{Upgrade, request};
use super::tcp::{Cause, Chunk, Side};
use crate::model::{Name, Peer};

/// What is known of a connection's WebSocket.
#[derive(Clone, Debug)]
pub(crate) struct Facts {
    pub(crate) client: Side,
    /// HTTP's basic authentication has named this user.
    pub(crate) user: Option<Name>,
}

pub(super) struct WebSocket {
    client: Side,
    /// These are indexed by the [`Peer`] that sends.
    directions: [Direction; 2],
    /// The server's response waits here until it is whole.
    response: Option<Vec<u8>>,
    is_refused: bool,
}

/// Finds the client's side of a connection whose upgrade was not captured, if these bytes of one side show a WebSocket.
/// On RabbitMQ's ports for it, which give the `likely` client, all but HTTP does.
pub(super) fn find_client(side: Side, bytes: &[u8], likely: Option<Side>) -> Option<Side> {
    const HTTP: [&str; 5] = ["GET ", "PUT /", "POST /", "DELETE /", "HTTP/1."];
    if likely.is_some() {
        return likely.filter(|_| !HTTP.iter().any(|start| bytes.starts_with(start.as_bytes())));
    }
    let is_sender = |from| frame::are_whole_messages(from, bytes);
    if is_sender(Peer::Client) { Some(side) } else { is_sender(Peer::Broker).then_some(side.other()) }
}

impl WebSocket {
    /// Unless it `has_upgraded` just now, frames have to be searched for.
    pub(super) fn new(client: Side, has_upgraded: bool) -> WebSocket {
        let directions = [Peer::Client, Peer::Broker].map(|from| Direction::new(from, has_upgraded));
        WebSocket { client, directions, response: has_upgraded.then(Vec::new), is_refused: false }
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        self.response.as_ref().map_or(0, Vec::len)
            + self.directions.iter().map(Direction::buffered_bytes).sum::<usize>()
    }

    /// Gives the client's side, and why its payload may not be readable.
    pub(super) fn obstacle(&self) -> Option<(Side, &'static str)> {
        let lacks_history = self.directions.iter().any(|direction| direction.lacks_history);
        let why = lacks_history.then_some("WebSocket compression whose start was not captured");
        why.or(self.is_refused.then_some("a WebSocket upgrade that the server refused")).map(|why| (self.client, why))
    }

    /// `is_exact` says that a gap's length is that of the missing cleartext.
    pub(super) fn feed(&mut self, side: Side, chunk: Chunk<'_>, is_exact: bool, out: &mut dyn FnMut(Chunk<'_>)) {
        let from = if side == self.client { Peer::Client } else { Peer::Broker };
        let direction = &mut self.directions[from as usize];
        match (chunk, self.response.take_if(|_| from == Peer::Broker)) {
            _ if self.is_refused => {}
            (Chunk::Gap(gap), _) => direction.gap(gap, is_exact, out),
            (Chunk::Bytes { data, pushed }, None) => direction.feed(data, pushed, out),
            (Chunk::Bytes { data, pushed }, Some(mut response)) => {
                response.extend_from_slice(data);
                match upgrade::response(&response) {
                    Upgrade::Unfinished => self.response = Some(response),
                    Upgrade::Head(len, _) => direction.feed(&response[len..], pushed, out),
                    Upgrade::None => self.is_refused = true,
                }
            }
        }
    }

    pub(super) fn cut_short(&mut self, cause: Cause, out: &mut dyn FnMut(Side, Chunk<'_>)) {
        for (direction, side) in self.directions.iter_mut().zip([self.client, self.client.other()]) {
            direction.cut_short(cause, &mut |chunk| out(side, chunk));
        }
    }
}
