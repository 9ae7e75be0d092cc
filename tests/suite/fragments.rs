//! Segments that IP has cut into fragments, in both of its versions.

use etherparse::IpFragOffset;
use serde_json::json;

use crate::envelopes::{
    Ends, IPV4, IPV6, LINK_ETHERNET, TCP, TUNNEL_ENDS, UDP, capture, ethernet, ipv4_header, ipv4_packet, ipv6, udp,
    vxlan,
};
use crate::run::{Trace, analyze_pcap};
use crate::talk::Talk;

/// Offsets count in eights, so every fragment but the last must be a multiple of that.
const FRAGMENT_SIZE: usize = 256;

#[derive(Clone, Copy, Debug)]
enum Version {
    Four,
    Six,
}

/// Gives a frame for each fragment, as in RFC 791 and section 4.5 of RFC 8200.
fn cut(version: Version, ends: Ends, protocol: u8, id: u16, payload: &[u8]) -> Vec<Vec<u8>> {
    let fragment = |(place, part): (usize, &[u8])| {
        let offset = place * FRAGMENT_SIZE;
        let (eights, more) = (offset as u16 / 8, offset + part.len() < payload.len());
        match version {
            Version::Four => {
                let mut header = ipv4_header(ends, protocol, part.len());
                header.identification = id;
                header.dont_fragment = false;
                header.more_fragments = more;
                header.fragment_offset = IpFragOffset::try_new(eights).unwrap();
                ethernet(IPV4, &ipv4_packet(header, part))
            }
            Version::Six => {
                let position = (eights << 3 | u16::from(more)).to_be_bytes();
                let payload = [&[protocol, 0][..], &position, &u32::from(id).to_be_bytes(), part].concat();
                ethernet(IPV6, &ipv6(ends, 44, &payload))
            }
        }
    };
    payload.chunks(FRAGMENT_SIZE).enumerate().map(fragment).collect()
}

/// Each body makes one segment of four fragments. No two fragments are alike, so a misplaced one changes a body.
fn bodies() -> [String; 3] {
    [1000, 2000, 3000].map(|first| (first..first + 200).map(|number| number.to_string()).collect())
}

fn three_confirmed_publishes() -> Talk {
    let mut talk = Talk::default();
    let mut shop = talk.login("shop").select_confirms();
    for (number, body) in (1..).zip(bodies()) {
        shop = shop.publish("", "q", &body).confirm(number);
    }
    talk
}

/// `network` gets the number of each publish, from 1, and may change what arrives of its fragments.
fn fragmented(version: Version, mut network: impl FnMut(usize, &mut Vec<Vec<u8>>)) -> Vec<u8> {
    let (mut id, mut publishes) = (0, 0);
    capture(&three_confirmed_publishes(), LINK_ETHERNET, |segment| {
        id += 1;
        let mut fragments = cut(version, segment.ends, TCP, id, &segment.bytes);
        if fragments.len() > 1 {
            publishes += 1;
            network(publishes, &mut fragments);
        }
        fragments
    })
}

#[track_caller]
fn assert_whole(pcap: Vec<u8>) {
    let trace = analyze_pcap(pcap, "--json --strict --payload-bytes all").trace();
    assert_eq!(trace.pick("publish", "body"), json!(bodies()));
}

#[test]
fn fragments_in_order_make_whole_messages() {
    for version in [Version::Four, Version::Six] {
        assert_whole(fragmented(version, |_, fragments| assert_eq!(fragments.len(), 4)));
    }
}

#[test]
fn fragments_may_come_in_any_order_or_twice() {
    for version in [Version::Four, Version::Six] {
        assert_whole(fragmented(version, |_, fragments| fragments.reverse()));
        assert_whole(fragmented(version, |_, fragments| fragments.swap(1, 2)));
        assert_whole(fragmented(version, |_, fragments| fragments.insert(2, fragments[0].clone())));
    }
}

#[test]
fn the_fragments_of_two_packets_are_kept_apart() {
    for version in [Version::Four, Version::Six] {
        let mut held = Vec::new();
        // The end of the first publish arrives amid the fragments of the second.
        assert_whole(fragmented(version, |publish, fragments| match publish {
            1 => held = fragments.split_off(2),
            2 => drop(fragments.splice(3..3, held.drain(..))),
            _ => {}
        }));
    }
}

#[test]
fn a_missing_fragment_is_a_gap_that_costs_only_its_message() {
    let [first, _, third] = bodies();
    for version in [Version::Four, Version::Six] {
        for missing in 0..4 {
            let pcap = fragmented(version, |publish, fragments| {
                if publish == 2 {
                    fragments.remove(missing);
                }
            });
            let output = analyze_pcap(pcap, "--json --strict --payload-bytes all --events message,problem");
            let (trace, case) = (Trace::parse(&output.stdout), format!("{version:?} without fragment {missing}"));
            assert_eq!(trace.pick("publish", "user body"), json!([["shop", first], ["shop", third]]), "{case}");
            assert_eq!(trace.pick("capture.gap", "from cause"), json!([["client", "lost"]]), "{case}");
            assert_eq!(output.status, 3, "{case}");
        }
    }
}

#[test]
fn a_tunnel_whose_own_packets_are_cut_is_read() {
    let mut id = 0;
    assert_whole(capture(&three_confirmed_publishes(), LINK_ETHERNET, |segment| {
        id += 1;
        cut(Version::Four, TUNNEL_ENDS, UDP, id, &udp(4789, &vxlan(&segment.frame())))
    }));
}
