//! Identical messages, as RabbitMQ really handles them, and what a link says that it assumes.

use serde_json::json;

use crate::recording::Recording;
use crate::run::{Trace, analyze, analyze_pcap, assert_has, saved};
use crate::talk::Talk;
use crate::talk::frames::{NO_PROPERTIES, content, publish, short};

const RECORDINGS: [&str; 26] = [
    "blocked-twins",
    "broker-restart",
    "dead-letter-after-purge",
    "dead-letter-redelivered",
    "dead-letters-purged",
    "delayed-ticks",
    "delivery-limit",
    "dropped-by-policy",
    "expired-twice",
    "get-beside-consumer",
    "got-by-older-connection",
    "interceptors",
    "overflow-before-commit",
    "overflow-unconfirmed",
    "priority-overtaking",
    "purged-by-older-connection",
    "rejected-by-two-keys",
    "republished",
    "requeued-by-two-keys",
    "requeued-then-expired",
    "requeued-then-purged",
    "retry-cycle",
    "retry-ladder",
    "retry-ladder-twins",
    "returned-after-lost-confirm",
    "single-active",
];

#[test]
fn no_link_is_wrong_and_those_that_the_wire_proves_are_decided() {
    for name in RECORDINGS {
        assert_eq!(Recording::of(name).count_wrong_assumptions(), 0, "{name}");
    }
}

#[test]
fn a_link_that_a_backlog_makes_wrong_has_said_so() {
    let recording = Recording::of("backlog-burst");
    assert_eq!(recording.count_wrong_assumptions(), 1);
    assert_eq!(recording.trace.pick("deliver", "publish/assumes")[0], json!(["no-backlog"]));
}

/// Alice publishes to a queue whose depth is unknown, and a consumer that comes later gets the message.
fn late_start(properties: &[u8]) -> Talk {
    let mut talk = Talk::default();
    talk.login("alice").client(&publish(1, "", "q", properties, b"tick")).wait(300);
    talk.login("bob").consume("q").deliver_content("q", ("", "q"), false, &content(1, properties, b"tick")).ack_last();
    talk
}

#[test]
fn every_output_carries_the_doubt_and_the_summary_gives_the_remedy() {
    let pcap = late_start(NO_PROPERTIES).pcap();
    let run = |flags: &str| analyze_pcap(pcap.clone(), flags);
    assert_eq!(
        run("--json").trace().pick("deliver", "publish/user publish/assumes"),
        json!([["alice", ["no-backlog"]]])
    );
    assert_has(&run("").stdout, "from alice@10.0.1.1 [assumes no-backlog]");
    assert_has(&run("").stderr, "1 link assumes that no identical message was waiting");
    assert_has(&run("").stderr, "give messages a message_id");
    assert_has(&run("--show journeys").stdout, "[assumes no-backlog]");
    assert_eq!(run("--show journeys --json").trace().pick("journey", "deliveries/0/assumes"), json!([["no-backlog"]]));
    assert_eq!(run("--show summary --json").trace().pick("summary", "assuming"), json!([1]));
    assert_has(&run("--format zipkin").stdout, r#""amqp.publish.assumes":"no-backlog""#);

    let records = amqp_pcap::Analysis::new().reader("talk", std::io::Cursor::new(pcap.clone())).records().unwrap();
    let assumed: Vec<_> = records.filter_map(|record| Some(record.publisher()?.assumes())).collect();
    assert_eq!(assumed, [["no-backlog"]]);
}

#[test]
fn a_message_with_an_id_assumes_nothing() {
    let with_id = [&[0, 0x80][..], &short("id-1")].concat();
    assert_eq!(
        Trace::of(&late_start(&with_id)).pick("deliver", "publish/user publish/assumes"),
        json!([["alice", null]])
    );
}

#[test]
fn a_consumer_that_was_waiting_shows_that_there_was_no_backlog() {
    let mut talk = Talk::default();
    let bob = talk.login("bob").consume("q").wait(200).id;
    talk.login("alice").publish("", "q", "tick");
    talk.on(bob).deliver("q", "", "q", "tick").ack_last();
    assert_eq!(Trace::of(&talk).pick("deliver", "publish/user publish/assumes"), json!([["alice", null]]));
}

#[test]
fn the_definitions_take_the_doubt_about_policies_away() {
    let mut talk = Talk::default();
    talk.login("alice").declare_queue("q").select_confirms().publish("", "q", "tick").confirm(1);
    talk.login("bob").select_confirms().publish("", "q", "tick").confirm(1);
    talk.login("worker").consume("q").deliver("q", "", "q", "tick");
    let first = |flags: &str| analyze_pcap(talk.pcap(), flags).trace().pick("deliver", "publish/user publish/assumes");
    assert_eq!(first("--json"), json!([["alice", ["no-policy"]]]));
    let definitions = saved(r#"{"queues": [{"name": "q", "vhost": "/"}], "exchanges": [], "bindings": []}"#);
    assert_eq!(first(&format!("--json --definitions {}", definitions.display())), json!([["alice", null]]));
}

#[test]
fn the_demo_assumes_nothing() {
    assert!(!analyze("shop.pcap --json").stdout.contains("assumes"));
}

#[test]
fn identical_messages_that_are_each_delivered_once_are_no_loop() {
    let mut talk = Talk::default();
    let mut worker = talk.login("worker").consume("q");
    for _ in 0..13 {
        worker = worker.deliver_content("q", ("", "q"), true, &content(1, NO_PROPERTIES, b"tick"));
    }
    worker.wait(100).hang_up();
    assert_has(&analyze_pcap(talk.pcap(), "--show findings").stderr, "No findings.");
}

#[test]
fn a_return_is_not_pinned_on_a_twin_from_before_an_unbinding() {
    let story = |pause: u64| {
        let mut talk = Talk::default();
        let returned =
            crate::talk::frames::method(1, (60, 50), &[&[1, 56], &short("NO_ROUTE"), &short("x"), &short("k")]);
        let turn = talk.login("alice").publish("x", "k", "tick").wait(pause);
        let turn = turn.call((50, 50), &[&[0, 0], &short("q"), &short("x"), &short("k"), &[0; 4]], &[]);
        turn.publish("x", "k", "tick").broker(&[returned, content(1, NO_PROPERTIES, b"tick")].concat());
        Trace::of(&talk).pick("publish", "outcome")
    };
    assert_eq!(story(1000), json!(["sent", "returned"]));
    assert_eq!(story(1), json!([null, null]));
}
