//! What a publisher says to a broker, and what it hears back. It knows no sockets.
//!
//! Client crates would not do: a replay must send properties byte for byte, and a sink must announce that it hears
//! `connection.blocked`.

use super::wire::content::ContentHeader;
use super::wire::frame::{END, Header, Kind};
use super::wire::method::{self, Argument, Arguments, Decision};
use super::wire::spec::Method;
use crate::model::{Name, OWN_NAME, Property, Protocol, Table, Value};

pub(crate) const GREETING: &[u8] = b"AMQP\x00\x00\x09\x01";
pub(crate) const HEADER_LEN: usize = super::wire::frame::HEADER_LEN;
/// A name, and each property but the headers, may have this many bytes.
pub(crate) const LONGEST_NAME: usize = 255;
const BASIC_CLASS: [u8; 2] = [0, 60];
const EMPTY_TABLE: [u8; 4] = [0; 4];
const NO_TICKET: [u8; 2] = [0; 2];
const PASSIVE: u8 = 1;
const DURABLE: u8 = 2;
const MANDATORY: u8 = 1;

pub(crate) enum Request<'a> {
    StartOk {
        mechanism: &'a str,
        response: &'a [u8],
    },
    TuneOk(Tuning),
    Open {
        vhost: &'a [u8],
    },
    Close,
    CloseOk,
    ChannelOpen,
    ChannelClose,
    ChannelCloseOk,
    ConfirmSelect,
    /// Without a `kind` it only asks whether the exchange is there.
    ExchangeDeclare {
        name: &'a [u8],
        kind: Option<&'a str>,
    },
    QueueDeclare {
        name: &'a [u8],
        passive: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tuning {
    pub(crate) channel_max: u16,
    pub(crate) frame_max: u32,
    pub(crate) heartbeat: u16,
}

/// A message to publish. It is always `mandatory`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Outgoing<'a> {
    pub(crate) exchange: &'a [u8],
    pub(crate) routing_key: &'a [u8],
    /// These are the flags and values, as in a content header.
    pub(crate) properties: &'a [u8],
    pub(crate) body: &'a [u8],
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Reply {
    Start,
    Tune(Tuning),
    /// A request on this channel has been carried out.
    Done {
        channel: u16,
    },
    /// The broker closes a channel, or with channel 0 the connection.
    Close {
        channel: u16,
        code: u64,
        text: Name,
    },
    Blocked(Name),
    Unblocked,
    Confirm {
        tag: u64,
        multiple: bool,
        is_taken: bool,
    },
    Return(Returned),
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Returned {
    pub(crate) exchange: Name,
    pub(crate) routing_key: Name,
    pub(crate) properties: Vec<u8>,
    pub(crate) body: Vec<u8>,
}

/// Joins encoded values, which must come in the order of their flags, into the properties of a content header.
pub(crate) fn encode_properties(values: impl IntoIterator<Item = (Property, Option<Vec<u8>>)>) -> Vec<u8> {
    let mut flags = 0;
    let mut encoded = vec![0; 2];
    for (property, value) in values {
        if let Some(value) = value {
            flags |= property.flag();
            encoded.extend(value);
        }
    }
    encoded[..2].copy_from_slice(&flags.to_be_bytes());
    encoded
}

/// Encodes a short string. The callers refuse longer names, so none is cut here.
pub(crate) fn short(text: &[u8]) -> Vec<u8> {
    let text = &text[..text.len().min(LONGEST_NAME)];
    [&[text.len() as u8], text].concat()
}

pub(crate) fn long(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn write_frame(kind: Kind, channel: u16, parts: &[&[u8]], out: &mut Vec<u8>) {
    out.extend(Header { kind, channel, size: parts.iter().map(|part| part.len()).sum() }.encode());
    for part in parts {
        out.extend_from_slice(part);
    }
    out.push(END);
}

fn method_frame(channel: u16, method: Method, arguments: &[&[u8]]) -> Vec<u8> {
    let (class, id) = method.ids();
    let mut out = Vec::new();
    write_frame(Kind::Method, channel, &[&class.to_be_bytes(), &id.to_be_bytes(), &arguments.concat()], &mut out);
    out
}

pub(crate) fn heartbeat() -> Vec<u8> {
    let mut out = Vec::new();
    write_frame(Kind::Heartbeat, 0, &[], &mut out);
    out
}

fn client_properties() -> Vec<u8> {
    let mut capabilities = Vec::new();
    for name in ["publisher_confirms", "basic.nack", "connection.blocked", "authentication_failure_close"] {
        Value::Bool(true).write_entry(name.as_bytes(), &mut capabilities);
    }
    let mut table = Vec::new();
    for (name, text) in [("connection_name", OWN_NAME), ("product", OWN_NAME), ("version", env!("CARGO_PKG_VERSION"))] {
        Value::Text(text.as_bytes()).write_entry(name.as_bytes(), &mut table);
    }
    Value::Table(Table(&capabilities)).write_entry(b"capabilities", &mut table);
    long(&table)
}

impl Request<'_> {
    pub(crate) fn encode(&self, channel: u16) -> Vec<u8> {
        let frame = |method, arguments: &[&[u8]]| method_frame(channel, method, arguments);
        let goodbye: &[&[u8]] = &[&200u16.to_be_bytes(), &short(b""), &[0; 4]];
        match *self {
            Request::StartOk { mechanism, response } => frame(
                Method::ConnectionStartOk,
                &[&client_properties(), &short(mechanism.as_bytes()), &long(response), &short(b"en_US")],
            ),
            Request::TuneOk(Tuning { channel_max, frame_max, heartbeat }) => frame(
                Method::ConnectionTuneOk,
                &[&channel_max.to_be_bytes(), &frame_max.to_be_bytes(), &heartbeat.to_be_bytes()],
            ),
            Request::Open { vhost } => frame(Method::ConnectionOpen, &[&short(vhost), &short(b""), &[0]]),
            Request::Close => frame(Method::ConnectionClose, goodbye),
            Request::CloseOk => frame(Method::ConnectionCloseOk, &[]),
            Request::ChannelOpen => frame(Method::ChannelOpen, &[&short(b"")]),
            Request::ChannelClose => frame(Method::ChannelClose, goodbye),
            Request::ChannelCloseOk => frame(Method::ChannelCloseOk, &[]),
            Request::ConfirmSelect => frame(Method::ConfirmSelect, &[&[0]]),
            Request::ExchangeDeclare { name, kind } => {
                let flags = if kind.is_some() { DURABLE } else { PASSIVE };
                let kind = short(kind.unwrap_or("direct").as_bytes());
                frame(Method::ExchangeDeclare, &[&NO_TICKET, &short(name), &kind, &[flags], &EMPTY_TABLE])
            }
            Request::QueueDeclare { name, passive } => {
                let flags = if passive { PASSIVE } else { DURABLE };
                frame(Method::QueueDeclare, &[&NO_TICKET, &short(name), &[flags], &EMPTY_TABLE])
            }
        }
    }
}

impl Outgoing<'_> {
    pub(crate) fn encode(&self, channel: u16, frame_max: u32) -> Vec<u8> {
        let route: &[&[u8]] = &[&NO_TICKET, &short(self.exchange), &short(self.routing_key), &[MANDATORY]];
        let mut out = method_frame(channel, Method::BasicPublish, route);
        let size = (self.body.len() as u64).to_be_bytes();
        write_frame(Kind::Header, channel, &[&BASIC_CLASS, &[0, 0], &size, self.properties], &mut out);
        let piece_len = (frame_max as usize).saturating_sub(HEADER_LEN + 1).max(1);
        out.reserve_exact(self.body.len() + self.body.len().div_ceil(piece_len) * (HEADER_LEN + 1));
        for piece in self.body.chunks(piece_len) {
            write_frame(Kind::Body, channel, &[piece], &mut out);
        }
        out
    }
}

/// Gives the length of the frame that begins with this header.
pub(crate) fn frame_len(header: &[u8; HEADER_LEN]) -> Option<usize> {
    Header::parse(header).ok().flatten().map(Header::frame_len)
}

/// Reads a broker's frames, and joins those of a returned message.
#[derive(Default)]
pub(crate) struct Listener {
    /// It has its body size once its header has come.
    returned: Option<(Returned, Option<u64>)>,
}

impl Listener {
    /// Takes one whole frame. The error says why it is none.
    pub(crate) fn hear(&mut self, frame: &[u8]) -> Result<Option<Reply>, &'static str> {
        const MALFORMED: &str = "the broker has sent a malformed frame";
        let (Ok(Some(header)), Some([payload @ .., END])) = (Header::parse(frame), frame.get(HEADER_LEN..)) else {
            return Err(MALFORMED);
        };
        match (header.kind, &mut self.returned) {
            (Kind::Heartbeat, _) => return Ok(None),
            (Kind::Method, _) => {
                let Some((method, arguments)) = method::identify(payload, Protocol::V091) else { return Ok(None) };
                return Ok(self.method(header.channel, method, arguments));
            }
            (Kind::Header, Some((returned, size @ None))) => {
                let header = ContentHeader::parse(payload).ok_or(MALFORMED)?;
                returned.properties = header.properties.into();
                *size = Some(header.body_size);
            }
            (Kind::Body, Some((returned, Some(_)))) => returned.body.extend_from_slice(payload),
            (Kind::Header | Kind::Body, _) => return Err(MALFORMED),
        }
        let whole =
            self.returned.take_if(|(returned, size)| size.is_some_and(|size| returned.body.len() as u64 >= size));
        Ok(whole.map(|(returned, _)| Reply::Return(returned)))
    }

    fn method(&mut self, channel: u16, method: Method, arguments: &[u8]) -> Option<Reply> {
        let argument = |wanted| Arguments::new(method, arguments).find(|(name, _)| *name == wanted);
        let number = |name| if let Some((_, Argument::Number(number))) = argument(name) { number } else { 0 };
        let text =
            |name| if let Some((_, Argument::Text(text))) = argument(name) { text.into() } else { Name::default() };
        match method {
            Method::ConnectionStart => Some(Reply::Start),
            Method::ConnectionTune => Some(Reply::Tune(Tuning {
                channel_max: number("channel_max") as u16,
                frame_max: number("frame_max") as u32,
                heartbeat: number("heartbeat") as u16,
            })),
            Method::ConnectionClose | Method::ChannelClose => {
                Some(Reply::Close { channel, code: number("reply_code"), text: text("reply_text") })
            }
            Method::ConnectionBlocked => Some(Reply::Blocked(text("reason"))),
            Method::ConnectionUnblocked => Some(Reply::Unblocked),
            Method::BasicAck | Method::BasicNack => {
                method::settlement(method, arguments).map(|settled| Reply::Confirm {
                    tag: settled.tag,
                    multiple: settled.multiple,
                    is_taken: settled.decision == Decision::Ack,
                })
            }
            Method::BasicReturn => {
                let returned =
                    Returned { exchange: text("exchange"), routing_key: text("routing_key"), ..Returned::default() };
                self.returned = Some((returned, None));
                None
            }
            Method::ConnectionOpenOk | Method::ConnectionCloseOk | Method::ChannelCloseOk => {
                Some(Reply::Done { channel })
            }
            _ => method.request().map(|_| Reply::Done { channel }),
        }
    }
}
