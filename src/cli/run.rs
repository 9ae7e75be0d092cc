//! One run of any command: the pipeline, its output, and the closing summary.

use std::fs::File;
use std::io::{
    Write, {self},
};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::sync_channel;
use std::time::Duration;

use indicatif::ProgressBar;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::failure::Failure;
use super::flags::Flags;
use super::plan::Setup;
use super::sink;
use super::sink::{Shortfall, Sink};
use crate::capture::Source;
use crate::export::{Format, Part};
use crate::model::{Health, Timestamp, Warn, prefetched};
use crate::pipeline;
use crate::pipeline::{Consumer, Pace, Plan, Rendered};
use crate::report::{Conclusion, Reports, Sheet};

const DAMAGED: u8 = 3;
const HAS_FINDINGS: u8 = 4;
/// This many warnings can wait while standard error is blocked. More are dropped.
const WAITING_WARNINGS: usize = 64;
const SHORTEST_RULES_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct Run<'a> {
    flags: &'a Flags,
    pub(super) setup: Setup,
    pub(super) warn: Warn,
    progress: ProgressBar,
    /// The greeting is printed once the run is ready for traffic.
    greeting: Option<String>,
}

/// The first signal ends the run in good order; a second ends it at once.
fn stop_when_asked(plan: &Plan, flags: &Flags) -> io::Result<()> {
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, plan.stop.clone())?;
        signal_hook::flag::register(signal, plan.stop.clone())?;
    }
    if let Some(duration) = flags.running.duration {
        let stop = plan.stop.clone();
        std::thread::Builder::new().spawn(move || {
            std::thread::sleep(duration);
            stop.store(true, Ordering::Relaxed);
        })?;
    }
    Ok(())
}

impl Run<'_> {
    pub(super) fn new(flags: &Flags, setup: Setup, progress: ProgressBar, greeting: Option<String>) -> Run<'_> {
        let (warnings, waiting) = sync_channel::<String>(WAITING_WARNINGS);
        let bar = progress.clone();
        let say = move |line| {
            if !bar.is_hidden() {
                bar.finish_and_clear();
            }
            writeln!(io::stderr(), "amqp-pcap: {line}")
        };
        std::thread::spawn(move || waiting.iter().try_for_each(say));
        let warn = Arc::new(move |line| {
            let _ = warnings.try_send(line);
        });
        Run { flags, setup, warn, progress, greeting }
    }

    pub(super) fn live(flags: &Flags, command: String, greeting: String) -> Result<Run<'_>, Failure> {
        Ok(Run::new(flags, flags.setup(Pace::Live, Vec::new(), command)?, ProgressBar::hidden(), Some(greeting)))
    }

    pub(super) fn run(self, source: Box<dyn Source>) -> Result<ExitCode, Failure> {
        let Flags { output, running, sink, tls, .. } = self.flags;
        let unwritable = |error| {
            Failure::Job(format!("cannot write {}: {error}", output.html.clone().unwrap_or_default().display()))
        };
        let mut page = output.html.as_ref().map(File::create).transpose().map_err(unwritable)?;
        let reports = &self.setup.reports;
        let is_live = self.setup.plan.linking.is_live;
        let options = sink::Options {
            flags: sink,
            tls,
            output: &reports.output,
            limits: reports.limits,
            is_live,
            warn: self.warn.clone(),
        };
        let sink = output.target().open(options).map_err(Failure::Job)?;
        let (health, conclusion, shortfall) = match self.trace(source, sink) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(ExitCode::SUCCESS),
            outcome => outcome.map_err(Failure::job)?,
        };
        if let Some((file, html)) = page.as_mut().zip(conclusion.html) {
            file.write_all(html.as_bytes()).map_err(unwritable)?;
        }
        if !output.quiet {
            let gap = if output.is_terminal() && !conclusion.closing.is_empty() { "\n" } else { "" };
            let _ = write!(io::stderr(), "{gap}{}", conclusion.closing);
        }
        if let Some(Shortfall { sentence, .. }) = shortfall {
            if !is_live {
                return Err(Failure::Job(sentence));
            }
            let _ = writeln!(io::stderr(), "amqp-pcap: {sentence}");
        }
        if running.strict && health.is_damaged() {
            Ok(DAMAGED.into())
        } else if running.fail_on_findings && conclusion.has_findings {
            Ok(HAS_FINDINGS.into())
        } else {
            Ok(ExitCode::SUCCESS)
        }
    }

    fn trace(
        self,
        source: Box<dyn Source>,
        sink: Box<dyn Sink>,
    ) -> io::Result<(Health, Conclusion, Option<Shortfall>)> {
        let Run { flags, setup: Setup { plan, reports, mut remarks }, warn, progress, greeting } = self;
        let reports = Reports::new(reports);
        let stop = plan.stop.clone();
        let is_live = plan.linking.is_live;
        stop_when_asked(&plan, flags)?;
        if let Some(rules) = plan.selection.rules.clone().filter(|_| is_live) {
            let interval = flags.filter.rules_interval.max(SHORTEST_RULES_INTERVAL);
            std::thread::Builder::new().name("rules".into()).spawn(move || rules.follow(interval, &*warn))?;
        }
        if let Some(greeting) = greeting.filter(|_| !flags.output.quiet) {
            let _ = writeln!(io::stderr(), "{greeting} Ctrl-C stops and gives the summary.");
        }
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let threads = flags.running.threads.map_or_else(cores, usize::from);
        let outcome =
            pipeline::run(source, plan, threads, Writer { reports, sink, format: flags.output.format(), is_live });
        progress.finish_and_clear();
        let (mut health, Writer { reports, mut sink, format, .. }) = outcome?;
        if !is_live && stop.load(Ordering::Relaxed) {
            remarks.push("Stopped early: outcomes and counts cover only the part that was read.".into());
        }
        health.remarks.append(&mut remarks);
        let conclusion = reports.finish(&mut health);
        write_sheet(&conclusion.sheet, format, &mut *sink)?;
        let shortfall = sink.finish()?;
        health.undelivered = shortfall.as_ref().map_or(0, |shortfall| shortfall.count);
        Ok((health, conclusion, shortfall))
    }
}

struct Writer {
    reports: Reports,
    sink: Box<dyn Sink>,
    format: Format,
    is_live: bool,
}

impl Consumer for Writer {
    fn take(&mut self, Rendered { records, parts }: Rendered) -> io::Result<()> {
        for record in prefetched(&records) {
            self.reports.observe(record);
        }
        write_sheet(&self.reports.take_ready(self.is_live.then(Timestamp::now)), self.format, &mut *self.sink)?;
        for part in &parts {
            self.sink.write(part)?;
        }
        Ok(())
    }
}

fn write_sheet(sheet: &Sheet, format: Format, sink: &mut dyn Sink) -> io::Result<()> {
    let bytes = match format {
        Format::Text => sheet.text.clone().into(),
        _ => crate::json::disarm(sheet.rows.iter().map(|row| format!("{row}\n")).collect::<String>().into()),
    };
    if bytes.is_empty() { Ok(()) } else { sink.write(&Part { event: "", category: "", bytes }) }
}
