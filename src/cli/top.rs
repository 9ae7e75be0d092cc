//! `amqp-pcap top`: an interface or capture files, on the whole terminal.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::analyze::Analyze;
use super::failure::Failure;
use super::live::Live;
use crate::report::Show;

/// These flags choose an output, and `top` is its own.
pub(super) const OTHER_OUTPUTS: [&str; 10] =
    ["show", "by", "every", "format", "json", "fields", "events", "output", "collect-spans", "color"];

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  sudo amqp-pcap top any --rabbitmqctl    the broker on this host, right now
  amqp-pcap top dump.pcap                 a capture as a whole")]
#[command(mut_arg("interface", |arg| arg.index(1).value_name("SOURCE").help("An interface, `any`, or a capture file")))]
#[command(mut_arg("payload_bytes", |arg| arg.help("How much of each body a journey can show [default: 0]")))]
pub(super) struct Top {
    #[command(flatten)]
    pub(super) live: Live,
    /// More capture files
    #[arg(index = 2, value_name = "FILE", help_heading = None)]
    more: Vec<PathBuf>,
}

impl Top {
    pub(super) fn run(self) -> Result<ExitCode, Failure> {
        let Top { mut live, more } = self;
        let typed = &live.flags.typed;
        if let Some(flag) = typed.iter().find(|flag| OTHER_OUTPUTS.contains(&flag.as_str())) {
            return Err(Failure::Usage(format!("top has no --{flag}; analyze and live have")));
        }
        if !std::io::stdout().is_terminal() {
            return Err(Failure::Usage(
                "top needs a terminal (over ssh, add -t); --show queues writes its first table".into(),
            ));
        }
        live.flags.output.show = Show::Board;
        live.flags.output.payload_bytes.get_or_insert(0);
        // The name of an interface has no slash, and a dot only before the number of a VLAN.
        let is_file =
            |name: &&String| *name == "-" || Path::new(name).is_file() || name.contains('/') || name.contains(".pcap");
        match live.interface.as_ref().filter(is_file) {
            None if more.is_empty() => live.run(),
            None => Err(Failure::Usage("top takes one interface, or capture files".into())),
            Some(_) if typed.iter().any(|flag| ["capture-filter", "write", "keep"].contains(&flag.as_str())) => {
                Err(Failure::Usage("-f, -w and --keep need an interface".into()))
            }
            Some(first) => Analyze { files: [vec![first.into()], more].concat(), flags: live.flags }.run(),
        }
    }
}
