//! Things that would be easy to say, and that the capture does not show.

use serde_json::{Value, json};

use crate::run::{Output, Trace, analyze, analyze_pcap, assert_has, saved};
use crate::talk::Talk;
use crate::talk::frames::{EMPTY_TABLE, content, entry, headers, publish, short};

fn run(name: &str, flags: &str) -> Output {
    analyze(&format!("statements/{name}.pcap.zst {flags}"))
}

fn trace(name: &str) -> Trace {
    run(name, "--json").trace()
}

fn first_publisher(trace: &Trace, queue: &str) -> Value {
    let delivery = trace.0.iter().find(|record| record["queue"] == queue && record.get("publish").is_some());
    delivery.unwrap()["publish"]["user"].clone()
}

#[test]
fn a_close_over_a_frame_is_pinned_on_the_publish_that_had_it() {
    assert_eq!(trace("big-header-published").pick("publish", "outcome"), json!(["sent", "channel-error"]));
    assert_eq!(trace("threads-interleave").pick("publish", "outcome"), json!(["sent", "channel-error", "sent"]));
}

#[test]
fn a_body_that_is_unpacked_in_part_has_no_known_size() {
    let trace = run("decoded-too-large", "--decode --json").trace();
    assert_eq!(trace.events("publish").next().unwrap().get("decoded_size"), Some(&Value::Null));
}

#[test]
fn a_publish_that_is_returned_and_still_delivered_was_not_unroutable() {
    assert_eq!(trace("delayed-mandatory").pick("get", "publish/user"), json!(["alice"]));
    assert_eq!(run("reply-returned-and-delivered", "--show findings --fail-on-findings").status, 0);
}

#[test]
fn a_forgotten_publish_is_not_called_uncaptured() {
    let output = run("forgotten-publish", "--memory 16M -q q --show journeys");
    assert_has(&output.stdout, "its publish may have been forgotten");
    assert_has(&output.stderr, "whose publish may have been forgotten");
}

#[test]
fn a_queue_whose_node_is_down_is_no_answer_to_a_probe() {
    assert_eq!(
        run("home-node-down", "--show findings --json").trace().pick("finding", "kind"),
        json!(["broker-error"])
    );
}

#[test]
fn a_keep_alive_makes_no_gap_and_skipped_bytes_are_counted() {
    assert_eq!(trace("keep-alive-first").events("capture.gap").count(), 0);
    let mut talk = Talk::default();
    talk.login("shop").publish("x", "k", "1").client(&[0x55; 3000]).publish("x", "k", "2");
    assert_eq!(Trace::of(&talk).pick("capture.gap", "bytes"), json!([3000]));
    assert_eq!(trace("skipped-bytes").events("publish").count(), 2);
}

#[test]
fn names_in_a_binding_mean_what_they_do_to_the_broker() {
    assert_eq!(trace("newline-in-name").pick("publish", "routed_queues"), json!([["q"]]));
    assert_eq!(trace("unbind-shortcut").pick("publish", "routed_queues"), json!([null]));
}

#[test]
fn a_queue_goes_only_by_the_settings_that_its_type_has() {
    let with_policy = run("policy-skipped", "--json --definitions statements/policy-skipped.json").trace();
    assert_eq!(first_publisher(&with_policy, "jobs"), "alice");
    assert_eq!(first_publisher(&trace("quorum-overflow"), "jobs"), "bob");
    assert_ne!(first_publisher(&trace("requeued-then-expired"), "dead"), "bob");
}

#[test]
fn the_bindings_to_an_auto_delete_exchange_go_with_it() {
    let inner: [&[u8]; 5] = [&[0, 0], &short("inner"), &short("fanout"), &[4], EMPTY_TABLE];
    let mut talk = Talk::default();
    let turn = talk.login("shop").declare_exchange("outer", "fanout").call((40, 10), &inner, &[]).declare_queue("q");
    let turn = turn.call((40, 30), &[&[0, 0], &short("inner"), &short("outer"), &[0, 0], EMPTY_TABLE], &[]);
    let turn = turn.bind("q", "inner", "").publish("outer", "", "1");
    let turn = turn.call((50, 50), &[&[0, 0], &short("q"), &short("inner"), &[0], EMPTY_TABLE], &[]);
    turn.call((40, 10), &inner, &[]).bind("q", "inner", "").publish("outer", "", "2");
    assert_eq!(Trace::of(&talk).pick("publish", "routed_queues"), json!([["q"], null]));
}

