//! Which format is written, and how.

use std::borrow::Borrow;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Format {
    #[default]
    Text,
    Jsonl,
    Csv,
    Wireshark,
    TracingText,
    TracingJson,
    Firehose,
    Zipkin,
    Otlp,
}

impl Format {
    pub(crate) fn is_spans(self) -> bool {
        matches!(self, Format::Zipkin | Format::Otlp)
    }

    /// Joins rendered lines into one JSON document.
    pub(crate) fn list(self, lines: &[impl Borrow<[u8]>]) -> Vec<u8> {
        let [open, close]: [&[u8]; 2] =
            if self == Format::Otlp { [b"{\"resourceSpans\":[", b"]}"] } else { [b"[", b"]"] };
        [open, &lines.join(&b','), close].concat()
    }
}

/// Says by what the records are sorted into several outputs.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Split {
    pub(crate) by_event: bool,
    pub(crate) by_category: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) format: Format,
    pub(crate) payload_bytes: usize,
    /// If any keys are given, they are written in place of whole records.
    pub(crate) fields: Vec<String>,
    pub(crate) files: Arc<[String]>,
    pub(crate) split: Split,
    pub(crate) color: bool,
    /// The terminal has this many columns, if the output goes to one.
    pub(crate) width: Option<usize>,
}
