//! The stream protocol: what recordings of a healthy RabbitMQ do not show.

use std::io::Write;

use serde_json::json;

use crate::run::{Trace, analyze_pcap, assert_has};
use crate::speak::mqtt::string;
use crate::speak::stream::{
    FIRST, NEXT, call_with, confirm, create, declare_publisher, deliver, entry, frame, login, offer, publish,
    sub_entry, subscribe,
};
use crate::talk::frames::long;
use crate::talk::{Client, Talk, v10};

fn publisher(talk: &mut Talk, user: &str) -> Client {
    declare_publisher(login(talk, user), "", "log").id
}

fn pack(kind: u8, plain: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    match kind {
        0 => packed.extend(plain),
        1 => flate2::write::GzEncoder::new(&mut packed, flate2::Compression::fast()).write_all(plain).unwrap(),
        2 => snap::write::FrameEncoder::new(&mut packed).write_all(plain).unwrap(),
        3 => lz4_flex::frame::FrameEncoder::new(&mut packed).auto_finish().write_all(plain).unwrap(),
        _ => packed = zstd::encode_all(plain, 1).unwrap(),
    }
    packed
}

#[test]
fn every_compression_of_a_sub_entry_is_read() {
    for (kind, name) in (0..).zip(["plain", "gzip", "snappy", "lz4", "zstd"]) {
        let plain = [entry("one"), entry("two")].concat();
        let entries = [sub_entry(kind, 2, plain.len(), &pack(kind, &plain)), entry("three")];
        let mut talk = Talk::default();
        let shop = publisher(&mut talk, "shop");
        talk.on(shop).client(&publish(5, &entries)).broker(&confirm(&[5]));
        subscribe(login(&mut talk, "audit"), "log", FIRST).broker(&deliver(10, &entries));
        let trace = Trace::of(&talk);
        let expected = json!([["one", name, "confirmed"], ["two", name, "confirmed"], ["three", null, "sent"]]);
        assert_eq!(trace.pick("publish", "body stream/sub_entry outcome"), expected);
        assert_eq!(trace.pick("deliver", "stream/offset"), json!([10, 11, 12]));
        assert_eq!(trace.pick("deliver", "publish/id"), trace.pick("publish", "id"));
    }
}

#[test]
fn a_sub_entry_that_unpacks_beyond_the_limits_is_a_gap() {
    let huge = long(&vec![b'x'; 17 << 20]);
    let many = entry("").repeat(60_000);
    for (count, plain) in [(1, huge), (60_000, many)] {
        let mut talk = Talk::default();
        let shop = publisher(&mut talk, "shop");
        talk.on(shop).client(&publish(1, &[sub_entry(4, count, plain.len(), &pack(4, &plain)), entry("next")]));
        let trace = Trace::of(&talk);
        assert_eq!(trace.pick("capture.gap", "cause"), json!(["limit"]));
        assert_eq!(trace.pick("publish", "body"), json!(["next"]));
    }
}

#[test]
fn annotations_of_any_depth_are_cut_at_the_limit() {
    let deep = (0..5000).fold(v10::NULL.to_vec(), |inner, _| v10::map(&[&v10::symbol("x-k"), &inner]));
    let mut talk = Talk::default();
    let shop = publisher(&mut talk, "shop");
    talk.on(shop).client(&publish(1, &[long(&[v10::described(0x72, &deep), v10::data("x")].concat())]));
    assert_has(&analyze_pcap(talk.pcap(), "--json").stdout, r#"{"too_deep":true}"#);
}

#[test]
fn bytes_that_are_not_amqp_are_a_body() {
    let mut talk = Talk::default();
    let shop = publisher(&mut talk, "shop");
    talk.on(shop)
        .client(&publish(1, &[long(b"raw")]))
        .broker(&frame(0x04, &[&[0, 0, 0, 0, 1], &1u64.to_be_bytes(), &[0, 6]]));
    assert_eq!(
        Trace::of(&talk).pick("publish", "body outcome reason"),
        json!([["raw", "nacked", "stream not available"]])
    );
}

#[test]
fn a_gap_within_one_message_of_a_chunk_spares_the_others() {
    let chunk = deliver(0, &[entry("one"), entry(&"x".repeat(3000)), entry("three")]);
    let mut talk = Talk::default();
    let audit = subscribe(login(&mut talk, "audit"), "log", FIRST).broker(&chunk[..1000]).id;
    talk.unseen(|talk| _ = talk.on(audit).broker(&chunk[1000..2000]));
    talk.on(audit).broker(&chunk[2000..]);
    assert_eq!(Trace::of(&talk).pick("deliver", "delivery_tag incomplete"), json!([[0, null], [1, true], [2, null]]));
}

#[test]
fn identical_messages_are_followed_from_the_end_of_a_stream_and_over_a_stored_offset() {
    let mut talk = Talk::default();
    create(login(&mut talk, "admin"), "log");
    let early = publisher(&mut talk, "early");
    talk.on(early).client(&publish(1, &[entry("start")])).broker(&confirm(&[1])).wait(10);
    let audit = subscribe(login(&mut talk, "audit"), "log", NEXT).id;
    for user in ["a", "b", "c"] {
        let own = publisher(&mut talk, user);
        talk.on(own).client(&publish(1, &[entry("tick")])).broker(&confirm(&[1]));
    }
    talk.on(audit).broker(&deliver(1, &[entry("tick"), entry("tick")])).broker(&deliver(4, &[entry("tick")]));
    assert_eq!(Trace::of(&talk).pick("deliver", "publish/user"), json!(["a", "b", "c"]));
}

#[test]
fn refusals_are_findings() {
    let mut talk = Talk::default();
    offer(&mut talk, "stale", 0x08).hang_up();
    call_with(login(&mut talk, "shop"), 0x01, &[&[0], &string(""), &string("secret")], 0x10, &[]);
    let findings = Trace::parse(&analyze_pcap(talk.pcap(), "--show findings --json").stdout);
    let mut kinds: Vec<_> = findings.0.iter().map(|finding| finding["kind"].as_str().unwrap()).collect();
    kinds.sort_unstable();
    assert_eq!(kinds, ["access-refused", "login-refused"]);
}
