//! Recordings of RabbitMQ with real clients of MQTT, STOMP, WebSocket and streams, most with AMQP at the other end.

use std::fs::File;

use serde_json::Value;

use crate::recording::{Recording, allows};
use crate::run::{Trace, analyze, testdata};

fn names() -> Vec<String> {
    let entries = testdata().join("protocols").read_dir().unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn every_delivery_names_its_true_publish() {
    for name in names() {
        Recording::in_folder("protocols", &name).assert_links_are_decided();
    }
}

#[test]
fn every_view_and_format_takes_their_messages() {
    let files = "protocols/websocket-deflate/capture.pcap.zst protocols/stream-with-amqp/capture.pcap.zst";
    for flag in [
        "--show summary",
        "--show journeys",
        "--show consumers",
        "--format csv",
        "--format firehose",
        "--format zipkin",
    ] {
        let output = analyze(&format!("{files} {flag}"));
        assert!(output.status == 0 && output.stdout.contains("mqtt-subscription-"), "{flag}: {}", output.stdout);
    }
}

/// Gives the header of a pcap file, and its packets.
fn packets(pcap: &[u8]) -> (&[u8], Vec<&[u8]>) {
    let (header, mut rest) = pcap.split_at(24);
    let mut packets = Vec::new();
    while !rest.is_empty() {
        let len = u32::from_le_bytes(rest[8..12].try_into().unwrap());
        packets.push(rest.split_off(..16 + len as usize).unwrap());
    }
    (header, packets)
}

fn messages(trace: &Trace) -> impl Iterator<Item = &Value> {
    trace.0.iter().filter(|record| record["fingerprint"].is_string())
}

/// Each whole message of the thinned trace must be one of the full trace, and say nothing else of itself.
fn assert_invents_nothing(thinned: &Trace, full: &Trace, case: &str) {
    let original = |record: &Value| {
        let is_alike = |other: &&Value| {
            ["event", "time", "client_port", "fingerprint"].iter().all(|key| record[key] == other[key])
        };
        let alike: Vec<&Value> = messages(full).filter(is_alike).collect();
        assert!(!alike.is_empty(), "{case}: {record} is invented");
        alike
    };
    for record in messages(thinned) {
        let agrees = |other: &Value| {
            let keys = ["user", "vhost", "exchange", "routing_key", "queue", "body_size"];
            keys.iter().all(|key| record[key].is_null() || record[key] == other[key])
        };
        assert!(original(record).into_iter().any(agrees), "{case}: {record} differs");
        let named = messages(thinned).find(|own| own["id"] == record["publish"]["id"]);
        if let Some(named) = named.filter(|_| record["publish"]["assumes"].is_null()) {
            let is_right = |own: &Value| original(named).iter().any(|publish| allows(&own["publish"], publish));
            assert!(original(record).into_iter().any(is_right), "{case}: {record} has a wrong link");
        }
    }
}

/// `LOSSES=200 scripts/test invents_nothing` tries more than the usual number.
#[test]
fn a_late_start_or_loss_invents_nothing() {
    let rounds: usize = std::env::var("LOSSES").map_or(4, |count| count.parse().unwrap());
    for name in names() {
        let pcap =
            zstd::decode_all(File::open(testdata().join("protocols").join(&name).join("capture.pcap.zst")).unwrap())
                .unwrap();
        let (header, packets) = packets(&pcap);
        let full = Trace::of_pcap(pcap.clone());
        for round in 0..rounds {
            let start = packets.len() * (round + 1) / (rounds + 2);
            let late = [header, &packets[start..].concat()].concat();
            assert_invents_nothing(&Trace::of_pcap(late), &full, &format!("{name} from packet {start}"));
            let is_kept = |place: &usize| !(place * place * 31 + place * round + round * 7).is_multiple_of(41);
            let lossy = (0..packets.len()).filter(is_kept).flat_map(|place| packets[place]);
            let lossy = header.iter().chain(lossy).copied().collect();
            assert_invents_nothing(&Trace::of_pcap(lossy), &full, &format!("{name} in round {round}"));
        }
    }
}
