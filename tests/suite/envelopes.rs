//! Encodes the headers that a network puts around a packet. Each function follows its specification, not our parser.
//!
//! TCP and UDP checksums are not kept right, just as offloading leaves them in real captures.

use std::net::{Ipv4Addr, Ipv6Addr};

use etherparse::{IpNumber, Ipv4Header};

use crate::talk::Talk;
use crate::talk::packets::{self, Packet};

pub(crate) const LINK_ETHERNET: u32 = 1;

pub(crate) const IPV4: u16 = 0x0800;
pub(crate) const IPV6: u16 = 0x86dd;
pub(crate) const BRIDGED_ETHERNET: u16 = 0x6558;

pub(crate) const TCP: u8 = 6;
pub(crate) const UDP: u8 = 17;
const GRE: u8 = 47;

/// A source and a destination.
pub(crate) type Ends = [Ipv4Addr; 2];

pub(crate) const TUNNEL_ENDS: Ends = [Ipv4Addr::new(192, 0, 2, 1), Ipv4Addr::new(192, 0, 2, 2)];

/// A TCP segment, and the addresses that it travels between.
pub(crate) struct Segment {
    pub(crate) ends: Ends,
    pub(crate) bytes: Vec<u8>,
}

impl Segment {
    pub(crate) fn ipv4(&self) -> Vec<u8> {
        ipv4(self.ends, TCP, &self.bytes)
    }

    pub(crate) fn ipv6(&self) -> Vec<u8> {
        ipv6(self.ends, TCP, &self.bytes)
    }

    pub(crate) fn frame(&self) -> Vec<u8> {
        ethernet(IPV4, &self.ipv4())
    }
}

/// Writes a capture of this link type, in which `wrap` makes any number of packets from each segment.
pub(crate) fn capture(talk: &Talk, link: u32, mut wrap: impl FnMut(&Segment) -> Vec<Vec<u8>>) -> Vec<u8> {
    let mut wrapped = Vec::new();
    for Packet { micros, bytes } in talk.packets(|| 1448) {
        let (header, tcp) = Ipv4Header::from_slice(&bytes[14..]).unwrap();
        let segment = Segment { ends: [header.source.into(), header.destination.into()], bytes: tcp.into() };
        wrapped.extend(wrap(&segment).into_iter().map(|bytes| Packet { micros, bytes }));
    }
    let mut file = packets::pcap(&wrapped, usize::MAX);
    file[20..24].copy_from_slice(&link.to_le_bytes());
    file
}

pub(crate) fn ethernet(ether_type: u16, payload: &[u8]) -> Vec<u8> {
    [&[2; 6][..], &[4; 6], &ether_type.to_be_bytes(), payload].concat()
}

/// This is the part of an IEEE 802.1Q tag that follows its own EtherType.
pub(crate) fn vlan(id: u16, ether_type: u16, payload: &[u8]) -> Vec<u8> {
    [&id.to_be_bytes(), &ether_type.to_be_bytes(), payload].concat()
}

/// RFC 3032 marks the last label of a stack.
pub(crate) fn mpls(labels: &[u32], payload: &[u8]) -> Vec<u8> {
    let entry = |(place, label): (usize, &u32)| label << 12 | u32::from(place + 1 == labels.len()) << 8 | 64;
    labels.iter().enumerate().map(entry).flat_map(u32::to_be_bytes).chain(payload.iter().copied()).collect()
}

/// RFC 2516 counts PPP's protocol number in the length.
pub(crate) fn pppoe(protocol: u16, payload: &[u8]) -> Vec<u8> {
    [&[0x11, 0, 0, 7][..], &(payload.len() as u16 + 2).to_be_bytes(), &protocol.to_be_bytes(), payload].concat()
}

pub(crate) fn ipv4_header([from, to]: Ends, protocol: u8, length: usize) -> Ipv4Header {
    Ipv4Header::new(length as u16, 64, IpNumber(protocol), from.octets(), to.octets()).unwrap()
}

pub(crate) fn ipv4_packet(mut header: Ipv4Header, payload: &[u8]) -> Vec<u8> {
    header.header_checksum = header.calc_header_checksum();
    [&header.to_bytes(), payload].concat()
}

pub(crate) fn ipv4(ends: Ends, protocol: u8, payload: &[u8]) -> Vec<u8> {
    ipv4_packet(ipv4_header(ends, protocol, payload.len()), payload)
}

/// The addresses move into the prefix for documentation, so that 10.0.1.1 becomes 2001:db8::a00:101.
pub(crate) fn ipv6(ends: Ends, next_header: u8, payload: &[u8]) -> Vec<u8> {
    let [from, to] = ends.map(|own| Ipv6Addr::from_bits(0x2001_0db8 << 96 | u128::from(own.to_bits())).octets());
    [&[0x60, 0, 0, 0][..], &(payload.len() as u16).to_be_bytes(), &[next_header, 64], &from, &to, payload].concat()
}

/// Gives a whole frame between the ends of a tunnel.
pub(crate) fn tunnel(protocol: u8, payload: &[u8]) -> Vec<u8> {
    ethernet(IPV4, &ipv4(TUNNEL_ENDS, protocol, payload))
}

pub(crate) fn udp(port: u16, payload: &[u8]) -> Vec<u8> {
    [&[49_152, port, payload.len() as u16 + 8, 0].map(u16::to_be_bytes).concat(), payload].concat()
}

pub(crate) fn udp_tunnel(port: u16, payload: &[u8]) -> Vec<u8> {
    tunnel(UDP, &udp(port, payload))
}

/// In RFC 2784 and 2890, `flags` announce the optional `fields`.
pub(crate) fn gre_tunnel(flags: u8, fields: &[u8], ether_type: u16, payload: &[u8]) -> Vec<u8> {
    tunnel(GRE, &[&[flags, 0], &ether_type.to_be_bytes(), fields, payload].concat())
}

/// This is RFC 7348's header, for the network 42.
pub(crate) fn vxlan(frame: &[u8]) -> Vec<u8> {
    [&[0x08, 0, 0, 0, 0, 0, 42, 0], frame].concat()
}

/// This is RFC 8926's header, for the network 42.
pub(crate) fn geneve(options: &[u8], ether_type: u16, payload: &[u8]) -> Vec<u8> {
    [&[options.len() as u8 / 4, 0][..], &ether_type.to_be_bytes(), &[0, 0, 42, 0], options, payload].concat()
}
