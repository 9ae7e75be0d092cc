//! The flags that all commands share.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ColorChoice};
use ipnet::IpNet;

use super::snapshot::NodeFlags;
use super::tls_files::TlsFiles;
use super::values;
use crate::export::Format;
use crate::filter::When;
use crate::model::{Nanos, Outcome};
use crate::protocol::DecodeOptions;
use crate::report::Show;
use crate::transport::tls::NameSource;

#[derive(Debug, Args)]
pub(super) struct Flags {
    #[command(flatten)]
    pub(super) output: OutputFlags,
    #[command(flatten)]
    pub(super) filter: FilterFlags,
    #[command(flatten)]
    pub(super) context: ContextFlags,
    #[command(flatten)]
    pub(super) running: RunningFlags,
    #[command(flatten)]
    pub(super) watch: WatchFlags,
    #[command(flatten)]
    pub(super) sink: crate::cli::sink::SinkFlags,
    #[command(flatten)]
    pub(super) tls: TlsFiles,
    /// The user gave the flags with these long names.
    #[arg(skip)]
    pub(super) typed: Vec<String>,
    /// Of those, these decide what a report holds. Each is there once for each of its values.
    #[arg(skip)]
    pub(super) shaping: Vec<(String, Option<String>)>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Output")]
pub(super) struct OutputFlags {
    /// How to write records [default: jsonl if -o ends in .json or .jsonl, csv if in .csv, else text]
    #[arg(long, value_enum)]
    pub(super) format: Option<Format>,
    /// The same as --format jsonl
    #[arg(long, conflicts_with = "format")]
    pub(super) json: bool,
    /// What to write: each message, or one of the views
    #[arg(long, value_enum, value_name = "VIEW", default_value_t, hide_default_value = true)]
    pub(super) show: Show,
    /// Count, and give bytes and latencies, by these record keys, such as user,queue or body.status
    #[arg(long, value_name = "KEYS", value_delimiter = ',', conflicts_with_all = ["show", "fields"])]
    pub(super) by: Vec<String>,
    /// Count by intervals of this length too, such as 10s, and draw a chart
    #[arg(long, value_name = "TIME", value_parser = values::interval, conflicts_with_all = ["show", "fields"])]
    pub(super) every: Option<Nanos>,
    /// Kinds of event to write
    #[arg(long, value_name = "KINDS", value_delimiter = ',',
        value_parser = ["message", "connection", "command", "transaction", "problem", "all"])]
    pub(super) events: Vec<String>,
    /// Write only these record keys, such as user,queue,publish.user
    #[arg(long, value_name = "KEYS", value_delimiter = ',')]
    pub(super) fields: Vec<String>,
    /// How much of each body to write: a size, 0 or `all` [default: 256; all in RabbitMQ's formats]
    #[arg(long, value_name = "N", value_parser = values::payload_bytes)]
    pub(super) payload_bytes: Option<usize>,
    /// Unpack gzip, deflate and zstd bodies for writing and searching
    #[arg(long)]
    pub(super) decode: bool,
    /// Give the field names and types of JSON bodies, in place of their values
    #[arg(long)]
    pub(super) schema: bool,
    /// With spans, also pass on those that applications send to this queue
    #[arg(long, value_name = "QUEUE", num_args = 0..=1, default_missing_value = crate::cli::sink::ZIPKIN_QUEUE)]
    pub(super) collect_spans: Option<String>,
    /// Write to a file, or send to an http(s):// collector or an amqp(s):// broker. In a file's name,
    /// {event} or {category} splits the output, and .gz or .zst packs it
    #[arg(short, long, value_name = "FILE|URL")]
    pub(super) output: Option<PathBuf>,
    /// Write an offline report too. It holds bodies only if --payload-bytes is given
    #[arg(long, value_name = "FILE")]
    pub(super) html: Option<PathBuf>,
    /// The zone of times in text, and of --since and --until: `local`, +02:00 or Europe/Berlin
    #[arg(long, value_name = "ZONE", default_value = "UTC", value_parser = values::time_zone, allow_hyphen_values = true)]
    pub(super) time_zone: jiff::tz::TimeZone,
    /// When to colour text
    #[arg(long, value_name = "WHEN", default_value_t)]
    pub(super) color: ColorChoice,
    /// No progress bar and no closing summary
    #[arg(long)]
    pub(super) quiet: bool,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Filters (names take globs; any value of one flag, and every flag)")]
