//! MQTT: what recordings of a healthy RabbitMQ do not show.

use serde_json::json;

use crate::run::{Trace, analyze_pcap, assert_has};
use crate::speak::connect;
use crate::speak::mqtt::Version::{V3, V5};
use crate::speak::mqtt::{DISCONNECT, Options, PORT, QOS_0, QOS_1, RETAIN, packet, sized, string, user_property};
use crate::talk::frames::{self, entry, headers, text_entry};
use crate::talk::{PASSWORD, Talk};

/// An AMQP connection shows that the host runs RabbitMQ.
fn on_rabbitmq() -> Talk {
    let mut talk = Talk::default();
    talk.login("admin");
    talk
}

#[test]
fn nothing_of_rabbitmq_is_said_of_a_broker_that_shows_no_sign_of_it() {
    let mut talk = Talk::default();
    let screen = V3.subscribe(V3.login(&mut talk, "screen"), "#", 1).id;
    V3.login(&mut talk, "lamp")
        .client(&V3.publish(QOS_0, 0, "hall/a", "on"))
        .client(&V3.publish(QOS_0, 0, "hall/b", "on"));
    talk.on(screen).broker(&V3.publish(QOS_0, 0, "hall/b", "on"));
    let trace = Trace::of(&talk);
    assert_eq!(
        trace.pick("deliver", "vhost exchange routing_key queue address"),
        json!([[null, null, null, null, "hall/b"]])
    );
    assert_eq!(trace.pick("deliver", "publish/id")[0], trace.pick("publish", "id")[1]);
    let chosen = analyze_pcap(talk.pcap(), "--json --routing-key hall/b").trace();
    assert_eq!(
        [chosen.pick("publish", "address"), chosen.pick("deliver", "address")],
        [json!(["hall/b"]), json!(["hall/b"])]
    );
}

#[test]
fn one_subscription_gets_a_message_once_whatever_its_qos() {
    let mut talk = Talk::default();
    let screen = V3.subscribe(V3.login(&mut talk, "screen"), "#", 1).id;
    let lamp = V3.login(&mut talk, "lamp").id;
    for (qos, id) in [(QOS_0, 0), (QOS_1, 1)] {
        talk.on(lamp).wait(1_000_000).client(&V3.publish(qos, id, "hall/a", "on"));
        talk.on(screen).broker(&V3.publish(qos, id, "hall/a", "on"));
    }
    let trace = Trace::of(&talk);
    assert_eq!(trace.pick("deliver", "publish/id"), trace.pick("publish", "id"));
}

#[test]
fn a_vhost_in_the_user_name_makes_rabbitmq_an_assumption_that_qos_2_ends() {
    let mut talk = Talk::default();
    V3.login(&mut talk, "shop:lamp")
        .client(&V3.publish(4, 1, "a/b", "one"))
        .broker(&packet(0x50, &[&[0, 1]]))
        .client(&V3.publish(QOS_0, 0, "a/b", "two"));
    let expected = json!([["a.b", true, "confirmed"], [null, null, "sent"]]);
    assert_eq!(Trace::of(&talk).pick("publish", "routing_key mqtt/route_assumed outcome"), expected);
}

#[test]
fn a_refused_login_is_a_finding_and_shows_no_password() {
    let mut talk = on_rabbitmq();
    connect(&mut talk, PORT).client(&V3.connect("shop:lamp", &Options::default())).broker(&[0x20, 2, 0, 4]).hang_up();
    let output = analyze_pcap(talk.pcap(), "--json --events all");
    let refused = output.trace().pick("connection.refused", "user vhost reply_text");
    assert_eq!(refused, json!([["lamp", "shop", "bad user name or password"]]));
    assert!(!output.stdout.contains(PASSWORD));
    assert_has(&analyze_pcap(talk.pcap(), "--show findings").stdout, "bad user name or password");
}

