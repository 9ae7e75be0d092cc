//! Links are never wrong: a simple broker with random bindings, few distinct bodies and random timing knows the truth.

use std::collections::VecDeque;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::Value;

use crate::run::{Trace, seeded};
use crate::talk::frames::{NO_PROPERTIES, content};
use crate::talk::{Client, Talk};

const EXCHANGES: [(&str, &str); 3] = [("d", "direct"), ("f", "fanout"), ("t", "topic")];
const KEYS: [&str; 2] = ["a.x", "b.x"];
const PATTERNS: [&str; 3] = ["a.x", "b.x", "*.x"];
const QUEUES: [&str; 3] = ["q0", "q1", "q2"];
const BODIES: [&str; 2] = ["ping", "pong"];
const PUBLISHERS: usize = 3;
/// Two of them compete for the first queue.
const CONSUMERS: usize = 4;
/// A publish reaches its queues within this many milliseconds.
const LONGEST_DELAY: u64 = 400;

#[derive(Clone, Debug)]
enum Step {
    Publish {
        by: usize,
        exchange: usize,
        key: usize,
        body: usize,
    },
    /// The broker gets round to a publisher's oldest message.
    Route(usize),
    Deliver(usize),
    Settle {
        by: usize,
        requeue: bool,
    },
    Wait(u64),
}

#[derive(Clone, Copy)]
struct Message {
    /// Counts all publishes from 0.
    number: usize,
    exchange: usize,
    key: usize,
    body: usize,
    redelivered: bool,
}

struct Publisher {
    client: Client,
    unrouted: VecDeque<(Message, u64)>,
    confirmed: Option<u64>,
}

#[derive(Default)]
struct Broker {
    talk: Talk,
    now: u64,
    /// Exchange, pattern and queue.
    bindings: Vec<(usize, usize, usize)>,
    queues: [VecDeque<Message>; QUEUES.len()],
    publishers: Vec<Publisher>,
    consumers: Vec<(Client, VecDeque<(u64, Message)>)>,
    published: usize,
    /// For each delivery, the number of its publish.
    truth: Vec<usize>,
}

impl Broker {
    fn declare(talk: &mut Talk, bindings: &[(usize, usize, usize)]) {
        let turn = EXCHANGES.iter().fold(talk.login("admin"), |turn, (name, kind)| turn.declare_exchange(name, kind));
        let turn = QUEUES.iter().fold(turn, |turn, name| turn.declare_queue(name));
        let turn = bindings.iter().fold(turn, |turn, &(x, key, q)| turn.bind(QUEUES[q], EXCHANGES[x].0, PATTERNS[key]));
        turn.wait(200);
    }

    fn connect(&mut self) {
        for number in 0..PUBLISHERS {
            let (turn, confirms) = (self.talk.login(&format!("p{number}")), number > 0);
            let client = if confirms { turn.select_confirms().id } else { turn.id };
            self.publishers.push(Publisher { client, unrouted: VecDeque::new(), confirmed: confirms.then_some(0) });
        }
        for number in 0..CONSUMERS {
            let client = self.talk.login("worker").prefetch(100).consume(QUEUES[number % QUEUES.len()]).id;
            self.consumers.push((client, VecDeque::new()));
        }
    }

    fn reaches(&self, message: &Message, queue: usize) -> bool {
        let mut own =
            self.bindings.iter().filter(|&&(exchange, _, bound)| (exchange, bound) == (message.exchange, queue));
        own.any(|&(exchange, pattern, _)| match EXCHANGES[exchange].1 {
            "direct" => pattern == message.key,
            "topic" => pattern == message.key || PATTERNS[pattern] == "*.x",
            _ => true,
        })
    }

    fn route(&mut self, by: usize) {
        let Some((message, _)) = self.publishers[by].unrouted.pop_front() else { return };
        for queue in 0..QUEUES.len() {
            if self.reaches(&message, queue) {
                self.queues[queue].push_back(message);
            }
        }
        if let Publisher { client, confirmed: Some(count), .. } = &mut self.publishers[by] {
            *count += 1;
            self.talk.on(*client).confirm(*count);
        }
    }

