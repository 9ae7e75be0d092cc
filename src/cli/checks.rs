//! Mistakes on the command line that would otherwise pass in silence, or do harm.

use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::Value;

use super::Failure;
use super::flags::Flags;
use crate::base::printable;
use crate::output::Format;
use crate::report::Show;
use crate::sink::Target;

fn matches(pattern: &str, text: &str) -> bool {
    Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(text))
}

/// A message may repeat an argument, and that may be a URL in the wrong place.
pub(super) fn without_passwords(message: &str) -> String {
    Regex::new(r":\S*@").map(|login| login.replace_all(message, ":***@").into()).unwrap_or_default()
}

fn is_same_file(first: &Path, second: &Path) -> bool {
    let resolved = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    !first.starts_with("/dev") && resolved(first) == resolved(second)
}

/// As far as the schema names them: below `headers`, any key can be.
fn is_message_key(schema: &Value, path: &str) -> bool {
    let (key, rest) = path.split_once('.').unwrap_or((path, ""));
    let Some(own) = schema["properties"].get(key) else { return false };
    let own = own["$ref"].as_str().and_then(|name| schema.pointer(&name[1..])).unwrap_or(own);
    rest.is_empty()
        || own["properties"].as_object().is_none_or(|keys| keys.contains_key(rest.split('.').next().unwrap_or(rest)))
}

impl Flags {
    /// `captures` are the files that will be read, and `saved` is where `-w` writes.
    pub(super) fn check(&self, captures: &[PathBuf], saved: Option<&Path>) -> Result<(), Failure> {
        let mistake = self
            .conflict()
            .map(String::from)
            .or_else(|| self.overwriting(captures, saved))
            .or_else(|| self.unknown_key());
        mistake.map_or(Ok(()), |message| Err(Failure::Usage(message)))
    }

    fn conflict(&self) -> Option<&'static str> {
        let Flags { output, filter, .. } = self;
        let (format, split) = (output.format(), output.target().split());
        let has_keys = matches!(format, Format::Text | Format::Jsonl | Format::Csv);
        let path = if let Target::Path(path) = output.target() { path.to_string_lossy() } else { "".into() };
        let conflicts = [
            (
                matches(r"://|:.*@|^[^/]*:\d+(/|$)", &path) && !path.starts_with("./"),
                "-o looks like an address: begin it with http://, https://, amqp:// or amqps://, or a file's name with ./",
            ),
            (
                matches(r"\{\w+\}", &path.replace("{event}", "").replace("{category}", "")),
                "a file's name can hold {event} and {category}, and no other key",
            ),
            (
                output.is_view() && !matches!(format, Format::Text | Format::Jsonl),
                "--show and --by work with --format text or jsonl",
            ),
            (
                !output.fields.is_empty() && (output.show != Show::Messages || !has_keys),
                "--fields works on records, with --format text, jsonl or csv",
            ),
            (output.schema && !has_keys, "--schema works with --format text, jsonl or csv"),
            (
                output.collect_spans.is_some() && !format.is_spans(),
                "--collect-spans works with --format zipkin or otlp",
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
        let listed = [captures, &context.keylog, &context.connections, &context.consumers, &context.definitions]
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

    /// It would show as unknown, which says that the capture lacks the value.
    fn unknown_key(&self) -> Option<String> {
        let keys = self.output.fields.iter().chain(&self.output.by).map(|key| key.trim());
        let mut keys = keys.filter(|_| self.output.events.iter().all(|events| events == "message")).peekable();
        keys.peek()?;
        let schema: Value = serde_json::from_str(include_str!("../../docs/record.schema.json")).ok()?;
        let key = printable(keys.find(|key| !is_message_key(&schema, key))?.as_bytes());
        Some(format!("messages have no key `{key}`; --json shows their keys, and those of other events need --events"))
    }
}