#[test]
fn a_gap_ends_what_is_known_of_aliases() {
    let mut talk = on_rabbitmq();
    let aliased = |topic, body: &str| V5.publish_with(QOS_0, 0, topic, &[0x23, 0, 1], body.as_bytes());
    let lamp = V5.login(&mut talk, "lamp").client(&aliased("old", "1")).client(&aliased("", "2")).id;
    talk.unseen(|talk| _ = talk.on(lamp).client(&aliased("new", "3")));
    talk.on(lamp).client(&aliased("", "4"));
    assert_eq!(Trace::of(&talk).pick("publish", "body routing_key"), json!([["1", "old"], ["2", "old"], ["4", null]]));
}

#[test]
fn a_body_that_may_begin_with_a_zero_is_not_guessed_until_a_packet_shows_the_version() {
    for (version, answer, body) in [(V5, V5.ack(1), "0801"), (V3, V3.publish(QOS_0, 0, "echo", "text"), "000801")] {
        let mut talk = on_rabbitmq();
        let lamp = talk.unseen(|talk| version.login(talk, "lamp").id);
        let publish = packet(0x32, &[&string("hall/a"), &[0, 1, 0, 8, 1, 0xff]]);
        talk.on(lamp).client(&publish).broker(&answer).client(&publish);
        let expected = json!([[true, null, ""], [null, body.len() / 2 + 1, format!("{body}ff")]]);
        assert_eq!(Trace::of(&talk).pick("publish", "incomplete body_size body"), expected, "{version:?}");
    }
}

#[test]
fn a_gap_in_a_body_costs_only_that_message() {
    let mut talk = on_rabbitmq();
    let large = V3.publish(QOS_1, 1, "a", &"x".repeat(3000));
    let lamp = V3.login(&mut talk, "lamp").client(&large[..1000]).id;
    talk.unseen(|talk| _ = talk.on(lamp).client(&large[1000..2000]));
    talk.on(lamp).client(&[&large[2000..], &V3.publish(QOS_0, 0, "a", "next")].concat()).broker(&V3.ack(1));
    let expected = json!([[3000, true, "confirmed"], [4, null, "sent"]]);
    assert_eq!(Trace::of(&talk).pick("publish", "body_size incomplete outcome"), expected);
}

#[test]
fn a_will_is_a_publish_unless_the_client_says_goodbye_or_may_have() {
    let options = Options { will: Some(("gone", "bye", &[])), ..Options::default() };
    let mut talk = on_rabbitmq();
    V3.login_with(&mut talk, "polite", &options).client(DISCONNECT).hang_up();
    let unsure = V3.login_with(&mut talk, "unsure", &options).id;
    talk.unseen(|talk| _ = talk.on(unsure).client(DISCONNECT));
    talk.on(unsure).hang_up();
    V5.login_with(&mut talk, "asking", &options).client(&[0xe0, 1, 4]).hang_up();
    V3.login_with(&mut talk, "dead", &options).hang_up();
    V3.login_with(&mut talk, "alive", &options);
    assert_eq!(Trace::of(&talk).pick("publish", "user mqtt/will"), json!([["asking", true], ["dead", true]]));
}

#[test]
fn a_delayed_will_fires_only_if_its_client_stays_away() {
    let options = Options { lasts: true, will: Some(("gone", "bye", &[0x18, 0, 0, 0, 2])), ..Options::default() };
    let mut talk = on_rabbitmq();
    let screen = V3.subscribe(V3.login(&mut talk, "screen"), "gone", 0).id;
    V5.login_with(&mut talk, "back", &options).hang_up();
    V5.login_with(&mut talk, "away", &options).hang_up().wait(1000);
    V5.login_with(&mut talk, "back", &Options { is_resumed: true, ..options }).wait(1000);
    talk.on(screen).broker(&V3.publish(QOS_0, 0, "gone", "bye"));
    let trace = Trace::of(&talk);
    assert_eq!(trace.pick("publish", "user packet"), json!([["away", null]]));
    assert_eq!(trace.pick("deliver", "publish/user"), json!(["away"]));
}

