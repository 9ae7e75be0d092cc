//! The trace record, as `docs/records.md` describes it.

use std::io::Write;
use std::sync::Arc;

use super::by_client::ByClient;
use super::options::Options;
use crate::correlate::fingerprint;
use crate::json::{Hex, List, Members, Object, Put, ToJson, Verbatim};
use crate::model::{
    Assumptions, Body, Candidates, Client, Event, Fingerprint, Form, Hop, Kind, Link, Message, Nanos, Publisher,
    Record, SECOND, Stamp, Timestamp, Value,
};

/// The values of these keys depend on how much of a body is kept.
pub(crate) const BODY_KEYS: [&str; 3] = ["body", "body_encoding", "body_truncated"];
/// Every time has this length: years have four digits, as 64 bits of nanoseconds reach from 1677 to 2262.
const TIME_LEN: usize = "\"2026-12-25T16:30:13.120456Z\"".len();

/// Renders records. What many records share is rendered once.
pub(crate) struct Jsonl {
    payload_bytes: usize,
    /// The names of the capture files are left out here if there is only one.
    files: Arc<[String]>,
    clients: ByClient<Fragments>,
    /// `time` holds the text of this second, so that only the fraction is written for each record.
    second: Option<i64>,
    time: [u8; TIME_LEN],
}

/// A client's entries, rendered for its own records and for the deliveries of its publishes.
struct Fragments {
    own: Vec<u8>,
    as_publisher: Vec<u8>,
}

fn micros(nanos: Nanos) -> i64 {
    nanos / 1000
}

fn identity(client: &Client, object: &mut impl Put) {
    object.put("client_ip", client.address.ip()).put("client_port", client.address.port()).put("user", &client.user);
}

fn connection(client: &Client, object: &mut impl Put) {
    object.put("protocol", client.protocol.name()).put("connection", client.connection);
    identity(client, object);
    object
        .put("vhost", &client.vhost)
        .put_some("connection_name", client.name.as_ref())
        .put_if("websocket", client.is_websocket)
        .put_some("proxy_ip", client.proxy.map(|proxy| proxy.ip()))
        .put_some("proxy_port", client.proxy.map(|proxy| proxy.port()))
        .put("server_ip", client.server.ip())
        .put("server_port", client.server.port())
        .put_some("node", client.node.as_ref());
}

impl Fragments {
    fn new(client: &Client) -> Fragments {
        let mut own = Vec::with_capacity(256);
        let mut as_publisher = Vec::with_capacity(96);
        connection(client, &mut Object::begin(&mut own));
        identity(client, &mut Object::begin(&mut as_publisher));
        Fragments { own, as_publisher }
    }
}

impl Jsonl {
    pub(crate) fn new(Options { payload_bytes, files, .. }: &Options) -> Jsonl {
        let files = if files.len() > 1 { files.clone() } else { Arc::default() };
        Jsonl { payload_bytes: *payload_bytes, files, clients: ByClient::default(), second: None, time: [0; TIME_LEN] }
    }

    /// Returns the time as a JSON string, with its quotes.
    #[inline(always)]
    fn time(&mut self, time: Timestamp) -> [u8; TIME_LEN] {
        let second = time.0.div_euclid(SECOND);
        let fraction = micros(time.0.rem_euclid(SECOND));
        if self.second.replace(second) != Some(second) {
            let _ = write!(&mut self.time[..], "\"{}\"", time.rfc3339());
        }
        let mut text = self.time;
        // The million keeps the leading zeros.
        let mut digits = itoa::Buffer::new();
        text[TIME_LEN - 8..TIME_LEN - 2].copy_from_slice(&digits.format(1_000_000 + fraction as u32).as_bytes()[1..]);
        text
    }

    /// Returns a record's JSON line without its newline.
    pub(crate) fn line(&mut self, record: &Record) -> String {
        let mut line = Vec::with_capacity(1024);
        self.write(record, &mut line);
        line.pop();
        String::from_utf8(line).unwrap_or_default()
    }

    pub(crate) fn write(&mut self, record: &Record, out: &mut Vec<u8>) {
        let object = &mut Object::begin(out);
        self.put(record, object);
        object.end();
        out.push(b'\n');
    }

    /// Hands `object` the entries of a record.
    pub(super) fn put(&mut self, record: &Record, object: &mut impl Put) {
        self.stamp(record, object);
        let client = &record.client;
        object.put_rendered(&self.clients.get(client, Fragments::new).own, |object| connection(client, object));
        self.event(record, object);
    }

    fn stamp(&mut self, record: &Record, object: &mut impl Put) {
        let time = record.stamp.time.known().map(|time| self.time(time));
        object
            .put_some("id", (record.id > 0).then_some(record.id))
            .put("event", record.event_name())
            .put("time", time.as_ref().map(|text| Verbatim(text)))
            .put("packet", (record.stamp.packet > 0).then_some(record.stamp.packet))
            .put_some("file", self.files.get(record.stamp.file as usize));
    }

    fn event(&mut self, record: &Record, object: &mut impl Put) {
        match &record.event {
            Event::Message(message) => self.message(record, message, object),
            Event::Outcome(settled) => {
                object.put("of", settled.of).put("outcome", settled.outcome.known());
                object.put_some("outcome_us", settled.after.map(micros));
                object
                    .put_if("outcome_inferred", settled.inferred)
                    .put_if("still_open", settled.is_still_open)
                    .put_some("reason", settled.reason.as_ref());
            }
            Event::Command(command) => {
                object.put_some("channel", command.channel);
                for (name, field) in command.fields.iter() {
                    object.put(name, field);
                }
            }
            Event::Frame(_) => {}
        }
    }

