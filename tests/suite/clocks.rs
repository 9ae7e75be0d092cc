//! Captures of several nodes whose clocks disagree.

use std::net::SocketAddrV4;

use serde_json::json;

use crate::recording::Recording;
use crate::run::{Output, assert_has, command};
use crate::talk::frames::GREETING;
use crate::talk::{Client, Talk};

/// Each message takes 5 ms, and the 10 µs that every write of a `Talk` takes.
const LATENCY_US: u64 = 5_010;

fn login(talk: &mut Talk, user: &str, client: &str, node: &str) -> Client {
    let ends = [client, node].map(|address| address.parse::<SocketAddrV4>().unwrap());
    talk.connect_between(ends).client(GREETING).offer(user).admit().consume(user).id
}

/// Ann is on the first node and Ben on the second. She sends him two messages, and he answers each if he is to.
fn chat(ben_answers: bool) -> Talk {
    let mut talk = Talk::default();
    let ann = login(&mut talk, "ann", "10.0.1.1:40001", "10.0.0.1:5672");
    let ben = login(&mut talk, "ben", "10.0.1.2:40002", "10.0.0.2:5672");
    for (question, answer) in [("ready?", "yes"), ("sure?", "quite")] {
        talk.on(ann).publish("", "ben", question).wait(5);
        talk.on(ben).deliver("ben", "", "ben", question).ack_last().wait(20);
        if ben_answers {
            talk.on(ben).publish("", "ann", answer).wait(5);
            talk.on(ann).deliver("ann", "", "ann", answer).ack_last().wait(20);
        }
    }
    talk
}

/// Traces one file for each node, where the second node's clock is ahead by so many seconds.
fn analyze_nodes(talk: &Talk, seconds_ahead: i64, flags: &[&str]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let paths = [(0, 0), (1, seconds_ahead)].map(|(node, seconds)| {
        let mut seen = talk.clone();
        for write in &mut seen.writes {
            write.captured = write.connection == node;
            write.micros = write.micros.checked_add_signed(seconds * 1_000_000).unwrap();
        }
        let path = folder.path().join(format!("node-{node}.pcap"));
        std::fs::write(&path, seen.pcap()).unwrap();
        path.to_str().unwrap().to_owned()
    });
    command(&[&["analyze", &paths[0], &paths[1]], flags].concat(), Vec::new())
}

#[test]
fn order_links_and_latencies_are_the_true_ones_whichever_clock_is_ahead() {
    for seconds_ahead in [0, 3, -3, 3600] {
        let trace = analyze_nodes(&chat(true), seconds_ahead, &["--json"]).trace();
        assert_eq!(
            trace.pick("deliver", "body publish/user publish/latency_us"),
            json!([
                ["ready?", "ann", LATENCY_US],
                ["yes", "ben", LATENCY_US],
                ["sure?", "ann", LATENCY_US],
                ["quite", "ben", LATENCY_US]
            ]),
            "{seconds_ahead} s ahead"
        );
    }
}

#[test]
fn a_difference_is_reported_only_if_there_is_one() {
    let summary = |seconds_ahead| analyze_nodes(&chat(true), seconds_ahead, &[]).stderr;
    assert_has(&summary(3), "node-1.pcap is about 3.0s ahead of that of");
    assert_has(&summary(-3), "node-1.pcap is about 3.0s behind that of");
    assert!(!summary(0).contains("clock"));
}

#[test]
fn times_stay_as_each_node_recorded_them() {
    let trace = analyze_nodes(&chat(true), 3600, &["--json"]).trace();
    let minutes: Vec<&str> = trace.events("publish").map(|record| &record["time"].as_str().unwrap()[11..16]).collect();
    assert_eq!(minutes, ["00:00", "01:00", "00:00", "01:00"]);
}

#[test]
fn traffic_in_one_direction_gives_only_a_bound_and_is_still_linked() {
    let output = analyze_nodes(&chat(false), -3, &["--json"]);
    assert_eq!(output.trace().pick("deliver", "publish/user"), json!(["ann", "ann"]));
    assert_has(&output.stderr, "node-1.pcap is at least 3.0s behind that of");
}

#[test]
fn a_recorded_cluster_is_linked_though_one_node_is_two_seconds_ahead() {
    let recording = Recording::of("cluster-clock-skew");
    recording.assert_links_are_decided();
    assert_has(&recording.analyze("--json").stderr, "rmq-b.pcap.zst is about 2.0s behind that of");
    for (delivery, _) in recording.deliveries() {
        // The lab's clients took each message within milliseconds, which is far from the clocks' two seconds.
        assert!((0..100_000).contains(&delivery["publish"]["latency_us"].as_i64().unwrap()), "{delivery}");
    }
}
