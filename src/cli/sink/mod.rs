//! Where rendered records go: files, or a collector or broker on the network.

mod amqp;
mod files;
mod flags;
mod http;
mod labels;
mod network;
mod writer;

use std::path::{Path, PathBuf};

use self::files::FileSink;
pub(super) use self::files::packed;
pub(crate) use self::flags::{Options, SinkFlags, ZIPKIN_QUEUE};
use self::network::NetworkSink;
pub(crate) use self::writer::{Shortfall, Sink};
use super::broker::Settings;
use crate::export::{Format, Split};

/// What `-o` names. A URL may hold a password, so it is never shown.
#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    Stdout,
    Path(&'a Path),
    Http(&'a str),
    Amqp(&'a str),
}

impl<'a> Target<'a> {
    pub(crate) fn of(argument: Option<&'a PathBuf>) -> Target<'a> {
        let Some(path) = argument.filter(|path| path.as_os_str() != "-") else { return Target::Stdout };
        let text = path.to_str().unwrap_or_default();
        match text.split_once(':').map(|(scheme, _)| scheme.to_ascii_lowercase()).as_deref() {
            Some("http" | "https") => Target::Http(text),
            Some("amqp" | "amqps") => Target::Amqp(text),
            _ => Target::Path(path),
        }
    }

    pub(crate) fn split(self) -> Split {
        let has = |word| matches!(self, Target::Path(path) if path.to_string_lossy().contains(word));
        Split { by_event: has(files::EVENT), by_category: has(files::CATEGORY) }
    }

    pub(crate) fn implied_format(self) -> Option<Format> {
        let Target::Path(path) = self else { return None };
        let name = path.to_str()?.trim_end_matches(".gz").trim_end_matches(".zst");
        match name.rsplit_once('.')?.1 {
            "json" | "jsonl" => Some(Format::Jsonl),
            "csv" => Some(Format::Csv),
            _ => None,
        }
    }

    /// Says whether the target is reached by TLS. The error says what is wrong with the URL.
    pub(crate) fn uses_tls(self) -> Result<bool, String> {
        Ok(match self {
            Target::Stdout | Target::Path(_) => false,
            Target::Http(url) => http::address(url)?.urls.iter().any(|url| url.scheme == "https"),
            Target::Amqp(url) => Settings::resolve("-o", url)?.is_tls(),
        })
    }

    pub(crate) fn takes(self, format: Format) -> bool {
        matches!(self, Target::Stdout | Target::Path(_)) || format.is_spans() || format == Format::Jsonl
    }

    /// Opens the sink. The error is a whole sentence.
    pub(crate) fn open(self, options: Options<'_>) -> Result<Box<dyn Sink>, String> {
        let files = |path| FileSink::open(path, &options).map_err(|error| error.to_string());
        Ok(match self {
            Target::Stdout => Box::new(files(None)?),
            Target::Path(path) => Box::new(files(Some(path))?),
            Target::Http(url) => Box::new(NetworkSink::start(http::HttpClient::new(url, &options)?, &options)?),
            Target::Amqp(url) => Box::new(NetworkSink::start(amqp::AmqpClient::new(url, &options)?, &options)?),
        })
    }
}
