//! One readable line for each record.

use std::io::Write;

use anstyle::{AnsiColor, Style};

use super::by_client::ByClient;
use super::options::Options;
use super::words::{PublishedBy, duration, party, route, size};
use crate::json::ToJson;
use crate::model::{
    Body, Category, Client, Command, Event, Field, Kind, Link, MILLISECOND, Message, Outcome, Record, deaths,
    printable, printable_text,
};

const DIM: Style = Style::new().dimmed();
const GOOD: Style = AnsiColor::Green.on_default();
const DOUBT: Style = AnsiColor::Yellow.on_default();
const BAD: Style = AnsiColor::Red.on_default().bold();

/// Renders a batch. What many records share is rendered once.
pub(super) struct Text<'a> {
    options: &'a Options,
    /// Each client has two labels: one for its own records, and one for the deliveries of its publishes.
    clients: ByClient<[String; 2]>,
    millisecond: Option<i64>,
    time: String,
}

fn labels(client: &Client) -> [String; 2] {
    [client.to_string(), format!("from {}", party(client))]
}

/// Writes the cells of one line.
struct LineWriter<'a> {
    out: &'a mut Vec<u8>,
    color: bool,
    /// So many characters are left on the line, if the output goes to a terminal.
    room: Option<usize>,
}

impl LineWriter<'_> {
    fn cell(&mut self, style: Style, width: usize, content: &str) {
        let len = if width > 0 || self.room.is_some() { content.chars().count() } else { 0 };
        self.room = self.room.map(|room| room.saturating_sub(len.max(width) + 1));
        if self.color {
            let _ = write!(self.out, "{style}{content:width$} {style:#}");
        } else {
            self.out.extend_from_slice(content.as_bytes());
            self.out.resize(self.out.len() + width.saturating_sub(len) + 1, b' ');
        }
    }

    fn outcome(&mut self, outcome: Outcome, is_still_open: bool) {
        if is_still_open {
            self.cell(Style::new(), 10, "still open");
            return;
        }
        let style = match outcome {
            _ if outcome.is_failure() => BAD,
            Outcome::Unacked | Outcome::Pending | Outcome::Unknown => DOUBT,
            Outcome::Sent => Style::new(),
            _ => GOOD,
        };
        self.cell(style, 10, outcome.known().unwrap_or("?"));
    }

    fn message(&mut self, record: &Record, message: &Message, text: &mut Text<'_>) {
        let route = || route(message.exchange(), message.routing_key());
        match (message.kind, &message.queue, &message.address) {
            (Kind::Deliver | Kind::Get, Some(queue), _) => self.cell(Style::new(), 24, &printable(queue)),
            (_, _, Some(address)) if message.route == 0 => self.cell(Style::new(), 24, &printable(address)),
            (Kind::Deliver | Kind::Get, None, _) => self.cell(Style::new(), 24, &format!("? via {}", route())),
            _ => self.cell(Style::new(), 24, &route()),
        }
        let measure = match message.link.publisher().and_then(|publisher| record.stamp.measured(publisher)) {
            Some(publisher) => {
                format!("{}{}", if publisher.latency < 0 { "" } else { "+" }, duration(publisher.latency))
            }
            None => message.body_size.map_or("?".into(), size),
        };
        self.cell(DIM, 0, &format!("{measure:>8}"));
        self.outcome(message.outcome, message.is_still_open);
        if message.outcome == Outcome::Pending {
            self.cell(DIM, 0, &format!("#{}", record.id));
        }
        match &message.link {
            _ if message.kind == Kind::Publish => {}
            Link::Unique(publisher) if publisher.assumes.is_empty() => {
                self.cell(Style::new(), 0, &text.clients.get(&publisher.client, labels)[1])
            }
            link => {
                let style = if link.publisher().is_some() && link.assumes().is_empty() { Style::new() } else { DOUBT };
                self.cell(style, 0, &format!("from {}", PublishedBy(link)));
            }
        }
        if let Some(crossing) = &message.crossing {
            for hop in crossing.hops.iter() {
                self.cell(Style::new(), 0, &format!("via {}", hop.role.name()));
            }
        }
        if let Some(death) = deaths(message).next() {
            self.cell(DOUBT, 0, &format!("[{} in {}]", printable(death.reason()), printable(death.queue())));
        }
        if message.redelivered == Some(true) {
            self.cell(DOUBT, 0, "[redelivered]");
        }
        if message.is_incomplete() {
            self.cell(DOUBT, 0, "[incomplete]");
        }
        if message.discarded {
            self.cell(DOUBT, 0, "[discarded]");
        }
        if let Some(reason) = message.reason.as_deref().or(message.reply_text()) {
            self.cell(BAD, 0, &format!("[{}]", printable(reason)));
        }
        if let Some(reason) = message.withheld() {
            self.cell(DIM, 0, &format!("[body withheld: {reason}]"));
        }
        // A terminal shows a body only once, on the line of its publish.
        if message.link.publisher().is_none() || self.room.is_none() {
            self.body(message, text.options.payload_bytes);
        }
    }

    fn body(&mut self, message: &Message, payload_bytes: usize) {
        if payload_bytes == 0 || message.withheld().is_some() {
            return;
        }
        let (body, mut is_cut) = message.body(payload_bytes);
        let mut shown = match body {
            Body::Text(text) => printable_text(text.into()),
            Body::Binary(bytes) => format!("0x{}", const_hex::encode(bytes)).into(),
        };
        if let Some((end, _)) = self.room.and_then(|room| shown.char_indices().nth(room.saturating_sub(4).max(16))) {
            shown.to_mut().truncate(end);
            is_cut = true;
        }
        if is_cut {
            shown += "...";
        }
        self.cell(DIM, 0, &shown);
    }

    fn command(&mut self, command: &Command) {
        if let Some(channel) = command.channel {
            self.cell(DIM, 0, &format!("channel={channel}"));
        }
        for (name, field) in command.fields.iter() {
            match field {
                Field::Unknown | Field::Flag(false) => {}
                Field::Table(entries) if entries.is_empty() => {}
                Field::Flag(true) => self.cell(Style::new(), 0, name),
                _ => {
                    let mut json = Vec::new();
                    field.write(&mut json);
                    self.cell(Style::new(), 0, &format!("{name}={}", printable(&json)));
                }
            }
        }
    }
}

