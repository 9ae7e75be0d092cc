//! One conversation, behind each link header and inside each tunnel that the manual lists.

use serde_json::json;

use crate::envelopes::{
    BRIDGED_ETHERNET, IPV4, IPV6, LINK_ETHERNET, Segment, TCP, TUNNEL_ENDS, capture, ethernet, geneve, gre_tunnel,
    ipv6, mpls, pppoe, tunnel, udp_tunnel, vlan, vxlan,
};
use crate::run::analyze_pcap;
use crate::talk::Talk;

/// These are the consumer, the publisher and the broker.
type Parties = [&'static str; 3];

const OVER_IPV4: Parties = ["10.0.1.1", "10.0.1.2", "10.0.0.1"];
const OVER_IPV6: Parties = ["2001:db8::a00:101", "2001:db8::a00:102", "2001:db8::a00:1"];

/// Checks that a message of several segments is traced whole, under the addresses of its parties and not a tunnel's.
#[track_caller]
fn assert_traced(link: u32, [consumer, publisher, broker]: Parties, wrap: impl Fn(&Segment) -> Vec<u8>) {
    let (mut talk, body) = (Talk::default(), "order ".repeat(500));
    let billing = talk.login("billing").consume("q").id;
    talk.login("shop").publish("", "q", &body);
    talk.on(billing).deliver("q", "", "q", &body).ack(1);
    let pcap = capture(&talk, link, |segment| vec![wrap(segment)]);
    let trace = analyze_pcap(pcap, "--json --strict --payload-bytes all").trace();
    assert_eq!(
        trace.pick("deliver", "user client_ip server_ip outcome publish/user publish/client_ip body"),
        json!([["billing", consumer, broker, "acked", "shop", publisher, body]])
    );
}

#[test]
fn vlan_tags_are_skipped_however_they_are_stacked() {
    assert_traced(LINK_ETHERNET, OVER_IPV4, |segment| ethernet(0x8100, &vlan(7, IPV4, &segment.ipv4())));
    // Switches from before IEEE 802.1ad give the outer tag one of the other two numbers.
    for outer in [0x88a8, 0x8100, 0x9100] {
        assert_traced(LINK_ETHERNET, OVER_IPV6, |segment| {
            ethernet(outer, &vlan(100, 0x8100, &vlan(7, IPV6, &segment.ipv6())))
        });
    }
}

#[test]
fn an_mpls_stack_may_hold_ip_or_a_pseudowire() {
    assert_traced(LINK_ETHERNET, OVER_IPV4, |segment| ethernet(0x8847, &mpls(&[1001], &segment.ipv4())));
    assert_traced(LINK_ETHERNET, OVER_IPV6, |segment| ethernet(0x8847, &mpls(&[1001, 17, 18], &segment.ipv6())));
    let control_word = vec![0; 4];
    assert_traced(LINK_ETHERNET, OVER_IPV4, |segment| {
        ethernet(0x8847, &mpls(&[1001, 17], &[control_word.clone(), segment.frame()].concat()))
    });
}

#[test]
fn a_pppoe_session_holds_either_version_of_ip() {
    assert_traced(LINK_ETHERNET, OVER_IPV4, |segment| ethernet(0x8864, &pppoe(0x21, &segment.ipv4())));
    assert_traced(LINK_ETHERNET, OVER_IPV6, |segment| ethernet(0x8864, &pppoe(0x57, &segment.ipv6())));
}

#[test]
fn both_linux_cooked_headers_are_read() {
    let (ether_type, hardware, address) = (&IPV4.to_be_bytes()[..], &[0, 1], &[2, 2, 2, 2, 2, 2, 0, 0]);
    assert_traced(113, OVER_IPV4, |segment| {
        [&[0, 0][..], hardware, &[0, 6], address, ether_type, &segment.ipv4()].concat()
    });
    let interface = &3_u32.to_be_bytes();
    assert_traced(276, OVER_IPV4, |segment| {
        [ether_type, &[0, 0], interface, hardware, &[0, 6], address, &segment.ipv4()].concat()
    });
}

#[test]
fn raw_ip_needs_no_link_header() {
    assert_traced(101, OVER_IPV4, Segment::ipv4);
    assert_traced(101, OVER_IPV6, Segment::ipv6);
    assert_traced(228, OVER_IPV4, Segment::ipv4);
    assert_traced(229, OVER_IPV6, Segment::ipv6);
}

#[test]
fn bsd_loopback_is_read_whatever_the_system_and_its_byte_order() {
    assert_traced(0, OVER_IPV4, |segment| [&2_u32.to_le_bytes()[..], &segment.ipv4()].concat());
    assert_traced(108, OVER_IPV4, |segment| [&2_u32.to_be_bytes()[..], &segment.ipv4()].concat());
    // OpenBSD, FreeBSD and macOS each have a number of their own for IPv6.
    for family in [24_u32, 28, 30] {
        assert_traced(0, OVER_IPV6, |segment| [&family.to_le_bytes()[..], &segment.ipv6()].concat());
    }
}

#[test]
fn what_follows_the_ip_packet_in_a_frame_is_no_data() {
    assert_traced(LINK_ETHERNET, OVER_IPV4, |segment| [segment.frame(), vec![0; 10]].concat());
}

#[test]
fn ipv6_extension_headers_are_skipped() {
    let (hop_by_hop, destination_options) = (0, 60);
    let padded = |next_header| [next_header, 0, 1, 4, 0, 0, 0, 0];
    assert_traced(LINK_ETHERNET, OVER_IPV6, |segment| {
        let payload = [&padded(destination_options)[..], &padded(TCP), &segment.bytes].concat();
        ethernet(IPV6, &ipv6(segment.ends, hop_by_hop, &payload))
    });
}

#[test]
fn ip_in_ip_may_mix_versions() {
    assert_traced(LINK_ETHERNET, OVER_IPV4, |segment| tunnel(4, &segment.ipv4()));
    assert_traced(LINK_ETHERNET, OVER_IPV6, |segment| tunnel(41, &segment.ipv6()));
    assert_traced(LINK_ETHERNET, OVER_IPV4, |segment| ethernet(IPV6, &ipv6(TUNNEL_ENDS, 4, &segment.ipv4())));
}

#[test]
fn gre_is_read_with_any_of_its_optional_fields() {
    let (checksum, key, sequence) = (0x80, 0x20, 0x10);
    assert_traced(LINK_ETHERNET, OVER_IPV4, |segment| gre_tunnel(0, &[], IPV4, &segment.ipv4()));
    assert_traced(LINK_ETHERNET, OVER_IPV4, |segment| gre_tunnel(key, &[1; 4], BRIDGED_ETHERNET, &segment.frame()));
    assert_traced(LINK_ETHERNET, OVER_IPV6, |segment| {
        gre_tunnel(checksum | key | sequence, &[0; 12], IPV6, &segment.ipv6())
    });
}

#[test]
fn each_type_of_erspan_is_read() {
    let mirror = |ether_type, header: &[u8], segment: &Segment| {
        gre_tunnel(0x10, &[0, 0, 0, 1], ether_type, &[header, &segment.frame()].concat())
    };
    // Type I has neither a sequence number nor a header.
    assert_traced(LINK_ETHERNET, OVER_IPV4, |segment| gre_tunnel(0, &[], 0x88be, &segment.frame()));
    let type_2 = [0x10, 7, 0, 1, 0, 0, 0, 3];
    assert_traced(LINK_ETHERNET, OVER_IPV4, |segment| mirror(0x88be, &type_2, segment));
    let type_3 = [0x20, 7, 0, 1, 0, 0, 0, 9, 0, 0, 0, 0];
    assert_traced(LINK_ETHERNET, OVER_IPV4, |segment| mirror(0x22eb, &type_3, segment));
    // The last bit of a type III header announces eight more bytes, whose meaning depends on the switch.
    let with_subheader = [&type_3[..11], &[1], &[0x0c, 0, 0, 1, 0, 0, 0, 0]].concat();
    assert_traced(LINK_ETHERNET, OVER_IPV4, |segment| mirror(0x22eb, &with_subheader, segment));
}

#[test]
fn vxlan_is_read_on_the_standard_port_and_on_that_of_linux() {
    for port in [4789, 8472] {
        assert_traced(LINK_ETHERNET, OVER_IPV4, |segment| udp_tunnel(port, &vxlan(&segment.frame())));
    }
}

#[test]
fn geneve_is_read_with_and_without_options() {
    assert_traced(LINK_ETHERNET, OVER_IPV6, |segment| udp_tunnel(6081, &geneve(&[], IPV6, &segment.ipv6())));
    let option = [0xff, 0, 1, 1, 9, 9, 9, 9];
    assert_traced(LINK_ETHERNET, OVER_IPV4, |segment| {
        udp_tunnel(6081, &geneve(&option, BRIDGED_ETHERNET, &segment.frame()))
    });
}

#[test]
fn a_mirrored_overlay_is_unwrapped_to_the_end() {
    assert_traced(LINK_ETHERNET, OVER_IPV4, |segment| {
        let tagged = ethernet(0x8100, &vlan(7, IPV4, &segment.ipv4()));
        gre_tunnel(0, &[], 0x88be, &udp_tunnel(4789, &vxlan(&tagged)))
    });
}

#[test]
fn a_vn_tag_is_skipped() {
    assert_traced(LINK_ETHERNET, OVER_IPV4, |segment| {
        ethernet(0x8926, &[&[0x80, 1, 0, 2, 0x81, 0][..], &vlan(7, IPV4, &segment.ipv4())].concat())
    });
}

#[test]
fn tzsp_is_read_with_and_without_tags() {
    for tags in [&[1][..], &[0, 40, 4, 1, 1, 1, 1, 1]] {
        assert_traced(LINK_ETHERNET, OVER_IPV4, |segment| {
            udp_tunnel(37008, &[&[1, 0, 0, 1], tags, &segment.frame()].concat())
        });
    }
}

#[test]
fn pktap_names_the_link_type_of_each_packet() {
    let header = |link: u32| [[108, 1, link].map(u32::to_le_bytes).concat(), vec![0; 96]].concat();
    assert_traced(258, OVER_IPV4, |segment| [header(1), segment.frame()].concat());
    assert_traced(149, OVER_IPV6, |segment| [header(0), vec![30, 0, 0, 0], segment.ipv6()].concat());
}

#[test]
fn wireless_frames_are_read_even_if_labelled_as_ethernet() {
    for (control, length) in [([0x08, 0x01], 24), ([0x88, 0x02], 26), ([0x88, 0x02], 28), ([0x88, 0x83], 36)] {
        let frame = |segment: &Segment| {
            [&control[..], &vec![2; length - 2], &[0xaa, 0xaa, 3, 0, 0, 0, 8, 0], &segment.ipv4()].concat()
        };
        assert_traced(105, OVER_IPV4, frame);
        assert_traced(LINK_ETHERNET, OVER_IPV4, frame);
        assert_traced(127, OVER_IPV4, |segment| [vec![0, 0, 8, 0, 0, 0, 0, 0], frame(segment)].concat());
    }
}

#[test]
fn encrypted_wireless_frames_are_named() {
    let mut talk = Talk::default();
    talk.login("shop");
    let output = analyze_pcap(capture(&talk, 105, |_| vec![[vec![0x08, 0x41], vec![7; 80]].concat()]), "--json");
    crate::run::assert_has(&output.stderr, "802.11 wireless, encrypted");
}
