//! Overlay networks and remote mirror ports. The inner addresses are the ones that AMQP's parties use.

use etherparse::IpNumber;

use super::layer::{Layer, typed};
use super::link_layer::ethernet;
use super::wireless;

pub(super) fn inner(protocol: IpNumber, payload: &[u8]) -> Layer<'_> {
    match protocol {
        IpNumber::IPV4 | IpNumber::IPV6 => Layer::Ip(payload),
        IpNumber::GRE => gre(payload),
        IpNumber::UDP => udp(payload),
        _ => Layer::Other,
    }
}

fn udp(datagram: &[u8]) -> Layer<'_> {
    let [_, _, high, low, _, _, _, _, payload @ ..] = datagram else { return Layer::Short };
    match (u16::from_be_bytes([*high, *low]), payload) {
        // VXLAN (RFC 7348), also on the port that Linux and Flannel use.
        (4789 | 8472, _) => ethernet_after(8, payload),
        // Geneve (RFC 8926) counts its options in words.
        (6081, [first, ..]) => typed(payload, 2, 8 + usize::from(first & 0x3f) * 4),
        // TZSP, version 1, with a packet that was received or is to be sent.
        (37008, [1, 0 | 1, 0, protocol, tags @ ..]) => tzsp(*protocol, tags),
        _ => Layer::Other,
    }
}

/// Skips the tags that MikroTik's sniffer and others put before the frame.
fn tzsp(protocol: u8, mut tags: &[u8]) -> Layer<'_> {
    const PADDING: u8 = 0;
    const END: u8 = 1;
    loop {
        tags = match (tags, protocol) {
            ([PADDING, rest @ ..], _) => rest,
            ([END, frame @ ..], 1) => return ethernet(frame),
            ([END, frame @ ..], 18) => return wireless::frame(frame).unwrap_or(Layer::Short),
            ([tag, length, rest @ ..], _) if *tag != END && rest.len() >= usize::from(*length) => {
                &rest[usize::from(*length)..]
            }
            _ => return Layer::Short,
        };
    }
}

/// Reads GRE as in RFC 2784 and 2890, and ERSPAN as in draft-foschiano-erspan.
fn gre(packet: &[u8]) -> Layer<'_> {
    const CHECKSUM: u8 = 0x80;
    const KEY: u8 = 0x20;
    const SEQUENCE: u8 = 0x10;
    let [flags, ..] = *packet else { return Layer::Short };
    let length = 4 + 4 * (flags & (CHECKSUM | KEY | SEQUENCE)).count_ones() as usize;
    match typed(packet, 2, length) {
        // Types I and II share a number; only type II has a sequence number, and a header.
        Layer::Typed(0x88be, rest) => ethernet_after(if flags & SEQUENCE == 0 { 0 } else { 8 }, rest),
        // In type III the last bit announces a further subheader.
        Layer::Typed(0x22eb, rest) => {
            ethernet_after(if rest.get(11).is_some_and(|last| last & 1 == 1) { 20 } else { 12 }, rest)
        }
        other => other,
    }
}

fn ethernet_after(length: usize, data: &[u8]) -> Layer<'_> {
    data.get(length..).map_or(Layer::Short, ethernet)
}
