//! Finds the TCP connection of each segment, and its place in the stream. The same packets give the same answers.

use std::net::SocketAddr;

use super::choice::Choice;
use crate::model::{Client, HashMap, HashSet};
use crate::transport::packet::anatomy::Tcp;
use crate::transport::spool::Offset;

/// The two ends of a connection, the lower first.
pub(super) type Ends = [SocketAddr; 2];

pub(super) fn sorted([first, second]: Ends) -> Ends {
    [first.min(second), first.max(second)]
}

/// Gives the ends of a client's connection, and those of the one that a proxy has made for it.
pub(super) fn legs(client: &Client) -> impl Iterator<Item = Ends> {
    let back = client.proxy.filter(|&proxy| proxy != client.packet_ends[0]).map(|proxy| [proxy, client.server]);
    [client.packet_ends].into_iter().chain(back).map(sorted)
}

#[derive(Clone, Copy)]
pub(super) struct Position {
    /// Connections are numbered from 0, as far as they may be wanted.
    pub(super) flow: usize,
    /// The sender is at this place in the ends.
    pub(super) side: usize,
    pub(super) offset: Offset,
}

#[derive(Clone, Copy, Default)]
struct Direction {
    first_seq: Option<u32>,
    /// The latest segment had this sequence number and offset.
    latest: Option<(u32, Offset)>,
}

pub(super) struct Flows {
    wanted: HashSet<Ends>,
    /// Translation keeps the client's end on its side, whatever it makes of the server's.
    wanted_clients: HashSet<SocketAddr>,
    current: HashMap<Ends, (usize, [Direction; 2])>,
    count: usize,
}

impl Flows {
    pub(super) fn new(choice: &Choice) -> Flows {
        let clients = || choice.connections.values().map(|chosen| &chosen.client);
        let translated = clients().filter(|_| choice.has_translations);
        Flows {
            wanted: clients().flat_map(|client| legs(client)).collect(),
            wanted_clients: translated.map(|client| client.packet_ends[0]).collect(),
            current: HashMap::default(),
            count: 0,
        }
    }

    /// Gives `None` if no wanted connection has these ends.
    pub(super) fn locate(&mut self, tcp: &Tcp) -> Option<Position> {
        let ends = sorted(tcp.ends);
        if !self.wanted.contains(&ends) && !ends.iter().any(|end| self.wanted_clients.contains(end)) {
            return None;
        }
        let side = usize::from(ends != tcp.ends);
        let seq = tcp.seq.wrapping_add(tcp.syn.into());
        let is_new = self
            .current
            .get(&ends)
            .is_none_or(|(_, directions)| tcp.syn && directions[side].first_seq.is_some_and(|first| first != seq));
        if is_new {
            self.current.insert(ends, (self.count, Default::default()));
            self.count += 1;
        }
        let (flow, directions) = self.current.get_mut(&ends)?;
        let direction = &mut directions[side];
        let offset = direction.latest.map_or(0, |(own, offset)| offset + i64::from(seq.wrapping_sub(own) as i32));
        // A reset can have any number.
        if !tcp.rst {
            direction.first_seq.get_or_insert(seq);
            direction.latest = Some((seq, offset));
        }
        Some(Position { flow: *flow, side, offset })
    }
}
