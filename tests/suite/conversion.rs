//! Messages that the broker changes on their way through a stream, or between AMQP versions.

use serde_json::json;

use crate::run::Trace;
use crate::talk::Talk;
use crate::talk::frames::{content, entry, headers, publish, short, text_entry};
use crate::talk::v10::{
    CLIENT, FALSE, NULL, RELEASED, composite, data, delivered, described, disposition, map, string, symbol,
};

#[track_caller]
fn assert_linked(talk: &Talk) {
    let trace = Trace::of(talk);
    assert!(trace.events("deliver").count() > 0);
    for delivery in trace.events("deliver") {
        assert_eq!(delivery["publish"]["id"], trace.pick("publish", "id")[0], "{delivery}");
        assert_eq!(json!([delivery["fingerprint"]]), trace.pick("publish", "fingerprint"));
    }
}

#[test]
fn a_stream_rewrites_ids_types_and_lifetimes() {
    let uuid = "urn:uuid:6BA7B810-9DAD-11D1-80B4-00C04FD430C8";
    let with = |flags: [u8; 2], text: &str| [&flags[..], &short(text)].concat();
    let pairs = [
        [with([0, 0x80], uuid), with([0, 0x80], &uuid.to_lowercase())],
        [with([1, 0], "0060000"), with([1, 0], "60000")],
        [headers(&[text_entry("x-basic-type", "order")]), with([0, 0x20], "order")],
    ];
    for [sent, received] in pairs {
        let mut talk = Talk::default();
        let shop = talk.login("shop").client(&publish(1, "", "q", &sent, b"1")).consume("q");
        shop.deliver_content("q", ("", "q"), false, &content(1, &received, b"1"));
        assert_linked(&talk);
    }
}

#[test]
fn a_conversion_wraps_a_large_number_and_drops_a_long_name() {
    let ulong = [&[0x80][..], &u64::MAX.to_be_bytes()].concat();
    let sent =
        map(&[&string("n"), &ulong, &string(&"k".repeat(300)), &string("v"), &string("security_token"), &string("t")]);
    let received = headers(&[entry("n", b'l', &[0xff; 8]), text_entry("security_token", "t")]);
    let mut talk = Talk::default();
    talk.login_v10("shop").attach(0, true, "/queues/q").send(0, &[described(0x74, &sent), data("1")].concat());
    talk.login("billing").consume("q").deliver_content("q", ("", "q"), false, &content(1, &received, b"1"));
    assert_linked(&talk);
}

#[test]
fn a_consumer_can_add_annotations_when_it_gives_a_message_back() {
    let route =
        [symbol("x-exchange"), string(""), symbol("x-routing-key"), string("q"), symbol("x-why"), string("busy")];
    let annotations = described(0x72, &map(&route.each_ref().map(Vec::as_slice)));
    let again = [composite(0x70, &[FALSE, NULL, NULL, FALSE]), annotations, data("1")].concat();
    let mut talk = Talk::default();
    let turn = talk.login_v10("shop").attach(0, true, "/queues/q").attach(1, false, "/queues/q").send(0, &data("1"));
    turn.receive(0, &delivered("q", &data("1"))).client(&disposition(CLIENT, [0, 0], RELEASED)).receive(1, &again);
    assert_linked(&talk);
}
