//! Passes a capture's TCP segments to a visitor, and then the packets that it wants, in their order.
//!
//! A fragment shows nothing until its packet is whole. So it waits for that, and all later packets wait behind it.

use std::collections::VecDeque;
use std::io;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering};

use etherparse::defrag::IpDefragBuf;

use crate::capture::{Packet, Source};
use crate::model::{HashMap, Nanos, SECOND};
use crate::transport::packet::anatomy::{Anatomy, Fragment, Tcp};

const FRAGMENT_LIFETIME: Nanos = 2 * SECOND;
const MOST_WAITING_BYTES: usize = 8 << 20;
const MOST_UNFINISHED: usize = 128;

pub(super) trait Visitor {
    /// Says whether the segment is wanted. It may change `data`, in which `anatomy` and `tcp` are.
    fn segment(&mut self, packet: &Packet, anatomy: &Anatomy, tcp: &Tcp, data: &mut [u8]) -> io::Result<bool>;

    /// Says whether it changes the segments that it wants.
    fn rewrites(&self) -> bool {
        false
    }

    fn key_log(&mut self, _lines: &[u8]) -> io::Result<()> {
        Ok(())
    }

    fn wanted(&mut self, _packet: &Packet, _data: &[u8]) -> io::Result<()> {
        Ok(())
    }
}

type DatagramId = (u32, [IpAddr; 2], u8);

enum State {
    Wanted,
    Unwanted,
    Fragment(DatagramId, Box<Anatomy>),
}

struct Waiting {
    packet: Packet,
    data: Vec<u8>,
    state: State,
}

#[derive(Default)]
struct Line {
    waiting: VecDeque<Waiting>,
    /// So many packets have left the line, which numbers those in it.
    passed: usize,
    bytes: usize,
    /// Each has the numbers of its fragments in the line.
    unfinished: HashMap<DatagramId, (IpDefragBuf, Vec<usize>)>,
    stray_fragments: u64,
}

pub(super) fn check(stop: &AtomicBool) -> io::Result<()> {
    if stop.load(Ordering::Relaxed) { Err(io::Error::other("it was interrupted")) } else { Ok(()) }
}

/// Gives the number of fragments that made no whole packet.
pub(super) fn visit(mut source: Box<dyn Source>, stop: &AtomicBool, visitor: &mut impl Visitor) -> io::Result<u64> {
    let mut line = Line::default();
    while let Some(mut batch) = source.next_batch() {
        check(stop)?;
        visitor.key_log(&batch.secrets)?;
        for packet in &batch.packets {
            line.release(Some(packet), visitor)?;
            line.add(packet, &mut batch.bytes[packet.range.clone()], visitor)?;
        }
        source.recycle(batch.bytes);
    }
    line.release(None, visitor)?;
    Ok(line.stray_fragments)
}

fn offer(packet: &Packet, anatomy: &Anatomy, data: &mut [u8], visitor: &mut impl Visitor) -> io::Result<bool> {
    anatomy.tcp(data).map_or(Ok(false), |tcp| visitor.segment(packet, anatomy, &tcp, data))
}

impl Line {
    fn add(&mut self, packet: &Packet, data: &mut [u8], visitor: &mut impl Visitor) -> io::Result<()> {
        let is_cut = data.len() < packet.wire_len as usize;
        let Some(anatomy) = Anatomy::of_packet(packet.link, data, is_cut) else { return Ok(()) };
        if let Some(fragment) = anatomy.innermost().fragment {
            return self.add_fragment(packet, data, anatomy, fragment, visitor);
        }
        match offer(packet, &anatomy, data, visitor)? {
            true if self.waiting.is_empty() => return visitor.wanted(packet, data),
            true => self.push(packet, data, State::Wanted),
            false => {}
        }
        Ok(())
    }

    fn push(&mut self, packet: &Packet, data: &[u8], state: State) {
        self.bytes += size_of::<Waiting>() + data.len();
        self.waiting.push_back(Waiting { packet: packet.clone(), data: data.into(), state });
    }

    fn add_fragment(
        &mut self,
        packet: &Packet,
        data: &[u8],
        anatomy: Anatomy,
        fragment: Fragment,
        visitor: &mut impl Visitor,
    ) -> io::Result<()> {
        let ip = anatomy.innermost().clone();
        let id = (fragment.id, ip.ends, ip.protocol.0);
        let start = || (IpDefragBuf::new(ip.protocol, Vec::new(), Vec::new()), Vec::new());
        let (buffer, numbers) = self.unfinished.entry(id).or_insert_with(start);
        numbers.push(self.passed + self.waiting.len());
        let is_added = !ip.is_cut && buffer.add(fragment.offset, fragment.more, &data[ip.payload.clone()]).is_ok();
        let is_whole = is_added && buffer.is_complete();
        self.push(packet, data, State::Fragment(id, anatomy.into()));
        if !is_whole {
            return Ok(());
        }
        let Some((buffer, numbers)) = self.unfinished.remove(&id) else { return Ok(()) };
        let (mut whole, _) = buffer.take_bufs();
        let is_wanted = match Anatomy::of_joined(&ip, &whole) {
            Some(joined) => offer(packet, &joined, &mut whole, visitor)?,
            None => false,
        };
        for number in numbers {
            let Waiting { data, state, .. } = &mut self.waiting[number - self.passed];
            let old = std::mem::replace(state, if is_wanted { State::Wanted } else { State::Unwanted });
            if let (State::Fragment(_, anatomy), true) = (old, is_wanted && visitor.rewrites()) {
                anatomy.rewrite(data, |data| fill_fragment(&anatomy, data, &whole));
            }
        }
        Ok(())
    }

    /// Lets go of all that need not wait beyond the `next` packet.
    fn release(&mut self, next: Option<&Packet>, visitor: &mut impl Visitor) -> io::Result<()> {
        while let Some(first) = self.waiting.front() {
            if let State::Fragment(id, _) = first.state {
                let age = |next: &Packet| next.corrected_time().0.saturating_sub(first.packet.corrected_time().0);
                let has_room = self.bytes <= MOST_WAITING_BYTES && self.unfinished.len() <= MOST_UNFINISHED;
                if has_room && next.is_some_and(|next| age(next) <= FRAGMENT_LIFETIME) {
                    break;
                }
                for number in self.unfinished.remove(&id).into_iter().flat_map(|(_, numbers)| numbers) {
                    self.waiting[number - self.passed].state = State::Unwanted;
                    self.stray_fragments += 1;
                }
            }
            let Some(Waiting { packet, data, state }) = self.waiting.pop_front() else { break };
            self.passed += 1;
            self.bytes -= size_of::<Waiting>() + data.len();
            if matches!(state, State::Wanted) {
                visitor.wanted(&packet, &data)?;
            }
        }
        Ok(())
    }
}

/// Gives a fragment its part of the whole payload, or zeros if it does not fit there.
fn fill_fragment(anatomy: &Anatomy, data: &mut [u8], whole: &[u8]) {
    let ip = anatomy.innermost();
    let payload = &mut data[ip.payload.clone()];
    let start = ip.fragment.map_or(0, |fragment| usize::from(fragment.offset.byte_offset()));
    match whole.get(start..start + payload.len()) {
        Some(part) => payload.copy_from_slice(part),
        None => payload.fill(0),
    }
}
