//! One run of any command: the pipeline, its output, and the closing summary.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indicatif::ProgressBar;

use super::failure::Failure;
use super::flags::Flags;
use super::new_file::NewFile;
use super::output::{Afterwards, Ending, Output};
use super::plan::{Setup, closing_width};
use super::screen::display::{Display, Shown};
use super::signals::{self, Watchdog};
use super::sink::{self, Shortfall, Target};
use super::snapshot::{Asker, Gate};
use super::warnings::Warnings;
use super::watch::Watch;
use crate::capture::Source;
use crate::export::words::wrapped;
use crate::export::{self, Format, Part};
use crate::model::{Health, Timestamp};
use crate::pipeline::{self, Consumer, Pace, Rendered};
use crate::report::{Conclusion, Reports, Sheet, Show};

const DAMAGED: u8 = 3;
const HAS_FINDINGS: u8 = 4;
const SHORTEST_RULES_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct Run<'a> {
    flags: &'a Flags,
    pub(super) setup: Setup,
    pub(super) warnings: Warnings,
    /// A proxy counts the clients that it serves here.
    pub(super) clients: Option<Arc<AtomicUsize>>,
    /// A ring is told the time of each new finding.
    pub(super) findings: Option<Sender<Timestamp>>,
    progress: ProgressBar,
    /// The greeting is printed once the run is ready for traffic.
    greeting: Option<String>,
    is_signalled: Arc<AtomicBool>,
}

impl Run<'_> {
    pub(super) fn new(flags: &Flags, setup: Setup, progress: ProgressBar, greeting: Option<String>) -> Run<'_> {
        Run {
            flags,
            setup,
            warnings: Warnings::start(progress.clone()),
            clients: None,
            findings: None,
            progress,
            greeting,
            is_signalled: Arc::default(),
        }
    }

    pub(super) fn live(flags: &Flags, command: String, greeting: String) -> Result<Run<'_>, Failure> {
        Ok(Run::new(flags, flags.setup(Pace::Live, Vec::new(), command)?, ProgressBar::hidden(), Some(greeting)))
    }

    /// Takes the first snapshot, and gives a source that brings it and all later ones with its packets.
    pub(super) fn with_snapshots(
        &mut self,
        source: Box<dyn Source>,
        asker: Option<Asker>,
    ) -> Result<Box<dyn Source>, Failure> {
        let Some(asker) = asker else { return Ok(source) };
        let limits = self.setup.plan.framing.limits;
        let gate = Gate::start(source, asker, limits, self.warnings.warn.clone(), |first| self.setup.list(first))
            .map_err(Failure::Job)?;
        self.setup.plan.has_met_unknown = Some(gate.has_met_unknown.clone());
        Ok(Box::new(gate))
    }

    pub(super) fn run(mut self, source: Box<dyn Source>) -> Result<ExitCode, Failure> {
        let Flags { output, running, .. } = self.flags;
        let unwritable = |error| {
            Failure::Job(format!("cannot write {}: {error}", output.html.clone().unwrap_or_default().display()))
        };
        let mut page = output.html.as_deref().map(NewFile::create).transpose().map_err(unwritable)?;
        let is_live = self.setup.plan.linking.is_live;
        let mut reports = Reports::new(self.setup.reports.clone());
        let watch = self.start_watch(&mut reports)?;
        let opened = self.open_output()?;
        let (health, conclusion, ending) = match self.trace(source, opened, reports, watch) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(ExitCode::SUCCESS),
            outcome => outcome.map_err(Failure::job)?,
        };
        if let Some((file, html)) = page.as_mut().zip(conclusion.html) {
            file.write_all(html.as_bytes()).and_then(|()| file.finish()).map_err(unwritable)?;
        }
        if !output.quiet && !matches!(ending, Ending::PipeClosed) {
            let gap = if output.is_terminal() && !conclusion.closing.is_empty() { "\n" } else { "" };
            let _ = write!(io::stderr(), "{gap}{}", wrapped(&conclusion.closing, closing_width()));
        }
        match ending {
            Ending::Failed(Some(error)) => return Err(Failure::job(error)),
            Ending::Failed(None) => return Ok(ExitCode::FAILURE),
            Ending::PipeClosed if health.failures == 0 => return Ok(ExitCode::SUCCESS),
            Ending::Written(Some(Shortfall { sentence, .. })) if !is_live => return Err(Failure::Job(sentence)),
            Ending::Written(Some(Shortfall { sentence, .. })) => {
                let _ = writeln!(io::stderr(), "amqp-pcap: {sentence}");
            }
            Ending::PipeClosed | Ending::Written(None) => {}
        }
        if health.failures > 0 {
            Ok(ExitCode::FAILURE)
        } else if running.strict && health.is_damaged() {
            Ok(DAMAGED.into())
        } else if running.fail_on_findings && conclusion.has_findings {
            Ok(HAS_FINDINGS.into())
        } else {
            Ok(ExitCode::SUCCESS)
        }
    }

    fn start_watch(&mut self, reports: &mut Reports) -> Result<Option<Watch>, Failure> {
        let Some(progress) = self.setup.plan.framing.progress.clone() else { return Ok(None) };
        let command = self.setup.reports.command.clone();
        let (mut watch, metrics) = Watch::start(self.flags, progress, reports, command, &self.warnings.warn)?;
        watch.findings = self.findings.take();
        if let Some((greeting, address)) = self.greeting.as_mut().zip(metrics) {
            *greeting += &format!(" Metrics are at http://{address}/metrics.");
        }
        Ok(Some(watch))
    }

    fn open_output(&self) -> Result<Output, Failure> {
        let Flags { output, sink, tls, .. } = self.flags;
        let Setup { plan, reports, .. } = &self.setup;
        let is_live = plan.linking.is_live;
        let is_signalled = self.is_signalled.clone();
        let options = sink::Options {
            flags: sink,
            tls,
            output: &reports.output,
            limits: reports.limits,
            is_live,
            is_signalled: is_signalled.clone(),
            warn: self.warnings.warn.clone(),
        };
        let sink = output.target().open(options).map_err(Failure::Job)?;
        signals::listen(&plan.stop, &is_signalled).map_err(Failure::job)?;
        let watchdog = Watchdog::default();
        // A sink on the network has its own timeout.
        if matches!(output.target(), Target::Stdout | Target::Path(_)) {
            watchdog.start(is_signalled).map_err(Failure::job)?;
        }
        let afterwards = match &self.clients {
            Some(clients) => Afterwards::Relay(clients.clone()),
            None if is_live => Afterwards::Finish,
            None if output.html.is_some() => Afterwards::Page,
            None => Afterwards::Nothing,
        };
        Ok(Output::new(sink, afterwards, watchdog, plan.stop.clone(), self.warnings.warn.clone()))
    }

    fn trace(
        self,
        source: Box<dyn Source>,
        output: Output,
        reports: Reports,
        watch: Option<Watch>,
    ) -> io::Result<(Health, Conclusion, Ending)> {
        let Run {
            flags,
            setup: Setup { plan, reports: report_options, mut remarks, .. },
            warnings,
            progress,
            greeting,
            is_signalled,
            ..
        } = self;
        let reports = Arc::new(Mutex::new(reports));
        let stop = plan.stop.clone();
        let is_live = plan.linking.is_live;
        if let Some(duration) = flags.running.duration {
            let stop = stop.clone();
            std::thread::Builder::new().spawn(move || {
                std::thread::sleep(duration);
                stop.store(true, Ordering::Relaxed);
            })?;
        }
        if let Some(rules) = plan.selection.rules.clone().filter(|_| is_live) {
            let interval = flags.filter.rules_interval.max(SHORTEST_RULES_INTERVAL);
            let warn = warnings.warn.clone();
            std::thread::Builder::new().name("rules".into()).spawn(move || rules.follow(interval, &*warn))?;
        }
        let mut display = None;
        if flags.output.show == Show::Board {
            let source = report_options.command.splitn(3, ' ').last().unwrap_or_default().into();
            let shown =
                Shown { source, reports: reports.clone(), warnings: warnings.hold(), is_signalled, stop: stop.clone() };
            display = Some(Display::start(shown)?);
        } else if let Some(greeting) = greeting.filter(|_| !flags.output.quiet) {
            let _ = writeln!(io::stderr(), "{greeting} Ctrl-C stops and gives the summary.");
        }
        let threads = flags.running.resources.threads();
        let writer = Writer { reports, watch, output, options: report_options.output, is_live };
        let outcome = pipeline::run(source, plan, threads, writer);
        progress.finish_and_clear();
        let (mut health, Writer { reports, watch, mut output, options, .. }) = outcome?;
        if !is_live && stop.load(Ordering::Relaxed) {
            remarks.push("Stopped early: outcomes and counts cover only the part that was read.".into());
        }
        match &mut display {
            Some(display) if is_live => display.close()?,
            Some(display) => {
                lock(&reports).end_input(health.clone());
                display.wait()?;
            }
            None => {}
        }
        let mut reports = std::mem::replace(&mut *lock(&reports), Reports::new(Default::default()));
        remarks.extend(watch.and_then(|watch| watch.finish(&mut reports)));
        health.remarks.append(&mut remarks);
        let conclusion = reports.finish(&mut health);
        write_sheet(&conclusion.sheet, &options, &mut output)?;
        let ending = output.finish();
        if let Ending::Written(Some(shortfall)) = &ending {
            health.undelivered = shortfall.count;
        }
        warnings.flush();
        Ok((health, conclusion, ending))
    }
}

