//! What `replay` would send. The sending is tested against RabbitMQ, in `tests/servers`.

use std::net::TcpListener;

use crate::run::{Output, assert_has, command, saved};
use crate::talk::frames::*;
use crate::talk::{Talk, packets};

fn replay(pcap: &[u8], flags: &str) -> Output {
    let input = saved("");
    std::fs::write(&input, pcap).unwrap();
    let arguments = ["replay", input.to_str().unwrap()].into_iter().chain(flags.split_whitespace());
    command(&arguments.collect::<Vec<_>>(), Vec::new())
}

/// Gives the route and the size of each message that would be sent.
fn listed(output: &Output) -> Vec<&str> {
    assert_eq!(output.status, 0, "{}", output.stderr);
    output.stdout.lines().map(|line| line.splitn(3, ' ').nth(2).unwrap()).collect()
}

fn fanned_out() -> Talk {
    let mut talk = Talk::default();
    let shop = talk.login("shop").id;
    let billing = talk.login("billing").consume("a").consume("b").id;
    talk.on(shop).publish("x", "k", "1").publish("x", "k", "22");
    let again = content(1, NO_PROPERTIES, b"1");
    let turn =
        talk.on(billing).deliver("a", "x", "k", "1").reject(1, true).deliver_content("a", ("x", "k"), true, &again);
    turn.deliver("b", "x", "k", "1").deliver("a", "x", "k", "from before");
    talk
}

#[test]
fn without_yes_no_broker_is_touched() {
    let broker = TcpListener::bind("127.0.0.1:0").unwrap();
    broker.set_nonblocking(true).unwrap();
    let output = replay(&fanned_out().pcap(), &format!("--to amqp://me:secret@{}/test", broker.local_addr().unwrap()));
    assert_eq!(listed(&output), ["x/k 1B", "x/k 2B"]);
    assert_has(&output.stderr, "2 messages, 3B, for the vhost test (captured in /) at 127.0.0.1:");
    assert!(broker.accept().is_err() && !output.stderr.contains("secret"));
}

#[test]
fn a_delivery_goes_to_its_queue_once() {
    let expected = ["x/k => amq.default/a 1B", "x/k => amq.default/b 1B", "x/k => amq.default/a 11B"];
    assert_eq!(listed(&replay(&fanned_out().pcap(), "-q *")), expected);
    assert_eq!(listed(&replay(&fanned_out().pcap(), "-q * --exchange-to y")), ["x/k => y/k 1B", "x/k => y/k 11B"]);
    assert_has(&replay(&fanned_out().pcap(), "-u billing").stderr, "4 deliveries matched, and no publish");
}

#[test]
fn a_message_that_is_not_whole_is_never_sent() {
    let mut talk = Talk::default();
    talk.login("shop").publish("x", "k", &"cut".repeat(100)).publish("x", "k", "whole");
    let output = replay(&packets::pcap(&talk.packets(|| 1448), 200), "");
    assert_eq!(listed(&output), ["x/k 5B"]);
    assert_has(&output.stderr, "1 message cannot be sent: captured only in part");

    let mut talk = Talk::default();
    talk.login("shop").publish("x", "k", &"x".repeat(5 << 20));
    let output = replay(&talk.pcap(), "--memory 16M --to amqp://127.0.0.1:1 --yes");
    assert_eq!(output.status, 1);
    assert_has(&output.stderr, "a body may take a quarter of --memory");
}

#[test]
fn what_the_client_rolled_back_is_sent_only_on_request() {
    let mut talk = Talk::default();
    let turn = talk.login("shop").call((90, 10), &[], &[]).publish("x", "k", "no").call((90, 30), &[], &[]);
    turn.publish("x", "k", "yes").call((90, 20), &[], &[]);
    assert_eq!(listed(&replay(&talk.pcap(), "")), ["x/k 3B"]);
    assert_eq!(listed(&replay(&talk.pcap(), "--outcome rolled-back")), ["x/k 2B"]);
}

#[test]
fn a_file_that_is_no_state_is_left_alone() {
    let notes = saved("my notes");
    let flags = format!("--to amqp://127.0.0.1:1 --yes --restart --state {}", notes.display());
    assert_has(&replay(&fanned_out().pcap(), &flags).stderr, "it is not the state of a replay");
    assert_eq!(std::fs::read_to_string(&notes).unwrap(), "my notes");
}

#[test]
fn wrong_usage_is_refused() {
    for flags in ["--yes", "--rate 0", "--speed nan", "--to http://me:secret@host", "--rules rules.toml"] {
        let output = replay(&fanned_out().pcap(), flags);
        assert!(output.status == 2 && !output.stderr.contains("secret"), "{flags}: {}", output.stderr);
    }
}

#[test]
fn a_loss_that_is_only_likely_needs_its_own_flag() {
    let mut talk = Talk::default();
    let turn = talk.login("shop").declare_exchange("x", "direct").declare_queue("q").bind("q", "x", "order");
    let unheard = method(1, (60, 40), &[&[0, 0], &short("x"), &short("ordr"), &[0]]);
    turn.client(&[unheard, content(1, NO_PROPERTIES, b"typo")].concat()).wait(5000).publish("x", "order", "waits");
    let output = replay(&talk.pcap(), "--lost");
    assert!(listed(&output).is_empty());
    assert_has(&output.stderr, "1 message only likely lost, and left out");
    assert_has(&replay(&talk.pcap(), "--lost --likely").stderr, "1 by a route that reached no queue");
    let mended = replay(&talk.pcap(), "--lost --likely --routing-key-to order");
    assert_eq!(listed(&mended), ["x/ordr => x/order 4B"]);
    assert!(!mended.stderr.contains("reached no queue"));
}

#[test]
fn a_replay_of_stand_ins_says_so() {
    let [input, scrubbed] = [saved(""), saved("")];
    std::fs::write(&input, fanned_out().pcap()).unwrap();
    command(&["extract", input.to_str().unwrap(), "--scrub", "-w", scrubbed.to_str().unwrap()], Vec::new());
    assert_has(&replay(&std::fs::read(&scrubbed).unwrap(), "").stderr, "1 file scrubbed: bodies");
    assert!(!replay(&fanned_out().pcap(), "").stderr.contains("scrubbed"));
}
