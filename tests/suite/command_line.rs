//! The real binary: filters, messages and exit statuses.

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::run::{analyze, analyze_pcap, assert_has, command, testdata};
use crate::talk::frames::{self, GREETING, headers, text_entry};
use crate::talk::{PASSWORD, Talk};

#[test]
fn the_default_is_a_line_for_each_message_and_a_summary() {
    let output = analyze("formats/capture.pcap");
    assert_eq!((output.status, output.stdout.lines().count()), (0, 18));
    assert_has(output.stdout.lines().nth(1).unwrap(), "from checkout@10.20.1.11");
    assert_has(&output.stderr, "8 publishes and 9 deliveries.");
    assert!(!output.stdout.contains('\x1b'));
}

#[test]
fn filters_take_any_value_of_one_flag_and_every_flag() {
    let mut talk = Talk::default();
    let billing = talk.login("billing").consume("invoices").id;
    talk.login("shop").publish("orders", "order.created", "Alpha").wait(1000).publish("audit", "seen", "beta");
    talk.login("ops").client(&frames::publish(
        1,
        "orders",
        "order.paid",
        &headers(&[text_entry("tenant", "acme")]),
        b"gamma",
    ));
    talk.on(billing).deliver("invoices", "orders", "order.created", "Alpha").reject(1, false);
    for (flags, wanted) in [
        ("-x orders", "publish:Alpha publish:gamma deliver:Alpha"),
        ("-q invoices", "deliver:Alpha"),
        ("-k order.* -u shop -u billing", "publish:Alpha deliver:Alpha"),
        ("--client 10.0.1.3 --vhost /", "publish:gamma"),
        ("--client 10.0.1.0/31", "deliver:Alpha"),
        ("--outcome rejected", "deliver:Alpha"),
        ("--header tenant=ac*", "publish:gamma"),
        ("-F acme", "publish:gamma"),
        ("-i -e ^al", "publish:Alpha deliver:Alpha"),
        ("--until 00:00:00.5", "publish:Alpha"),
        ("--since 2026-01-01T01:00:01+01:00 -u shop", "publish:beta"),
        ("--pattern publish.audit --pattern deliver.#", "publish:beta deliver:Alpha"),
        ("-c 1", "publish:Alpha"),
    ] {
        let output = analyze_pcap(talk.pcap(), &format!("--fields event,body {flags}"));
        assert_eq!(output.stdout.trim().replace('\t', ":").replace('\n', " "), wanted, "{flags}");
    }
}

#[test]
fn a_filter_changes_neither_ids_nor_links() {
    let (all, some) =
        (analyze("shop.pcap --json --events all").trace(), analyze("shop.pcap --json -q shipping.paid").trace());
    assert!(
        !some.0.is_empty()
            && some.0.iter().all(|record| all.0.contains(record) && record["publish"]["user"] == "billing")
    );
}

#[test]
fn a_search_sees_past_the_preview_and_into_packed_bodies() {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packer.write_all(format!("{}needle", "hay ".repeat(100)).as_bytes()).unwrap();
    let properties = [vec![0x40, 0], frames::short("gzip")].concat();
    let mut talk = Talk::default();
    let turn = talk.login("shop").publish("x", "plain", &format!("{:>9000}", "needle"));
    turn.client(&frames::publish(1, "x", "packed", &properties, &packer.finish().unwrap()));
    let found = |flags| analyze_pcap(talk.pcap(), flags).trace().pick("publish", "routing_key decoded_size");
    assert_eq!(found("--json -e y.needle|..needle --decode"), json!([["plain", null], ["packed", 406]]));
    assert_eq!(found("--json -e y.needle"), json!([]));
}

#[test]
fn an_unusable_file_gets_one_sentence_with_its_name_and_the_cause() {
    for (file, cause) in [
        ("absent.pcap", "No such file"),
        ("formats", "directory"),
        ("formats/tracing.json", "it is text"),
        ("/dev/null", "is empty"),
    ] {
        let output = analyze(file);
        assert_eq!((output.status, output.stderr.lines().count()), (1, 1));
        assert_has(&output.stderr, file);
        assert_has(&output.stderr, cause);
    }
}

#[test]
fn wrong_usage_exits_with_2() {
    for arguments in ["shop.pcap --memory 1", "shop.pcap -e (", "shop.pcap --since noon", "shop.pcap -o shop.pcap"] {
        assert_eq!(analyze(arguments).status, 2, "{arguments}");
    }
    assert_eq!(command(&[], Vec::new()).status, 2);
}

