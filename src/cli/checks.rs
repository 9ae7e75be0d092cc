//! Mistakes on the command line that would otherwise pass in silence, or do harm.

use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::Value;

use super::failure::Failure;
use super::flags::Flags;
use super::sink::{Target, ZIPKIN_QUEUE};
use crate::export::Format;
use crate::model::printable;
use crate::report::Show;
use crate::transport::tls::NameSource;

/// What a command reads, beside what the shared flags name.
#[derive(Default)]
pub(super) struct CommandInputs<'a> {
    pub(super) captures: &'a [PathBuf],
    /// `-w` writes the packets to this file.
    pub(super) saved: Option<&'a Path>,
    pub(super) uses_tls: bool,
}

fn matches(pattern: &str, text: &str) -> bool {
    Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(text))
}

/// Masks passwords, as a message may repeat an argument, and that may be a URL in the wrong place.
pub(super) fn without_passwords(message: &str) -> String {
    let mask = |word: &str| {
        let is_capture = || !word.contains("://") && matches(r"@[^/]*\.pcap(ng)?\d*(\.gz|\.zst)?\W*$", word);
        match (word.find(':'), word.rfind('@')) {
            (Some(colon), Some(at)) if colon < at && !is_capture() => format!("{}:***{}", &word[..colon], &word[at..]),
            _ => word.into(),
        }
    };
    let mut message = message.to_owned();
    // A password may hold spaces, and then only the argument tells where it ends.
    for argument in std::env::args_os().filter_map(|argument| argument.into_string().ok()) {
        if argument.contains("://") && argument.contains(char::is_whitespace) {
            message = message.replace(&argument, &mask(&argument));
        }
    }
    message.split_inclusive(char::is_whitespace).map(mask).collect()
}

fn is_same_file(first: &Path, second: &Path) -> bool {
    let resolved = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    let second = if second == Path::new("-") { Path::new("/dev/stdin") } else { second };
    match (first.metadata(), second.metadata()) {
        #[cfg(unix)]
        (Ok(first), Ok(second)) => {
            use std::os::unix::fs::MetadataExt;

            first.is_file() && (first.dev(), first.ino()) == (second.dev(), second.ino())
        }
        #[cfg(not(unix))]
        (Ok(own), Ok(_)) if !own.is_file() => false,
        _ => resolved(first) == resolved(second),
    }
}

/// Says whether messages have this key, as far as the schema names keys. Below `headers`, any key can occur.
fn is_message_key(schema: &Value, path: &str) -> bool {
    let (key, rest) = path.split_once('.').unwrap_or((path, ""));
    let Some(own) = schema["properties"].get(key) else { return false };
    let own = own["$ref"].as_str().and_then(|name| schema.pointer(&name[1..])).unwrap_or(own);
    rest.is_empty()
        || own["properties"].as_object().is_none_or(|keys| keys.contains_key(rest.split('.').next().unwrap_or(rest)))
}

impl Flags {
    pub(super) fn check(&self, CommandInputs { captures, saved, uses_tls }: CommandInputs<'_>) -> Result<(), Failure> {
        let conflict = self.conflict().map(String::from).or_else(|| self.overwriting(captures, saved));
        if let Some(message) = conflict.or_else(|| self.unknown_key()) {
            return Err(Failure::Usage(message));
        }
        let sink_uses_tls = self.output.target().uses_tls().map_err(Failure::Usage)?;
        if let Some(message) = self.unused_flag(uses_tls || sink_uses_tls) {
            return Err(Failure::Usage(message));
        }
        Ok(())
    }

    /// Gives a message about the first flag that nothing in this run would read.
    fn unused_flag(&self, uses_tls: bool) -> Option<String> {
        let target = self.output.target();
        let is_spans = self.output.format().is_spans();
        let is_amqp = matches!(target, Target::Amqp(_));
        let uses_tls =
            uses_tls || self.context.management.iter().chain(&self.watch.alert).any(|url| matches("(?i)^https:", url));
        let has_names = !matches!(self.context.cert_user, NameSource::Cn | NameSource::Dn);
        self.typed.iter().find_map(|flag| {
            let (is_read, need) = match &**flag {
                "ca-file" | "cert-file" | "key-file" => (uses_tls, "a URL that begins with amqps:// or https://"),
                "cert-san-index" => (has_names, "--cert-user dns, email or uri"),
                "sink-timeout" => (is_amqp || matches!(target, Target::Http(_)), "-o URL"),
                "sink-queue" => (is_amqp && is_spans, "-o amqp://... with --format zipkin or otlp"),
                "sink-external" | "sink-transient" | "sink-content-type" | "sink-content-encoding" => {
                    (is_amqp, "-o amqp://...")
                }
                other if other.starts_with("sink-") => (is_amqp && !is_spans, "-o amqp://... with --json"),
                _ => return None,
            };
            (!is_read).then(|| format!("--{flag} has no effect without {need}"))
        })
    }

