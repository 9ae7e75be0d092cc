//! Messages that a federation link or a shovel carries from one broker to another.
//!
//! In each recording alice publishes upstream, on 10.40.0.11 or 10.40.0.12, and bob consumes downstream, on
//! 10.40.0.13. The link logs in as `federation`.

use serde_json::{Value, json};

use crate::recording::{Recording, allows};
use crate::run::{Trace, assert_has};

/// Checks that what went from alice to bob shows its origin and its one hop, and that nothing else shows either.
/// Gives the number of messages that crossed.
#[track_caller]
fn crossings(recording: &Recording, via: &str) -> usize {
    recording.assert_links_are_decided();
    let mut count = 0;
    for (delivery, publish) in recording.deliveries() {
        if publish["user"] != "alice" || delivery["user"] != "bob" {
            assert!(delivery["origin"].is_null() && delivery["hops"].is_null(), "{delivery}");
            continue;
        }
        for key in ["id", "user", "client_ip", "client_port"] {
            assert_eq!(delivery["origin"][key], publish[key], "{delivery}");
        }
        let is_carrier =
            |record: &&Value| record["user"] == "federation" && record["fingerprint"] == publish["fingerprint"];
        let carried = recording.trace.events("deliver").find(is_carrier).unwrap();
        let [hop] = &delivery["hops"].as_array().unwrap()[..] else { panic!("There is not one hop in {delivery}") };
        assert_eq!(hop["via"], via);
        for key in ["id", "queue", "user", "vhost", "client_ip", "server_ip"] {
            assert_eq!(hop[key], carried[key], "{delivery}");
        }
        count += 1;
    }
    count
}

fn audit(recording: &Recording) -> Trace {
    recording.analyze("--show federation --json").trace()
}

#[test]
fn a_federated_exchange_gives_origin_and_hop_only_to_what_crossed() {
    // Of ten publishes, two stay upstream and two are made downstream.
    assert_eq!(crossings(&Recording::of("federation-exchange"), "federation"), 6);
}

#[test]
fn a_federated_queue_keeps_the_origin_though_exchange_and_key_change() {
    // The first two of eight publishes go to a consumer upstream.
    assert_eq!(crossings(&Recording::of("federation-queue"), "federation"), 6);
}

#[test]
fn a_link_that_both_sites_captured_counts_once_and_leads_into_another_vhost() {
    let recording = Recording::of("federation-two-sites");
    assert_eq!(crossings(&recording, "federation"), 6);
    assert_eq!(audit(&recording).pick("federation", "published delivered duplicated"), json!([[6, 6, []]]));
}

#[test]
fn what_a_link_is_not_bound_to_is_not_lost() {
    let counts = "published delivered lost duplicated reordered in_flight failovers";
    let audit = audit(&Recording::of("federation-exchange"));
    assert_eq!(audit.pick("federation", counts), json!([[6, 6, [], [], [], [], []]]));
}

#[test]
fn a_failover_without_acks_loses_what_went_into_the_dead_connection() {
    let recording = Recording::of("federation-failover-loss");
    recording.assert_links_are_decided();
    let audit = audit(&recording);
    assert_eq!(
        audit.pick("federation", "published delivered lost duplicated reordered in_flight"),
        json!([[40, 31, recording.ids(11..=19), [], [], []]])
    );
    assert_eq!(
        audit.pick("federation", "link_reconnects failovers/0/from failovers/0/to"),
        json!([[1, "10.40.0.11:5672", "10.40.0.12:5672"]])
    );
    let text = recording.analyze("--show federation").stdout;
    assert_has(&text, "failover from 10.40.0.11:5672 to 10.40.0.12:5672");
    assert_has(&text, &format!("9 lost: #{}", recording.publish("p11")["id"]));
}

#[test]
fn a_failover_duplicates_the_messages_whose_acks_were_cut_off() {
    let recording = Recording::of("federation-failover-duplicates");
    recording.assert_links_are_decided();
    assert_eq!(
        audit(&recording).pick("federation", "published delivered lost duplicated reordered link_reconnects"),
        json!([[39, 43, [], recording.ids(11..=14), [], 1]])
    );
}

#[test]
fn messages_that_a_half_open_link_held_are_reordered_and_not_lost() {
    let recording = Recording::of("federation-failover-reorder");
    let late = recording.ids((9..=20).chain([22, 24, 26, 28]));
    assert_eq!(
        audit(&recording).pick("federation", "published delivered lost duplicated reordered link_reconnects"),
        json!([[29, 29, [], [], late, 1]])
    );
}

#[test]
fn a_shovel_that_pulls_is_followed_whether_or_not_it_marks_its_messages() {
    let recording = Recording::of("shovel-pull");
    assert_eq!(crossings(&recording, "shovel"), 8);
    assert_eq!(
        audit(&recording).pick("federation", "via queue published delivered lost"),
        json!([["shovel", "invoice.marked", 4, 4, []], ["shovel", "invoice.plain", 4, 4, []]])
    );
}

#[test]
fn a_shovel_that_pushes_does_not_hide_the_first_publisher() {
    let trace = Recording::of("shovel-push").trace;
    let by = |user| trace.events("publish").filter(move |record| record["user"] == user);
    assert_eq!(trace.pick("deliver", "hops/0/via"), json!(vec!["shovel"; 6]));
    assert_eq!([by("alice").count(), by("federation").count()], [6, 6]);
    for (delivery, (first, second)) in trace.events("deliver").zip(by("alice").zip(by("federation"))) {
        assert!(allows(&delivery["origin"], first), "{delivery}");
        // Each body is published twice on the wire, and either publish is a fair answer.
        assert!(allows(&delivery["publish"], first) || allows(&delivery["publish"], second), "{delivery}");
    }
}
