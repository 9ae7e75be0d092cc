//! Link headers and the tags between them and IP. Numbers are those of tcpdump.org's `LINKTYPE_` list.

use super::layer::{Layer, typed};
use super::wireless;

pub(super) const BRIDGED_ETHERNET: u16 = 0x6558;

/// Removes the link header. The error is the link type that cannot be read.
#[inline(always)]
pub(super) fn first_layer(link: u16, data: &[u8]) -> Result<Layer<'_>, u16> {
    match link {
        1 => Ok(match ethernet(data) {
            ip @ Layer::Typed(0x0800 | 0x86dd, _) => ip,
            // Windows' pktmon labels every interface as Ethernet, even a wireless one.
            other => wireless::mislabelled(data).unwrap_or(other),
        }),
        113 => Ok(typed(data, 14, 16)), // Linux cooked
        276 => Ok(typed(data, 0, 20)),  // Linux cooked, version 2
        149 | 258 => pktap(data),
        _ => other_link(link, data),
    }
}

/// Reads macOS's header, which gives its own length and the link type of what follows.
fn pktap(data: &[u8]) -> Result<Layer<'_>, u16> {
    let field = |at: usize| data.get(at..)?.first_chunk().map(|&bytes| u32::from_le_bytes(bytes));
    let rest = field(0).filter(|&length| length >= 12).and_then(|length| data.get(length as usize..));
    match (field(8).and_then(|link| u16::try_from(link).ok()), rest) {
        (Some(1), Some(rest)) => Ok(ethernet(rest)),
        (Some(link), Some(rest)) => other_link(link, rest),
        _ => Ok(Layer::Short),
    }
}

fn other_link(link: u16, data: &[u8]) -> Result<Layer<'_>, u16> {
    Ok(match link {
        // BSD loopback. The address family differs by system and byte order; IP's own version does not.
        0 | 108 => ip_after(4, data),
        // Raw IP; old files hold the systems' own numbers 12 and 14.
        12 | 14 | 101 | 228 | 229 => ip_after(0, data),
        105 => wireless::frame(data).ok_or(link)?,
        127 => wireless::radiotap(data).ok_or(link)?,
        _ => return Err(link),
    })
}

/// Names a link type, for the message that says it cannot be read.
pub(crate) fn link_name(link: u16) -> String {
    let name = match link {
        9 | 50 => "PPP",
        105 | 127 => "802.11 wireless, encrypted or aggregated",
        119 | 163 | 192 => "802.11 wireless",
        117 => "pflog",
        189 | 220 | 249 => "USB",
        197 => "ERF",
        239 => "NFLOG",
        253 => "netlink",
        _ => return format!("link type {link}"),
    };
    format!("link type {link} ({name})")
}

pub(super) fn ethernet(data: &[u8]) -> Layer<'_> {
    typed(data, 12, 14)
}

fn ip_after(length: usize, data: &[u8]) -> Layer<'_> {
    match data.get(length..) {
        Some(ip @ [0x40..=0x4f | 0x60..=0x6f, ..]) => Layer::Ip(ip),
        Some(_) => Layer::Other,
        None => Layer::Short,
    }
}

/// Removes one header.
pub(super) fn peel(ether_type: u16, data: &[u8]) -> Layer<'_> {
    const MPLS: u16 = 0x8847;
    match ether_type {
        0x0800 | 0x86dd => Layer::Ip(data),
        0x8100 | 0x88a8 | 0x9100 => typed(data, 2, 4), // VLAN, QinQ
        0x8926 => typed(data, 4, 6),                   // VN-Tag
        MPLS | 0x8848 => match data {
            [_, _, bottom, _, rest @ ..] if bottom & 1 == 0 => Layer::Typed(MPLS, rest),
            // A control word, as before an Ethernet pseudowire (RFC 4385).
            [_, _, _, _, 0x00..=0x0f, _, _, _, rest @ ..] => ethernet(rest),
            _ => ip_after(4, data),
        },
        0x8864 => ip_after(8, data), // PPPoE session
        BRIDGED_ETHERNET => ethernet(data),
        _ => Layer::Other,
    }
}
