//! TLS connections that are older than the capture, opened with the broker's keys or with a key log.

use proptest::prelude::*;
use rustls::SupportedCipherSuite;
use serde_json::{Value, json};

use crate::run::{Output, analyze_pcap, assert_has, saved, seeded};
use crate::snapshots::{connection, snapshot};
use crate::talk::Talk;
use crate::talk::frames::GREETING;
use crate::talk::packets::{self, Packet};
use crate::tunnel::{Tunnel, suites, with_suite};

const ORDERS: usize = 60;

fn body(number: usize) -> String {
    // Every tenth takes several records.
    format!("{number} {}", "x".repeat(if number % 10 == 9 { 40_000 } else { 0 }))
}

/// Gives a connection to port 5671. Its last writes are a publish and its confirm for each order.
fn orders(suite: SupportedCipherSuite, updates_at_orders: &[usize]) -> Tunnel {
    let mut talk = Talk::default();
    let ends = ["10.0.1.1:40001", "10.0.0.1:5671"].map(|end| end.parse().unwrap());
    let shop = talk.connect_between(ends).client(GREETING).offer("shop").admit().select_confirms().id;
    let updates: Vec<usize> = updates_at_orders.iter().map(|order| talk.writes.len() + 2 * order).collect();
    for number in 0..ORDERS {
        talk.on(shop).publish("x", "k", &body(number)).confirm(number as u64 + 1);
    }
    with_suite(talk, suite, &updates)
}

/// Gives the packets, without those of the orders that `is_lost` picks, or of anything before the first order.
fn captured(tunnel: &Tunnel, size: usize, is_lost: impl Fn(usize) -> bool) -> Vec<Packet> {
    let mut talk = tunnel.talk.clone();
    let first = talk.writes.len() - 2 * ORDERS;
    for (place, write) in talk.writes.iter_mut().enumerate() {
        write.captured = place >= first && !is_lost((place - first) / 2);
    }
    talk.packets(|| size)
}

fn by_snapshot(packets: &[Packet], [client, broker]: &[Value; 2]) -> Output {
    let keys =
        json!({"peer_host": "::ffff:10.0.1.1", "peer_port": 40001, "port": 5671, "client": client, "broker": broker});
    let mut listed = connection(1, "shop");
    listed["port"] = 5671.into();
    let file = snapshot(60, json!({"connections": [listed], "tls": [keys]}));
    analyze_pcap(packets::pcap(packets, usize::MAX), &format!("--json --snapshot {}", file.display()))
}

fn by_log(packets: &[Packet], log: &str) -> Output {
    let others = (1..9u8).map(|own| format!("CLIENT_TRAFFIC_SECRET_0 {0} {0}\n", format!("{own:02x}").repeat(32)));
    let file = saved(&(others.collect::<String>() + log));
    analyze_pcap(packets::pcap(packets, usize::MAX), &format!("--json --keylog {}", file.display()))
}

fn numbers(output: &Output) -> Vec<usize> {
    let trace = output.trace();
    let whole = trace.events("publish").filter(|own| own["incomplete"] != true);
    whole.map(|own| own["body"].as_str().unwrap().split(' ').next().unwrap().parse().unwrap()).collect()
}

fn suites_of_v13() -> impl Iterator<Item = SupportedCipherSuite> {
    suites().into_iter().filter(|suite| suite.tls13().is_some())
}

#[test]
fn a_snapshot_opens_every_suite_backwards_and_forwards() {
    assert_eq!(suites().len(), 6);
    for suite in suites() {
        let mut tunnel = orders(suite, &[]);
        let packets = captured(&tunnel, 1448, |order| order < 20);
        for sequence in [None, Some(0)] {
            for keys in &mut tunnel.keys[0] {
                keys["sequence"] = sequence.map_or(keys["sequence"].clone(), Value::from);
            }
            let output = by_snapshot(&packets, &tunnel.keys[0]);
            assert_eq!(numbers(&output), (20..ORDERS).collect::<Vec<_>>(), "{suite:?}");
            assert_eq!(output.trace().pick("publish", "user outcome"), json!(vec![["shop", "confirmed"]; 40]));
            assert_has(&output.stderr, "Capture complete");
        }
    }
}

#[test]
fn a_snapshot_opens_the_login_after_a_captured_handshake() {
    for suite in suites() {
        let tunnel = orders(suite, &[]);
        let output = by_snapshot(&tunnel.talk.packets(|| 1448), &tunnel.keys[0]);
        assert_eq!(numbers(&output).len(), ORDERS, "{suite:?}");
        assert_has(&output.stderr, "1 connection seen from login, no gaps");
    }
}

#[test]
fn a_key_log_follows_updates_before_the_capture_in_it_and_in_its_gaps() {
    for suite in suites_of_v13() {
        let tunnel = orders(suite, &[3, 6, 25, 41]);
        let is_lost = |order| order < 20 || (40..43).contains(&order);
        let output = by_log(&captured(&tunnel, 1448, is_lost), &tunnel.log);
        assert_eq!(numbers(&output), (0..ORDERS).filter(|&order| !is_lost(order)).collect::<Vec<_>>(), "{suite:?}");
    }
}

#[test]
fn what_came_before_an_update_that_the_snapshot_has_seen_is_reported() {
    // With ChaCha20, a search that fails takes minutes in a build for tests.
    for suite in suites_of_v13().filter(|suite| format!("{suite:?}").contains("GCM")) {
        let mut tunnel = orders(suite, &[21]);
        for keys in &mut tunnel.keys[0] {
            keys["sequence"] = 0.into();
        }
        let output = by_snapshot(&captured(&tunnel, 1448, |order| order < 20), &tunnel.keys[0]);
        assert!(!numbers(&output).contains(&20));
        let trace = output.trace();
        assert!(trace.events("capture.gap").chain(trace.events("capture.encrypted")).count() > 0, "{suite:?}");
    }
}

#[test]
fn keys_that_do_not_fit_are_named_and_open_nothing() {
    let suite = suites()[0];
    let [tunnel, other] = [(); 2].map(|()| orders(suite, &[]));
    let packets = captured(&tunnel, 1448, |_| false);
    let cases = [
        (by_snapshot(&packets, &other.keys[0]), "the broker's keys for its address do not fit"),
        (by_snapshot(&packets, &[Value::Null, Value::Null]), "not open when the broker was asked"),
    ];
    for (output, reason) in cases {
        assert_eq!(output.trace().pick("capture.encrypted", "client_ip"), json!(["10.0.1.1"]));
        assert_eq!(output.trace().0.len(), 1);
        assert_has(&output.stderr, reason);
    }
}

proptest! {
    #![proptest_config(seeded(18))]

    #[test]
    fn the_capture_may_begin_inside_a_record_and_have_a_gap(suite in 0usize..6, skipped in 1usize..20, size in 300usize..1500, lost in 12usize..55) {
        let suite = suites()[suite];
        let tunnel = orders(suite, &[]);
        // The tenth order fills the first packets.
        let packets = &captured(&tunnel, size, |order| order < 9 || order == lost)[skipped..];
        let expected: Vec<usize> = (10..ORDERS).filter(|&order| order != lost).collect();
        prop_assert_eq!(&numbers(&by_snapshot(packets, &tunnel.keys[0])), &expected);
        if suite.tls13().is_some() {
            prop_assert_eq!(&numbers(&by_log(packets, &tunnel.log)), &expected);
        }
    }
}
