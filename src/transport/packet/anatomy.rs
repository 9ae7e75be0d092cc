//! Where the parts of a packet lie, for those who copy or rewrite it.

use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

use etherparse::checksum::Sum16BitWords;
use etherparse::{IpNumber, LaxIpSlice, TcpSlice};
use smallvec::SmallVec;

use super::layer::Layer;
use super::{fragments, link_layer, tunnel};

/// Overlay networks nest two or three deep.
pub(super) const MOST_LAYERS: usize = 16;
const FRAME_CHECK_LEN: usize = 4;

/// The IP packets that lie in each other, the outermost first. There is at least one.
pub(crate) struct Anatomy(SmallVec<[Ip; 2]>);

#[derive(Clone, Debug)]
pub(crate) struct Ip {
    /// This is empty for the payload of fragments that have been joined.
    header: Range<usize>,
    pub(crate) payload: Range<usize>,
    pub(crate) protocol: IpNumber,
    pub(crate) ends: [IpAddr; 2],
    /// The snap length has cut its end off.
    pub(crate) is_cut: bool,
    pub(crate) fragment: Option<Fragment>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Fragment {
    pub(crate) id: u32,
    pub(crate) offset: etherparse::IpFragOffset,
    pub(crate) more: bool,
}

/// What copying and rewriting need of a TCP segment.
#[derive(Clone, Debug)]
pub(crate) struct Tcp {
    pub(crate) ends: [SocketAddr; 2],
    pub(crate) seq: u32,
    pub(crate) syn: bool,
    pub(crate) rst: bool,
    pub(crate) pushed: bool,
    pub(crate) payload: Range<usize>,
}

fn range_of(whole: &[u8], part: &[u8]) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

fn frame_check(frame: &[u8]) -> [u8; FRAME_CHECK_LEN] {
    let mut crc = flate2::Crc::new();
    crc.update(frame);
    crc.sum().to_le_bytes()
}

impl Anatomy {
    pub(crate) fn of_packet(link: u16, data: &[u8], is_cut: bool) -> Option<Anatomy> {
        Anatomy(SmallVec::new()).descend(data, link_layer::first_layer(link, data).ok()?, is_cut)
    }

    /// `data` is the payload of all the fragments of which `fragment` is one.
    pub(crate) fn of_joined(fragment: &Ip, data: &[u8]) -> Option<Anatomy> {
        let whole = Ip { header: 0..0, payload: 0..data.len(), is_cut: false, fragment: None, ..*fragment };
        let anatomy = Anatomy([whole].into_iter().collect());
        match fragment.protocol {
            IpNumber::TCP => Some(anatomy),
            other => anatomy.descend(data, tunnel::inner(other, data), false),
        }
    }

    /// Goes down to TCP or to a fragment.
    fn descend<'a>(mut self, data: &'a [u8], mut layer: Layer<'a>, is_cut: bool) -> Option<Anatomy> {
        for _ in 0..MOST_LAYERS {
            layer = match layer {
                Layer::Other | Layer::Short => return None,
                Layer::Typed(ether_type, rest) => link_layer::peel(ether_type, rest),
                Layer::Ip(bytes) => {
                    let (ip, _) = LaxIpSlice::from_slice(bytes).ok()?;
                    let payload = range_of(data, ip.payload().payload);
                    let protocol = ip.payload().ip_number;
                    let position = fragments::position(&ip).filter(|_| ip.payload().fragmented);
                    self.0.push(Ip {
                        header: range_of(data, bytes).start..payload.start,
                        is_cut: ip.payload().incomplete || (is_cut && payload.end == data.len()),
                        payload,
                        protocol,
                        ends: [ip.source_addr(), ip.destination_addr()],
                        fragment: position.map(|(id, offset, more)| Fragment { id, offset, more }),
                    });
                    if ip.payload().fragmented || protocol == IpNumber::TCP {
                        return Some(self);
                    }
                    tunnel::inner(protocol, ip.payload().payload)
                }
            };
        }
        None
    }

    pub(crate) fn innermost(&self) -> &Ip {
        &self.0[self.0.len() - 1]
    }

