//! The staged incidents in `testdata/incidents`: each is named, or answered by the recipe in `docs/recipes.md`.

use serde_json::{Value, json};

use crate::run::{Output, Trace, analyze, analyze_pcap, assert_has, command};
use crate::talk::Talk;

fn incident(name: &str, flags: &[&str]) -> Output {
    command(&[&["analyze", &format!("incidents/{name}.pcap.zst")], flags].concat(), Vec::new())
}

fn findings_of(talk: &Talk) -> Value {
    analyze_pcap(talk.pcap(), "--show findings --json").trace().pick("finding", "kind certainty user")
}

#[test]
fn each_incident_has_its_finding_and_no_other() {
    let expected = json!({
        "access-refused": [["access-refused", "10.20.7.72", null, 6]],
        "blocked": [["blocked", "10.20.1.11", null, 1], ["blocked", "10.20.1.12", null, 1]],
        "channel-churn": [["channel-churn", "10.20.1.41", null, 89]],
        "connection-churn": [["connection-churn", "10.20.1.40", null, 60]],
        "heartbeat-timeout": [["heartbeat-timeout", "10.20.2.24", "billing.orders", 1]],
        "login-storm": [["login-refused", "10.20.4.41", null, 70]],
        "poison-loop": [["redelivery-loop", "10.20.1.11", "billing.orders", 145]],
        "polling": [["polling", "10.20.8.81", "refunds.todo", 447]],
        "slow-consumer": [["slow-consumer", "10.20.2.23", "billing.orders", 43]],
        "unacked-backlog": [["unacked-backlog", "10.20.7.71", "analytics.orders", 80]],
        "unroutable": [["unroutable", "10.20.1.12", null, 30]],
        "healthy": [], "malformed-publisher": [], "queue-thief": [], "slow-rpc": [],
    });
    for (name, findings) in expected.as_object().unwrap() {
        let trace = incident(name, &["--show", "findings", "--json"]).trace();
        assert_eq!(trace.pick("finding", "kind client_ip queue count"), *findings, "{name}");
        for next in trace.events("finding").map(|finding| shlex::split(finding["next"].as_str().unwrap()).unwrap()) {
            let output = command(&next[1..].iter().map(String::as_str).collect::<Vec<_>>(), Vec::new());
            assert!(output.status == 0 && !output.stdout.is_empty(), "{next:?}");
        }
    }
}

#[test]
fn the_plain_command_names_the_culprit_and_ci_can_fail_on_it() {
    let output = incident("polling", &["--fail-on-findings"]);
    assert_has(&output.stderr, "polling  refunds@10.20.8.81 polls refunds.todo: 447 of 450");
    assert_eq!((output.status, incident("healthy", &["--fail-on-findings"]).status), (4, 0));
    assert_eq!(incident("polling", &["--fail-on-findings", "-q", "billing.*"]).status, 0);
}

#[test]
fn a_search_finds_who_publishes_malformed_bodies() {
    for (name, publisher) in [
        ("malformed-publisher", json!(["10.20.1.12", 48683, "checkout"])),
        ("malformed-publisher-late", json!(["10.20.1.12", 36797, null])),
    ] {
        let trace = incident(name, &["-x", "orders", "-F", "{'order_id'", "--json"]).trace();
        assert_eq!(trace.pick("publish", "client_ip client_port user"), json!(vec![publisher; 4]));
    }
}

#[test]
fn journeys_show_where_an_order_went() {
    let trace =
        command(&["analyze", "shop.pcap", "-F", "\"order_id\": 4711", "--show", "journeys", "--json"], Vec::new())
            .trace();
    assert_eq!(
        trace.pick("journey", "publish/client_ip exchange"),
        json!([["10.20.1.12", "orders"], ["10.20.2.21", "payments"]])
    );
    assert_eq!(
        trace.pick(
            "journey",
            "deliveries/0/client_ip deliveries/0/outcome deliveries/1/queue deliveries/1/dead_lettered/queue"
        ),
        json!([["10.20.2.21", "acked", null, null], ["10.20.3.31", "rejected", "dead.archive", "shipping.paid"]])
    );
}

