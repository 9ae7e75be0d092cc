//! A span for each publish and each delivery.

mod context;
mod otlp;
mod span;
mod zipkin;

use self::context::SpanContext;
use self::span::Span;
use super::options::Format;
use crate::json::{Entries, ToJson};
use crate::model::{Form, Message, Record};

fn line(span: impl ToJson, out: &mut Vec<u8>) {
    span.write(out);
    out.push(b'\n');
}

pub(super) fn write(format: Format, record: &Record, message: &Message, out: &mut Vec<u8>) {
    let span = || Span { record, message, context: SpanContext::of(record, message) };
    match (format, message.form) {
        (Format::Zipkin, Form::Spans) => out.extend_from_slice(message.kept_body()),
        (Format::Zipkin, _) => line(Entries(|object| zipkin::write(&span(), object)), out),
        (_, Form::Spans) => {
            let collected = serde_json::Deserializer::from_slice(message.kept_body()).into_iter().flatten();
            for span in collected {
                line(Entries(|object| otlp::convert(&span, object)), out);
            }
        }
        _ => line(Entries(|object| otlp::write(&span(), object)), out),
    }
}
