//! From a captured packet to the TCP segment inside it, through any link header, tunnel or
//! fragmentation. Checksums are not checked: offloading leaves them wrong in most captures.

pub(crate) mod anatomy;
mod fragments;
mod layer;
mod link_layer;
mod tunnel;
mod wireless;

use std::hash::{Hash, Hasher};
use std::net::{Ipv6Addr, SocketAddr};

use etherparse::{IpNumber, LaxIpSlice, TcpSlice};

use self::anatomy::MOST_LAYERS;
use self::fragments::Fragments;
use self::layer::Layer;
pub(crate) use self::link_layer::link_name;
use crate::model::{Health, Limit, Moment};

/// An address and port, in a form that is quick to compare and hash.
#[derive(Clone, Copy, Debug, Eq)]
pub(crate) struct Endpoint {
    /// An IPv4 address is kept in its IPv6-mapped form.
    address: u128,
    port: u16,
}

impl Endpoint {
    pub(crate) fn socket(self) -> SocketAddr {
        SocketAddr::new(Ipv6Addr::from_bits(self.address).to_canonical(), self.port)
    }

    pub(crate) fn is_loopback(self) -> bool {
        self.socket().ip().is_loopback()
    }
}

impl PartialEq for Endpoint {
    /// Compares without a branch, as the direction of the next packet cannot be foreseen.
    fn eq(&self, other: &Endpoint) -> bool {
        (self.address ^ other.address) | u128::from(self.port ^ other.port) == 0
    }
}

impl Hash for Endpoint {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u128(self.address ^ u128::from(self.port) << 48);
    }
}

/// What TCP says about a segment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment {
    pub(crate) source: Endpoint,
    pub(crate) destination: Endpoint,
    pub(crate) seq: u32,
    pub(crate) ack: Option<u32>,
    pub(crate) syn: bool,
    pub(crate) fin: bool,
    pub(crate) rst: bool,
    pub(crate) pushed: bool,
    pub(crate) window_closed: bool,
    /// This is the packet's time to live, which each router lowers.
    pub(crate) hops_left: u8,
    /// This is the identification of an IPv4 packet, or 0.
    pub(crate) packet_id: u16,
    /// The snap length cut off this many bytes of the payload.
    pub(crate) missing: u32,
}

impl Segment {
    pub(crate) fn ends(&self) -> [Endpoint; 2] {
        [self.source, self.destination]
    }
}

#[derive(Default)]
pub(crate) struct Unwrapper {
    fragments: Fragments,
    health: Health,
}

/// The payload of an IP packet.
struct Datagram<'a> {
    source: u128,
    destination: u128,
    hops_left: u8,
    packet_id: u16,
    protocol: IpNumber,
    payload: &'a [u8],
    missing: usize,
}

/// What stays the same while one packet is unwrapped.
struct Walk<'a, F> {
    now: Moment,
    cut: usize,
    layers_left: usize,
    found: &'a mut F,
}

impl Unwrapper {
    /// Calls `found` with the packet's TCP segment and payload, if it holds or completes one.
    pub(crate) fn unwrap<F>(&mut self, link: u16, data: &[u8], wire_len: u32, now: Moment, found: &mut F)
    where
        F: FnMut(&Segment, &[u8]),
    {
        let cut = (wire_len as usize).saturating_sub(data.len());
        self.health.packets += 1;
        self.health.cut_packets += u64::from(cut > 0);
        let layer = match link_layer::first_layer(link, data) {
            Ok(layer) => layer,
            Err(unknown) => {
                *self.health.unknown_links.entry(unknown).or_default() += 1;
                return;
            }
        };
        let mut walk = Walk { now, cut, layers_left: MOST_LAYERS, found };
        if self.descend(layer, &mut walk).is_none() && cut == 0 {
            self.health.unreadable_packets += 1;
        }
    }

    pub(crate) fn health(&self) -> &Health {
        &self.health
    }

    pub(crate) fn finish(mut self) -> Health {
        self.health.reached(Limit::Fragments, self.fragments.evicted);
        self.health
    }

    /// Removes headers until it reaches IP. Gives `None` if one makes no sense.
    fn descend<F: FnMut(&Segment, &[u8])>(&mut self, mut layer: Layer<'_>, walk: &mut Walk<'_, F>) -> Option<()> {
        loop {
            walk.layers_left = walk.layers_left.checked_sub(1)?;
            layer = match layer {
                Layer::Other => return Some(()),
                Layer::Short => return None,
                Layer::Typed(ether_type, data) => link_layer::peel(ether_type, data),
                Layer::Ip(data) => return self.ip(data, walk),
            };
        }
    }

    #[inline(always)]
    fn ip<F: FnMut(&Segment, &[u8])>(&mut self, data: &[u8], walk: &mut Walk<'_, F>) -> Option<()> {
        let (ip, _) = LaxIpSlice::from_slice(data).ok()?;
        let declared = match &ip {
            LaxIpSlice::Ipv4(ip) => usize::from(ip.header().total_len()),
            LaxIpSlice::Ipv6(ip) if ip.header().payload_length() == 0 => 0,
            LaxIpSlice::Ipv6(ip) => usize::from(ip.header().payload_length()) + 40,
        };
        let [source, destination] = match &ip {
            LaxIpSlice::Ipv4(ip) => {
                [ip.header().source_addr(), ip.header().destination_addr()].map(|own| own.to_ipv6_mapped().to_bits())
            }
            LaxIpSlice::Ipv6(ip) => [ip.header().source(), ip.header().destination()].map(u128::from_be_bytes),
        };
        let datagram = Datagram {
            source,
            destination,
            hops_left: match &ip {
                LaxIpSlice::Ipv4(ip) => ip.header().ttl(),
                LaxIpSlice::Ipv6(ip) => ip.header().hop_limit(),
            },
            packet_id: ip.ipv4().map_or(0, |ip| ip.header().identification()),
            protocol: ip.payload().ip_number,
            payload: ip.payload().payload,
            // Segmentation offload leaves the length at 0.
            missing: if declared == 0 { walk.cut } else { declared.saturating_sub(data.len()) },
        };
        if !ip.payload().fragmented {
            return self.transport(&datagram, walk);
        }
        match self.fragments.add(&ip, walk.now) {
            Some(whole) => self.transport(&Datagram { payload: &whole, missing: 0, ..datagram }, walk),
            None => Some(()),
        }
    }

    #[inline(always)]
    fn transport<F: FnMut(&Segment, &[u8])>(&mut self, datagram: &Datagram<'_>, walk: &mut Walk<'_, F>) -> Option<()> {
        if datagram.protocol != IpNumber::TCP {
            return self.descend(tunnel::inner(datagram.protocol, datagram.payload), walk);
        }
        let tcp = TcpSlice::from_slice(datagram.payload).ok()?;
        let segment = Segment {
            source: Endpoint { address: datagram.source, port: tcp.source_port() },
            destination: Endpoint { address: datagram.destination, port: tcp.destination_port() },
            seq: tcp.sequence_number(),
            ack: tcp.ack().then(|| tcp.acknowledgment_number()),
            syn: tcp.syn(),
            fin: tcp.fin(),
            rst: tcp.rst(),
            pushed: tcp.psh() || tcp.fin(),
            window_closed: tcp.window_size() == 0 && !tcp.rst(),
            hops_left: datagram.hops_left,
            packet_id: datagram.packet_id,
            missing: datagram.missing as u32,
        };
        (walk.found)(&segment, tcp.payload());
        Some(())
    }
}
