//! A simulated broker with clients of every protocol and few different bodies. It knows each true link.
//!
//! `HISTORIES=5000 scripts/test mixed_broker` tries more than the usual number.

use std::collections::VecDeque;

use proptest::prelude::*;
use serde_json::Value;

use crate::recording::allows;
use crate::run::{Trace, seeded};
use crate::speak::mqtt::Version::{self, V3, V5};
use crate::speak::mqtt::{QOS_0, QOS_1, correlation};
use crate::speak::{stomp, stream};
use crate::talk::frames::{self, content, long, short};
use crate::talk::{Client, Talk, v10};

#[derive(Clone, Copy, Debug)]
enum Step {
    /// The numbers choose a publisher, a body, a key, and a correlation id or none.
    Publish([u8; 4], bool),
    /// One of the two consumers of the shared queue gets its next message, and gives it back or not.
    Work(usize, bool),
    Serve(usize),
    ReadStream(usize),
    /// All that can be delivered is, and then time passes.
    Rest(u64),
}

#[derive(Clone, Copy)]
struct Message {
    number: usize,
    body: &'static str,
    key: &'static str,
    id: Option<&'static str>,
    is_routed: bool,
    was_delivered: bool,
}

struct Broker {
    talk: Talk,
    /// These speak AMQP, MQTT 3.1.1, MQTT 5, STOMP and the stream protocol.
    publishers: [Client; 5],
    published: [u64; 5],
    /// These speak AMQP and STOMP.
    workers: [Client; 2],
    work: VecDeque<Message>,
    subscribers: [(Version, Client, VecDeque<Message>); 2],
    log: Vec<Message>,
    readers: [(Client, usize); 2],
    /// Each delivery has the number of its publish.
    truth: Vec<usize>,
}

fn properties(id: Option<&str>) -> Vec<u8> {
    id.map_or(frames::NO_PROPERTIES.into(), |id| [vec![4, 0], short(id)].concat())
}

impl Broker {
    fn new() -> Broker {
        let mut talk = Talk::default();
        stream::create(stream::login(&mut talk, "admin"), "log");
        let worker =
            talk.login("worker").declare_queue("work").bind("work", "amq.topic", "#").bind("log", "amq.topic", "#");
        let worker = worker.consume("work").id;
        let workers =
            [worker, stomp::subscribe(stomp::login(&mut talk, "page"), "s", "/amq/queue/work", "client-individual").id];
        let subscribers = [(V3, "old"), (V5, "new")].map(|(version, user)| {
            (version, version.subscribe(version.login(&mut talk, user), "#", 1).id, VecDeque::new())
        });
        let readers = ["audit", "report"]
            .map(|user| (stream::subscribe(stream::login(&mut talk, user), "log", stream::FIRST).id, 0));
        let publishers = [
            talk.login("amqp").select_confirms().id,
            V3.login(&mut talk, "three").id,
            V5.login(&mut talk, "five").id,
            stomp::login(&mut talk, "stomp").id,
            stream::declare_publisher(stream::login(&mut talk, "stream"), "", "log").id,
        ];
        Broker {
            talk,
            publishers,
            published: [0; 5],
            workers,
            work: VecDeque::new(),
            subscribers,
            log: Vec::new(),
            readers,
            truth: Vec::new(),
        }
    }

    fn publish(&mut self, [who, body, key, id]: [u8; 4], is_confirmed: bool) {
        let who = usize::from(who % 5);
        let body = ["on", "on", "off"][usize::from(body % 3)];
        let key = ["a", "a", "b"][usize::from(key % 3)];
        let id = [None, None, Some("x"), Some("y")][usize::from(id % 4)].filter(|_| who != 1 && who != 4);
        let number = self.published.iter().sum::<u64>() as usize;
        self.published[who] += 1;
        let serial = self.published[who];
        let turn = self.talk.on(self.publishers[who]);
        match who {
            0 => {
                _ = turn.client(&frames::publish(1, "amq.topic", key, &properties(id), body.as_bytes())).confirm(serial)
            }
            1 | 2 => {
                let (version, qos) = ([V3, V5][who - 1], if is_confirmed { QOS_1 } else { QOS_0 });
                let own = id.map(correlation).unwrap_or_default();
                let turn = turn.client(&version.publish_with(qos, 1, key, &own, body.as_bytes()));
                is_confirmed.then(|| turn.broker(&version.ack(1)));
            }
            3 => {
                let headers = id.map(|id| format!("correlation-id:{id}")).unwrap_or_default();
                turn.client(&stomp::send(&format!("/topic/{key}"), &headers, body));
            }
            _ => _ = turn.client(&stream::publish(serial, &[stream::entry(body)])).broker(&stream::confirm(&[serial])),
        }
        let message = Message { number, body, key, id, is_routed: who != 4, was_delivered: false };
        self.log.push(message);
        if message.is_routed {
            self.work.push_back(message);
            self.subscribers.iter_mut().for_each(|(.., queue)| queue.push_back(message));
        }
    }

