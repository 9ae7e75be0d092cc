//! Queues that do not hand out each message once and in turn: streams, and queues with priorities.

use serde_json::{Value, json};

use crate::recording::Recording;
use crate::run::Trace;
use crate::talk::frames::{self, content, entry, headers, long, short, text_entry};
use crate::talk::{Talk, Turn};

const BODY: &str = "tick";

/// Declares `q` with one argument. The broker finds it empty.
fn declare<'a>(turn: Turn<'a>, argument: &[u8]) -> Turn<'a> {
    turn.call((50, 10), &[&[0, 0], &short("q"), &[2], &long(argument)], &[&short("q"), &[0; 8]])
}

/// Gives for each delivery the place of its publish among all publishes, counted from 0.
fn places(trace: &Trace) -> Value {
    let place = |delivery: &Value| trace.events("publish").position(|own| own["id"] == delivery["publish"]["id"]);
    trace.events("deliver").map(|delivery| json!(place(delivery))).collect()
}

/// Reads the stream `q` from `first` up to the offset 2.
fn read_stream(talk: &mut Talk, user: &str, first: u64) {
    let offset = |number: u64| entry("x-stream-offset", b'l', &number.to_be_bytes());
    let consume: [&[u8]; 5] = [&[0, 0], &short("q"), &short("q"), &[0], &long(&offset(first))];
    let mut reader = talk.login(user).prefetch(10).call((60, 20), &consume, &[&short("q")]);
    for number in first..=2 {
        let message = content(1, &headers(&[offset(number)]), BODY.as_bytes());
        reader = reader.deliver_content("q", ("", "q"), false, &message).ack_last();
    }
    talk.wait(100);
}

#[test]
fn a_stream_gives_the_same_links_each_time_it_is_read() {
    let mut talk = Talk::default();
    let mut writer = declare(talk.login("clock"), &text_entry("x-queue-type", "stream")).select_confirms();
    for number in 1..=3 {
        writer = writer.publish("", "q", BODY).confirm(number).wait(100);
    }
    read_stream(&mut talk, "first", 0);
    read_stream(&mut talk, "again", 0);
    read_stream(&mut talk, "late", 1);
    assert_eq!(places(&Trace::of(&talk)), json!([0, 1, 2, 0, 1, 2, 1, 2]));
}

#[test]
fn a_recorded_stream_is_linked_for_all_three_of_its_readers() {
    // The stream adds an offset and drops nested headers, so no delivery has the properties of its publish.
    let recording = Recording::of("stream-queue");
    assert_eq!(recording.deliveries().len(), 9 + 9 + 6);
    recording.assert_links_are_sound();
}

#[test]
fn urgent_twins_overtake_and_each_priority_keeps_its_order() {
    let with_priority = |level: u8| [0x08, 0, level];
    let mut talk = Talk::default();
    let mut writer = declare(talk.login("clock"), &entry("x-max-priority", b'B', &[5])).select_confirms();
    for (number, level) in (1..).zip([1, 5, 1, 3, 5]) {
        writer = writer.client(&frames::publish(1, "", "q", &with_priority(level), BODY.as_bytes())).confirm(number);
    }
    let mut reader = talk.login("worker").wait(100).consume("q");
    for level in [5, 5, 3, 1, 1] {
        let message = content(1, &with_priority(level), BODY.as_bytes());
        reader = reader.deliver_content("q", ("", "q"), false, &message).ack_last();
    }
    assert_eq!(places(&Trace::of(&talk)), json!([1, 4, 3, 0, 2]));
}

#[test]
fn a_recorded_priority_queue_is_linked_though_it_caps_priorities() {
    // Three users send one body. The queue takes 9 for its maximum of 5, so those two levels leave in one order.
    let recording = Recording::of("priority-queue");
    assert_eq!(recording.deliveries().len(), 10);
    recording.assert_links_are_sound();
}
