//! TLS, PROXY headers, and captures that hold both legs of a proxy.

use proptest::prelude::*;
use rustls::version::{TLS12, TLS13};
use serde_json::{Value, json};

use crate::run::{Output, Trace, analyze, analyze_pcap, assert_has, saved, seeded};
use crate::talk::Talk;
use crate::talk::frames::GREETING;
use crate::talk::packets::{self, Write};
use crate::tunnel::in_tls;

fn with_keys(pcap: Vec<u8>, keys: &str) -> Output {
    let file = saved(keys);
    analyze_pcap(pcap, &format!("--json --keylog {}", file.display()))
}

fn orders(count: usize) -> Talk {
    let mut talk = Talk::default();
    let shop = talk.login("shop").id;
    (0..count).for_each(|number| _ = talk.on(shop).publish("x", "k", &format!("order {number}")));
    talk
}

fn publishers(trace: &Trace) -> Vec<String> {
    let mut all: Vec<_> =
        trace.events("publish").map(|own| format!("{}@{}", own["user"], own["client_ip"]).replace('"', "")).collect();
    all.sort();
    all.dedup();
    all
}

#[test]
fn recordings_of_each_kind_of_tls_are_read_whole() {
    for file in ["12-aead.pcap", "12-cbc.pcap", "13-suites.pcap", "resumed.pcap", "external.pcap", "embedded.pcapng"] {
        let trace = analyze(&format!("tls/{file} --keylog tls/keys.log --json --strict")).trace();
        assert!(trace.events("deliver").count() > 5, "{file}");
        assert!(
            trace.events("deliver").all(|own| own["user"].is_string() && own["publish"]["user"].is_string()),
            "{file}"
        );
    }
}

#[test]
fn a_certificate_names_the_user_as_the_broker_is_set_to() {
    let users = |flags: &str| {
        let trace =
            analyze(&format!("tls/external.pcap --keylog tls/keys.log --json --events connection{flags}")).trace();
        let external = trace.events("connection.open").filter(|own| own["mechanism"] == "EXTERNAL");
        external.map(|own| own["user"].as_str().unwrap().to_string()).collect::<Vec<_>>()
    };
    let (common, whole) = (users(""), users(" --cert-user dn"));
    assert!(!common.is_empty());
    common.iter().zip(whole).for_each(|(name, subject)| assert_has(&subject, &format!("CN={name}")));
}

#[test]
fn a_missing_or_wrong_key_is_named_with_the_remedy() {
    let (talk, keys) = in_tls(orders(9), &TLS13);
    let wrong: String = keys.lines().map(|line| format!("{}00000000\n", &line[..line.len() - 8])).collect();
    let cases = [
        (analyze_pcap(talk.pcap(), "--json"), "no key log was given"),
        (with_keys(talk.pcap(), &wrong), "does not fit"),
    ];
    for (output, reason) in cases {
        assert_eq!(output.trace().pick("capture.encrypted", "client_ip server_name"), json!([["10.0.1.1", "mq.test"]]));
        assert_has(&output.stderr, reason);
        assert_has(&output.stderr, "--keylog FILE");
    }
}

#[test]
fn tls_that_began_before_the_capture_is_listed() {
    let (talk, keys) = in_tls(orders(9), &TLS12);
    let output = with_keys(packets::pcap(&talk.packets(|| 1448)[9..], usize::MAX), &keys);
    assert_eq!(output.trace().pick("capture.encrypted", "reason"), json!(["its TLS handshake is not in the capture"]));
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn a_gap_in_tls_costs_only_its_records(is_v13: bool, lost in 2usize..15, size in 20usize..200) {
        let (mut talk, keys) = in_tls(orders(20), if is_v13 { &TLS13 } else { &TLS12 });
        let place = talk.writes.len() - 20 + lost;
        talk.writes[place..place + 2].iter_mut().for_each(|write| write.captured = false);
        let trace = with_keys(packets::pcap(&talk.packets(|| size), usize::MAX), &keys).trace();
        let expected: Value = (0..20).filter(|n| !(lost..lost + 2).contains(n)).map(|n| json!(["shop", format!("order {n}")])).collect();
        prop_assert_eq!(trace.pick("publish", "user body"), expected);
        prop_assert_eq!(trace.events("capture.gap").count(), 1);
    }
}

#[test]
fn a_proxy_header_names_the_client_and_health_checks_are_no_clients() {
    let mut talk = Talk::default();
    talk.connect().client(b"PROXY UNKNOWN\r\n").hang_up();
    let header = b"PROXY TCP6 fd00::7 fd00::1 50000 5672\r\n";
    talk.connect()
        .client(&header[..9])
        .client(&[&header[9..], GREETING].concat())
        .offer("shop")
        .admit()
        .publish("x", "k", "hi");
    let trace = Trace::of(&talk);
    assert_eq!(
        trace.pick("publish", "client_ip client_port proxy_ip user"),
        json!([["fd00::7", 50000, "10.0.1.2", "shop"]])
    );
    assert!(trace.0.iter().all(|record| record["client_ip"] == "fd00::7"));
}

#[test]
fn recordings_behind_haproxy_name_the_real_clients() {
    for file in ["v1", "v2", "v2-tls", "both-legs"] {
        let trace = analyze(&format!("proxy/{file}.pcap --keylog tls/keys.log --json --events all")).trace();
        assert!(trace.events("deliver").count() > 4, "{file}");
        assert!(trace.0.iter().all(|own| own["client_ip"] != "10.40.0.5"), "{file}");
        assert!(trace.events("deliver").all(|own| own["proxy_ip"] == "10.40.0.5"), "{file}");
    }
}

/// Two connections that say the same, to different servers. `leads` says whether the first has each write first.
fn doubled(leads: impl Fn(&Write) -> bool) -> Trace {
    let mut talk = Talk::default();
    talk.connect_between(["10.0.1.1:40001", "10.0.0.9:5672"].map(|end| end.parse().unwrap()));
    talk.connect_between(["10.0.0.9:50000", "10.0.0.1:5672"].map(|end| end.parse().unwrap()));
    for write in orders(3).writes.into_iter().skip(2) {
        let order = if leads(&write) { [0, 1] } else { [1, 0] };
        talk.writes.extend(order.map(|connection| Write { connection, micros: write.micros + 100, ..write.clone() }));
    }
    Trace::of(&talk)
}

#[test]
fn both_legs_of_a_proxy_are_one_connection() {
    let trace = doubled(|write| write.by_client);
    assert_eq!(
        trace.pick("publish", "client_ip proxy_ip server_ip"),
        json!(vec![["10.0.1.1", "10.0.0.9", "10.0.0.1"]; 3])
    );
}

#[test]
fn two_clients_in_step_are_not_taken_for_a_proxy() {
    let trace = doubled(|_| true);
    assert_eq!((trace.events("publish").count(), publishers(&trace).len()), (6, 2));
}
