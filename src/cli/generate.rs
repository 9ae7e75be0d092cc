//! `amqp-pcap generate`: man pages and completions, from the same source as `--help`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap_complete::Shell;

use super::failure::Failure;

#[derive(Debug, clap::Args)]
pub(super) struct Generate {
    /// Where they go; it is made if it is missing
    folder: PathBuf,
}

impl Generate {
    pub(super) fn run(self, command: clap::Command) -> Result<ExitCode, Failure> {
        let write = || {
            std::fs::create_dir_all(&self.folder)?;
            for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
                clap_complete::generate_to(shell, &mut command.clone(), "amqp-pcap", &self.folder)?;
            }
            // clap_complete spells the hyphen of the name in two ways, so that no subcommand's flags would complete.
            let bash = self.folder.join("amqp-pcap.bash");
            std::fs::write(&bash, std::fs::read_to_string(&bash)?.replace("amqp__subcmd__pcap", "amqp__pcap"))?;
            clap_mangen::generate_to(command.clone(), &self.folder)
        };
        write().map_err(|error| Failure::Job(format!("cannot write to {}: {error}", self.folder.display())))?;
        Ok(ExitCode::SUCCESS)
    }
}
