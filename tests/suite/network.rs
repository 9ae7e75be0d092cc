//! Trouble below and before AMQP, restarts, and healthy traffic that looks like trouble.

use serde_json::{Value, json};

use crate::run::{analyze, analyze_pcap, assert_has};
use crate::talk::Talk;
use crate::talk::frames::{GREETING, HEARTBEAT, method, short};
use crate::talk::packets::{Flag, pcap};

fn findings(talk: &Talk, keys: &str) -> Value {
    analyze_pcap(talk.pcap(), "--show findings --json").trace().pick("finding", keys)
}

#[test]
fn each_failure_has_one_finding_with_its_client_and_cause() {
    let cases = [
        ("big-header-delivered", "header-too-large", "10.30.2.21", 3, "frame_max is 4096"),
        ("broker-silent", "broker-silent", "10.30.2.21", 1, "nothing for 25.0s"),
        ("consumer-unreachable", "peer-unreachable", "10.30.2.21", 1, "The broker sent data"),
        ("hello-unanswered", "no-broker", "10.30.1.11", 4, "never answered"),
        ("idle-dropped", "idle-timeout", "10.30.2.21", 5, "after 50.0s"),
        ("never-arrived", "peer-unreachable", "10.30.1.11", 1, "checkout@10.30.1.11 sent data"),
        ("plain-to-other-port", "wrong-port", "10.30.1.11", 3, "wants TLS"),
        ("proxy-header-refused", "proxy-header", "10.30.1.11", 1, "by way of 10.30.0.2"),
        ("request-unanswered", "request-unanswered", "10.30.1.11", 1, "waited 90.0s"),
        ("tls-to-plain-port", "wrong-port", "10.30.1.11", 3, "began TLS"),
        ("tune-refused", "tune-refused", "10.30.1.11", 3, "frame_max to 4096"),
        ("zero-window-consumer", "not-reading", "10.30.2.21", 1, "stopped reading its socket"),
        ("zero-window-publisher", "not-reading", "10.30.1.11", 1, "stopped reading from checkout"),
    ];
    for (name, kind, client, count, words) in cases {
        let mut trace = analyze(&format!("network/{name}.pcap --show findings --json")).trace();
        trace.0.retain(|finding| finding["kind"] != "messages-lost");
        assert_eq!(trace.pick("finding", "kind client_ip count"), json!([[kind, client, count]]), "{name}");
        assert_has(trace.0[0]["text"].as_str().unwrap(), words);
    }
}

#[test]
fn buffers_batches_streams_and_standbys_raise_no_alarm() {
    for name in ["batch-writer", "inherited-twins", "standby", "stream-readers", "unequal-prefetch"] {
        assert_eq!(analyze(&format!("healthy/{name}.pcap.zst --show findings --json")).stdout, "", "{name}");
    }
}

#[test]
fn a_channel_max_beyond_the_brokers_is_named() {
    let mut talk = Talk::default();
    let tune = |channels: u8| [0, channels, 0, 2, 0, 0, 0, 60];
    let offered = talk.connect().client(GREETING).offer("alice").broker(&method(0, (10, 30), &[&tune(16)]));
    offered.client(&method(0, (10, 31), &[&tune(0)])).wait(3000).reset_by_broker();
    let found = findings(&talk, "kind certainty text");
    assert_eq!((&found[0][0], &found[0][1]), (&json!("tune-refused"), &json!("certain")));
    assert_has(found[0][2].as_str().unwrap(), "channel_max to 0 (no limit), and the broker allows 16");

    let row = analyze_pcap(talk.pcap(), "--show connections --json").trace().pick("connection", "opened closed");
    assert_has(row[0][0].as_str().unwrap(), "T00:00:00.");
    assert_has(row[0][1].as_str().unwrap(), "T00:00:03.");
}

