//! What `extract` and `replay` have in common: files that they read more than once, and the flags that pick from them.

use std::io;
use std::path::{Path, PathBuf};

use clap::{Args, FromArgMatches};

use super::checks::CommandInputs;
use super::failure::Failure;
use super::flags::{ContextFlags, FilterFlags, Flags, Resources};
use super::plan::Setup;
use super::tls_files::TlsFiles;
use super::values;
use crate::model::{Category, Health, Limit, printable_path};
use crate::outcome::{Observer, Revisions};
use crate::pipeline::{self, Captures, Consumer, Pace, Plan, Rendered};
use crate::report::{self, Trust};

#[derive(Debug, Args)]
pub(super) struct RereadingFlags {
    #[command(flatten)]
    filter: FilterFlags,
    /// The zone of --since and --until, and of times in text: `local`, +02:00 or Europe/Berlin
    #[arg(long, value_name = "ZONE", default_value = "UTC", value_parser = values::time_zone, allow_hyphen_values = true)]
    time_zone: jiff::tz::TimeZone,
    /// Unpack gzip, deflate and zstd bodies for -e and -F
    #[arg(long)]
    decode: bool,
    #[command(flatten)]
    context: ContextFlags,
    #[command(flatten)]
    tls: TlsFiles,
    #[command(flatten)]
    resources: Resources,
    /// No closing summary
    #[arg(long, help_heading = "Running")]
    quiet: bool,
}

pub(super) struct Rereading {
    pub(super) flags: Flags,
    pub(super) captures: Captures,
    pub(super) plan: Plan,
    pub(super) reports: report::Options,
    remarks: Vec<String>,
}

impl RereadingFlags {
    /// Gives the flags of an `analyze` that picks the same records, and keeps no bodies.
    pub(super) fn into_flags(self) -> Result<Flags, Failure> {
        let command = Flags::augment_args(clap::Command::new("analyze"));
        let matches = command.try_get_matches_from(["analyze", "--payload-bytes=0"]).map_err(Failure::job)?;
        let usual = Flags::from_arg_matches(&matches).map_err(Failure::job)?;
        let mut flags = Flags { filter: self.filter, context: self.context, tls: self.tls, ..usual };
        flags.output.decode = self.decode;
        flags.output.quiet = self.quiet;
        flags.output.time_zone = self.time_zone;
        flags.running.resources = self.resources;
        Ok(flags)
    }
}

impl Rereading {
    /// The command is going to write the file `written`.
    pub(super) fn new(flags: Flags, files: &[PathBuf], written: Option<&Path>) -> Result<Rereading, Failure> {
        let is_stream = |file: &&PathBuf| {
            file.as_os_str() == "-" || file.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir())
        };
        if let Some(stream) = files.iter().find(is_stream) {
            let name = printable_path(stream);
            return Err(Failure::Usage(format!("{name} can be read only once; save the capture to a file first")));
        }
        flags.check(CommandInputs { captures: files, saved: written, ..CommandInputs::default() })?;
        let Setup { mut plan, reports, mut remarks, .. } = flags.setup(Pace::Files, Vec::new(), String::new())?;
        plan.output = None;
        plan.selection.filter.categories = Category::ALL.into();
        let captures = Captures::new(files, &mut plan, &mut remarks);
        Ok(Rereading { flags, captures, plan, reports, remarks })
    }

    pub(super) fn threads(&self) -> usize {
        self.flags.running.resources.threads()
    }

    /// Shows all records to the observer. Also gives the account of the capture, and that in sentences.
    pub(super) fn observe<O: Observer + Send + 'static>(
        &self,
        observer: O,
    ) -> Result<(O, Health, Vec<String>), Failure> {
        let revisions = Revisions::new(self.reports.limits, self.reports.filter.outcomes.clone(), false);
        let observing = Observing { observer, revisions, trust: Trust::new(self.reports.has_lists) };
        let source = Box::new(self.captures.open().map_err(Failure::job)?);
        let (mut health, Observing { mut observer, mut revisions, trust }) =
            pipeline::run(source, self.plan.clone(), self.threads(), observing).map_err(Failure::job)?;
        revisions.finish(&mut observer);
        health.reached(Limit::LateOutcomes, revisions.missed);
        health.remarks.extend(self.remarks.iter().cloned());
        let sentences = trust.sentences(&health);
        Ok((observer, health, sentences))
    }
}

struct Observing<O> {
    observer: O,
    revisions: Revisions,
    trust: Trust,
}

impl<O: Observer + Send + 'static> Consumer for Observing<O> {
    fn take(&mut self, rendered: Rendered) -> io::Result<()> {
        for record in &rendered.records {
            self.trust.observe(record);
            self.revisions.pass(record, &mut self.observer);
        }
        Ok(())
    }
}
