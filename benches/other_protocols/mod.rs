//! The traffic of `stages.rs` in MQTT, STOMP and the stream protocol: eight publishers with confirms, and a consumer.

use crate::speak::mqtt::{QOS_1, Version::V3};
use crate::speak::{stomp, stream};
use crate::talk::{Client, Talk};

/// Lets each round's messages be published, confirmed and delivered, and every sixth round be acked.
fn rounds(
    talk: &mut Talk,
    messages: u64,
    publishers: [Client; 8],
    worker: Client,
    [publish, confirm, deliver, ack]: [&dyn Fn(u64) -> Vec<u8>; 4],
) {
    for round in 0..messages / 8 {
        let numbers = round * 8..round * 8 + 8;
        publishers.iter().zip(numbers.clone()).for_each(|(&own, number)| _ = talk.on(own).client(&publish(number)));
        publishers.iter().zip(numbers.clone()).for_each(|(&own, number)| _ = talk.on(own).broker(&confirm(number)));
        numbers.for_each(|number| _ = talk.on(worker).broker(&deliver(number)));
        if round % 6 == 5 {
            talk.on(worker).client(&ack(round * 8 + 7));
        }
    }
}

fn users() -> [String; 8] {
    std::array::from_fn(|number| format!("app{number}"))
}

pub(crate) fn in_mqtt(messages: u64, body: fn(u64) -> String) -> Talk {
    let mut talk = Talk::default();
    talk.login("admin");
    let worker = V3.subscribe(V3.login(&mut talk, "worker"), "jobs", 1).id;
    let publishers = users().map(|user| V3.login(&mut talk, &user).id);
    let id = |number: u64| (number % 60_000) as u16 + 1;
    let publish = |number| V3.publish(QOS_1, id(number), "jobs", &body(number));
    let ack = |last: u64| (last - 47..=last).flat_map(|number| V3.ack(id(number))).collect();
    rounds(&mut talk, messages, publishers, worker, [&publish, &|number| V3.ack(id(number)), &publish, &ack]);
    talk
}

pub(crate) fn in_stomp(messages: u64, body: fn(u64) -> String) -> Talk {
    let mut talk = Talk::default();
    let worker = stomp::subscribe(stomp::login(&mut talk, "worker"), "s", "/queue/jobs", "client").id;
    let publishers = users().map(|user| stomp::login(&mut talk, &user).id);
    let publish = |number| stomp::send("/queue/jobs", &format!("receipt:{number}"), &body(number));
    let confirm = |number: u64| stomp::receipt(&number.to_string());
    let deliver = |number| stomp::message("s", number + 1, "/queue/jobs", &format!("receipt:{number}"), &body(number));
    let ack = |last| stomp::settle("ACK", "s", last + 1, "");
    rounds(&mut talk, messages, publishers, worker, [&publish, &confirm, &deliver, &ack]);
    talk
}

pub(crate) fn in_stream(messages: u64, body: fn(u64) -> String) -> Talk {
    let mut talk = Talk::default();
    let worker =
        stream::subscribe(stream::create(stream::login(&mut talk, "worker"), "jobs"), "jobs", stream::FIRST).id;
    let publishers = users().map(|user| stream::declare_publisher(stream::login(&mut talk, &user), "", "jobs").id);
    let publish = |number| stream::publish(number, &[stream::entry(&body(number))]);
    let deliver = |number| stream::deliver(number, &[stream::entry(&body(number))]);
    let credit = |_| stream::frame(0x09, &[&[0, 0, 48]]);
    rounds(
        &mut talk,
        messages,
        publishers,
        worker,
        [&publish, &|number| stream::confirm(&[number]), &deliver, &credit],
    );
    talk
}
