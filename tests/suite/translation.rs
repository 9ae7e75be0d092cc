//! One connection that the capture shows twice: before and after NAT, or on both sides of a sidecar.

use serde_json::json;

use crate::recording::Recording;
use crate::run::{Output, analyze, analyze_pcap, assert_has};
use crate::talk::Talk;
use crate::talk::packets::{self, Packet, Write};

#[test]
fn recordings_on_a_host_that_translates_have_each_message_once_with_its_true_client() {
    for name in ["nat-masquerade", "nat-masquerade-midstream", "nat-published-port", "nat-published-port-midstream"] {
        let recording = Recording::of(name);
        recording.assert_links_are_decided();
        assert_eq!(recording.trace.events("deliver").count(), recording.deliveries().len(), "{name}");
        assert_has(&recording.analyze("--json").stderr, "captured before and after NAT, and counted once");
    }
}

#[test]
fn each_way_of_forwarding_counts_a_message_once() {
    for name in ["nat-is-no-proxy", "nat-late", "nat-masquerade", "sidecar-inbound", "sidecar-redirect"] {
        let trace = analyze(&format!("statements/{name}.pcap.zst --json")).trace();
        assert_eq!(trace.pick("publish", "client_ip outcome"), json!(vec![["10.30.1.11", "confirmed"]; 12]), "{name}");
        assert_eq!(trace.pick("deliver", "publish/id"), trace.pick("publish", "id"), "{name}");
        assert!(trace.0.iter().all(|record| record["proxy_ip"] != record["client_ip"]), "{name}");
    }
}

/// Each of the capture's packets in turn is the first, so that it begins with any copy in any direction.
#[test]
fn the_capture_can_begin_anywhere() {
    let file = std::fs::File::open(crate::run::testdata().join("statements/nat-masquerade.pcap.zst")).unwrap();
    let pcap = zstd::decode_all(file).unwrap();
    let mut start = 24;
    for _ in 0..110 {
        start += 16 + u32::from_le_bytes(pcap[start + 8..start + 12].try_into().unwrap()) as usize;
        let trace = crate::run::Trace::of_pcap([&pcap[..24], &pcap[start..]].concat());
        let mut bodies: Vec<_> =
            trace.events("publish").map(|own| (own["body"].to_string(), own["client_ip"].clone())).collect();
        assert!(bodies.iter().all(|(_, ip)| ip == "10.30.1.11"), "from byte {start}: {bodies:?}");
        let count = bodies.len();
        bodies.dedup();
        assert!(count == bodies.len() && count > 0, "from byte {start}: {count} publishes");
    }
}

/// An old connection publishes three messages, and a sidecar repeats each on a connection of its own.
fn relayed(front: [&str; 2], back: [&str; 2]) -> Talk {
    let mut talk = Talk::default();
    let legs =
        talk.unseen(|talk| [front, back].map(|ends| talk.connect_between(ends.map(|end| end.parse().unwrap())).id));
    for number in 1..=3 {
        for leg in legs {
            talk.on(leg).publish("x", "k", &format!("order {number}"));
        }
        for leg in legs.into_iter().rev() {
            talk.on(leg).confirm(number).wait(1);
        }
    }
    talk
}

fn assert_counted_once(output: &Output, client: &str) {
    assert_eq!(output.trace().pick("publish", "client_ip"), json!(vec![client; 3]));
    assert_has(&output.stderr, "1 connection from a proxy to a broker left out");
}

#[test]
fn a_brokers_sidecar_is_known_on_connections_that_are_older_than_the_capture() {
    let talk = relayed(["10.0.1.1:40001", "10.0.0.1:5672"], ["127.0.0.6:50001", "10.0.0.1:5672"]);
    assert_counted_once(&analyze_pcap(talk.pcap(), "--json"), "10.0.1.1");
}

#[test]
fn so_is_a_clients_sidecar_whose_answers_come_from_another_address() {
    let talk = relayed(["10.0.1.1:40001", "127.0.0.1:15001"], ["10.0.1.1:50001", "10.0.0.1:5672"]);
    let captured = |write: &&Write| write.captured;
    let answer_from_service = |(write, mut packet): (&Write, Packet)| {
        if write.connection == 0 && !write.by_client {
            packet.bytes[26..30].copy_from_slice(&[10, 96, 0, 5]);
            packet.bytes[34..36].copy_from_slice(&5672u16.to_be_bytes());
        }
        packet
    };
    let all: Vec<Packet> =
        talk.writes.iter().filter(captured).zip(talk.packets(|| 1448)).map(answer_from_service).collect();
    let output = analyze_pcap(packets::pcap(&all, usize::MAX), "--json");
    assert_counted_once(&output, "10.0.1.1");
    assert_eq!(output.trace().pick("publish", "server_ip outcome")[0], json!(["10.96.0.5", "confirmed"]));
}

#[test]
fn two_clients_that_say_the_same_are_two() {
    let talk = relayed(["10.0.1.1:40001", "10.0.0.1:5672"], ["10.0.1.1:40002", "10.0.0.1:5672"]);
    assert_eq!(analyze_pcap(talk.pcap(), "--json").trace().events("publish").count(), 6);
}

#[test]
fn heartbeats_alone_make_no_sidecar() {
    let mut talk = Talk::default();
    let ends = [["10.0.1.1:40001", "10.0.0.1:5672"], ["127.0.0.6:50001", "10.0.0.1:5672"]];
    let clients = talk.unseen(|talk| ends.map(|ends| talk.connect_between(ends.map(|end| end.parse().unwrap())).id));
    for client in clients {
        talk.on(client).client(&crate::talk::frames::frame(8, 0, &[]));
    }
    for (client, body) in clients.into_iter().zip(["one", "two"]) {
        talk.on(client).publish("x", "k", body);
    }
    assert_eq!(analyze_pcap(talk.pcap(), "--json").trace().pick("publish", "body"), json!(["one", "two"]));
}
