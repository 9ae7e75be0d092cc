//! `amqp-pcap replay`: captured messages, published again.

mod flags;
mod pace;
mod run;
mod sender;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use self::flags::ReplayFlags;
use super::broker::Login;
use super::failure::Failure;
use super::rereading::{Rereading, RereadingFlags};
use crate::export::words::{route, size};
use crate::model::{Property, printable};
use crate::replay::{Choice, LostChoice, Picks, Send, Sends, Survey};
use crate::report::Show;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  What was lost, and where it would go:
    amqp-pcap replay dump.pcap --definitions defs.json --lost --to amqp://me@mq1
  What a mended key would send:
    amqp-pcap replay dump.pcap -k ordr.created --routing-key-to order.created
  Put rejected jobs back:
    amqp-pcap replay dump.pcap -q jobs --outcome rejected --to amqp://me@mq1 --yes
  The same traffic, on a test broker:
    amqp-pcap replay dump.pcap --speed 1 --to amqp://localhost --yes")]
pub(super) struct Replay {
    /// pcap or pcapng files, plain, gzip or zstd, in any order
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    own: ReplayFlags,
    #[command(flatten)]
    flags: RereadingFlags,
}

impl Replay {
    pub(super) fn run(self) -> Result<ExitCode, Failure> {
        let Replay { files, own, flags } = self;
        let mut flags = flags.into_flags()?;
        if own.lost {
            flags.output.show = Show::Lost;
        }
        if flags.filter.rules.is_some() {
            return Err(Failure::Usage("a replay sends messages as they were, so --rules cannot apply".into()));
        }
        let login = own.login(&flags.tls)?;
        let mut reading = Rereading::new(flags, &files, own.state.as_deref())?;
        reading.plan.framing.kept_body_bytes = reading.reports.limits.kept_body_bytes();
        let say = |lines: &[String]| {
            if !reading.flags.output.quiet {
                let _ = writeln!(io::stderr(), "{}", lines.join("\n"));
            }
        };

        let (picks, mut lines) = pick(&reading, &own)?;
        let mut sends = Sends::new(&reading.captures, &reading.plan, picks, own.options(login.as_ref()));
        let survey = if own.yes { Survey::of(&mut sends, |_| {}) } else { list(&mut sends) }.map_err(Failure::job)?;
        lines.extend(survey.obstacles());
        if survey.sends == 0 {
            lines.push("There is nothing to send.".into());
            say(&lines);
            return Ok(if own.yes && survey.unsendable() > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS });
        }
        lines.extend(survey.sentences(&destination(&survey, login.as_ref())?));
        let Some(login) = login.filter(|_| own.yes) else {
            lines.push("Nothing was sent. --to URL --yes sends them.".into());
            say(&lines);
            return Ok(ExitCode::SUCCESS);
        };
        say(&lines);
        run::send(&mut sends, &survey, &login, &own, &reading.plan.stop, say)
    }
}

/// Also gives the sentences about the capture, and about what is left out.
fn pick(reading: &Rereading, flags: &ReplayFlags) -> Result<(Picks, Vec<String>), Failure> {
    let limits = reading.reports.limits;
    let picks = Picks::new(limits).map_err(|error| Failure::Job(format!("cannot make a temporary file: {error}")))?;
    let (chosen, mut lines) = if flags.lost {
        let (choice, _, lines) = reading.observe(LostChoice::new(picks, &reading.reports, flags.likely))?;
        (choice.finish(), lines)
    } else {
        let (choice, _, lines) = reading.observe(Choice::new(picks, &reading.reports.filter, limits))?;
        (choice.finish(), lines)
    };
    let (picks, left_out) = chosen.map_err(Failure::job)?;
    lines.extend(left_out);
    Ok((picks, lines))
}

/// Names the broker and the vhost, and refuses to pour several vhosts into one.
fn destination(survey: &Survey, login: Option<&Login>) -> Result<String, Failure> {
    let vhosts: Vec<String> = survey.vhosts.iter().map(ToString::to_string).collect();
    if vhosts.len() > 1 {
        return Err(Failure::Usage(format!(
            "the messages are from the vhosts {}; pick one with --vhost",
            vhosts.join(", ")
        )));
    }
    let Some(Login { settings, .. }) = login else { return Ok("the broker".into()) };
    let hosts: Vec<String> = settings.hosts.iter().map(ToString::to_string).collect();
    let vhost = printable(settings.vhost.as_bytes());
    let origin = vhosts.first().filter(|own| **own != vhost).map(|own| format!(" (captured in {own})"));
    Ok(format!("the vhost {vhost}{} at {}", origin.unwrap_or_default(), hosts.join(" or ")))
}

/// Prints a line for each message that would be sent.
fn list(sends: &mut Sends<'_>) -> io::Result<Survey> {
    let mut out = BufWriter::new(io::stdout().lock());
    let mut written = Ok(());
    let survey = Survey::of(sends, |send| {
        if written.is_ok() {
            written = writeln!(out, "{}", line(send));
        }
    })?;
    match written.and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(io::Error::other(format!("cannot write standard output: {error}")))
        }
        _ => Ok(survey),
    }
}

fn line(send: &Send<'_>) -> String {
    let Send { record, message, .. } = send;
    let outgoing = send.outgoing();
    let old = route(message.exchange(), message.routing_key());
    let new = route(Some(outgoing.exchange), Some(outgoing.routing_key));
    let route = if old == new { new } else { format!("{old} => {new}") };
    let id = message.properties().text(Property::MessageId).map(|id| format!(" {}", printable(id)));
    let size = size(outgoing.body.len() as u64);
    format!("{} #{} {route} {size}{}", record.stamp.time.time_of_day(), record.id, id.unwrap_or_default())
}