struct Writer {
    /// The screen of `top` reads them too.
    reports: Arc<Mutex<Reports>>,
    watch: Option<Watch>,
    output: Output,
    options: export::Options,
    is_live: bool,
}

impl Consumer for Writer {
    fn take(&mut self, Rendered { records, parts }: Rendered) -> io::Result<()> {
        let mut reports = lock(&self.reports);
        for record in &records {
            reports.observe(record);
        }
        let sheets = [
            self.watch.as_mut().map(|watch| watch.step(&mut reports)),
            Some(reports.take_ready(self.is_live.then(Timestamp::now))),
        ];
        drop(reports);
        for sheet in sheets.iter().flatten() {
            write_sheet(sheet, &self.options, &mut self.output)?;
        }
        for part in &parts {
            self.output.write(part)?;
        }
        self.output.stop_if_unneeded();
        Ok(())
    }
}

fn lock(reports: &Mutex<Reports>) -> MutexGuard<'_, Reports> {
    reports.lock().unwrap_or_else(PoisonError::into_inner)
}

fn write_sheet(sheet: &Sheet, options: &export::Options, output: &mut Output) -> io::Result<()> {
    let bytes = match options.format {
        Format::Text => wrapped(&sheet.text, options.width).as_bytes().into(),
        Format::Csv => export::csv_rows(&sheet.rows, &options.fields),
        _ => crate::json::disarm(sheet.rows.iter().map(|row| format!("{row}\n")).collect::<String>().into()),
    };
    if bytes.is_empty() { Ok(()) } else { output.write(&Part { event: "", category: "", bytes }) }
}
