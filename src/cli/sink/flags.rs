//! The flags of the sinks, and all else that a sink is opened with.

use std::time::Duration;

use super::labels;
use super::labels::{LONGEST_HEADER, Template};
use crate::cli::address::variable;
use crate::cli::tls_files::TlsFiles;
use crate::export;
use crate::export::{Picked, pick};
use crate::model::{Limits, Warn};
use crate::protocol::client::LONGEST_NAME;

pub(crate) const ZIPKIN_QUEUE: &str = "zipkin";

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Sinks (-o URL; a template holds record keys, as in {user} or {publish.user|nobody})")]
pub(crate) struct SinkFlags {
    /// How long to wait for a sink that takes nothing: analyze then fails, live and proxy do so at their end
    /// [default: 30s; for a broker that blocks publishers, until it stops or a signal comes]
    #[arg(long, value_name = "TIME", value_parser = crate::model::duration)]
    pub(super) sink_timeout: Option<Duration>,
    /// Log in to the broker by --cert-file (SASL EXTERNAL)
    #[arg(long, requires = "cert_file")]
    pub(super) sink_external: bool,
    /// The queue for spans [default: $RABBIT_QUEUE, or zipkin]
    #[arg(long, value_name = "NAME")]
    pub(super) sink_queue: Option<String>,
    /// The exchange for records
    #[arg(long, value_name = "NAME", default_value = "amq.topic")]
    pub(super) sink_exchange: String,
    /// Declare that exchange, durable and of this type
    #[arg(long, value_name = "TYPE")]
    pub(super) sink_exchange_type: Option<String>,
    /// Each record's tag, which is its routing key and a header
    #[arg(long, value_name = "TEMPLATE", default_value = "amqp.{event}.{vhost}")]
    pub(super) sink_tag: Template,
    /// A routing key other than the tag
    #[arg(long, value_name = "TEMPLATE")]
    pub(super) sink_routing_key: Option<Template>,
    /// The header for the tag
    #[arg(long, value_name = "NAME", default_value = "tag")]
    pub(super) sink_tag_header: String,
    /// The header for the time
    #[arg(long, value_name = "NAME", default_value = "time")]
    pub(super) sink_time_header: String,
    /// One more header on each record that goes to a broker
    #[arg(long, value_name = "NAME=TEMPLATE", value_parser = labels::header)]
    pub(super) sink_header: Vec<(String, Template)>,
    /// The content_type of each message
    #[arg(long, value_name = "TYPE", default_value = "application/json")]
    pub(super) sink_content_type: String,
    /// The content_encoding of each message; it is a label, and packs nothing
    #[arg(long, value_name = "NAME")]
    pub(super) sink_content_encoding: Option<String>,
    /// Publish messages that the broker need not store
    #[arg(long)]
    pub(super) sink_transient: bool,
}

impl SinkFlags {
    /// Gives the queue that spans are published to.
    pub(crate) fn queue(&self) -> String {
        self.sink_queue.clone().or(variable("RABBIT_QUEUE")).unwrap_or(ZIPKIN_QUEUE.into())
    }
}

pub(crate) struct Options<'a> {
    pub(crate) flags: &'a SinkFlags,
    pub(crate) tls: &'a TlsFiles,
    pub(crate) output: &'a export::Options,
    pub(crate) limits: Limits,
    /// A live source cannot wait for a sink.
    pub(crate) is_live: bool,
    /// A signal has asked the run to end.
    pub(crate) is_signalled: std::sync::Arc<std::sync::atomic::AtomicBool>,
    pub(crate) warn: Warn,
}

impl SinkFlags {
    /// Gives the record keys that the templates name: those of the tag, the routing key, and each header.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        let headers = self.sink_header.iter().map(|(_, template)| template);
        [&self.sink_tag].into_iter().chain(&self.sink_routing_key).chain(headers).flat_map(Template::keys)
    }

    /// Gives the routing key and the headers for a record, which is a line of JSON.
    pub(super) fn label(&self, line: &[u8]) -> (String, Vec<(&str, String)>) {
        let record = String::from_utf8_lossy(line);
        let values = &mut pick(&record, ["time"].into_iter().chain(self.keys())).into_iter();
        let time = values.next().and_then(Picked::text);
        let mut name = |template: &Template| template.fill(values, Some("unknown"), LONGEST_NAME).unwrap_or_default();
        let tag = name(&self.sink_tag);
        let routing_key = self.sink_routing_key.as_ref().map_or_else(|| tag.clone(), name);
        let mut headers = vec![(&*self.sink_tag_header, tag)];
        if let Some(time) = time {
            headers.push((&self.sink_time_header, time.into()));
        }
        for (name, template) in &self.sink_header {
            if let Some(value) = template.fill(values, None, LONGEST_HEADER) {
                headers.push((name, value));
            }
        }
        (routing_key, headers)
    }
}
