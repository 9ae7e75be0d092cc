//! Traffic to the broker that is not read: it is named, and nothing is said that it could make false.

use serde_json::json;

use crate::run::{Trace, analyze_pcap, assert_has};
use crate::talk::frames::{NO_PROPERTIES, content, long, method, short};
use crate::talk::{Talk, Turn};

const NODE_GREETING: &[u8] = b"\0\x19N\0\0\0\x0d\x07\xdf\x7f\xbd\0\0\0\x01\0\x0arabbit@mq2";
const UPGRADE: &str = "GET /ws HTTP/1.1\r\nUpgrade: websocket\r\nSec-WebSocket-Key: a2V5\r\n";

fn connect(talk: &mut Talk, port: u16) -> Turn<'_> {
    talk.connect_between(["10.0.2.1:50000".parse().unwrap(), format!("10.0.0.1:{port}").parse().unwrap()])
}

fn reasons(talk: &Talk) -> serde_json::Value {
    Trace::of(talk).pick("capture.unsupported", "reason")
}

#[test]
fn another_node_is_known_by_its_greeting_on_any_port() {
    let mut talk = Talk::default();
    talk.login("shop");
    connect(&mut talk, 9000).client(NODE_GREETING);
    let output = analyze_pcap(talk.pcap(), "--strict");
    assert_eq!(output.status, 3);
    assert_has(&output.stderr, "1 connection left out as unsupported: inter-node traffic (1)");
    assert!(!output.stderr.contains("Capture complete"));
}

#[test]
fn a_connection_from_before_the_capture_is_known_by_its_port() {
    for (port, reason) in [(25672, "inter-node traffic"), (1883, "no frames on a port of MQTT, STOMP or streams")] {
        let mut talk = Talk::default();
        let peer = talk.unseen(|talk| connect(talk, port).id);
        talk.on(peer).client(&[0xff; 100]);
        assert_eq!(reasons(&talk), json!([reason]));
    }
}

#[test]
fn tls_without_a_key_is_named_on_the_port_of_any_protocol() {
    for port in [8883, 61614, 5551, 15676] {
        let mut talk = Talk::default();
        let device = talk.unseen(|talk| connect(talk, port).id);
        talk.on(device).client(&[&[23, 3, 3, 0, 40][..], &[9; 40]].concat());
        assert_eq!(Trace::of(&talk).pick("capture.encrypted", "server_port"), json!([port]));
    }
}

#[test]
fn traffic_that_moves_no_messages_is_not_named() {
    let tool = b"\0\x22N\0\0\0\x0d\x07\xdf\x7f\xbd\0\0\0\x01\0\x13rabbitmqcli-1-r@mq1";
    for (port, greeting) in
        [(25672, &tool[..]), (8080, UPGRADE.as_bytes()), (15672, b"GET /api/overview HTTP/1.1\r\n\r\n")]
    {
        let mut talk = Talk::default();
        connect(&mut talk, port).client(greeting);
        assert_eq!(reasons(&talk), json!([]), "{port}");
    }
}

#[test]
fn a_link_assumes_no_unread_client_only_while_its_message_could_be_in_the_queue() {
    let mut talk = Talk::default();
    let shop = talk.login("shop").declare_queue("q").consume("q").id;
    let device = connect(&mut talk, 25672).client(NODE_GREETING).id;
    talk.on(shop).publish("", "q", "on").deliver("q", "", "q", "on").ack_last().wait(1500);
    talk.on(device).hang_up().wait(5000);
    talk.on(shop).publish("", "q", "off").deliver("q", "", "q", "off").ack_last();
    assert_eq!(Trace::of(&talk).pick("deliver", "publish/assumes"), json!([["no-unread-client"], null]));
}

#[test]
fn what_an_unread_client_may_have_done_is_not_called_missing_or_unroutable() {
    let mut talk = Talk::default();
    connect(&mut talk, 25672).client(NODE_GREETING);
    talk.login("shop").declare_queue("q").consume("q").deliver("q", "amq.topic", "up", "on").ack_last();
    let silent =
        [method(1, (60, 40), &[&[0, 0], &short("amq.topic"), &short("down"), &[0]]), content(1, NO_PROPERTIES, b"off")];
    talk.login("backend").bind("q", "amq.topic", "dawn").client(&silent.concat());
    assert_eq!(Trace::of(&talk).pick("deliver", "unlinked"), json!(["maybe-unread"]));
    assert_has(&analyze_pcap(talk.pcap(), "--show journeys").stdout, "may be in traffic that was not read");
    let findings = analyze_pcap(talk.pcap(), "--show findings");
    assert_eq!(findings.stdout, "");
    assert_has(&findings.stderr, "Not checked: whether 1 publish reached a queue");
}

#[test]
fn early_data_is_given_as_the_reason_why_tls_is_not_read() {
    let early_data_extension = [0, 4, 0, 42, 0, 0];
    let hello = [&[3, 3][..], &[7; 32], &[0, 0, 2, 0x13, 1, 1, 0], &early_data_extension].concat();
    let message = [&[1][..], &long(&hello)[1..]].concat();
    let record = |kind: u8, body: &[u8]| [&[kind, 3, 3][..], &long(body)[2..]].concat();
    let mut talk = Talk::default();
    connect(&mut talk, 5671).client(&record(22, &message)).client(&record(23, &[9; 40]));
    assert_has(&analyze_pcap(talk.pcap(), "").stderr, "it begins with early data");
}
