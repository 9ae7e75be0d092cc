//! The ways in which a capture program may store the same packets.

use std::io::Write as _;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use crate::run::{Trace, analyze_pcap, assert_has};
use crate::talk::Talk;
use crate::talk::packets::Packet;

/// The publish is the talk's eleventh write, and each takes 10 µs, so it comes 1.500110 s after the start.
fn one_publish() -> Talk {
    let mut talk = Talk::default();
    talk.login("shop").wait(1500).publish("", "q", "one");
    talk
}

#[track_caller]
fn assert_read(file: Vec<u8>) {
    let publishes = Trace::of_pcap(file).pick("publish", "user body time");
    assert_eq!(publishes, json!([["shop", "one", "2026-01-01T00:00:01.500110Z"]]));
}

#[test]
fn a_big_endian_file_is_read_in_microseconds_or_nanoseconds() {
    for (magic, ticks_in_a_microsecond) in [(0xa1b2_c3d4, 1), (0xa1b2_3c4d, 1000)] {
        let mut file = [magic, 0x0002_0004, 0, 0, 262_144, 1].map(u32::to_be_bytes).concat();
        for Packet { micros, bytes } in one_publish().packets(|| 1448) {
            let (ticks, length) = (micros % 1_000_000 * ticks_in_a_microsecond, bytes.len() as u64);
            file.extend(
                [micros / 1_000_000, ticks, length, length].map(|number| (number as u32).to_be_bytes()).concat(),
            );
            file.extend(bytes);
        }
        assert_read(file);
    }
}

#[test]
fn gzip_is_known_without_a_file_name() {
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(&one_publish().pcap()).unwrap();
    assert_read(packed.finish().unwrap());
}

#[test]
fn the_modified_format_is_read_in_either_byte_order() {
    for (word, version) in [(u32::to_be_bytes as fn(u32) -> [u8; 4], 0x0002_0004), (u32::to_le_bytes, 0x0004_0002)] {
        let mut file = [0xa1b2_cd34, version, 0, 0, 262_144, 1].map(word).concat();
        for Packet { micros, bytes } in one_publish().packets(|| 1448) {
            let length = bytes.len() as u64;
            let head = [micros / 1_000_000, micros % 1_000_000, length, length, 2, 0];
            file.extend([head.map(|number| word(number as u32)).concat(), bytes].concat());
        }
        assert_read(file);
    }
}

fn block(kind: u32, words: &[u32], data: &[u8]) -> Vec<u8> {
    let mut body: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).chain(data.iter().copied()).collect();
    body.resize(body.len().next_multiple_of(4), 0);
    let length = (body.len() as u32 + 12).to_le_bytes();
    [&kind.to_le_bytes()[..], &length, &body, &length].concat()
}

/// Writes a section with one Ethernet interface.
fn pcapng(blocks: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let start = [block(0x0a0d_0d0a, &[0x1a2b_3c4d, 1, u32::MAX, u32::MAX], &[]), block(1, &[1, 0], &[])];
    start.into_iter().chain(blocks).flatten().collect()
}

fn enhanced(Packet { micros, bytes }: &Packet) -> Vec<u8> {
    block(6, &[0, (micros >> 32) as u32, *micros as u32, bytes.len() as u32, bytes.len() as u32], bytes)
}

#[test]
fn drops_by_the_interface_and_by_the_system_add_up() {
    let statistics = |code: u32, total| block(5, &[0, 0, 0, 8 << 16 | code, total, 0, 0], &[]);
    let totals = [statistics(7, 40), statistics(5, 3), statistics(7, 90)];
    let output =
        analyze_pcap(pcapng(one_publish().packets(|| 1448).iter().map(enhanced).chain(totals)), "--json --strict");
    assert_has(&output.stderr, "93 packets dropped");
    assert_eq!(output.status, 3);
}

#[test]
fn a_banner_before_the_capture_is_named() {
    let output = analyze_pcap([b"tcpdump: listening on eth0\n".to_vec(), one_publish().pcap()].concat(), "--json");
    assert_has(&output.stderr, "standard error");
}

#[test]
fn a_capture_that_went_through_a_terminal_is_named() {
    for file in [one_publish().pcap(), pcapng(one_publish().packets(|| 1448).iter().map(enhanced))] {
        let lines: Vec<_> = file.split(|&byte| byte == b'\n').collect();
        assert_has(&analyze_pcap(lines.join(&b"\r\n"[..]), "--json").stderr, "ssh -t");
        assert!(!analyze_pcap(file[..file.len() - 3].to_vec(), "--json").stderr.contains("ssh -t"));
    }
}

#[test]
fn simple_packet_blocks_show_no_time_and_no_duration() {
    let mut talk = Talk::default();
    let billing = talk.login("billing").consume("q").id;
    talk.login("shop").publish("", "q", "one");
    talk.on(billing).deliver("q", "", "q", "one").ack(1);
    let packets = talk.packets(|| 1448);
    for timed in [0, 4] {
        let simple = packets[timed..].iter().map(|Packet { bytes, .. }| block(3, &[bytes.len() as u32], bytes));
        let output = analyze_pcap(pcapng(packets[..timed].iter().map(enhanced).chain(simple)), "--json");
        let deliveries = output.trace().pick("deliver", "outcome publish/user time outcome_us publish/latency_us");
        assert_eq!(deliveries, json!([["acked", "shop", null, null, null]]));
        assert_has(&output.stderr, "stored without a time");
    }
}
