//! An outcome that comes after its record was written reaches every view, count and finding.

use serde_json::json;

use crate::run::{Trace, analyze_pcap, assert_has};
use crate::talk::Talk;
use crate::talk::frames::{NO_PROPERTIES, content, method, short};

/// Two deliveries are held for 40 s. Then the first is acked and the second rejected, and the consumer leaves.
fn slow_answers() -> Vec<u8> {
    let mut talk = Talk::default();
    talk.login("shop").declare_queue("q").publish("", "q", "good").publish("", "q", "bad");
    let consumer = talk.login("billing").consume("q").deliver("q", "", "q", "good").deliver("q", "", "q", "bad");
    consumer.wait(40_000).prefetch(1).ack(1).reject(2, false).hang_up();
    talk.pcap()
}

/// A mandatory publish comes back after 3 s.
fn late_return() -> Vec<u8> {
    let mut talk = Talk::default();
    let head = method(1, (60, 50), &[&312u16.to_be_bytes(), &short("NO_ROUTE"), &short("x"), &short("typo")]);
    let returned = [head, content(1, NO_PROPERTIES, b"lost")].concat();
    talk.login("shop").publish("x", "typo", "lost").wait(3000).prefetch(1).broker(&returned);
    talk.pcap()
}

fn view(pcap: Vec<u8>, flags: &str) -> Trace {
    analyze_pcap(pcap, &format!("--json {flags}")).trace()
}

#[test]
fn a_stream_lets_pending_records_pass_the_filter_and_completes_them() {
    let trace = view(slow_answers(), "--outcome rejected");
    assert_eq!(trace.pick("deliver", "outcome"), json!(["pending", "pending"]));
    assert_eq!(trace.pick("outcome", "outcome"), json!(["acked", "rejected"]));
}

#[test]
fn the_filter_of_a_view_goes_by_the_final_outcome() {
    let rejected = |flags| view(slow_answers(), &format!("--outcome rejected {flags}"));
    assert_eq!(rejected("--show journeys").pick("journey", "body deliveries/0/outcome"), json!([["bad", "rejected"]]));
    assert_eq!(rejected("--show consumers").pick("consumer", "outcomes"), json!([{"rejected": 1}]));
    assert_eq!(rejected("--show connections").pick("connection", "user received"), json!([["billing", 1]]));
    assert_eq!(rejected("--show summary").pick("summary", "deliveries"), json!([1]));
    assert_eq!(rejected("--by body").pick("group", "by/body count"), json!([["bad", 1]]));
    assert!(view(slow_answers(), "--outcome requeued --by user").0.is_empty());
}

#[test]
fn calls_are_picked_by_their_final_outcome() {
    let mut talk = Talk::default();
    let request = content(1, &[&[0x02, 0][..], &short("replies")].concat(), b"?");
    let server = talk.login("pricing").consume("q").deliver_content("q", ("", "q"), false, &request);
    server.deliver_content("q", ("", "q"), false, &request).wait(40_000).prefetch(1).ack(1).reject(2, false);
    let calls = |flags| view(talk.pcap(), &format!("--show rpc {flags}")).pick("rpc", "calls");
    assert_eq!(calls("--outcome rejected"), json!([1]));
    assert_eq!(calls("--outcome acked,rejected"), json!([2]));
    assert_eq!(calls("--outcome requeued"), json!([]));
}

#[test]
fn a_late_return_changes_counts_and_raises_its_finding() {
    let groups = view(late_return(), "--outcome returned --by outcome,reason");
    assert_eq!(groups.pick("group", "by")[0], json!({"event": "publish", "outcome": "returned", "reason": "NO_ROUTE"}));
    assert_eq!(view(late_return(), "--show findings").pick("finding", "kind count"), json!([["unroutable", 1]]));
    assert_has(&analyze_pcap(late_return(), "--show journeys").stdout, "RETURNED after 3.0s");
    assert_eq!(view(late_return(), "").pick("outcome", "outcome reason"), json!([["returned", "NO_ROUTE"]]));
}

#[test]
fn a_late_outcome_keeps_its_doubt() {
    let mut talk = Talk::default();
    let id = talk.unseen(|talk| talk.login("shop").select_confirms().publish("", "q", "early").confirm(1).id);
    talk.on(id).publish("", "q", "late").wait(40_000).prefetch(1).confirm(2);
    assert_eq!(view(talk.pcap(), "").pick("outcome", "outcome outcome_inferred"), json!([["confirmed", true]]));
    let journeys = view(talk.pcap(), "--show journeys");
    assert_eq!(journeys.pick("journey", "publish/outcome publish/outcome_inferred"), json!([["confirmed", true]]));
}

#[test]
fn outcomes_that_find_no_room_are_counted() {
    let mut talk = Talk::default();
    let id = talk.login("billing").consume("q").id;
    for _ in 0..12_000 {
        talk.on(id).deliver("q", "", "q", "job");
    }
    talk.on(id).wait(40_000).prefetch(1).ack_through(12_000);
    assert_has(&analyze_pcap(talk.pcap(), "--memory 16M --show summary").stdout, "outcomes came too late");
}
