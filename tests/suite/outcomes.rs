//! What becomes of publishes and deliveries.

use serde_json::json;

use crate::run::{Trace, analyze_pcap};
use crate::talk::Talk;
use crate::talk::frames::{self, NO_PROPERTIES, content, method, short};

#[test]
fn a_delivery_names_its_queue_and_its_publisher() {
    let mut talk = Talk::default();
    let billing = talk.login("billing").consume("invoices").id;
    talk.login("shop").select_confirms().publish("orders", "order.created", "4711").confirm(1);
    talk.on(billing).deliver("invoices", "orders", "order.created", "4711").wait(2).ack(1);
    let trace = Trace::of(&talk);
    assert_eq!(trace.pick("publish", "user client_ip vhost outcome"), json!([["shop", "10.0.1.2", "/", "confirmed"]]));
    assert_eq!(
        trace.pick("deliver", "user queue outcome outcome_us publish/user publish/client_port publish/match"),
        json!([["billing", "invoices", "acked", 2010, "shop", 40002, "unique"]])
    );
    assert_eq!(trace.pick("deliver", "publish/id fingerprint"), trace.pick("publish", "id fingerprint"));
}

#[test]
fn each_settlement_has_its_outcome() {
    let mut talk = Talk::default();
    let turn = (1..=5).fold(talk.login("billing").consume("q"), |turn, n| turn.deliver("q", "", "q", &n.to_string()));
    turn.reject(1, true).ack_through(3).reject(4, false).hang_up();
    assert_eq!(
        Trace::of(&talk).pick("deliver", "outcome"),
        json!(["requeued", "acked", "acked", "rejected", "unacked"])
    );
}

#[test]
fn a_range_of_confirms_undoes_neither_a_nack_nor_a_return() {
    let mut talk = Talk::default();
    let back = method(1, (60, 50), &[&312u16.to_be_bytes(), &short("NO_ROUTE"), &short("x"), &short("b")]);
    let turn =
        ["a", "b", "c", "d"].iter().fold(talk.login("shop").select_confirms(), |turn, key| turn.publish("x", key, key));
    turn.broker(&method(1, (60, 120), &[&1u64.to_be_bytes(), &[0]]))
        .broker(&[back, content(1, NO_PROPERTIES, b"b")].concat())
        .broker(&method(1, (60, 80), &[&3u64.to_be_bytes(), &[1]]));
    let trace = Trace::of(&talk);
    assert_eq!(trace.pick("publish", "outcome"), json!(["nacked", "returned", "confirmed", "sent"]));
    assert_eq!(trace.pick("return", "publish/id")[0], trace.pick("publish", "id")[1]);
}

#[test]
fn a_transaction_decides_its_publishes() {
    let mut talk = Talk::default();
    let turn = talk.login("shop").call((90, 10), &[], &[]);
    turn.publish("x", "k", "1").call((90, 30), &[], &[]).publish("x", "k", "2").call((90, 20), &[], &[]);
    assert_eq!(Trace::of(&talk).pick("publish", "outcome"), json!(["rolled-back", "committed"]));
}

#[test]
fn a_channel_error_falls_on_the_publish_that_it_names() {
    let mut talk = Talk::default();
    let turn = talk.login("shop").publish("good", "k", "1").publish("typo", "k", "2").publish("good", "k", "3");
    turn.refuse(1, 404, "NOT_FOUND - no exchange 'typo' in vhost '/'");
    assert_eq!(
        Trace::of(&talk).pick("publish", "outcome discarded"),
        json!([["sent", null], ["channel-error", true], ["sent", true]])
    );
}

#[test]
fn an_outcome_that_comes_late_is_a_record_of_its_own() {
    let mut talk = Talk::default();
    let turn = talk.login("billing").consume("q").deliver("q", "", "q", "slow");
    turn.wait(40_000).deliver("q", "", "q", "quick").ack(2).ack(1);
    let trace = Trace::of(&talk);
    assert_eq!(trace.pick("deliver", "outcome"), json!(["pending", "acked"]));
    assert_eq!(trace.pick("outcome", "of outcome"), json!([[trace.pick("deliver", "id")[0], "acked"]]));
}

#[test]
fn an_ack_that_may_lie_in_a_gap_leaves_the_outcome_unknown() {
    let mut talk = Talk::default();
    let billing = talk.login("billing").consume("q").deliver("q", "", "q", "1").id;
    talk.unseen(|talk| talk.on(billing).ack(1).id);
    talk.on(billing).deliver("q", "", "q", "2").ack(2).hang_up();
    assert_eq!(Trace::of(&talk).pick("deliver", "outcome"), json!([null, "acked"]));
}

#[test]
fn confirm_numbers_are_worked_out_after_joining_late() {
    let mut talk = Talk::default();
    let shop = talk.unseen(|talk| talk.login("shop").select_confirms().publish("x", "k", "0").confirm(1).id);
    talk.on(shop).publish("x", "k", "1").confirm(2).publish("x", "k", "2").confirm(3);
    let rows = Trace::of(&talk).pick("publish", "outcome outcome_inferred");
    assert_eq!(rows, json!([["confirmed", true], ["confirmed", true]]));
}

