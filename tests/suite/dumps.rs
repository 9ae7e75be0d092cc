//! The broker's lists, as users save them.

use std::net::SocketAddrV4;

use serde_json::{Value, json};

use crate::run::{Output, analyze, analyze_pcap, assert_has};
use crate::talk::Talk;
use crate::talk::frames::GREETING;

/// 10.0.1.1:40001 was consuming before the capture began.
fn joined() -> Talk {
    joined_as("amq.ctag-x")
}

fn joined_as(tag: &str) -> Talk {
    let mut talk = Talk::default();
    let billing = talk.unseen(|talk| talk.login("billing").consume(tag).id);
    talk.on(billing).deliver(tag, "x", "k", "1").hang_up();
    talk
}

fn with_dump(talk: &Talk, flag: &str, bytes: &[u8]) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    analyze_pcap(talk.pcap(), &format!("--json {flag} {}", file.path().display()))
}

fn listed() -> Value {
    json!({"peer_host": "10.0.1.1", "peer_port": 40001, "user": "büro", "vhost": "shop", "node": "rabbit@a"})
}

#[test]
fn real_dumps_name_every_early_connection() {
    let dumps =
        ["connections", "consumers", "definitions"].map(|name| format!("--{name} midstream/{name}.json")).join(" ");
    let (bare, named) =
        (analyze("midstream/capture.pcap --json"), analyze(&format!("midstream/capture.pcap --json {dumps}")));
    assert!(bare.trace().events("deliver").all(|record| record["queue"].is_null()));
    assert!(named.trace().events("deliver").all(|record| record["queue"].is_string() && record["user"].is_string()));
    assert!(named.trace().events("publish").any(|record| record["routed_queues"].is_array()));
    assert!(bare.stderr.contains("without a known user") && !named.stderr.contains("without a known user"));
}

#[test]
fn a_list_reads_the_same_however_it_was_saved() {
    let list = json!([listed()]).to_string();
    let utf16: Vec<u8> = format!("\u{feff}{list}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let page = json!({"filtered_count": 1, "items": [listed()]}).to_string();
    let rabbitmqctl = list.replace("\"10.0.1.1\"", "[10,0,1,1]");
    for bytes in [
        list.clone().into(),
        utf16,
        format!("\u{feff}{list}").into(),
        page.into(),
        format!("[]\n{list}").into(),
        rabbitmqctl.into(),
    ] {
        let rows = with_dump(&joined(), "--connections", &bytes).trace().pick("deliver", "user vhost node");
        assert_eq!(rows, json!([["büro", "shop", "rabbit@a"]]));
    }
}

#[test]
fn a_list_of_consumers_gives_queue_and_ack_mode() {
    let details = json!({"peer_host": "10.0.1.1", "peer_port": 40001, "number": 1});
    let from_api = json!([{"consumer_tag": "amq.ctag-x", "ack_required": false, "queue": {"name": "q"}, "channel_details": details}]);
    let from_rabbitmqctl = json!([{"consumer_tag": "amq.ctag-x", "ack_required": false, "queue_name": "q"}]);
    for list in [from_api, from_rabbitmqctl] {
        let rows =
            with_dump(&joined(), "--consumers", list.to_string().as_bytes()).trace().pick("deliver", "queue outcome");
        assert_eq!(rows, json!([["q", "auto-acked"]]));
    }
}

#[test]
fn a_later_connection_from_the_same_port_is_someone_else() {
    let mut talk = joined();
    let address: SocketAddrV4 = "10.0.1.1:40001".parse().unwrap();
    let later = talk.connect_from(address).id;
    talk.unseen(|talk| talk.on(later).client(GREETING).offer("other").admit().id);
    talk.on(later).publish("x", "k", "2");
    let trace = with_dump(&talk, "--connections", json!([listed()]).to_string().as_bytes()).trace();
    assert_eq!((trace.pick("deliver", "user"), trace.pick("publish", "user")), (json!(["büro"]), json!([null])));
}

#[test]
fn a_file_that_is_no_list_is_refused_with_the_cause() {
    for (text, cause) in [
        ("", "it is empty"),
        ("[{\"peer_host\":", "cut short"),
        ("Listing connections ...", "--formatter json"),
        ("{\"error\":\"not_authorized\",\"reason\":\"Login failed\"}", "Login failed"),
        ("[{\"name\":\"q\"}]", "peer_host"),
    ] {
        let output = with_dump(&joined(), "--connections", text.as_bytes());
        assert_eq!(output.status, 1);
        assert_has(&output.stderr, cause);
    }
}

#[test]
fn missing_pages_are_pointed_out() {
    let page = json!({"filtered_count": 250, "items": [listed()]}).to_string();
    assert_has(&with_dump(&joined(), "--connections", page.as_bytes()).stderr, "holds 1 of 250 entries");
}

#[test]
fn a_tag_that_may_be_in_use_in_any_vhost_names_no_queue() {
    let list = json!([{"consumer_tag": "worker", "ack_required": false, "queue_name": "q"}]).to_string();
    let output = with_dump(&joined_as("worker"), "--consumers", list.as_bytes());
    assert_eq!(output.trace().pick("deliver", "queue outcome"), json!([[null, null]]));
    assert_has(&output.stderr, "1 of its consumers are not used");
}
