//! A frame is a command, lines of headers, an empty line, a body and a NUL.

use std::borrow::Cow;

use memchr::{memchr, memchr_iter};
use nom::Parser;
use nom::bytes::complete::{tag, take_until};
use nom::sequence::terminated;

use crate::model::strings::Parsed;
use crate::model::{Peer, Protocol};
use crate::protocol::converted::number;
use crate::protocol::probe::{Greeting, Probe};

/// In a search, a frame is believed only if its head ends within this many bytes, and so does a body without a length.
const PROBED_BYTES: usize = 64 << 10;
const PROBED_HEADERS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Command {
    Connect,
    Send,
    Subscribe,
    Unsubscribe,
    Ack,
    Nack,
    Begin,
    Commit,
    Abort,
    Disconnect,
    Connected,
    Message,
    Receipt,
    Error,
}

const COMMANDS: [(&[u8], Command); 15] = [
    (b"MESSAGE", Command::Message),
    (b"SEND", Command::Send),
    (b"ACK", Command::Ack),
    (b"RECEIPT", Command::Receipt),
    (b"NACK", Command::Nack),
    (b"BEGIN", Command::Begin),
    (b"COMMIT", Command::Commit),
    (b"ABORT", Command::Abort),
    (b"SUBSCRIBE", Command::Subscribe),
    (b"UNSUBSCRIBE", Command::Unsubscribe),
    (b"CONNECT", Command::Connect),
    (b"STOMP", Command::Connect),
    (b"CONNECTED", Command::Connected),
    (b"DISCONNECT", Command::Disconnect),
    (b"ERROR", Command::Error),
];

impl Command {
    pub(crate) fn sender(self) -> Peer {
        match self {
            Command::Connected | Command::Message | Command::Receipt | Command::Error => Peer::Broker,
            _ => Peer::Client,
        }
    }

    /// Reads the first line, and gives what follows it. Returns `Ok(None)` while the bytes may become a command.
    #[inline]
    pub(crate) fn parse(input: &[u8]) -> Result<Option<(Command, &[u8])>, &'static str> {
        let len = input.iter().take(12).take_while(|byte| byte.is_ascii_uppercase()).count();
        let (word, rest) = input.split_at(len);
        let found = match rest {
            [] | [b'\r'] if COMMANDS.iter().any(|(name, _)| name.starts_with(word)) => return Ok(None),
            [b'\n', rest @ ..] | [b'\r', b'\n', rest @ ..] => {
                COMMANDS.iter().find(|(name, _)| *name == word).map(|&(_, command)| (command, rest))
            }
            _ => None,
        };
        found.map(Some).ok_or("its command is unknown")
    }
}

/// An iterator over the headers not yet read, with their escapes. It stops at the first line that is no header.
#[derive(Clone, Copy)]
pub(crate) struct Headers<'a>(pub(crate) &'a [u8]);

#[inline]
fn line(input: &[u8]) -> Parsed<'_, &[u8]> {
    let (rest, line) = terminated(take_until(&b"\n"[..]), tag(&b"\n"[..])).parse(input)?;
    Ok((rest, line.strip_suffix(b"\r").unwrap_or(line)))
}

impl<'a> Iterator for Headers<'a> {
    type Item = (&'a [u8], &'a [u8]);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (rest, line) = line(self.0).ok()?;
        let colon = line.iter().position(|&byte| byte == b':')?;
        self.0 = rest;
        Some((&line[..colon], &line[colon + 1..]))
    }
}

impl<'a> Headers<'a> {
    /// Of repeated headers, the first counts.
    pub(crate) fn get(mut self, wanted: &[u8]) -> Option<&'a [u8]> {
        self.find(|(name, _)| *name == wanted).map(|(_, value)| value)
    }
}

/// A head that has been read to its empty line.
pub(crate) struct Head<'a> {
    pub(crate) command: Command,
    pub(crate) headers: Headers<'a>,
    pub(crate) content_length: Option<u64>,
    pub(crate) len: usize,
}

