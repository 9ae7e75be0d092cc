//! One readable line for each record.

use std::io::Write;

use anstyle::{AnsiColor, Style};

use super::by_client::ByClient;
use super::options::Options;
use super::words::{PublishedBy, TimesOfDay, duration, party, push_duration, push_route, push_size};
use crate::json::ToJson;
use crate::model::{
    Body, Category, Client, Command, Event, Field, Kind, Link, Message, Outcome, Record, deaths, is_printable_ascii,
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
    times: TimesOfDay,
    /// The cells that have several parts are put together here.
    place: Vec<u8>,
    measure: String,
}

/// A terminal with fewer columns than this gets no ports, and an arrow for "from".
const WIDE_TERMINAL: usize = 130;
/// What does not fit a terminal's line goes on in the next one, after this many spaces.
const INDENT: usize = 13;
const LEAST_PREVIEW: usize = 16;

fn is_narrow(width: Option<usize>) -> bool {
    width.is_some_and(|width| width < WIDE_TERMINAL)
}

fn characters(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().count() }
}

fn labels(client: &Client, is_narrow: bool) -> [String; 2] {
    if is_narrow {
        [party(client), format!("< {}", party(client))]
    } else {
        [client.to_string(), format!("from {}", party(client))]
    }
}

/// Writes the cells of one line.
struct LineWriter<'a> {
    out: &'a mut Vec<u8>,
    color: bool,
    /// So many characters are left on the line, if the output goes to a terminal.
    room: Option<usize>,
    columns: usize,
    widths: &'static Widths,
}

impl Widths {
    /// These make a delivery fit 100 columns.
    const NARROW: Widths = Widths { client: 21, place: 18, measure: 6, outcome: 9 };
    const WIDE: Widths = Widths { client: 26, place: 24, measure: 8, outcome: 10 };
}

struct Widths {
    client: usize,
    place: usize,
    measure: usize,
    outcome: usize,
}