    fn message(&mut self, record: &Record, message: &Message, object: &mut impl Put) {
        let stamp = &record.stamp;
        object
            .put("channel", message.channel)
            .put("exchange", message.exchange())
            .put("routing_key", message.routing_key());
        object.put_some("address", message.address.as_ref());
        match message.kind {
            Kind::Publish => {
                let queues = message.routing.as_ref().and_then(|routing| routing.known_queues());
                object
                    .put("mandatory", message.mandatory)
                    .put("routed_queues", queues.map(|queues| List(queues.iter())))
            }
            Kind::Return => object.put("reply_code", message.reply_code).put("reply_text", message.reply_text()),
            Kind::Deliver | Kind::Get => object
                .put("queue", &message.queue)
                .put_some("consumer_tag", message.consumer_tag())
                .put("delivery_tag", message.delivery_tag)
                .put("redelivered", message.redelivered)
                .put_some("message_count", message.message_count),
        };
        object.put("properties", message.known_properties()).put("body_size", message.body_size);
        object.put_some(
            "decoded_size",
            message
                .decoded_size
                .filter(|_| message.form == Form::AsSent)
                .map(|size| Some(size).filter(|&size| size != Message::TOO_LARGE)),
        );
        if !message.extras().0.is_empty() {
            object.put(record.client.protocol.key_of_extras(), Value::Table(message.extras()));
        }
        object.put_if("body_redacted", message.form == Form::Redacted);
        if let Some(reason) = message.withheld() {
            object.put("body_withheld", reason);
        } else if message.form == Form::Schema {
            object.put("schema", Verbatim(message.kept_body()));
        } else if self.payload_bytes > 0 {
            let (body, is_cut) = message.body(self.payload_bytes);
            match body {
                Body::Text(text) => object.put("body", text).put("body_encoding", Verbatim(b"\"text\"")),
                Body::Binary(bytes) => object.put("body", Hex(bytes)).put("body_encoding", "hex"),
            };
            object.put_if("body_truncated", is_cut);
        }
        object
            .put("fingerprint", message.identity.map(|identity| identity.fingerprint))
            .put("body_fingerprint", message.identity.map(|identity| identity.body))
            .put_if("incomplete", message.is_incomplete())
            .put("outcome", message.outcome.known())
            .put_some("outcome_us", message.outcome_after.map(micros))
            .put_if("outcome_inferred", message.outcome_inferred)
            .put_if("still_open", message.is_still_open)
            .put_some("reason", message.reason.as_ref())
            .put_if("discarded", message.discarded);
        if message.kind != Kind::Publish {
            self.link(stamp, "publish", &message.link, object);
            if let Link::Missing(reason) = message.link {
                object.put("unlinked", reason.name());
            }
        }
        if let Some(crossing) = &message.crossing {
            self.link(stamp, "origin", &crossing.origin, object);
            object.put("hops", List(crossing.hops.iter()));
        }
    }

    #[inline(always)]
    fn link(&mut self, stamp: &Stamp, key: &str, link: &Link, object: &mut impl Put) {
        match link {
            Link::Missing(_) => object.put(key, None::<u8>),
            Link::Unique(publisher) | Link::Order(publisher) => {
                let rendered = &self.clients.get(&publisher.client, Fragments::new).as_publisher;
                let how = if matches!(link, Link::Unique(_)) { "unique" } else { "order" };
                object.put_object(key, &Tied { publisher, how, stamp, rendered })
            }
            Link::Ambiguous(candidates) => object.put_object(key, &**candidates),
        };
    }
}

/// The link of a delivery to one publish.
struct Tied<'a> {
    publisher: &'a Publisher,
    how: &'static str,
    stamp: &'a Stamp,
    /// These are the publisher's entries.
    rendered: &'a [u8],
}

fn any(assumes: Assumptions) -> Option<Assumptions> {
    Some(assumes).filter(|assumes| !assumes.is_empty())
}

impl Members for Tied<'_> {
    fn put_members(&self, object: &mut impl Put) {
        let Publisher { id, client, latency, assumes } = self.publisher;
        object.put("id", id).put("match", self.how).put_rendered(self.rendered, |object| identity(client, object));
        object.put("latency_us", self.stamp.measured(micros(*latency))).put_some("assumes", any(*assumes));
    }
}

impl Members for Candidates {
    fn put_members(&self, object: &mut impl Put) {
        object.put("id", None::<u8>).put("match", "ambiguous");
        object.put("client_ip", self.ip).put("client_port", None::<u8>);
        object.put("user", &self.user).put("candidates", List(self.ids.iter()));
        object.put_if("more_candidates", self.more).put_if("or_uncaptured", self.or_uncaptured);
        object.put_some("assumes", any(self.assumes));
    }
}

impl ToJson for Fingerprint {
    fn write(&self, out: &mut Vec<u8>) {
        const DIGITS_AT: usize = fingerprint::VERSION.len() + 2;
        let mut text = [b'"'; DIGITS_AT + 33];
        text[1..DIGITS_AT - 1].copy_from_slice(fingerprint::VERSION.as_bytes());
        text[DIGITS_AT - 1] = b':';
        let start = out.len() + DIGITS_AT;
        out.extend_from_slice(&text);
        let _ = const_hex::encode_to_slice(self.bits().to_be_bytes(), &mut out[start..start + 32]);
    }
}

impl ToJson for Assumptions {
    fn write(&self, out: &mut Vec<u8>) {
        List(self.names()).write(out);
    }
}

impl ToJson for Hop {
    fn write(&self, out: &mut Vec<u8>) {
        let object = &mut Object::begin(out);
        object.put("via", self.role.name()).put("id", self.record).put("queue", &self.queue);
        if let Some(carrier) = &self.carrier {
            identity(carrier, object);
            object.put("vhost", &carrier.vhost).put("server_ip", carrier.server.ip());
        }
        object.end();
    }
}
