//! Entry points for the fuzz targets and benchmarks. They may change in any release.

use std::io::Cursor;

use clap::ValueEnum;

use crate::capture::{BATCH_BYTES, Files, Input, Source};
use crate::export::Format;
use crate::extract::{self, Choice};
use crate::filter::Inspection;
use crate::model::{Limits, Moment};
use crate::outcome::Revisions;
use crate::pipeline::{Pace, Plan, Serial};
use crate::protocol::{Framing, Policy, Pseudonyms, decode};
use crate::report::{Reports, Show};
use crate::topology::{Lists, Topic};
use crate::transport::packet::Unwrapper;
use crate::transport::packet::anatomy::Anatomy;
use crate::transport::tls::KeyLog;
use crate::{export, pipeline, report};

/// How far a capture is taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Read,
    Frame,
    Decode,
    Trace,
    Render,
    /// All stages run, on rayon's threads.
    Parallel,
}

struct Count(usize);

impl pipeline::Consumer for Count {
    fn take(&mut self, rendered: pipeline::Rendered) -> std::io::Result<()> {
        self.0 += rendered.records.len();
        Ok(())
    }
}

fn open(capture: Vec<u8>) -> Option<Box<Files>> {
    let input = Input::Stream { name: String::new(), reader: Box::new(Cursor::new(capture)) };
    Files::open(vec![(input, 0)], BATCH_BYTES).ok().map(Box::new)
}

fn plan(limits: Limits, unpack: bool) -> Plan {
    let inspection = Inspection { preview_bytes: Plan::PREVIEW_BYTES, limits, unpack, ..Inspection::default() };
    Plan::new(inspection, Lists::default(), Pace::Files)
}

fn output(format: Format) -> export::Options {
    export::Options { format, payload_bytes: Plan::PREVIEW_BYTES, ..export::Options::default() }
}

/// Runs the stages up to `last`, and counts what that one gives.
pub fn run_until(last: Stage, capture: Vec<u8>, keys: &[u8]) -> usize {
    let Some(mut files) = open(capture) else { return 0 };
    let mut plan = plan(Limits::default(), false);
    plan.framing.keys.add(keys);
    plan.output = (last != Stage::Trace).then(|| output(Format::Jsonl));
    if matches!(last, Stage::Trace | Stage::Render | Stage::Parallel) {
        let threads = if last == Stage::Parallel { rayon::current_num_threads() } else { 1 };
        return pipeline::run(files, plan, threads, Count(0)).map_or(0, |(_, count)| count.0);
    }
    let mut framing = Framing::new(plan.framing);
    let count = |batch: crate::capture::Batch| match last {
        Stage::Read => batch.packets.len(),
        Stage::Frame => framing.process(&batch).items.len(),
        _ => decode(framing.process(&batch), &plan.decoding).items.len(),
    };
    std::iter::from_fn(|| files.next_batch()).map(count).sum()
}

/// Runs the whole pipeline under the least memory, into the format and the view that `choice` picks. Gives the records
/// as JSON lines.
pub fn trace(capture: Vec<u8>, keys: &[u8], choice: u8) -> Vec<u8> {
    let Some(files) = open(capture) else { return Vec::new() };
    let formats = Format::value_variants();
    let format = formats[usize::from(choice) % formats.len()];
    let shows = Show::value_variants();
    let show = shows[usize::from(choice / 16) % shows.len()];
    let limits = Limits::new(0);
    let mut plan = plan(limits, true);
    plan.framing.keys.add(keys);
    plan.framing.copy_frames = format == Format::Wireshark;
    plan.output = Some(output(format));
    let html = (choice >= 224).then_some(64);
    let mut reports = Reports::new(report::Options { show, limits, html, ..Default::default() });
    let mut lines = Vec::new();
    let mut batches = Serial::new(files, plan);
    for batch in &mut batches {
        for record in &batch.records {
            reports.observe(record);
        }
        lines.extend(output(Format::Jsonl).render(&batch.records, |_| true));
    }
    reports.finish(&mut batches.health);
    lines
}

/// Unwraps one packet of any link type, down to its TCP segment.
pub fn unwrap_packet(link: u16, packet: &[u8], wire_len: u32) {
    Unwrapper::default().unwrap(link, packet, wire_len, Moment(0), &mut |_, _| {});
    if let Some(anatomy) = Anatomy::of_packet(link, packet, packet.len() < wire_len as usize) {
        anatomy.tcp(packet);
        anatomy.rewrite(&mut packet.to_vec(), |_| {});
    }
}

/// Gives a scrubbed extract of all connections.
pub fn scrub(capture: &[u8]) -> std::io::Result<Vec<u8>> {
    let open = || open(capture.into()).map(|files| files as Box<dyn Source>).ok_or(std::io::ErrorKind::Other.into());
    let limits = Limits::new(0);
    let mut choice = Choice::new(true, limits);
    let mut revisions = Revisions::new(limits, Vec::new(), false);
    for record in Serial::new(open()?, plan(limits, false)).flat_map(|batch| batch.records) {
        revisions.pass(&record, &mut choice);
    }
    revisions.finish(&mut choice);
    let policy = Pseudonyms::new().map(|pseudonyms| Policy { pseudonyms, rules: None, user_claims: &[] });
    let mut out = Vec::new();
    extract::write(choice, open, policy, limits, &false.into(), &mut out)?;
    Ok(out)
}

/// Reads any bytes with the parsers of AMQP 0-9-1.
pub fn parse_091(bytes: &[u8]) {
    crate::protocol::fuzz_amqp091(bytes);
    let _ = crate::protocol::client::Listener::default().hear(bytes);
}

/// Reads any bytes with the parsers of AMQP 1.0, and gives the value at their start as JSON.
pub fn parse_10(bytes: &[u8]) -> Option<String> {
    crate::protocol::fuzz_amqp10(bytes)
}

/// Reads any bytes as a key log, and as rules.
pub fn parse_text(bytes: &[u8]) {
    KeyLog::default().add(bytes);
    let _ = crate::filter::rules::parse(bytes, 0);
}

/// Reads any bytes as each of the broker's lists.
pub fn parse_dump(bytes: &[u8]) {
    for topic in [Topic::Connections, Topic::Consumers, Topic::Queues, Topic::Definitions] {
        let _ = Lists::default().add(topic, bytes, "");
    }
    let _ = Lists::default().add_snapshot(bytes.into(), 1 << 20);
}
