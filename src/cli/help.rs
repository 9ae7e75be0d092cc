//! The two pages of help: `-h` fits one screen, and `--help` has a line for each flag.

use clap::{Arg, ArgAction, Command, ValueEnum};

use super::top::OTHER_OUTPUTS;
use crate::export::Format;
use crate::report::Show;

/// Only these flags are on the short page, with these words.
const COMMON: [(&str, &str); 12] = [
    ("show", "summary, findings, queues, lost, journeys, consumers or connections"),
    ("by", "Count by these record keys, such as user,queue"),
    ("json", "Write JSON lines"),
    ("html", "Write an offline report too"),
    ("exchange", "Only messages through this exchange"),
    ("queue", "Only this queue"),
    ("user", "Only this user"),
    ("fixed-string", "Only messages that hold this text"),
    ("management", "Ask the management API who was connected before the capture"),
    ("rabbitmqctl", "Ask the broker's node instead"),
    ("write", "Save the packets too"),
    ("listen", "Take clients at this port or address"),
];

fn choices<T: ValueEnum>(title: &str) -> String {
    let values = T::value_variants().iter().filter_map(ValueEnum::to_possible_value);
    let line = |value: clap::builder::PossibleValue| {
        format!("  {:<13} {}\n", value.get_name(), value.get_help().cloned().unwrap_or_default())
    };
    format!("{title}:\n{}", values.map(line).collect::<String>())
}

fn short(command: Command) -> Command {
    let brief = |arg: Arg| match COMMON.iter().find(|(name, _)| arg.get_long() == Some(name)) {
        Some(&(name, help)) => arg.help(help).help_heading(None).hide_possible_values(name == "show"),
        None if arg.is_required_set() || arg.is_positional() => arg,
        None => arg.hide(true),
    };
    command.mut_args(brief).after_help("--help lists all flags, views and formats.")
}

fn long(command: Command) -> Command {
    let is_for_sinks = |arg: &Arg| arg.get_long().is_some_and(|name| name.starts_with("sink-"));
    let sinks: Vec<String> = command
        .get_arguments()
        .filter(|arg| is_for_sinks(arg))
        .filter_map(|arg| Some(format!("--{}", arg.get_long()?)))
        .collect();
    let sinks = format!("For -o URL, the man page and exporting.md in the manual explain {}.", sinks.join(", "));
    let command = command.mut_args(|arg| match arg.get_long() {
        _ if is_for_sinks(&arg) => arg.hide(true),
        Some("show" | "format") => arg.hide_possible_values(true),
        _ => arg,
    });
    if command.get_name() == "top" {
        return command;
    }
    let examples = command.get_after_help().map(|examples| format!("{examples}\n"));
    let parts = [choices::<Show>("Views"), choices::<Format>("Formats")].into_iter().chain(examples).chain([sinks]);
    command.after_help(parts.collect::<Vec<_>>().join("\n"))
}

/// Lays the help out for the page that these arguments may ask for. The man pages have every flag in full.
pub(super) fn laid_out(command: Command, asks_for_short: bool) -> Command {
    command.mut_subcommands(|own| {
        let reads_only_files = ["analyze", "extract", "replay"].contains(&own.get_name());
        let own = if reads_only_files { own.mut_arg("rules_interval", |arg| arg.hide(true)) } else { own };
        if own.get_arguments().all(|arg| arg.get_long() != Some("show")) {
            return own;
        }
        let help = Arg::new("help").short('h').long("help").action(ArgAction::HelpShort).help("Print help");
        let help = help.help_heading(None);
        let unused: &[&str] = match own.get_name() {
            "top" => &OTHER_OUTPUTS,
            "analyze" => &["alert", "metrics"],
            _ => &[],
        };
        let own =
            own.mut_args(
                |arg| if arg.get_long().is_some_and(|name| unused.contains(&name)) { arg.hide(true) } else { arg },
            );
        let own = own.disable_help_flag(true).arg(help);
        if asks_for_short { short(own) } else { long(own) }
    })
}
