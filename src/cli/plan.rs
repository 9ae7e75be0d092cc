//! From flags to the options of each stage.

use std::io::IsTerminal;

use clap::ColorChoice;

use super::Failure;
use super::flags::{ContextFlags, FilterFlags, Flags, OutputFlags};
use crate::base::{Limits, Name};
use crate::decode::Inspection;
use crate::dumps::{Dumps, Topic};
use crate::filter::{Filter, Globs};
use crate::output::{self, Format};
use crate::pipeline::{Pace, Plan};
use crate::record::Category;
use crate::report::Show;

impl ContextFlags {
    pub(super) fn dumps(&self) -> Result<Dumps, Failure> {
        let mut dumps = Dumps::default();
        for (topic, paths) in [
            (Topic::Connections, &self.connections),
            (Topic::Consumers, &self.consumers),
            (Topic::Definitions, &self.definitions),
        ] {
            paths.iter().try_for_each(|path| dumps.read(topic, path)).map_err(Failure::job)?;
        }
        self.management.iter().try_for_each(|url| dumps.fetch(url)).map_err(Failure::job)?;
        Ok(dumps)
    }
}

impl OutputFlags {
    pub(super) fn format(&self) -> Format {
        if self.json { Format::Jsonl } else { self.format }
    }

    pub(super) fn path(&self) -> Option<&std::path::Path> {
        self.output.as_deref().filter(|path| path.as_os_str() != "-")
    }

    pub(super) fn is_terminal(&self) -> bool {
        self.path().is_none() && std::io::stdout().is_terminal()
    }

    fn options(&self, files: Vec<String>) -> Result<output::Options, Failure> {
        let format = self.format();
        if self.show != Show::Messages && !matches!(format, Format::Text | Format::Jsonl) {
            return Err(Failure::Usage("--show works with --format text or jsonl".into()));
        }
        if !self.fields.is_empty()
            && (self.show != Show::Messages || !matches!(format, Format::Text | Format::Jsonl | Format::Csv))
        {
            return Err(Failure::Usage("--fields works on records, with --format text, jsonl or csv".into()));
        }
        let fields = match (format, self.fields.is_empty()) {
            (Format::Csv, true) => output::DEFAULT_COLUMNS.split(',').map(String::from).collect(),
            _ => self.fields.iter().map(|field| field.trim().into()).collect(),
        };
        let wants_whole_bodies = matches!(format, Format::TracingText | Format::TracingJson | Format::Firehose);
        let is_colorful =
            self.is_terminal() && anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never;
        Ok(output::Options {
            format,
            payload_bytes: self.payload_bytes.unwrap_or(if wants_whole_bodies {
                usize::MAX
            } else {
                Plan::PREVIEW_BYTES
            }),
            fields,
            files,
            color: self.color == ColorChoice::Always || (self.color == ColorChoice::Auto && is_colorful),
            width: self.is_terminal().then(|| terminal_size::terminal_size().map_or(120, |(width, _)| width.0.into())),
        })
    }

    fn categories(&self) -> Vec<Category> {
        let is_wanted = |category: &Category| match &self.events[..] {
            [] => self.format() == Format::Wireshark || matches!(category, Category::Message | Category::Problem),
            names => names.iter().any(|name| name == "all" || name == category.name()),
        };
        Category::ALL.into_iter().filter(is_wanted).collect()
    }
}

impl FilterFlags {
    fn search(&self) -> Result<Option<regex::bytes::Regex>, Failure> {
        let patterns = self.regexp.iter().cloned().chain(self.fixed_string.iter().map(|text| regex::escape(text)));
        let patterns: Vec<String> = patterns.map(|pattern| format!("(?:{pattern})")).collect();
        let build = || regex::bytes::RegexBuilder::new(&patterns.join("|")).case_insensitive(self.ignore_case).build();
        (!patterns.is_empty())
            .then(build)
            .transpose()
            .map_err(|error| Failure::Usage(format!("-e: {error}\nUse -F for plain text.")))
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
            awaited: Default::default(),
        })
    }
}

impl Flags {
    /// Also gives remarks on the dumps.
    pub(super) fn plan(&self, pace: Pace, files: Vec<String>) -> Result<(Plan, Vec<String>), Failure> {
        let (limits, output) = (Limits::new(self.running.memory), self.output.options(files)?);
        let (search, filter) =
            (self.filter.search()?, self.filter.filter(self.output.categories()).map_err(Failure::Usage)?);
        let shows_records = self.output.show == Show::Messages;
        let preview_bytes = if shows_records { output.payload_bytes } else { 0 };
        let mut dumps = self.context.dumps()?;
        let remarks = std::mem::take(&mut dumps.remarks);
        let mut plan = Plan::new(Inspection { preview_bytes, search, unpack: self.output.decode, limits }, dumps, pace);
        plan.framing.copy_frames = output.format == Format::Wireshark;
        plan.decoding.user_claims = self.context.user_claims.clone();
        (plan.filter, plan.output, plan.count) = (filter, shows_records.then_some(output), self.running.count);
        Ok((plan, remarks))
    }
}
