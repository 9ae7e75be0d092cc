//! From flags to the options of each stage.

use std::io::IsTerminal;

use clap::ColorChoice;

use super::failure::Failure;
use super::flags::{ContextFlags, FilterFlags, Flags, OutputFlags};
use super::sink::Target;
use super::snapshot::Asker;
use super::tls_files::TlsFiles;
use crate::export::Format;
use crate::filter::rules::RuleBook;
use crate::filter::{Filter, Inspection, Visibility};
use crate::model::{Category, Globs, Limits, Name, Progress, local_time};
use crate::pipeline::{Pace, Plan};
use crate::report::{Listing, Show};
use crate::topology::snapshot::packed;
use crate::topology::{Lists, Snapshot, Topic};
use crate::transport::tls::{KeyLog, Naming};
use crate::{export, filter, report};

impl ContextFlags {
    fn keys(&self, limits: Limits, pace: Pace, remarks: &mut Vec<String>) -> Result<KeyLog, Failure> {
        let mut log = KeyLog::new(limits);
        let follow = pace == Pace::Live;
        for path in &self.keylog {
            remarks.extend(log.read(path, follow).map_err(Failure::Job)?);
        }
        // The variable may be set for other programs, so a file that is of no use stops nothing.
        if let Some(path) = std::env::var_os("SSLKEYLOGFILE").filter(|path| !path.is_empty() && self.keylog.is_empty())
        {
            remarks.extend(
                log.read(path.as_ref(), follow).unwrap_or_else(|error| Some(format!("SSLKEYLOGFILE: {error}."))),
            );
        }
        Ok(log)
    }

    /// A live source asks the broker by itself.
    pub(super) fn lists(&self, tls: &TlsFiles, limits: Limits, pace: Pace) -> Result<Lists, Failure> {
        let mut lists = Lists::default();
        for (topic, paths) in [
            (Topic::Connections, &self.connections),
            (Topic::Consumers, &self.consumers),
            (Topic::Queues, &self.queues),
            (Topic::Definitions, &self.definitions),
        ] {
            for path in paths {
                lists.read(topic, path).map_err(Failure::job)?;
            }
        }
        for path in &self.snapshot {
            lists.read_snapshot(path, limits.snapshot_bytes()).map_err(Failure::job)?;
        }
        if pace == Pace::Live {
            return Ok(lists);
        }
        if let Some(mut asker) = Asker::new(&self.node, &[], tls, limits)? {
            for document in asker.ask().map_err(Failure::Job)? {
                let added = lists.add_snapshot(packed(&document), limits.snapshot_bytes());
                added.map_err(|cause| Failure::Job(format!("cannot use --rabbitmqctl: {cause}")))?;
            }
        }
        for url in &self.management {
            lists.fetch(url, tls).map_err(Failure::job)?;
        }
        Ok(lists)
    }
}

impl OutputFlags {
    pub(super) fn format(&self) -> Format {
        self.format
            .or(self.json.then_some(Format::Jsonl))
            .or_else(|| self.target().implied_format())
            .unwrap_or_default()
    }