pub(super) struct FilterFlags {
    /// Messages through this exchange; '' or amq.default is the default exchange
    #[arg(short = 'x', long, value_name = "NAME")]
    pub(super) exchange: Vec<String>,
    /// Messages delivered by this queue; with --show queues or lost, the queue itself
    #[arg(short, long, value_name = "NAME")]
    pub(super) queue: Vec<String>,
    /// Messages with this routing key
    #[arg(short = 'k', long, value_name = "KEY")]
    pub(super) routing_key: Vec<String>,
    /// What this user did
    #[arg(short, long, value_name = "NAME")]
    pub(super) user: Vec<String>,
    /// What happened in this vhost
    #[arg(long, value_name = "NAME")]
    pub(super) vhost: Vec<String>,
    /// What this address or network did
    #[arg(long, value_name = "IP|CIDR", value_delimiter = ',', value_parser = values::network)]
    pub(super) client: Vec<IpNet>,
    /// Messages that ended so, such as rejected,returned
    #[arg(long, value_delimiter = ',', value_parser = values::outcome)]
    pub(super) outcome: Vec<Outcome>,
    /// Messages with this header
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub(super) header: Vec<String>,
    /// Messages whose body or properties match this regular expression
    #[arg(short = 'e', long, value_name = "REGEX", allow_hyphen_values = true)]
    pub(super) regexp: Vec<String>,
    /// Messages whose body or properties hold this text
    #[arg(short = 'F', long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(super) fixed_string: Vec<String>,
    /// Let -e and -F ignore case
    #[arg(short, long)]
    pub(super) ignore_case: bool,
    /// A Firehose pattern, such as publish.# or deliver.orders
    #[arg(long)]
    pub(super) pattern: Vec<String>,
    /// From this time on: 16:40, 2026-12-25 16:40:13 or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = values::when)]
    pub(super) since: Option<When>,
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = values::when)]
    pub(super) until: Option<When>,
    /// Trace by these rules (TOML): what, how much of each body, and what to redact
    #[arg(long, value_name = "FILE")]
    pub(super) rules: Option<PathBuf>,
    /// How often live and proxy read the rules again
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = crate::model::duration)]
    pub(super) rules_interval: Duration,
    /// Also show the broker's trace, log and event messages
    #[arg(long)]
    pub(super) system: bool,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "What the wire lacks")]
pub(super) struct ContextFlags {
    #[command(flatten)]
    pub(super) node: NodeFlags,
    /// What `amqp-pcap snapshot` has saved; it can be repeated
    #[arg(long, value_name = "FILE")]
    pub(super) snapshot: Vec<PathBuf>,
    /// An NSS key log, to open TLS [default: $SSLKEYLOGFILE]
    #[arg(long, value_name = "FILE")]
    pub(super) keylog: Vec<PathBuf>,
    /// What in a client certificate names the user of an EXTERNAL login
    #[arg(long, value_enum, value_name = "PART", default_value_t)]
    pub(super) cert_user: NameSource,
    /// Which of its alternative names of that type, from 0
    #[arg(long, value_name = "N", default_value_t)]
    pub(super) cert_san_index: usize,
    /// The broker's /api/connections, to name clients that logged in before the capture
    #[arg(long, value_name = "FILE")]
    pub(super) connections: Vec<PathBuf>,
    /// The broker's /api/consumers, to name the queues of earlier consumers
    #[arg(long, value_name = "FILE")]
    pub(super) consumers: Vec<PathBuf>,
    /// The broker's /api/queues, for their depth
    #[arg(long, value_name = "FILE")]
    pub(super) queues: Vec<PathBuf>,
    /// The broker's /api/definitions, for routing
    #[arg(long, value_name = "FILE")]
    pub(super) definitions: Vec<PathBuf>,
    /// Fetch the broker's lists. The login is in the URL, or in RABBITMQ_USERNAME and RABBITMQ_PASSWORD
    #[arg(long, value_name = "URL")]
    pub(super) management: Vec<String>,
    /// The OAuth 2 claims that name a user, best first
    #[arg(long, value_name = "CLAIMS", value_delimiter = ',', default_values = DecodeOptions::USER_CLAIMS)]
    pub(super) user_claims: Vec<String>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Running")]
pub(super) struct Resources {
    /// Threads for the analysis [default: one a core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// The memory from which the limits of all tables and buffers follow
    #[arg(long, value_name = "SIZE", default_value = "512M", value_parser = values::memory)]
    pub(super) memory: usize,
}

impl Resources {
    pub(super) fn threads(&self) -> usize {
        self.threads.map_or_else(|| std::thread::available_parallelism().map_or(1, usize::from), usize::from)
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Running")]
pub(super) struct RunningFlags {
    #[command(flatten)]
    pub(super) resources: Resources,
    /// Stop after writing this many messages
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub(super) count: Option<u64>,
    /// Stop after running this long, such as 30s or 5m
    #[arg(long, value_name = "TIME", value_parser = crate::model::duration)]
    pub(super) duration: Option<Duration>,
    /// Exit with status 3 if anything was lost, malformed or unreadable
    #[arg(long)]
    pub(super) strict: bool,
    /// Exit with status 4 if there is a finding
    #[arg(long)]
    pub(super) fail_on_findings: bool,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Watching")]
pub(super) struct WatchFlags {
    /// Post each finding as it happens, as JSON with a `text` for chat webhooks
    #[arg(long, value_name = "URL", env = "AMQP_PCAP_ALERT", hide_env_values = true)]
    pub(super) alert: Option<String>,
    /// Serve /metrics for Prometheus: host:port, or a bare port on loopback
    #[arg(long, value_name = "ADDRESS", value_parser = values::listening_address)]
    pub(super) metrics: Option<SocketAddr>,
}
