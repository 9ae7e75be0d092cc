//! The command line.

mod address;
mod alerts;
mod analyze;
mod broker;
mod checks;
mod choices;
mod extract;
mod failure;
mod flags;
mod generate;
mod help;
mod http_answer;
mod http_proxy;
#[cfg(all(feature = "live", unix))]
mod invoker;
mod live;
mod management;
mod metrics;
mod new_file;
mod output;
mod plan;
mod proxy;
mod replay;
mod rereading;
mod ring;
mod run;
mod screen;
mod shaping;
mod signals;
mod sink;
mod snapshot;
mod tls_files;
mod top;
mod values;
mod warnings;
mod watch;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser};

use self::failure::Failure;
use crate::model::printable_path;

/// Traces RabbitMQ's messages on the wire: who published, who consumed, and what became of each
#[derive(Debug, Parser)]
#[command(name = "amqp-pcap", version, max_term_width = 100)]
#[command(after_help = "Start with:
  sudo tcpdump -i any -w dump.pcap port 5672
  amqp-pcap analyze dump.pcap --show summary")]
enum Command {
    /// Trace the messages in capture files
    Analyze(analyze::Analyze),
    /// Trace the messages on a network interface
    Live(live::Live),
    /// Watch queues, publishers, consumers and findings, on an interface or in a capture
    Top(top::Top),
    /// Relay clients to a broker and trace them; needs no root
    Proxy(proxy::Proxy),
    /// Copy the connections that carry some messages into a new capture, scrubbed if asked
    Extract(extract::Extract),
    /// Publish captured messages again, such as those that were lost
    Replay(replay::Replay),
    /// Save what the broker holds now: its connections, consumers, queues and bindings, and TLS keys if asked
    Snapshot(snapshot::SnapshotCommand),
    /// Write the man pages and shell completions
    Generate(generate::Generate),
}

fn parse() -> Result<Command, clap::Error> {
    // The shells of Windows leave wildcards to the program.
    #[cfg(windows)]
    let arguments = wild::args_os();
    #[cfg(not(windows))]
    let arguments = std::env::args_os();
    let asks_for_short = std::env::args_os().any(|word| word == "-h");
    let matches = help::laid_out(Command::command(), asks_for_short).try_get_matches_from(arguments)?;
    let mut command = Command::from_arg_matches(&matches)?;
    let flags = match &mut command {
        Command::Analyze(own) => &mut own.flags,
        Command::Live(own) => &mut own.flags,
        Command::Proxy(own) => &mut own.flags,
        Command::Top(own) => &mut own.live.flags,
        Command::Extract(_) | Command::Replay(_) | Command::Snapshot(_) | Command::Generate(_) => return Ok(command),
    };
    if let Some((_, own)) = matches.subcommand() {
        let is_typed = |id: &&str| own.value_source(id) == Some(ValueSource::CommandLine);
        flags.typed = own.ids().map(clap::Id::as_str).filter(is_typed).map(|id| id.replace('_', "-")).collect();
        flags.shaping = shaping::flags(own, &flags.typed);
    }
    Ok(command)
}

/// Runs the `amqp-pcap` command on the arguments of this process.
pub fn run_command_line() -> ExitCode {
    let command = parse().unwrap_or_else(|error| {
        let text = error.to_string();
        let masked = checks::without_passwords(&text);
        if let Some(file) = std::env::args_os()
            .nth(1)
            .filter(|word| error.kind() == ErrorKind::InvalidSubcommand && Path::new(word).is_file())
        {
            let _ = writeln!(
                std::io::stderr(),
                "amqp-pcap: to read that file, run: amqp-pcap analyze {}",
                printable_path(file.as_ref())
            );
            std::process::exit(error.exit_code());
        }
        if error.use_stderr() && masked != text {
            let _ = write!(std::io::stderr(), "{masked}");
            std::process::exit(error.exit_code());
        }
        error.exit()
    });
    let outcome = match command {
        Command::Analyze(command) => command.run(),
        Command::Live(command) => command.run(),
        Command::Proxy(command) => command.run(),
        Command::Top(command) => command.run(),
        Command::Extract(command) => command.run(),
        Command::Replay(command) => command.run(),
        Command::Snapshot(command) => command.run(),
        Command::Generate(command) => command.run(Command::command()),
    };
    outcome.unwrap_or_else(|failure| {
        let (status, message) = match failure {
            Failure::Job(message) => (1, message),
            Failure::Usage(message) => (2, message),
        };
        let _ = writeln!(std::io::stderr(), "amqp-pcap: {}", checks::without_passwords(&message));
        ExitCode::from(status)
    })
}
