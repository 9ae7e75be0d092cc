//! Inputs that broke other AMQP parsers.

use serde_json::json;

use crate::run::{Trace, analyze_pcap, assert_has};
use crate::talk::frames::*;
use crate::talk::{Talk, packets};

fn published(properties: &[u8], body: &[u8]) -> Trace {
    let mut talk = Talk::default();
    talk.login("shop").client(&publish(1, "x", "k", properties, body)).publish("x", "k", "next");
    let trace = Trace::of(&talk);
    assert_eq!(trace.pick("publish", "body")[1], "next");
    trace
}

fn header_values(entries: &[Vec<u8>]) -> serde_json::Value {
    published(&headers(entries), b"body").pick("publish", "properties/headers")[0].take()
}

#[test]
fn a_body_over_many_segments_and_frames_is_one_message() {
    let trace = published(NO_PROPERTIES, &vec![b'a'; 300_000]);
    assert_eq!(trace.pick("publish", "body_size body_truncated incomplete")[0], json!([300_000, true, null]));
}

#[test]
fn malformed_frames_cost_only_themselves() {
    let overflowing = [&[1, 0, 1][..], &[0xff; 4], &[0; 9]].concat();
    let endless_table = method(1, (50, 10), &[&[0, 0], &short("q"), &[0], &[0xff; 4], b"abc"]);
    for bad in [overflowing, endless_table, frame(2, 1, &[0, 60]), method(1, (99, 99), &[])] {
        let mut talk = Talk::default();
        talk.login("shop").publish("x", "k", "before").client(&bad).publish("x", "k", "after");
        let trace = Trace::of(&talk);
        assert_eq!(trace.pick("publish", "user body"), json!([["shop", "before"], ["shop", "after"]]));
        assert_eq!(trace.events("capture.malformed").count(), 1);
    }
}

#[test]
fn tables_nested_without_end_are_cut_off() {
    let nested = (0..5000).fold(Vec::new(), |inner, _| entry("a", b'F', &long(&inner)));
    assert_has(&header_values(&[nested]).to_string(), "too_deep");
}

#[test]
fn a_greeting_with_part_of_a_frame_is_cut_short() {
    let mut talk = Talk::default();
    talk.connect().client(&[GREETING, &method(0, (10, 11), &[&[0; 40]])[..20]].concat());
    assert_eq!(Trace::of(&talk).pick("capture.gap", "cause bytes"), json!([["ended", 32]]));
}

#[test]
fn a_long_run_of_invalid_data_gives_one_warning() {
    let mut talk = Talk::default();
    let turn = (0..200).fold(talk.login("shop"), |turn, _| turn.client(&method(1, (60, 20), &[&[0, 0, 200, 1]])));
    turn.client(&[0xee; 50_000]).publish("x", "k", "after");
    let output = analyze_pcap(talk.pcap(), "--json");
    assert_eq!(output.trace().events("capture.malformed").count(), 1);
    assert_eq!(output.trace().pick("publish", "body"), json!(["after"]));
    assert_has(&output.stderr, "201 malformed frames");
}

#[test]
fn a_gap_is_reported_and_keeps_user_and_consumers() {
    let mut talk = Talk::default();
    let billing = talk.login("billing").consume("q").deliver("q", "", "q", "1").ack(1).id;
    talk.unseen(|talk| talk.on(billing).deliver("q", "", "q", "2").id);
    talk.on(billing).ack(2).deliver("q", "", "q", "3").ack(3);
    let trace = Trace::of(&talk);
    assert_eq!(trace.pick("deliver", "user queue body"), json!([["billing", "q", "1"], ["billing", "q", "3"]]));
    assert_eq!(trace.pick("capture.gap", "from cause"), json!([["broker", "lost"]]));
    assert_eq!(analyze_pcap(talk.pcap(), "--strict").status, 3);
}

#[test]
fn a_connection_from_before_the_capture_is_joined_without_a_user() {
    let mut talk = Talk::default();
    let billing = talk.unseen(|talk| talk.login("billing").consume("q").id);
    talk.on(billing).deliver("q", "x", "k", "1").ack(1);
    let output = analyze_pcap(talk.pcap(), "--json");
    assert_eq!(
        output.trace().pick("deliver", "client_ip user vhost queue outcome"),
        json!([["10.0.1.1", null, null, null, "acked"]])
    );
    assert_has(&output.stderr, "1 connection without a known user");
    assert_has(&output.stderr, "http://10.0.0.1:15672/api/connections");
}