impl<'a> Head<'a> {
    /// Returns `Ok(None)` until the whole head is there.
    #[inline]
    pub(crate) fn parse(input: &'a [u8], most_headers: usize) -> Result<Option<Head<'a>>, &'static str> {
        let Some((command, start)) = Command::parse(input)? else { return Ok(None) };
        let mut unread = Headers(start);
        let mut content_length = None;
        for (name, value) in unread.by_ref().take(most_headers) {
            if name == b"content-length" && content_length.is_none() {
                content_length =
                    Some(number::<u32>(value).ok_or("its content-length is no number, or is over the limit")?.into());
            }
        }
        match unread.0 {
            [b'\n', rest @ ..] | [b'\r', b'\n', rest @ ..] => {
                Ok(Some(Head { command, headers: Headers(start), content_length, len: input.len() - rest.len() }))
            }
            rest if memchr(b'\n', rest).is_none() => Ok(None),
            _ => Err("one of its headers has no colon, or it has too many"),
        }
    }
}

/// Finds the end of the first empty line.
pub(crate) fn end_of_head(bytes: &[u8]) -> Option<usize> {
    memchr_iter(b'\n', bytes).find_map(|place| match bytes[place + 1..] {
        [b'\n', ..] => Some(place + 2),
        [b'\r', b'\n', ..] => Some(place + 3),
        _ => None,
    })
}

/// Undoes the escapes of 1.1 and 1.2, as RabbitMQ does in every version. An unknown one stays as it is.
#[inline]
pub(crate) fn unescape(mut text: &[u8]) -> Cow<'_, [u8]> {
    let mut plain = Vec::new();
    while let Some(place) = memchr(b'\\', text) {
        let (byte, len) = match text.get(place + 1) {
            Some(b'n') => (b'\n', 2),
            Some(b'r') => (b'\r', 2),
            Some(b'c') => (b':', 2),
            Some(b'\\') => (b'\\', 2),
            _ => (b'\\', 1),
        };
        plain.extend_from_slice(&text[..place]);
        plain.push(byte);
        text = &text[place + len..];
    }
    if plain.is_empty() {
        return text.into();
    }
    plain.extend_from_slice(text);
    plain.into()
}

pub(crate) fn greeting(start: &[u8]) -> Option<Greeting> {
    let fits = |line: &&[u8]| line.iter().zip(start).all(|(expected, seen)| expected == seen);
    let line = [&b"CONNECT\n"[..], b"CONNECT\r\n", b"STOMP\n", b"STOMP\r\n"].into_iter().find(fits)?;
    Some(if start.len() < line.len() {
        Greeting::Unfinished
    } else {
        Greeting::Speaks { protocol: Protocol::Stomp, skip: 0 }
    })
}

#[inline]
pub(crate) fn probe(bytes: &[u8]) -> Probe {
    match bytes {
        [] | [b'\r'] => Probe::Partial { distinctive: false },
        [b'\n', ..] => Probe::Frame { len: 1, distinctive: false, sender: None },
        [b'\r', b'\n', ..] => Probe::Frame { len: 2, distinctive: false, sender: None },
        [b'A'..=b'U', ..] => probe_frame(bytes),
        _ => Probe::No,
    }
}

fn probe_frame(bytes: &[u8]) -> Probe {
    let probed = &bytes[..bytes.len().min(PROBED_BYTES)];
    let unfinished = |distinctive| if bytes.len() < PROBED_BYTES { Probe::Partial { distinctive } } else { Probe::No };
    let head = match Head::parse(probed, PROBED_HEADERS) {
        Ok(Some(head)) => head,
        Ok(None) => return unfinished(matches!(Command::parse(probed), Ok(Some(_)))),
        Err(_) => return Probe::No,
    };
    let needs: &[&[u8]] = match head.command {
        Command::Send | Command::Subscribe => &[b"destination"],
        Command::Message => &[b"destination", b"message-id"],
        _ => &[],
    };
    if needs.iter().any(|name| head.headers.get(name).is_none()) {
        return Probe::No;
    }
    let end = match head.content_length {
        Some(len) => usize::try_from(len).unwrap_or(usize::MAX).saturating_add(head.len),
        None => match memchr(0, &probed[head.len..]) {
            Some(len) => head.len + len,
            None => return unfinished(true),
        },
    };
    match bytes.get(end) {
        Some(0) => Probe::Frame { len: end + 1, distinctive: true, sender: Some(head.command.sender()) },
        Some(_) => Probe::No,
        None => Probe::Partial { distinctive: true },
    }
}
