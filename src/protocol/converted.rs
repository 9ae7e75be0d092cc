//! Writes basic properties in the encoding of 0-9-1, to which RabbitMQ converts those of MQTT and STOMP.

use std::borrow::Cow;

use smallvec::SmallVec;

use crate::model::{Array, Property, Table, Value};

pub(super) const LONGEST_SHORT_STRING: usize = u8::MAX as usize;

type Bytes<'a> = Cow<'a, [u8]>;

/// Properties and headers, taken in any order. Of two with one name the first stays, as in the broker.
#[derive(Default)]
pub(super) struct Converted<'a> {
    properties: SmallVec<[(Property, Bytes<'a>); 8]>,
    headers: SmallVec<[(Bytes<'a>, Bytes<'a>); 8]>,
}

impl<'a> Converted<'a> {
    /// Sets a property. A number is given in decimal digits.
    pub(super) fn set(&mut self, property: Property, text: impl Into<Bytes<'a>>) {
        if self.properties.iter().all(|(own, _)| *own != property) {
            self.properties.push((property, text.into()));
        }
    }

    pub(super) fn add_header(&mut self, name: impl Into<Bytes<'a>>, value: impl Into<Bytes<'a>>) {
        self.headers.push((name.into(), value.into()));
    }

    /// Appends the flags and values to `out`. What they have no room for is appended to the table `extras`.
    pub(super) fn encode(mut self, mut out: Vec<u8>, extras: &mut Vec<u8>) -> Vec<u8> {
        debug_assert!(out.is_empty(), "the flags come first");
        if !self.headers.is_empty() {
            self.properties.push((Property::Headers, Cow::default()));
        }
        self.properties.sort_unstable_by_key(|(property, _)| *property);
        out.extend_from_slice(&[0; 2]);
        let mut flags = 0;
        for (property, text) in std::mem::take(&mut self.properties) {
            let before = out.len();
            match property {
                Property::Headers => self.encode_headers(&mut out, extras),
                Property::DeliveryMode | Property::Priority => out.extend(number::<u8>(&text)),
                Property::Timestamp => out.extend(number::<u64>(&text).into_iter().flat_map(u64::to_be_bytes)),
                _ if text.len() <= LONGEST_SHORT_STRING => {
                    out.push(text.len() as u8);
                    out.extend_from_slice(&text);
                }
                _ => {}
            }
            if out.len() > before {
                flags |= property.flag();
            } else {
                Value::Text(&text).write_entry(property.name().as_bytes(), extras);
            }
        }
        out[..2].copy_from_slice(&flags.to_be_bytes());
        out
    }

    fn encode_headers(&mut self, out: &mut Vec<u8>, extras: &mut Vec<u8>) {
        self.headers.sort_by(|(first, _), (second, _)| first.cmp(second));
        let start = out.len();
        out.extend_from_slice(&[0; 4]);
        let mut dropped = Vec::new();
        for same_name in self.headers.chunk_by(|(first, _), (second, _)| first == second) {
            for (place, (name, value)) in same_name.iter().enumerate() {
                if place == 0 && name.len() <= LONGEST_SHORT_STRING {
                    Value::Text(value).write_entry(name, out);
                } else {
                    let mut entry = Vec::new();
                    Value::Text(value).write_entry(name, &mut entry);
                    Value::Table(Table(&entry)).encode(&mut dropped);
                }
            }
        }
        let len = (out.len() - start - 4) as u32;
        out[start..start + 4].copy_from_slice(&len.to_be_bytes());
        if !dropped.is_empty() {
            Value::Array(Array(&dropped)).write_entry(b"other_headers", extras);
        }
    }
}

pub(super) fn number<T: std::str::FromStr>(digits: &[u8]) -> Option<T> {
    str::from_utf8(digits).ok()?.trim().parse().ok()
}
