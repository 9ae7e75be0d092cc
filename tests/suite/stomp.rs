//! STOMP: what recordings of a healthy RabbitMQ do not show.

use serde_json::json;

use crate::run::{Trace, analyze_pcap, assert_has};
use crate::speak::connect;
use crate::speak::stomp::{PORT, frame, login, login_to, message, receipt, send, settle, subscribe};
use crate::talk::{PASSWORD, Talk};

#[test]
fn another_broker_has_destinations_and_no_exchanges() {
    let mut talk = Talk::default();
    let turn = subscribe(login_to(&mut talk, "worker", "ActiveMQ/6.1"), "a", "/queue/a", "client");
    let worker = subscribe(turn, "b", "/queue/b", "client").id;
    login_to(&mut talk, "shop", "ActiveMQ/6.1")
        .client(&send("/queue/a", "", "job"))
        .client(&send("/queue/b", "", "job"));
    for name in ["a", "b"] {
        let headers = format!("destination:/queue/{name} subscription:{name} message-id:{name}1 ack:{name}1");
        talk.on(worker).broker(&frame("MESSAGE", &headers, "job"));
    }
    talk.on(worker).client(&frame("ACK", "id:b1", "")).hang_up();
    let trace = Trace::of(&talk);
    let expected = json!([[null, null, null, "/queue/a", "unacked"], [null, null, null, "/queue/b", "acked"]]);
    assert_eq!(trace.pick("deliver", "vhost exchange queue address outcome"), expected);
    assert_eq!(trace.pick("deliver", "publish/id"), trace.pick("publish", "id"));
}

#[test]
fn an_error_is_laid_on_the_send_that_it_names() {
    let mut talk = Talk::default();
    login(&mut talk, "shop")
        .client(&send("/topic/a", "", "fine"))
        .client(&send("/exchange/gone/a", "", "lost"))
        .broker(&frame("ERROR", "message:not_found", "NOT_FOUND - no exchange 'gone' in vhost '/'\n"))
        .reset_by_broker();
    assert_eq!(Trace::of(&talk).pick("publish", "outcome"), json!(["sent", "channel-error"]));
    assert_has(&analyze_pcap(talk.pcap(), "--show findings").stdout, "no exchange 'gone'");
}

#[test]
fn an_error_that_quotes_the_login_shows_no_password() {
    let mut talk = Talk::default();
    connect(&mut talk, PORT).client(&frame("STOMP", &format!("login:shop passcode:{PASSWORD}"), "")).broker(&frame(
        "ERROR",
        "message:refused",
        &format!("login:shop passcode:{PASSWORD}"),
    ));
    let output = analyze_pcap(talk.pcap(), "--json --events all");
    assert_eq!(output.trace().pick("connection.refused", "user reply_text"), json!([["shop", "refused"]]));
    assert!(!output.stdout.contains(PASSWORD));
}

#[test]
fn without_the_subscription_an_ack_may_have_settled_earlier_deliveries() {
    let mut talk = Talk::default();
    let worker = talk.unseen(|talk| subscribe(login(talk, "worker"), "s", "/queue/q", "client").id);
    for tag in 1..=3 {
        talk.on(worker).broker(&message("s", tag, "/queue/q", "", "job"));
    }
    talk.on(worker).client(&settle("ACK", "s", 2, "")).hang_up();
    let expected = json!([[1, null, null], [2, null, "acked"], [3, null, "unacked"]]);
    assert_eq!(Trace::of(&talk).pick("deliver", "delivery_tag queue outcome"), expected);
}

#[test]
fn a_transaction_ends_with_its_connection_unless_a_gap_may_hide_its_commit() {
    let mut talk = Talk::default();
    for is_seen in [true, false] {
        let shop = login(&mut talk, "shop")
            .client(&frame("BEGIN", "transaction:t", ""))
            .client(&send("/queue/q", "transaction:t", "x"))
            .id;
        if !is_seen {
            talk.unseen(|talk| _ = talk.on(shop).client(&frame("COMMIT", "transaction:t", "")));
        }
        talk.on(shop).hang_up();
    }
    assert_eq!(Trace::of(&talk).pick("publish", "outcome"), json!(["rolled-back", null]));
}

#[test]
fn frames_in_the_rest_of_a_body_are_not_believed() {
    let decoy = String::from_utf8(send("/queue/decoy", "", "no")).unwrap();
    let large = send("/queue/q", &format!("content-length:{}", 2000 + decoy.len()), &("x".repeat(2000) + &decoy));
    let mut talk = Talk::default();
    let shop = login(&mut talk, "shop").id;
    talk.unseen(|talk| _ = talk.on(shop).client(&large[..1000]));
    talk.on(shop).client(&large[1000..]).client(&send("/queue/q", "receipt:r", "real")).broker(&receipt("r"));
    assert_eq!(Trace::of(&talk).pick("publish", "body outcome"), json!([["real", "confirmed"]]));
}

#[test]
fn lines_may_end_with_a_carriage_return_and_version_1_0_pads_its_values() {
    let mut talk = Talk::default();
    connect(&mut talk, PORT)
        .client(b"CONNECT\r\nlogin: shop\r\n\r\n\0\r\n")
        .broker(&frame("CONNECTED", "server:RabbitMQ/4", ""))
        .client(b"SEND\r\ndestination: /queue/q\r\nat: 12:30\r\n\r\njob\0");
    let expected = json!([["shop", "/", "q", "12:30", "job"]]);
    assert_eq!(Trace::of(&talk).pick("publish", "user vhost routing_key properties/headers/at body"), expected);
}

#[test]
fn headers_over_the_limit_are_malformed_and_the_next_frame_is_read() {
    let mut talk = Talk::default();
    login(&mut talk, "shop")
        .client(&send("/queue/q", &format!("a:{}", "b".repeat(1 << 20)), ""))
        .client(&send("/queue/q", "", "next"));
    let trace = Trace::of(&talk);
    assert_eq!(trace.pick("capture.malformed", "reason"), json!(["its headers are over the limit"]));
    assert_eq!(trace.pick("publish", "body"), json!(["next"]));
}
