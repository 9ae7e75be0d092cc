//! Cuts one direction of a stream connection into frames, and those into messages. A message streams through, so a
//! gap in a large chunk costs no more than it has to. Only a sub-entry is gathered whole.

use nom::Parser;
use nom::multi::length_data;
use nom::number::complete::be_u32;

use super::raw::{Place, Raw};
use super::wire::entry::{EntryHead, Packing, SubEntry};
use super::wire::frame::{BatchHead, HEADER_LEN, HEARTBEAT, Header};
use crate::model::Limits;
use crate::model::strings::Parsed;
use crate::protocol::allowance::Allowance;
use crate::protocol::amqp10::Sections;
use crate::protocol::framer;
use crate::protocol::framer::Output;
use crate::protocol::gathering::{Gathered, Gathering};
use crate::transport::tcp::{Cause, Gap};

#[derive(Default)]
pub(crate) struct Framer {
    gathering: Gathering,
    /// The frame in hand has so many bytes left beyond those that are gathered. Without a batch they are skipped.
    left: usize,
    batch: Option<Batch>,
    passing: Option<Passing>,
    allowance: Allowance,
}

/// A Publish or a Deliver whose entries are being read.
struct Batch {
    header: Header,
    head: BatchHead,
    next_offset: u64,
}

/// A message on its way past.
struct Passing {
    place: Place,
    len: usize,
    left: usize,
    /// The first byte says how the rest is read.
    sections: Option<Sections>,
}

impl Passing {
    fn new(place: Place, len: usize) -> Passing {
        Passing { place, len, left: len, sections: None }
    }

    fn add(&mut self, data: &[u8], out: &Output<'_, Raw>) {
        let kept = out.origin.kept_body_bytes;
        // The broker stores any bytes. Those of AMQP 1.0 begin with a descriptor.
        let is_encoded = data.first() == Some(&0);
        let sections = self
            .sections
            .get_or_insert_with(|| if is_encoded { Sections::new(false) } else { Sections::bare(self.len, kept) });
        sections.feed(data, kept);
        self.left -= data.len();
    }

    fn report(self, out: &mut Output<'_, Raw>) {
        let (encoded, fault) = self.sections.unwrap_or_else(|| Sections::new(false)).finish(self.left == 0);
        if let Some(reason) = fault {
            out.malformed(reason);
        }
        out.frame(Raw::Message(Box::new(self.place), encoded));
    }
}

fn needed_for_frame(start: &[u8]) -> Result<usize, &'static str> {
    Ok(Header::parse(start)?.map_or(HEADER_LEN, |header| header.batch_head_len().unwrap_or(header.len)))
}

/// `room` is what the frame has left from the entry's start.
#[inline]
fn needed_for_entry(header: Header, room: usize, start: &[u8]) -> Result<usize, &'static str> {
    let (needed, len) = match EntryHead::parse(header, start) {
        Ok((rest, head)) => {
            let head_len = start.len() - rest.len();
            let is_gathered = head.sub_entry.is_some() && head.data_len <= Limits::BUFFERED_FRAME;
            (head_len + if is_gathered { head.data_len } else { 0 }, head_len.saturating_add(head.data_len))
        }
        Err(nom::Err::Incomplete(nom::Needed::Size(more))) => (start.len() + more.get(), start.len() + more.get()),
        Err(_) => (start.len() + 1, start.len() + 1),
    };
    if len > room { Err("its entries are longer than the frame") } else { Ok(needed) }
}