    fn step(&mut self, step: &Step) {
        match *step {
            Step::Publish { by, exchange, key, body } => {
                self.talk.on(self.publishers[by].client).publish(EXCHANGES[exchange].0, KEYS[key], BODIES[body]);
                let message = Message { number: self.published, exchange, key, body, redelivered: false };
                self.publishers[by].unrouted.push_back((message, self.now));
                self.published += 1;
            }
            Step::Route(by) => self.route(by),
            Step::Deliver(to) => {
                let (queue, (client, unacked)) = (to % QUEUES.len(), &mut self.consumers[to]);
                let Some(message) = self.queues[queue].pop_front() else { return };
                let route = (EXCHANGES[message.exchange].0, KEYS[message.key]);
                let content = content(1, NO_PROPERTIES, BODIES[message.body].as_bytes());
                // A real broker does not leave a free consumer waiting, so this one asks for more first.
                let turn = self.talk.on(*client).prefetch(100).deliver_content(
                    QUEUES[queue],
                    route,
                    message.redelivered,
                    &content,
                );
                unacked.push_back((turn.last_tag(), message));
                self.truth.push(message.number);
            }
            Step::Settle { by, requeue } => {
                let (client, unacked) = &mut self.consumers[by];
                let Some((tag, message)) = unacked.pop_front() else { return };
                if requeue {
                    self.talk.on(*client).reject(tag, true);
                    self.queues[by % QUEUES.len()].push_front(Message { redelivered: true, ..message });
                } else {
                    self.talk.on(*client).ack(tag);
                }
            }
            Step::Wait(millis) => {
                self.now += millis;
                for by in 0..PUBLISHERS {
                    while self.publishers[by].unrouted.front().is_some_and(|(_, at)| self.now - at > LONGEST_DELAY) {
                        self.route(by);
                    }
                }
                self.talk.wait(millis);
            }
        }
    }
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let publish = (0..PUBLISHERS, 0..EXCHANGES.len(), 0..KEYS.len(), 0..BODIES.len());
    let step = prop_oneof![
        3 => publish.prop_map(|(by, exchange, key, body)| Step::Publish { by, exchange, key, body }),
        6 => (0..PUBLISHERS).prop_map(Step::Route),
        5 => (0..CONSUMERS).prop_map(Step::Deliver),
        5 => (0..CONSUMERS, prop::bool::weighted(0.1)).prop_map(|(by, requeue)| Step::Settle { by, requeue }),
        3 => prop_oneof![1..20u64, 50..300u64].prop_map(Step::Wait),
    ];
    prop::collection::vec(step, 50..400)
}

/// Checks every link, and gives the share of deliveries that are tied to one publish.
fn decided_share(sees_declarations: bool) -> f64 {
    let mut runner = TestRunner::new(seeded(1));
    let (mut decided, mut deliveries) = (0, 0);
    for round in 0..150 {
        let binding = (0..EXCHANGES.len(), 0..PATTERNS.len(), 0..QUEUES.len());
        let world = (prop::collection::vec(binding, 2..8), steps());
        let (bindings, steps) = world.new_tree(&mut runner).unwrap().current();
        let mut broker = Broker { bindings, ..Broker::default() };
        match sees_declarations {
            true => Broker::declare(&mut broker.talk, &broker.bindings),
            false => broker.talk.unseen(|talk| Broker::declare(talk, &broker.bindings)),
        }
        broker.connect();
        steps.iter().for_each(|step| broker.step(step));

        let trace = Trace::of(&broker.talk);
        let publishes: Vec<&Value> = trace.events("publish").collect();
        assert_eq!(trace.events("deliver").count(), broker.truth.len());
        for (delivery, &number) in trace.events("deliver").zip(&broker.truth) {
            let (link, truth) = (&delivery["publish"], publishes[number]);
            let is_listed = |ids: &Vec<Value>| ids.contains(&truth["id"]) || link["more_candidates"] == true;
            assert!(
                link["id"] == truth["id"] || link["candidates"].as_array().is_some_and(is_listed),
                "round {round}: {delivery} is {truth}"
            );
            for key in ["user", "client_ip"] {
                assert!(link[key].is_null() || link[key] == truth[key], "round {round}: {delivery} is {truth}");
            }
            decided += u32::from(link["id"].is_number());
            deliveries += 1;
        }
    }
    f64::from(decided) / f64::from(deliveries)
}

#[test]
fn with_the_declarations_in_view_most_links_are_decided() {
    let share = decided_share(true);
    assert!(share > 0.7, "{share}");
}

#[test]
fn without_the_declarations_fewer_are_decided_and_none_is_wrong() {
    let share = decided_share(false);
    assert!(share > 0.65, "{share}");
}
