//! Conversations in AMQP 1.0.

use proptest::prelude::*;
use serde_json::json;

use crate::run::{Trace, analyze, analyze_pcap, assert_has, seeded};
use crate::talk::v10::*;
use crate::talk::{PASSWORD, Talk, Turn, packets};

fn linked(talk: &mut Talk) -> Turn<'_> {
    talk.login_v10("shop").attach(0, true, "/queues/q").attach(1, false, "/queues/q")
}

#[test]
fn a_range_settles_each_delivery_in_it_though_its_ids_wrap() {
    let (mut talk, ids) = (Talk::default(), [u32::MAX - 1, u32::MAX, 0, 1]);
    let turn = ids.into_iter().fold(linked(&mut talk), |turn, id| turn.send(id, &data(&id.to_string())));
    let turn = turn.broker(&disposition(BROKER, [ids[0], ids[2]], ACCEPTED));
    ids.into_iter()
        .fold(turn, |turn, id| turn.receive(id, &delivered("q", &data(&id.to_string()))))
        .client(&disposition(CLIENT, [ids[1], ids[2]], RELEASED))
        .client(&disposition(CLIENT, [ids[0], ids[0]], REJECTED));
    let trace = Trace::of(&talk);
    assert_eq!(trace.pick("publish", "outcome"), json!(["confirmed", "confirmed", "confirmed", "sent"]));
    assert_eq!(trace.pick("deliver", "outcome"), json!(["rejected", "requeued", "requeued", "unacked"]));
    assert_eq!(trace.pick("deliver", "publish/id"), trace.pick("publish", "id"));
    assert_eq!(trace.pick("deliver", "user vhost queue channel")[0], json!(["shop", "/", "q", CLIENT]));
}

#[test]
fn frames_of_two_links_interleave_and_an_aborted_transfer_is_no_message() {
    let (mut talk, first, second) = (Talk::default(), data("first"), data("second"));
    linked(&mut talk)
        .attach(2, true, "/exchanges/x/a%2Fb")
        .client(&transfer(CLIENT, (0, 0), &[FALSE, TRUE], &first[..2]))
        .client(&transfer(CLIENT, (2, 1), &[FALSE, TRUE], &second[..7]))
        .client(&frame(CLIENT, &[&composite(0x14, &[&uint(0)]), &first[2..]].concat()))
        .client(&transfer(CLIENT, (2, 1), &[], &second[7..]))
        .client(&transfer(CLIENT, (0, 2), &[FALSE, TRUE], &first[..7]))
        .client(&transfer(CLIENT, (0, 2), &[FALSE, FALSE, NULL, NULL, FALSE, TRUE], &[]));
    let trace = Trace::of(&talk);
    assert_eq!(trace.pick("publish", "exchange routing_key body"), json!([["", "q", "first"], ["x", "a/b", "second"]]));
    assert_eq!((trace.events("transfer.aborted").count(), trace.events("capture.malformed").count()), (1, 0));
}

#[test]
fn an_empty_or_broken_value_costs_no_other_message() {
    let mut talk = Talk::default();
    let bodies = [described(0x77, &binary(b"")), vec![0, 0x53, 0x75, 0xa0, 200, 1], vec![7; 9], data("after")];
    linked(&mut talk)
        .client(&(0..).zip(bodies).flat_map(|(id, body)| transfer(CLIENT, (0, id), &[], &body)).collect::<Vec<_>>());
    let trace = Trace::of(&talk);
    assert_eq!(trace.pick("publish", "incomplete"), json!([null, true, true, null]));
    assert_eq!(trace.pick("publish", "body")[3], "after");
    assert_eq!(trace.events("capture.malformed").count(), 1);
}

#[test]
fn a_gap_in_a_body_costs_only_that_body() {
    let mut talk = Talk::default();
    let (shop, big) = (linked(&mut talk).id, transfer(CLIENT, (0, 0), &[], &data(&"a".repeat(900))));
    talk.on(shop).client(&big[..300]);
    talk.unseen(|talk| _ = talk.on(shop).client(&big[300..600]));
    talk.on(shop).client(&big[600..]).send(1, &data("next")).broker(&disposition(BROKER, [0, 1], ACCEPTED));
    let found = Trace::of(&talk).pick("publish", "body_size incomplete outcome");
    assert_eq!(found, json!([[900, true, "confirmed"], [4, null, "confirmed"]]));
}

#[test]
fn joining_late_gives_what_the_frames_show_and_no_more() {
    let (mut talk, big) = (Talk::default(), delivered("q", &data(&"a".repeat(900))));
    let shop = talk.unseen(|talk| linked(talk).broker(&transfer(BROKER, (1, 6), &[FALSE, TRUE], &big[..300])).id);
    talk.on(shop)
        .broker(&transfer(BROKER, (1, 6), &[], &big[300..]))
        .receive(7, &delivered("q", &data("whole")))
        .client(&disposition(CLIENT, [6, 7], ACCEPTED))
        .receive(8, b"not sections");
    let found = Trace::of(&talk).pick("deliver", "body user queue routing_key outcome outcome_inferred");
    assert_eq!(found, json!([["whole", null, null, "q", "acked", true], ["", null, null, null, "unacked", null]]));
}

