//! A message is lost only on evidence, and each cause is named.

use serde_json::{Value, json};

use crate::run::{analyze, analyze_pcap, assert_has};
use crate::talk::frames::{self, EMPTY_TABLE, NO_PROPERTIES, content, entry, method, short, text_entry};
use crate::talk::{Client, Talk};

const PERSISTENT: &[u8] = &[0x10, 0, 2];

fn lost(talk: &Talk) -> Value {
    analyze_pcap(talk.pcap(), "--show lost --json").trace().pick("lost", "body queue cause certainty")
}

/// A publisher has declared `jobs` with these arguments, and published each body with a confirm.
fn published(arguments: &[Vec<u8>], consumers: u32, bodies: &[&str]) -> (Talk, Client) {
    let mut talk = Talk::default();
    let shop = talk.login("shop").declare_durable("jobs", arguments, consumers).select_confirms().id;
    for (number, body) in (1..).zip(bodies) {
        talk.on(shop).publish("", "jobs", body).confirm(number).wait(10);
    }
    (talk, shop)
}

fn number(name: &str, value: i32) -> Vec<u8> {
    entry(name, b'I', &value.to_be_bytes())
}

fn purge(talk: &mut Talk, count: u32) {
    talk.login("admin").call((50, 30), &[&[0, 0], &short("jobs"), &[0]], &[&count.to_be_bytes()]);
}

#[test]
fn what_may_still_wait_is_not_lost_and_its_journey_says_so() {
    let (talk, _) = published(&[], 0, &["a"]);
    assert_eq!(lost(&talk), json!([]));
    assert_has(&analyze_pcap(talk.pcap(), "--show journeys").stdout, "routed to jobs: still waiting");
}

#[test]
fn a_restart_loses_the_transient_messages_of_a_classic_queue() {
    let (mut talk, shop) = published(&[], 0, &["taken", "transient"]);
    talk.on(shop).client(&frames::publish(1, "", "jobs", PERSISTENT, b"persistent")).confirm(3);
    let worker = talk.login("worker").consume("jobs").deliver("jobs", "", "jobs", "taken").ack_last().id;
    talk.on(worker).shut_down();
    talk.on(shop).shut_down();
    assert_eq!(lost(&talk), json!([["transient", "jobs", "restart", "certain"]]));
    let found = analyze_pcap(talk.pcap(), "--show findings --json").trace();
    assert_eq!(found.pick("finding", "kind count"), json!([["messages-lost", 1], ["broker-shutdown", 2]]));
    assert_has(&analyze_pcap(talk.pcap(), "--show journeys -F transient").stdout, "routed to jobs: LOST, restart");
}

#[test]
fn a_restart_loses_nothing_of_a_quorum_queue_or_of_one_that_delivers_afterwards() {
    let (mut talk, shop) = published(&[text_entry("x-queue-type", "quorum")], 0, &["a"]);
    talk.on(shop).shut_down();
    assert_eq!(lost(&talk), json!([]));

    let (mut talk, shop) = published(&[], 0, &["a", "b"]);
    talk.on(shop).shut_down().wait(30_000);
    talk.login("worker").consume("jobs").deliver("jobs", "", "jobs", "a").ack_last();
    assert_eq!(lost(&talk), json!([]));
}

#[test]
fn a_consumer_outside_the_capture_keeps_a_restart_from_being_blamed() {
    let (mut talk, shop) = published(&[], 1, &["a"]);
    talk.on(shop).shut_down();
    assert_eq!(lost(&talk), json!([]));
    assert_has(&analyze_pcap(talk.pcap(), "--show lost").stderr, "1 message whose end the capture does not show");
}

#[test]
fn a_purge_takes_as_many_as_the_broker_says() {
    let (mut talk, _) = published(&[], 0, &["a", "b"]);
    let mut fewer = talk.clone();
    purge(&mut talk, 2);
    assert_eq!(lost(&talk), json!([["a", "jobs", "purged", "certain"], ["b", "jobs", "purged", "certain"]]));
    assert_eq!(analyze_pcap(talk.pcap(), "--show lost --json").trace().0[0]["evidence"]["by"]["user"], "admin");
    purge(&mut fewer, 1);
    assert_eq!(lost(&fewer), json!([["b", "jobs", "purged", "likely"]]));
}