impl Text<'_> {
    pub(super) fn new(options: &Options) -> Text<'_> {
        Text { options, clients: ByClient::default(), millisecond: None, time: String::new() }
    }

    pub(super) fn write(&mut self, record: &Record, out: &mut Vec<u8>) {
        let mut line = LineWriter { out, color: self.options.color, room: self.options.width };
        let millisecond = Some(record.stamp.time.0.div_euclid(MILLISECOND));
        if self.millisecond != millisecond {
            self.millisecond = millisecond;
            self.time = record.stamp.time.time_of_day();
        }
        line.cell(DIM, 0, &self.time);
        let style = match (record.message().map(|message| message.kind), record.category()) {
            (Some(Kind::Publish), _) => AnsiColor::Cyan.on_default(),
            (Some(Kind::Return), _) | (_, Category::Problem) => BAD,
            (Some(_), _) => AnsiColor::Magenta.on_default(),
            (None, _) => AnsiColor::Blue.on_default(),
        };
        line.cell(style, 7, record.event_name());
        line.cell(Style::new().bold(), 26, &self.clients.get(&record.client, labels)[0]);
        match &record.event {
            Event::Message(message) => line.message(record, message, self),
            Event::Command(command) => line.command(command),
            Event::Outcome(settled) => {
                line.cell(Style::new(), 24, &format!("of #{}", settled.of));
                line.cell(DIM, 0, &format!("{:>8}", settled.after.map(duration).unwrap_or_default()));
                line.outcome(settled.outcome, settled.is_still_open);
                if let Some(reason) = &settled.reason {
                    line.cell(BAD, 0, &format!("[{reason}]"));
                }
            }
            Event::Frame(_) => {}
        }
        out.truncate(out.trim_ascii_end().len());
        out.push(b'\n');
    }
}