#[test]
fn a_discharge_commits_or_rolls_back() {
    let mut talk = Talk::default();
    let shop = linked(&mut talk).id;
    for (id, fail) in [(0, FALSE), (2, TRUE)] {
        let name = binary(&[id as u8]);
        let (enlisted, taken) = (composite(0x34, &[&name]), composite(0x34, &[&name, ACCEPTED]));
        talk.on(shop)
            .client(&transfer(CLIENT, (0, id), &[FALSE, FALSE, NULL, &enlisted], &data("work")))
            .broker(&disposition(BROKER, [id, id], &taken))
            .client(&transfer(CLIENT, (9, id + 1), &[], &described(0x77, &composite(0x32, &[&name, fail]))))
            .broker(&disposition(BROKER, [id + 1, id + 1], ACCEPTED));
    }
    assert_eq!(Trace::of(&talk).pick("publish", "outcome"), json!(["committed", "rolled-back"]));
}

#[test]
fn odd_frames_claim_nothing() {
    let mut talk = Talk::default();
    linked(&mut talk)
        .broker(&frame(0, &composite(0x41, &[&symbol("PLAIN"), &binary(b"\0admin\0x")])))
        .send(0, &described(0x77, &composite(0x31, &[])))
        .send(1, &described(0x77, &map(&[&uint(1), TRUE, &string("card"), &uint(4111)])))
        .send(2, &described(0x77, &[0xf0, 0, 0, 0, 5, 0xff, 0xff, 0xff, 0xff, 0x40]))
        .broker(&disposition(BROKER, [1, 0], ACCEPTED));
    let trace = Trace::of(&talk);
    assert_eq!(trace.pick("publish", "user outcome"), json!(vec![json!(["shop", null]); 3]));
    assert_eq!(trace.pick("publish", "body")[1], r#"{"1":true,"card":4111}"#);
    assert_eq!(trace.pick("publish", "body_encoding")[2], "hex");
}

#[test]
fn refusals_are_findings() {
    let (mut talk, error) = (Talk::default(), composite(0x1d, &[&symbol("amqp:unauthorized-access"), &string("no")]));
    talk.offer_v10("mallory").broker(&frame(0, &composite(0x44, &[&[0x50, 1]]))).hang_up();
    linked(&mut talk).broker(&frame(BROKER, &composite(0x16, &[&uint(1), TRUE, &error])));
    let findings = analyze_pcap(talk.pcap(), "--json --show findings").trace();
    assert_eq!(
        findings.pick("finding", "kind user queue"),
        json!([["access-refused", "shop", "q"], ["login-refused", "mallory", null]])
    );
}

#[test]
fn passwords_and_tokens_are_in_no_format() {
    let (mut talk, token) = (Talk::default(), described(0x77, &string(PASSWORD)));
    let put_token = described(0x74, &map(&[&string("operation"), &string("put-token")]));
    let signed = described(0x74, &map(&[&string("security_token"), &string(PASSWORD)]));
    talk.login_v10("shop").attach(0, true, "$cbs").send(0, &token);
    let late = talk.unseen(|talk| talk.login_v10("shop").attach(0, true, "$cbs").id);
    talk.on(late).send(0, &[put_token, token].concat()).send(1, &[signed, data("")].concat());
    assert_eq!(Trace::of(&talk).pick("publish", "body_withheld"), json!(["token", "token", "token"]));
    let octets = PASSWORD.bytes().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":");
    for format in ["text", "jsonl", "wireshark", "firehose", "tracing-text", "zipkin"] {
        let output = analyze_pcap(talk.pcap(), &format!("--format {format} --events all")).stdout;
        assert_has(&output, "shop");
        assert!(!output.contains(PASSWORD) && !output.contains(&octets), "{format}");
    }
}

#[test]
fn a_recording_is_linked_across_protocols() {
    let trace = analyze("amqp10/with-091.pcap --json").trace();
    let protocol_of = |id| &trace.0.iter().find(|record| record["id"] == id).unwrap()["protocol"];
    let ways =
        trace.events("deliver").map(|own| format!("{} {}", protocol_of(own["publish"]["id"].clone()), own["protocol"]));
    assert_eq!(ways.collect::<std::collections::BTreeSet<_>>().len(), 4);
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn frames_and_segments_can_be_cut_anywhere(body in "[a-z]{0,400}", frame_size in 1usize..60, segment_size in 1usize..60) {
        let sections = [composite(0x73, &[&string("id")]), data(&body), data("!"), described(0x78, &map(&[&symbol("k"), TRUE]))].concat();
        let mut talk = Talk::default();
        let turn = linked(&mut talk).send(0, &sections);
        let frames = sections.chunks(frame_size).flat_map(|chunk| transfer(CLIENT, (0, 1), &[FALSE, TRUE], chunk));
        turn.client(&frames.collect::<Vec<_>>()).send(1, &[]);
        let trace = Trace::of_pcap(packets::pcap(&talk.packets(|| segment_size), usize::MAX));
        let found = trace.pick("publish", "fingerprint body body_size properties amqp10");
        prop_assert_eq!(&found[0], &found[1]);
        prop_assert_eq!(&found[0][2], &json!(body.len() + 1));
    }
}
