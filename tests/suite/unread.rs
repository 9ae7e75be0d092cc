//! Traffic to the broker that is not read: it is named, and nothing is said that it could make false.

use serde_json::json;

use crate::run::{Trace, analyze, analyze_pcap, assert_has};
use crate::talk::frames::long;
use crate::talk::{Talk, Turn};

const MQTT_CONNECT: &[u8] = b"\x10\x0c\0\x04MQTT\x04\x02\0\x3c\0\0";
const UPGRADE: &str = "GET /ws HTTP/1.1\r\nUpgrade: websocket\r\nSec-WebSocket-Key: a2V5\r\n";

fn connect(talk: &mut Talk, port: u16) -> Turn<'_> {
    talk.connect_between(["10.0.2.1:50000".parse().unwrap(), format!("10.0.0.1:{port}").parse().unwrap()])
}

fn reasons(talk: &Talk) -> serde_json::Value {
    Trace::of(talk).pick("capture.unsupported", "reason")
}

#[test]
fn each_protocol_is_known_by_its_greeting_on_any_port() {
    let over_websocket = format!("{UPGRADE}Sec-WebSocket-Protocol: v12.stomp\r\n\r\n");
    let greetings: [(&[u8], &str); 5] = [
        (MQTT_CONNECT, "MQTT"),
        (b"CONNECT\naccept-version:1.2\n\n\0", "STOMP"),
        (b"\0\0\0\x0c\0\x11\0\x01\0\0\0\x01\0\0\0\0", "the stream protocol"),
        (over_websocket.as_bytes(), "WebSocket"),
        (b"\0\x19N\0\0\0\x0d\x07\xdf\x7f\xbd\0\0\0\x01\0\x0arabbit@mq2", "inter-node traffic"),
    ];
    for (greeting, name) in greetings {
        let mut talk = Talk::default();
        talk.login("shop");
        connect(&mut talk, 9000).client(greeting);
        let output = analyze_pcap(talk.pcap(), "--strict");
        assert_eq!(output.status, 3, "{name}");
        assert_has(&output.stderr, &format!("1 connection left out as unsupported: {name} (1)"));
        assert!(!output.stderr.contains("Capture complete"));
    }
}

#[test]
fn a_connection_from_before_the_capture_is_known_by_its_port() {
    let mut talk = Talk::default();
    let device = talk.unseen(|talk| connect(talk, 1883).client(MQTT_CONNECT).id);
    talk.on(device).client(b"\x30\x05\0\x01ton");
    assert_eq!(reasons(&talk), json!(["MQTT"]));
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
    let device = connect(&mut talk, 1883).client(MQTT_CONNECT).id;
    talk.on(shop).publish("", "q", "on").deliver("q", "", "q", "on").ack_last().wait(1500);
    talk.on(device).hang_up().wait(5000);
    talk.on(shop).publish("", "q", "off").deliver("q", "", "q", "off").ack_last();
    assert_eq!(Trace::of(&talk).pick("deliver", "publish/assumes"), json!([["no-unread-client"], null]));
}

#[test]
fn what_an_mqtt_client_may_have_done_is_not_called_missing_or_unroutable() {
    let twins = analyze("unread/mqtt-twins.pcap.zst --json").trace();
    assert!(twins.events("deliver").all(|own| own["publish"]["assumes"] == json!(["no-unread-client"])));
    let mixed = "unread/mqtt-with-amqp.pcap.zst";
    assert!(analyze(&format!("{mixed} --json")).trace().events("deliver").all(|own| own["unlinked"] == "maybe-unread"));
    assert_has(&analyze(&format!("{mixed} --show journeys")).stdout, "may be in traffic that was not read");
    let findings = analyze(&format!("{mixed} --show findings"));
    assert_eq!(findings.stdout, "");
    assert_has(&findings.stderr, "Not checked: whether 6 publishes reached a queue");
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