#[test]
fn a_capture_without_amqp_says_why_that_may_be() {
    let mut talk = Talk::default();
    talk.connect().client(b"GET / HTTP/1.1\r\n\r\n");
    assert_has(&analyze_pcap(talk.pcap(), "").stderr, "No AMQP found in 1 TCP connection");
    assert_has(&analyze_pcap(Talk::default().pcap(), "").stderr, "there are no packets");
}

#[test]
fn an_unknown_link_type_is_named() {
    let mut pcap = std::fs::read(testdata().join("shop.pcap")).unwrap();
    pcap[20] = 239;
    assert_has(&analyze_pcap(pcap, "").stderr, "link type 239 (NFLOG)");
}

#[test]
fn a_file_cut_short_still_gives_its_good_part() {
    let pcap = std::fs::read(testdata().join("shop.pcap")).unwrap();
    let output = analyze_pcap(pcap[..pcap.len() / 2].into(), "--json");
    assert!(output.trace().events("deliver").count() > 20);
    assert_has(&output.stderr, "ends in the middle of a packet");
}

#[test]
fn rotated_files_can_come_in_any_order() {
    let mut talk = Talk::default();
    (0..9).fold(talk.login("shop"), |turn, n| turn.publish("x", "k", &n.to_string()));
    let folder = tempfile::tempdir().unwrap();
    let mut names = Vec::new();
    for (number, packets) in talk.packets(|| 1448).chunks(7).enumerate() {
        names.insert(0, folder.path().join(format!("dump{number}")).display().to_string());
        std::fs::write(&names[0], crate::talk::packets::pcap(packets, usize::MAX)).unwrap();
    }
    let rows = analyze(&format!("{} --json --strict", names.join(" "))).trace().pick("publish", "user body");
    assert_eq!(rows, (0..9).map(|n| json!(["shop", n.to_string()])).collect::<serde_json::Value>());
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let mut child = Command::new(env!("CARGO_BIN_EXE_amqp-pcap"));
    child.args(["analyze", "shop.pcap", "--format", "wireshark"]).current_dir(testdata());
    let mut child = child.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn no_format_holds_a_password() {
    let mut talk = Talk::default();
    let renewal = frames::method(0, (10, 70), &[&frames::long(PASSWORD.as_bytes()), &frames::short("renew")]);
    talk.login("shop").client(&renewal).publish("x", "k", "1");
    talk.connect().client(GREETING).offer("intruder").refuse(0, 403, "ACCESS_REFUSED");
    let hex: Vec<String> = PASSWORD.bytes().map(|byte| format!("{byte:02x}")).collect();
    for format in ["text", "jsonl", "csv", "wireshark", "tracing-text", "tracing-json", "firehose"] {
        let output = analyze_pcap(talk.pcap(), &format!("--events all --payload-bytes all --format {format}"));
        assert_has(&output.stdout, "shop");
        for secret in [PASSWORD, &hex.concat(), &hex.join(":")] {
            assert!(!output.stdout.contains(secret) && !output.stderr.contains(secret), "{format}");
        }
    }
}

#[test]
fn captured_text_cannot_steer_a_terminal() {
    let mut talk = Talk::default();
    talk.login("\x1b[2J").publish("\u{9b}x", "a\nb", "\x07\u{202e}");
    for flags in ["", "--events all", "--format tracing-text", "--format csv", "--show summary"] {
        let output = analyze_pcap(talk.pcap(), flags);
        assert_has(&output.stdout, "[2J");
        assert!(!(output.stdout + &output.stderr).contains(['\x1b', '\u{9b}', '\x07', '\u{202e}']), "{flags}");
    }
}

#[test]
fn mistakes_that_would_pass_in_silence_are_refused_and_show_no_password() {
    let cases = [
        ("--keylog tls/keys.log -o tls/../tls/keys.log", "would overwrite"),
        ("-o same --html same", "would overwrite"),
        ("--json -o htp://me:s3cret@127.0.0.1:1", "looks like an address"),
        ("--json -o 127.0.0.1:1", "looks like an address"),
        ("--json -o {user}.json", "no other key"),
        ("--by publish.usr", "no key `publish.usr`"),
        ("--format http://me:s3cret@127.0.0.1:1", "invalid value"),
        ("http://me:s3cret@127.0.0.1:1", "cannot read"),
    ];
    for (flags, message) in cases {
        let output = analyze(&format!("shop.pcap {flags}"));
        assert_has(&output.stderr, message);
        assert!(output.status > 0 && !output.stderr.contains("s3cret"), "{}", output.stderr);
    }
}
