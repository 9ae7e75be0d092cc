//! Compares the linker with brute force, over small random histories of identical messages.
//!
//! `worlds.rs` follows every way in which a broker could have produced the wire. A link must hold in each world that is
//! left at the end, apart from those that one of its assumptions rules out.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::Value;

use crate::run::{Trace, seeded};
use crate::talk::frames::{EMPTY_TABLE, content, entry, frame, long, method, publish, short, text_entry};
use crate::talk::{Client, Talk};
use crate::worlds::{CONFIRMING, Death, Decision, Look, Origin, PUBLISHERS, Settings, Sight, World, Worlds};

const QUEUES: [&str; 2] = ["q", "dead"];
const READERS: usize = 2;
const MOST_PUBLISHES: usize = 8;

#[derive(Clone, Debug)]
enum Step {
    Publish { by: usize, is_twin: bool, is_urgent: bool, is_lost: bool },
    Confirm(usize),
    Take { by: usize, queue: usize, is_get: bool, is_lost: bool },
    Settle(usize, Decision),
    Count(usize),
    Purge(usize),
    Restart,
    Wait(u64),
}

fn steps(starts_late: bool, has_loss: bool, has_priorities: bool) -> impl Strategy<Value = Vec<(Step, usize)>> {
    let sometimes = |can_be: bool, share: f64| prop::bool::weighted(if can_be { share } else { 0.0 });
    let queue = || prop_oneof![3 => Just(0), 2 => Just(1)];
    let publish = (0..PUBLISHERS, sometimes(true, 0.8), sometimes(has_priorities, 0.3), sometimes(has_loss, 0.15));
    let take = (0..READERS, queue(), any::<bool>(), sometimes(has_loss, 0.1));
    let decision = prop_oneof![Just(Decision::Ack), Just(Decision::Requeue), Just(Decision::Reject)];
    // A count is what tells of a backlog.
    let counts = if starts_late { 12 } else { 4 };
    let step = prop_oneof![
        40 => publish.prop_map(|(by, is_twin, is_urgent, is_lost)| Step::Publish { by, is_twin, is_urgent, is_lost }),
        60 => (0..CONFIRMING).prop_map(Step::Confirm),
        50 => take.prop_map(|(by, queue, is_get, is_lost)| Step::Take { by, queue, is_get, is_lost }),
        35 => (0..8usize, decision).prop_map(|(place, decision)| Step::Settle(place, decision)),
        counts => queue().prop_map(Step::Count),
        3 => queue().prop_map(Step::Purge),
        2 => Just(Step::Restart),
        35 => prop_oneof![Just(60), Just(250), Just(1200)].prop_map(Step::Wait),
    ];
    // The number picks the world that the next thing on the wire comes from.
    prop::collection::vec((step, 0..1000usize), 15..60)
}

fn body(look: Look) -> Vec<u8> {
    format!("body {}", look.body).into()
}

fn properties(look: Look, death: Option<Death>) -> Vec<u8> {
    let mut bytes = vec![u8::from(death.is_some()) << 5 | u8::from(look.is_urgent) << 3, 0];
    if let Some(death) = death {
        let keys = entry("routing-keys", b'A', &long(&[&b"S"[..], &long(b"q")].concat()));
        let fields = [text_entry("queue", "q"), text_entry("reason", death.name()), text_entry("exchange", ""), keys];
        let table = [&b"F"[..], &long(&[fields.concat(), entry("count", b'b', &[1])].concat())].concat();
        bytes.extend(long(&entry("x-death", b'A', &long(&table))));
    }
    bytes.extend(look.is_urgent.then_some(5));
    bytes
}

struct Publisher {
    client: Client,
    count: u64,
    /// Each has its number, and the time at which it was sent.
    unconfirmed: Vec<(u64, u64)>,
}

/// Writes the wire, and keeps the worlds that fit it.
struct History {
    talk: Talk,
    worlds: Worlds,
    publishers: Vec<Publisher>,
    readers: Vec<(Client, u64)>,
    /// Each has its reader, its tag, and its place among the deliveries.
    unsettled: Vec<(usize, u64, usize)>,
    published: usize,
    delivered: usize,
}

impl History {
    fn new(settings: Settings) -> History {
        let number = |name: &str, value: u64| entry(name, b'l', &value.to_be_bytes());
        let mut arguments =
            vec![text_entry("x-dead-letter-exchange", ""), text_entry("x-dead-letter-routing-key", "dead")];
        arguments.extend(settings.time_to_live.map(|millis| number("x-message-ttl", millis)));
        arguments.extend(settings.max_length.map(|length| number("x-max-length", length as u64)));
        arguments.push(number("x-max-priority", 5));
        let mut talk = Talk::default();
        if !settings.starts_late {
            let declare: [&[u8]; 4] = [&[0, 0], &short("q"), &[2], &long(&arguments.concat())];
            let turn = talk.login("admin").call(
                (50, 10),
                &[&[0, 0], &short("dead"), &[2], EMPTY_TABLE],
                &[&short("dead"), &[0; 8]],
            );
            turn.call((50, 10), &declare, &[&short("q"), &[0; 8]]).wait(10);
        }
        let worlds = Worlds::new(settings);
        let mut history = History {
            talk,
            worlds,
            publishers: vec![],
            readers: vec![],
            unsettled: vec![],
            published: 0,
            delivered: 0,
        };
        history.connect();
        history
    }

