//! Large estates: many queues, bindings, channels and connections, within and beyond `--memory`.

use serde_json::json;

use crate::run::{Trace, analyze_pcap, assert_has};
use crate::talk::frames::*;
use crate::talk::{Talk, v10};

#[test]
fn twins_are_decided_in_each_of_many_queues() {
    let mut talk = Talk::default();
    let sender = talk.login("clock").declare_exchange("ticks", "fanout").id;
    let worker = talk.login("worker").id;
    let queues: Vec<String> = (0..300).map(|number| format!("q{number}")).collect();
    for queue in &queues {
        talk.on(worker).declare_queue(queue).bind(queue, "ticks", "").consume(queue);
    }
    for _ in 0..3 {
        talk.on(sender).wait(10_000).publish("ticks", "", "tick");
        for queue in &queues {
            talk.on(worker).deliver(queue, "ticks", "", "tick").ack_last();
        }
    }
    let trace = Trace::of(&talk);
    let expected: Vec<_> = trace.events("publish").flat_map(|publish| vec![&publish["id"]; 300]).collect();
    assert_eq!(trace.pick("deliver", "publish/id"), json!(expected));
}

#[test]
fn routes_follow_each_change_of_the_bindings() {
    let mut talk = Talk::default();
    let unbind = |queue| method(1, (50, 50), &[&[0, 0], &short(queue), &short("x"), &short("a.#"), EMPTY_TABLE]);
    let unbound = method(1, (50, 51), &[]);
    // The first binding is seen before the exchange's type.
    let turn = talk.login("shop").bind("one", "x", "a.#").declare_exchange("x", "topic").publish("x", "a.1", "1");
    let turn = turn.bind("two", "x", "a.#").bind("two", "x", "a.#").bind("three", "x", "*.2");
    let turn = turn.publish("x", "a.1", "2").declare_exchange("x", "topic").publish("x", "a.2", "3");
    turn.client(&unbind("two")).broker(&unbound).publish("x", "a.2", "4");
    let routes = json!([["one"], ["one", "two"], ["one", "three", "two"], ["one", "three"]]);
    assert_eq!(Trace::of(&talk).pick("publish", "routed_queues"), routes);
}

#[test]
fn queues_that_are_only_probed_do_not_push_out_the_bindings() {
    let mut talk = Talk::default();
    let mut turn = talk.login("shop").declare_exchange("x", "direct").declare_queue("q").bind("q", "x", "k");
    for number in 0..6000 {
        let name = short(&format!("job.{number}"));
        turn = turn.call((50, 10), &[&[0, 0], &name, &[1], EMPTY_TABLE], &[&name, &[0; 8]]);
    }
    turn.publish("x", "k", "late").consume("q").deliver("q", "x", "k", "late");
    let output = analyze_pcap(talk.pcap(), "--json --memory 16M");
    assert_eq!(output.trace().pick("publish", "routed_queues"), json!([["q"]]));
    assert_eq!(output.trace().pick("deliver", "publish/user"), json!(["shop"]));
    assert_has(&output.stderr, "unused queues were forgotten");
}

#[test]
fn long_lists_of_queues_are_charged_once_each() {
    let run = |rebinds: bool| {
        let mut talk = Talk::default();
        let mut turn = talk.login("shop").declare_exchange("x", "fanout");
        for number in 0..1000 {
            turn = turn.bind(&format!("q{number}"), "x", "");
        }
        for number in 0..1200 {
            let key = number.to_string();
            turn = turn.bind("q0", "x", if rebinds { &key } else { "" }).publish("x", &key, &key);
        }
        analyze_pcap(talk.pcap(), "--fields id --memory 16M").stderr
    };
    assert_has(&run(true), "old publishes were forgotten");
    assert!(!run(false).contains("old publishes"));
}

#[test]
fn a_forgotten_login_is_not_said_to_be_missing() {
    let mut talk = Talk::default();
    let first = talk.login("early").id;
    for _ in 0..4200 {
        talk.connect().client(GREETING).offer("other");
    }
    talk.on(first).publish("x", "k", "late");
    let said = analyze_pcap(talk.pcap(), "--json --memory 16M").stderr;
    assert_has(&said, "had to be forgotten, and their logins with them");
    assert!(!said.contains("not captured"), "{said}");
}

#[test]
fn a_client_that_leaks_channels_costs_no_other_its_consumers() {
    let mut talk = Talk::default();
    let worker = talk.login("worker").consume("q").id;
    let opens: Vec<u8> = (2..30_000).flat_map(|channel| method(channel, (60, 80), &[&[0; 9]])).collect();
    talk.login("leaky").client(&opens);
    talk.on(worker).deliver("q", "", "q", "job").ack(1);
    let output = analyze_pcap(talk.pcap(), "--json --memory 16M");
    assert_eq!(output.trace().pick("deliver", "queue outcome"), json!([["q", "acked"]]));
    assert_has(&output.stderr, "had their channels and consumers forgotten");
}

#[test]
fn a_wrong_frame_size_swallows_no_later_message() {
    let message = publish(1, "x", "k", NO_PROPERTIES, b"bad");
    let header = publish_method(1, "x", "k").len();
    for frame_start in [0, header, header + content_header(1, 3, NO_PROPERTIES).len()] {
        let mut bad = message.clone();
        bad[frame_start + 4] ^= 1;
        let mut talk = Talk::default();
        talk.login("shop").client(&bad).publish("x", "k", "one").publish("x", "k", "two");
        let trace = Trace::of(&talk);
        let whole = trace.events("publish").filter(|publish| publish["incomplete"] != true);
        assert_eq!(json!(Vec::from_iter(whole.map(|publish| &publish["body"]))), json!(["one", "two"]));
        assert_eq!(trace.events("capture.malformed").count(), 1);
    }
}

#[test]
fn a_wrong_size_of_a_transfer_swallows_no_later_message() {
    let mut bad = v10::transfer(v10::CLIENT, (0, 0), &[], &v10::data("bad"));
    bad[1] ^= 1;
    let mut talk = Talk::default();
    let turn = talk.login_v10("shop").attach(0, true, "/queues/q").client(&bad);
    turn.send(1, &v10::data("one")).send(2, &v10::data("two")).send(3, &v10::data("three"));
    let trace = Trace::of(&talk);
    let whole = trace.events("publish").filter(|publish| publish["incomplete"] != true);
    assert_eq!(json!(Vec::from_iter(whole.map(|publish| &publish["body"]))), json!(["one", "two", "three"]));
}