    fn work(&mut self, who: usize, gives_back: bool) {
        let Some(message) = self.work.pop_front() else { return };
        let Message { body, key, id, was_delivered, .. } = message;
        self.truth.push(message.number);
        let turn = self.talk.on(self.workers[who]);
        if who == 0 {
            let turn = turn.deliver_content(
                "work",
                ("amq.topic", key),
                was_delivered,
                &content(1, &properties(id), body.as_bytes()),
            );
            let tag = turn.last_tag();
            _ = if gives_back { turn.reject(tag, true) } else { turn.ack(tag) };
        } else {
            let tag = self.truth.len() as u64;
            let headers = format!(
                "redelivered:{was_delivered} {}",
                id.map(|id| format!("correlation-id:{id}")).unwrap_or_default()
            );
            turn.broker(&stomp::message("s", tag, &format!("/topic/{key}"), &headers, body)).client(&stomp::settle(
                if gives_back { "NACK" } else { "ACK" },
                "s",
                tag,
                "",
            ));
        }
        if gives_back {
            self.work.push_front(Message { was_delivered: true, ..message });
        }
    }

    fn serve(&mut self, who: usize) {
        let (version, client, queue) = &mut self.subscribers[who];
        let Some(Message { number, body, key, id, .. }) = queue.pop_front() else { return };
        self.truth.push(number);
        let own = id.map(correlation).unwrap_or_default();
        self.talk
            .on(*client)
            .broker(&version.publish_with(QOS_1, 1, key, &own, body.as_bytes()))
            .client(&version.ack(1));
    }

    fn read_stream(&mut self, who: usize) {
        let (client, offset) = &mut self.readers[who];
        let Some(&Message { number, body, key, id, is_routed, .. }) = self.log.get(*offset) else { return };
        self.truth.push(number);
        let route =
            [v10::symbol("x-exchange"), v10::string("amq.topic"), v10::symbol("x-routing-key"), v10::string(key)];
        let annotations = is_routed.then(|| v10::described(0x72, &v10::map(&route.each_ref().map(Vec::as_slice))));
        let own = id
            .map(|id| v10::composite(0x73, &[v10::NULL, v10::NULL, v10::NULL, v10::NULL, v10::NULL, &v10::string(id)]));
        let sections = [annotations.unwrap_or_default(), own.unwrap_or_default(), v10::data(body)].concat();
        self.talk.on(*client).broker(&stream::deliver(*offset as u64, &[long(&sections)]));
        *offset += 1;
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Publish(choices, is_confirmed) => self.publish(choices, is_confirmed),
            Step::Work(who, gives_back) => self.work(who, gives_back),
            Step::Serve(who) => self.serve(who),
            Step::ReadStream(who) => self.read_stream(who),
            Step::Rest(millis) => {
                for _ in 0..self.log.len() {
                    self.work(millis as usize % 2, false);
                    (0..2).for_each(|who| self.serve(who));
                    self.read_stream(0);
                }
                self.talk.wait(millis);
            }
        }
    }
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        6 => (any::<[u8; 4]>(), prop::bool::weighted(0.8)).prop_map(|(choices, is_confirmed)| Step::Publish(choices, is_confirmed)),
        4 => (0..2usize, prop::bool::weighted(0.3)).prop_map(|(who, gives_back)| Step::Work(who, gives_back)),
        3 => (0..2usize).prop_map(Step::Serve),
        2 => (0..2usize).prop_map(Step::ReadStream),
        1 => (0..1500u64).prop_map(Step::Rest),
    ];
    prop::collection::vec(step, 1..50)
}

/// Gives the record of each delivery with that of its true publish.
fn run(steps: &[Step]) -> Vec<(Value, Value)> {
    let mut broker = Broker::new();
    steps.iter().chain(&[Step::Rest(0)]).for_each(|&step| broker.take(step));
    let trace = Trace::of(&broker.talk);
    let publishes: Vec<&Value> = trace.events("publish").collect();
    assert_eq!(trace.events("deliver").count(), broker.truth.len());
    trace
        .events("deliver")
        .zip(broker.truth)
        .map(|(delivery, number)| (delivery.clone(), publishes[number].clone()))
        .collect()
}

#[test]
fn confirmed_twins_of_all_protocols_are_told_apart_by_their_order() {
    let steps = [0, 1, 2, 4, 1, 0, 2].map(|who| Step::Publish([who, 0, 0, 0], true));
    for (delivery, publish) in run(&steps) {
        assert_eq!(delivery["publish"]["id"], publish["id"], "{delivery}");
    }
}

proptest! {
    #![proptest_config(seeded(std::env::var("HISTORIES").map_or(120, |count| count.parse().unwrap())))]

    #[test]
    fn no_link_across_protocols_is_wrong(steps in steps()) {
        for (delivery, publish) in run(&steps) {
            let link = &delivery["publish"];
            prop_assert!(allows(link, &publish) || link["more_candidates"] == true, "{delivery}\ncame from {publish}");
        }
    }
}
