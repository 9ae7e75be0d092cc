//! `amqp-pcap live`: an interface.

use std::path::PathBuf;
use std::process::ExitCode;

use super::failure::Failure;
use super::flags::Flags;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  sudo amqp-pcap live eth0 -x orders                      who publishes to an exchange, right now
  sudo amqp-pcap live any -f 'port 5672' -w dump.pcap     trace, and keep the packets
  sudo amqp-pcap live eth0 --duration 30s --show summary  what is going on")]
pub(super) struct Live {
    /// The interface, or `any`; without one, they are listed
    pub(super) interface: Option<String>,
    /// Capture only what this tcpdump filter passes
    #[arg(short = 'f', long, value_name = "BPF")]
    capture_filter: Option<String>,
    /// Save the packets too. They hold passwords, so only the owner may read the file
    #[arg(short, long, value_name = "FILE")]
    write: Option<PathBuf>,
    #[command(flatten)]
    pub(super) flags: Flags,
}

impl Live {
    #[cfg(feature = "live")]
    pub(super) fn run(self) -> Result<ExitCode, Failure> {
        use super::checks::CommandInputs;
        use crate::capture::{Interface, LiveError};

        let failure = |error: LiveError| match error {
            LiveError::Filter(_) => Failure::Usage(error.to_string()),
            LiveError::Interface { .. } if self.interface.is_none() => Failure::Usage(error.to_string()),
            _ => Failure::job(error),
        };
        self.flags.check(CommandInputs { saved: self.write.as_deref(), ..CommandInputs::default() })?;
        let name = self.interface.as_deref();
        let mut interface = Interface::open(name, self.capture_filter.as_deref()).map_err(failure)?;
        drop_root().map_err(|error| Failure::Job(format!("cannot give up root: {error}")))?;
        // The broker's lists are fetched only now, so that no connection falls between them and the capture.
        let name = name.unwrap_or_default();
        let command = format!("amqp-pcap live {name}");
        let greeting = format!("Listening on {name}.");
        let run = super::run::Run::live(&self.flags, command, greeting)?;
        interface.warn = run.warnings.warn.clone();
        if let Some(path) = &self.write {
            interface.save_to(path).map_err(failure)?;
        }
        run.run(Box::new(interface))
    }

    #[cfg(not(feature = "live"))]
    pub(super) fn run(self) -> Result<ExitCode, Failure> {
        Err(Failure::job("this build lacks the `live` feature; use: tcpdump -Uw - -i IFACE | amqp-pcap analyze -"))
    }
}

/// Becomes the user who ran sudo.
#[cfg(feature = "live")]
fn drop_root() -> nix::Result<()> {
    use nix::unistd::{Gid, Uid, User, initgroups, setgid, setgroups, setuid};

    let number = |variable| std::env::var(variable).ok()?.parse().ok();
    let Some((user, group)) = number("SUDO_UID").zip(number("SUDO_GID")).filter(|_| Uid::effective().is_root()) else {
        return Ok(());
    };
    let user = Uid::from_raw(user);
    let group = Gid::from_raw(group);
    match User::from_uid(user)?.and_then(|known| std::ffi::CString::new(known.name).ok()) {
        Some(name) => initgroups(&name, group)?,
        None => setgroups(&[group])?,
    }
    setgid(group)?;
    setuid(user)
}
