//! The library answers "who published this" without JSON.

use std::io::Cursor;
use std::time::{Duration, SystemTime};

use amqp_pcap::{Analysis, HeaderValue, Match, Record, Records};

use crate::run::testdata;
use crate::talk::Talk;
use crate::talk::frames::HEARTBEAT;
use crate::talk::frames::{content, headers, publish, text_entry};

fn records(talk: &Talk) -> Records {
    Analysis::new().reader("talk", Cursor::new(talk.pcap())).records().unwrap()
}

fn only(talk: &Talk, event: &str) -> Record {
    records(talk).find(|record| record.event() == event).unwrap()
}

#[test]
fn a_delivery_names_its_publisher_time_and_headers() {
    let mut talk = Talk::default();
    let properties = headers(&[text_entry("tenant", "acme")]);
    talk.login("shop").declare_queue("q").client(&publish(1, "", "q", &properties, b"order"));
    talk.login("billing").consume("q").deliver_content("q", ("", "q"), false, &content(1, &properties, b"order"));

    let delivery = only(&talk, "deliver");
    let publisher = delivery.publisher().unwrap();
    assert_eq!(publisher.certainty(), Match::Unique);
    assert_eq!(publisher.id(), only(&talk, "publish").id());
    assert_eq!(publisher.user(), Some(&b"shop"[..]));
    assert_eq!((publisher.ip(), publisher.port()), (Some([10, 0, 1, 1].into()), Some(40_001)));
    assert_eq!(delivery.vhost(), Some(&b"/"[..]));
    assert_eq!(delivery.packet(), Some(talk.writes.len() as u64));
    assert_eq!(delivery.time(), SystemTime::UNIX_EPOCH + Duration::from_micros(talk.writes.last().unwrap().micros));
    assert_eq!(delivery.properties().unwrap().header("tenant"), Some(HeaderValue::Bytes(b"acme")));
    assert_eq!(delivery.properties().unwrap().message_id(), None);
}

#[test]
fn an_ambiguous_link_names_nobody() {
    let mut talk = Talk::default();
    talk.login("alice").declare_queue("q").publish("", "q", "tick");
    talk.login("bob").publish("", "q", "tick");
    talk.login("billing").consume("q").deliver("q", "", "q", "tick");

    let delivery = only(&talk, "deliver");
    let publisher = delivery.publisher().unwrap();
    assert_eq!((publisher.certainty(), publisher.id(), publisher.user()), (Match::Ambiguous, None, None));
    assert_eq!(publisher.candidates().len(), 2);
    assert!(!publisher.may_be_another());
}

#[test]
fn an_outcome_record_says_what_it_completes() {
    let mut talk = Talk::default();
    talk.login("billing").consume("q").deliver("q", "", "q", "slow").wait(40_000).prefetch(1).ack(1);
    let outcome = only(&talk, "outcome");
    assert_eq!((outcome.completes(), outcome.outcome()), (only(&talk, "deliver").id(), Some("acked")));
}

#[test]
fn findings_can_be_asked_for_while_records_are_read() {
    let mut talk = Talk::default();
    talk.login("shop").publish("x", "k", "a").refuse(1, 403, "ACCESS_REFUSED - access to exchange 'x' in vhost '/'");
    // These fill several batches, so the refusal has passed long before the end.
    let id = talk.login("bulk").id;
    for _ in 0..300 {
        talk.on(id).wait(100).publish("", "q", &"x".repeat(10_000)).broker(HEARTBEAT);
    }
    let mut records = records(&talk);
    assert!(records.findings().is_empty());
    records.find(|record| record.event() == "channel.close").unwrap();
    let early = records.findings();
    assert_eq!((early[0].kind(), early[0].user()), ("access-refused", Some(&b"shop"[..])));
    assert!(records.by_ref().count() > 250);
    assert_eq!(records.findings().len(), 1);
}

#[test]
fn findings_are_those_of_the_command_line() {
    let mut records = Analysis::new().file(testdata().join("incidents/poison-loop.pcap.zst")).records().unwrap();
    records.by_ref().for_each(drop);
    let printed = crate::run::analyze("incidents/poison-loop.pcap.zst --show findings --json").trace();
    let finding = &records.findings()[0];
    assert_eq!((finding.kind(), finding.queue()), ("redelivery-loop", Some(&b"billing.orders"[..])));
    assert_eq!(printed.pick("finding", "text count")[0], serde_json::json!([finding.text(), finding.count()]));
}
