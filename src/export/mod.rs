//! Turns records into bytes. Rendering a batch is a pure function, so batches are rendered in parallel.

mod by_client;
mod columns;
mod document;
mod erlang;
mod fields;
mod jsonl;
mod options;
mod pick;
mod rabbitmq;
mod spans;
mod text;
mod wireshark;
pub(crate) mod words;

pub(crate) use self::by_client::ByClient;
pub(crate) use self::columns::{Columns, body_path};
pub(crate) use self::document::Document;
pub(crate) use self::fields::{DEFAULT_COLUMNS, csv_rows};
pub(crate) use self::jsonl::{BODY_KEYS, Jsonl};
pub(crate) use self::options::{Format, Options, Split};
pub(crate) use self::pick::{Picked, pick};
use crate::json::disarm;
use crate::model::{Kind, PREFETCH_DISTANCE, Record, prefetch_start};

/// Rendered records that go to one output. A name is empty if the outputs are not split by it.
pub(crate) struct Part {
    pub(crate) event: &'static str,
    pub(crate) category: &'static str,
    pub(crate) bytes: Vec<u8>,
}

/// Gives the records that `is_shown` picks. It prefetches in two steps, as the address of a message's bytes is known only
/// once the message itself is in the cache.
fn shown_and_prefetched(records: &[Record], is_shown: impl Fn(&Record) -> bool) -> impl Iterator<Item = &Record> {
    let mut rest = records;
    std::iter::from_fn(move || {
        loop {
            let record = rest.split_off_first()?;
            if let Some(far) = rest.get(PREFETCH_DISTANCE) {
                far.prefetch();
            }
            if let Some(near) = rest.get(PREFETCH_DISTANCE / 2).filter(|near| near.selected).and_then(Record::message) {
                prefetch_start(&near.bytes, 384);
            }
            if is_shown(record) {
                return Some(record);
            }
        }
    })
}

impl Options {
    /// Counts the last records that have to wait for the next batch, to be rendered together with it.
    pub(crate) fn unfinished(&self, records: &[Record]) -> usize {
        let last = records.last().filter(|_| self.format == Format::Wireshark);
        last.map_or(0, |last| records.iter().rev().take_while(|record| wireshark::is_same_packet(record, last)).count())
    }

    pub(crate) fn render_parts(&self, records: &[Record]) -> Vec<Part> {
        let Split { by_event, by_category } = self.split;
        let names = |record: &Record| {
            let event = if by_event { record.event_name() } else { "" };
            let category = if by_category { record.category().name() } else { "" };
            (event, category)
        };
        let mut all = Vec::new();
        // Without a split, the first record already shows that there is one part.
        let examined = if by_event || by_category { records.len() } else { 1 };
        for own in records.iter().filter(|record| record.selected).take(examined).map(names) {
            if !all.contains(&own) {
                all.push(own);
            }
        }
        let is_one = all.len() == 1;
        let part = |own: (&'static str, &'static str)| Part {
            event: own.0,
            category: own.1,
            bytes: self.render(records, |record| is_one || names(record) == own),
        };
        all.into_iter().map(part).collect()
    }

    /// Renders the selected records that `is_wanted` picks. Spans come one a line, for their writer to put in lists.
    pub(crate) fn render(&self, records: &[Record], is_wanted: impl Fn(&Record) -> bool) -> Vec<u8> {
        let is_shown = |record: &Record| record.selected && is_wanted(record);
        let selected = || shown_and_prefetched(records, is_shown);
        let traced = selected()
            .filter_map(|record| Some((record, record.message().filter(|message| message.kind != Kind::Return)?)));
        let count = records.iter().filter(|record| is_shown(record)).count();
        let mut buffer = Vec::with_capacity(count * (640 + self.payload_bytes.min(512)));
        let out = &mut buffer;
        let mut jsonl = Jsonl::new(self);
        let mut text = text::Text::new(self);
        let mut columns = Columns::new(self.fields.clone(), self);
        match (self.format, &self.fields[..]) {
            (Format::Text, []) => {
                for record in selected() {
                    text.write(record, out);
                }
            }
            (Format::Text, _) => {
                for record in selected() {
                    fields::write_text(&columns.of(record), out);
                }
            }
            (Format::Jsonl, []) => {
                for record in selected() {
                    jsonl.write(record, out);
                }
            }
            (Format::Jsonl, keys) => {
                for record in selected() {
                    fields::write_json(&columns.of(record), keys, out);
                }
            }
            (Format::Csv, _) => {
                for record in selected() {
                    fields::write_csv(&columns.of(record), out);
                }
            }
            (Format::Wireshark, _) => {
                for packet in records.chunk_by(wireshark::is_same_packet) {
                    wireshark::write(packet, self.payload_bytes, out);
                }
            }
            (Format::TracingText, _) => {
                for (record, message) in traced {
                    rabbitmq::write_text(record, message, self.payload_bytes, out);
                }
            }
            (Format::TracingJson, _) => {
                for (record, message) in traced {
                    rabbitmq::write_json(record, message, self.payload_bytes, out);
                }
            }
            (Format::Zipkin | Format::Otlp, _) => {
                let mut spans = spans::Spans::default();
                for (record, message) in traced {
                    spans.write(self.format, record, message, out);
                }
            }
            (Format::Firehose, _) => {
                for (record, message) in traced {
                    rabbitmq::write_firehose(record, message, self.payload_bytes, out);
                }
            }
        }
        let is_json = !matches!(self.format, Format::Text | Format::Csv | Format::TracingText);
        if is_json && self.width.is_some() { disarm(buffer) } else { buffer }
    }
}
