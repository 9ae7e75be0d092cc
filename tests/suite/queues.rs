//! The view of queues, their findings, and counting by fields of bodies and by time.

use std::io::Write;

use serde_json::{Value, json};

use crate::run::{analyze, analyze_pcap, assert_has, saved};
use crate::talk::Talk;
use crate::talk::frames::{self, short};

/// Each second for 100 s, two publishers send `fed` messages in all, and a worker takes `taken` of the oldest.
fn day(queue: &str, fed: usize, taken: usize) -> Talk {
    let mut talk = Talk::default();
    let main = talk.login("main").declare_durable(queue, &[], 0).id;
    let side = talk.login("side").id;
    let worker = (taken > 0).then(|| talk.login("worker").consume(queue).id);
    for second in 0..100 {
        for number in 0..fed {
            let body = (second * fed + number).to_string();
            talk.on(if number == 0 { side } else { main }).publish("", queue, &body).broker(frames::HEARTBEAT);
        }
        for (worker, number) in worker.into_iter().flat_map(|worker| (0..taken).map(move |number| (worker, number))) {
            talk.on(worker).deliver(queue, "", queue, &(second * taken + number).to_string()).ack_last();
        }
        talk.wait(1000);
    }
    talk
}

fn findings(talk: &Talk) -> Value {
    analyze_pcap(talk.pcap(), "--show findings --json").trace().pick("finding", "kind queue user certainty")
}

#[test]
fn a_queue_has_its_counts_and_its_publishers_busiest_first() {
    let rows = analyze_pcap(day("jobs", 4, 1).pcap(), "--show queues --json").trace();
    assert_eq!(rows.pick("queue", "queue published delivered growth consumers"), json!([["jobs", 400, 100, 300, 1]]));
    let publishers = json!([{"user": "main", "client_ip": "10.0.1.1", "count": 300}, {"user": "side", "client_ip": "10.0.1.2", "count": 100}]);
    assert_eq!(rows.0[0]["publishers"], publishers);
}

#[test]
fn a_queue_that_nobody_reads_is_found_by_its_name() {
    let talk = day("audit", 1, 0);
    assert_eq!(
        analyze_pcap(talk.pcap(), "--show queues --json -q aud*").trace().pick("queue", "published"),
        json!([100])
    );
    assert_eq!(analyze_pcap(talk.pcap(), "--show queues --json -q other").stdout, "");
    assert_eq!(findings(&talk), json!([["no-consumer", "audit", "side", "likely"]]));
}

#[test]
fn only_a_queue_that_falls_behind_is_growing() {
    assert_eq!(findings(&day("jobs", 4, 1)), json!([["queue-growing", "jobs", "main", "certain"]]));
    assert_eq!(findings(&day("jobs", 4, 4)), json!([]));
    assert_eq!(findings(&day("jobs.parked", 4, 0)), json!([]));
}

#[test]
fn the_brokers_lists_give_depths_and_idle_consumers() {
    let late = "shopday/late.pcap.zst --connections shopday/connections.json --consumers shopday/consumers.json --json";
    let consumers = analyze(&format!("{late} --show consumers -q reports.orders -q billing.orders")).trace();
    let consumers = consumers.pick("consumer", "user prefetch");
    assert!(consumers.as_array().unwrap().contains(&json!(["billing", 50])), "{consumers}");
    assert!(consumers.as_array().unwrap().contains(&json!(["reports", 30])), "{consumers}");

    let listed: Value = serde_json::from_str(include_str!("../../testdata/shopday/queues.json")).unwrap();
    let audit = listed.as_array().unwrap().iter().find(|queue| queue["name"] == "audit.orders").unwrap();
    let queues = analyze(&format!("{late} --queues shopday/queues.json --show queues -q audit.orders")).trace();
    assert_eq!(queues.pick("queue", "depth consumers"), json!([[audit["messages_ready"], 0]]));
}

#[test]
fn fields_are_counted_in_json_gzip_and_message_pack_and_stay_redacted() {
    let json = format!("{{\n \"padding\": \"{}\",\n \"status\": \"FAILURE\"}}", "x".repeat(999));
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(json.as_bytes()).unwrap();
    let bodies = [
        (vec![0, 0], json.into_bytes()),
        ([vec![0x40, 0], short("gzip")].concat(), packer.finish().unwrap()),
        ([vec![0x80, 0], short("application/x-msgpack")].concat(), b"\x81\xa6status\xa7FAILURE".to_vec()),
    ];
    let mut talk = Talk::default();
    let shop = talk.login("shop").publish("", "q", "no JSON").id;
    for (properties, body) in bodies {
        talk.on(shop).client(&frames::publish(1, "", "q", &properties, &body));
    }
    let groups = |flags: &str| analyze_pcap(talk.pcap(), &format!("--by body.status --json {flags}"));
    assert_eq!(groups("").trace().pick("group", "by/body.status count"), json!([["FAILURE", 3], [null, 1]]));
    let rules = saved("[redact]\nfields = [\"status\"]\n");
    let redacted = groups(&format!("--rules {}", rules.display()));
    assert!(redacted.status == 0 && !redacted.stdout.contains("FAILURE"), "{}{}", redacted.stdout, redacted.stderr);
}

#[test]
fn intervals_are_aligned_to_the_clock_and_charted() {
    let talk = day("jobs", 1, 0);
    let groups = analyze_pcap(talk.pcap(), "--by user --every 1m --json").trace().pick("group", "by/time count");
    assert_eq!(groups, json!([["2026-01-01T00:00:00.000000Z", 60], ["2026-01-01T00:01:00.000000Z", 40]]));
    assert_has(&analyze_pcap(talk.pcap(), "--every 1m").stdout, "publish  100    ▇▅");
}

#[test]
fn a_publish_counts_for_each_of_its_queues() {
    let mut talk = Talk::default();
    let shop = talk.login("shop").declare_exchange("all", "fanout").declare_queue("one").declare_queue("two");
    shop.bind("one", "all", "").bind("two", "all", "").publish("all", "", "a").publish("", "one", "b");
    let groups = analyze_pcap(talk.pcap(), "--by routed_queues --json").trace();
    assert_eq!(groups.pick("group", "by/routed_queues count"), json!([["one", 2], ["two", 1]]));
    assert_has(&analyze_pcap(talk.pcap(), "--by exchange").stdout, "amq.default");
}

#[test]
fn every_view_has_csv_with_a_value_in_each_cell_of_its_first_column() {
    let views = [
        "incidents/unroutable.pcap.zst --show lost",
        "incidents/poison-loop.pcap.zst --show findings",
        "incidents/slow-rpc.pcap.zst --show rpc",
        "shop.pcap --show summary",
        "shop.pcap --show queues",
        "shop.pcap --show journeys",
        "shop.pcap --show consumers",
        "shop.pcap --show connections",
        "shop.pcap --by user --every 1s",
    ];
    for view in views {
        let output = analyze(&format!("{view} --format csv"));
        let rows: Vec<_> =
            csv::Reader::from_reader(output.stdout.as_bytes()).into_records().map(Result::unwrap).collect();
        assert!(
            !rows.is_empty() && rows.iter().all(|row| !row[0].is_empty()),
            "{view}: {}{}",
            output.stdout,
            output.stderr
        );
    }
}

#[test]
fn queues_that_cannot_be_checked_are_mentioned() {
    let mut talk = Talk::default();
    talk.login("shop").publish("unknown", "key", "a").wait(61_000).publish("unknown", "key", "b");
    assert_has(&analyze_pcap(talk.pcap(), "--show findings").stderr, "Not checked: whether 2 publishes piled up");
}