impl LineWriter<'_> {
    #[inline]
    fn cell(&mut self, style: Style, width: usize, content: &str) {
        if self.color || self.room.is_some() {
            return self.cell_in_terminal(style, width, content);
        }
        let padding = if width == 0 { 0 } else { width.saturating_sub(characters(content)) };
        self.padded(content.as_bytes(), padding);
    }

    fn padded(&mut self, content: &[u8], padding: usize) {
        self.out.extend_from_slice(content);
        // A copy of fixed size needs no call.
        let end = self.out.len() + padding + 1;
        self.out.extend_from_slice(&[b' '; Widths::WIDE.client + 1]);
        self.out.truncate(end);
    }

    /// Writes a cell with bytes from the wire.
    fn name(&mut self, width: usize, name: &[u8]) {
        if self.color || self.room.is_some() || !is_printable_ascii(name) {
            self.cell(Style::new(), width, &printable(name));
        } else {
            self.padded(name, width.saturating_sub(name.len()));
        }
    }

    fn cell_in_terminal(&mut self, style: Style, width: usize, content: &str) {
        let len = characters(content);
        if self.room.is_some_and(|room| len > room) {
            self.break_line(style, content);
            return;
        }
        let width = self.room.map_or(width, |room| width.min(room));
        self.room = self.room.map(|room| room.saturating_sub(len.max(width) + 1));
        if self.color {
            let _ = write!(self.out, "{style}{content:width$} {style:#}");
        } else {
            self.padded(content.as_bytes(), width.saturating_sub(len));
        }
    }

    /// Writes a cell that does not fit in lines of its own.
    #[cold]
    fn break_line(&mut self, style: Style, content: &str) {
        let room = self.columns.saturating_sub(INDENT).max(LEAST_PREVIEW);
        for piece in textwrap::wrap(content, room) {
            self.out.truncate(self.out.trim_ascii_end().len());
            let _ = write!(self.out, "\n{:INDENT$}", "");
            self.room = Some(room.max(piece.chars().count()));
            self.cell(style, 0, &piece);
        }
    }

    /// Writes a time or a size, aligned to the right.
    fn measure(&mut self, measure: &mut String) {
        const SPACES: &str = "        ";
        measure.insert_str(0, &SPACES[..self.widths.measure.saturating_sub(measure.len())]);
        self.cell(DIM, 0, measure);
    }

    fn outcome(&mut self, outcome: Outcome, is_still_open: bool) {
        if is_still_open {
            self.cell(Style::new(), self.widths.outcome, "still open");
            return;
        }
        let style = match outcome {
            _ if outcome.is_failure() => BAD,
            Outcome::Unacked | Outcome::Pending | Outcome::Unknown => DOUBT,
            Outcome::Sent => Style::new(),
            _ => GOOD,
        };
        self.cell(style, self.widths.outcome, outcome.known().unwrap_or("?"));
    }

    fn message(&mut self, record: &Record, message: &Message, text: &mut Text<'_>) {
        let width = self.widths.place;
        match (message.kind, &message.queue, &message.address) {
            (Kind::Deliver | Kind::Get, Some(queue), _) => self.name(width, queue),
            (_, _, Some(address)) if message.route == 0 => self.name(width, address),
            (kind, ..) => {
                let place = &mut text.place;
                place.clear();
                if kind.is_delivery() {
                    place.extend_from_slice(b"? via ");
                }
                push_route(message.exchange(), message.routing_key(), place);
                self.name(width, place);
            }
        }
        let cell = &mut text.measure;
        cell.clear();
        match (message.link.publisher().and_then(|publisher| record.stamp.measured(publisher)), message.body_size) {
            (Some(publisher), _) => {
                if publisher.latency >= 0 {
                    cell.push('+');
                }
                push_duration(publisher.latency, cell);
            }
            (None, Some(size)) => push_size(size, cell),
            (None, None) => cell.push('?'),
        }
        self.measure(cell);
        self.outcome(message.outcome, message.is_still_open);
        if message.outcome == Outcome::Pending {
            self.cell(DIM, 0, &format!("#{}", record.id));
        }
        match &message.link {
            _ if message.kind == Kind::Publish => {}
            Link::Unique(publisher) if publisher.assumes.is_empty() => self.cell(
                Style::new(),
                0,
                &text.clients.get(&publisher.client, |client| labels(client, is_narrow(text.options.width)))[1],
            ),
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
        let kept = message.kept_body();
        let start = &kept[..kept.len().min(payload_bytes)];
        if !self.color && self.room.is_none() && is_printable_ascii(start) {
            self.out.extend_from_slice(start);
            return self.out.extend_from_slice(if message.is_cut_at(start.len()) { b"..." } else { b"" });
        }
        let (body, mut is_cut) = message.body(payload_bytes);
        let mut shown = match body {
            Body::Text(text) => printable_text(text.into()),
            Body::Binary(bytes) => format!("0x{}", const_hex::encode(bytes)).into(),
        };
        if let Some((end, _)) =
            self.room.and_then(|room| shown.char_indices().nth(room.saturating_sub(4).max(LEAST_PREVIEW)))
        {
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
        Text {
            options,
            clients: ByClient::default(),
            times: TimesOfDay::default(),
            place: Vec::new(),
            measure: String::new(),
        }
    }

    pub(super) fn write(&mut self, record: &Record, out: &mut Vec<u8>) {
        let Options { color, width, .. } = *self.options;
        let widths = if is_narrow(width) { &Widths::NARROW } else { &Widths::WIDE };
        let mut line = LineWriter { out, color, room: width, columns: width.unwrap_or(0), widths };
        line.cell(DIM, 0, self.times.of(record.stamp.time));
        let style = match (record.message().map(|message| message.kind), record.category()) {
            (Some(Kind::Publish), _) => AnsiColor::Cyan.on_default(),
            (Some(Kind::Return), _) | (_, Category::Problem) => BAD,
            (Some(_), _) => AnsiColor::Magenta.on_default(),
            (None, _) => AnsiColor::Blue.on_default(),
        };
        line.cell(style, 7, record.event_name());
        line.cell(
            Style::new().bold(),
            widths.client,
            &self.clients.get(&record.client, |client| labels(client, is_narrow(width)))[0],
        );
        match &record.event {
            Event::Message(message) => line.message(record, message, self),
            Event::Command(command) => line.command(command),
            Event::Outcome(settled) => {
                line.cell(Style::new(), widths.place, &format!("of #{}", settled.of));
                line.measure(&mut settled.after.map(duration).unwrap_or_default());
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
