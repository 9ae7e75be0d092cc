//! Recognises one connection under two sets of addresses, as `tcpdump -i any` shows it on a host that translates them.
//!
//! Translation keeps sequence numbers. So the first segments of each connection are remembered for a moment, and a
//! connection that repeats or answers one of them gets the addresses of that one. Its copies are then no more than
//! retransmissions.

use twox_hash::XxHash3_64;

use crate::model::{MILLISECOND, Moment, Nanos, Recent, SECOND};
use crate::transport::packet::{Endpoint, Segment};

/// A copy follows within microseconds on one host. This allows for two files whose clocks differ.
const COPYING: Nanos = SECOND;
const REMEMBERED_SEGMENTS: usize = 1 << 13;

/// A source and a destination.
pub(super) type Ends = [Endpoint; 2];

/// What becomes of the segments between two ends.
#[derive(Clone, Copy)]
enum Alias {
    /// They are those of the connection with these ends.
    Of(Ends),
    /// They repeat another connection's bytes with numbers of their own, and are left out.
    Repeat,
}

#[derive(Clone, Copy)]
struct Sighting {
    ends: Ends,
    hops_left: u8,
    packet_id: u16,
    at: Moment,
}

/// The addresses that a connection has at its two hosts, in place of those of its first segment.
#[derive(Clone, Copy)]
pub(super) struct TrueEnds {
    pub(super) ends: Ends,
    /// One of its ends is a sidecar that poses as the server.
    pub(super) is_redirected: bool,
}

pub(super) struct Translations {
    aliases: Recent<Ends, Alias>,
    true_ends: Recent<Ends, TrueEnds>,
    /// Segments are found here by a hash of all that translation keeps.
    segments: Recent<u64, Sighting>,
    /// Segments are found here by an end, and the sequence number that this end has got to.
    positions: Recent<(Endpoint, u32), Sighting>,
}

pub(super) fn reversed([source, destination]: Ends) -> Ends {
    [destination, source]
}

fn port(end: Endpoint) -> u16 {
    end.socket().port()
}

/// Says whether two segments with the same numbers and bytes are one. Load generators replay a connection under many
/// client addresses, so it takes a router between the two, the same client, or the very same packet a moment later.
fn is_copy(first: &Sighting, second: &Sighting) -> bool {
    let has_same_client = |own: usize| {
        first.ends[own] == second.ends[own]
            && port(first.ends[own]) > port(first.ends[1 - own]).max(port(second.ends[1 - own]))
    };
    let is_forwarded = second.at - first.at <= MILLISECOND
        && ((first.packet_id == second.packet_id && first.packet_id != 0)
            || first.ends.map(port) == second.ends.map(port));
    first.ends != second.ends
        && (is_forwarded || first.hops_left != second.hops_left || has_same_client(0) || has_same_client(1))
}

impl Translations {
    pub(super) fn new(connections: usize) -> Translations {
        Translations {
            aliases: Recent::new(2 * connections),
            true_ends: Recent::new(2 * connections),
            segments: Recent::new(REMEMBERED_SEGMENTS),
            positions: Recent::new(REMEMBERED_SEGMENTS),
        }
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.aliases.is_empty()
    }

    /// Gives the segment with the ends of its connection, or `None` if it is to be left out.
    pub(super) fn apply(&mut self, segment: &Segment) -> Option<Segment> {
        match self.aliases.renew(&segment.ends()) {
            None => Some(*segment),
            Some(&Alias::Of([source, destination])) => Some(Segment { source, destination, ..*segment }),
            Some(Alias::Repeat) => None,
        }
    }

    /// A new connection begins between these ends, so what was known of an earlier one no longer holds.
    pub(super) fn forget(&mut self, ends: Ends) {
        for ends in [ends, reversed(ends)] {
            self.aliases.remove(&ends);
            self.true_ends.remove(&ends);
        }
    }

    pub(super) fn true_ends(&self, ends: Ends) -> Option<TrueEnds> {
        self.true_ends.get(&ends).copied()
    }

