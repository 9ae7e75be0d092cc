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
        ("--json -o http://me:s3cret/@127.0.0.1:1", "should look like"),
        ("--json -o amqp://me:s3cret@127.0.0.1:1 --ca-file ca.pem", "--ca-file has no effect"),
        ("--json -o http://127.0.0.1:1 --sink-header a=b", "--sink-header has no effect"),
        ("--json -o amqp://127.0.0.1:1 --sink-tag {usr}", "no key `usr`"),
        ("--format otlp -o amqp://127.0.0.1:1", "--sink-queue"),
        ("--json -o amqp://127.0.0.1:1 --fields id", "--fields must hold"),
        ("--sink-timeout 30s", "--sink-timeout has no effect"),
        ("--cert-san-index 1", "--cert-san-index has no effect"),
        ("--since 16:41 --until 16:40", "later than --until"),
        ("--by publish.usr", "no key `publish.usr`"),
        ("--format http://me:s3cret@127.0.0.1:1", "invalid value"),
    ];
    for (flags, message) in cases {
        let output = analyze(&format!("shop.pcap {flags}"));
        assert_has(&output.stderr, message);
        assert!(output.status == 2 && !output.stderr.contains("s3cret"), "{}", output.stderr);
    }
    assert_has(&analyze("http://me:s3cret@127.0.0.1:1").stderr, "cannot read http:***@127.0.0.1:1");
    assert_has(&command(&["analyze", "amqp://me:s3 cret@mq"], Vec::new()).stderr, "cannot read amqp:***@mq");
    assert_has(&command(&["live", "none", "-w", "dump.pcapng.gz"], Vec::new()).stderr, "needs a plain file");
}

#[test]
fn the_name_of_the_output_gives_its_format_unless_a_flag_does() {
    let folder = tempfile::tempdir().unwrap();
    for (name, flags, start) in
        [("a.json", "", "{\"id\""), ("a.csv", "", "id,event"), ("a.csv", " --format text", "16:40")]
    {
        let path = folder.path().join(name);
        assert_eq!(analyze(&format!("shop.pcap -o {}{flags}", path.display())).status, 0);
        assert!(std::fs::read_to_string(path).unwrap().starts_with(start), "{name}{flags}");
    }
}

#[test]
fn a_count_shows_in_the_totals() {
    assert_has(&analyze("shop.pcap -c 2").stderr, "1 of 140 publishes and 1 of 141 deliveries matched.");
}

#[test]
fn obsolete_packet_blocks_are_read() {
    let block = |kind: u32, body: &[u8]| {
        let (padded, len) =
            (body.len().next_multiple_of(4), (body.len().next_multiple_of(4) as u32 + 12).to_be_bytes());
        [&kind.to_be_bytes()[..], &len, body, &vec![0; padded - body.len()], &len].concat()
    };
    let mut talk = Talk::default();
    talk.login("shop").publish("x", "k", "old");
    let (pcap, section) = (talk.pcap(), [&[0x1a, 0x2b, 0x3c, 0x4d, 0, 1, 0, 0][..], &[0xff; 8]].concat());
    let mut pcapng = [block(0x0a0d_0d0a, &section), block(1, &[0, pcap[20], 0, 0, 0, 0, 0, 0])].concat();
    let mut rest = &pcap[24..];
    while let Some((head, after)) = rest.split_first_chunk::<16>() {
        let len = u32::from_le_bytes(head[8..12].try_into().unwrap());
        let (packet, after) = after.split_at(len as usize);
        pcapng.extend(block(2, &[[0, 0, 7, len, len].map(u32::to_be_bytes).as_flattened(), packet].concat()));
        rest = after;
    }
    assert_eq!(
        analyze_pcap(pcapng, "--json").trace().pick("publish", "body time"),
        json!([["old", "1970-01-01T00:00:00.000007Z"]])
    );
}
