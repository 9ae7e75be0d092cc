//! The flags that decide what a report holds, as the user has typed them.

use clap::ArgMatches;

use super::checks::without_passwords;

const SWITCHES: [&str; 3] = ["ignore-case", "system", "decode"];
const WITH_VALUES: [&str; 28] = [
    "exchange",
    "queue",
    "routing-key",
    "user",
    "vhost",
    "client",
    "outcome",
    "header",
    "regexp",
    "fixed-string",
    "pattern",
    "since",
    "until",
    "rules",
    "count",
    "events",
    "time-zone",
    "keylog",
    "cert-user",
    "cert-san-index",
    "user-claims",
    "snapshot",
    "connections",
    "consumers",
    "queues",
    "definitions",
    "management",
    "memory",
];

/// Gives each such flag among those `typed`, once for each of its values.
pub(super) fn flags(matches: &ArgMatches, typed: &[String]) -> Vec<(String, Option<String>)> {
    let mut flags = Vec::new();
    for name in typed {
        if SWITCHES.contains(&name.as_str()) {
            flags.push((name.clone(), None));
        } else if WITH_VALUES.contains(&name.as_str()) {
            for value in matches.get_raw(&name.replace('-', "_")).into_iter().flatten() {
                let value = value.to_string_lossy();
                // A URL can hold a password in more ways than can be masked.
                let value = if name == "management" { "URL".into() } else { without_passwords(&value) };
                flags.push((name.clone(), Some(value)));
            }
        }
    }
    flags
}

#[cfg(test)]
mod tests {
    use clap::Args;

    use super::*;
    use crate::cli::flags::{ContextFlags, FilterFlags};

    #[test]
    fn every_filter_and_list_that_works_on_files_is_repeated() {
        let only_live = ["rules-interval", "rabbitmqctl", "tls-keys"];
        let command = ContextFlags::augment_args(FilterFlags::augment_args(clap::Command::new("analyze")));
        for name in command.get_arguments().filter_map(clap::Arg::get_long) {
            assert!(SWITCHES.contains(&name) || WITH_VALUES.contains(&name) || only_live.contains(&name), "{name}");
        }
    }
}
