//! The sending of a replay: its state, and the account at its end.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use indicatif::ProgressBar;
use twox_hash::XxHash3_64;

use super::flags::ReplayFlags;
use super::pace::Pace;
use super::sender::{Sender, Tally};
use crate::cli::address::variable;
use crate::cli::broker::Login;
use crate::cli::failure::Failure;
use crate::cli::signals;
use crate::cli::warnings::Warnings;
use crate::export::words::counted;
use crate::model::printable_path;
use crate::replay::{Progress, Sends, Survey};

/// The same messages for the same broker and vhost find the same file.
fn usual_state(survey: &Survey, Login { settings, .. }: &Login) -> io::Result<PathBuf> {
    let home = || std::env::home_dir().map(|home| home.join(".local/state"));
    let base = variable("XDG_STATE_HOME").map(PathBuf::from).or_else(home);
    let folder = base.ok_or_else(|| io::Error::other("there is no home folder"))?.join("amqp-pcap");
    std::fs::create_dir_all(&folder)?;
    let job = format!("{} {} {}", survey.hash, settings.hosts[0], settings.vhost);
    Ok(folder.join(format!("replay-{:016x}", XxHash3_64::oneshot(job.as_bytes()))))
}

pub(super) fn send(
    sends: &mut Sends<'_>,
    survey: &Survey,
    login: &Login,
    flags: &ReplayFlags,
    stop: &Arc<AtomicBool>,
    say: impl Fn(&[String]),
) -> Result<ExitCode, Failure> {
    let path = flags.state.clone().map_or_else(|| usual_state(survey, login), Ok);
    let path =
        path.map_err(|error| Failure::Job(format!("cannot keep the state: {error}; name a file with --state")))?;
    let name = printable_path(&path);
    let unusable = |error| Failure::Job(format!("cannot use {name} for the state: {error}"));
    let progress = Progress::open(&path, survey.hash, flags.restart).map_err(unusable)?;
    let (earlier, in_doubt) = (progress.confirmed_before, progress.in_doubt_before);
    if earlier + in_doubt > 0 {
        say(&[format!(
            "Going on from an earlier run: {earlier} were confirmed and are not sent again, unless you give --restart. \
             {in_doubt} were not answered, and may arrive twice."
        )]);
    }

    signals::listen(stop, &Arc::default()).map_err(Failure::job)?;
    let warnings = Warnings::start(ProgressBar::hidden());
    let pace = Pace { rate: flags.rate, speed: flags.speed, latest: None };
    let mut sender = Sender::new(login, &progress, pace, stop, warnings.warn.clone());
    let mut outcome = Ok(());
    let mut allowed = flags.count.unwrap_or(u64::MAX);
    let read = sends.each(|send| {
        outcome = match progress.is_confirmed(send.number) {
            Ok(true) => Ok(()),
            Ok(false) => {
                allowed -= 1;
                sender.send(send)
            }
            Err(error) => Err(format!("cannot read the state: {error}")),
        };
        if outcome.is_ok() && allowed > 0 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    let (tally, outcome) = sender.finish(outcome.and(read.map_err(|error| error.to_string())));
    warnings.flush();

    let is_done = earlier + tally.confirmed == survey.sends;
    let is_success = is_done && survey.unsendable() == 0;
    // A run that fails is likely to be repeated.
    let is_needed = !is_success && earlier + in_doubt + tally.confirmed + tally.in_doubt > 0;
    let mut lines = account(&tally, earlier, survey);
    lines.extend((is_needed && !is_done).then(|| format!("The same command sends the rest. The state is in {name}.")));
    let kept = progress.finish(is_needed).map_err(unusable);
    if is_success {
        lines.push("All have arrived. The same command would send them all again.".into());
        say(&lines);
        return kept.map(|()| ExitCode::SUCCESS);
    }
    let _ = writeln!(io::stderr(), "{}", lines.join("\n"));
    kept?;
    match outcome {
        Err(cause) => Err(Failure::Job(format!("the replay has stopped: {cause}"))),
        Ok(()) if stop.load(Ordering::Relaxed) => Err(Failure::job("the replay has stopped: it was interrupted")),
        Ok(()) => Ok(ExitCode::FAILURE),
    }
}

fn account(tally: &Tally, earlier: u64, survey: &Survey) -> Vec<String> {
    let Tally { confirmed, returned, refused, in_doubt, reasons } = tally;
    let total = survey.sends + survey.unsendable();
    let left = total.saturating_sub(earlier + confirmed + returned + refused + in_doubt);
    let mut line = format!("Of {}: {confirmed} confirmed", counted(total, "message"));
    let others = [(earlier, "confirmed before"), (*refused, "refused"), (*in_doubt, "sent and not answered")];
    for (count, words) in others.into_iter().filter(|&(count, _)| count > 0) {
        line += &format!(", {count} {words}");
    }
    line += &format!(", {returned} returned, {left} left.");
    [line].into_iter().chain(reasons.iter().map(|(reason, count)| format!("  {count} {reason}"))).collect()
}
