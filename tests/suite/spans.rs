//! Zipkin and OTLP spans. `tests/servers` reads them back from Jaeger and RabbitMQ.

use serde_json::{Value, json};

use crate::run::{Output, analyze, analyze_pcap, assert_has, saved};
use crate::talk::Talk;

fn spans(output: &Output) -> Vec<Value> {
    serde_json::from_str(&output.stdout).unwrap()
}

#[test]
fn a_delivery_is_the_child_of_its_publish_in_every_run() {
    let output = analyze("shop.pcap --format zipkin");
    assert_eq!(output.stdout, analyze("shop.pcap --format zipkin --threads 1").stdout);
    let all = spans(&output);
    assert_eq!(all.len(), 140 + 141);
    for consumer in all.iter().filter(|span| span["kind"] == "CONSUMER") {
        let producer = all.iter().find(|span| span["id"] == consumer["parentId"]).unwrap();
        assert_eq!([&producer["kind"], &producer["traceId"]], [&json!("PRODUCER"), &consumer["traceId"]]);
    }
    let failed = all.iter().find(|span| span["tags"]["error"] == "rejected").unwrap();
    assert_eq!(failed["localEndpoint"], json!({"serviceName": "shipping-1", "ipv4": "10.20.3.31", "port": 54657}));
    assert_eq!(
        [&failed["name"], &failed["duration"]],
        [&json!("deliver payments:payment.captured:shipping.paid"), &json!(9609)]
    );
}

#[test]
fn an_ambiguous_delivery_has_no_parent() {
    let mut talk = Talk::default();
    ["a", "b"].into_iter().for_each(|user| _ = talk.login(user).publish("", "q", "ping"));
    talk.login("worker").consume("q").deliver("q", "", "q", "ping");
    let consumer = spans(&analyze_pcap(talk.pcap(), "--format zipkin")).remove(2);
    assert_eq!([&consumer["parentId"], &consumer["tags"]["amqp.publish.match"]], [&Value::Null, &json!("ambiguous")]);
}

#[test]
fn collected_spans_pass_once_and_other_bodies_are_counted() {
    let span = json!({"traceId": "00000000000000ab", "id": "00000000000000cd", "name": "x".repeat(400)});
    let mut talk = Talk::default();
    let (app, collector) = (talk.login("app").id, talk.login("zipkin").consume("zipkin").id);
    for body in [json!([span]).to_string(), "[1]".into(), "hello".into()] {
        talk.on(app).publish("", "zipkin", &body);
        talk.on(collector).deliver("zipkin", "", "zipkin", &body);
    }
    let output = analyze_pcap(talk.pcap(), "--format zipkin --collect-spans");
    assert_eq!(spans(&output), [span]);
    assert_has(&output.stderr, "2 messages on the queue of spans skipped");
}

#[test]
fn redaction_leaves_collected_spans_valid() {
    let ids = json!({"traceId": "00000000000000ab", "id": "00000000000000cd"});
    let with = |key: &str, value: Value| {
        let mut span = ids.clone();
        span[key] = value;
        span
    };
    let mut talk = Talk::default();
    let list = json!([with("duration", json!(5)), with("tags", json!({"duration": "5"}))]);
    talk.login("app").publish("", "zipkin", &list.to_string());
    let rules = saved("redact.fields = 'duration'");
    let output = analyze_pcap(talk.pcap(), &format!("--format zipkin --collect-spans --rules {}", rules.display()));
    assert_eq!(spans(&output), [ids.clone(), with("tags", json!({"duration": "(redacted)"}))]);
}
