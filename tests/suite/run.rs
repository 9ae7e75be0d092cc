//! Runs the product and picks values from its records.

use std::io::Cursor;
use std::path::PathBuf;

use amqp_pcap::Analysis;
use assert_cmd::Command;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use crate::talk::Talk;

pub(crate) struct Trace(pub(crate) Vec<Value>);

impl Trace {
    pub(crate) fn of(talk: &Talk) -> Trace {
        Trace::of_pcap(talk.pcap())
    }

    pub(crate) fn of_pcap(pcap: Vec<u8>) -> Trace {
        Trace::of_analysis(Analysis::new().reader("talk", Cursor::new(pcap)))
    }

    pub(crate) fn of_analysis(analysis: Analysis) -> Trace {
        Trace(analysis.records().unwrap().map(|record| serde_json::from_str(record.json()).unwrap()).collect())
    }

    pub(crate) fn parse(lines: &str) -> Trace {
        Trace(lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
    }

    pub(crate) fn events<'a>(&'a self, event: &'a str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter(move |record| record["event"] == event)
    }

    /// For each record of this event, the value at a path such as `publish/user`, or a list if there are several.
    pub(crate) fn pick(&self, event: &str, paths: &str) -> Value {
        let row = |record: &Value| {
            let value = |path| record.pointer(&format!("/{path}")).cloned().unwrap_or_default();
            if paths.contains(' ') { paths.split(' ').map(value).collect() } else { value(paths) }
        };
        self.events(event).map(row).collect()
    }
}

pub(crate) struct Output {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Output {
    pub(crate) fn trace(&self) -> Trace {
        assert_eq!(self.status, 0, "{}", self.stderr);
        Trace::parse(&self.stdout)
    }
}

pub(crate) fn testdata() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("testdata")
}

/// The real binary, in `testdata/`.
pub(crate) fn command(arguments: &[&str], stdin: Vec<u8>) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_amqp-pcap"));
    let output = command
        .current_dir(testdata())
        .env_remove("SSLKEYLOGFILE")
        .args(arguments)
        .write_stdin(stdin)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// `arguments` are split at spaces.
pub(crate) fn analyze(arguments: &str) -> Output {
    command(&["analyze"].into_iter().chain(arguments.split(' ')).collect::<Vec<_>>(), Vec::new())
}

pub(crate) fn analyze_pcap(pcap: Vec<u8>, flags: &str) -> Output {
    command(&["analyze", "-"].into_iter().chain(flags.split_whitespace()).collect::<Vec<_>>(), pcap)
}

/// A file with this text, which goes away with the value.
pub(crate) fn saved(text: &str) -> tempfile::TempPath {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    std::fs::write(&path, text).unwrap();
    path
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// Property tests run the same cases every time.
pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(5672), failure_persistence: None, ..Config::default() }
}
