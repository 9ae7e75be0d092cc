//! How times, sizes, names and counts are put for people, in every format and view.

use std::borrow::Cow;
use std::fmt::{self, Display};

use crate::model::rabbitmq::{exchange_label, generated_family};
use crate::model::{Assumptions, Client, Link, MILLISECOND, Nanos, SECOND, Timestamp, printable};

pub(crate) fn push_number(number: u64, out: &mut String) {
    out.push_str(itoa::Buffer::new().format(number));
}

/// Formats a duration to two or three figures.
pub(crate) fn duration(nanos: Nanos) -> String {
    let mut text = String::new();
    push_duration(nanos, &mut text);
    text
}

/// The forms that every record needs do without `write!`, which would take most of the time of a line.
pub(crate) fn push_duration(nanos: Nanos, out: &mut String) {
    let span = nanos.unsigned_abs();
    let rounded = |unit: u64| (span + unit / 2) / unit;
    if nanos <= -1000 {
        out.push('-');
    }
    let (whole, tenths, unit) = match span {
        ..999_500 => (span / 1000, None, "us"),
        999_500..9_950_000 => (rounded(100_000) / 10, Some(rounded(100_000) % 10), "ms"),
        9_950_000..999_500_000 => (rounded(1_000_000), None, "ms"),
        999_500_000..99_950_000_000 => (rounded(100_000_000) / 10, Some(rounded(100_000_000) % 10), "s"),
        99_950_000_000..5_970_000_000_000 => {
            let seconds = rounded(1_000_000_000);
            return out.push_str(&format!("{}m{:02}s", seconds / 60, seconds % 60));
        }
        _ => {
            let minutes = rounded(60_000_000_000);
            return out.push_str(&format!("{}h{:02}m", minutes / 60, minutes % 60));
        }
    };
    push_number(whole, out);
    if let Some(tenths) = tenths {
        out.extend(['.', char::from(b'0' + tenths as u8)]);
    }
    out.push_str(unit);
}

pub(crate) fn size(bytes: u64) -> String {
    let mut text = String::new();
    push_size(bytes, &mut text);
    text
}

pub(super) fn push_size(bytes: u64, out: &mut String) {
    if bytes < bytesize::KIB {
        push_number(bytes, out);
        out.push('B');
    } else {
        out.extend(bytesize::ByteSize(bytes).display().iec().to_string().split(' '));
    }
}

/// Gives times of day to the millisecond. The text of a second is worked out once.
#[derive(Default)]
pub(crate) struct TimesOfDay {
    second: Option<i64>,
    text: String,
}

impl TimesOfDay {
    pub(crate) fn of(&mut self, time: Timestamp) -> &str {
        let second = time.known().map(|time| time.0.div_euclid(SECOND));
        if second.is_none() || second != self.second {
            self.second = second;
            self.text = time.time_of_day();
        } else {
            let millis = time.0.rem_euclid(SECOND) / MILLISECOND;
            self.text.truncate(self.text.len() - 3);
            self.text.extend([millis / 100, millis / 10 % 10, millis % 10].map(|digit| char::from(b'0' + digit as u8)));
        }
        &self.text
    }
}

/// Returns a name in printable form, or `?` if it is unknown.
pub(crate) fn or_unknown(name: Option<&[u8]>) -> Cow<'_, str> {
    name.map_or("?".into(), printable)
}

/// Formats a route as `exchange/key`. Without an exchange, the key is an AMQP 1.0 address and stands alone.
pub(crate) fn route(exchange: Option<&[u8]>, key: Option<&[u8]>) -> String {
    let mut bytes = Vec::with_capacity(64);
    push_route(exchange, key, &mut bytes);
    printable(&bytes).into()
}

/// Appends the bytes of a route, which are yet to be made printable.
pub(super) fn push_route(exchange: Option<&[u8]>, key: Option<&[u8]>, out: &mut Vec<u8>) {
    if let Some(exchange) = exchange {
        out.extend_from_slice(exchange_label(exchange));
        out.push(b'/');
    }
    out.extend_from_slice(key.unwrap_or(b"?"));
}

pub(crate) fn user_at(user: Option<&[u8]>, address: impl Display) -> String {
    format!("{}@{address}", or_unknown(user))
}

pub(crate) fn party(client: &Client) -> String {
    user_at(client.user.as_deref(), client.address.ip())
}

/// Displays who published a delivery, as far as its link tells.
pub(crate) struct PublishedBy<'a>(pub(crate) &'a Link);

impl Display for PublishedBy<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Link::Missing(_) => out.write_str("?")?,
            Link::Unique(publisher) => out.write_str(&party(&publisher.client))?,
            Link::Order(publisher) => write!(out, "{} (by order)", party(&publisher.client))?,
            Link::Ambiguous(candidates) => {
                let ip = candidates.ip.map_or("?".into(), |ip| ip.to_string());
                let more = if candidates.more { "+" } else { "" };
                let uncaptured = if candidates.or_uncaptured { ", or one not captured" } else { "" };
                let who = user_at(candidates.user.as_deref(), ip);
                match candidates.ids.len() {
                    0 => write!(out, "{who} (one of many{uncaptured})")?,
                    count => write!(out, "{who} (one of {count}{more}{uncaptured})")?,
                }
            }
        }
        out.write_str(&assuming(self.0.assumes()))
    }
}

/// Gives the words that follow a link which assumes something.
pub(crate) fn assuming(assumes: Assumptions) -> String {
    if assumes.is_empty() { String::new() } else { format!(" [assumes {assumes}]") }
}

/// Formats a count with its noun, as in `1 gap` and `2 gaps`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    match (count, noun) {
        (1, _) => format!("1 {noun}"),
        (_, "publish") => format!("{count} publishes"),
        (_, "try") => format!("{count} tries"),
        (_, "delivery") => format!("{count} deliveries"),
        _ => format!("{count} {noun}s"),
    }
}

/// Gives one name for each family of names that the broker makes up for a client or a call.
pub(crate) fn folded(name: Option<&[u8]>) -> Option<&[u8]> {
    name.and_then(generated_family).or(name)
}

/// Breaks the lines that are too long for a terminal between their words. A command stays whole, to be copied.
pub(crate) fn wrapped(text: &str, width: Option<usize>) -> Cow<'_, str> {
    let Some(width) = width else { return text.into() };
    let mut lines = String::with_capacity(text.len());
    for line in text.lines() {
        let indent = " ".repeat(line.len() - line.trim_start().len() + 2);
        let is_command = line.trim_start().starts_with("See: ");
        // A backslash at the end of a line lets a shell read on.
        let (width, line_end) = if is_command { (width.saturating_sub(2), " \\\n") } else { (width, "\n") };
        let options = textwrap::Options::new(width).subsequent_indent(&indent);
        let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation).break_words(!is_command);
        let is_quoted = is_command && line.contains(['\'', '"']);
        lines += &if is_quoted { line.into() } else { textwrap::wrap(line, options).join(line_end) };
        lines.push('\n');
    }
    lines.into()
}