    pub(super) fn target(&self) -> Target<'_> {
        Target::of(self.output.as_ref())
    }

    /// Says whether the run writes records, and not a view. A report takes the place of plain text on standard output.
    pub(super) fn writes_records(&self) -> bool {
        let only_reports = self.html.is_some() && self.format() == Format::Text && self.output.is_none();
        !self.is_view() && !only_reports
    }

    pub(super) fn is_view(&self) -> bool {
        self.show != Show::Messages || self.is_grouped()
    }

    fn is_grouped(&self) -> bool {
        !self.by.is_empty() || self.every.is_some()
    }

    fn reads_body_fields(&self) -> bool {
        self.by.iter().chain(&self.fields).any(|key| export::body_path(key.trim()).is_some())
    }

    pub(super) fn is_terminal(&self) -> bool {
        matches!(self.target(), Target::Stdout) && std::io::stdout().is_terminal()
    }

    fn options(&self, files: Vec<String>) -> export::Options {
        let format = self.format();
        let fields = match (format, self.fields.is_empty()) {
            (Format::Csv, true) => export::DEFAULT_COLUMNS.split(',').map(String::from).collect(),
            _ => self.fields.iter().map(|field| field.trim().into()).collect(),
        };
        let wants_whole_bodies = matches!(format, Format::TracingText | Format::TracingJson | Format::Firehose);
        let is_colorful =
            self.is_terminal() && anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never;
        export::Options {
            format,
            split: self.target().split(),
            payload_bytes: self.payload_bytes.unwrap_or(if wants_whole_bodies {
                usize::MAX
            } else if self.reads_body_fields() {
                Limits::JSON_BODY
            } else {
                Plan::PREVIEW_BYTES
            }),
            fields,
            files: files.into(),
            color: self.color == ColorChoice::Always || (self.color == ColorChoice::Auto && is_colorful),
            width: self.is_terminal().then(|| terminal_size::terminal_size().map_or(120, |(width, _)| width.0.into())),
        }
    }

    fn categories(&self) -> Vec<Category> {
        let is_wanted = |category: &Category| match &self.events[..] {
            [] if self.is_grouped() => *category == Category::Message,
            [] if self.is_view() || self.format() == Format::Wireshark => true,
            [] => matches!(category, Category::Message | Category::Problem),
            names => names.iter().any(|name| name == "all" || name == category.name()),
        };
        Category::ALL.into_iter().filter(is_wanted).collect()
    }
}

impl FilterFlags {
    fn search(&self) -> Result<Option<regex::bytes::Regex>, Failure> {
        let patterns = self.regexp.iter().cloned().chain(self.fixed_string.iter().map(|text| regex::escape(text)));
        let patterns: Vec<String> = patterns.map(|pattern| format!("(?:{pattern})")).collect();
        if patterns.is_empty() {
            return Ok(None);
        }
        let search = regex::bytes::RegexBuilder::new(&patterns.join("|")).case_insensitive(self.ignore_case).build();
        search.map(Some).map_err(|error| Failure::Usage(format!("-e: {error}\nUse -F for plain text.")))
    }

    fn filter(&self, categories: Vec<Category>) -> Result<Filter, String> {
        let header = |text: &String| match text.split_once('=') {
            Some((name, value)) => Ok((Name::from(name), Globs::new(&[value.into()])?)),
            None => Ok::<_, String>((Name::from(&**text), Globs::default())),
        };
        Ok(Filter {
            categories,
            exchanges: Globs::new(&self.exchange)?,
            queues: Globs::new(&self.queue)?,
            routing_keys: Globs::new(&self.routing_key)?,
            users: Globs::new(&self.user)?,
            vhosts: Globs::new(&self.vhost)?,
            clients: self.client.clone(),
            outcomes: self.outcome.clone(),
            headers: self.header.iter().map(header).collect::<Result<_, _>>()?,
            patterns: self.pattern.clone(),
            since: self.since,
            until: self.until,
            searches: !self.regexp.is_empty() || !self.fixed_string.is_empty(),
        })
    }
}

/// Gives the width of standard error, if it is a terminal.
pub(super) fn closing_width() -> Option<usize> {
    terminal_size::terminal_size_of(std::io::stderr()).map(|(width, _)| width.0.into())
}

/// All that the flags ask for.
pub(super) struct Setup {
    pub(super) plan: Plan,
    pub(super) reports: report::Options,
    /// Reading the lists and key logs gave these remarks.
    pub(super) remarks: Vec<String>,
    /// A snapshot of the plan holds TLS keys.
    #[cfg_attr(not(feature = "live"), expect(dead_code, reason = "only `live` saves snapshots"))]
    pub(super) has_keys: bool,
    /// The reports know of these consumers and queues.
    listed: Lists,
}

impl Setup {
    /// Tells the reports of the consumers and queues in the snapshots with which a source begins.
    pub(super) fn list(&mut self, snapshots: &[Snapshot]) {
        for snapshot in snapshots {
            self.listed.list(snapshot);
        }
        self.reports.listing = Listing::of(&self.listed).into();
    }
}

impl Flags {
    /// Gives what takes snapshots for a live source, if the flags ask for any.
    pub(super) fn asker(&self) -> Result<Option<Asker>, Failure> {
        Asker::new(&self.context.node, &self.context.management, &self.tls, Limits::new(self.running.resources.memory))
    }

