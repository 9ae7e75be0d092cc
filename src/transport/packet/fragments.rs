//! IP fragments. A packet that never becomes whole shows up later as a gap in its TCP stream.

use std::collections::VecDeque;
use std::net::IpAddr;

use etherparse::defrag::IpDefragBuf;
use etherparse::{IpFragOffset, Ipv6ExtensionSlice, LaxIpSlice};

use crate::model::{Moment, Nanos, SECOND};

/// Fragments follow each other at once. A short life keeps leftovers away from a reused 16-bit id.
const LIFETIME: Nanos = 2 * SECOND;
/// This many packets may be unfinished at once, at up to 64 KiB each.
const MOST_PACKETS: usize = 128;

#[derive(Default)]
pub(super) struct Fragments {
    unfinished: VecDeque<Unfinished>,
    pub(super) evicted: u64,
}

struct Unfinished {
    key: (u32, IpAddr, IpAddr, u8),
    since: Moment,
    buffer: IpDefragBuf,
}

impl Fragments {
    /// Adds a fragment, and gives the whole payload if that completes it.
    pub(super) fn add(&mut self, ip: &LaxIpSlice<'_>, now: Moment) -> Option<Vec<u8>> {
        let (id, offset, more) = position(ip).filter(|_| !ip.payload().incomplete)?;
        let protocol = ip.payload().ip_number;
        let key = (id, ip.source_addr(), ip.destination_addr(), protocol.0);
        while self.unfinished.front().is_some_and(|oldest| now - oldest.since > LIFETIME) {
            self.unfinished.pop_front();
        }
        let index = self.unfinished.iter().rposition(|packet| packet.key == key).unwrap_or_else(|| {
            if self.unfinished.len() == MOST_PACKETS {
                self.unfinished.pop_front();
                self.evicted += 1;
            }
            let buffer = IpDefragBuf::new(protocol, Vec::new(), Vec::new());
            self.unfinished.push_back(Unfinished { key, since: now, buffer });
            self.unfinished.len() - 1
        });
        debug_assert!(self.unfinished.len() <= MOST_PACKETS);
        let buffer = &mut self.unfinished[index].buffer;
        buffer.add(offset, more, ip.payload().payload).ok()?;
        if !buffer.is_complete() {
            return None;
        }
        self.unfinished.remove(index).map(|whole| whole.buffer.take_bufs().0)
    }
}

/// Gives a fragment's id and offset, and whether more fragments follow.
pub(super) fn position(ip: &LaxIpSlice<'_>) -> Option<(u32, IpFragOffset, bool)> {
    match ip {
        LaxIpSlice::Ipv4(ip) => {
            let header = ip.header();
            Some((header.identification().into(), header.fragments_offset(), header.more_fragments()))
        }
        LaxIpSlice::Ipv6(ip) => ip.extensions().clone().into_iter().find_map(|extension| match extension {
            Ipv6ExtensionSlice::Fragment(header) => {
                Some((header.identification(), header.fragment_offset(), header.more_fragments()))
            }
            _ => None,
        }),
    }
}
