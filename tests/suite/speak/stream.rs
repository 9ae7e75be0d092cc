//! Encodes frames of the stream protocol, well formed or not.

use super::mqtt::string;
use crate::talk::frames::long;
use crate::talk::{PASSWORD, Talk, Turn, v10};

pub(crate) const PORT: u16 = 5552;
pub(crate) const FIRST: &[u8] = &[0, 1];
pub(crate) const NEXT: &[u8] = &[0, 3];

pub(crate) fn frame(key: u16, parts: &[&[u8]]) -> Vec<u8> {
    long(&[&key.to_be_bytes()[..], &[0, 1], &parts.concat()].concat())
}

/// Adds a request, and its response with this code and rest.
pub(crate) fn call_with<'a>(turn: Turn<'a>, key: u16, request: &[&[u8]], code: u8, rest: &[u8]) -> Turn<'a> {
    const CORRELATION: &[u8] = &[0, 0, 0, 7];
    turn.client(&frame(key, &[CORRELATION, &request.concat()]))
        .broker(&frame(key | 0x8000, &[CORRELATION, &[0, code], rest]))
}

pub(crate) fn call<'a>(turn: Turn<'a>, key: u16, request: &[&[u8]]) -> Turn<'a> {
    call_with(turn, key, request, 1, &[])
}

pub(crate) fn offer<'a>(talk: &'a mut Talk, user: &str, code: u8) -> Turn<'a> {
    let turn = call_with(super::connect(talk, PORT), 0x11, &[&[0; 4]], 1, &[0; 4]);
    call_with(turn, 0x13, &[&string("PLAIN"), &long(format!("\0{user}\0{PASSWORD}").as_bytes())], code, &[])
}

pub(crate) fn login<'a>(talk: &'a mut Talk, user: &str) -> Turn<'a> {
    call(offer(talk, user, 1), 0x15, &[&string("/")])
}

pub(crate) fn create<'a>(turn: Turn<'a>, stream: &str) -> Turn<'a> {
    call(turn, 0x0d, &[&string(stream), &[0; 4]])
}

/// The publisher and the subscription of these helpers both have the id 0.
pub(crate) fn declare_publisher<'a>(turn: Turn<'a>, reference: &str, stream: &str) -> Turn<'a> {
    call(turn, 0x01, &[&[0], &string(reference), &string(stream)])
}

pub(crate) fn subscribe<'a>(turn: Turn<'a>, stream: &str, start: &[u8]) -> Turn<'a> {
    call(turn, 0x07, &[&[0], &string(stream), start, &[0, 10], &[0; 4]])
}

pub(crate) fn entry(body: &str) -> Vec<u8> {
    long(&v10::data(body))
}

/// `kind` is 0 for a plain sub-entry, and 1 to 4 for its compressions.
pub(crate) fn sub_entry(kind: u8, count: u16, unpacked_len: usize, packed: &[u8]) -> Vec<u8> {
    [&[0x80 | kind << 4][..], &count.to_be_bytes(), &(unpacked_len as u32).to_be_bytes(), &long(packed)].concat()
}

/// The entries get rising publishing ids.
pub(crate) fn publish(first_id: u64, entries: &[Vec<u8>]) -> Vec<u8> {
    let numbered = (first_id..).zip(entries).flat_map(|(id, entry)| [&id.to_be_bytes()[..], entry].concat());
    frame(0x02, &[&[0], &(entries.len() as u32).to_be_bytes(), &numbered.collect::<Vec<u8>>()])
}

pub(crate) fn confirm(ids: &[u64]) -> Vec<u8> {
    frame(
        0x03,
        &[&[0], &(ids.len() as u32).to_be_bytes(), &ids.iter().flat_map(|id| id.to_be_bytes()).collect::<Vec<u8>>()],
    )
}

pub(crate) fn deliver(first_offset: u64, entries: &[Vec<u8>]) -> Vec<u8> {
    let data = entries.concat();
    let mut checksum = flate2::Crc::new();
    checksum.update(&data);
    let counts = [&(entries.len() as u16).to_be_bytes()[..], &(entries.len() as u32).to_be_bytes()].concat();
    let sizes = [checksum.sum(), data.len() as u32, 17, 0].map(u32::to_be_bytes).concat();
    frame(0x08, &[&[0, 0x50, 0], &counts, &[0; 16], &first_offset.to_be_bytes(), &sizes, &data])
}
