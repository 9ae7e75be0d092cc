//! What people see: widths, hints, times and help.

use std::fs::File;
use std::io::Read;
use std::process::Command;

use nix::pty::{Winsize, openpty};

use crate::run::{analyze, analyze_pcap, assert_has, command, testdata};
use crate::talk::Talk;

/// Runs the product with both of its outputs on a terminal of 100 columns.
fn in_terminal(arguments: &str) -> String {
    let terminal = openpty(&Winsize { ws_row: 24, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
    let mut child = Command::new(env!("CARGO_BIN_EXE_amqp-pcap"))
        .current_dir(testdata())
        .env("NO_COLOR", "1")
        .env("TERM", "dumb")
        .args(arguments.split(' '))
        .stdout(terminal.slave.try_clone().unwrap())
        .stderr(terminal.slave)
        .spawn()
        .unwrap();
    let mut bytes = Vec::new();
    // Linux ends the terminal's output with an error.
    let _ = File::from(terminal.master).read_to_end(&mut bytes);
    assert!(child.wait().unwrap().success(), "{arguments}");
    String::from_utf8(bytes).unwrap()
}

#[test]
fn every_view_fits_100_columns() {
    let lists = "--connections shopday/connections.json --consumers shopday/consumers.json --definitions shopday/definitions.json";
    let views = ["messages", "summary", "findings", "queues", "lost", "journeys", "consumers", "connections", "rpc"];
    let late = views.map(|view| format!("analyze shopday/late.pcap.zst {lists} --show {view}"));
    let others = [
        "analyze shop.pcap --events all",
        "analyze shop.pcap --by user,client_ip,exchange,routing_key,queue --every 1s",
        "analyze incidents/poison-loop.pcap.zst --show findings",
        "analyze --help",
    ];
    for arguments in late.iter().map(String::as_str).chain(others) {
        let text = in_terminal(arguments);
        assert!(text.lines().count() > 1, "{arguments}");
        assert_eq!(text.lines().find(|line| line.chars().count() > 100), None, "{arguments}");
    }
}

#[test]
fn the_short_help_fits_one_screen() {
    for name in ["analyze", "live", "proxy"] {
        let text = in_terminal(&format!("{name} -h"));
        assert!(text.lines().count() <= 24, "{text}");
    }
}

#[test]
fn likely_mistakes_get_a_hint() {
    assert_has(&command(&["shop.pcap"], Vec::new()).stderr, "amqp-pcap analyze shop.pcap");
    assert_has(&analyze("shop.pcap -k order.#").stderr, "-k takes globs");
    assert_has(&analyze("shopday/late.pcap.zst -F no-such-text").stderr, "Add --decode");
}

#[test]
fn times_follow_the_zone_and_get_a_date_after_the_first_day() {
    let mut talk = Talk::default();
    talk.login("shop").publish("", "q", "first").wait(25 * 3_600_000).publish("", "q", "second");
    let lines = analyze_pcap(talk.pcap(), "--time-zone +02:00").stdout;
    let starts: Vec<_> = lines.lines().map(|line| line.split(".000").next().unwrap()).collect();
    assert_eq!(starts, ["02:00:00", "2026-01-02 03:00:00"]);
    let late = analyze_pcap(talk.pcap(), "--time-zone +02:00 --since 2026-01-02T02:30");
    assert!(late.stdout.contains("second") && !late.stdout.contains("first"));
}

#[test]
fn connections_are_listed_by_their_start() {
    let mut talk = Talk::default();
    let early = talk.login("early").id;
    talk.login("late").hang_up();
    talk.on(early).hang_up();
    let text = analyze_pcap(talk.pcap(), "--show connections").stdout;
    assert!(text.find("early@").unwrap() < text.find("late@").unwrap(), "{text}");
}