#[test]
fn frames_inside_a_body_are_no_messages() {
    let decoy = publish(1, "decoy", "k", NO_PROPERTIES, b"inner").repeat(20);
    let outer = publish(1, "x", "k", NO_PROPERTIES, &decoy);
    let mut talk = Talk::default();
    let shop = talk.unseen(|talk| talk.login("shop").client(&outer[..100]).id);
    talk.on(shop).client(&outer[100..]).publish("x", "k", "real");
    assert_eq!(Trace::of(&talk).pick("publish", "exchange body"), json!([["x", "real"]]));
}

#[test]
fn interleaved_clients_keep_their_own_messages() {
    let mut talk = Talk::default();
    let (first, second) = (talk.login("first").id, talk.login("second").id);
    let (one, two) = (publish(1, "x", "k", NO_PROPERTIES, b"one"), publish(1, "x", "k", NO_PROPERTIES, b"two"));
    for (own, other) in one.chunks(9).zip(two.chunks(9)) {
        talk.on(first).client(own);
        talk.on(second).client(other);
    }
    assert_eq!(
        Trace::of(&talk).pick("publish", "user client_ip body"),
        json!([["first", "10.0.1.1", "one"], ["second", "10.0.1.2", "two"]])
    );
}

#[test]
fn the_letter_s_is_a_16_bit_integer() {
    let entries =
        [entry("n", b's', &[0, 128]), entry("all", b'A', &long(b"s\xff\xffs\0\x02")), text_entry("then", "ok")];
    assert_eq!(header_values(&entries), json!({"n": 128, "all": [-1, 2], "then": "ok"}));
}

#[test]
fn rare_letters_are_known() {
    let entries = [entry("L", b'L', &[0xff; 8]), entry("u", b'u', &[0xff; 2]), entry("b", b'b', &[0xff])];
    assert_eq!(header_values(&entries), json!({"L": -1, "u": 65535, "b": -1}));
}

#[test]
fn an_unknown_letter_costs_the_rest_of_its_table_and_says_so() {
    let properties =
        [vec![0x30, 0], long(&[text_entry("a", "1"), entry("odd", b'?', b"xyz")].concat()), vec![2]].concat();
    let trace = published(&properties, b"kept");
    assert_eq!(
        trace.pick("publish", "properties body")[0],
        json!([{"headers": {"a": "1", "(unreadable)": {"hex": "036f64643f78797a"}}, "delivery_mode": 2}, "kept"])
    );
}

#[test]
fn odd_timestamps_stay_numbers_in_every_format() {
    for seconds in [1_767_225_600_000, -86_400i64 as u64, u64::MAX] {
        let properties = [&[0, 0x40][..], &seconds.to_be_bytes()].concat();
        assert_eq!(published(&properties, b"").pick("publish", "properties/timestamp")[0], seconds);
        let mut talk = Talk::default();
        talk.login("shop").client(&publish(1, "x", "k", &properties, b""));
        for format in ["wireshark", "firehose", "tracing-text", "tracing-json"] {
            assert_has(&analyze_pcap(talk.pcap(), &format!("--format {format}")).stdout, "timestamp");
        }
    }
}

#[test]
fn a_binary_header_loses_nothing() {
    assert_eq!(header_values(&[entry("raw", b'S', &long(b"\x00\x53\xff"))]), json!({"raw": {"hex": "0053ff"}}));
}

#[test]
fn an_empty_body_ends_at_its_header() {
    assert_eq!(published(NO_PROPERTIES, b"").pick("publish", "body_size body incomplete")[0], json!([0, "", null]));
}

#[test]
fn a_publish_without_content_is_incomplete_and_gets_the_brokers_reason() {
    let reason = "UNEXPECTED_FRAME - expected content header for class 60, got non content header frame instead";
    let mut talk = Talk::default();
    talk.login("shop").client(&publish_method(1, "x", "first")).publish("x", "second", "body").refuse(0, 505, reason);
    assert_eq!(
        Trace::of(&talk).pick("publish", "routing_key incomplete body_size reason"),
        json!([["first", true, null, reason], ["second", null, 4, null]])
    );
}