#[test]
fn consumers_show_who_else_takes_from_a_queue() {
    let trace = incident("queue-thief", &["-q", "billing.orders", "--show", "consumers", "--json"]).trace();
    assert_eq!(
        trace.pick("consumer", "client_ip outcomes"),
        json!([["10.20.2.21", {"acked": 36}], ["10.20.2.22", {"acked": 35}], ["10.20.9.77", {"auto-acked": 9}]])
    );
    assert_eq!(trace.0.iter().map(|row| row["ended"].is_string()).collect::<Vec<_>>(), [false, false, true]);
}

#[test]
fn rpc_shows_which_server_is_slow() {
    let trace = incident("slow-rpc", &["--show", "rpc", "--json"]).trace();
    assert_eq!(trace.pick("rpc", "client_ip calls no_reply"), json!([["10.20.5.52", 12, 0], ["10.20.5.51", 12, 0]]));
    let millis = |row: usize, key: &str| trace.0[row][key].as_u64().unwrap() / 1000;
    assert!(
        millis(0, "in_server_p50_us") >= 800 && millis(0, "in_queue_p50_us") < 10 && millis(1, "in_server_p50_us") < 50
    );
}

#[test]
fn connections_show_how_each_ended() {
    let trace = incident("heartbeat-timeout", &["--show", "connections", "--json", "--client", "10.20.2.24"]).trace();
    assert_eq!(trace.pick("connection", "user received end"), json!([["billing", 3, "reset by broker"]]));
}

#[test]
fn groups_count_by_the_final_outcome() {
    let mut talk = Talk::default();
    let turn = talk.login("billing").consume("q").deliver("q", "", "q", "slow").wait(40_000);
    turn.deliver("q", "", "q", "quick").ack(2).ack(1);
    let trace: Trace = analyze_pcap(talk.pcap(), "--by queue,outcome --json").trace();
    assert_eq!(trace.pick("group", "by/queue by/outcome count bytes"), json!([["q", "acked", 2, 9]]));
}

#[test]
fn an_empty_result_says_what_was_there() {
    assert_has(&analyze("shop.pcap -x order").stderr, "exchanges     orders (140), payments (140)");
}

#[test]
fn habits_that_resemble_trouble_raise_nothing() {
    let mut talk = Talk::default();
    let [quick, batching] = ["quick", "batching"].map(|user| talk.login(user).consume("q").id);
    let fleet: Vec<_> =
        (0..30).map(|port| talk.connect_from(format!("10.0.9.9:{}", 50_000 + port).parse().unwrap()).id).collect();
    fleet.iter().for_each(|&worker| _ = talk.on(worker).client(crate::talk::frames::GREETING).offer("fleet").admit());
    talk.wait(5000);
    fleet.iter().for_each(|&worker| _ = talk.on(worker).hang_up());
    for tag in 1..=100 {
        talk.on(quick).deliver("q", "", "q", "ping").reject(2 * tag - 1, true);
        let again = crate::talk::frames::content(1, &[0, 0], b"ping");
        talk.on(quick).deliver_content("q", ("", "q"), true, &again).ack_last();
        let turn = talk.on(batching).deliver("q", "", "q", "job").wait(200);
        _ = (tag % 25 == 0).then(|| turn.ack_through(tag));
    }
    assert_eq!(findings_of(&talk), json!([]));
}

#[test]
fn an_error_of_the_broker_is_a_finding() {
    let mut talk = Talk::default();
    talk.login("shop").publish("typo", "k", "1").refuse(1, 404, "NOT_FOUND - no exchange 'typo' in vhost '/'");
    assert_eq!(findings_of(&talk), json!([["broker-error", "certain", "shop"]]));
}