    pub(crate) fn tcp(&self, data: &[u8]) -> Option<Tcp> {
        let ip = Some(self.innermost()).filter(|ip| ip.fragment.is_none() && ip.protocol == IpNumber::TCP)?;
        let tcp = TcpSlice::from_slice(&data[ip.payload.clone()]).ok()?;
        let [source, destination] = ip.ends.map(|address| address.to_canonical());
        Some(Tcp {
            ends: [(source, tcp.source_port()).into(), (destination, tcp.destination_port()).into()],
            seq: tcp.sequence_number(),
            syn: tcp.syn(),
            rst: tcp.rst(),
            pushed: (tcp.psh() || tcp.fin()) && !ip.is_cut,
            payload: range_of(data, tcp.payload()),
        })
    }

    /// Lets `change` work on the innermost payload. Then it zeroes any padding, which can hold old memory, and makes
    /// every checksum right. One that cannot be computed becomes 0, as the old one would tell of the old bytes.
    pub(crate) fn rewrite<T>(&self, data: &mut [u8], change: impl FnOnce(&mut [u8]) -> T) -> T {
        let end = self.innermost().payload.end;
        let check_at = data.len().checked_sub(FRAME_CHECK_LEN).filter(|&at| at >= self.0[0].payload.end);
        let check_at = check_at.filter(|&at| frame_check(&data[..at]) == data[at..]);
        let result = change(data);
        data[end..].fill(0);
        for ip in self.0.iter().rev() {
            ip.mend_checksums(data);
        }
        if let Some(at) = check_at {
            let check = frame_check(&data[..at]);
            data[at..].copy_from_slice(&check);
        }
        result
    }
}

/// Replaces the checksum at this place by the one of `bytes` and all that `sum` has. Without a sum it becomes 0.
fn set_checksum(bytes: &mut [u8], place: usize, sum: Option<Sum16BitWords>, is_udp: bool) {
    let Some(old) = bytes.get_mut(place..place + 2) else { return };
    old.fill(0);
    let Some(sum) = sum.map(|sum| sum.add_slice(bytes)) else { return };
    let checksum = if is_udp { sum.to_ones_complement_with_no_zero() } else { sum.ones_complement() };
    bytes[place..place + 2].copy_from_slice(&checksum.to_ne_bytes());
}

impl Ip {
    fn pseudo_header(&self) -> Sum16BitWords {
        let add = |sum: Sum16BitWords, address: &IpAddr| match address {
            IpAddr::V4(address) => sum.add_slice(&address.octets()),
            IpAddr::V6(address) => sum.add_slice(&address.octets()),
        };
        let sum = self.ends.iter().fold(Sum16BitWords::new(), add);
        sum.add_2bytes([0, self.protocol.0]).add_4bytes((self.payload.len() as u32).to_be_bytes())
    }

    fn mend_checksums(&self, data: &mut [u8]) {
        const GRE_HAS_CHECKSUM: u8 = 0x80;
        if self.ends[0].is_ipv4() && !self.header.is_empty() {
            let len = usize::from(data[self.header.start] & 0x0f) * 4;
            set_checksum(&mut data[self.header.start..][..len], 10, Some(Sum16BitWords::new()), false);
        }
        let payload = &mut data[self.payload.clone()];
        let whole = |sum| (!self.is_cut).then_some(sum);
        match (self.protocol, &*payload) {
            _ if self.fragment.is_some() => {}
            (IpNumber::TCP, _) => set_checksum(payload, 16, whole(self.pseudo_header()), false),
            // A tunnel need not have a checksum.
            (IpNumber::UDP, [_, _, _, _, _, _, 0, 0, ..]) => {}
            (IpNumber::UDP, _) => set_checksum(payload, 6, whole(self.pseudo_header()), true),
            (IpNumber::GRE, [flags, ..]) if flags & GRE_HAS_CHECKSUM != 0 => {
                set_checksum(payload, 4, whole(Sum16BitWords::new()), false)
            }
            _ => {}
        }
    }
}
