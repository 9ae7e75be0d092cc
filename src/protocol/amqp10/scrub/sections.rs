//! Scrubs the sections of one message, up to the first that cannot be found.

use super::values::{self, Treatment};
use crate::model::Limits;
use crate::protocol::amqp10::wire::frame::LONGEST_HEAD;
use crate::protocol::amqp10::wire::spec::Composite;
use crate::protocol::amqp10::wire::value::{Head, Item};
use crate::protocol::scrubbing::{Place, Scattered, Scrubber};

/// A request to the broker or to a transaction's coordinator is far smaller than this.
const LARGEST_REQUEST: u64 = 64 << 10;
const NULL: u8 = 0x40;

/// `is_management` says that a body is a request to RabbitMQ, or its answer.
pub(super) fn scrub(bytes: &Scattered, is_management: bool, scrubber: &mut Scrubber<'_, '_>) {
    let mut at = 0;
    while at < bytes.len {
        let start = scrubber.gather(bytes, at..at + LONGEST_HEAD as u64);
        let Ok(Some(head)) = Head::parse(&start) else { return };
        let Some(kind) = head.composite.filter(|kind| kind.is_section()) else { return };
        let data = at + head.len as u64..at + (head.len + head.data_len) as u64;
        let is_body = matches!(kind, Composite::Data | Composite::Value | Composite::Sequence);
        let largest = if is_body { LARGEST_REQUEST } else { Limits::BUFFERED_FRAME as u64 };
        let treatment = match kind {
            _ if data.end - at > largest => None,
            Composite::Header => Some(Treatment::Entries(Place::Headers)),
            Composite::Properties => Some(Treatment::Properties),
            Composite::Value if is_management && head.format & 0xef == 0xc1 => Some(Treatment::Request),
            Composite::Value if is_transaction_control(&scrubber.gather(bytes, at..data.end)) => {
                Some(Treatment::Entries(Place::Headers))
            }
            // A number or the like has no room for anything else.
            _ if is_body && head.format < 0xa0 => Some(Treatment::Hide),
            _ if is_body => None,
            _ if head.format & 0xef == 0xc1 => Some(Treatment::Entries(Place::Headers)),
            _ => Some(Treatment::Hide),
        };
        let whole = treatment.map(|treatment| (treatment, scrubber.gather(bytes, at..data.end)));
        match whole.filter(|(_, encoded)| encoded.len() as u64 == data.end - at) {
            Some((treatment, encoded)) => {
                let scrubbed = values::scrubbed(&encoded, treatment, scrubber.policy);
                scrubber.scatter(bytes, at, &scrubbed);
            }
            None => {
                scrubber.scatter(bytes, at, &start[..head.len]);
                scrubber.hide(bytes, data.clone(), &wrapping(head.format, head.data_len));
            }
        }
        at = data.end;
    }
}

fn is_transaction_control(section: &[u8]) -> bool {
    let kind = Item::parse_content(section).and_then(|(content, _)| content.composite());
    matches!(kind, Some(Composite::Declare | Composite::Discharge))
}

/// Gives the start of a list, map or array of this size that holds nothing but one binary. So a body stays well formed,
/// and does not show its structure.
fn wrapping(format: u8, data_len: usize) -> Vec<u8> {
    if format < 0xc0 {
        return Vec::new();
    }
    let (width, binary) = if format & 0x10 == 0 { (1, 0xa0) } else { (4, 0xb0) };
    let number = |number: usize| (number as u32).to_be_bytes()[4 - width..].to_vec();
    let key: &[u8] = if format & 0xef == 0xc1 { &[NULL] } else { &[] };
    match data_len.checked_sub(2 * width + key.len() + 1) {
        Some(len) => [&number(1 + key.len()), key, &[binary], &number(len)].concat(),
        None if data_len < width => vec![0; data_len],
        None if format >= 0xe0 => [number(0), vec![NULL; data_len - width]].concat(),
        None => [number(data_len - width), vec![NULL; data_len - width]].concat(),
    }
}
