//! Says whether a packet can begin at some bytes. MQTT has no marker, so only a topic makes one distinctive.

use super::fixed::{Fixed, Kind, Version};
use super::packet::{Control, PublishHead};
use super::properties::TOPIC_ALIAS;
use crate::protocol::probe::Probe;

/// A packet with a longer topic, or a longer one that is no PUBLISH, is not believed in a search.
const LONGEST_TOPIC: usize = 1024;
const LONGEST_CONTROL: usize = 4096;

#[inline]
pub(crate) fn probe(bytes: &[u8]) -> Probe {
    let fixed = match Fixed::parse(bytes) {
        Ok(Some(fixed)) => fixed,
        Ok(None) => return Probe::Partial { distinctive: false },
        Err(_) => return Probe::No,
    };
    if fixed.kind == Kind::Publish {
        return publish(fixed, bytes);
    }
    if fixed.end > LONGEST_CONTROL {
        return Probe::No;
    }
    if bytes.len() < fixed.end {
        return Probe::Partial { distinctive: false };
    }
    let distinctive = match [Version::V3, Version::V5].into_iter().find_map(|own| Control::parse(fixed, own, bytes)) {
        Some(Control::Connect(_)) => true,
        Some(Control::Subscribe { filters, .. }) => {
            filters.iter().all(|(filter, _)| filter.len() > 2 && is_text(filter))
        }
        Some(_) => false,
        None => return Probe::No,
    };
    Probe::Frame { len: fixed.end, distinctive, sender: fixed.kind.sender() }
}

fn is_text(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| !byte.is_ascii_control()) && str::from_utf8(bytes).is_ok()
}

fn publish(fixed: Fixed, bytes: &[u8]) -> Probe {
    let Some(&len) = bytes[fixed.start..].first_chunk() else {
        return if fixed.end < fixed.start + 2 { Probe::No } else { Probe::Partial { distinctive: false } };
    };
    let topic_len = usize::from(u16::from_be_bytes(len));
    let id_len = if fixed.qos() > 0 { 2 } else { 0 };
    if topic_len > LONGEST_TOPIC
        || fixed.start + 2 + topic_len + id_len > fixed.end
        || (fixed.is_duplicate() && fixed.qos() == 0)
    {
        return Probe::No;
    }
    let Some((head, _)) = PublishHead::parse(fixed, Version::V3, bytes) else {
        return Probe::Partial { distinctive: false };
    };
    if !is_text(head.topic) || head.topic.contains(&b'#') || head.id == Some(0) {
        return Probe::No;
    }
    let is_whole = bytes.len() >= fixed.end;
    if head.topic.is_empty() {
        match PublishHead::parse(fixed, Version::V5, &bytes[..bytes.len().min(LONGEST_CONTROL)]) {
            Some((head, _)) if head.properties.suit_publish() && head.properties.number(TOPIC_ALIAS).is_some() => {}
            None if !is_whole => return Probe::Partial { distinctive: false },
            _ => return Probe::No,
        }
    }
    // One or two letters come about by chance.
    let distinctive = !matches!(head.topic.len(), 1 | 2);
    if is_whole { Probe::Frame { len: fixed.end, distinctive, sender: None } } else { Probe::Partial { distinctive } }
}