#[test]
fn a_retained_message_is_the_latest_even_if_nobody_subscribed_to_it() {
    let mut talk = on_rabbitmq();
    for user in ["first", "second"] {
        V5.login(&mut talk, user)
            .client(&V5.publish(QOS_1 | RETAIN, 1, "mode", "eco"))
            .broker(&[0x40, 3, 0, 1, 0x10])
            .wait(500);
    }
    V3.login(&mut talk, "passing").client(&V3.publish(QOS_0, 0, "mode", "eco"));
    V3.subscribe(V3.login(&mut talk, "screen"), "mode", 0).broker(&V3.publish(RETAIN, 0, "mode", "eco"));
    let expected = json!([["second", "order", null, null]]);
    assert_eq!(Trace::of(&talk).pick("deliver", "publish/user publish/match publish/assumes queue"), expected);
}

#[test]
fn one_body_on_a_thousand_topics_is_told_apart_by_them() {
    let mut talk = on_rabbitmq();
    let screen = V3.subscribe(V3.login(&mut talk, "screen"), "#", 0).id;
    let backend = talk.login("backend").declare_queue("q").bind("q", "amq.topic", "#").consume("q").id;
    let gateway = V3.login(&mut talk, "gateway").id;
    for number in 0..1000 {
        talk.on(gateway).client(&V3.publish(QOS_0, 0, &format!("lamp/{number}"), "on"));
    }
    for number in 0..1000 {
        talk.on(screen).broker(&V3.publish(QOS_0, 0, &format!("lamp/{number}"), "on"));
        talk.on(backend).deliver("q", "amq.topic", &format!("lamp.{number}"), "on").ack_last();
    }
    let trace = Trace::of(&talk);
    let twice: Vec<_> = trace.events("publish").flat_map(|publish| [&publish["id"]; 2]).collect();
    assert_eq!(trace.pick("deliver", "publish/id"), json!(twice));
}

#[test]
fn what_is_over_the_limit_is_malformed_and_the_next_packet_is_read() {
    let huge_properties = sized(&vec![0; 2 << 20]);
    let huge = [packet(0x82, &[&vec![0; 2 << 20]]), packet(0x30, &[&string("a"), &huge_properties])];
    for start in huge.map(|packet| packet[..64].to_vec()) {
        let mut talk = on_rabbitmq();
        V5.login(&mut talk, "lamp").client(&start).client(&V5.publish(QOS_0, 0, "hall", "on"));
        let trace = Trace::of(&talk);
        assert_eq!(trace.pick("capture.malformed", "reason"), json!(["its size is over the limit"]));
        assert_eq!(trace.pick("publish", "body"), json!(["on"]));
    }
}

#[test]
fn the_wireshark_format_says_that_it_leaves_mqtt_out() {
    let mut talk = on_rabbitmq();
    V3.login(&mut talk, "lamp").client(&V3.publish(QOS_0, 0, "hall", "on"));
    assert_has(&analyze_pcap(talk.pcap(), "--format wireshark").stderr, "holds only AMQP");
}

#[test]
fn only_what_both_protocols_carry_tells_publishes_apart() {
    let mut talk = on_rabbitmq();
    let screen = V5.subscribe(V5.login(&mut talk, "screen"), "#", 0).id;
    let zone = |name| [text_entry("zone", name), entry("path", b'A', &[0; 4]), entry("urgent", b't', &[1])];
    for name in ["north", "south"] {
        talk.login(name).client(&frames::publish(1, "amq.topic", "a", &headers(&zone(name)), b"on"));
    }
    let shown = [user_property("urgent", "true"), user_property("zone", "south")].concat();
    talk.on(screen).broker(&V5.publish_with(QOS_0, 0, "a", &shown, b"on"));
    assert_eq!(Trace::of(&talk).pick("deliver", "publish/user publish/match"), json!([["south", "unique"]]));
}
