//! One run of any command: the pipeline, its output, and the closing summary.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::Ordering;

use signal_hook::consts::{SIGINT, SIGTERM};

use super::Failure;
use super::flags::Flags;
use super::plan::Setup;
use crate::base::{Health, Timestamp};
use crate::capture::Source;
use crate::output::{self, Document, Format};
use crate::pipeline::{self, Pace, Plan};
use crate::report::{Conclusion, Reports, Sheet};

const DAMAGED: u8 = 3;
const HAS_FINDINGS: u8 = 4;

pub(super) struct Session<'a> {
    pub(super) flags: &'a Flags,
    pub(super) setup: Setup,
    pub(super) progress: indicatif::ProgressBar,
    /// Said once the run is ready for traffic.
    pub(super) greeting: Option<String>,
}

/// The first signal ends the run in good order; a second ends it at once.
fn stop_when_asked(plan: &Plan, flags: &Flags) -> io::Result<()> {
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, plan.stop.clone())?;
        signal_hook::flag::register(signal, plan.stop.clone())?;
    }
    if let Some((duration, stop)) = flags.running.duration.map(|duration| (duration, plan.stop.clone())) {
        std::thread::Builder::new().spawn(move || {
            std::thread::sleep(duration);
            stop.store(true, Ordering::Relaxed);
        })?;
    }
    Ok(())
}

impl Session<'_> {
    pub(super) fn live(flags: &Flags, command: String, greeting: String) -> Result<Session<'_>, Failure> {
        let setup = flags.setup(Pace::Live, Vec::new(), command)?;
        Ok(Session { flags, setup, progress: indicatif::ProgressBar::hidden(), greeting: Some(greeting) })
    }

    pub(super) fn run(self, source: Box<dyn Source>) -> Result<ExitCode, Failure> {
        let Flags { output, running, .. } = self.flags;
        let unwritable = |path: Option<&Path>, error: io::Error| {
            let name = path.map_or("standard output".into(), |path| path.display().to_string());
            Failure::Job(format!("cannot write {name}: {error}"))
        };
        let page = output.html.as_deref();
        let mut page_file = page.map(File::create).transpose().map_err(|error| unwritable(page, error))?;
        let out = match output.path() {
            Some(path) => File::create(path),
            // Without the standard library's line buffer, which would search every batch for its last newline.
            None => std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned().map(File::from),
        };
        let (health, conclusion) = match out.and_then(|out| self.trace(source, out)) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(ExitCode::SUCCESS),
            outcome => outcome.map_err(|error| unwritable(output.path(), error))?,
        };
        if let Some((file, html)) = page_file.as_mut().zip(conclusion.html) {
            file.write_all(html.as_bytes()).map_err(|error| unwritable(page, error))?;
        }
        if !output.quiet {
            let gap = if output.is_terminal() && !conclusion.closing.is_empty() { "\n" } else { "" };
            let _ = write!(io::stderr(), "{gap}{}", conclusion.closing);
        }
        Ok(match (running.strict && health.is_damaged(), running.fail_on_findings && conclusion.has_findings) {
            (true, _) => DAMAGED.into(),
            (_, true) => HAS_FINDINGS.into(),
            _ => ExitCode::SUCCESS,
        })
    }

    fn trace(self, source: Box<dyn Source>, out: File) -> io::Result<(Health, Conclusion)> {
        let Session { flags, setup: Setup { plan, reports, mut remarks }, progress, greeting } = self;
        stop_when_asked(&plan, flags)?;
        if let Some(greeting) = greeting.filter(|_| !flags.output.quiet) {
            let _ = writeln!(io::stderr(), "{greeting} Ctrl-C stops and gives the summary.");
        }
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let threads = flags.running.threads.map_or_else(cores, usize::from);
        let (mut reports, stop, is_live) = (Reports::new(reports), plan.stop.clone(), plan.linking.is_live);
        let mut document = plan.output.as_ref().map(|options| Document::begin(options, &out)).transpose()?;
        let outcome = pipeline::run(source, plan, threads, |rendered| {
            rendered.records.iter().for_each(|record| reports.observe(record));
            write_sheet(&reports.take_ready(is_live.then(Timestamp::now)), flags, &out)?;
            document.iter_mut().try_for_each(|document| document.append(&rendered.bytes))
        });
        progress.finish_and_clear();
        let mut health = outcome?;
        document.map(Document::end).transpose()?;
        if !is_live && stop.load(Ordering::Relaxed) {
            remarks.push("Stopped early: outcomes and counts cover only the part that was read.".into());
        }
        health.remarks.append(&mut remarks);
        let conclusion = reports.finish(&mut health);
        write_sheet(&conclusion.sheet, flags, &out)?;
        Ok((health, conclusion))
    }
}

fn write_sheet(sheet: &Sheet, flags: &Flags, mut out: &File) -> io::Result<()> {
    if flags.output.format() == Format::Text {
        return out.write_all(sheet.text.as_bytes());
    }
    out.write_all(&output::disarm(sheet.rows.iter().map(|row| format!("{row}\n")).collect::<String>().into()))
}
