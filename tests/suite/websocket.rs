//! WebSocket as a wrapping: it changes no record, and gives none of its upgrade away.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use crate::run::{Trace, analyze_pcap, assert_has};
use crate::speak::mqtt::{QOS_0, Version::V3};
use crate::speak::websocket::{COOKIE, frame, wrap, wrap_compressed, wrap_with};
use crate::speak::{connect, stomp};
use crate::talk::{PASSWORD, Talk, v10};

fn report(number: u32) -> Vec<u8> {
    stomp::send("/topic/reports", "", &format!("report number {number} of the very same kind"))
}

/// The second of four reports is not captured.
fn reports_with_a_gap() -> Talk {
    let mut talk = Talk::default();
    let page = stomp::login(&mut talk, "page").client(&report(1)).id;
    talk.unseen(|talk| _ = talk.on(page).client(&report(2)));
    talk.on(page).client(&report(3)).client(&report(4));
    talk
}

#[test]
fn amqp_1_0_is_read_in_it() {
    let mut talk = Talk::default();
    talk.login_v10("page").attach(0, true, "/queues/q").send(0, &v10::data("job"));
    assert_eq!(
        Trace::of(&wrap(talk)).pick("publish", "protocol websocket user body"),
        json!([["1.0", true, "page", "job"]])
    );
}

#[test]
fn only_the_user_of_the_upgrade_reaches_the_output() {
    let mut talk = Talk::default();
    connect(&mut talk, 443)
        .client(&stomp::frame("CONNECT", "accept-version:1.2", ""))
        .broker(&stomp::frame("CONNECTED", "", ""))
        .client(&report(1));
    let login = STANDARD.encode(format!("page:{PASSWORD}"));
    let talk = wrap_with(talk, &format!("Authorization: Basic {login}\r\n"), |_, by_client, bytes| {
        frame(0x81, by_client, bytes)
    });
    let output = analyze_pcap(talk.pcap(), "--json --events all");
    assert_eq!(output.trace().pick("publish", "user"), json!(["page"]));
    assert!(
        [PASSWORD, COOKIE, &login]
            .iter()
            .all(|secret| !output.stdout.contains(secret) && !output.stderr.contains(secret))
    );
}

#[test]
fn frames_are_found_again_after_a_gap() {
    for talk in [wrap(reports_with_a_gap()), wrap_compressed(reports_with_a_gap(), false)] {
        assert_eq!(Trace::of(&talk).events("publish").count(), 3);
    }
}

#[test]
fn what_needs_a_lost_dictionary_is_a_gap_and_no_message() {
    let trace = Trace::of(&wrap_compressed(reports_with_a_gap(), true));
    assert_eq!(trace.events("publish").count(), 1);
    assert_eq!(trace.pick("capture.gap", "cause"), json!(["lost", "unreadable", "unreadable"]));
}

#[test]
fn a_connection_from_before_the_capture_is_read_on_any_port() {
    for port in [15675, 8080] {
        let mut talk = Talk::default();
        let lamp = talk.unseen(|talk| connect(talk, port).id);
        talk.on(lamp).client(&V3.publish(QOS_0, 0, "hall/a", "on")).broker(&V3.publish(QOS_0, 0, "hall/b", "off"));
        let trace = Trace::of(&wrap(talk));
        assert_eq!(trace.pick("publish", "server_port websocket body"), json!([[port, true, "on"]]));
        assert_eq!(trace.pick("deliver", "body"), json!(["off"]));
    }
}

#[test]
fn the_port_of_web_mqtt_makes_up_for_a_short_topic() {
    let mut talk = Talk::default();
    let lamp = talk.unseen(|talk| connect(talk, 15675).id);
    talk.on(lamp).client(&V3.publish(QOS_0, 0, "up", "on"));
    assert_eq!(Trace::of(&wrap(talk)).pick("publish", "routing_key body"), json!([["up", "on"]]));
}

#[test]
fn compression_from_before_the_capture_is_named() {
    let mut talk = Talk::default();
    let page = talk.unseen(|talk| connect(talk, 15674).client(&report(1)).id);
    talk.on(page).client(&report(2));
    assert_has(
        &analyze_pcap(wrap_compressed(talk, true).pcap(), "").stderr,
        "compression whose start was not captured",
    );
}

#[test]
fn inflating_stops_at_the_limits() {
    let huge = V3.publish(QOS_0, 0, "a", &"x".repeat(17 << 20));
    let many = V3.publish(QOS_0, 0, "a", "").repeat(200_000);
    for bomb in [huge, many] {
        let mut talk = Talk::default();
        V3.login(&mut talk, "lamp").client(&bomb);
        let trace = Trace::of(&wrap_compressed(talk, true));
        assert!(trace.events("capture.gap").any(|gap| gap["cause"] == "limit"));
        assert!(trace.events("publish").count() < 10_000);
        assert!(trace.events("publish").all(|own| own["body_size"] == 0 || own["incomplete"] == true));
    }
}

#[test]
fn a_websocket_of_another_application_gives_nothing() {
    let mut talk = Talk::default();
    connect(&mut talk, 8080).client(br#"{"chat":"hello"}"#).broker(br#"{"chat":"hi"}"#);
    assert_eq!(Trace::of(&wrap(talk)).0.len(), 0);
}
