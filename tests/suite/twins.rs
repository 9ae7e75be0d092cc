//! Identical messages, as RabbitMQ really handles them, and what a link says that it assumes.

use serde_json::json;

use crate::recording::{Recording, allows};
use crate::run::{Trace, analyze, analyze_pcap, assert_has, saved};
use crate::talk::frames::{NO_PROPERTIES, content, entry, headers, method, publish, short};
use crate::talk::{Talk, Turn};

const RECORDINGS: [&str; 27] = [
    "blocked-twins",
    "broker-restart",
    "committed-to-full-quorum",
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

#[test]
fn the_last_message_of_a_counted_backlog_may_be_a_captured_one() {
    let mut talk = Talk::default();
    let alice = talk.login("alice").select_confirms().publish("", "q", "tick").confirm(1).wait(1500).id;
    let counts = [0, 0, 0, 2, 0, 0, 0, 0];
    talk.on(alice).call((50, 10), &[&[0, 0], &short("q"), &[1], &[0; 4]], &[&short("q"), &counts]).wait(10);
    talk.on(alice).publish("", "q", "tick").confirm(2).wait(10);
    talk.login("bob").consume("q").deliver("q", "", "q", "old").deliver("q", "", "q", "tick");
    let trace = Trace::of(&talk);
    let (first, last) = (trace.events("publish").next().unwrap(), trace.events("deliver").last().unwrap());
    assert!(allows(&last["publish"], first), "{last}");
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

fn give_back(turn: Turn<'_>) -> Turn<'_> {
    let returned = method(1, (60, 50), &[&[1, 56], &short("NO_ROUTE"), &short("x"), &short("k")]);
    turn.broker(&[returned, content(1, NO_PROPERTIES, b"tick")].concat())
}

fn unbind(turn: Turn<'_>) -> Turn<'_> {
    turn.call((50, 50), &[&[0, 0], &short("q"), &short("x"), &short("k"), &[0; 4]], &[])
}

#[test]
fn a_return_is_not_pinned_on_a_twin_from_before_an_unbinding() {
    let mut talk = Talk::default();
    let mut alice = unbind(talk.login("alice").publish("x", "k", "tick"));
    for _ in 0..3 {
        alice = give_back(alice.wait(600).publish("x", "k", "tick"));
    }
    assert_eq!(Trace::of(&talk).pick("publish", "outcome"), json!([null, null, "returned", "returned"]));
}

#[test]
fn publishes_that_waited_through_an_alarm_are_returned_in_order() {
    let mut talk = Talk::default();
    let alice = talk.login("alice").publish("x", "k", "tick").broker(&method(0, (10, 60), &[&short("low on memory")]));
    give_back(give_back(alice.wait(1500).publish("x", "k", "tick").broker(&method(0, (10, 61), &[]))));
    let trace = Trace::of(&talk);
    assert_eq!(trace.pick("return", "publish/id"), trace.pick("publish", "id"));
}

#[test]
fn a_stream_that_is_declared_anew_has_new_links() {
    let first = headers(&[entry("x-stream-offset", b'l', &[0; 8])]);
    let mut talk = Talk::default();
    for user in ["alice", "bob"] {
        let turn =
            talk.login(user).declare_queue("q").select_confirms().publish("", "q", "tick").confirm(1).consume("q");
        let turn = turn.deliver_content("q", ("", "q"), false, &content(1, &first, b"tick")).wait(100);
        turn.call((50, 40), &[&[0, 0], &short("q"), &[0]], &[&[0; 4]]).wait(100);
    }
    let trace = Trace::of(&talk);
    let links = trace.pick("deliver", "publish");
    assert!(
        trace.events("publish").zip(links.as_array().unwrap()).all(|(publish, link)| allows(link, publish)),
        "{links}"
    );
}

#[test]
fn one_body_with_many_timestamps_links_although_its_publisher_is_older_than_the_capture() {
    let mut talk = Talk::default();
    let clock = talk.unseen(|talk| talk.login("clock").id);
    let worker = talk.login("worker").consume("q").id;
    for second in 1..=400u64 {
        let stamped = [&[0, 0x40][..], &second.to_be_bytes()].concat();
        talk.on(clock).wait(1000).client(&publish(1, "", "q", &stamped, b"tick"));
        talk.on(worker).deliver_content("q", ("", "q"), false, &content(1, &stamped, b"tick")).ack_last();
    }
    let trace = Trace::of(&talk);
    assert_eq!(trace.pick("deliver", "publish/id"), trace.pick("publish", "id"));
}

#[test]
fn a_slow_ack_or_an_exchange_named_like_its_queue_leaves_no_doubt_on_later_messages() {
    let mut talk = Talk::default();
    let mut worker =
        talk.login("worker").consume("q").deliver("q", "q", "k", "old").wait(40_000).prefetch(1).ack_last();
    for _ in 0..3 {
        worker = worker.wait(2000).publish("q", "k", "tick").deliver("q", "q", "k", "tick");
        let tag = worker.last_tag();
        worker = worker
            .reject(tag, true)
            .deliver_content("q", ("q", "k"), true, &content(1, NO_PROPERTIES, b"tick"))
            .ack_last();
    }
    let trace = Trace::of(&talk);
    let first_two: Vec<_> = trace.events("deliver").skip(1).take(2).map(|own| &own["publish"]).collect();
    assert!(first_two.iter().all(|link| link["id"].is_number() && link.get("assumes").is_none()), "{first_two:?}");
}
