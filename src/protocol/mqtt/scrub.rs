//! Scrubs one direction of an MQTT connection, packet by packet.
//!
//! Any guess could take a body for a topic, or for properties. So this needs the first packet, which shows the version,
//! and it ends where a hole hides the start of a packet.

use super::wire::fixed::{Fixed, Kind, Version};
use super::wire::packet::{Connect, Control, PublishHead};
use super::wire::properties::{CONTENT_TYPE, CORRELATION_DATA, Properties, RESPONSE_TOPIC, Value};
use crate::model::Limits;
use crate::protocol::sasl;
use crate::protocol::scrubbing::{Place, Policy, Scattered, Scrubber, overwrite};
use crate::transport::spool::Offset;

const LONGEST_FIXED_HEADER: usize = 5;
const AUTHENTICATION_DATA: u8 = 0x16;

pub(super) fn scrub(mut at: Offset, is_in_step: bool, scrubber: &mut Scrubber<'_, '_>) -> Option<()> {
    let mut version = None;
    loop {
        let fixed = Fixed::parse(scrubber.editor.read(at, LONGEST_FIXED_HEADER)).ok()??;
        let captured = scrubber.editor.read(at, fixed.end.min(Limits::BUFFERED_CONTROL)).to_vec();
        version = version.or_else(|| version_of(fixed, &captured).filter(|_| is_in_step));
        let scrubbed = if fixed.kind == Kind::Publish {
            publish(at, fixed, version?, &captured, scrubber)
        } else {
            control(fixed, version?, &captured, scrubber.policy)
        };
        scrubber.editor.write(at, scrubbed.as_deref().unwrap_or(&captured[..fixed.start]));
        at += fixed.end as i64;
    }
}

/// Only in MQTT 5 does a CONNACK have properties.
fn version_of(fixed: Fixed, packet: &[u8]) -> Option<Version> {
    match Control::parse(fixed, Version::V5, packet)? {
        Control::Connect(connect) => Some(connect.version()),
        Control::ConnAck { .. } => Some(if fixed.end - fixed.start > 2 { Version::V5 } else { Version::V3 }),
        _ => None,
    }
}

/// Hides the body, and gives all that comes before it.
fn publish(
    at: Offset,
    fixed: Fixed,
    version: Version,
    packet: &[u8],
    scrubber: &mut Scrubber<'_, '_>,
) -> Option<Vec<u8>> {
    let (head, body) = PublishHead::parse(fixed, version, packet)?;
    let mut out = packet[..packet.len() - body.len()].to_vec();
    properties(head.properties, packet, &mut out, scrubber.policy);
    let body = Scattered::of(at + out.len() as i64..at + fixed.end as i64);
    scrubber.hide(&body, 0..body.len, &[]);
    Some(out)
}

fn control(fixed: Fixed, version: Version, packet: &[u8], policy: &mut Policy<'_>) -> Option<Vec<u8>> {
    let parsed = Control::parse(fixed, version, packet)?;
    let mut out = packet.to_vec();
    if let Control::Connect(own) = &parsed {
        connect(own, packet, &mut out, policy);
        return Some(out);
    }
    // The properties follow the packet's id and its reason code, where it has those.
    let before = match fixed.kind {
        Kind::Disconnect | Kind::Auth => 1,
        Kind::PubAck | Kind::PubRec | Kind::PubRel | Kind::PubComp => 3,
        _ => 2,
    };
    if version == Version::V5
        && let Some(rest) = packet.get(fixed.start + before..).filter(|rest| !rest.is_empty())
    {
        properties(Properties::parse(rest).ok()?.1, packet, &mut out, policy);
    }
    Some(out)
}

fn connect(connect: &Connect<'_>, packet: &[u8], out: &mut [u8], policy: &mut Policy<'_>) {
    properties(connect.properties, packet, out, policy);
    if let Some(will) = &connect.will {
        properties(will.head.properties, packet, out, policy);
        overwrite(out, packet, will.body, &policy.pseudonyms.body(will.body));
    }
    let scrubbed = sasl::scrubbed_pair(connect.user, connect.password, policy.user_claims);
    for (old, new) in [connect.user, connect.password].into_iter().zip(scrubbed) {
        if let Some(old) = old {
            overwrite(out, packet, old, &new);
        }
    }
}

fn properties(properties: Properties<'_>, packet: &[u8], out: &mut [u8], policy: &mut Policy<'_>) {
    for property in properties {
        let (old, is_kept) = match property {
            (AUTHENTICATION_DATA, Value::Bytes(data)) => (data, false),
            (CONTENT_TYPE, Value::Bytes(text)) => (text, !policy.redacts(b"content_type")),
            (CORRELATION_DATA, Value::Bytes(data)) => (data, !policy.redacts(b"correlation_id")),
            (RESPONSE_TOPIC, Value::Bytes(topic)) => (topic, !policy.redacts(b"response_topic")),
            (_, Value::Pair(name, value)) => (value, policy.keeps(Place::Headers, name)),
            (_, Value::Bytes(_) | Value::Number(_)) => continue,
        };
        if !is_kept {
            overwrite(out, packet, old, &policy.pseudonyms.text(old));
        }
    }
}
