//! Encodes AMQP 0-9-1 frames, well formed or not.

pub(crate) const HEARTBEAT: &[u8] = &[8, 0, 0, 0, 0, 0, 0, 0xce];
pub(crate) const GREETING: &[u8] = b"AMQP\x00\x00\x09\x01";
pub(crate) const EMPTY_TABLE: &[u8] = &[0; 4];
pub(crate) const NO_PROPERTIES: &[u8] = &[0; 2];

pub(crate) fn short(text: &str) -> Vec<u8> {
    [&[text.len() as u8], text.as_bytes()].concat()
}

pub(crate) fn long(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// A table entry whose value is a type letter and its encoding.
pub(crate) fn entry(name: &str, letter: u8, value: &[u8]) -> Vec<u8> {
    [&short(name), &[letter][..], value].concat()
}

pub(crate) fn text_entry(name: &str, text: &str) -> Vec<u8> {
    entry(name, b'S', &long(text.as_bytes()))
}

/// Properties that consist of these headers.
pub(crate) fn headers(entries: &[Vec<u8>]) -> Vec<u8> {
    [vec![0x20, 0], long(&entries.concat())].concat()
}

pub(crate) fn frame(kind: u8, channel: u16, payload: &[u8]) -> Vec<u8> {
    [&[kind][..], &channel.to_be_bytes(), &long(payload), &[0xce]].concat()
}

pub(crate) fn method(channel: u16, (class, id): (u16, u16), arguments: &[&[u8]]) -> Vec<u8> {
    frame(1, channel, &[&class.to_be_bytes()[..], &id.to_be_bytes(), &arguments.concat()].concat())
}

pub(crate) fn content_header(channel: u16, body_size: usize, properties: &[u8]) -> Vec<u8> {
    frame(2, channel, &[&[0, 60, 0, 0][..], &(body_size as u64).to_be_bytes(), properties].concat())
}

pub(crate) fn content(channel: u16, properties: &[u8], body: &[u8]) -> Vec<u8> {
    let bodies = body.chunks(131_064).flat_map(|chunk| frame(3, channel, chunk));
    content_header(channel, body.len(), properties).into_iter().chain(bodies).collect()
}

pub(crate) fn publish_method(channel: u16, exchange: &str, key: &str) -> Vec<u8> {
    method(channel, (60, 40), &[&[0, 0], &short(exchange), &short(key), &[1]])
}

pub(crate) fn publish(channel: u16, exchange: &str, key: &str, properties: &[u8], body: &[u8]) -> Vec<u8> {
    [publish_method(channel, exchange, key), content(channel, properties, body)].concat()
}
