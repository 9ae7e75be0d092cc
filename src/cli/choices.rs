//! The words by which flags choose a format, a view or a part of a certificate.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::export::Format;
use crate::report::Show;
use crate::transport::tls::NameSource;

impl ValueEnum for Format {
    fn value_variants<'a>() -> &'a [Format] {
        &[
            Format::Text,
            Format::Jsonl,
            Format::Csv,
            Format::Wireshark,
            Format::TracingText,
            Format::TracingJson,
            Format::Firehose,
            Format::Zipkin,
            Format::Otlp,
        ]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let (name, help) = match self {
            Format::Text => ("text", "A line for each record"),
            Format::Jsonl => ("jsonl", "A JSON object for each record"),
            Format::Csv => ("csv", "Columns as in --fields, safe for spreadsheets"),
            Format::Wireshark => ("wireshark", "As tshark -T json --no-duplicate-keys, without the password"),
            Format::TracingText => ("tracing-text", "As the text log of RabbitMQ's tracing plugin"),
            Format::TracingJson => ("tracing-json", "As the JSON log of RabbitMQ's tracing plugin"),
            Format::Firehose => ("firehose", "As the messages of RabbitMQ's Firehose"),
            Format::Zipkin => ("zipkin", "A list of Zipkin v2 spans"),
            Format::Otlp => ("otlp", "OpenTelemetry spans, as OTLP in JSON"),
        };
        Some(PossibleValue::new(name).help(help))
    }
}

impl ValueEnum for Show {
    fn value_variants<'a>() -> &'a [Show] {
        &[
            Show::Messages,
            Show::Summary,
            Show::Findings,
            Show::Queues,
            Show::Lost,
            Show::Journeys,
            Show::Consumers,
            Show::Connections,
            Show::Rpc,
            Show::Federation,
        ]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let (name, help) = match self {
            Show::Board => return None,
            Show::Messages => ("messages", "A record for each event"),
            Show::Summary => ("summary", "How far to trust the capture, the findings, and the busiest flows"),
            Show::Findings => ("findings", "What is wrong, who does it, and the fix"),
            Show::Queues => ("queues", "What went into each queue and out of it, and who feeds it"),
            Show::Lost => ("lost", "Each publish that no consumer got or will get, and why"),
            Show::Journeys => ("journeys", "Each publish with all of its deliveries"),
            Show::Consumers => ("consumers", "Who consumes from each queue, and how well"),
            Show::Connections => ("connections", "Each connection, and how it ended"),
            Show::Rpc => ("rpc", "Where the time of request and reply is spent"),
            Show::Federation => {
                ("federation", "Each federation link or shovel: failovers, losses, duplicates and order")
            }
        };
        Some(PossibleValue::new(name).help(help))
    }
}

impl ValueEnum for NameSource {
    fn value_variants<'a>() -> &'a [NameSource] {
        &[NameSource::Cn, NameSource::Dn, NameSource::Dns, NameSource::Email, NameSource::Uri]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let (name, help) = match self {
            NameSource::Cn => ("cn", "The subject's common name"),
            NameSource::Dn => ("dn", "The whole subject, which is RabbitMQ's default"),
            NameSource::Dns => ("dns", "An alternative name of type DNS"),
            NameSource::Email => ("email", "An alternative name of type email"),
            NameSource::Uri => ("uri", "An alternative name of type URI"),
        };
        Some(PossibleValue::new(name).help(help))
    }
}
