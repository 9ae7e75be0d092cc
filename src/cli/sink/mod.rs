//! Where rendered records go: files, or a collector or broker that a courier takes them to.

mod address;
mod amqp;
mod courier;
mod files;
mod http;
mod labels;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use self::courier::Courier;
use self::files::Files;
use self::labels::Template;
use super::server::TlsFiles;
use crate::export;
use crate::export::{Format, Part, Split};
use crate::model::{Limits, Warn};

pub(crate) const ZIPKIN_QUEUE: &str = "zipkin";

pub(crate) trait Sink: Send {
    fn write(&mut self, part: &Part) -> io::Result<()>;

    /// Says how many records or spans did not arrive, and why.
    fn finish(self: Box<Self>) -> io::Result<Option<Shortfall>>;
}

pub(crate) struct Shortfall {
    pub(crate) count: u64,
    pub(crate) sentence: String,
}

/// What `-o` names. A URL may hold a password, so it is never shown.
#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    Stdout,
    Path(&'a Path),
    Http(&'a str),
    Amqp(&'a str),
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Sinks (-o URL; a template holds record keys, as in {user} or {publish.user|nobody})")]
pub(crate) struct SinkFlags {
    /// How long to wait for a sink that takes nothing: analyze then fails, live and proxy do so at their end
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = crate::model::duration)]
    sink_timeout: Duration,
    /// Log in to the broker by --cert-file (SASL EXTERNAL)
    #[arg(long, requires = "cert_file")]
    sink_external: bool,
    /// The queue for spans [default: $RABBIT_QUEUE, or zipkin]
    #[arg(long, value_name = "NAME")]
    sink_queue: Option<String>,
    /// The exchange for records
    #[arg(long, value_name = "NAME", default_value = "amq.topic")]
    sink_exchange: String,
    /// Declare that exchange, durable and of this type
    #[arg(long, value_name = "TYPE")]
    sink_exchange_type: Option<String>,
    /// Each record's tag, which is its routing key and a header
    #[arg(long, value_name = "TEMPLATE", default_value = "amqp.{event}.{vhost}")]
    sink_tag: Template,
    /// A routing key other than the tag
    #[arg(long, value_name = "TEMPLATE")]
    sink_routing_key: Option<Template>,
    /// The header for the tag
    #[arg(long, value_name = "NAME", default_value = "tag")]
    sink_tag_header: String,
    /// The header for the time
    #[arg(long, value_name = "NAME", default_value = "time")]
    sink_time_header: String,
    /// One more header on each record that goes to a broker
    #[arg(long, value_name = "NAME=TEMPLATE", value_parser = labels::header)]
    sink_header: Vec<(String, Template)>,
    /// The content_type of each message
    #[arg(long, value_name = "TYPE", default_value = "application/json")]
    sink_content_type: String,
    /// The content_encoding of each message; it is a label, and packs nothing
    #[arg(long, value_name = "NAME")]
    sink_content_encoding: Option<String>,
    /// Publish messages that the broker need not store
    #[arg(long)]
    sink_transient: bool,
}

impl SinkFlags {
    /// For spans.
    pub(crate) fn queue(&self) -> String {
        self.sink_queue.clone().or(address::variable("RABBIT_QUEUE")).unwrap_or(ZIPKIN_QUEUE.into())
    }
}

pub(crate) struct Options<'a> {
    pub(crate) flags: &'a SinkFlags,
    pub(crate) tls: &'a TlsFiles,
    pub(crate) output: &'a export::Options,
    pub(crate) limits: Limits,
    /// A live source cannot wait for a sink.
    pub(crate) is_live: bool,
    pub(crate) warn: Warn,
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

    /// The error says what is wrong with the URL.
    pub(crate) fn uses_tls(self) -> Result<bool, String> {
        Ok(match self {
            Target::Stdout | Target::Path(_) => false,
            Target::Http(url) => http::address(url)?.urls.iter().any(|url| url.scheme() == "https"),
            Target::Amqp(url) => amqp::Settings::resolve(url)?.is_tls(),
        })
    }

    pub(crate) fn takes(self, format: Format) -> bool {
        matches!(self, Target::Stdout | Target::Path(_)) || format.is_spans() || format == Format::Jsonl
    }

    /// The error is a whole sentence.
    pub(crate) fn open(self, options: Options<'_>) -> Result<Box<dyn Sink>, String> {
        let files = |path| Files::open(path, &options).map_err(|error| error.to_string());
        Ok(match self {
            Target::Stdout => Box::new(files(None)?),
            Target::Path(path) => Box::new(files(Some(path))?),
            Target::Http(url) => Box::new(Courier::start(http::Poster::new(url, &options)?, &options)?),
            Target::Amqp(url) => Box::new(Courier::start(amqp::Publisher::new(url, &options)?, &options)?),
        })
    }
}