#[test]
fn a_small_memory_budget_is_reported_and_renumbers_nothing() {
    let mut talk = Talk::default();
    let turn = (0..7000).fold(talk.login("billing").consume("q"), |turn, n| turn.deliver("q", "", "q", &n.to_string()));
    turn.ack_through(7000);
    let (tight, roomy) = (analyze_pcap(talk.pcap(), "--json --memory 16M"), analyze_pcap(talk.pcap(), "--json"));
    crate::run::assert_has(&tight.stderr, "Limit reached");
    let (tight, roomy) = (tight.trace(), roomy.trace());
    assert_eq!(tight.pick("deliver", "id body"), roomy.pick("deliver", "id body"));
    let pending = tight.events("deliver").filter(|record| record["outcome"] == "pending").count();
    assert!(pending > 0 && pending == tight.events("outcome").count());
}

#[test]
fn a_reset_leaves_deliveries_unacked() {
    let mut talk = Talk::default();
    talk.login("billing").consume("q").deliver("q", "", "q", "job").reset_by_broker();
    let trace = Trace::of(&talk);
    assert_eq!(trace.pick("deliver", "outcome"), json!(["unacked"]));
    assert_eq!(trace.pick("connection.close", "by transport unacked"), json!([["broker", "reset", 1]]));
}

#[test]
fn a_repeated_confirm_select_does_not_restart_the_count() {
    let mut talk = Talk::default();
    let shop = talk.unseen(|talk| talk.login("shop").select_confirms().id);
    let turn = ["a", "b", "c"].iter().fold(talk.on(shop).select_confirms(), |turn, body| turn.publish("", "q", body));
    turn.broker(&method(1, (60, 80), &[&23u64.to_be_bytes(), &[1]])).broker(&method(
        1,
        (60, 120),
        &[&24u64.to_be_bytes(), &[0]],
    ));
    assert_eq!(Trace::of(&talk).pick("publish", "outcome"), json!(["confirmed", "confirmed", "nacked"]));
}

#[test]
fn a_close_of_the_connection_blames_no_publish_among_several_channels() {
    let mut talk = Talk::default();
    let turn = talk.login("shop").publish("", "q", "one").client(&frames::publish(2, "", "q", NO_PROPERTIES, b"two"));
    turn.refuse(0, 540, "NOT_IMPLEMENTED - immediate=true");
    assert_eq!(Trace::of(&talk).pick("publish", "outcome discarded"), json!([[null, null], [null, null]]));
}

#[test]
fn a_broker_that_lets_a_double_ack_pass_is_followed_on() {
    let mut talk = Talk::default();
    let turn = talk.login("billing").consume("q").deliver("q", "", "q", "one").deliver("q", "", "q", "two");
    turn.ack(1).ack(1).ack(2).wait(3000).deliver("q", "", "q", "three").ack(3);
    assert_eq!(Trace::of(&talk).pick("deliver", "outcome"), json!(["acked", "acked", "acked"]));
}

#[test]
fn an_alternate_exchange_is_not_named_where_an_older_binding_may_have_matched() {
    let mut talk = Talk::default();
    let arguments = frames::long(&frames::text_entry("alternate-exchange", "amq.fanout"));
    let turn = talk.login("shop").call((40, 10), &[&[0, 0], &short("x"), &short("direct"), &[0], &arguments], &[]);
    turn.declare_queue("lost").bind("lost", "amq.fanout", "").publish("x", "k", "one").publish("amq.fanout", "", "two");
    assert_eq!(Trace::of(&talk).pick("publish", "routed_queues"), json!([null, ["lost"]]));
}

#[test]
fn a_consume_that_is_the_first_packet_captured_names_its_queue() {
    let mut talk = Talk::default();
    let billing = talk.unseen(|talk| talk.login("billing").id);
    talk.on(billing).consume("q").deliver("q", "", "key", "one");
    let trace = Trace::of(&talk);
    assert_eq!([trace.pick("basic.consume", "queue"), trace.pick("deliver", "queue")], [json!(["q"]), json!(["q"])]);
}

#[test]
fn only_the_brokers_words_show_that_it_ignored_acks() {
    for (text, outcome) in
        [("PRECONDITION_FAILED - unknown delivery tag 1", json!("unacked")), ("CONNECTION_FORCED", json!(null))]
    {
        let mut talk = Talk::default();
        let turn = talk.login("billing").consume("q").deliver("q", "", "q", "one").deliver("q", "", "q", "two");
        turn.ack(1).ack(1).ack(2).refuse(1, 406, text);
        assert_eq!(Trace::of(&talk).pick("deliver", "outcome"), json!(["acked", outcome]));
    }
}

#[test]
fn a_publish_without_its_method_may_be_the_one_that_was_refused() {
    let mut talk = Talk::default();
    let shop = talk.unseen(|talk| talk.login("shop").id);
    talk.on(shop).client(&content(1, NO_PROPERTIES, b"one")).refuse(1, 404, "NOT_FOUND - no exchange 'x' in vhost '/'");
    assert_eq!(Trace::of(&talk).pick("publish", "incomplete outcome"), json!([[true, null]]));
}
