//! The records depend on the traffic alone: not on segments, batches, threads or the luck of the capture.

use std::io::{self, Cursor, Read};

use amqp_pcap::Analysis;
use proptest::prelude::*;
use serde_json::Value;

use crate::run::{Trace, analyze_pcap, seeded};
use crate::talk::{Talk, packets};

/// Each body is published, confirmed, delivered and acked.
fn busy(bodies: impl IntoIterator<Item = String>) -> Talk {
    let mut talk = Talk::default();
    let billing = talk.login("billing").declare_queue("q").consume("q").id;
    let shop = talk.login("shop").select_confirms().id;
    for (number, body) in (1..).zip(bodies) {
        talk.on(shop).publish("", "q", &body).confirm(number);
        talk.on(billing).deliver("q", "", "q", &body).ack_last();
    }
    talk
}

fn bodies() -> impl Strategy<Value = Vec<String>> {
    prop::collection::vec(prop_oneof!["[ab]{0,2}", ".{0,600}"], 1..12)
}

fn without(keys: &[&str], mut trace: Trace) -> Vec<Value> {
    for record in &mut trace.0 {
        record.as_object_mut().unwrap().retain(|key, _| !keys.contains(&key.as_str()));
    }
    trace.0
}

/// A batch is what one read brings.
struct Trickle(Cursor<Vec<u8>>, usize);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = buffer.len().min(self.1);
        self.0.read(&mut buffer[..most])
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn segments_can_be_cut_anywhere(bodies in bodies(), sizes in prop::collection::vec(1usize..90, 1..8)) {
        let talk = busy(bodies);
        let mut sizes = sizes.into_iter().cycle();
        let cut = packets::pcap(&talk.packets(|| sizes.next().unwrap()), usize::MAX);
        prop_assert_eq!(without(&["packet"], Trace::of_pcap(cut)), without(&["packet"], Trace::of(&talk)));
    }

    #[test]
    fn batches_can_have_any_size(bodies in bodies(), size in 1usize..3000) {
        let pcap = busy(bodies).pcap();
        let trickled = Trace::of_analysis(Analysis::new().reader("talk", Trickle(Cursor::new(pcap.clone()), size)));
        prop_assert_eq!(trickled.0, Trace::of_pcap(pcap).0);
    }

    #[test]
    fn swapped_and_repeated_packets_change_no_message(bodies in bodies(), changes in prop::collection::vec(any::<(usize, bool)>(), 0..12)) {
        let talk = busy(bodies);
        let mut packets = talk.packets(|| 100);
        for (place, repeats) in changes {
            let place = place % (packets.len() - 1);
            if repeats { packets.insert(place + 1, packets[place].clone()) } else { packets.swap(place, place + 1) }
        }
        let (found, wanted) = (Trace::of_pcap(packets::pcap(&packets, usize::MAX)), Trace::of(&talk));
        prop_assert_eq!(found.events("capture.gap").count(), 0);
        for event in ["publish", "deliver"] {
            prop_assert_eq!(found.pick(event, "user queue body outcome"), wanted.pick(event, "user queue body outcome"));
        }
    }

    #[test]
    fn loss_invents_nothing_and_is_never_silent(lost in prop::collection::vec(any::<usize>(), 1..6)) {
        let talk = busy((0..12).map(|n| format!("{n:0>150}")));
        let mut packets = talk.packets(|| 100);
        // The end of the capture hides the loss of its last packets.
        lost.into_iter().for_each(|place| _ = packets.remove(30 + place % (packets.len() - 40)));
        let (found, whole) = (Trace::of_pcap(packets::pcap(&packets, usize::MAX)), Trace::of(&talk));
        prop_assert!(found.events("capture.gap").count() > 0);
        for record in found.0.iter().filter(|record| record["fingerprint"].is_string()) {
            let agrees = |truth: &Value, key: &str| record[key].is_null() || record[key] == truth[key];
            let keys = ["event", "user", "queue", "exchange", "body", "fingerprint", "outcome"];
            prop_assert!(whole.0.iter().any(|truth| keys.iter().all(|key| agrees(truth, key))), "{record}");
        }
    }
}

#[test]
fn any_number_of_threads_writes_the_same_bytes() {
    let pcap = busy((0..3000).map(|n| format!("{:0>300}", n % 1000))).pcap();
    for format in ["jsonl", "text", "wireshark"] {
        let run = |threads| analyze_pcap(pcap.clone(), &format!("--format {format} --events all --threads {threads}"));
        let alone = run(1);
        assert!(alone.stdout.lines().count() > 6000);
        for output in [2, 7].map(run) {
            assert!(output.stdout == alone.stdout && output.stderr == alone.stderr, "{format}");
        }
    }
}
