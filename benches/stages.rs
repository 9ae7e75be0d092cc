//! Times the pipeline up to each stage, and whole runs on traffic that could be a cliff.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/suite/talk/mod.rs"]
mod talk;

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/suite/speak/mod.rs"]
mod speak;

mod other_protocols;

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/suite/tunnel.rs"]
mod tunnel;

use std::io;
use std::path::Path;

use amqp_pcap::internals::{Stage, run_until};
use divan::Bencher;
use divan::counter::ItemsCount;
use talk::{Talk, v10};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PROTOCOLS: [&str; 8] = ["0-9-1", "1.0", "TLS 1.2", "TLS 1.3", "MQTT", "STOMP", "stream", "WebSocket"];

fn main() {
    match std::env::var_os("WRITE_CAPTURES") {
        Some(folder) => write_captures(folder.as_ref()).unwrap(),
        None => divan::main(),
    }
}

/// Saves the traffic of [`same_messages`], for measuring the command itself.
fn write_captures(folder: &Path) -> io::Result<()> {
    let mut all_keys = String::new();
    for protocol in PROTOCOLS {
        let (talk, keys) = traffic_in(protocol);
        std::fs::write(folder.join(format!("{protocol}.pcap")), talk.pcap())?;
        all_keys += &keys;
    }
    std::fs::write(folder.join("keys.log"), all_keys)
}

/// Eight publishers with confirms, and a consumer that acks every 50.
fn traffic(messages: u64, body: impl Fn(u64) -> String) -> Talk {
    let mut talk = Talk::default();
    let worker = talk.login("worker").declare_queue("jobs").consume("jobs").id;
    let publishers: Vec<_> = (0..8).map(|n| talk.login(&format!("app{n}")).select_confirms().id).collect();
    for round in 0..messages / 8 {
        let bodies: Vec<String> = (0..8).map(|n| body(round * 8 + n)).collect();
        for (&publisher, body) in publishers.iter().zip(&bodies) {
            talk.on(publisher).publish("", "jobs", body);
        }
        publishers.iter().for_each(|&publisher| _ = talk.on(publisher).confirm(round + 1));
        bodies.iter().for_each(|body| _ = talk.on(worker).deliver("jobs", "", "jobs", body));
        if round % 6 == 5 {
            talk.on(worker).ack_through(round * 8 + 8);
        }
    }
    talk
}

fn order(number: u64) -> String {
    format!("{{\"order\":{number:0>9},\"note\":\"{:x<180}\"}}", "")
}

/// The same as [`traffic`].
fn traffic_v10(messages: u32) -> Talk {
    let mut talk = Talk::default();
    let worker = talk.login_v10("worker").attach(1, false, "/queues/jobs").id;
    let publishers: Vec<_> =
        (0..8).map(|n| talk.login_v10(&format!("app{n}")).attach(0, true, "/queues/jobs").id).collect();
    for round in 0..messages / 8 {
        let bodies: Vec<_> = (round * 8..).take(8).map(|number| (number, v10::data(&order(number.into())))).collect();
        publishers.iter().zip(&bodies).for_each(|(&publisher, (_, body))| _ = talk.on(publisher).send(round, body));
        let accepted = v10::disposition(v10::BROKER, [round; 2], v10::ACCEPTED);
        publishers.iter().for_each(|&publisher| _ = talk.on(publisher).broker(&accepted));
        bodies.iter().for_each(|(number, body)| _ = talk.on(worker).receive(*number, &v10::delivered("jobs", body)));
        if round % 6 == 5 {
            talk.on(worker).client(&v10::disposition(v10::CLIENT, [round * 8 - 40, round * 8 + 7], v10::ACCEPTED));
        }
    }
    talk
}

fn time(bencher: Bencher, last: Stage, messages: u64, capture: &[u8]) {
    time_with_keys(bencher, last, messages, capture, "");
}

fn time_with_keys(bencher: Bencher, last: Stage, messages: u64, capture: &[u8], keys: &str) {
    bencher
        .counter(ItemsCount::new(messages))
        .with_inputs(|| capture.to_vec())
        .bench_values(|capture| assert!(run_until(last, capture, keys.as_bytes()) as u64 >= messages));
}

#[divan::bench(sample_count = 7, args = [Stage::Read, Stage::Frame, Stage::Decode, Stage::Trace, Stage::Render, Stage::Parallel])]
fn up_to(bencher: Bencher, last: Stage) {
    time(bencher, last, 100_000, &traffic(100_000, order).pcap());
}

/// Also gives the key log.
fn traffic_in(protocol: &str) -> (Talk, String) {
    match protocol {
        "1.0" => (traffic_v10(100_000), String::new()),
        "MQTT" => (other_protocols::in_mqtt(100_000, order), String::new()),
        "STOMP" => (other_protocols::in_stomp(100_000, order), String::new()),
        "stream" => (other_protocols::in_stream(100_000, order), String::new()),
        "WebSocket" => (speak::websocket::wrap(other_protocols::in_mqtt(100_000, order)), String::new()),
        "TLS 1.2" => tunnel::in_tls(traffic(100_000, order), &rustls::version::TLS12),
        "TLS 1.3" => tunnel::in_tls(traffic(100_000, order), &rustls::version::TLS13),
        _ => (traffic(100_000, order), String::new()),
    }
}

#[divan::bench(sample_count = 9, args = PROTOCOLS)]
fn same_messages(bencher: Bencher, protocol: &str) {
    let (talk, keys) = traffic_in(protocol);
    time_with_keys(bencher, Stage::Parallel, 100_000, &talk.pcap(), &keys);
}

#[divan::bench(sample_count = 3, args = ["distinct", "identical"])]
fn million_bodies(bencher: Bencher, bodies: &str) {
    let talk = traffic(1_000_000, |number| format!("ping {:0>9}", if bodies == "distinct" { number } else { 0 }));
    time(bencher, Stage::Parallel, 1_000_000, &talk.pcap());
}

/// One packet in a hundred is lost.
#[divan::bench(sample_count = 7)]
fn lossy(bencher: Bencher) {
    let packets = traffic(100_000, order).packets(|| 1448);
    let kept: Vec<_> =
        packets.into_iter().enumerate().filter(|(place, _)| place % 101 != 100).map(|(_, packet)| packet).collect();
    time(bencher, Stage::Parallel, 100_000, &talk::packets::pcap(&kept, usize::MAX));
}

#[divan::bench(sample_count = 3)]
fn short_connections(bencher: Bencher) {
    let mut talk = Talk::default();
    (0..200_000).for_each(|number| _ = talk.login("app").publish("", "jobs", &order(number)).hang_up());
    time(bencher, Stage::Parallel, 200_000, &talk.pcap());
}