    fn connect(&mut self) {
        let talk = &mut self.talk;
        let publisher = |number| {
            let turn = talk.login(&format!("p{number}"));
            let client = if number < CONFIRMING { turn.select_confirms().id } else { turn.id };
            Publisher { client, count: 0, unconfirmed: Vec::new() }
        };
        self.publishers = (0..PUBLISHERS).map(publisher).collect();
        self.readers = (0..READERS).map(|_| (talk.login("worker").consume("q").consume("dead").id, 0)).collect();
        self.unsettled.clear();
    }

    /// Heartbeats follow what is lost, so that TCP shows the gap.
    fn write(&mut self, client: Client, by_client: bool, bytes: &[u8], is_lost: bool) {
        let write = |talk: &mut Talk| {
            if by_client { talk.on(client).client(bytes).id } else { talk.on(client).broker(bytes).id }
        };
        if is_lost {
            self.talk.unseen(write);
            self.talk.on(client).client(&frame(8, 0, &[])).broker(&frame(8, 0, &[]));
        } else {
            write(&mut self.talk);
        }
    }

    fn publish(&mut self, by: usize, look: Look, is_lost: bool) {
        let origin = if is_lost { Origin::Lost } else { Origin::Publish(self.published) };
        self.published += usize::from(!is_lost);
        let Publisher { client, count, unconfirmed } = &mut self.publishers[by];
        *count += 1;
        unconfirmed.push((*count, self.worlds.now));
        let client = *client;
        self.write(client, true, &publish(1, "", "q", &properties(look, None), &body(look)), is_lost);
        self.worlds.publish(by, origin, look);
    }

    fn take(&mut self, by: usize, queue: usize, is_get: bool, is_lost: bool, pick: usize) {
        let client = self.readers[by].0;
        let name = short(QUEUES[queue]);
        if is_get {
            self.write(client, true, &method(1, (60, 70), &[&[0, 0], &name, &[0]]), false);
        } else {
            // A broker does not leave a free consumer waiting, so this one has only now become free.
            self.talk.on(client).prefetch(100);
        }
        let Some(Sight { look, death, is_redelivered, left }) =
            self.worlds.take(queue, is_get, is_lost && !is_get, pick)
        else {
            if is_get {
                self.write(client, false, &method(1, (60, 72), &[&[0]]), false);
            }
            return;
        };
        self.readers[by].1 += 1;
        let tag = self.readers[by].1;
        let rest = [&tag.to_be_bytes()[..], &[is_redelivered.into(), 0], &name].concat();
        let start = if is_get {
            method(1, (60, 71), &[&rest, &(left as u32).to_be_bytes()])
        } else {
            method(1, (60, 60), &[&name, &rest])
        };
        self.write(
            client,
            false,
            &[start, content(1, &properties(look, death), &body(look))].concat(),
            is_lost && !is_get,
        );
        if is_get || !is_lost {
            self.unsettled.push((by, tag, self.delivered));
            self.delivered += 1;
        }
    }

    fn step(&mut self, step: &Step, pick: usize) {
        let millis = if let Step::Wait(millis) = step { *millis } else { 1 };
        self.talk.wait(millis);
        self.worlds.wait(millis);
        match *step {
            Step::Publish { by, is_twin, is_urgent, is_lost } if self.published < MOST_PUBLISHES => {
                self.publish(by, Look { body: if is_twin { 0 } else { self.talk.writes.len() }, is_urgent }, is_lost);
            }
            Step::Confirm(by) if !self.publishers[by].unconfirmed.is_empty() => {
                let (number, sent) = self.publishers[by].unconfirmed.remove(0);
                self.worlds.confirm(by, sent);
                self.talk.on(self.publishers[by].client).confirm(number);
            }
            Step::Take { by, queue, is_get, is_lost } => self.take(by, queue, is_get, is_lost, pick),
            Step::Settle(place, decision) if !self.unsettled.is_empty() => {
                let (by, tag, delivery) = self.unsettled.remove(place % self.unsettled.len());
                let turn = self.talk.on(self.readers[by].0);
                if decision == Decision::Ack {
                    turn.ack(tag)
                } else {
                    turn.reject(tag, decision == Decision::Requeue)
                };
                self.worlds.settle(by, delivery, decision);
            }
            Step::Count(queue) => {
                let (name, count) = (short(QUEUES[queue]), self.worlds.count(queue, false, pick) as u32);
                // Without consumers, the linker counts the deliveries off against the count.
                let consumers = if pick.is_multiple_of(3) { READERS as u32 } else { 0 };
                self.talk.on(self.readers[0].0).call(
                    (50, 10),
                    &[&[0, 0], &name, &[1], EMPTY_TABLE],
                    &[&name, &count.to_be_bytes(), &consumers.to_be_bytes()],
                );
            }
            Step::Purge(queue) => {
                let count = self.worlds.count(queue, true, pick) as u32;
                self.talk.on(self.readers[0].0).call(
                    (50, 30),
                    &[&[0, 0], &short(QUEUES[queue]), &[0]],
                    &[&count.to_be_bytes()],
                );
            }
            Step::Restart => {
                for client in self.publishers.iter().map(|own| own.client).chain(self.readers.iter().map(|own| own.0)) {
                    self.talk.on(client).reset_by_broker();
                }
                self.talk.wait(2000);
                self.worlds.restart(2000);
                self.connect();
            }
            _ => {}
        }
    }
}

