//! Turns records into bytes. Rendering a batch is a pure function, so batches are rendered in parallel.

mod by_client;
mod columns;
mod document;
mod fields;
mod jsonl;
mod options;
mod pick;
mod rabbitmq;
mod spans;
mod text;
mod wireshark;
pub(crate) mod words;

pub(crate) use self::columns::Columns;
pub(crate) use self::document::Document;
pub(crate) use self::fields::DEFAULT_COLUMNS;
pub(crate) use self::jsonl::{BODY_KEYS, Jsonl};
pub(crate) use self::options::{Format, Options, Split};
pub(crate) use self::pick::{Picked, pick};
use crate::json::disarm;
use crate::model::{Kind, PREFETCH_DISTANCE, Record, prefetch_start, prefetched};

/// Rendered records that go to one output. The names are empty where they do not sort.
pub(crate) struct Part {
    pub(crate) event: &'static str,
    pub(crate) category: &'static str,
    pub(crate) bytes: Vec<u8>,
}

/// Where a message's bytes are is known only once the message itself has come.
fn with_bytes_prefetched(records: &[Record]) -> impl Iterator<Item = &Record> {
    prefetched(records).enumerate().map(|(place, record)| {
        let near = records.get(place + PREFETCH_DISTANCE / 2).filter(|near| near.selected);
        near.and_then(Record::message).into_iter().for_each(|message| prefetch_start(&message.bytes, 384));
        record
    })
}

impl Options {
    /// How many of the last records have to wait for the next batch, to be rendered together with it.
    pub(crate) fn unfinished(&self, records: &[Record]) -> usize {
        let last = records.last().filter(|_| self.format == Format::Wireshark);
        last.map_or(0, |last| records.iter().rev().take_while(|record| wireshark::is_same_packet(record, last)).count())
    }

    pub(crate) fn render_parts(&self, records: &[Record]) -> Vec<Part> {
        let Split { by_event, by_category } = self.split;
        let names = |record: &Record| {
            (if by_event { record.event_name() } else { "" }, if by_category { record.category().name() } else { "" })
        };
        let mut all = Vec::new();
        let telling = if by_event || by_category { records.len() } else { 1 };
        for own in records.iter().filter(|record| record.selected).take(telling).map(names) {
            all.extend((!all.contains(&own)).then_some(own));
        }
        let is_one = all.len() == 1;
        let part = |own: (&'static str, &'static str)| Part {
            event: own.0,
            category: own.1,
            bytes: self.render(records, |record| is_one || names(record) == own),
        };
        all.into_iter().map(part).collect()
    }

    /// Spans come one a line, for whoever writes them to put in lists.
    pub(crate) fn render(&self, records: &[Record], is_wanted: impl Fn(&Record) -> bool) -> Vec<u8> {
        let is_shown = |record: &Record| record.selected && is_wanted(record);
        let selected = || with_bytes_prefetched(records).filter(|record| is_shown(record));
        let traced = selected()
            .filter_map(|record| Some((record, record.message().filter(|message| message.kind != Kind::Return)?)));
        let count = records.iter().filter(|record| is_shown(record)).count();
        let mut buffer = Vec::with_capacity(count * (640 + self.payload_bytes.min(512)));
        let (out, mut jsonl, mut text) = (&mut buffer, Jsonl::new(self), text::Text::new(self));
        let mut columns = Columns::new(self.fields.clone(), self);
        match (self.format, &self.fields[..]) {
            (Format::Text, []) => selected().for_each(|record| text.write(record, out)),
            (Format::Text, _) => selected().for_each(|record| fields::write_text(&columns.of(record), out)),
            (Format::Jsonl, []) => selected().for_each(|record| jsonl.write(record, out)),
            (Format::Jsonl, keys) => selected().for_each(|record| fields::write_json(&columns.of(record), keys, out)),
            (Format::Csv, _) => {
                let mut csv = fields::Csv::new(out);
                selected().for_each(|record| csv.write(&columns.of(record)))
            }
            (Format::Wireshark, _) => {
                records.chunk_by(wireshark::is_same_packet).for_each(|packet| wireshark::write(packet, out))
            }
            (Format::TracingText, _) => {
                traced.for_each(|(record, message)| rabbitmq::write_text(record, message, self.payload_bytes, out))
            }
            (Format::TracingJson, _) => {
                traced.for_each(|(record, message)| rabbitmq::write_json(record, message, self.payload_bytes, out))
            }
            (Format::Zipkin | Format::Otlp, _) => {
                traced.for_each(|(record, message)| spans::write(self.format, record, message, out))
            }
            (Format::Firehose, _) => {
                traced.for_each(|(record, message)| rabbitmq::write_firehose(record, message, self.payload_bytes, out))
            }
        }
        let is_json = !matches!(self.format, Format::Text | Format::Csv | Format::TracingText);
        if is_json && self.width.is_some() { disarm(buffer) } else { buffer }
    }
}