#[test]
fn a_closed_port_and_a_lost_syn_are_told_apart() {
    let mut talk = Talk::default();
    talk.connect_in_vain();
    assert_eq!(findings(&talk, "kind client_ip"), json!([["connection-refused", "10.0.1.1"]]));
    assert_has(&analyze_pcap(talk.pcap(), "").stderr, "0 connections seen from login, 1 that failed to connect");

    let mut talk = Talk::default();
    talk.connect();
    let syn = talk.packets(|| 1448).swap_remove(0);
    let tries = [0, 1, 3].map(|seconds| {
        let mut again = syn.clone();
        again.micros += seconds * 1_000_000;
        again
    });
    let kinds = |packets| analyze_pcap(pcap(packets, 9999), "--show findings --json").trace().pick("finding", "kind");
    assert_eq!(kinds(&tries[..2]), json!([]));
    assert_eq!(kinds(&tries), json!(["peer-unreachable"]));
}

#[test]
fn a_restart_is_one_finding_with_its_length_and_clients() {
    let mut talk = Talk::default();
    for client in ["alice", "bob"].map(|user| talk.login(user).id) {
        talk.on(client).shut_down();
    }
    talk.wait(5000);
    talk.connect_in_vain();
    talk.wait(25_000);
    talk.login("alice");
    assert_eq!(
        findings(&talk, "kind certainty count clients/1/user"),
        json!([["broker-shutdown", "certain", 2, "bob"]])
    );
    assert_eq!(findings(&talk, "down_us")[0].as_u64().unwrap() / 1_000_000, 30);
    assert_has(&analyze_pcap(talk.pcap(), "--show findings -u bob").stdout, "broker-shutdown");
}

#[test]
fn resets_and_then_a_closed_port_are_likely_a_crash() {
    let mut talk = Talk::default();
    for client in ["alice", "bob"].map(|user| talk.login(user).id) {
        talk.on(client).reset_by_broker();
    }
    assert_eq!(findings(&talk, "kind"), json!([]));
    talk.connect_in_vain();
    assert_eq!(findings(&talk, "kind certainty count"), json!([["broker-shutdown", "likely", 2]]));
}

#[test]
fn a_cancelled_consumer_is_a_finding_until_it_is_back_or_gone() {
    let mut talk = Talk::default();
    let worker = talk.login("worker").consume("jobs").broker(&method(1, (60, 30), &[&short("jobs"), &[1]])).id;
    assert_eq!(findings(&talk, "kind user queue"), json!([["consumer-cancelled", "worker", "jobs"]]));
    let mut gone = talk.clone();
    gone.on(worker).hang_up();
    assert_eq!(findings(&gone, "kind"), json!([]));
    talk.on(worker).consume("jobs");
    assert_eq!(findings(&talk, "kind"), json!([]));
}

#[test]
fn a_broker_that_is_not_captured_is_not_silent() {
    let mut talk = Talk::default();
    let client = talk.login("alice").id;
    for _ in 0..10 {
        talk.on(client).wait(1500).client(HEARTBEAT);
    }
    assert_eq!(findings(&talk, "kind"), json!(["broker-silent"]));
    for write in talk.writes.iter_mut().filter(|write| !write.by_client && write.flag != Flag::Reset) {
        write.captured = false;
    }
    assert_eq!(findings(&talk, "kind"), json!([]));
}

#[test]
fn a_stuck_consumer_is_found_after_more_finished_ones_than_the_table_holds() {
    let mut talk = Talk::default();
    let caller = talk.login("caller").id;
    for number in 0..1100 {
        let queue = format!("reply-{number}");
        talk.on(caller).consume(&queue).call((60, 30), &[&short(&queue), &[0]], &[&short(&queue)]);
    }
    let stuck = talk.login("stuck").consume("jobs").id;
    for number in 0..25 {
        talk.on(stuck).deliver("jobs", "", "jobs", &number.to_string()).wait(400);
    }
    let found = analyze_pcap(talk.pcap(), "--show findings --json --memory 16M").trace();
    assert_eq!(found.pick("finding", "kind user"), json!([["unacked-backlog", "stuck"]]));
}