fn is_ruled_out(world: &World, link: &Value, settings: Settings) -> bool {
    let assumes = |name: &str| link["assumes"].as_array().is_some_and(|all| all.iter().any(|own| own == name));
    // The arguments of a declaration from before the capture are as unknown as a policy.
    (assumes("no-backlog") && world.had_backlog)
        || (assumes("no-lost-publish") && world.had_lost_twin)
        || (assumes("no-policy") && settings.starts_late && world.has_dropped)
}

fn allows(link: &Value, origin: Origin, publishes: &[&Value]) -> bool {
    match origin {
        Origin::Publish(number) => crate::recording::allows(link, publishes[number]) || link["more_candidates"] == true,
        Origin::Backlog | Origin::Lost => link.is_null() || link["or_uncaptured"] == true,
    }
}

/// Checks each link. Gives the share that it decides, of those for which all worlds have the same publish.
fn decided_share(starts_late: bool, has_loss: bool) -> f64 {
    let mut runner = TestRunner::new(seeded(1));
    let (mut decided, mut decidable) = (0, 0);
    let rounds = std::env::var("HISTORIES").map_or(400, |count| count.parse().unwrap());
    for round in 0..rounds {
        let limits =
            (prop::option::weighted(0.3, Just(600)), prop::option::weighted(0.3, 1..4usize), prop::bool::weighted(0.3));
        let (time_to_live, max_length, has_priorities) = limits.new_tree(&mut runner).unwrap().current();
        let settings = Settings { time_to_live, max_length, starts_late };
        let mut history = History::new(settings);
        for (step, pick) in steps(starts_late, has_loss, has_priorities).new_tree(&mut runner).unwrap().current() {
            if history.worlds.is_crowded() {
                break;
            }
            history.step(&step, pick);
        }

        let trace = Trace::of(&history.talk);
        let publishes: Vec<&Value> = trace.events("publish").collect();
        let deliveries: Vec<&Value> = trace.0.iter().filter(|record| record.get("publish").is_some()).collect();
        assert_eq!((publishes.len(), deliveries.len()), (history.published, history.delivered), "round {round}");
        for (place, delivery) in deliveries.iter().enumerate() {
            let link = &delivery["publish"];
            let fitting = history.worlds.iter().filter(|world| !is_ruled_out(world, link, settings));
            for origin in fitting.map(|world| world.origins[place]) {
                assert!(
                    allows(link, origin, &publishes),
                    "round {round}, {settings:?}: it may be {origin:?}:\n{delivery}\n{}",
                    story(&history.talk)
                );
            }
            let mut origins = history.worlds.iter().map(|world| world.origins[place]);
            if let Some(first @ Origin::Publish(_)) = origins.next()
                && origins.all(|other| other == first)
            {
                decidable += 1;
                decided += u32::from(link["id"].is_number());
            }
        }
    }
    assert!(decidable > rounds, "{decidable}");
    f64::from(decided) / f64::from(decidable)
}

fn story(talk: &Talk) -> String {
    crate::run::analyze_pcap(talk.pcap(), "--events message,command,problem --fields id,time,event,connection,queue,body,redelivered,message_count,outcome,outcome_us,properties,publish --json").stdout
}

#[test]
fn with_all_on_the_wire_every_link_holds_in_every_world() {
    let share = decided_share(false, false);
    assert!(share > 0.75, "{share}");
}

#[test]
fn after_a_late_start_a_link_holds_unless_it_has_said_why_not() {
    let share = decided_share(true, false);
    assert!(share > 0.5, "{share}");
}

#[test]
fn so_it_does_when_packets_are_lost() {
    for starts_late in [false, true] {
        let share = decided_share(starts_late, true);
        assert!(share > 0.4, "{share}");
    }
}
