//! Cuts one direction of an MQTT connection into packets. The body of a PUBLISH streams through.

use std::ops::Range;

use super::version::{Known, SAMPLE, Shared};
use super::wire::fixed::{Fixed, Kind, Version, variable_integer};
use super::wire::packet::PublishHead;
use crate::model::Limits;
use crate::protocol::body::Body;
use crate::protocol::framer;
use crate::protocol::framer::Output;
use crate::protocol::gathering::{Gathered, Gathering};
use crate::protocol::passing::{Passed, Passing};
use crate::transport::tcp::Gap;

/// Where the version is not stated, what claims to be longer properties is taken for a body.
const LONGEST_INFERRED_PROPERTIES: usize = 64 << 10;

#[derive(Debug)]
pub(crate) enum Raw {
    /// Any packet but a PUBLISH. It lies within the batch's bytes.
    Control(Known, Range<usize>),
    Publish(Known, Box<Passed>),
}

pub(crate) struct Framer {
    version: Shared,
    gathering: Gathering,
    passing: Option<(Known, Passing)>,
    /// So many bytes are left of a packet that a gap has ruined.
    ruined: usize,
}

/// Returns how many bytes it takes to act on a packet with this start.
#[inline]
fn needed(known: Known, start: &[u8]) -> Result<usize, &'static str> {
    const TOO_LONG: &str = "its size is over the limit";
    let Some(fixed) = Fixed::parse(start)? else { return Ok(start.len() + 1) };
    if fixed.kind != Kind::Publish {
        return if fixed.end > Limits::BUFFERED_CONTROL { Err(TOO_LONG) } else { Ok(fixed.end) };
    }
    let topic_len = start[fixed.start..].first_chunk().map_or(0, |&len| u16::from_be_bytes(len).into());
    let after_id = fixed.start + 2 + topic_len + if fixed.qos() > 0 { 2 } else { 0 };
    if after_id > fixed.end {
        return Err("its topic is longer than the packet");
    }
    if known == Known::Stated(Version::V3) || start.len() < after_id {
        return Ok(after_id);
    }
    let rest = &start[after_id..start.len().min(fixed.end)];
    let end = match (variable_integer(rest), known) {
        (Ok((_, len)), Known::Stated(_)) if len > Limits::BUFFERED_CONTROL => return Err(TOO_LONG),
        (Ok((after, len)), Known::Stated(_)) => after_id + rest.len() - after.len() + len,
        (Ok((_, len)), _) if len <= LONGEST_INFERRED_PROPERTIES => after_id + 4 + len + SAMPLE,
        (Err(nom::Err::Incomplete(_)), _) => start.len() + 1,
        _ => after_id + 4,
    };
    Ok(end.min(fixed.end))
}

impl Framer {
    pub(super) fn new(version: Shared) -> Framer {
        Framer { version, gathering: Gathering::default(), passing: None, ruined: 0 }
    }

    /// `more` bytes of the stream are at hand after `start`.
    fn act(&mut self, start: &[u8], more: usize, out: &mut Output<'_, Raw>) -> Result<(), &'static str> {
        let fixed = Fixed::parse(start)?.ok_or("its header is cut short")?;
        if fixed.kind.sender() == Some(out.origin.from.other()) {
            return Err("its type is one that only the other peer sends");
        }
        match fixed.kind {
            Kind::PingReq | Kind::PingResp if fixed.start == fixed.end => out.heartbeat(),
            Kind::Publish => {
                let known = self.version.see_publish(fixed, start);
                let (_, body) = PublishHead::parse(fixed, known.version().unwrap_or(Version::V3), start)
                    .ok_or("its properties are malformed")?;
                let head = &start[..start.len() - body.len()];
                let kept = if known == Known::Not { 0 } else { out.origin.kept_body_bytes };
                let mut passing =
                    Passing::new(head, Body::new((fixed.end - head.len()) as u64, kept), body.len() + more);
                passing.add(body);
                self.passing = Some((known, passing));
                self.report_if_over(out);
            }
            _ => {
                let known = self.version.see_control(fixed, start);
                let bytes = out.batch.store(start);
                out.frame(Raw::Control(known, bytes));
            }
        }
        Ok(())
    }

    fn report_if_over(&mut self, out: &mut Output<'_, Raw>) {
        if self.passing.as_ref().is_some_and(|(_, passing)| passing.body.remaining == 0) {
            self.report(out);
        }
    }

    fn report(&mut self, out: &mut Output<'_, Raw>) {
        let Some((known, passing)) = self.passing.take() else { return };
        let mut passed = Box::new(passing.finish());
        if known == Known::Not {
            // Its first byte is either the body's or says that there are no properties.
            passed.body_size = None;
            passed.body_hash = None;
        }
        out.frame(Raw::Publish(known, passed));
    }

    /// Gives the number of bytes that the packet in hand has left, if its header has come.
    fn left(&self) -> Option<usize> {
        let gathered = self.gathering.bytes();
        match &self.passing {
            Some((_, passing)) => Some(passing.body.remaining as usize),
            None if gathered.is_empty() => Some(self.ruined),
            None => Some(Fixed::parse(gathered).ok()??.end - gathered.len()),
        }
    }
}

impl framer::Framer for Framer {
    type Raw = Raw;

    fn step(&mut self, data: &[u8], out: &mut Output<'_, Raw>) -> Result<usize, &'static str> {
        if let Some((_, passing)) = &mut self.passing {
            let used = passing.add(data);
            self.report_if_over(out);
            return Ok(used);
        }
        if self.ruined > 0 {
            let used = self.ruined.min(data.len());
            self.ruined -= used;
            return Ok(used);
        }
        let known = self.version.get();
        let Gathered { used, whole } = self.gathering.add(data, |start| needed(known, start))?;
        if let Some(start) = whole {
            self.act(&start, data.len() - used, out)?;
        }
        Ok(used)
    }

    fn take_gathered(&mut self) -> Vec<u8> {
        self.gathering.take()
    }

    fn gap(&mut self, gap: Gap, out: &mut Output<'_, Raw>) -> bool {
        let left = self.left().and_then(|left| left.checked_sub(usize::try_from(gap.len).ok()?));
        if let (Some((_, passing)), Some(_)) = (&mut self.passing, left) {
            out.gap(gap, false);
            passing.body.lose(gap.len);
            self.report_if_over(out);
            return true;
        }
        self.abandon(out);
        out.gap(gap, true);
        self.ruined = left.unwrap_or(0);
        left.is_some()
    }

    fn resume(&mut self) {}

    fn abandon(&mut self, out: &mut Output<'_, Raw>) {
        self.report(out);
        self.gathering.take();
        self.ruined = 0;
    }

    fn shortfall(&self) -> usize {
        self.left().unwrap_or(1)
    }

    fn buffered_bytes(&self) -> usize {
        self.gathering.bytes().len() + self.passing.as_ref().map_or(0, |(_, passing)| passing.buffered_bytes())
    }
}
