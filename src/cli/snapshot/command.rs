//! `amqp-pcap snapshot`: saves what the broker holds now.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::asker::{Asker, NodeFlags};
use super::helper;
use crate::cli::failure::Failure;
use crate::cli::new_file::NewFile;
use crate::cli::tls_files::TlsFiles;
use crate::export::words::counted;
use crate::model::{Limits, printable_path};
use crate::topology::Snapshot;

/// The node's answer may be as large as a run with this much memory would read.
const MEMORY: usize = 2 << 30;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  sudo amqp-pcap snapshot --rabbitmqctl --tls-keys -o broker.json     while tcpdump is running
  amqp-pcap snapshot --management http://mq1:15672 -o broker.json
  amqp-pcap analyze dump.pcap --snapshot broker.json")]
#[command(group = clap::ArgGroup::new("source").args(["rabbitmqctl", "management"]).required(true))]
pub(in crate::cli) struct SnapshotCommand {
    #[command(flatten)]
    node: NodeFlags,
    /// Ask the management API. Credentials are in the URL, or in RABBITMQ_USERNAME and RABBITMQ_PASSWORD
    #[arg(long, value_name = "URL")]
    management: Option<String>,
    /// Write it to this file, which only its owner may read; - is standard output
    #[arg(short, long, value_name = "FILE", required_unless_present = "serve")]
    output: Option<PathBuf>,
    /// Run the command for `live`, which has given up root, and take answers of up to this many bytes
    #[arg(long, hide = true, requires = "rabbitmqctl")]
    serve: Option<usize>,
    #[command(flatten)]
    tls: TlsFiles,
}

/// Says what the holder of a file with keys can read.
pub(in crate::cli) fn key_notice(file: &str, connections: &str) -> String {
    format!(
        "{file} holds the keys of {connections}. They open all that those carry, passwords too, in any capture of them. \
         Only the file's owner may read it."
    )
}

impl SnapshotCommand {
    pub(in crate::cli) fn run(self) -> Result<ExitCode, Failure> {
        if let Some(most_bytes) = self.serve
            && let Some(command) = self.node.command(most_bytes)?
        {
            return helper::serve(&command).map(|()| ExitCode::SUCCESS).map_err(Failure::job);
        }
        let path = self.output.unwrap_or_default();
        let is_stdout = path == Path::new("-");
        if is_stdout && self.node.tls_keys {
            return Err(Failure::Usage("keys are written only to a file; give -o FILE".into()));
        }
        let asker = Asker::new(&self.node, self.management.as_slice(), &self.tls, Limits::new(MEMORY))?;
        let document =
            asker.map(|mut asker| asker.ask()).transpose().map_err(Failure::Job)?.and_then(|mut all| all.pop());
        let document = document.unwrap_or_default();
        let snapshot = Snapshot::parse(&document)
            .map_err(|cause| Failure::Job(format!("the broker's answer is of no use: {cause}")))?;

        let name = if is_stdout { "standard output".into() } else { printable_path(&path) };
        let text = format!("{document}\n");
        let written = match is_stdout {
            true => std::io::stdout().write_all(text.as_bytes()),
            false => NewFile::create_private(&path)
                .and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.finish())),
        };
        written.map_err(|error| Failure::Job(format!("cannot write {name}: {error}")))?;

        let [connections, consumers, queues] = ["connection", "consumer", "queue"]
            .map(|noun| counted(document[format!("{noun}s")].as_array().map_or(0, Vec::len) as u64, noun));
        let mut lines = vec![format!("Wrote {connections}, {consumers} and {queues} to {name}.")];
        lines.extend(snapshot.remarks);
        if let Some(keys) = document["tls"].as_array().filter(|keys| !keys.is_empty()) {
            lines.push(key_notice(&name, &counted(keys.len() as u64, "TLS connection")));
        }
        let _ = writeln!(std::io::stderr(), "{}", lines.join("\n"));
        Ok(ExitCode::SUCCESS)
    }
}