    fn conflict(&self) -> Option<&'static str> {
        let Flags { output, filter, .. } = self;
        let format = output.format();
        let split = output.target().split();
        let has_keys = matches!(format, Format::Text | Format::Jsonl | Format::Csv);
        let path = if let Target::Path(path) = output.target() { path.to_string_lossy() } else { "".into() };
        let conflicts = [
            (
                filter.since.zip(filter.until).is_some_and(|(since, until)| since.is_after(until)),
                "--since is later than --until; across midnight, give dates too",
            ),
            (
                format == Format::Otlp
                    && matches!(output.target(), Target::Amqp(_))
                    && self.sink.queue() == ZIPKIN_QUEUE,
                "Zipkin cannot read OTLP from its queue; name another with --sink-queue, or use --format zipkin",
            ),
            (
                matches(r"://|:.*@|^[^/]*:\d+(/|$)", &path) && !path.starts_with("./"),
                "-o looks like an address: begin it with http://, https://, amqp:// or amqps://, or a file's name with ./",
            ),
            (
                matches(r"\{\w+\}", &path.replace("{event}", "").replace("{category}", "")),
                "a file's name can hold {event} and {category}, and no other key",
            ),
            (
                matches(r"(?i)\.pcap(ng)?(\.gz|\.zst)?$", &path),
                "-o writes records, not packets; `extract -w FILE` and `live -w FILE` write a capture",
            ),
            (output.is_view() && !has_keys, "--show, --by and --every work with --format text, jsonl or csv"),
            (
                !output.fields.is_empty() && (output.show != Show::Messages || !has_keys),
                "--fields works on records, with --format text, jsonl or csv",
            ),
            (output.schema && !has_keys, "--schema works with --format text, jsonl or csv"),
            (
                output.collect_spans.is_some() && !format.is_spans(),
                "--collect-spans works with --format zipkin or otlp",
            ),
            (
                matches!(output.target(), Target::Amqp(_))
                    && !output.fields.is_empty()
                    && self.sink.keys().any(|key| output.fields.iter().all(|field| field.trim() != key)),
                "--fields must hold the keys of --sink-tag (event and vhost unless set) and of the other templates",
            ),
            (!output.target().takes(format), "-o URL needs --format zipkin, otlp or jsonl"),
            (
                (split.by_event || split.by_category) && (output.is_view() || format == Format::Wireshark),
                "{event} and {category} do not work with --show, --by or --format wireshark",
            ),
            (
                filter.rules.is_some() && format == Format::Wireshark,
                "--format wireshark writes whole frames, which --rules cannot cut or redact",
            ),
        ];
        conflicts.into_iter().find(|(holds, _)| *holds).map(|(_, message)| message)
    }

    fn overwriting(&self, captures: &[PathBuf], saved: Option<&Path>) -> Option<String> {
        let Flags { output, filter, context, tls, .. } = self;
        let listed = [
            captures,
            &context.snapshot,
            &context.keylog,
            &context.connections,
            &context.consumers,
            &context.queues,
            &context.definitions,
        ]
        .into_iter()
        .flatten();
        let single = [&filter.rules, &tls.ca_file, &tls.cert_file, &tls.key_file].into_iter().flatten();
        let mut taken: Vec<&Path> = listed.chain(single).map(PathBuf::as_path).collect();
        let records = if let Target::Path(path) = output.target() { Some(path) } else { None };
        for target in [records, output.html.as_deref(), saved].into_iter().flatten() {
            if taken.iter().any(|other| is_same_file(target, other)) {
                return Some(format!(
                    "writing {} would overwrite a file that this run reads or writes",
                    target.display()
                ));
            }
            taken.push(target);
        }
        None
    }

    /// Gives a message about a key that messages do not have. Its value would show as unknown, as if the capture lacked
    /// it.
    fn unknown_key(&self) -> Option<String> {
        let templates = self.sink.keys().filter(|_| matches!(self.output.target(), Target::Amqp(_)));
        let keys = self.output.fields.iter().chain(&self.output.by).map(|key| key.trim()).chain(templates);
        let mut keys = keys.filter(|_| self.output.events.iter().all(|events| events == "message")).peekable();
        keys.peek()?;
        let schema: Value = serde_json::from_str(include_str!("../../docs/record.schema.json")).ok()?;
        let key = printable(keys.find(|key| !is_message_key(&schema, key))?.as_bytes());
        Some(format!("messages have no key `{key}`; --json shows their keys, and those of other events need --events"))
    }
}
