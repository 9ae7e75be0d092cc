//! `amqp-pcap analyze`: capture files.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::checks::CommandInputs;
use super::failure::Failure;
use super::flags::Flags;
use super::run::Run;
use crate::capture::{Detached, Files, Input, Source};
use crate::model::{Limits, printable_path};
use crate::pipeline::{Pace, open_files};
use crate::report::Show;
use crate::topology::{MOST_SNAPSHOTS, Snapshot};

/// Suggested commands repeat no more file names than this.
const NAMED_FILES: usize = 4;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  amqp-pcap analyze dump.pcap -x orders          what went through an exchange, and who sent it
  amqp-pcap analyze dump.pcap -q invoices        what a queue delivered, and to whom
  amqp-pcap analyze dump.pcap --show findings    what is wrong, and the fix
  amqp-pcap analyze node-*.pcap --json           one trace of a whole cluster
  ssh mq1 tcpdump -Uw - port 5672 | amqp-pcap analyze -")]
pub(super) struct Analyze {
    /// pcap or pcapng files, plain, gzip or zstd, in any order; - is standard input
    #[arg(required = true, value_name = "FILE")]
    pub(super) files: Vec<PathBuf>,
    #[command(flatten)]
    pub(super) flags: Flags,
}

impl Analyze {
    pub(super) fn run(self) -> Result<ExitCode, Failure> {
        let Analyze { files, flags } = self;
        flags.check(CommandInputs { captures: &files, ..CommandInputs::default() })?;
        if flags.typed.iter().any(|flag| flag == "alert" || flag == "metrics") {
            return Err(Failure::Usage("--alert and --metrics need an interface or a proxy".into()));
        }
        let names: Vec<_> = files.iter().map(|file| printable_path(file)).collect();
        let names = quoted(names.iter().map(|name| &**name)).filter(|_| names.len() <= NAMED_FILES);
        let command = format!("amqp-pcap analyze {}", names.unwrap_or("FILE...".into()));
        let inputs: Vec<Input> = files.into_iter().map(Input::from_argument).collect();
        let total: Option<u64> = inputs.iter().map(|input| input.regular_file().map(|(_, len)| len)).sum();
        let mut setup = flags.setup(Pace::Files, inputs.iter().map(Input::name).collect(), command)?;
        setup.list(&leading_snapshots(&inputs, setup.plan.framing.limits));
        let source = open_files(inputs, &mut setup.plan, &mut setup.remarks).map_err(Failure::job)?;
        let shares_screen =
            flags.output.is_terminal() && (flags.output.writes_records() || flags.output.show == Show::Board);
        let is_wanted = !flags.output.quiet && !shares_screen && std::io::stderr().is_terminal();
        let progress = ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden());
        if is_wanted && total.is_some() {
            follow(progress.clone(), source.progress());
        }
        let mut source: Box<dyn Source> = Box::new(source);
        if total.is_none() {
            source = Box::new(Detached::start(source).map_err(Failure::job)?);
        }
        Run::new(&flags, setup, progress, None).run(source)
    }
}

/// Reads the snapshots with which the files begin. The run itself reports any trouble with them.
fn leading_snapshots(inputs: &[Input], limits: Limits) -> Vec<Snapshot> {
    let first_batch = |(path, _)| Files::open(vec![(Input::Path(path), 0)], 4096).ok()?.next_batch();
    let packed =
        inputs.iter().filter_map(Input::regular_file).filter_map(first_batch).flat_map(|batch| batch.snapshots);
    packed.take(MOST_SNAPSHOTS).filter_map(|bytes| Snapshot::read(&bytes, limits.snapshot_bytes()).ok()).collect()
}

/// Joins words so that the user's shell splits them again.
fn quoted<'a>(words: impl Iterator<Item = &'a str>) -> Option<String> {
    if cfg!(windows) {
        // No file's name has a double quote there, and a backslash is no escape.
        return Some(words.map(|word| format!("\"{word}\"")).collect::<Vec<_>>().join(" "));
    }
    shlex::try_join(words).ok()
}

/// Keeps the progress bar up to date. It appears only once a run turns out to be long.
fn follow(bar: ProgressBar, read: Arc<AtomicU64>) {
    let style = ProgressStyle::with_template("{wide_bar} {binary_bytes}/{binary_total_bytes}, {eta} left");
    bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(700));
        bar.set_draw_target(ProgressDrawTarget::stderr());
        while !bar.is_finished() {
            bar.set_position(read.load(Ordering::Relaxed));
            std::thread::sleep(Duration::from_millis(100));
        }
    });
}
