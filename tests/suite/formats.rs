//! The export formats. `testdata/formats` holds one capture, and what RabbitMQ itself wrote meanwhile.

use serde_json::{Value, json};

use crate::run::{Trace, analyze, analyze_pcap, testdata};
use crate::talk::Talk;

fn ours(format: &str) -> String {
    analyze(&format!("formats/capture.pcap --format {format}")).stdout
}

fn theirs(file: &str) -> String {
    String::from_utf8_lossy(&std::fs::read(testdata().join("formats").join(file)).unwrap()).into()
}

/// `unknowable` are the paths of what a capture cannot give.
fn assert_same_records(ours: &str, theirs: &str, unknowable: &[&str]) {
    let [ours, theirs] = [ours, theirs].map(|lines| {
        let mut records = Trace::parse(lines).0;
        records
            .iter_mut()
            .for_each(|record| unknowable.iter().for_each(|path| _ = record.pointer_mut(path).unwrap().take()));
        records
    });
    assert_eq!((ours.len(), theirs.len()), (17, 17));
    for (mut own, mut real) in ours.into_iter().zip(theirs) {
        for path in ["/routed_queues", "/headers/routed_queues"] {
            let Some(queues) = real.pointer_mut(path).and_then(Value::as_array_mut) else { continue };
            // The broker lists them in no fixed order.
            queues.sort_by_key(Value::to_string);
            // The wire cannot prove that no earlier binding took the returned message.
            if queues.is_empty() && own.pointer(path) == Some(&Value::Null) {
                *own.pointer_mut(path).unwrap() = json!([]);
            }
        }
        assert_eq!(own, real);
    }
}

#[test]
fn firehose_agrees_with_the_real_one() {
    assert_same_records(&ours("firehose"), &theirs("firehose.jsonl"), &["/headers/node"]);
}

#[test]
fn tracing_json_agrees_with_the_real_one() {
    assert_same_records(&ours("tracing-json"), &theirs("tracing.json"), &["/node", "/timestamp"]);
}

#[test]
fn tracing_text_agrees_with_the_real_one() {
    // Erlang's printer breaks and indents nested terms by rules of its own.
    let fields = |text: &str| -> Vec<String> {
        let text = text.replace("Routed queues: ?", "Routed queues: []");
        let text = text
            .replace(r#"<<"shipping.labels">>,<<"billing.orders">>"#, r#"<<"billing.orders">>,<<"shipping.labels">>"#);
        let entry = |entry: &str| {
            let (head, payload) = entry.split_once(": Message ").unwrap().1.split_once("Payload: \n").unwrap();
            let head: String = head.lines().filter(|line| !line.starts_with("Node:")).map(str::trim_start).collect();
            // The plugin alters binary bodies.
            let is_binary = payload.contains("\\u{0}") || payload.contains('\0');
            head + if is_binary { "" } else { payload }
        };
        text.split(&"=".repeat(80)).skip(1).map(entry).collect()
    };
    let (ours, theirs) = (fields(&ours("tracing-text")), fields(&theirs("tracing.log")));
    assert_eq!((ours.len(), theirs.len()), (17, 17));
    ours.iter().zip(&theirs).for_each(|(own, real)| assert_eq!(own, real));
}

#[test]
fn the_wireshark_export_keeps_headers_and_adds_the_user() {
    let packets: Vec<Value> = serde_json::from_str(&ours("wireshark")).unwrap();
    let layers = &packets.iter().find(|packet| packet["_source"]["layers"]["frame"]["frame.number"] == "71").unwrap()["_source"]
        ["layers"];
    assert!(
        layers["amqp"][1]["amqp.header.properties"]["amqp.method.properties.headers"].as_object().unwrap().len() > 3
    );
    assert_eq!(layers["trace"]["trace.user"], "checkout");
}

#[test]
fn csv_cells_never_become_formulas() {
    let mut talk = Talk::default();
    talk.login("@user").publish("=1+1", "a,\"b\";c", " -2\n");
    let output = analyze_pcap(talk.pcap(), "--format csv --fields user,exchange,routing_key,body,body_size,queue");
    assert_eq!(
        output.stdout,
        "user,exchange,routing_key,body,body_size,queue\n\"'@user\",\"'=1+1\",\"a,\"\"b\"\";c\",\"' -2\\n\",4,\"\"\n"
    );
}

#[test]
fn fields_follow_dotted_paths() {
    let trace =
        analyze("shop.pcap --json -q dead.archive --fields publish.user,properties.headers.x-first-death-reason")
            .trace();
    assert_eq!(trace.0, [json!({"publish.user": "billing", "properties.headers.x-first-death-reason": "rejected"})]);
}

#[test]
fn chosen_fields_hold_what_the_whole_record_does() {
    let paths = "id,event,time,user,server_ip,channel,queue,heartbeat,properties,properties.headers,body,outcome,publish,\
        publish.user,publish.latency_us";
    let [whole, chosen] = [String::new(), format!(" --fields {paths}")]
        .map(|fields| analyze(&format!("shop.pcap --json --events all{fields}")).stdout);
    let parsed = |lines: &str| lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>();
    let narrowed = |record: &Value| {
        let value = |path: &str| path.split('.').fold(record, |value, key| &value[key]).clone();
        paths.split(',').map(|path| (path, value(path))).collect::<Value>()
    };
    let expected: Vec<Value> = parsed(&whole).iter().map(narrowed).collect();
    assert!(expected.iter().any(|row| row["publish.user"].is_string()));
    assert_eq!(parsed(&chosen), expected);
}

#[test]
fn the_wireshark_export_can_leave_out_bodies() {
    let (mut talk, body) = (crate::talk::Talk::default(), "zzzz");
    talk.login("shop").publish("", "q", body);
    talk.login_v10("till").attach(0, true, "/queues/q").send(0, &crate::talk::v10::data(body));
    let bodies = |flags| crate::run::analyze_pcap(talk.pcap(), flags).stdout.matches("7a:7a:7a:7a").count();
    assert_eq!(bodies("--format wireshark"), 2);
    assert_eq!(bodies("--format wireshark --payload-bytes 0"), 0);
}