    pub(super) fn leave_out(&mut self, ends: Ends) {
        self.aliases.insert(ends, Alias::Repeat);
        self.aliases.insert(reversed(ends), Alias::Repeat);
    }

    /// Looks at one of a connection's first segments. Says whether its ends have turned out to be an alias.
    pub(super) fn examine(&mut self, segment: &Segment, data: &[u8], now: Moment) -> bool {
        let own =
            Sighting { ends: segment.ends(), hops_left: segment.hops_left, packet_id: segment.packet_id, at: now };
        let is_recent = |other: &&Sighting| now - other.at <= COPYING;
        let numbers = u64::from(segment.seq) << 32 | u64::from(segment.ack.unwrap_or(0));
        let key = XxHash3_64::oneshot_with_seed(numbers, &data[..data.len().min(256)]);
        if let Some(&first) = self.segments.get(&key).filter(is_recent).filter(|first| is_copy(first, &own)) {
            // A source is true before translation, and a destination after it.
            let [before, after] = if own.hops_left > first.hops_left { [own, first] } else { [first, own] };
            let mut ends = self.true_ends(first.ends).map_or(first.ends, |known| known.ends);
            if before.ends == own.ends {
                ends[0] = before.ends[0];
            } else {
                ends[1] = after.ends[1];
            }
            self.join(own.ends, first.ends, TrueEnds { ends, is_redirected: false });
            return true;
        }
        self.segments.insert(key, own);
        self.find_other_half(segment, data, own)
    }

    /// After a `REDIRECT`, requests go to a port on loopback, and their answers come from the address that was dialled.
    fn find_other_half(&mut self, segment: &Segment, data: &[u8], own: Sighting) -> bool {
        let sent =
            segment.seq.wrapping_add(data.len() as u32).wrapping_add(segment.missing).wrapping_add(segment.syn.into());
        let [source, destination] = own.ends;
        for (place, number) in [(0, Some(segment.seq)), (1, segment.ack)] {
            let Some(&other) = number.and_then(|number| self.positions.get(&(own.ends[place], number))) else {
                continue;
            };
            let theirs = reversed(other.ends);
            let far = 1 - place;
            let has_same_client =
                theirs[place] == own.ends[place] && port(theirs[place]) > port(theirs[far]).min(port(own.ends[far]));
            if own.at - other.at <= COPYING
                && has_same_client
                && theirs[far].is_loopback() != own.ends[far].is_loopback()
            {
                let ends = if theirs[far].is_loopback() { own.ends } else { theirs };
                self.join(own.ends, theirs, TrueEnds { ends, is_redirected: true });
                return true;
            }
        }
        self.positions.insert((source, sent), own);
        if let Some(ack) = segment.ack {
            self.positions.insert((destination, ack), own);
        }
        false
    }

    fn join(&mut self, alias: Ends, connection: Ends, truth: TrueEnds) {
        self.aliases.insert(alias, Alias::Of(connection));
        self.aliases.insert(reversed(alias), Alias::Of(reversed(connection)));
        self.true_ends.insert(connection, truth);
        self.true_ends.insert(reversed(connection), TrueEnds { ends: reversed(truth.ends), ..truth });
    }

    /// Says whether `back` may be a sidecar's own connection for the client of `front`. Both have one direction.
    pub(super) fn may_be_sidecars(&self, front: Ends, back: Ends) -> bool {
        let has_shape = |[client, server]: Ends, [sidecar, target]: Ends| {
            // Before a broker it connects from loopback to the pod's address. Beside a client it has the client's.
            let is_inbound =
                target == server && sidecar.is_loopback() && !target.is_loopback() && !client.is_loopback();
            let is_outbound =
                sidecar != client && sidecar.socket().ip() == client.socket().ip() && !sidecar.is_loopback();
            is_inbound
                || (is_outbound && self.is_redirected([client, server]) && !self.is_redirected([sidecar, target]))
        };
        has_shape(front, back) || has_shape(reversed(front), reversed(back))
    }

    fn is_redirected(&self, ends: Ends) -> bool {
        self.true_ends(ends).is_some_and(|known| known.is_redirected)
            || (ends[1].is_loopback() && !ends[0].is_loopback())
    }
}
