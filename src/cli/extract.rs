//! `amqp-pcap extract`: a smaller capture, to pass on.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::failure::Failure;
use super::new_file::NewFile;
use super::rereading::{Rereading, RereadingFlags};
use super::signals;
use super::sink::packed;
use crate::capture::Source;
use crate::export::words::{counted, size};
use crate::extract::{self, Account, Choice};
use crate::model::printable_path;
use crate::protocol::{Policy, Pseudonyms};

const BUFFER_BYTES: usize = 256 << 10;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  The connections that one order passed:
    amqp-pcap extract dump.pcap -F ord-1057 -w order.pcapng
  One user's, without passwords and bodies:
    amqp-pcap extract dump.pcap -u billing --scrub -w vendor.pcapng")]
pub(super) struct Extract {
    /// pcap or pcapng files, plain, gzip or zstd, in any order
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write pcapng to this file, which only its owner may read; .gz or .zst packs it, and - is standard output
    #[arg(short, long, value_name = "FILE")]
    write: PathBuf,
    /// Overwrite passwords, tokens, bodies and the values of headers. Names, addresses and ids stay
    #[arg(long)]
    scrub: bool,
    #[command(flatten)]
    flags: RereadingFlags,
}

fn create(path: &Path) -> io::Result<NewFile> {
    if path.as_os_str() == "-" {
        return NewFile::stdout();
    }
    NewFile::create_private(path)
}

impl Extract {
    pub(super) fn run(self) -> Result<ExitCode, Failure> {
        let Extract { files, write, scrub, flags } = self;
        let flags = flags.into_flags()?;
        let is_piped = write.as_os_str() == "-";
        if is_piped && io::stdout().is_terminal() {
            return Err(Failure::Usage("a capture is not for a terminal; give -w a file, or pipe it on".into()));
        }
        if flags.filter.rules.is_some() && !scrub {
            return Err(Failure::Usage("--rules needs --scrub, or the packets would keep all that it hides".into()));
        }
        let reading = Rereading::new(flags, &files, Some(&*write).filter(|_| !is_piped))?;
        let name = if is_piped { "standard output".into() } else { printable_path(&write) };
        let failed = |error| Failure::Job(format!("cannot write {name}: {error}"));
        let stop = &reading.plan.stop;
        signals::listen(stop, &Arc::default()).map_err(Failure::job)?;
        let mut out = create(&write).and_then(|file| packed(file, &write)).map_err(failed)?;

        let filter = &reading.reports.filter;
        let limits = reading.reports.limits;
        let (mut choice, health, mut lines) = reading.observe(Choice::new(!filter.picks_names(), limits))?;
        choice.has_translations = health.translated_connections > 0;
        choice.is_scrubbed = health.scrubbed_files > 0;
        if choice.is_overfull {
            return Err(Failure::job("too many connections are selected; narrow the filters, or raise --memory"));
        }
        if choice.is_empty() && !stop.load(Ordering::Relaxed) {
            return Err(Failure::Job(format!("nothing is selected, so nothing was written.\n{}", lines.join("\n"))));
        }

        let rules = reading.plan.selection.rules.as_ref().map(|book| book.current());
        // The scrubbers have yet to try the patterns.
        let early_remark = rules.as_ref().and_then(|rules| rules.remark());
        lines.retain(|line| Some(line) != early_remark.as_ref());
        let pseudonyms = scrub.then(|| Pseudonyms::new().ok_or(Failure::job("the system gives no random key")));
        let user_claims = &reading.flags.context.user_claims;
        let policy =
            pseudonyms.transpose()?.map(|pseudonyms| Policy { pseudonyms, rules: rules.as_deref(), user_claims });
        let open = || Ok(Box::new(reading.captures.open().map_err(io::Error::other)?) as Box<dyn Source>);
        let outcome =
            extract::write(choice, open, policy, limits, stop, BufWriter::with_capacity(BUFFER_BYTES, &mut out));
        let account = match outcome.and_then(|account| out.close().map(|()| account)) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(ExitCode::SUCCESS),
            outcome => outcome.map_err(failed)?,
        };
        lines.extend(rules.and_then(|rules| rules.remark()));
        lines.extend(sentences(&account, &name, scrub));
        if health.snapshots > 0 || !reading.flags.context.definitions.is_empty() {
            lines.push("The broker's bindings, policies and depths are not in it, so it shows fewer losses.".into());
        }
        if !reading.flags.output.quiet {
            let _ = writeln!(io::stderr(), "{}", lines.join("\n"));
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn sentences(account: &Account, name: &str, is_scrubbed: bool) -> Vec<String> {
    let mut lines = vec![format!(
        "Wrote {name}: {} of {}, whole, for {}.",
        counted(account.packets, "packet"),
        counted(account.connections, "connection"),
        counted(account.messages, "selected message")
    )];
    let mut say = |count: u64, noun: &str, rest: &str| {
        if count > 0 {
            lines.push(format!("{} {rest}", counted(count, noun)));
        }
    };
    say(account.uncommented, "message", "got no comment. Raise --memory.");
    say(account.stray_fragments, "IP fragment", "left out, as their packets are not whole.");
    if !is_scrubbed {
        let keys = if account.has_keys { "with the keys that the capture had" } else { "without their keys" };
        say(account.tls_connections, "TLS connection", &format!("written, {keys}."));
        lines.push("It holds passwords and bodies as they were captured; --scrub overwrites them.".into());
        return lines;
    }
    say(
        account.zeroed_connections,
        "connection",
        "zeroed whole: TLS, WebSocket, the stream protocol and MQTT without its login cannot be scrubbed.",
    );
    if account.zeroed_bytes > 0 {
        lines.push(format!("{} zeroed, as they were not whole or not understood.", size(account.zeroed_bytes)));
    }
    lines.push(
        "Passwords, tokens, bodies and the values of application headers are overwritten.\n\
         Still in it: addresses, times, sizes, all names (users, vhosts, exchanges, queues, routing keys, headers),\n\
         and the other properties, such as message_id and correlation_id. --rules can remove more."
            .into(),
    );
    lines
}