/// A server gets a request and publishes its reply, which the caller may never get.
fn call(is_received: bool) -> Vec<u8> {
    let request = [&[0x06, 0][..], &short("call-1"), &short("replies")].concat();
    let reply = [&[0x04, 0][..], &short("call-1")].concat();
    let mut talk = Talk::default();
    let caller = talk.login("caller").consume("replies").client(&publish(1, "", "rpc", &request, b"?")).id;
    let server =
        talk.login("server").consume("rpc").deliver_content("rpc", ("", "rpc"), false, &content(1, &request, b"?"));
    server.client(&publish(1, "", "replies", &reply, b"!"));
    if is_received {
        talk.on(caller).deliver_content("replies", ("", "replies"), false, &content(1, &reply, b"!"));
    }
    talk.pcap()
}

#[test]
fn a_call_is_answered_when_the_caller_has_the_reply() {
    let row =
        |pcap| analyze_pcap(pcap, "--show rpc --json").trace().pick("rpc", "calls no_reply replies_not_delivered");
    assert_eq!(row(call(true)), json!([[1, 0, 0]]));
    assert_eq!(row(call(false)), json!([[1, 1, 1]]));
}

#[test]
fn a_view_that_the_filters_leave_empty_says_only_that() {
    assert_has(&analyze_pcap(call(true), "--show rpc -u nobody").stderr, "Nothing in this view matches the filters.");
    let sites = crate::recording::Recording::of("federation-exchange");
    assert_ne!(sites.analyze("--show federation").stdout, "");
    assert_eq!(sites.analyze("--show federation --vhost nosuch").stdout, "");
}

#[test]
fn a_count_gives_the_same_summary_on_any_number_of_threads() {
    let mut talk = Talk::default();
    let mut shop = talk.login("shop");
    for number in 0..30_000 {
        shop = shop.publish("x", "k", &format!("{number:0400}")).wait(1);
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, talk.pcap()).unwrap();
    let summary =
        |threads: u8| analyze(&format!("{} -c 5 --show summary --threads {threads}", file.path().display())).stdout;
    assert_has(&summary(1), "Stopped early");
    assert_eq!(summary(1), summary(8));
}

#[test]
fn a_journey_ends_with_the_delivery_limit() {
    let definitions = json!({
        "exchanges": [], "bindings": [],
        "queues": [{"name": "q", "vhost": "/", "arguments": {"x-queue-type": "quorum"}}, {"name": "dead", "vhost": "/"}],
        "policies": [{"vhost": "/", "pattern": "^q$", "definition":
            {"delivery-limit": 1, "dead-letter-exchange": "", "dead-letter-routing-key": "dead"}}],
    });
    let file = saved(&definitions.to_string());
    let journey =
        |talk: &Talk| analyze_pcap(talk.pcap(), &format!("--show journeys --definitions {}", file.display())).stdout;
    let mut talk = Talk::default();
    let worker =
        talk.login("worker").publish("", "q", "job").consume("q").deliver("q", "", "q", "job").reject(1, true).id;
    assert!(!journey(&talk).contains("delivery limit"));
    let again = content(1, &headers(&[entry("x-delivery-count", b'b', &[1])]), b"job");
    talk.on(worker).deliver_content("q", ("", "q"), true, &again).reject(2, true);
    assert_has(&journey(&talk), "then the delivery limit of q sent it to dead");
}

#[test]
fn a_delivery_that_is_still_open_is_not_one_that_was_given_up() {
    let mut talk = Talk::default();
    let worker = talk.login("worker").consume("q").deliver("q", "", "q", "job").id;
    let journey = |talk: &Talk| analyze_pcap(talk.pcap(), "--show journeys").stdout;
    assert_has(&journey(&talk), "still open when the capture ends");
    assert_has(&analyze_pcap(talk.pcap(), "").stdout, "still open");
    assert_eq!(Trace::of(&talk).pick("deliver", "outcome still_open"), json!([["unacked", true]]));
    talk.on(worker).hang_up();
    assert_has(&journey(&talk), "UNACKED");
}
