//! The work that needs a whole body: unpacking, searching and redacting. Afterwards only the preview is kept.

use std::io::Read;

use regex::bytes::Regex;

use super::rules::RuleBook;
use super::schema;
use crate::model::{Form, Health, Limit, Limits, Message, OWN_NAME, Property, Value};

#[derive(Clone, Debug, Default)]
pub(crate) struct Inspection {
    /// This much of a body is left afterwards.
    pub(crate) preview_bytes: usize,
    pub(crate) search: Option<Regex>,
    /// Bodies are unpacked by their `content_encoding`.
    pub(crate) unpack: bool,
    /// Fields of bodies are asked for, so bodies are unpacked, and MessagePack becomes JSON.
    pub(crate) reads_fields: bool,
    pub(crate) limits: Limits,
    /// If there are rules, they say how much is left in place of `preview_bytes`.
    pub(crate) rules: Option<RuleBook>,
    /// Each body is replaced by the names and types of its JSON fields.
    pub(crate) schema: bool,
    /// A body is left whole if it may be a list of spans.
    pub(crate) keeps_spans: bool,
}

/// A small packed body can stand for gigabytes, and every thread may be unpacking one.
const UNPACKED_BYTES: usize = 16 << 20;

impl Inspection {
    /// Says how much of each body the earlier stages have to keep.
    pub(crate) fn needed_bytes(&self) -> usize {
        let reads_bodies = self.search.is_some()
            || self.unpack
            || self.reads_fields
            || self.rules.is_some()
            || self.schema
            || self.keeps_spans;
        let wanted = if reads_bodies { usize::MAX } else { self.preview_bytes };
        wanted.min(self.limits.kept_body_bytes())
    }

    #[inline(always)]
    pub(crate) fn apply(&self, message: &mut Message, health: &mut Health) {
        mark_system(message);
        let kept = message.kept_body().len();
        if kept == self.limits.kept_body_bytes() && message.is_cut_at(kept) {
            health.reached(Limit::KeptBody, 1);
        }
        if self.unpack || self.reads_fields {
            self.unpack(message, health);
        }
        if self.reads_fields {
            message_pack_to_json(message);
        }
        if let Some(search) = &self.search {
            health.packed_bodies += u64::from(message.decoded_size.is_none() && !self.unpack && is_packed(message));
            message.found = search.is_match(message.kept_body())
                || message.properties().any(|(_, value)| holds(search, value, 0))
                || message.extras().any(|(_, value)| holds(search, value, 0));
        }
        let rules = self.rules.as_ref().map(RuleBook::current);
        if message.form == Form::AsSent {
            if self.schema {
                schema::apply(message);
                return;
            }
            if let Some(rules) = &rules {
                rules.redaction.body(message);
            }
        }
        if self.keeps_spans && message.kept_body().trim_ascii_start().starts_with(b"[") {
            // It stays whole until its queue is known. Spans show no bodies, so nothing else of it is written.
            message.form = Form::Spans;
            return;
        }
        message.cut_body(rules.map_or(self.preview_bytes, |rules| rules.largest_payload()));
    }

    /// Unpacks the body. One that is not what its encoding says stays as it is.
    fn unpack(&self, message: &mut Message, health: &mut Health) {
        let packed = message.kept_body();
        let encoding = message.properties().text(Property::ContentEncoding).unwrap_or_default().to_ascii_lowercase();
        let reader: Box<dyn Read> = match &encoding[..] {
            b"gzip" | b"x-gzip" => Box::new(flate2::read::MultiGzDecoder::new(packed)),
            b"deflate" | b"zlib" => Box::new(flate2::read::ZlibDecoder::new(packed)),
            b"zstd" => match zstd::Decoder::new(packed) {
                Ok(decoder) => Box::new(decoder),
                Err(_) => return,
            },
            _ => return,
        };
        let limit = UNPACKED_BYTES.min(self.limits.kept_body_bytes());
        let mut unpacked = Vec::new();
        if reader.take(limit as u64 + 1).read_to_end(&mut unpacked).is_err() {
            health.undecodable_bodies += 1;
            return;
        }
        health.reached(Limit::KeptBody, (unpacked.len() > limit).into());
        message.decoded_size = Some(if unpacked.len() > limit { Message::TOO_LARGE } else { unpacked.len() as u64 });
        message.replace_body(&unpacked[..unpacked.len().min(limit)]);
    }
}

fn is_packed(message: &Message) -> bool {
    let encoding = message.properties().text(Property::ContentEncoding).unwrap_or_default();
    ["gzip", "x-gzip", "deflate", "zlib", "zstd"].iter().any(|name| encoding.eq_ignore_ascii_case(name.as_bytes()))
}

fn message_pack_to_json(message: &mut Message) {
    let kind = message.properties().text(Property::ContentType).unwrap_or_default().to_ascii_lowercase();
    let mut body = message.kept_body();
    if !kind.ends_with(b"msgpack") || body.len() > Limits::JSON_BODY || message.is_cut_at(body.len()) {
        return;
    }
    // The reader counts two levels for each map or array.
    let value = rmpv::decode::read_value_ref_with_max_depth(&mut body, 2 * Limits::NESTING).ok();
    if let Some(json) = value.and_then(|value| serde_json::to_vec(&value.to_owned()).ok()) {
        message.decoded_size = Some(json.len() as u64);
        message.replace_body(&json);
    }
}

fn mark_system(message: &mut Message) {
    let Some(b"trace" | b"log" | b"event") = message.exchange().and_then(|name| name.strip_prefix(b"amq.rabbitmq."))
    else {
        return;
    };
    let traced = message.properties().headers().get(b"properties").and_then(Value::table).unwrap_or_default();
    message.marks.is_own |= traced.text(b"app_id") == Some(OWN_NAME.as_bytes());
    message.marks.is_brokers = true;
}

/// Says whether the search matches anywhere in a value. Header names count as well as values.
fn holds(search: &Regex, value: Value<'_>, depth: usize) -> bool {
    match value {
        Value::Text(bytes) | Value::Bytes(bytes) => search.is_match(bytes),
        Value::Integer { value, .. } => search.is_match(itoa::Buffer::new().format(value).as_bytes()),
        Value::Timestamp(seconds) => search.is_match(itoa::Buffer::new().format(seconds).as_bytes()),
        Value::Array(mut items) if depth < Limits::NESTING => items.any(|item| holds(search, item, depth + 1)),
        Value::Table(mut entries) if depth < Limits::NESTING => {
            entries.any(|(name, value)| search.is_match(name) || holds(search, value, depth + 1))
        }
        _ => false,
    }
}
