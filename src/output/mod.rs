//! Turns records into bytes. Rendering a batch is a pure function, so batches are rendered in parallel.

mod fields;
mod json;
mod jsonl;
mod rabbitmq;
pub(crate) mod text;
mod wireshark;

use std::io::{self, Write};

pub(crate) use fields::{DEFAULT_COLUMNS, pick, plain};
pub(crate) use json::disarm;
pub(crate) use jsonl::Jsonl;

use crate::record::{Kind, Record};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    /// A line for each record
    #[default]
    Text,
    /// A JSON object for each record
    Jsonl,
    /// Columns as in --fields, safe for spreadsheets
    Csv,
    /// As tshark -T json --no-duplicate-keys, without the password
    Wireshark,
    /// As the text log of RabbitMQ's tracing plugin
    TracingText,
    /// As the JSON log of RabbitMQ's tracing plugin
    TracingJson,
    /// As the messages of RabbitMQ's Firehose
    Firehose,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) format: Format,
    pub(crate) payload_bytes: usize,
    /// Keys to write in place of whole records.
    pub(crate) fields: Vec<String>,
    pub(crate) files: Vec<String>,
    pub(crate) color: bool,
    /// Of the terminal, if the output goes to one.
    pub(crate) width: Option<usize>,
}

impl Options {
    /// How many of the last records have to wait for the next batch, to be rendered together with it.
    pub(crate) fn unfinished(&self, records: &[Record]) -> usize {
        let last = records.last().filter(|_| self.format == Format::Wireshark);
        last.map_or(0, |last| records.iter().rev().take_while(|record| wireshark::is_same_packet(record, last)).count())
    }

    pub(crate) fn render(&self, records: &[Record]) -> Vec<u8> {
        let selected = || records.iter().filter(|record| record.selected);
        let traced = selected()
            .filter_map(|record| Some((record, record.message().filter(|message| message.kind != Kind::Return)?)));
        let mut buffer = Vec::with_capacity(selected().count() * (640 + self.payload_bytes.min(512)));
        let (out, mut jsonl, mut cell) = (&mut buffer, Jsonl::new(self), String::new());
        match (self.format, &self.fields[..]) {
            (Format::Text, []) => selected().for_each(|record| text::write(record, self, &mut cell, out)),
            (Format::Text, keys) => selected().for_each(|record| fields::write_text(&jsonl.value(record), keys, out)),
            (Format::Jsonl, []) => selected().for_each(|record| jsonl.write(record, out)),
            (Format::Jsonl, keys) => selected().for_each(|record| fields::write_json(&jsonl.value(record), keys, out)),
            (Format::Csv, keys) => fields::write_csv(selected().map(|record| jsonl.value(record)), keys, out),
            (Format::Wireshark, _) => {
                records.chunk_by(wireshark::is_same_packet).for_each(|packet| wireshark::write(packet, out))
            }
            (Format::TracingText, _) => {
                traced.for_each(|(record, message)| rabbitmq::write_text(record, message, self.payload_bytes, out))
            }
            (Format::TracingJson, _) => {
                traced.for_each(|(record, message)| rabbitmq::write_json(record, message, self.payload_bytes, out))
            }
            (Format::Firehose, _) => {
                traced.for_each(|(record, message)| rabbitmq::write_firehose(record, message, self.payload_bytes, out))
            }
        }
        let is_json = !matches!(self.format, Format::Text | Format::Csv | Format::TracingText);
        if is_json && self.width.is_some() { disarm(buffer) } else { buffer }
    }
}

/// Joins rendered batches into one document.
pub(crate) struct Document<W> {
    out: W,
    is_array: bool,
    is_empty: bool,
}

impl<W: Write> Document<W> {
    pub(crate) fn begin(options: &Options, mut out: W) -> io::Result<Document<W>> {
        let mut head = Vec::new();
        match options.format {
            Format::Csv => fields::write_csv_header(&options.fields, &mut head),
            Format::Wireshark => head.push(b'['),
            _ => {}
        }
        out.write_all(&head)?;
        Ok(Document { out, is_array: options.format == Format::Wireshark, is_empty: true })
    }

    pub(crate) fn append(&mut self, rendered: &[u8]) -> io::Result<()> {
        if rendered.is_empty() {
            return Ok(());
        }
        let leading_comma = usize::from(std::mem::take(&mut self.is_empty) && self.is_array);
        self.out.write_all(&rendered[leading_comma..])?;
        self.out.flush()
    }

    pub(crate) fn end(mut self) -> io::Result<()> {
        self.out.write_all(if self.is_array { b"\n]\n" } else { b"" })?;
        self.out.flush()
    }
}
