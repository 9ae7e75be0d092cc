//! `amqp-pcap live`: an interface.

use std::path::PathBuf;
use std::process::ExitCode;

use super::failure::Failure;
use super::flags::Flags;
use super::ring;
#[cfg(feature = "live")]
use {
    super::checks::CommandInputs,
    super::run::Run,
    super::snapshot::key_notice,
    crate::capture::{Batch, Interface, LiveError, Savefile, Saving, Source, is_pcapng},
    crate::model::printable_path,
    std::path::Path,
};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  sudo amqp-pcap live eth0 -x orders                      who publishes to an exchange, right now
  sudo amqp-pcap live any -f 'port 5672' -w dump.pcap     trace, and keep the packets
  sudo amqp-pcap live eth0 --duration 30s --show summary  what is going on
  sudo amqp-pcap live any --rabbitmqctl --tls-keys -w incident.pcapng
                                                          on the broker's host: old connections and TLS too")]
pub(super) struct Live {
    /// The interface, or `any`; without one, they are listed
    pub(super) interface: Option<String>,
    /// Capture only what this tcpdump filter passes
    #[arg(short = 'f', long, value_name = "BPF")]
    capture_filter: Option<String>,
    /// Save the packets too, and snapshots if the name ends in .pcapng. They hold passwords, so only the owner may read the file
    #[arg(short, long, value_name = "FILE")]
    write: Option<PathBuf>,
    /// Let -w name a folder, and keep a ring of files there: the last 1h, or 20G. Give it twice for both bounds
    #[arg(long, value_name = "TIME|SIZE", requires = "write", value_parser = ring::bound)]
    keep: Vec<ring::Bound>,
    #[command(flatten)]
    pub(super) flags: Flags,
}

impl Live {
    #[cfg(feature = "live")]
    pub(super) fn run(self) -> Result<ExitCode, Failure> {
        let failure = |error: LiveError| match error {
            LiveError::Filter(_) => Failure::Usage(error.to_string()),
            LiveError::Interface { .. } if self.interface.is_none() => Failure::Usage(error.to_string()),
            _ => Failure::job(error),
        };
        self.flags.check(CommandInputs { saved: self.write.as_deref(), ..CommandInputs::default() })?;
        let is_folder = |path: &Path| path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator);
        if self.write.as_deref().is_some_and(|path| is_folder(path) == self.keep.is_empty()) {
            return Err(Failure::Usage("a ring of files needs both a folder and a bound: -w FOLDER/ --keep 1h".into()));
        }
        let is_for_extract =
            |path: &Path| path == Path::new("-") || path.extension().is_some_and(|end| end == "gz" || end == "zst");
        if self.write.as_deref().is_some_and(is_for_extract) {
            return Err(Failure::Usage(
                "here -w needs a plain file, such as dump.pcapng; `extract` can pack it".into(),
            ));
        }
        let name = self.interface.as_deref();
        let mut interface = Interface::open(name, self.capture_filter.as_deref()).map_err(failure)?;
        let mut asker = self.flags.asker()?;
        #[cfg(unix)]
        if let Some(invoker) = super::invoker::Invoker::of_sudo() {
            if let Some(asker) = &mut asker {
                asker.keep_rights()?;
            }
            invoker.assume().map_err(|error| Failure::Job(format!("cannot give up root: {error}")))?;
        }
        let name = name.unwrap_or_default();
        let command = format!("amqp-pcap live {name}");
        let ring = Some(ring::Keep::of(&self.keep)).filter(|_| !self.keep.is_empty());
        let greeting = format!("Listening on {name}.{}", ring.map(ring::Keep::sentence).unwrap_or_default());
        let mut run = Run::live(&self.flags, command, greeting)?;
        interface.warn = run.warnings.warn.clone();
        let link = interface.link;
        // The broker is asked only now, so that no connection falls between its answer and the capture.
        let mut source = run.with_snapshots(Box::new(interface), asker.take())?;
        if let Some(path) = &self.write {
            source = if self.keep.is_empty() {
                self.save(source, path, link, &run)?
            } else {
                self.record(source, path, &mut run)?
            };
        }
        run.run(source)
    }

    #[cfg(feature = "live")]
    fn record(&self, source: Box<dyn Source>, folder: &Path, run: &mut Run<'_>) -> Result<Box<dyn Source>, Failure> {
        let name = printable_path(folder);
        let plan = &mut run.setup.plan;
        let warn = run.warnings.warn.clone();
        let keep = ring::Keep::of(&self.keep);
        let recorder = ring::Recorder::new(source, folder, keep, plan.snapshots.clone(), plan.framing.limits, warn)
            .map_err(|error| Failure::Job(format!("cannot keep a ring in {name}: {error}")))?;
        plan.census = Some(recorder.census.clone());
        run.findings = Some(recorder.findings.clone());
        if self.flags.context.node.tls_keys || run.setup.has_keys {
            (run.warnings.warn)(key_notice(&format!("Each file in {name}"), "the broker's TLS connections"));
            run.warnings.flush();
        }
        Ok(Box::new(recorder))
    }

    #[cfg(feature = "live")]
    fn save(&self, source: Box<dyn Source>, path: &Path, link: u16, run: &Run<'_>) -> Result<Box<dyn Source>, Failure> {
        let name = printable_path(path).into_owned();
        let unwritable = |error| Failure::Job(format!("cannot write {name}: {error}"));
        let mut file = Savefile::create(path, link).map_err(unwritable)?;
        file.append(&Batch { snapshots: run.setup.plan.snapshots.clone(), ..Batch::default() }).map_err(unwritable)?;
        let warn = run.warnings.warn.clone();
        let node = &self.flags.context.node;
        if is_pcapng(path) && (node.tls_keys || run.setup.has_keys) {
            warn(key_notice(&name, "the broker's TLS connections"));
        } else if !is_pcapng(path) && node.rabbitmqctl.is_some() {
            warn(format!("{name} gets packets only; a name that ends in .pcapng would keep the snapshots too."));
        }
        run.warnings.flush();
        Ok(Box::new(Saving::new(source, file, name, warn)))
    }

    #[cfg(not(feature = "live"))]
    pub(super) fn run(self) -> Result<ExitCode, Failure> {
        Err(Failure::job("this build lacks the `live` feature; use: tcpdump -Uw - -i IFACE | amqp-pcap analyze -"))
    }
}