impl Framer {
    fn frame(&mut self, start: &[u8], out: &mut Output<'_, Raw>) -> Result<(), &'static str> {
        let header = Header::parse(start)?.ok_or("its header is cut short")?;
        if header.sender() == Some(out.origin.from.other()) {
            return Err("its key is one that only the other peer sends");
        }
        if header.key == HEARTBEAT {
            out.heartbeat();
        } else if header.has_entries() {
            let (_, head) =
                BatchHead::parse(header, &start[HEADER_LEN..]).map_err(|_| "its chunk lacks the magic number")?;
            self.left = header.len - start.len();
            self.allowance.earn(header.len.min(1 << 20));
            let has_messages = head.entries > 0 && head.chunk.is_none_or(|chunk| chunk.has_messages);
            let next_offset = head.chunk.map_or(0, |chunk| chunk.first_offset);
            self.batch = has_messages.then_some(Batch { header, head, next_offset });
        } else {
            let bytes = out.batch.store(start);
            out.frame(Raw::Command(bytes));
        }
        Ok(())
    }

    /// Takes the head of an entry, or all of a sub-entry.
    fn entry(&mut self, mut batch: Batch, start: &[u8], out: &mut Output<'_, Raw>) {
        let Ok((data, head)) = EntryHead::parse(batch.header, start) else { return };
        let place = Place {
            owner: batch.head.owner,
            number: head.publishing_id.unwrap_or(batch.next_offset),
            packing: head.sub_entry.map(|sub_entry| sub_entry.packing),
            begins_entry: true,
            filter_value: head.filter_value.map(Box::from),
        };
        match head.sub_entry {
            // What is too large to gather is skipped with the rest of its frame.
            Some(_) if data.len() < head.data_len => {
                return out.gap(Gap { len: self.left as u64, cause: Cause::Limit }, true);
            }
            Some(sub_entry) => self.sub_entry(sub_entry, place, batch.head.chunk.is_some(), data, out),
            None => self.passing = Some(Passing::new(place, head.data_len)),
        }
        batch.next_offset =
            batch.next_offset.wrapping_add(head.sub_entry.map_or(1, |sub_entry| sub_entry.count.into()));
        batch.head.entries -= 1;
        self.batch = (batch.head.entries > 0).then_some(batch);
        self.report_if_over(out);
    }

    fn sub_entry(
        &mut self,
        sub_entry: SubEntry,
        mut place: Place,
        has_offsets: bool,
        packed: &[u8],
        out: &mut Output<'_, Raw>,
    ) {
        let SubEntry { packing, count, unpacked_len } = sub_entry;
        let lose = |cause, out: &mut Output<'_, Raw>| out.gap(Gap { len: packed.len() as u64, cause }, true);
        let unpacked;
        let mut rest = packed;
        if packing != Packing::Plain {
            if unpacked_len > Limits::UNPACKED || !self.allowance.covers(count.into(), unpacked_len) {
                return lose(Cause::Limit, out);
            }
            self.allowance.spend(count.into(), unpacked_len);
            // Some clients leave the sizes of the messages out of the unpacked length.
            let Some(bytes) = packing.unpack(packed, unpacked_len + 4 * usize::from(count)) else {
                return lose(Cause::Unreadable, out);
            };
            unpacked = bytes;
            rest = &unpacked;
        }
        for _ in 0..count {
            let parsed: Parsed<'_, _> = length_data(be_u32).parse_complete(rest);
            let Ok((following, message)) = parsed else { return lose(Cause::Unreadable, out) };
            let mut passing = Passing::new(place.clone(), message.len());
            if !message.is_empty() {
                passing.add(message, out);
            }
            passing.report(out);
            rest = following;
            place.begins_entry = false;
            place.number = place.number.wrapping_add(has_offsets.into());
        }
    }

    fn report_if_over(&mut self, out: &mut Output<'_, Raw>) {
        if let Some(passing) = self.passing.take_if(|passing| passing.left == 0) {
            passing.report(out);
        }
    }
}

impl framer::Framer for Framer {
    type Raw = Raw;

    fn step(&mut self, data: &[u8], out: &mut Output<'_, Raw>) -> Result<usize, &'static str> {
        if let Some(passing) = &mut self.passing {
            let used = data.len().min(passing.left);
            passing.add(&data[..used], out);
            self.left -= used;
            self.report_if_over(out);
            return Ok(used);
        }
        if let Some(batch) = self.batch.take() {
            let room = self.left + self.gathering.bytes().len();
            let Gathered { used, whole } =
                self.gathering.add(data, |start| needed_for_entry(batch.header, room, start))?;
            self.left -= used;
            match whole {
                Some(start) => self.entry(batch, &start, out),
                None => self.batch = Some(batch),
            }
            return Ok(used);
        }
        if self.left > 0 {
            let used = data.len().min(self.left);
            self.left -= used;
            return Ok(used);
        }
        let Gathered { used, whole } = self.gathering.add(data, needed_for_frame)?;
        if let Some(start) = whole {
            self.frame(&start, out)?;
        }
        Ok(used)
    }

    fn take_gathered(&mut self) -> Vec<u8> {
        self.gathering.take()
    }

    fn gap(&mut self, gap: Gap, out: &mut Output<'_, Raw>) -> bool {
        let len = usize::try_from(gap.len).unwrap_or(usize::MAX);
        if let Some(Passing { left, sections, .. }) = self.passing.as_mut().filter(|passing| len <= passing.left) {
            out.gap(gap, false);
            sections.get_or_insert_with(|| Sections::new(false)).lose(len);
            *left -= len;
            self.left -= len;
            self.report_if_over(out);
            return true;
        }
        let has_size = self.left > 0 || self.gathering.bytes().len() >= HEADER_LEN;
        let left = self.shortfall().checked_sub(len).filter(|_| has_size);
        self.abandon(out);
        out.gap(gap, true);
        self.left = left.unwrap_or(0);
        left.is_some()
    }

    fn resume(&mut self) {}

    fn abandon(&mut self, out: &mut Output<'_, Raw>) {
        if let Some(passing) = self.passing.take() {
            passing.report(out);
        }
        self.gathering.take();
        self.batch = None;
        self.left = 0;
    }

    fn shortfall(&self) -> usize {
        let gathered = self.gathering.bytes();
        if self.left > 0 || self.batch.is_some() || gathered.is_empty() {
            return self.left;
        }
        Header::parse(gathered).ok().flatten().map_or(HEADER_LEN, |header| header.len) - gathered.len()
    }

    fn buffered_bytes(&self) -> usize {
        let passing = self.passing.as_ref().and_then(|passing| passing.sections.as_ref());
        self.gathering.bytes().len() + passing.map_or(0, Sections::buffered_bytes)
    }
}