#[test]
fn older_versions_are_read_by_their_own_layouts() {
    for (greeting, protocol, close) in [(b"AMQP\x01\x01\x08\x00", "0-8", 60), (b"AMQP\x01\x01\x00\x09", "0-9-1", 50)] {
        let mut talk = Talk::default();
        let turn = talk.connect().client(greeting).offer("old").admit().call((20, 10), &[&[0]], &[]);
        turn.publish("x", "k", "1").client(&method(0, (10, close), &[&[0, 200], &short("bye"), &[0; 4]]));
        let trace = Trace::of(&talk);
        assert_eq!(trace.pick("publish", "protocol user"), json!([[protocol, "old"]]));
        assert_eq!(trace.pick("connection.close", "reply_text"), json!(["bye"]));
        assert_eq!(trace.events("capture.malformed").count(), 0);
    }
}

#[test]
fn version_0_10_is_named_as_unsupported() {
    let mut talk = Talk::default();
    talk.connect().client(b"AMQP\x01\x01\x00\x0a").broker(b"AMQP\x01\x01\x00\x0a");
    assert_has(&analyze_pcap(talk.pcap(), "").stderr, "unsupported: AMQP 0-10");
}

#[test]
fn heartbeats_are_ordinary_frames() {
    let mut talk = Talk::default();
    talk.login("shop").client(&frame(8, 0, &[])).broker(&frame(8, 0, &[])).publish("x", "k", "1");
    let output = analyze_pcap(talk.pcap(), "--json --strict");
    assert_eq!(output.trace().0.len(), 1);
}

#[test]
fn the_default_exchange_is_a_name_like_any_other() {
    let mut talk = Talk::default();
    talk.login("shop").publish("", "q", "default").publish("x", "q", "named");
    for flags in ["--json --exchange=", "--json -x amq.default"] {
        assert_eq!(analyze_pcap(talk.pcap(), flags).trace().pick("publish", "exchange body"), json!([["", "default"]]));
    }
}

#[test]
fn what_a_snap_length_cuts_off_is_a_gap() {
    let mut talk = Talk::default();
    talk.login("shop").publish("x", "k", &"a".repeat(1000)).publish("x", "k", "small");
    let output = analyze_pcap(packets::pcap(&talk.packets(|| 1448), 200), "--json");
    assert_eq!(output.trace().pick("publish", "body_size incomplete"), json!([[1000, true], [5, null]]));
    assert_eq!(output.trace().pick("capture.gap", "cause"), json!(["snap-length"]));
    assert_has(&output.stderr, "snap length");
}

#[test]
fn bytes_beyond_a_fin_do_not_hang() {
    let mut talk = Talk::default();
    let shop = talk.login("shop").publish("x", "k", "before").hang_up().id;
    talk.writes.pop();
    talk.unseen(|talk| _ = talk.on(shop).client(b"lost"));
    talk.on(shop).client(b"stray").wait(200_000);
    talk.login("shop").publish("x", "k", "after");
    assert_eq!(Trace::of(&talk).pick("publish", "body"), json!(["before", "after"]));
}

#[test]
fn frames_in_the_rest_of_a_body_are_no_message_when_a_snap_length_cuts_them_too() {
    let inner = publish(1, "x", "never-sent", NO_PROPERTIES, &[b'.'; 100]);
    // With and without the size of the body in view.
    for (before, snap_length) in [(&b""[..], 54 + 28), (b"seen: ", 54 + 40)] {
        let body = [before, &inner].concat();
        let outer = publish(1, "x", "k", NO_PROPERTIES, &body);
        let (head, rest) = outer.split_at(outer.len() - body.len() - 1);
        let mut talk = Talk::default();
        let shop = talk.unseen(|talk| talk.login("shop").id);
        talk.on(shop).client(&method(1, (60, 80), &[&[0; 9]])).client(head).client(rest).publish("x", "after", "1");
        let pcap = packets::pcap(&talk.packets(|| 1448), snap_length);
        assert_eq!(Trace::of_pcap(pcap).pick("publish", "routing_key"), json!(["k", "after"]));
    }
}
