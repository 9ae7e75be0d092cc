//! Cuts what the peers wrote into TCP segments, and stores those as a pcap file.

use std::net::SocketAddrV4;

use etherparse::PacketBuilder;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flag {
    Syn,
    Data,
    Fin,
    Reset,
}

#[derive(Clone, Debug)]
pub(crate) struct Write {
    pub(crate) micros: u64,
    pub(crate) connection: usize,
    pub(crate) by_client: bool,
    pub(crate) flag: Flag,
    pub(crate) bytes: Vec<u8>,
    pub(crate) captured: bool,
}

#[derive(Clone)]
pub(crate) struct Packet {
    pub(crate) micros: u64,
    pub(crate) bytes: Vec<u8>,
}

/// `ends` has each connection's client and broker; `size` gives the length of each next segment.
pub(crate) fn segments(writes: &[Write], ends: &[[SocketAddrV4; 2]], mut size: impl FnMut() -> usize) -> Vec<Packet> {
    let mut sent: Vec<[u32; 2]> = (0..ends.len() as u32).map(|n| [n * 7919 + 1000, u32::MAX - 500]).collect();
    let mut packets = Vec::new();
    for write in writes {
        let (own, peer) = if write.by_client { (0, 1) } else { (1, 0) };
        let (from, to) = (ends[write.connection][own], ends[write.connection][peer]);
        let (mut rest, sent) = (&write.bytes[..], &mut sent[write.connection]);
        loop {
            let data = rest.split_off(..size().min(rest.len())).unwrap();
            let ip = PacketBuilder::ethernet2([2; 6], [4; 6]).ipv4(from.ip().octets(), to.ip().octets(), 64);
            let tcp = ip.tcp(from.port(), to.port(), sent[own], 65535);
            let tcp = match write.flag {
                Flag::Syn if write.by_client => tcp.syn(),
                Flag::Syn => tcp.syn().ack(sent[peer]),
                Flag::Fin => tcp.fin().ack(sent[peer]),
                Flag::Reset => tcp.rst(),
                Flag::Data if rest.is_empty() => tcp.psh().ack(sent[peer]),
                Flag::Data => tcp.ack(sent[peer]),
            };
            let mut bytes = Vec::new();
            tcp.write(&mut bytes, data).unwrap();
            packets.extend(write.captured.then_some(Packet { micros: write.micros, bytes }));
            let takes_a_number = matches!(write.flag, Flag::Syn | Flag::Fin);
            sent[own] = sent[own].wrapping_add(data.len() as u32 + u32::from(takes_a_number));
            if rest.is_empty() {
                break;
            }
        }
    }
    packets
}

pub(crate) fn pcap(packets: &[Packet], snap_length: usize) -> Vec<u8> {
    let mut file: Vec<u8> = [0xa1b2_c3d4, 0x0004_0002, 0, 0, 262_144, 1].map(u32::to_le_bytes).concat();
    for Packet { micros, bytes } in packets {
        let kept = &bytes[..bytes.len().min(snap_length)];
        let head = [micros / 1_000_000, micros % 1_000_000, kept.len() as u64, bytes.len() as u64];
        file.extend(head.iter().flat_map(|&number| (number as u32).to_le_bytes()));
        file.extend_from_slice(kept);
    }
    file
}
