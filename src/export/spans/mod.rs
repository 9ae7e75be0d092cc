//! A span for each publish and each delivery.

mod context;
mod otlp;
mod span;
mod zipkin;

use self::span::Span;
use super::by_client::ByClient;
use super::options::Format;
use crate::json::{Entries, ToJson};
use crate::model::{Form, Message, Record};

fn line(span: impl ToJson, out: &mut Vec<u8>) {
    span.write(out);
    out.push(b'\n');
}

/// Renders a batch. Zipkin's endpoints are rendered once for each client.
#[derive(Default)]
pub(super) struct Spans(ByClient<Vec<u8>>);

impl Spans {
    pub(super) fn write(&mut self, format: Format, record: &Record, message: &Message, out: &mut Vec<u8>) {
        match (format, message.form) {
            (Format::Zipkin, Form::Spans) => out.extend_from_slice(message.kept_body()),
            (Format::Zipkin, _) => {
                let endpoints = self.0.get(&record.client, zipkin::endpoints);
                line(Entries(|object| zipkin::write(&Span::of(record, message), endpoints, object)), out);
            }
            (_, Form::Spans) => {
                let collected = serde_json::Deserializer::from_slice(message.kept_body()).into_iter().flatten();
                for span in collected {
                    line(Entries(|object| otlp::convert(&span, object)), out);
                }
            }
            _ => line(Entries(|object| otlp::write(&Span::of(record, message), object)), out),
        }
    }
}
