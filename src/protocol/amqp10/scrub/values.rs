//! Scrubs values of the type system. Each result is as long as its input, with zeros for what cannot be read.

use crate::model::Limits;
use crate::protocol::amqp10::wire::value::{Head, Item};
use crate::protocol::scrubbing::{Place, Policy, masked_urls};

/// The fields of the properties section, under the names that records give them.
const PROPERTIES: [&str; 13] = [
    "message_id",
    "user_id",
    "to",
    "subject",
    "reply_to",
    "correlation_id",
    "content_type",
    "content_encoding",
    "absolute_expiry_time",
    "timestamp",
    "app_id",
    "group_sequence",
    "reply_to_group_id",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Treatment {
    /// All of it is hidden, the keys of maps too.
    Hide,
    /// It stays, but for the values of its maps that this place does not keep.
    Entries(Place),
    /// It is the properties section.
    Properties,
    /// It is a request to RabbitMQ's management, or its answer.
    Request,
}

pub(super) fn scrubbed(encoded: &[u8], treatment: Treatment, policy: &mut Policy<'_>) -> Vec<u8> {
    let mut out = Vec::with_capacity(encoded.len());
    Walk { policy, out: &mut out }.item(encoded, treatment, 0);
    out.resize(encoded.len(), 0);
    out
}

/// Gives the number of bytes in which a value of this format has its size, and a list its count.
fn size_width(format: u8) -> usize {
    match format >> 4 {
        0xa | 0xc | 0xe => 1,
        0xb | 0xd | 0xf => 4,
        _ => 0,
    }
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// Each step appends as many bytes as it takes from its input, and gives the rest of the input.
struct Walk<'a, 'p> {
    policy: &'a mut Policy<'p>,
    out: &'a mut Vec<u8>,
}

impl Walk<'_, '_> {
    fn constructor<'i>(&mut self, input: &'i [u8]) -> Option<(u8, &'i [u8])> {
        let head = Head::parse(input).ok()??;
        let (constructor, rest) = input.split_at(head.len - size_width(head.format));
        self.out.extend_from_slice(constructor);
        Some((head.format, rest))
    }

    fn item<'i>(&mut self, input: &'i [u8], treatment: Treatment, depth: usize) -> Option<&'i [u8]> {
        let (format, rest) = self.constructor(input)?;
        self.value(format, rest, treatment, depth)
    }

    fn value<'i>(&mut self, format: u8, input: &'i [u8], treatment: Treatment, depth: usize) -> Option<&'i [u8]> {
        let (size, rest) = input.split_at_checked(size_width(format))?;
        let len = match format >> 4 {
            0x4 => 0,
            fixed @ 0x5..=0x9 => 1 << (fixed - 0x5),
            _ => number(size) as usize,
        };
        let (data, rest) = rest.split_at_checked(len)?;
        self.out.extend_from_slice(size);
        let end = self.out.len() + len;
        if format < 0xc0 {
            let new = if treatment == Treatment::Hide { self.stand_in(format, data) } else { masked_urls(data) };
            self.out.extend_from_slice(&new);
        } else if depth < Limits::NESTING {
            self.items(format, data, treatment, depth + 1);
        }
        self.out.resize(end, 0);
        Some(rest)
    }

    fn items(&mut self, format: u8, data: &[u8], treatment: Treatment, depth: usize) -> Option<()> {
        let (count, mut rest) = data.split_at_checked(size_width(format))?;
        self.out.extend_from_slice(count);
        let count = number(count) as usize;
        match format & 0xef {
            0xc0 => {
                for place in 0..count {
                    rest = self.item(rest, self.of_field(treatment, place), depth)?;
                }
            }
            0xc1 => {
                let is_binding = treatment == Treatment::Request && has_binding_key(rest, count);
                for _ in 0..count / 2 {
                    let key = Item::parse(rest)?.0.text().unwrap_or_default();
                    let of_key =
                        if treatment == Treatment::Hide { treatment } else { Treatment::Entries(Place::Headers) };
                    rest = self.item(rest, of_key, depth)?;
                    rest = self.item(rest, self.of_entry(treatment, key, is_binding), depth)?;
                }
            }
            0xe0 => {
                let (format, elements) = self.constructor(rest)?;
                rest = elements;
                // Elements may take no bytes, and then their count is no measure of the work.
                for _ in 0..count.min(rest.len()) {
                    rest = self.value(format, rest, treatment, depth)?;
                }
            }
            _ => {}
        }
        Some(())
    }

    fn of_field(&self, list: Treatment, place: usize) -> Treatment {
        match (list, PROPERTIES.get(place)) {
            (Treatment::Properties, Some(name)) if !self.policy.redacts(name.as_bytes()) => {
                Treatment::Entries(Place::Headers)
            }
            (Treatment::Properties, _) => Treatment::Hide,
            _ => list,
        }
    }

    fn of_entry(&self, map: Treatment, key: &[u8], is_binding: bool) -> Treatment {
        match map {
            Treatment::Request if key == b"arguments" && is_binding => Treatment::Entries(Place::Binding),
            Treatment::Request if key == b"arguments" => Treatment::Entries(Place::Arguments),
            Treatment::Request => Treatment::Entries(Place::Headers),
            Treatment::Entries(place) if self.policy.keeps(place, key) => Treatment::Entries(Place::Kept),
            Treatment::Entries(_) | Treatment::Hide | Treatment::Properties => Treatment::Hide,
        }
    }

    /// Numbers, times and texts get the stand-ins that they have in 0-9-1, to which RabbitMQ converts them.
    fn stand_in(&mut self, format: u8, data: &[u8]) -> Vec<u8> {
        let pseudonyms = &mut self.policy.pseudonyms;
        match format {
            0x56 => vec![u8::from(data != [0])],
            0x50 | 0x52 | 0x53 | 0x60 | 0x70 | 0x80 => pseudonyms.integer(number(data).into(), data.len()),
            0x51 | 0x54 | 0x55 | 0x61 | 0x71 | 0x81 => {
                let unused_bits = 64 - 8 * data.len();
                pseudonyms.integer(((number(data) << unused_bits) as i64 >> unused_bits).into(), data.len())
            }
            0x72 => pseudonyms.float(f32::from_bits(number(data) as u32).into()).to_be_bytes().into(),
            0x82 => f64::from(pseudonyms.float(f64::from_bits(number(data)))).to_be_bytes().into(),
            0x83 => (pseudonyms.seconds(number(data) as i64 / 1000) * 1000).to_be_bytes().into(),
            0x73 => vec![0, 0, 0, pseudonyms.text(data)[0]],
            _ => pseudonyms.text(data),
        }
    }
}

fn has_binding_key(mut entries: &[u8], count: usize) -> bool {
    let items = std::iter::from_fn(|| {
        let (item, rest) = Item::parse(entries)?;
        entries = rest;
        Some(item)
    });
    items.take(count).step_by(2).any(|key| key.text() == Some(b"binding_key"))
}
