//! What a snapshot of the broker proves, and for which time.

use serde_json::{Value, json};

use crate::run::{Output, analyze_pcap, assert_has, command, saved};
use crate::talk::Talk;

/// Saves a snapshot that took no time, so many seconds after a talk's start.
pub(crate) fn snapshot(seconds: i64, mut lists: Value) -> tempfile::TempPath {
    let time = jiff::Timestamp::from_second(1_767_225_600 + seconds).unwrap().to_string();
    lists["amqp_pcap_snapshot"] = 1.into();
    lists["began"] = time.clone().into();
    lists["ended"] = time.into();
    saved(&lists.to_string())
}

/// Lists the n-th client of a talk, which connected long ago.
pub(crate) fn connection(number: u16, user: &str) -> Value {
    json!({
        "peer_host": format!("10.0.1.{number}"), "peer_port": 40_000 + number, "host": "10.0.0.1", "port": 5672,
        "user": user, "vhost": "/", "node": "rabbit@one", "connected_at": 1_700_000_000_000u64,
    })
}

/// Lists the queue `q`, which is bound to `amq.direct` by these keys.
fn broker(depth: u64, keys: &[&str]) -> Value {
    let binding = |key| json!({"vhost": "/", "source": "amq.direct", "destination": "q", "routing_key": key});
    json!({
        "connections": [connection(1, "alice"), connection(2, "bob"), connection(3, "worker")],
        "consumers": [{
            "queue": {"vhost": "/", "name": "q"}, "consumer_tag": "q", "ack_required": true, "prefetch_count": 1,
            "channel_details": {"peer_host": "10.0.1.3", "peer_port": 40_003, "number": 1},
        }],
        "queues": [{"vhost": "/", "name": "q", "messages_ready": depth, "messages_unacknowledged": 0, "exact": true}],
        "definitions": {"bindings": keys.iter().map(binding).collect::<Value>(), "has_all_bindings": true},
    })
}

fn run(talk: &Talk, snapshots: &[(i64, Value)]) -> Output {
    let files: Vec<_> = snapshots.iter().map(|(seconds, lists)| snapshot(*seconds, lists.clone())).collect();
    let flags: String = files.iter().map(|file| format!(" --snapshot {}", file.display())).collect();
    analyze_pcap(talk.pcap(), &format!("--json{flags}"))
}

/// Three old clients. Ten seconds into the capture, two of them publish the same, and the third gets one.
fn twins() -> Talk {
    let mut talk = Talk::default();
    let [alice, bob, worker] = talk.unseen(|talk| {
        [
            talk.login("alice").select_confirms().id,
            talk.login("bob").select_confirms().id,
            talk.login("worker").consume("q").id,
        ]
    });
    talk.on(worker).prefetch(1);
    talk.on(bob).prefetch(1);
    talk.on(alice).publish("amq.direct", "other", "start").confirm(1).wait(10_000);
    talk.on(alice).publish("amq.direct", "k", "tick").confirm(2).wait(1500);
    talk.on(bob).publish("amq.direct", "k", "tick").confirm(1).wait(1500);
    talk.on(worker).deliver("q", "amq.direct", "k", "tick").ack_last();
    talk
}

/// Gives the link of the first of two identical messages, ten seconds into a capture that does not show the queue.
fn assumed(snapshots: &[(i64, Value)]) -> Value {
    let mut talk = Talk::default();
    let alice = talk.login("alice").select_confirms().wait(10_000).id;
    talk.on(alice).publish("amq.direct", "k", "tick").confirm(1).wait(200);
    talk.login("bob").select_confirms().publish("amq.direct", "k", "tick").confirm(1).wait(200);
    talk.login("worker").consume("q").deliver("q", "amq.direct", "k", "tick").ack_last();
    run(&talk, snapshots).trace().pick("deliver", "publish/user publish/assumes")[0].clone()
}

#[test]
fn an_empty_queue_proves_that_there_is_no_backlog_only_from_within_the_capture() {
    assert_eq!(assumed(&[(5, broker(0, &["k"]))]), json!(["alice", null]));
    for (seconds, depth) in [(5, 3), (-60, 0), (60, 0)] {
        assert_eq!(assumed(&[(seconds, broker(depth, &["k"]))]), json!(["alice", ["no-backlog"]]), "{seconds} s");
    }
    let mut stale = broker(0, &["k"]);
    stale["queues"][0]["exact"] = false.into();
    assert_eq!(assumed(&[(5, stale)]), json!(["alice", ["no-backlog"]]));
}

#[test]
fn policies_and_bindings_are_not_taken_from_another_hour() {
    for seconds in [-3600, 3600] {
        let output = run(&twins(), &[(seconds, broker(0, &["k"]))]);
        assert_eq!(output.trace().pick("publish", "user routed_queues")[1], json!(["alice", null]));
        assert_eq!(output.stderr.contains("older than the capture"), seconds < 0, "{}", output.stderr);
        assert_eq!(output.trace().pick("deliver", "user queue"), json!([["worker", "q"]]));
        assert_has(&output.stderr, "too far from the traffic");
    }
}

