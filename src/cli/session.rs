//! One run of any command: the pipeline, its output, and the closing summary.

use std::fs::File;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::atomic::Ordering;

use signal_hook::consts::{SIGINT, SIGTERM};

use super::Failure;
use super::flags::Flags;
use crate::base::Health;
use crate::capture::Source;
use crate::output::{self, Document, Format};
use crate::pipeline::{self, Pace, Plan};
use crate::report::{self, Reports, Sheet};

const DAMAGED: u8 = 3;

pub(super) struct Session<'a> {
    pub(super) flags: &'a Flags,
    pub(super) plan: Plan,
    pub(super) remarks: Vec<String>,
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
    pub(super) fn live(flags: &Flags, greeting: String) -> Result<Session<'_>, Failure> {
        let (plan, remarks) = flags.plan(Pace::Live, Vec::new())?;
        Ok(Session { flags, plan, remarks, progress: indicatif::ProgressBar::hidden(), greeting: Some(greeting) })
    }

    pub(super) fn run(self, source: Box<dyn Source>) -> Result<ExitCode, Failure> {
        let (path, is_strict) = (self.flags.output.path(), self.flags.running.strict);
        let name = path.map_or("standard output".into(), |path| path.display().to_string());
        let out = match path {
            Some(path) => File::create(path),
            // Without the standard library's line buffer, which would search every batch for its last newline.
            None => std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned().map(File::from),
        };
        match out.and_then(|out| self.trace(source, out)) {
            Ok(health) => Ok(if is_strict && health.is_damaged() { DAMAGED.into() } else { ExitCode::SUCCESS }),
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(ExitCode::SUCCESS),
            Err(error) => Err(Failure::Job(format!("cannot write {name}: {error}"))),
        }
    }

    fn trace(self, source: Box<dyn Source>, mut out: File) -> io::Result<Health> {
        let Session { flags, plan, mut remarks, progress, greeting } = self;
        stop_when_asked(&plan, flags)?;
        if let Some(greeting) = greeting.filter(|_| !flags.output.quiet) {
            let _ = writeln!(io::stderr(), "{greeting} Ctrl-C stops and gives the summary.");
        }
        let threads = flags
            .running
            .threads
            .map_or_else(|| std::thread::available_parallelism().map_or(1, usize::from), usize::from);
        let options = report::Options {
            show: flags.output.show,
            limits: plan.framing.limits,
            is_filtered: plan.filter.is_narrow(),
        };
        let (mut reports, stop, is_file) = (Reports::new(options), plan.stop.clone(), !plan.linking.is_live);
        let mut document = plan.output.as_ref().map(|options| Document::begin(options, &mut out)).transpose()?;
        let outcome = pipeline::run(source, plan, threads, |rendered| {
            rendered.records.iter().for_each(|record| reports.observe(record));
            document.iter_mut().try_for_each(|document| document.append(&rendered.bytes))
        });
        progress.finish_and_clear();
        let mut health = outcome?;
        document.map(Document::end).transpose()?;
        if is_file && stop.load(Ordering::Relaxed) {
            remarks.push("Stopped early: outcomes and counts cover only the part that was read.".into());
        }
        health.remarks.append(&mut remarks);
        let conclusion = reports.finish(&mut health);
        conclusion.sheet.map(|sheet| write_sheet(sheet, flags, &mut out)).transpose()?;
        if !flags.output.quiet {
            let gap = if flags.output.is_terminal() && !conclusion.closing.is_empty() { "\n" } else { "" };
            let _ = write!(io::stderr(), "{gap}{}", conclusion.closing);
        }
        Ok(health)
    }
}

fn write_sheet(sheet: Sheet, flags: &Flags, out: &mut File) -> io::Result<()> {
    if flags.output.format() == Format::Text {
        return out.write_all(sheet.text.as_bytes());
    }
    out.write_all(&output::disarm(sheet.rows.iter().map(|row| format!("{row}\n")).collect::<String>().into()))
}