#[test]
fn a_deleted_queue_loses_only_its_own_copy() {
    let mut talk = Talk::default();
    let shop = talk.login("shop").declare_exchange("all", "fanout").declare_queue("one").declare_queue("two");
    let shop = shop.bind("one", "all", "").bind("two", "all", "").publish("all", "", "a");
    shop.call((50, 40), &[&[0, 0], &short("two"), &[0]], &[&1_u32.to_be_bytes()]);
    assert_eq!(lost(&talk), json!([["a", "two", "queue-deleted", "certain"]]));
    assert_eq!(analyze_pcap(talk.pcap(), "--show lost --json -q one").stdout, "");
}

#[test]
fn expiry_and_a_length_limit_lose_messages_unless_they_are_dead_lettered() {
    let (mut talk, shop) = published(&[number("x-message-ttl", 1000)], 0, &["old"]);
    talk.on(shop).wait(5000).publish("", "jobs", "new").confirm(2);
    assert_eq!(lost(&talk), json!([["old", "jobs", "expired", "likely"]]));

    let (talk, _) = published(&[number("x-max-length", 2)], 0, &["a", "b", "c"]);
    assert_eq!(lost(&talk), json!([["a", "jobs", "pushed-out", "likely"]]));
    let text = analyze_pcap(talk.pcap(), "--show lost -q jobs");
    let columns: Vec<_> = text.stdout.lines().map(|line| line.find("QUEUE").or(line.find("jobs"))).collect();
    assert!(columns.len() == 2 && columns[0] == columns[1] && !text.stderr.contains("matched"), "{}", text.stdout);

    let (talk, _) =
        published(&[number("x-max-length", 2), text_entry("x-dead-letter-exchange", "dead")], 0, &["a", "b", "c"]);
    assert_eq!(lost(&talk), json!([]));
    assert_has(&analyze_pcap(talk.pcap(), "--show journeys").stdout, "likely dead-lettered (pushed-out)");
}

#[test]
fn a_returned_publish_is_lost_from_no_queue() {
    let mut talk = Talk::default();
    let back = method(1, (60, 50), &[&312_u16.to_be_bytes(), &short("NO_ROUTE"), &short("x"), &short("typo")]);
    talk.login("shop").publish("x", "typo", "a").broker(&[back, content(1, NO_PROPERTIES, b"a")].concat());
    assert_eq!(lost(&talk), json!([["a", null, "unroutable", "certain"]]));
}

#[test]
fn what_tcp_never_acknowledged_is_likely_lost() {
    let rows = analyze("network/never-arrived.pcap --show lost --json").trace();
    assert_eq!(rows.pick("lost", "user cause certainty"), json!([["checkout", "never-acknowledged", "likely"]]));

    let (mut talk, _) = published(&[], 0, &["read", "unread"]);
    let worker = talk.login("worker").call(
        (60, 20),
        &[&[0, 0], &short("jobs"), &short("jobs"), &[2], EMPTY_TABLE],
        &[&short("jobs")],
    );
    let worker = worker.deliver("jobs", "", "jobs", "read").client(frames::HEARTBEAT);
    worker.deliver("jobs", "", "jobs", "unread").reset_by_broker();
    assert_eq!(lost(&talk), json!([["unread", "jobs", "dead-connection", "likely"]]));
}

#[test]
fn a_message_that_a_gap_may_have_delivered_is_not_lost() {
    let (mut talk, shop) = published(&[], 0, &["hidden", "seen"]);
    let worker = talk.login("worker").consume("jobs").id;
    talk.unseen(|talk| talk.on(worker).deliver("jobs", "", "jobs", "hidden").id);
    talk.on(worker).client(frames::HEARTBEAT).shut_down();
    talk.on(shop).shut_down();
    assert_eq!(lost(&talk), json!([]));
}

#[test]
fn a_failover_loses_what_the_audit_of_federation_says() {
    let folder = crate::run::testdata().join("recordings/federation-failover-loss");
    let names = std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path().display().to_string());
    let files = names.filter(|name| name.contains(".pcap")).collect::<Vec<_>>().join(" ");
    let audited = analyze(&format!("{files} --show federation --json")).trace().pick("federation", "lost");
    let rows = analyze(&format!("{files} --show lost --json")).trace();
    assert_eq!(rows.pick("lost", "id"), audited[0]);
    assert_eq!(rows.pick("lost", "cause"), json!(vec!["federation-failover"; 9]));
}

#[test]
fn losses_that_have_to_make_room_are_listed_all_the_same() {
    let bodies: Vec<String> = (0..6000).map(|number| format!("{number:0300}")).collect();
    let (talk, _) = published(&[number("x-max-length", 10)], 0, &bodies.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(analyze_pcap(talk.pcap(), "--show lost --json --memory 16M").stdout.lines().count(), 5990);
}