#[test]
fn each_snapshot_routes_for_its_own_time() {
    let mut talk = Talk::default();
    let alice = talk.unseen(|talk| talk.login("alice").id);
    for _ in 0..3 {
        talk.on(alice).publish("amq.direct", "old", "one").publish("amq.direct", "new", "two").wait(20_000);
    }
    let output = run(&talk, &[(30, broker(0, &["new"])), (10, broker(0, &["old"]))]);
    assert_eq!(output.trace().pick("publish", "routed_queues"), json!([["q"], null, ["q"], [], [], ["q"]]));
}

#[test]
fn a_binding_that_is_made_before_the_snapshot_does_not_route_earlier_twins() {
    let mut talk = Talk::default();
    let alice = talk.login("alice").select_confirms().publish("amq.direct", "k", "tick").confirm(1).wait(3000).id;
    talk.on(alice).bind("q", "amq.direct", "k").wait(3000);
    talk.login("bob").select_confirms().publish("amq.direct", "k", "tick").confirm(1).wait(200);
    talk.login("worker").consume("q").deliver("q", "amq.direct", "k", "tick");
    let trace = run(&talk, &[(60, broker(0, &["k"]))]).trace();
    assert_ne!(trace.pick("deliver", "publish/user"), json!(["alice"]));
}

#[test]
fn a_connection_that_is_newer_than_the_traffic_lends_no_name() {
    let mut lists = broker(0, &[]);
    lists["connections"][0]["connected_at"] = 1_767_225_650_000u64.into();
    assert_eq!(run(&twins(), &[(60, lists)]).trace().pick("publish", "user"), json!([null, null, "bob"]));
}

#[test]
fn the_nodes_own_word_on_policies_holds() {
    let mut lists = broker(0, &["k"]);
    lists["queues"][0]["effective_policy_definition"] = json!({"max-length": 1});
    assert_eq!(assumed(&[(5, lists)]), json!(["bob", null]));
}

#[test]
fn a_file_that_is_no_snapshot_is_named_and_not_quoted() {
    let cases = [
        (r#"{"amqp_pcap_snapshot": 2, "tls": "s3cret"}"#, "version 2"),
        (r#"{"amqp_pcap_snapshot": 1, "tls": [{"key": "s3cret"#, "cut short"),
        (r#"{"amqp_pcap_snapshot": 1, "began": "s3cret"}"#, "when it was made"),
        (r#"["s3cret"]"#, "amqp-pcap snapshot -o FILE"),
    ];
    for (text, cause) in cases {
        let file = saved(text);
        let output = analyze_pcap(twins().pcap(), &format!("--snapshot {}", file.display()));
        assert_eq!(output.status, 1);
        assert_has(&output.stderr, cause);
        assert!(!output.stderr.contains("s3cret"));
    }
}

#[test]
fn the_command_is_split_into_words_and_sees_no_shell() {
    let folder = tempfile::tempdir().unwrap();
    let marker = folder.path().join("marker");
    let words = format!("false 'a b'; touch {} #", marker.display());
    let output = command(&["snapshot", "--rabbitmqctl", &words, "-o", "-"], Vec::new());
    assert_has(&output.stderr, "it gave no snapshot (exit status: 1)");
    assert!(!marker.exists());

    let missing = command(&["snapshot", "--rabbitmqctl", "no-such-rabbitmqctl", "-o", "-"], Vec::new());
    assert_has(&missing.stderr, "docker exec NAME rabbitmqctl");
    let to_screen = command(&["snapshot", "--rabbitmqctl", "false", "--tls-keys", "-o", "-"], Vec::new());
    assert_eq!((missing.status, to_screen.status), (1, 2));
}

#[test]
fn a_user_whom_a_later_snapshot_names_is_named_in_the_summary_and_the_queues() {
    let mut talk = Talk::default();
    let alice = talk.unseen(|talk| talk.login("alice").id);
    talk.on(alice).publish("", "q", "before").wait(5000);
    let earlier = talk.packets(|| 1448).len();
    talk.on(alice).publish("", "q", "after");

    let block = |kind: u32, head: &[u32], data: &[u8]| {
        let len = (12 + size_of_val(head) + data.len().next_multiple_of(4)) as u32;
        let mut block: Vec<u8> = [kind, len].iter().chain(head).flat_map(|word| word.to_le_bytes()).collect();
        block.extend(data);
        block.resize(len as usize - 4, 0);
        [block, len.to_le_bytes().into()].concat()
    };
    let mut file = [block(0x0a0d_0d0a, &[0x1a2b_3c4d, 1, u32::MAX, u32::MAX], b""), block(1, &[1, 0], b"")].concat();
    for (place, packet) in talk.packets(|| 1448).iter().enumerate() {
        if place == earlier {
            let lists = std::fs::read(snapshot(3, broker(0, &[]))).unwrap();
            file.extend(block(10, &[u32::from_be_bytes(*b"AMQP"), lists.len() as u32], &lists));
        }
        let len = packet.bytes.len() as u32;
        file.extend(block(6, &[0, (packet.micros >> 32) as u32, packet.micros as u32, len, len], &packet.bytes));
    }
    assert_has(&analyze_pcap(file.clone(), "--show summary").stdout, "alice@10.0.1.1");
    assert_has(&analyze_pcap(file, "--show queues --json").stdout, "\"user\":\"alice\"");
}
