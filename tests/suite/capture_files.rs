//! The ways in which a capture program may store the same packets.

use std::io::Write as _;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use crate::run::Trace;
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