    /// Turns the flags into options, and reads the files that they name. `command` is what the user ran, without flags.
    pub(super) fn setup(&self, pace: Pace, files: Vec<String>, command: String) -> Result<Setup, Failure> {
        local_time::set_zone(self.output.time_zone.clone());
        let limits = Limits::new(self.running.resources.memory);
        let mut output = self.output.options(files);
        let rules = match &self.filter.rules {
            Some(path) => Some(RuleBook::open(path.clone(), output.payload_bytes).map_err(Failure::Job)?),
            None => None,
        };
        if rules.is_some() || self.output.schema {
            output.payload_bytes = usize::MAX;
        }
        let search = self.filter.search()?;
        let filter = self.filter.filter(self.output.categories()).map_err(Failure::Usage)?;
        let html = self.output.html.as_ref().map(|_| self.output.payload_bytes.unwrap_or(0));
        let show = self.output.show;
        let by = self.output.by.iter().map(|key| key.trim().into()).collect();
        let names_body = |keys: &[String]| keys.iter().any(|key| export::BODY_KEYS.contains(&key.trim()));
        let writes_bodies = !output.format.is_spans() && (output.fields.is_empty() || names_body(&output.fields));
        let shows_bodies = (self.output.writes_records() && writes_bodies)
            || matches!(show, Show::Journeys | Show::Lost | Show::Board)
            || self.output.reads_body_fields()
            || names_body(&self.output.by);
        let preview_bytes = if shows_bodies { output.payload_bytes } else { html.unwrap_or(0) };
        let ContextFlags { management, connections, consumers, .. } = &self.context;
        let has_lists = !(management.is_empty() && connections.is_empty() && consumers.is_empty());
        let mut reports = report::Options {
            every: self.output.every,
            is_live: pace == Pace::Live,
            listing: Default::default(),
            closing_width: closing_width(),
            show,
            by,
            limits,
            filter: filter.clone(),
            output: output.clone(),
            html,
            shaping_flags: self.shaping.clone(),
            command,
            has_lists,
        };

        let mut lists = self.context.lists(&self.tls, limits, pace)?;
        let has_keys = lists.has_keys;
        let mut remarks = std::mem::take(&mut lists.remarks);
        reports.listing = Listing::of(&lists).into();
        let listed = Lists {
            consumers: std::mem::take(&mut lists.consumers),
            queues: std::mem::take(&mut lists.queues),
            ..Lists::default()
        };
        if output.format == Format::Csv && self.output.is_view() {
            reports.output.fields = reports.csv_columns();
        }
        if self.filter.routing_key.iter().any(|key| key.split('.').any(|word| word == "#")) {
            remarks
                .push("-k takes globs, not binding patterns: * matches any text, dots too, and # only itself.".into());
        }
        // These views pick queues by their name, and count publishes as well.
        let picks_queues_itself = matches!(show, Show::Queues | Show::Lost);
        let filter = if picks_queues_itself { Filter { queues: Globs::default(), ..filter } } else { filter };
        let span_queue = self.output.collect_spans.clone().map(Name::from);
        let inspection = Inspection {
            preview_bytes,
            search,
            unpack: self.output.decode,
            reads_fields: self.output.reads_body_fields(),
            limits,
            rules: rules.clone(),
            schema: self.output.schema,
            keeps_spans: span_queue.is_some(),
        };
        let mut plan = Plan::new(inspection, lists, pace);
        if output.format.is_spans() {
            // A span cannot be completed later.
            plan.connections.patience = Plan::PATIENCE;
        }
        plan.framing.progress = (pace == Pace::Live || show == Show::Board).then(Progress::default);
        plan.framing.copy_frames = output.format == Format::Wireshark;
        plan.framing.keys = self.context.keys(limits, pace, &mut remarks)?;
        plan.framing.naming = Naming { source: self.context.cert_user, index: self.context.cert_san_index };
        plan.decoding.user_claims = self.context.user_claims.clone();
        let visibility = Visibility {
            broker: self.filter.system,
            own: self.filter.system && !matches!(self.output.target(), Target::Amqp(_)),
        };
        plan.selection = filter::Options { limits, filter, rules, visibility, span_queue, count: self.running.count };
        plan.output = self.output.writes_records().then_some(output);
        Ok(Setup { plan, reports, remarks, has_keys, listed })
    }
}
