//! Trace rules, redaction, schemas, and outputs that are split or packed.

use std::io::Read;

use serde_json::json;

use crate::run::{Output, Trace, analyze, analyze_pcap, assert_has, saved};
use crate::talk::Talk;
use crate::talk::frames::{content, headers, publish, text_entry};

fn under(rules: &str, talk: &Talk, flags: &str) -> Output {
    let file = saved(rules);
    analyze_pcap(talk.pcap(), &format!("--rules {} {flags}", file.display()))
}

fn published(bodies: &[&str]) -> Talk {
    let mut talk = Talk::default();
    bodies.iter().fold(talk.login("shop"), |turn, body| turn.publish("x", "k", body));
    talk
}

#[test]
fn a_consumers_rule_overrides_its_queues_wherever_it_stands() {
    let mut talk = published(&["0123456789"]);
    ["audit", "billing"]
        .into_iter()
        .for_each(|user| _ = talk.login(user).consume("q").deliver("q", "x", "k", "0123456789"));
    let rules = "[[rule]]\nuser = 'aud*'\ntrace = true\n[[rule]]\nqueue = 'q'\ntrace = false\npayload_bytes = 4\n\
                 [[rule]]\nexchange = 'x'\npayload_bytes = 0";
    let output = under(rules, &talk, "--json");
    assert_eq!(output.trace().pick("publish", "body body_withheld"), json!([[null, "rules"]]));
    assert_eq!(output.trace().pick("deliver", "user body publish/user"), json!([["audit", "0123", "shop"]]));
    assert_has(&output.stderr, "1 message left out by --rules");
}

#[test]
fn what_is_redacted_is_in_no_output_and_the_link_holds() {
    let (body, properties) = (r#"{"items":[{"Card":"4111"}],"n":1}"#, headers(&[text_entry("Authorization", "4111")]));
    let mut talk = published(&["card=4111", r#"{"a":{"card":4111},"a":2}"#, r#"{"n": 2}"#]);
    talk.login("shop").client(&publish(1, "x", "k", &properties, body.as_bytes()));
    talk.login("billing").consume("q").deliver_content(
        "q",
        ("x", "k"),
        false,
        &content(1, &properties, body.as_bytes()),
    );
    let rules = "[redact]\nheaders = 'authorization'\nfields = ['card']";
    let trace = under(rules, &talk, "--json").trace();
    let redacted = r#"{"items":[{"Card":"(redacted)"}],"n":1}"#;
    assert_eq!(trace.pick("publish", "body"), json!([null, r#"{"a":2}"#, r#"{"n": 2}"#, redacted]));
    assert_eq!(
        trace.pick("deliver", "properties/headers/Authorization publish/match"),
        json!([["(redacted)", "unique"]])
    );
    for flags in
        ["", "--format csv", "--format firehose", "--format tracing-text", "--show journeys", "--by body,properties"]
    {
        let output = under(rules, &talk, flags);
        assert!(output.stdout.contains("redacted") && !output.stdout.contains("4111"), "{flags}: {}", output.stdout);
    }
    assert_eq!(under(rules, &talk, "--format wireshark").status, 2);
}

#[test]
fn a_mistake_in_the_rules_names_its_line() {
    let cases = [
        ("trace = true\n[redact]\nheader = 'a'", "line 3: unknown field `header`"),
        ("payload_bytes = -1", "line 1: expected a whole number"),
        ("[[rule]]\nqueue = 'q'", "rule 1 sets neither"),
        ("", "it is empty"),
    ];
    for (rules, message) in cases {
        let output = under(rules, &published(&[]), "");
        assert_eq!(output.status, 1);
        assert_has(&output.stderr, message);
    }
}

#[test]
fn a_schema_has_no_values() {
    let talk = published(&[r#"{"id":7,"items":[{"price":1.5},{"price":2.5},null],"to":"Ann"}"#, "Ann"]);
    let found = analyze_pcap(talk.pcap(), "--json --schema").trace().pick("publish", "schema body");
    assert_eq!(
        found,
        json!([[{"id": "integer", "items": [{"price": "number"}, "null"], "to": "string"}, null], [null, null]])
    );
}

#[test]
fn the_brokers_own_traffic_is_hidden_and_counted() {
    let mut talk = Talk::default();
    talk.login("tap")
        .consume("t")
        .deliver("t", "amq.rabbitmq.trace", "publish.x", "copy")
        .wait(40_000)
        .prefetch(1)
        .ack(1);
    let hidden = analyze_pcap(talk.pcap(), "--json");
    assert_eq!(hidden.stdout, "");
    assert_has(&hidden.stderr, "--system shows them");
    assert_eq!(analyze_pcap(talk.pcap(), "--json --system").trace().pick("outcome", "outcome"), json!(["acked"]));
}

#[test]
fn the_output_is_split_and_packed_by_its_name() {
    let (folder, whole) = (tempfile::tempdir().unwrap(), analyze("shop.pcap --json --events all").trace());
    for name in ["{event}.jsonl.gz", "{category}.jsonl.zst"] {
        assert_eq!(analyze(&format!("shop.pcap --json --events all -o {}/{name}", folder.path().display())).status, 0);
    }
    let (open, mut text) = (|name| std::fs::File::open(folder.path().join(name)).unwrap(), String::new());
    flate2::read::GzDecoder::new(open("deliver.jsonl.gz")).read_to_string(&mut text).unwrap();
    assert_eq!(Trace::parse(&text).0, whole.events("deliver").cloned().collect::<Vec<_>>());
    let messages = zstd::decode_all(open("message.jsonl.zst")).unwrap();
    assert_eq!(Trace::parse(str::from_utf8(&messages).unwrap()).0.len(), 140 + 141);
}

#[test]
fn a_rule_that_fits_nothing_is_named() {
    let rules =
        "[[rule]]\nuser = 'shop'\ntrace = true\n[[rule]]\nuser = 'Shop'\ntrace = false\n[redact]\nfields = ['a', 'b']";
    assert_has(&under(rules, &published(&[r#"{"a":1}"#]), "").stderr, r#"spelling: rule 2, redact "b"."#);
}
